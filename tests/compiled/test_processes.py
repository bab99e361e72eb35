"""`function` in forked workers, and beside JAX's cache on disk."""

import os

import pytest
from scripts import output_of

pytest.importorskip("jax")
pytest.importorskip("llvmlite")

FORKING = """
import gc, os, signal, threading, warnings
import numpy as np

def in_a_worker(action):
    if not (child := os.fork()):
        signal.alarm(60)
        try:
            print(action(), flush=True)
        except RuntimeError as error:
            print(str(error).split(",")[0], flush=True)
        finally:
            os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

def total(x):
    return np.sin(x).sum().round()

def spectrum(x):
    return np.fft.fft(x)[0].real
"""
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
NEEDS_XLA = "This call needs XLA"


@needs_fork
def test_a_forked_worker_works_or_says_why_not(tmp_path):
    source = """
import jax.numpy as jnp
from converter import do_not_convert, function
from converter.pyct import locks
from converter.python import forks
from llvmlite.binding import ffi

def ours(target):
    return function(target, framework="jax")

def while_held(held, action):
    taken, done = threading.Event(), threading.Event()

    def hold():
        for lock in held:
            lock.__enter__()
        taken.set(), done.wait()
        for lock in held:
            lock.__exit__(None, None, None)

    (holder := threading.Thread(target=hold)).start(), taken.wait()
    in_a_worker(action)
    done.set(), holder.join()

def while_traced(seconds, action):
    inside, done = threading.Event(), threading.Event()
    pause = do_not_convert(lambda: (inside.set(), done.wait(seconds)) and None)
    (tracer := threading.Thread(target=ours(lambda x: pause() or x), args=[1.0])).start()
    inside.wait(), in_a_worker(action), done.set(), tracer.join()

run, large = ours(total), np.ones(100_000)
run(large), run(large)
in_a_worker(lambda: [float(x) for x in (run(large), run(np.ones((2, 3))), ours(spectrum)(large))])
while_held([x for x in locks._locks if x is not forks._changed._lock], lambda: run(np.ones((2, 2))))
while_held([ffi.lib._lock], lambda: (print(run(large)), run(np.ones((2, 2)))))
while_traced(0.2, lambda: run(np.ones((2, 2))))
forks.PATIENCE = 0.01
while_traced(60, lambda: (print(run(large)), run(np.ones((2, 2)))))

on_xla, on_arrays, x = ours(spectrum), function(lambda x: x + 1), jnp.ones(3)
on_xla(large), on_arrays(x)
for action in lambda: on_xla(large), lambda: on_arrays(x), lambda: run(np.ones((2, 2))):
    in_a_worker(action)
"""
    assert output_of(FORKING + source, tmp_path).splitlines() == [
        "[84147.0, 5.0, 100000.0]",
        "3.0",
        *("84147.0", "This process was forked while another thread was using LLVM"),
        "3.0",
        *("84147.0", "This process was forked while another thread was tracing or compiling"),
        *(NEEDS_XLA, NEEDS_XLA, "3.0"),
    ]


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="It needs Linux.")
def test_a_worker_that_is_the_first_to_import_us_knows_who_started_xla(tmp_path):
    source = """
import jax

def work():
    jax.devices()
    from converter import function
    return function(spectrum, framework="jax")(np.ones(4))

in_a_worker(work), jax.devices(), in_a_worker(work)
"""
    assert output_of(FORKING + source, tmp_path).splitlines() == ["4.0", NEEDS_XLA]


def test_the_cache_on_disk_hits_whatever_was_traced_before(tmp_path):
    source = """
        import os, sys
        import jax, numpy as np
        from converter import function

        jax.config.update("jax_compilation_cache_dir", sys.argv[1])
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

        def halvings(x):
            path = []
            while x[0] > 1:
                x = x / 2
                path.append(x[1] if x[1] > 1 else "small")
            return path, x

        def spectrum(x, k):
            return np.fft.fft(x * x[k])

        x = np.array([9, 2], np.float32)
        calls = [
            lambda: function(halvings)(jax.device_put(x)),
            lambda: function(spectrum, framework="jax")(x, 1),
        ]
        for call in calls[:: int(sys.argv[2])]:
            call()
        print(sorted(os.listdir(sys.argv[1])))
    """
    first, second = (output_of(source, tmp_path, tmp_path / "cache", way) for way in ("1", "-1"))
    assert first == second and first.count("jit_") >= 2
