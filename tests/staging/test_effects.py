"""Logs, warnings, files, the clock and caches: as in Python, or refused. PYTEST_DONT_REWRITE"""

import contextlib
import functools
import io
import json
import logging
import pathlib
import socket
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
from targets import Compiled

from converter import StagingError, convert, do_not_convert, function

log = logging.getLogger("solver")
calling_python = pytest.mark.parametrize("target", ["jax", "tensorflow", "torch-compile"])


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@calling_python
def test_a_log_runs_when_its_path_does(target, caplog):
    def f(xp, x):
        while x > 1:
            x = x / 2
            if x < 2:
                log.error("at %.1f of %s", x, "two")
                log.debug("unseen %s", x)
        return x

    run = Compiled(target, f, [0.0])
    assert [record for record in caplog.records if record.name == "solver"] == []
    caplog.clear()
    run(0.5), run(6.0)
    assert caplog.messages == ["at 1.5 of two", "at 0.8 of two"]
    line = f.__code__.co_firstlineno + 4
    assert {(r.name, r.levelname, r.funcName, r.lineno) for r in caplog.records} == {
        ("solver", "ERROR", "f", line)
    }


@calling_python
def test_a_warning_is_given_when_its_path_runs(target):
    def check(x):
        if x < 0:
            warnings.warn(f"{x:.0f} is negative", RuntimeWarning, stacklevel=2)

    def f(xp, x):
        check(x)
        return x + 1

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run = Compiled(target, f, [1.0])
        run(-2.0), run(3.0), run(-4.0)
    ours = [(str(w.message), w.lineno) for w in caught if w.category is RuntimeWarning]
    line = f.__code__.co_firstlineno + 1
    assert ours == [("-2 is negative", line), ("-4 is negative", line)]


def test_function_follows_the_level_and_the_filters(jax, caplog):
    @function(framework="jax")
    def f(x):
        log.info("called")
        if x < 0:
            warnings.warn("negative", stacklevel=1)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.warn("hidden", stacklevel=1)
        return x

    f(1.0)
    with caplog.at_level(logging.INFO, "solver"):
        f(1.0), f(2.0), f(3.0)
    assert (caplog.messages, f.trace_count) == (["called"] * 3, 2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert f(1.0) == 1
        with pytest.raises(UserWarning, match="negative"):
            f(-1.0)


def test_what_unconverted_and_cached_code_logs_is_staged(jax, caplog, capsys):
    @do_not_convert
    def complain():
        logging.LoggerAdapter(log).warning("each time")
        print("too")

    @functools.cache
    def complain_once(text):
        log.warning(text)

    def f(x):
        while x < 0:
            complain()
            complain_once("once")
            x = x + 1
        return x

    run = jax.jit(convert(f))
    run(1.0).block_until_ready()
    assert caplog.messages == []
    run(-2.0).block_until_ready()
    assert caplog.messages == ["each time", "once", "each time"]
    assert capsys.readouterr().out == "too\ntoo\n"


def test_a_model_that_logs_as_it_is_traced_keeps_its_program(jax, caplog, capsys):
    def f(x):
        print("tracing")
        log.warning("shape %s", x.shape)
        log.debug("value %s", x)
        return x * time.get_clock_info("time").adjustable

    assert not jax.make_jaxpr(convert(f))(1.0).effects
    assert (caplog.messages, capsys.readouterr().out) == (["shape ()"], "tracing\n")


@pytest.mark.parametrize("target", ["jax", "tensorflow", "torch-export"])
def test_a_program_that_cannot_call_python_says_what_it_leaves_out(target, caplog):
    def f(xp, x):
        log.warning("got %s", x)
        if x < 0:
            log.error("negative")
        return x + 1

    converted = functools.partial(convert(f), None)
    if target == "jax":
        jax = pytest.importorskip("jax")
        jax.export.export(jax.jit(converted))(1.0).serialize()
    elif target == "tensorflow":
        tf = pytest.importorskip("tensorflow")
        tf.function(converted, jit_compile=True, autograph=False)(tf.constant(1.0))
    else:
        Compiled(target, f, [1.0])
    first, second = (r for r in caplog.records if r.name in ("solver", "converter"))
    assert first.message == "got <traced value>"
    assert second.name == "converter" and "leaves out the message 'negative'" in second.message


def test_a_jitted_function_that_has_logged_can_be_exported(jax):
    def f(x):
        if x < 0:
            log.error("negative")
        return x + 1

    run = jax.jit(convert(f))
    assert run(1.0) == jax.export.export(run)(1.0).call(1.0) == 2


@pytest.mark.parametrize("target", ["jax", "tensorflow"])
def test_constant_prints_join_staged_ones(target, capsys):
    def f(xp, x):
        print("first")
        if x > 0:
            sys.stdout.write("second\n")
        print("third")
        return x

    run = Compiled(target, f, [1.0])
    run(1.0), run(-1.0), run(1.0)
    assert (
        capsys.readouterr().out.split()
        == "first second third first third first second third".split()
    )


def test_a_branch_prints_once_though_backward_runs_it_again(capsys):
    torch = pytest.importorskip("torch")

    def f(x):
        if x > 0:
            print("positive")
            x = x.sin()
        return x

    run = torch.compile(convert(f), backend="aot_eager", fullgraph=True)
    run(torch.ones((), requires_grad=True)).backward()
    assert capsys.readouterr().out == "positive\n"


def test_a_buffer_of_the_functions_own_is_written_at_once(jax):
    @function(framework="jax")
    def f(x):
        print("abc", file=(text := io.StringIO()))
        return x * len(text.getvalue())

    assert f(1.0) == 4


def by_open(path):
    with open(path, "w") as file:
        file.write("text")


WRITES = {
    "open": by_open,
    "unconverted": do_not_convert(lambda path: by_open(path)),
    "pathlib": lambda path: pathlib.Path(path).write_text("text"),
    "folder": lambda path: pathlib.Path(path).mkdir(),
    "numpy": lambda path: np.save(path, np.zeros(2)),
    "process": lambda path: subprocess.run([sys.executable, "-c", f"open({path!r}, 'w')"]),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_is_refused_before_it_happens(jax, write, tmp_path):
    path = str(tmp_path / "written")

    def sometimes(x):
        if x < 0:
            write(path)
        return x

    def always(x):
        write(path)
        return x

    with pytest.raises(StagingError, match="reaches this line"):
        jax.jit(convert(sometimes))(1.0)
    with pytest.raises(StagingError, match="not on each call"):
        function(always)(jax.numpy.ones(()))
    assert not list(tmp_path.iterdir())
    jax.jit(convert(always))(1.0)  # As without conversion.
    assert list(tmp_path.iterdir())


def test_what_is_open_already_is_not_used(jax, tmp_path):
    def f(x, use):
        if x < 0:
            use()
        return x

    near, far = socket.socketpair()
    with near, far, open(tmp_path / "log", "w") as file:
        for use in (lambda: file.write("a"), lambda: json.dump(1, file), lambda: near.send(b"a")):
            with pytest.raises(StagingError, match="open file"):
                jax.jit(convert(f), static_argnums=1)(1.0, use)
        assert file.tell() == 0


def test_reads_and_imports_are_not_refused(jax, tmp_path, monkeypatch):
    (tmp_path / "late_module.py").write_text(
        "import tempfile\nwith tempfile.TemporaryFile(): N = 3"
    )
    (tmp_path / "scale").write_text("2")
    monkeypatch.syspath_prepend(tmp_path)

    @do_not_convert
    def scale():
        import late_module

        return late_module.N * int((tmp_path / "scale").read_text())

    assert jax.jit(convert(lambda x: x * scale() if x > 0 else x))(1.0) == 6


def test_the_clock_is_refused_in_a_staged_loop(jax):
    def f(x):
        start = time.monotonic()
        while x > 1 and time.monotonic() - start < 5:
            x = x / 2
        return x

    for run in (jax.jit(convert(f)), function(f)):
        with pytest.raises(StagingError, match="new value each time"):
            run(jax.numpy.float32(9))


def test_a_cached_callee_with_an_effect_is_refused(jax):
    loads = [0]

    @functools.cache
    def load():
        loads[0] += 1
        return 2

    pure = functools.cache(lambda: 2)
    assert jax.jit(convert(lambda x: x * pure() if x > 0 else x))(1.0) == 2
    for _ in range(2):
        with pytest.raises(StagingError, match="is cached and changes"):
            jax.jit(convert(lambda x: x * load() if x > 0 else x))(1.0)
    assert loads == [0]


@pytest.mark.parametrize("is_caught", [True, False])
def test_no_ref_is_written_after_a_raise(jax, is_caught):
    if not hasattr(jax, "new_ref"):
        pytest.skip("This JAX has no public Ref.")
    ref = jax.new_ref(jax.numpy.zeros(5))

    @jax.jit
    def last(ref):
        ref[4] = 5.0

    def write(x):
        ref[0] = 1.0
        if x > 0:
            raise ValueError
        ref[1] = 2.0
        jax.ref.addupdate(ref, 2, 3.0)
        if x > -5:
            ref[3] += 4.0
        last(ref)

    def caught(x):
        try:
            write(x)
        except ValueError:
            pass

    run = function(caught if is_caught else write)
    with contextlib.nullcontext() if is_caught else pytest.raises(ValueError):
        run(jax.numpy.float32(1))
    assert ref[...].tolist() == [1, 0, 0, 0, 0]
    run(jax.numpy.float32(-1))
    assert ref[...].tolist() == [1, 2, 3, 4, 5]


def test_a_library_cannot_assign_to_a_variable_that_a_merged_value_may_be():
    tf = pytest.importorskip("tensorflow")
    first, second, other = tf.Variable(1.0), tf.Variable(2.0), tf.Variable(3.0)

    def f(x, target):
        chosen = first if x > 0 else second
        tf.compat.v1.assign_add(target, 1.0)
        return chosen + 0

    assert tf.function(convert(lambda x: f(x, other)))(tf.constant(1.0)) == 1
    with pytest.raises(StagingError, match="would not see the change"):
        tf.function(convert(lambda x: f(x, first)))(tf.constant(1.0))


def test_compiled_code_leaves_pytorchs_generator_seeded():
    torch = pytest.importorskip("torch")

    def f(x):
        torch.manual_seed(3)
        x = x + torch.randn(())
        return x if x > 0 else -x

    run = torch.compile(convert(f), backend="aot_eager", fullgraph=True)
    results = [(each(torch.ones(())), torch.rand(())) for each in (f, run, run)]
    assert results[0] == results[1] == results[2]


def test_an_int_does_not_wrap_as_it_becomes_tensorflows_int32():
    tf = pytest.importorskip("tensorflow")
    run = tf.function(convert(lambda n: tf.cast(tf.identity(int(n)), tf.int64) if n > 0 else n))
    assert run(tf.constant(5, tf.int64)) == 5
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit int32"):
        run(tf.constant(2**40))


def test_a_record_keeps_no_traced_value(jax, caplog):
    class Point:
        def __init__(self, x):
            self.x = x

        def __str__(self):
            return f"{self.x[0]:.1f}"

    def f(x):
        log.error("%s and %s", Point(x), x[x > 0])
        return x

    jax.jit(convert(f))(np.ones(2)).block_until_ready()
    assert len(caplog.messages) == 1


def test_a_print_follows_the_functions_own_redirection(jax, capsys):
    def f(x):
        with contextlib.redirect_stdout(buffer := io.StringIO()):
            print("hidden")
        return x + len(buffer.getvalue())

    assert function(f, framework="jax")(1.0) == 8 and not capsys.readouterr().out
