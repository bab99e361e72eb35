"""Loops at real sizes: beside Numba, and beside the same loop written with `lax`.

Arguments name the kernels to run. The default is all of them.
"""

import copy
import sys
import time

import jax
import jax.numpy as jnp
import numba
import numpy as np
from jax import lax
from loop_kernels import KERNELS
from measuring import ratio, row

from converter import convert, function


def timed(compiled, arguments):
    arguments = copy.deepcopy(arguments)
    start = time.process_time()
    result = compiled(*arguments)
    return time.process_time() - start, result


def beside_numba(names):
    tools = (lambda kernel: function(kernel, framework="jax")), numba.njit
    for tool in tools:
        tool(lambda x: x + 1)(np.ones(1))
    runs, firsts = {}, {}
    for kernel, arguments in KERNELS.items():
        if names and kernel.__name__ not in names:
            continue
        pair = [tool(kernel) for tool in tools]
        (our_first, got), (first, want) = (timed(each, arguments) for each in pair)
        np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-9)
        rounds = [[timed(each, arguments)[0] for each in pair] for _ in range(9)]
        ours, theirs = np.median(rounds, axis=0)
        runs[kernel.__name__], firsts[kernel.__name__] = ours / theirs, our_first / first
    row("Loop kernels: run time, over Numba", runs)
    row("Loop kernels: first call, over Numba", firsts)


def fill_until_negative(a, n):
    for i in range(n):
        if a[i] < 0:
            break
        a[i] = 1.0
    return a


def fill_by_hand(a, n):
    def goes_on(state):
        i, a = state
        return (i < n) & (a[i] >= 0)

    return lax.while_loop(goes_on, lambda s: (s[0] + 1, s[1].at[s[0]].set(1.0)), (0, a))[1]


def beside_lax():
    a = jnp.zeros(10**6)
    ours, theirs = jax.jit(convert(fill_until_negative)), jax.jit(fill_by_hand)
    np.testing.assert_array_equal(ours(a, 1000), theirs(a, 1000))
    calls = [lambda run=run: run(a, 1000).block_until_ready() for run in (ours, theirs)]
    row("1,000 item writes after `break`, over `lax`", {"": ratio(*calls)})


if __name__ == "__main__":
    beside_numba(sys.argv[1:])
    beside_lax()
