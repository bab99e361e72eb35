"""Loops whose iterations are independent, marked for `njit(parallel=True)`."""

import math

import numpy as np
from numba import prange


def option_prices(spot, strike, years):
    out = np.empty(len(spot))
    for i in prange(len(spot)):
        spread = 0.2 * math.sqrt(years[i])
        d = (math.log(spot[i] / strike[i]) + 0.07 * years[i]) / spread
        held = spot[i] * (1 + math.erf(d / math.sqrt(2)))
        owed = strike[i] * math.exp(-0.05 * years[i]) * (1 + math.erf((d - spread) / math.sqrt(2)))
        out[i] = (held - owed) / 2
    return out


def collatz_lengths(starts):
    out = np.zeros(len(starts), np.int64)
    for i in prange(len(starts)):
        n, steps = starts[i], 0
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        out[i] = steps
    return out


def inside_polygon(x, y, corner_x, corner_y):
    inside = np.zeros(len(x), np.bool_)
    for p in prange(len(x)):
        crossings = 0
        for i in range(len(corner_x)):
            x0, y0, x1, y1 = corner_x[i - 1], corner_y[i - 1], corner_x[i], corner_y[i]
            if (y0 > y[p]) != (y1 > y[p]) and x[p] < x0 + (x1 - x0) * (y[p] - y0) / (y1 - y0):
                crossings += 1
        inside[p] = crossings % 2 == 1
    return inside


def wave(now, before, steps):
    for _ in range(steps):
        for i in prange(1, now.shape[0] - 1):
            for j in range(1, now.shape[1] - 1):
                around = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1]
                before[i, j] = now[i, j] - before[i, j] + around / 4
        now, before = before, now
    return now


def density(samples, grid):
    out = np.empty(len(grid))
    for i in prange(len(grid)):
        total = 0.0
        for sample in samples:
            total += math.exp(-50 * (grid[i] - sample) ** 2)
        out[i] = total
    return out


def page_rank(starts, sources, share, rank):
    for _ in range(10):
        new = np.empty_like(rank)
        for page in prange(len(rank)):
            total = 0.0
            for link in range(starts[page], starts[page + 1]):
                total += rank[sources[link]] * share[link]
            new[page] = 0.15 + 0.85 * total
        rank = new
    return rank


_random = np.random.default_rng(0)
_angles = np.linspace(0, 6.2, 50)
_starts = np.cumsum([0, *_random.integers(1, 20, 100_000)])
_links = _random.integers(0, 100_000, _starts[-1]), _random.random(_starts[-1]) / 10

KERNELS = {
    option_prices: tuple(1 + _random.random((3, 1_000_000))),
    collatz_lengths: (np.arange(1, 200_000),),
    inside_polygon: (*_random.random((2, 300_000)), np.cos(_angles), np.sin(_angles)),
    wave: (*_random.random((2, 500, 500)), 100),
    density: (_random.random(5000), np.linspace(0, 1, 2000)),
    page_rank: (_starts, *_links, np.ones(100_000)),
}
