"""Kepler's equation for a batch of orbits, sharded over devices, with a gradient.

Each orbit takes as many of Newton's steps as it needs. On a CPU, four devices stand in.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, PartitionSpec

from converter import convert

jax.config.update("jax_num_cpu_devices", 4)


def eccentric_anomaly(eccentricity, mean_anomaly):
    assert 0 <= eccentricity < 1, "the orbit is not an ellipse"
    angle = mean_anomaly if eccentricity < 0.8 else jnp.pi
    while abs(error := angle - eccentricity * jnp.sin(angle) - mean_anomaly) > 1e-5:
        angle = angle - error / (1 - eccentricity * jnp.cos(angle))
    return angle


def main():
    mesh = jax.make_mesh((jax.device_count(),), ("orbits",), axis_types=(AxisType.Auto,))
    solve = jax.shard_map(
        jax.vmap(convert(eccentric_anomaly), (None, 0)),
        mesh=mesh,
        in_specs=(PartitionSpec(), PartitionSpec("orbits")),
        out_specs=PartitionSpec("orbits"),
    )
    eccentricity, anomalies = 0.6, jnp.linspace(0.1, 3.0, 256 * jax.device_count())
    angles = jax.jit(solve)(eccentricity, anomalies)
    slope = jax.jit(jax.grad(lambda e: solve(e, anomalies).mean()))(eccentricity)

    # Differentiating the equation itself gives the slope to expect.
    expected = jnp.mean(jnp.sin(angles) / (1 - eccentricity * jnp.cos(angles)))
    print(f"{len(angles)} orbits on {len(angles.devices())} devices")
    print(f"slope of the mean angle by eccentricity: {slope:.4f}, expected {expected:.4f}")
    np.testing.assert_allclose(angles - eccentricity * jnp.sin(angles), anomalies, atol=2e-5)
    np.testing.assert_allclose(slope, expected, rtol=2e-3)


if __name__ == "__main__":
    main()
