"""Converted programs against the same written with `lax`."""

import time

import jax
import jax.numpy as jnp
import numpy as np
import programs
from jax import lax
from measuring import ratio, row

import converter


def collatz_steps(n):
    def step(state):
        n, steps = state
        return jnp.where(n % 2 == 0, n // 2, 3 * n + 1), steps + 1

    return lax.while_loop(lambda state: state[0] != 1, step, (n, 0))[1]


def relax(matrix, x):
    def step(state):
        x, _, count = state
        updated = matrix @ x + 1
        return updated, abs(updated - x).max(), count + 1

    def goes_on(state):
        return ~(state[1] < 1e-4) & (state[2] < 500)

    return lax.while_loop(goes_on, step, (x, jnp.inf, 0))[0]


def gated_average(readings):
    def step(mean, reading):
        return jnp.where(abs(reading - mean) > 2, mean, mean + 0.1 * (reading - mean)), None

    return lax.scan(step, 0.0, readings)[0]


def histogram(bins, counts):
    def step(counts, position):
        return counts.at[position].add(jnp.where(position < len(counts), 1, 0)), None

    return lax.scan(step, counts, bins)[0]


RANDOM = np.random.default_rng(0)
INPUTS = {
    collatz_steps: [77031],
    relax: [RANDOM.random((200, 200), np.float32) / 110, np.zeros(200, np.float32)],
    gated_average: [RANDOM.standard_normal(20000, np.float32)],
    histogram: [RANDOM.integers(2200, size=20000), np.zeros(2000, np.int32)],
}


def build(function, arguments):
    jax.clear_caches()
    start = time.process_time()
    executable = jax.jit(function).lower(*arguments).compile()
    return (lambda: executable(*arguments).block_until_ready()), time.process_time() - start


def main():
    build(converter.convert(lambda x: x if x > 0 else -x), [1.0])
    runs, builds = {}, {}
    for by_hand, arguments in INPUTS.items():
        name, arguments = by_hand.__name__, jax.device_put(arguments)
        theirs, their_build = build(by_hand, arguments)
        ours, our_build = build(converter.convert(getattr(programs, name)), arguments)
        np.testing.assert_allclose(ours(), theirs(), rtol=1e-4)
        runs[name], builds[name] = (
            ratio(ours, theirs, clock=time.perf_counter),
            our_build / their_build,
        )
    row("JAX: run time over hand-written `lax`", runs)
    row("JAX: trace and compile time over hand-written", builds)


if __name__ == "__main__":
    main()
