"""Back ends by others, written with public names only."""

import contextlib
import gc
import logging
import math
import subprocess
import sys
import textwrap
import threading

import pytest

import converter
from converter import StagingError, convert, do_not_convert, register_backend
from converter.backends import Backend, Location, Trace


class Signal:
    dtype = "bool"

    def __init__(self, name):
        self.name = name


class Recorder(Backend):
    """The least that stages a branch: blocks have effects and no results."""

    value_types = (Signal,)

    def __init__(self):
        self.steps = []

    def emit(self, step):
        self.steps.append(step)

    def capture(self, block, *args):
        outer, self.steps = self.steps, []
        try:
            block(*args)
            return self.steps
        finally:
            self.steps = outer

    def trace(self, block, inputs):
        steps = self.capture(block, *(Signal(kind.dtype) for kind in inputs))

        def replay(*_):
            self.steps += steps
            return []

        return Trace(replay)

    def cond(self, test, then, orelse):
        self.emit(("if", test.name, self.capture(then), self.capture(orelse)))
        return []


def act(language, step):
    language.emit(step)


def choose(language, signal):
    if signal:
        act(language, "yes")
    else:
        act(language, "no")


def calls_choose(language, signal):
    choose(language, signal)


CHOSEN = [("if", "s", ["yes"], ["no"])]


def run(function, language, *args):
    convert(function, backends=[language])(language, *args)
    return language.steps


def test_a_block_may_have_effects_and_no_results():
    assert run(choose, Recorder(), Signal("s")) == CHOSEN


def test_callees_inherit_the_back_end():
    assert run(calls_choose, Recorder(), Signal("s")) == CHOSEN


def test_other_conversions_do_not_see_the_back_end():
    language = Recorder()
    run(calls_choose, language, Signal("s"))
    convert(calls_choose)(language, Signal("s"))
    assert language.steps == [*CHOSEN, "yes"]


def test_two_languages_in_two_threads_keep_apart():
    meeting = threading.Barrier(2, timeout=20)

    class Meets(Recorder):
        def emit(self, step):
            meeting.wait()
            super().emit(step)

    class Shouts(Meets):
        def cond(self, test, then, orelse):
            self.emit(("IF", self.capture(then), self.capture(orelse)))
            return []

    quiet, loud = Meets(), Shouts()
    threads = [
        threading.Thread(target=run, args=(calls_choose, language, Signal("s")))
        for language in (quiet, loud)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (quiet.steps, loud.steps) == (CHOSEN, [("IF", ["yes"], ["no"])])


def test_one_language_may_be_used_inside_a_block_of_another():
    compile_apart = do_not_convert(lambda: run(choose, Recorder(), Signal("s")))

    def outer(language, signal):
        if signal:
            language.emit(compile_apart())

    assert run(outer, Recorder(), Signal("t")) == [("if", "t", [CHOSEN], [])]


def test_a_registered_back_end_serves_all_converted_code():
    class Own(Signal):
        pass

    class Registered(Recorder):
        value_types = (Own,)

        def is_tracing(self):
            return bool(self.steps)

    converted, language = convert(calls_choose), Registered()
    converted(language, Own("s"))
    register_backend(language)
    converted(language, Own("s"))
    steps, language.steps = language.steps, []
    assert steps == ["yes", *CHOSEN]


def test_a_registered_back_end_must_say_when_it_is_tracing():
    with pytest.raises(TypeError, match="Recorder must define `is_tracing`"):
        register_backend(Recorder)
    with pytest.raises(TypeError, match="Expected a Backend"):
        register_backend(object())


def test_an_entry_point_is_loaded_once_its_package_is_imported(tmp_path):
    files = {
        "shout-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: shout\nVersion: 1\n",
        "shout-1.dist-info/entry_points.txt": "[converter.backends]\nshout = shout.staging:Shout\n",
        "shout/__init__.py": "",
        "shout/staging.py": """
            from converter import Backend

            class Shout(Backend):
                def is_tracing(self):
                    return True

                def intercept(self, callee, convert):
                    return str.upper if callee is str.lower else None
        """,
        "main.py": """
            import sys
            from converter import convert

            @convert
            def whisper(text):
                return str.lower(text)

            print(whisper("Hi"), "shout" in sys.modules)
            import shout
            print(whisper("Hi"))
        """,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
    done = subprocess.run([sys.executable, "main.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["hi", "False", "HI"], done.stderr


class Repeats(Recorder):
    def cast(self, value, to):
        return value

    def stages_range(self, values):
        return len(values) > 2

    def for_range(self, body, state, values, where):
        self.emit(("repeat", values, where.line, self.capture(body, Signal("i"), *state)))
        return state


def repeat(language, count):
    for _ in range(count):
        language.emit("step")


def test_a_back_end_takes_over_the_ranges_that_it_wants():
    line = repeat.__code__.co_firstlineno + 1
    assert run(repeat, Repeats(), 5) == [("repeat", range(5), line, ["step"])]
    assert run(repeat, Repeats(), 2) == ["step", "step"]


def test_a_back_end_hands_a_loop_back_to_python():
    class Unrolls(Recorder):
        def as_python(self, iterable):
            return [Signal(letter) for letter in iterable.name]

    def each(language, register):
        for signal in register:
            if signal:
                language.emit("yes")

    assert run(each, Unrolls(), Signal("ab")) == [("if", name, ["yes"], []) for name in "ab"]


def test_a_back_end_intercepts_calls_and_may_convert_the_callee():
    class Subroutines(Recorder):
        def intercept(self, callee, convert):
            if callee is choose:
                return lambda *args: self.emit(("call", self.capture(convert(callee), *args)))

    assert run(calls_choose, Subroutines(), Signal("s")) == [("call", CHOSEN)]


def test_a_back_end_reads_the_users_file_and_line_also_in_blocks():
    class Locates(Recorder):
        def emit(self, step):
            super().emit(Location.current() if step == "here" else step)

    def marked(language, signal):
        language.emit("here")
        if signal:
            language.emit("here")

    first, (_, _, [second], _) = run(marked, Locates(), Signal("s"))
    line = marked.__code__.co_firstlineno
    assert [first, second] == [(__file__, line + 1, "marked"), (__file__, line + 3, "marked")]


def test_a_back_end_is_told_of_each_function():
    class Scopes(Recorder):
        @contextlib.contextmanager
        def name_scope(self, name):
            self.emit(name)
            yield

    assert run(calls_choose, Scopes(), True) == ["calls_choose", "choose", "act", "yes"]


def loops(language, signal):
    while signal:
        language.emit("step")


def selects(language, signal):
    return 1 if signal else 2


def prints(language, signal):
    print(signal)


def negates(language, signal):
    return not signal


@pytest.mark.parametrize(
    ("function", "language", "missing"),
    [
        (loops, Repeats, "while_loop"),
        (selects, Recorder, "cast"),
        (prints, Recorder, "print"),
        (negates, Recorder, "logical_not"),
        (choose, type("Bare", (Backend,), {"value_types": (Signal,)}), "trace"),
    ],
)
def test_what_a_back_end_leaves_out_is_a_located_staging_error(function, language, missing):
    with pytest.raises(StagingError, match=f"`{missing}`, which {language.__name__}") as caught:
        run(function, language(), Signal("s"))
    assert caught.value.location.line == function.__code__.co_firstlineno + 1


@pytest.fixture
def library(tmp_path, monkeypatch):
    (tmp_path / "shelf").mkdir()
    for name in ("__init__", "upper", "lower"):
        source = "import converter\n\ndef scope():\n    return converter.current_scope()\n"
        (tmp_path / "shelf" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("shelf", fromlist=["upper", "lower"])
    for name in ("shelf", "shelf.upper", "shelf.lower"):
        del sys.modules[name]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [True, True, True]),
        ({"exclude": ["shelf"]}, [False, False, False]),
        ({"exclude": ["shelf.upper", "she"]}, [True, False, True]),
        ({"exclude": ["shelf"], "include": ["shelf.lower"]}, [False, False, True]),
        ({"recursive": False, "include": ["shelf.upper"]}, [False, True, False]),
    ],
)
def test_include_and_exclude_choose_callees_by_module(library, options, expected):
    def scopes():
        return [library.scope(), library.upper.scope(), library.lower.scope()]

    assert [name.endswith("/scope") for name in convert(scopes, **options)()] == expected


def test_include_opens_a_library_and_takes_a_module():
    def indent():
        return textwrap.indent("line", "", lambda _: seen.append(converter.current_scope()))

    seen = []
    convert(indent)()
    convert(indent, include=[textwrap])()
    assert [scope.startswith("indent/indent") for scope in seen] == [False, True]


COLLECTIONS = 0


def test_what_the_collector_does_during_a_block_is_not_staged():
    def count(phase, info):
        global COLLECTIONS
        COLLECTIONS += 1

    collect = do_not_convert(lambda: gc.collect(0) and None)

    def program(language, signal):
        if signal:
            collect()

    before = COLLECTIONS
    gc.callbacks.append(count)
    try:
        assert run(program, Recorder(), Signal("s")) == [("if", "s", [], [])]
    finally:
        gc.callbacks.remove(count)
    assert COLLECTIONS >= before + 2


def test_a_range_is_unrolled_if_its_body_needs_a_python_int():
    def numbered(language):
        for i in range(3):
            language.emit("abc"[:i].upper())

    assert run(numbered, Repeats()) == ["", "A", "AB"]


def test_a_converted_helper_reads_its_own_location():
    def helper():
        return Location.current().function

    exempt = do_not_convert(lambda: Location.current().function)

    def program(language):
        language.emit((helper(), exempt()))

    assert run(program, Recorder()) == [("helper", "program")]


class Reports(Recorder):
    def cast(self, value, to):
        return value

    def logical_not(self, value):
        return Signal(f"not {value.name}")

    def check(self, ok, message):
        self.emit(("check", ok.name))

    def print(self, parts, file, when):
        self.emit(("print", [getattr(part, "name", part) for part in parts]))

    def can_log(self, is_needed):
        return True

    def apply(self, name, *args):
        return Signal(f"{name}({args[0].name})")


def test_checks_prints_logs_and_functions_reach_their_primitives():
    def program(language, signal):
        if not signal:
            raise ValueError
        print(math.sqrt(signal))
        if signal:
            logging.getLogger("robot").error("blocked")

    assert run(program, Reports(), Signal("s"))[-3:] == [
        ("check", "not not s"),
        ("print", ["sqrt(s)", "\n"]),
        ("if", "s", [("print", ["blocked"])], []),
    ]
