"""The built-in function through which Python calls a kernel, and the guards around it."""

import gc
import pickle
import sys
import weakref
from numbers import Number
from types import SimpleNamespace

import numpy as np
import pytest
from in_kernels import compiled

from converter.compiled.trace import Trace
from converter.kernels.cpu import machine, objects
from converter.kernels.cpu.calling import BoundCall, Loaded, Report, Type

SCALE = 2


def warm(target, *args):
    """Its next call with such arguments goes through the entry."""
    run = compiled(target)
    run(*args), run(*args)
    assert run._traces.entries
    return run


def assert_same(got, want):
    assert type(got) is type(want)
    np.testing.assert_array_equal(got, want, strict=True)


def test_objects_are_laid_out_as_the_entry_assumes():
    """This one needs neither JAX nor llvmlite, so each supported Python runs it."""
    assert objects.are_as_assumed()
    for value in 1, 1.0, True, 1j, np.float32(1):
        assert objects._words(id(value), objects.CLASS + 1)[-1] == id(type(value))
    frozen = np.broadcast_to(1.0, 3)
    assert not objects._words(id(frozen), objects.FLAGS + 1)[-1] & objects.IS_WRITABLE


#: Takes an array, a float and a known int. Gives the first item times the float, the int, a new
#: array, and a code that says whether the float is 0.
KERNEL = """
define i32 @kernel(ptr %all) {
  %p = load [7 x ptr], ptr %all
  PLACES
  %item = load double, ptr %p0
  %factor = load double, ptr %p1
  %count = load i64, ptr %p2
  %product = fmul double %item, %factor
  store double %product, ptr %p3
  store i64 %count, ptr %p4
  store double %factor, ptr %p5
  %fails = fcmp oeq double %factor, 0.0
  %code = zext i1 %fails to i32
  store i32 %code, ptr %p6
  ret i32 %code
}""".replace("PLACES", "\n".join(f"%p{i} = extractvalue [7 x ptr] %p, {i}" for i in range(7)))


def test_the_entry_works_on_this_python_without_a_framework():
    pytest.importorskip("llvmlite")

    def fail(code):
        raise KeyError(int(code))

    kernel = SimpleNamespace(has_threads=False, has_checks=True, replaces={}, inputs=[])
    kernel.loaded = lambda: machine.Library(KERNEL)
    real, one = Type((), np.dtype(float)), Type((1,), np.dtype(float))
    outputs = [real, Type((), np.dtype(np.int64)), one, Type((), np.dtype(np.int32))]
    bound = BoundCall(Loaded(kernel), [one, real], [-7], outputs, Report(3, fail))
    for factor in 2.0, np.float64(2):
        call = bound.direct([a := np.array([3.0]), factor], [np.generic, Number, np.ndarray])
        for got, want in zip(call(a, factor), (np.float64(6), -7, np.array([2.0])), strict=True):
            assert_same(got, want)
        assert call(a, 2) is call(a) is call(np.ones(2), factor) is call([3.0], factor) is None
        with pytest.raises(KeyError, match="1"):
            call(a, factor * 0)


def test_every_kind_of_value_goes_in_and_comes_out():
    def f(flag, count, real, both, small, narrow, empty, matrix, point):
        numbers = not flag, -count, real / 2, both * both
        return *numbers, small + small, narrow * narrow, empty * 2, matrix + matrix, point + 1

    args = True, 2**62, 0.1, 1 + 2j, np.int8(-3), np.complex64(2j), np.ones((0, 2))
    args += np.arange(6, dtype=np.uint16).reshape(2, 3), np.array(1.5, np.float32)
    for got, want in zip(warm(f, *args)(*args), f(*args), strict=True):
        assert_same(got, want)


def test_a_cached_call_runs_little_python():
    run, started = warm(lambda a, i: a[i] + 1, a := np.ones(3), 1), []
    sys.setprofile(lambda frame, event, _: started.append(event == "call"))
    try:
        run(a, 1)
    finally:
        sys.setprofile(None)
    assert sum(started) < 10


def test_arrays_of_another_type_are_not_taken_for_the_last():
    def f(a):
        return a.sum(0) + a[1]

    square = np.arange(9.0).reshape(3, 3)
    frozen, unaligned = square.copy(), np.zeros(73, np.uint8)[1:].view(float).reshape(3, 3)
    frozen.flags.writeable, unaligned[...] = False, square
    others = square.T, square.view(np.int64) >> 48, square[:2], square.ravel(), frozen, unaligned
    run = warm(f, square)
    for other in (*others, pickle.loads(pickle.dumps(square))) * 3:
        assert_same(run(other), f(other))
        assert_same(run(square), f(square))


def test_an_array_that_has_become_read_only_is_not_written():
    def clear(a):
        a[:] = 0

    run = warm(clear, a := np.ones(3))
    a[:], a.flags.writeable = 1, False
    with pytest.raises(ValueError, match="read-only"):
        run(a)
    assert a.all()


def test_the_guards_hold(monkeypatch):
    def f(a, b):
        a += np.abs(b) * SCALE

    run, a = warm(f, np.zeros(3), np.ones(3)), np.ones(4)
    run(a[1:], a[:3])
    assert a.tolist() == [1, 3, 3, 3]
    monkeypatch.setitem(globals(), "SCALE", 3)
    for _ in range(3):
        run(a := np.zeros(3), np.ones(3))
        assert a[0] == 3
    monkeypatch.setattr(np, "abs", np.negative)
    run(a := np.zeros(3), np.ones(3))
    assert a[0] == -3


def test_inside_a_trace_it_is_part_of_that():
    run, jax = warm(lambda a: a * 2, a := np.ones(3)), pytest.importorskip("jax")
    versions = pytest.importorskip("converter.frameworks.jax.versions")
    with versions.with_64_bits():
        assert jax.make_jaxpr(lambda: run(a))().eqns


def test_a_failed_check_raises_the_users_error_once(monkeypatch):
    def f(a, i):
        if i == 0:
            raise KeyError(f"{a} at {i}")
        return a * a[i]

    run = warm(f, a := np.arange(3), 1)
    monkeypatch.setattr(Trace, "attempt", None)
    with pytest.raises(KeyError, match=r"\[0 1 2\] at 0"):
        run(a, 0)
    with pytest.raises(IndexError):
        run(a, 3)


def test_a_result_that_outgrows_its_capacity_gets_more():
    run = warm(lambda n: len([i for i in range(n) if i % 2]), 5)
    assert [run(n) for n in (6, 1000, 1000, 1000)] == [3, 500, 500, 500]


def test_no_reference_is_gained_or_lost():
    def f(a, b, i):
        return a, b * b[i], b[i]

    a, b = np.ones(3, np.dtype(float, copy=True)), np.ones(3)
    run, watched = warm(f, a, b, 0), (a, b, a.dtype, b.dtype)

    def counts():
        for _ in range(50):
            made = weakref.ref(run(a, b, 0)[1])
            pytest.raises(IndexError, run, a, b, 5)
        gc.collect()
        assert made() is None
        return list(map(sys.getrefcount, watched))

    assert counts() == counts()
