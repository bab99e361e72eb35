"""A new function that is called on 200 lengths in turn, compilation included, beside Numba."""

import time

import loop_kernels
import numba
import numpy as np
from measuring import row

from converter import function

LENGTHS = range(100, 1100, 5)


def runoff(rain, leak):
    level, flow = np.zeros(len(rain) + 1), np.zeros(len(rain))
    for day in range(len(rain)):
        flow[day] = leak * level[day]
        level[day + 1] = level[day] + rain[day] - flow[day]
    return flow[1:] - flow[:-1]


_random = np.random.default_rng(0)
#: The arguments for each length.
KERNELS = {
    runoff: lambda n: (_random.random(n), 0.2),
    loop_kernels.moving_average: lambda n: (_random.random(n), 0.1),
    loop_kernels.peaks: lambda n: (_random.random(n),),
    loop_kernels.insertion_sort: lambda n: (_random.random(n),),
    loop_kernels.rolling_median: lambda n: (_random.random(n), 21),
    loop_kernels.common_subsequence: lambda n: [_random.integers(0, 4, k) for k in (n, n // 3)],
}


def timed(compiled, calls):
    calls = [[np.copy(x) if isinstance(x, np.ndarray) else x for x in call] for call in calls]
    start = time.perf_counter()
    results = [compiled(*call) for call in calls]
    return time.perf_counter() - start, results


def main():
    tools = (lambda kernel: function(kernel, framework="jax")), numba.njit
    for tool in tools:  # What a process pays once.
        tool(loop_kernels.sieve)(np.ones(50, bool))
    ratios = {}
    for kernel, arguments in KERNELS.items():
        calls = list(map(arguments, LENGTHS))
        (ours, results), (theirs, expected) = (timed(tool(kernel), calls) for tool in tools)
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_allclose(got, want)
        ratios[kernel.__name__] = ours / theirs
    row("200 lengths with their compilation, over Numba", ratios)


if __name__ == "__main__":
    main()
