"""A trace neither holds up nor changes what other threads do with other state."""

import contextlib
import importlib
import random
import statistics
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from converter import StagingError, convert, do_not_convert, function
from converter.runtime.values import widened


def meanwhile(action):
    """A function that has another thread run `action`, once, and waits for it."""
    go, done = threading.Semaphore(0), threading.Semaphore(0)

    def work():
        go.acquire()
        action()
        done.release(10)

    @do_not_convert
    def pause():
        go.release()
        assert done.acquire(timeout=30)

    threading.Thread(target=work, daemon=True).start()
    return pause


def test_other_functions_run_and_are_traced_during_a_trace(on_jax):
    counter, results, x = types.SimpleNamespace(total=on_jax.array(0)), [], on_jax.array(2)

    @function
    def add(x):
        counter.total = counter.total + x

    add(x)
    pause = meanwhile(lambda: results.extend([add(x), function(lambda x: -x)(x)]))
    assert function(lambda x: (pause(), x * 2)[1])(x) == 4
    assert results == [None, -2] and counter.total == 4


def test_another_threads_writes_are_neither_undone_nor_repeated(on_jax):
    trainer = types.SimpleNamespace(scale=2, loaded=0, batches=[], last=on_jax.array(0))

    def load():
        trainer.loaded += 1
        trainer.batches.append("batch")

    pause = meanwhile(load)

    @function
    def step(x):
        pause()
        trainer.last = x * trainer.scale

    step(on_jax.array(1))
    assert (trainer.loaded, trainer.batches, trainer.last) == (1, ["batch"], 2)
    trainer.loaded, trainer.batches = 0, []
    step(on_jax.array(2))
    assert (trainer.loaded, trainer.batches, trainer.last) == (0, [], 4)


def test_a_trace_that_saw_another_threads_write_is_not_kept(on_jax):
    settings = types.SimpleNamespace(scale=1, weight=on_jax.array(1))
    pause = meanwhile(lambda: vars(settings).update(scale=5, weight=on_jax.array(2)))
    scaled = function(lambda x: (pause(), x * settings.scale * settings.weight)[1])
    scaled(on_jax.array(1))
    assert (settings.scale, settings.weight) == (5, 2)
    settings.scale, settings.weight = 1, on_jax.array(3)
    assert scaled(on_jax.array(1)) == 3


@pytest.mark.parametrize(
    "find", [lambda: np.random, lambda: importlib.import_module("ran" + "dom")]
)
def test_a_draw_by_a_computed_name_is_refused_while_other_threads_run(on_jax, find):
    pause, name = meanwhile(lambda: None), "".join(["ran", "dom"])
    draw = do_not_convert(lambda: getattr(find(), name)())
    with pytest.raises(StagingError, match="draws random numbers"):
        on_jax.jax.jit(convert(lambda x: x + draw() if x > 0 else x))(on_jax.array(1))
    pause()


def test_a_first_run_holds_up_no_other_call_of_its_function():
    pytest.importorskip("jax")
    results = []

    class Slow:
        def write(self, text):
            pause()

    def report(x, is_loud):
        if is_loud is not None:
            print(x[0], file=file)
        return x * 2

    run, file = function(report, framework="jax"), Slow()
    Slow.write = do_not_convert(Slow.write)
    pause = meanwhile(lambda: results.append(run(np.ones(2), None)))
    assert run(np.ones(2), True).tolist() == results[0].tolist() == [2, 2]


def test_threads_that_make_their_first_calls_at_once_share_the_traces():
    pytest.importorskip("jax")
    odd = function(lambda n: len([i for i in range(n) if i % 2]), framework="jax")
    with ThreadPoolExecutor(4) as pool:
        sizes = [10, 500, 20, 600] * 5
        assert list(pool.map(odd, sizes)) == [size // 2 for size in sizes]
    assert odd.trace_count <= 3, odd.retraces


def test_another_threads_draws_cost_no_trace(monkeypatch):
    """The event loop of a Dask worker draws all the time."""
    pytest.importorskip("jax")
    pause, before = meanwhile(random.random), widened.before_leaving
    monkeypatch.setattr(widened, "before_leaving", lambda *args: (pause(), before(*args)))
    run = function(lambda x: np.sin(x).sum() + len(x), framework="jax")
    assert run(np.zeros(2)) == 2
    monkeypatch.undo()
    assert run(np.zeros(2)) == 2 and run.trace_count == 1


@pytest.mark.parametrize("draw", [lambda: random.random(), statistics.NormalDist().samples])
def test_a_draw_by_unconverted_code_is_not_taken_for_another_threads(draw):
    pytest.importorskip("jax")
    draw, args = (draw, [1]) if hasattr(draw, "__self__") else (do_not_convert(draw), [])
    run = function(lambda x: x + np.sum(draw(*args)), framework="jax")
    with contextlib.suppress(StagingError):
        assert run(0.0) != run(0.0)
