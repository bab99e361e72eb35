"""A dam breaks in a basin of 300 by 300 cells: NumPy code beside plain Python and Numba.

The shallow-water equations, by finite volumes with Rusanov's flux. Each step is as long as the
fastest wave allows, so the number of steps depends on the data.

python examples/shallow_water.py
"""

import time

import numba
import numpy as np
from numba.extending import register_jitable

from converter import explain, function

GRAVITY, CELLS, SECONDS = 9.81, 300, 40.0


@register_jitable
def fluxes(depth, along, across):
    """What passes between each row of cells and the next."""
    velocity = along / depth
    speed = np.abs(velocity) + np.sqrt(GRAVITY * depth)
    damping = np.maximum(speed[:-1], speed[1:])
    push, drift = along * velocity + GRAVITY / 2 * depth**2, across * velocity
    return (
        (along[:-1] + along[1:] - damping * (depth[1:] - depth[:-1])) / 2,
        (push[:-1] + push[1:] - damping * (along[1:] - along[:-1])) / 2,
        (drift[:-1] + drift[1:] - damping * (across[1:] - across[:-1])) / 2,
    )


@register_jitable
def sweep(depth, along, across, dt):
    depth[0], along[0], across[0] = depth[1], -along[1], across[1]  # The walls reflect.
    depth[-1], along[-1], across[-1] = depth[-2], -along[-2], across[-2]
    mass, push, drift = fluxes(depth, along, across)
    depth[1:-1] -= dt * (mass[1:] - mass[:-1])
    along[1:-1] -= dt * (push[1:] - push[:-1])
    across[1:-1] -= dt * (drift[1:] - drift[:-1])


def simulate(depth, seconds):
    south, east = np.zeros_like(depth), np.zeros_like(depth)
    elapsed, steps = 0.0, 0
    while elapsed < seconds:
        fastest = ((np.abs(south) + np.abs(east)) / depth + np.sqrt(GRAVITY * depth)).max()
        dt = min(0.8 / fastest, seconds - elapsed)
        sweep(depth, south, east, dt)
        sweep(depth.T, east.T, south.T, dt)
        elapsed, steps = elapsed + dt, steps + 1
    return steps


def timed(run):
    y, x = np.mgrid[:CELLS, :CELLS] / CELLS
    depth = np.where(np.hypot(x - 0.3, y - 0.4) < 0.15, 3.0, 1.0)
    start = time.perf_counter()
    steps = run(depth, SECONDS)
    return time.perf_counter() - start, steps, depth


def main():
    ours = function(simulate, framework="jax")
    plain, want_steps, want = timed(simulate)
    print(f"{want_steps} steps of {CELLS} by {CELLS} cells\n\n{'':10} first call   later calls")
    print(f"{'NumPy':10} {plain:8.2f} s {plain:11.3f} s")
    for name, run in ("Numba", numba.njit(simulate)), ("converter", ours):
        (first, *_), (later, steps, depth) = timed(run), timed(run)
        print(f"{name:10} {first:8.2f} s {later:11.3f} s")
        if steps != want_steps or not np.allclose(depth, want, rtol=1e-12, atol=0):
            raise SystemExit(f"{name}'s result differs from NumPy's.")
    print(f"\nIt runs as {len(explain(ours, want, SECONDS).llvm)} kernel.")


if __name__ == "__main__":
    main()
