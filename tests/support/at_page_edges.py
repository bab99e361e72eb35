"""Runs kernels on arrays that touch a protected page, so that a step outside ends the process.

An argument names a safeguard to take out first.
"""

import contextlib
import ctypes
import itertools
import mmap
import sys

import numpy as np

from converter import function
from converter.kernels.analysis import schedule
from converter.kernels.ir.builder import Builder
from converter.kernels.llvm import functions
from converter.kernels.llvm.vectors import VectorWriter

N = 37
WILD = 0, 1, -1, N - 1, N, N + 1, -N, -N - 1, 2**31, 2**62, 2**63 - 1, -(2**63)


def guarded(values, is_at_end):
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    for start in 0, 2 * page:
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = 2 * page - values.nbytes if is_at_end else page
    array = memory[start : start + values.nbytes].view(values.dtype)
    array[:] = values
    return array


def shifted(a, b, keys, k):
    for i in range(len(a)):
        a[i] = b[i + k]


def written_by_key(a, b, keys, k):
    for i in range(len(keys)):
        a[keys[i]] += b[keys[i] - k]


def strided(a, b, keys, k):
    total = 0.0
    for i in range(k % 64):
        total += np.exp(b[2 * i + 1]) + b[-i]
    return total


def under_a_mask(a, b, keys, k):
    for i in range(len(a)):
        if b[i] > 0.5:
            a[i + k] = np.sin(b[i + 1])


def inner_search(a, b, keys, k):
    for i in range(len(a)):
        j = keys[i]
        for _ in range(50):
            if b[j] > 0.9:
                break
            j += k
        a[i] = j


def slices(a, b, keys, k):
    a[k:] = b[k:] * 2
    return b[k : keys[0]].sum() + b[keys].sum()


def sorted_by_key(a, b, keys, k):
    a[np.argsort(keys)] = b[np.searchsorted(np.sort(keys), keys + k)]


def take_out(safeguard):
    if safeguard == "clamps":
        Builder.clamped = lambda self, value, low, high: value
    if safeguard == "checks":
        functions.Function.check = VectorWriter.leave_unless = lambda *_: None


def main():
    take_out(*sys.argv[1:] or [None])
    schedule._LEAST_GAIN, schedule.WORTH_THREADS, schedule._GRAIN = 0, 1, 1
    programs = shifted, written_by_key, strided, under_a_mask, inner_search, slices, sorted_by_key
    random, calls = np.random.default_rng(0), 0
    for program, checks in itertools.product(programs, (True, False)):
        compiled = function(program, framework="jax", checks=checks)
        for k, key, is_at_end in itertools.product(WILD, WILD[::2], (True, False)):
            keys = random.permutation(N)
            keys[random.integers(N)] = key
            arrays = [guarded(x, is_at_end) for x in (np.zeros(N), random.random(N), keys)]
            with contextlib.suppress(IndexError):
                compiled(*arrays, np.int64(k))
                calls += 1
    print(calls, "calls returned")


if __name__ == "__main__":
    main()
