"""On ordinary values, a converted function cannot be told from the original."""

import asyncio
import collections
import functools
import inspect
import logging
import subprocess
import sys
import textwrap
import traceback
import warnings

import gast
import pytest
from sources import define

from converter import Base, ConversionError, convert

PROGRAMS = {
    "generator": """
        def f():
            def echo():
                try:
                    while (got := (yield 1) or (yield 2)) != "stop":
                        if got in (yield [3]):
                            return got
                except KeyError:
                    yield from [k for k in (4, 5) if k]
            g = echo()
            return [next(g), g.send(None), g.send(7), g.send([]), g.throw(KeyError), *g]
    """,
    "coroutines": """
        def f():
            async def numbers():
                for k in range(5):
                    if k == 3:
                        return
                    yield await asyncio.sleep(0, k)
            async def main():
                async for k in numbers():
                    if k and await asyncio.sleep(0, True):
                        break
                else:
                    k = None
                return k, [v async for v in numbers() if v or await asyncio.sleep(0)]
            return asyncio.run(main())
    """,
    "exit_cancels_a_return": """
        def f():
            class Raises:
                def __enter__(self): pass
                def __exit__(self, *_): raise KeyError
            for _ in range(2):
                try:
                    with Raises():
                        return 1
                except KeyError:
                    continue
            return 2
    """,
    "except_star": """
        def f():
            seen = []
            try:
                raise ExceptionGroup("g", [KeyError(1), TypeError(2)])
            except* KeyError as group:
                seen += [e.args for e in group.exceptions if e]
            except* TypeError:
                seen.append("type")
            return seen, "group" in locals()
    """,
    "global_nonlocal_del": """
        def f():
            global counter
            counter = total = 0
            def bump():
                nonlocal total
                if total < 2:
                    total += 1
                else:
                    del total
            for _ in range(3):
                bump()
            return total
    """,
    "class_in_function": """
        def f():
            size = 2
            class Box:
                kind = "big" if size > 1 and size else "small"
                rows = [k for k in range(size) if k or size]
                __secret = 1
                def get(self, __x=size or 1):
                    return self.__secret and __x, __class__.__qualname__
                also = lambda self: size if self else 0
            return sorted(vars(Box)), Box().get(), Box.kind, Box.rows, Box().also()
    """,
    "walrus_and_iterables": """
        def f(a=0, b=(1, 2)):
            found = [y for x in (a or b) for y in (b if x > 1 else [x]) if (last := y)]
            nested = [v for v in [w if w > 1 else 0 < w < a + 5 for w in b]]
            return found, last, nested, [k for k in (lambda: a and b or b)()]
    """,
    "introspection": """
        def f(a=1):
            if a and a < 2 < 3:
                b = [a][0]
            peek = locals
            for k in range(2):
                if k:
                    break
            exec("assert sorted(locals()) == ['a', 'b', 'k', 'peek']")
            evaluated = eval("a + b"), eval("dir()"), eval("c", {"c": 4})
            return list(peek()), list(vars()), dir(), evaluated
    """,
    "annotations": """
        from __future__ import annotations
        def f():
            Local = int
            def g(x: Local if a else b[0]) -> h(Local): pass
            y: undefined[0] = 1
            exec("def k(v: nowhere): pass", names := {})
            return g.__annotations__, names["k"].__annotations__
    """,
    "formatting": """
        def f(a=0):
            return f"{a or 'none'!r:>{8 if a else 9}} {a=} {[a][0]}"
    """,
    "lifetimes": """
        def f():
            log = []
            class Big:
                def __del__(self): log.append("freed")
                def __lt__(self, other): return True
                __gt__ = __lt__
            def rows():
                try:
                    yield 1
                finally:
                    log.append("closed")
            if Big():
                log.append("body")
            x = Big() and 1
            log.append("after and")
            0 < Big() < 1
            log.append("after chain")
            for _ in rows():
                break
            log.append("after loop")
            return log[:]
    """,
    "callers": """
        def f():
            Point = collections.namedtuple("Point", "x")
            def name_of_caller():
                return sys._getframe(1).f_code.co_name
            return Point.__module__, name_of_caller(), max([1], key=lambda _: name_of_caller())
    """,
}
NEWER = {
    (3, 12): """
        def f():
            def first[T](items: list[T]) -> T:
                return items[0] if items else T
            class Box[T]:
                def get(self):
                    return T and T.__name__
            type Pair[K] = tuple[K, K if K else int]
            names = first([]).__name__, first.__type_params__[0].__name__
            return names, Box().get(), str(Pair.__value__)
    """,
    (3, 13): """
        def f():
            def g[T = int](x=1):
                return T.__default__ if x else None
            return g()
    """,
    (3, 14): """
        def f(a=0):
            def g(x: a or Later): pass
            Later = int
            template = t"{a or 5!r:>{a + 2}} and {max(a, 1)}"
            expressions = [part.expression for part in template.interpolations]
            return template.values, expressions, g.__annotations__
    """,
    (3, 15): """
        def f():
            rows, tables = [[1, 2], [], "ab"], [{1: 2}, {}, {1: 3, 4: 5}]
            item__ = [*row for row in rows if row], {*row for row in rows}
            lazy = (*[*cell for cell in [row, row]] for row in rows)
            return item__, next(lazy), list(lazy), {**table for table in tables if table}
    """,
}
PROGRAMS |= {str(version): text for version, text in NEWER.items() if sys.version_info >= version}


def outcome(function):
    try:
        return function()
    except Exception as error:
        return type(error), str(error)


@pytest.mark.parametrize("name", PROGRAMS)
def test_same_outcome(name):
    modules = {"asyncio": asyncio, "collections": collections, "sys": sys, "__name__": "sample"}
    function = define(PROGRAMS[name], **modules)
    expected = outcome(function)
    assert outcome(convert(function)) == expected
    assert ("Error" in repr(expected)) == (name == "global_nonlocal_del")


def test_a_pipeline_that_asks_for_its_own_variables():
    def load(x):
        return {"x": x + 1}

    def label(x):
        return {"x": x, "y": x % 2}

    def flip(x, y=None):
        return {"x": -x, "y": y}

    def pipeline(x, steps):
        for step in steps:
            if "y" in inspect.signature(step).parameters and "y" in locals():
                result = step(x, locals()["y"])
            else:
                result = step(x)
            x = result["x"]
            if "y" in result:
                y = result["y"]
        return x, locals().get("y", "no label")

    for steps in ([load], [load, label, flip], [flip, load]):
        assert convert(pipeline)(2, steps) == pipeline(2, steps)


def test_warnings_and_logging_find_the_caller(caplog):
    def deprecated():
        warnings.warn("old", stacklevel=2)
        logging.getLogger("sample").warning("logged", stacklevel=2)

    def f():
        if deprecated() or True:
            return inspect.currentframe().f_lineno - 1

    with pytest.warns(UserWarning) as caught:
        line = convert(f)()
    assert (caught[0].filename, caught[0].lineno) == (__file__, line)
    assert (caplog.records[0].funcName, caplog.records[0].lineno) == ("f", line)


@pytest.mark.parametrize(
    "failing",
    [
        "int('x')",
        "[1][5]",
        "abs('x')",
        "(text\n.strip()\n.index('z'))",
        "1 if Odd() else 2",
        "Odd(1)",
    ],
)
def test_tracebacks_are_the_same(failing):
    class Odd:
        __bool__ = None

    def entries(function):
        with pytest.raises((ValueError, IndexError, TypeError)) as caught:
            function("a")
        frames = traceback.extract_tb(caught.tb)[1:]
        return caught.type, [(frame.filename, frame.name, frame.lineno) for frame in frames]

    function = define(f"def f(text):\n    for _ in text:\n        return {failing}", Odd=Odd)
    assert entries(convert(function)) == entries(function)


TRACED = """
    def f(n):
        total = 0
        for k in range(n):
            if k == 1:
                continue
            elif k > 2:
                break
            total += k
        else:
            total -= 1
        while total > 0:
            try:
                if total == 2:
                    return total
            finally:
                total -= 1
        match n:
            case 0:
                total = 5
            case 1 if total:
                total = 6
        if n == 1:
            total += 1
"""


@pytest.mark.parametrize("n", range(5))
def test_a_tracer_sees_the_same_lines_in_the_same_order(n):
    def lines(function):
        seen = []

        def tracer(frame, event, _):
            if frame.f_code is function.__code__ and event in ("line", "return"):
                seen.extend([frame.f_lineno] if [frame.f_lineno] != seen[-1:] else [])
            return tracer

        previous = sys.gettrace()
        sys.settrace(tracer)
        try:
            function(n)
        finally:
            sys.settrace(previous)
        return [line for line in seen if line]

    function = define(TRACED)
    assert lines(convert(function)) == lines(function)


def _run(tmp_path, source, *arguments, **options):
    (tmp_path / "sample.py").write_text(textwrap.dedent(source))
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options).stdout


def test_branch_coverage(tmp_path):
    source = "from converter import convert\n@convert" + textwrap.dedent(TRACED)
    source += "for n in (0, 1, 5): f(n)"

    def report(source):
        _run(
            tmp_path,
            source,
            "-m",
            "coverage",
            "run",
            "--branch",
            "--include=sample.py",
            "sample.py",
        )
        return _run(tmp_path, source, "-m", "coverage", "report", "-m").splitlines()[2]

    assert report(source) == report(source.replace("@convert", "@(lambda f: f)"))


def test_breakpoints(tmp_path):
    source = """\
        from converter import convert
        def inner(x):
            if x > 1:
                x = x * 21
            return x
        print(convert(lambda: inner(2))())
    """
    output = _run(tmp_path, source, "-m", "pdb", "sample.py", input="b 5\nc\np 'x is', x\nq\ny\n")
    assert "('x is', 42)" in output


def test_recursion_goes_as_deep():
    def deepest(function):
        depth = sys.getrecursionlimit()
        while True:
            try:
                return function(depth)
            except RecursionError:
                depth -= 1

    def down(n):
        return n and 1 + max(down(n - 1), 0)

    assert deepest(convert(down)) >= deepest(down) - 8


LONG = {
    "statements": "".join(f"    x += {n}\n" for n in range(10_000)),
    "elif": "    if x < 0: x = 0\n" + "".join(f"    elif x == {n}: x = -{n}\n" for n in range(400)),
    "returns": "".join(f"    if x == {n}: return -{n}\n" for n in range(400)),
    "operands": "    x = " + " or ".join(f"x == {n}" for n in range(300)) + "\n",
    "loops": "".join(f"{'    ' * n}for _ in range(1):\n" for n in range(1, 21))
    + "    " * 21
    + "x += 1\n",
    "indentation": "".join(f"{'    ' * n}if x:\n" for n in range(1, 98)) + "    " * 98 + "x += 1\n",
}


@pytest.mark.parametrize("shape", LONG)
def test_long_and_deep_functions(shape):
    function = define(f"def f(x):\n{LONG[shape]}    return x")
    assert [convert(function)(x) for x in (0, 299, 500)] == [function(x) for x in (0, 299, 500)]


@pytest.mark.parametrize("shape", ["elif", "returns"])
def test_long_functions_are_staged(shape):
    jax = pytest.importorskip("jax")
    function = define(f"def f(x):\n{''.join(LONG[shape].splitlines(True)[:120])}    return x")
    staged = jax.jit(convert(function))
    assert [staged(x) for x in (0, 99, 500)] == [function(x) for x in (0, 99, 500)]


def test_beyond_the_limit_is_a_conversion_error():
    class Deepened(Base):
        def visit_Return(self, node):
            for _ in range(30_000):
                node.value = gast.UnaryOp(gast.USub(), node.value)
            return node

    with pytest.raises(ConversionError, match="limit"):
        convert(define("def f(x):\n    return x"), passes=[Deepened])


def test_thirty_thousand_operands():
    assert convert(define("def f(x):\n    return " + " or ".join(["x"] * 30_000)))(0) == 0


def test_a_function_that_starts_with_match_does_not_visit_its_def_again():
    seen = []

    def tracer(frame, event, _):
        if frame.f_code is converted.__code__ and event == "line":
            seen.append(frame.f_lineno)
        return tracer

    converted = convert(define("def f(x):\n    match x:\n        case 1:\n            return 2"))
    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        converted(1)
    finally:
        sys.settrace(previous)
    assert seen == [2, 3, 4]


def test_introspection_through_a_partial_and_with_bad_arguments():
    def f(a=1):
        errors = [outcome(lambda: locals(1)), outcome(lambda: vars(a=1))]
        return errors, functools.partial(dir)()

    assert convert(f)() == f()
