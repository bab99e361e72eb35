"""Reverse mode through a loop with no bound, and the cost of a check, on JAX."""

import time

import equinox.internal
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from measuring import ratio, row

import converter

DT = 1 / 256


def swing(coupling, angles, speeds):
    """One step of a chain of coupled pendulums."""
    speeds = speeds + DT * (coupling @ angles - jnp.sin(angles) - 0.05 * speeds)
    return angles + DT * speeds, speeds


def simulate(coupling, angles, end):
    speeds, t = jnp.zeros_like(angles), 0.0
    while t < end:
        angles, speeds = swing(coupling, angles, speeds)
        t += DT
    return (angles**2).sum()


def by_equinox(coupling, angles, end):
    final = equinox.internal.while_loop(
        lambda state: state[2] < end,
        lambda state: (*swing(coupling, *state[:2]), state[2] + DT),
        (angles, jnp.zeros_like(angles), 0.0),
        kind="checkpointed",
        checkpoints=64,
    )
    return (final[0] ** 2).sum()


def by_scan(steps):
    def simulate(coupling, angles, _):
        start = angles, jnp.zeros_like(angles)
        final, _ = lax.scan(lambda state, _: (swing(coupling, *state), None), start, length=steps)
        return (final[0] ** 2).sum()

    return simulate


def halvings(x):
    count = 0
    while x > 1:
        assert x < 1e30, "too large"
        x, count = x / 2, count + 1
    return count


def runner(function, *arguments):
    compiled, arguments = jax.jit(function), jax.device_put(arguments)
    return lambda: jax.block_until_ready(compiled(*arguments))


def main():
    peer, floor = {}, {}
    for size, steps in (8, 200), (100, 2000), (16, 30000):
        coupling = (np.eye(size, k=1) + np.eye(size, k=-1) - 2 * np.eye(size)).astype(np.float32)
        arguments = coupling, np.linspace(0, 1, size, dtype=np.float32), steps * DT
        ours, theirs, scanned = (
            runner(jax.value_and_grad(function), *arguments)
            for function in (converter.convert(simulate), by_equinox, by_scan(steps))
        )
        np.testing.assert_allclose(ours()[1], scanned()[1], rtol=1e-2, atol=1e-3)
        name = f"{steps} steps of size {size}:"
        peer[name] = ratio(ours, theirs, rounds=5, clock=time.perf_counter)
        floor[name] = ratio(ours, scanned, rounds=5, clock=time.perf_counter)
    row("JAX: gradient of an unbounded loop, over Equinox's checkpointed loop", peer)
    row("JAX: the same, over a scan that is told the length and stores every step", floor)

    checks = {}
    for lanes in 512, 65536:
        checked, unchecked = (
            runner(jax.vmap(converter.convert(halvings, checks=on)), jnp.linspace(1, 1e9, lanes))
            for on in (True, False)
        )
        checks[f"{lanes} lanes:"] = ratio(checked, unchecked, rounds=5, clock=time.perf_counter)
    row("JAX: a loop under `vmap` with an `assert`, over the same without", checks)


if __name__ == "__main__":
    main()
