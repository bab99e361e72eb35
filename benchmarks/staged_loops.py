"""Loops at real sizes: beside Numba and NumPy, and beside the same loop written with `lax`.

Arguments name the kernels to run. The default is all of them.
"""

import copy
import sys
import time

import array_programs
import jax
import jax.numpy as jnp
import loop_kernels
import numba
import numpy as np
import simulations
import wide_kernels
from jax import lax
from measuring import ratio, row

from converter import convert, function


def ours(kernel):
    return function(kernel, framework="jax")


def timed(compiled, arguments):
    """By the clock, so that threads count."""
    arguments = copy.deepcopy(arguments)
    start = time.perf_counter()
    result = compiled(*arguments)
    return time.perf_counter() - start, result


def beside(peer, kernels):
    """Our run time and our first call, each over the peer's."""
    runs, firsts = {}, {}
    for tool in ours, peer:
        tool(lambda x: x + 1)(np.ones(1))
    for kernel, arguments in kernels.items():
        if sys.argv[1:] and kernel.__name__ not in sys.argv:
            continue
        pair = ours(kernel), peer(kernel)
        (our_first, got), (first, want) = (timed(each, arguments) for each in pair)
        np.testing.assert_allclose(got, want, rtol=1e-7, atol=1e-9)
        # Not in turn: after a call, each one's threads spin for a while.
        our_run, run = (np.median([timed(each, arguments)[0] for _ in range(9)]) for each in pair)
        runs[kernel.__name__], firsts[kernel.__name__] = our_run / run, our_first / first
    return runs, firsts


def beside_numba_and_numpy():
    comparisons = [
        ("Loop kernels", "Numba", numba.njit, loop_kernels),
        ("Wide kernels", "Numba's threads", numba.njit(parallel=True), wide_kernels),
        ("Simulations", "Numba", numba.njit, simulations),
        ("Array programs", "Numba", numba.njit, array_programs),
        ("Array programs", "NumPy", None, array_programs),
    ]
    for kind, name, peer, module in comparisons:
        runs, firsts = beside(peer or (lambda plain: plain), module.KERNELS)
        if runs:
            row(f"{kind}: run time, over {name}", runs)
        if runs and peer:
            row(f"{kind}: first call, over {name}", firsts)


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
    staged, by_hand = jax.jit(convert(fill_until_negative)), jax.jit(fill_by_hand)
    np.testing.assert_array_equal(staged(a, 1000), by_hand(a, 1000))
    calls = [lambda run=run: run(a, 1000).block_until_ready() for run in (staged, by_hand)]
    row("1,000 item writes after `break`, over `lax`", {"": ratio(*calls)})


if __name__ == "__main__":
    beside_numba_and_numpy()
    beside_lax()
