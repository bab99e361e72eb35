"""Simulations that draw from a NumPy Generator. Numba gives NumPy's own stream too."""

import numpy as np


def metropolis(start, steps, rng):
    """A chain on a double well."""
    place, total = start, 0.0
    for _ in range(steps):
        offer = place + rng.normal(0.0, 0.5)
        if rng.random() < np.exp((place * place - 1) ** 2 - (offer * offer - 1) ** 2):
            place = offer
        total += place * place
    return total / steps


def queue(customers, rate, rng):
    wait, longest = 0.0, 0.0
    for _ in range(customers):
        wait = max(wait + rng.gamma(2.0, 0.4) - rng.exponential(1 / rate), 0.0)
        longest = max(longest, wait)
    return longest


def drift(counts, size, generations, rng):
    for _ in range(generations):
        for gene in range(len(counts)):
            counts[gene] = min(rng.poisson(counts[gene] + 0.5), size)
    return counts


def bootstrap(sample, repeats, rng):
    means = np.empty(repeats)
    for repeat in range(repeats):
        means[repeat] = sample[rng.integers(0, len(sample), len(sample))].mean()
    return means


def brownian_paths(paths, steps, rng):
    ends = np.zeros(paths)
    for _ in range(steps):
        ends += 0.1 * rng.standard_normal(paths)
    return ends


_rng = np.random.default_rng(0)
KERNELS = {
    metropolis: (0.0, 500_000, _rng),
    queue: (300_000, 1.0, _rng),
    drift: (np.full(100, 40), 500, 2000, _rng),
    bootstrap: (_rng.random(1000), 1000, _rng),
    brownian_paths: (1000, 1000, _rng),
}
