"""A kernel works on the caller's arrays where they lie, and what it wrote stays if it raises."""

import contextlib
import copy
import ctypes
import math
import mmap
import os
import signal
import threading
import types

import numpy as np
import pytest
from in_kernels import compiled, use_vectors_and_threads_wherever_allowed

LAYOUTS = {
    "C": lambda m: m[: m.size // 6].reshape(-1)[: 24 * 30].reshape(24, 30),
    "Fortran's": lambda m: m.reshape(-1)[: 24 * 30].reshape(30, 24).T,
    "a block": lambda m: m[3:27, 5:35],
    "steps": lambda m: m[:48:2, :90:3],
    "backwards": lambda m: m[23::-1, 29::-1],
    "turned steps": lambda m: m[:60:2, 1:25].T,
    "unaligned": lambda m: np.ndarray((24, 30), m.dtype, m, 3),
}


def mixed(a):
    a[1:-1, 1:-1] = (a[2:, 1:-1] + a[1:-1, :-2]) / 2
    for i in range(len(a)):
        a[i, i] += a[i].sum()
    a[a.real > 9] = 0
    a.T[2] = np.arange(len(a))
    flat = a.reshape(-1)
    flat[7] = -1
    return a @ a.T, a[::2, 3], np.ascontiguousarray(a), a.flags.c_contiguous


@pytest.mark.parametrize(
    ("layout", "dtype"), [*((name, float) for name in LAYOUTS), ("steps", complex)]
)
def test_an_argument_is_read_and_written_with_its_strides(layout, dtype):
    ours, theirs = (np.zeros((70, 100), dtype) for _ in range(2))
    given = [LAYOUTS[layout](memory) for memory in (ours, theirs)]
    for array in given:
        array[...] = np.random.default_rng(0).random(array.shape)
    for got, want in zip(compiled(mixed)(given[0]), mixed(given[1]), strict=True):
        np.testing.assert_allclose(got, want, 1e-12)
        assert np.shares_memory(got, ours) == np.shares_memory(want, theirs)
    np.testing.assert_allclose(*given, 1e-12)
    given[0][...] = 0
    assert not ours.any()


def test_one_trace_serves_each_stride():
    def doubled(x):
        x *= 2
        return x.sum()

    run = compiled(doubled)
    for step in 2, 3, -1, 7:
        ours, theirs = np.arange(100.0), np.arange(100.0)
        assert run(ours[::step]) == doubled(theirs[::step]) and (ours == theirs).all()
    assert run.trace_count == 1


def test_an_unaligned_array_is_written_after_an_aligned_one_of_its_shape():
    def doubled(x):
        x *= 2

    run = compiled(doubled)
    for offset in 0, 0, 3, 3, 0:
        x = np.ndarray(20, float, np.zeros(21), offset)
        x[:] = 1
        run(x)
        assert (x == 2).all()


def by_items(out, first, stop):
    for i in range(first, stop):
        out[i] = i


def by_slice(out, first, stop):
    out[first:stop] += 1


def by_mask(out, first, stop):
    out[np.abs(np.arange(len(out)) - first - 50) < 9] = 1


def with_a_copy(out, first, stop):
    before = out.copy()
    for i in range(first, stop):
        out[i] = before[i - 1] + before[i + 1]
    return before.sum()


@pytest.mark.parametrize("program", [by_items, by_slice, by_mask, with_a_copy])
def test_no_other_item_is_stored_to(program):
    """Another thread may be writing to those. Here a store to them would end the process."""
    items = mmap.PAGESIZE // 8
    out, want = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE)), np.zeros(3 * items)
    for page in 0, 2:
        address = ctypes.c_void_p(out[page * items :].ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, mmap.PROT_READ) == 0
    assert compiled(program)(out, items, 2 * items) == program(want, items, 2 * items)
    assert (out == want).all()


def test_a_program_on_copies_writes_back_only_what_it_has_changed(capsys):
    class Meanwhile:
        def write(self, text):
            out[0] = 5

    def program(out, file):
        out[1] = 1
        print(out[1], file=file)

    out = np.zeros(9)
    with contextlib.redirect_stdout(Meanwhile()):
        compiled(program)(out, None)
    assert out[:3].tolist() == [5, 1, 0]


def in_a_loop(x, k):
    for i in range(len(x)):
        x[i] = math.sqrt(k - i) + 1


def in_rows(x, k):
    rows = x.reshape(-1, 2)
    for i in range(1, len(rows)):
        rows[i, 0] = 5
        rows[i, 1] = math.log(abs(k - i)) + math.sin(i) + math.atan(i)


def whole_arrays(x, k):
    x += 1
    spare = x * 2
    spare[0] = 7
    assert k > 1000
    x[:] = spare


def in_the_raising_branch(x, k):
    if k < 1000:
        x[3] = 9
        raise ValueError("too small")
    x[4] = 1


def into_one_item(x, k):
    for i in range(2, 9):
        for j in range(k + 1):
            x[0] += x[i * j * j + 1]


def after_a_swap(x, k):
    old, new = x, np.empty_like(x)
    for step in range(k + 5):
        new[:] = old[::-1] + 1
        old, new = new, old
        if step == k:
            raise KeyError(step)


def with_a_list(x, k):
    seen = []
    while len(seen) < k * 3:
        seen.append(x[1])
        x[1] += 1
    return seen[k * 3]


def beside_a_library(x, k):
    x[:2] = np.fft.fft(x[2:4]).real
    return x[k * 9]


def whatever_the_values(x, k):
    x[0] = 9
    raise NotImplementedError


def with_a_type_error(x, k):
    x[0] = 9
    raise TypeError


def with_a_bad_cast(x, k):
    x[0] = 9
    x += 1j


def after_a_check(x, k):
    math.sqrt(-k)
    raise NotImplementedError


def in_finally(x, k):
    try:
        x[0] = math.sqrt(-k)
    finally:
        x[1] = 7


class Marking:
    def __init__(self, x):
        self.x = x

    def __enter__(self):
        self.x[1] = 6

    def __exit__(self, *failure):
        self.x[1] = 7


@contextlib.contextmanager
def marking(x):
    try:
        yield
    finally:
        x[1] = 7


def in_exit(x, k):
    with Marking(x):
        assert k < 0


def in_a_generator(x, k):
    with marking(x):
        x[0] = x[k * 9]


@pytest.mark.parametrize(
    "program",
    [
        *(with_a_type_error, with_a_bad_cast, after_a_check, in_finally, in_exit, in_a_generator),
        *(in_a_loop, in_rows, whole_arrays, in_the_raising_branch, into_one_item, after_a_swap),
        *(with_a_list, beside_a_library, whatever_the_values),
    ],
)
def test_what_was_written_before_a_raise_stays(program, monkeypatch):
    use_vectors_and_threads_wherever_allowed(monkeypatch)
    run = compiled(program)
    for k in 70, 71, 72:
        ours, theirs = np.arange(300.0), np.arange(300.0)
        with pytest.raises(Exception) as wanted:
            program(theirs, k)
        with pytest.raises(wanted.type):
            run(ours, k)
        np.testing.assert_allclose(ours, theirs, 1e-14)


def test_a_raise_on_every_path_keeps_each_kind_of_effect(capsys):
    table, items = np.zeros(3), [1.0] * 20

    def to_a_table(x):
        table[0] += 1
        raise KeyError

    def to_a_list(items):
        items[0] += 1
        raise KeyError

    def prints(x):
        print(x)
        raise KeyError

    for program, argument in (to_a_table, 1.0), (to_a_list, items), (prints, 2.5):
        with pytest.raises(KeyError):
            compiled(program)(argument)
    assert (table[0], items[0], capsys.readouterr().out) == (1, 2, "2.5\n")


def test_so_do_attributes_and_arrays_of_one_item():
    def program(state, count, x):
        state.total = state.total + x
        count += 1
        assert x > 0
        count += 1

    run, state, count = compiled(program), types.SimpleNamespace(total=0.0), np.zeros(())
    before = copy.copy(state)
    for x in 2.0, -1.0, 4.0, -3.0:
        with contextlib.suppress(AssertionError):
            run(state, count, x)
    assert (before.total, state.total, count) == (0, 2, 6)


def spins(x):
    total = x[0]
    while total > 0:
        total = total % 7 + 1
    return total


def spins_in_each_item(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        value = x[i]
        while value > 0:
            value = value * 0.5 + 1
        out[i] = value
    return out


def counts_for_years(x):
    total = 0.0
    for i in range(int(max(x[0], 0)) * 10**17):
        total += i * x[1]
    return total


@pytest.mark.parametrize("program", [spins, spins_in_each_item, counts_for_years])
def test_ctrl_c_stops_a_loop(program):
    run, x = compiled(program), -np.ones(5000)
    want = run(x)
    x[0 if program is not spins_in_each_item else -1] = 1
    threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(x)
    finally:
        signal.signal(signal.SIGINT, before)
    assert np.array_equal(run(-np.ones(5000)), want)
