"""Gymnasium's own Pendulum, unmodified, for 4,096 states at once and with gradients.

python examples/pendulum.py
"""

import copy

import jax
import numpy as np
from gymnasium.envs.classic_control import PendulumEnv

from converter import convert

jax.config.update("jax_enable_x64", True)
STATES = 4096
pendulum = PendulumEnv()


def step(state, torque):
    """The reward and the next state. Gymnasium's `step` is NumPy code that sets attributes."""
    env = copy.copy(pendulum)
    env.state = state
    _, reward, *_ = env.step(torque)
    return reward, env.state


def main():
    random = np.random.default_rng(0)
    states = random.uniform([-np.pi, -8], [np.pi, 8], (STATES, 2))
    torques = random.uniform(-3, 3, (STATES, 1))

    with_gradient = jax.value_and_grad(convert(step, numpy=True), argnums=(0, 1), has_aux=True)
    (rewards, after), (by_state, by_torque) = jax.jit(jax.vmap(with_gradient))(states, torques)

    eager_rewards, eager_after = zip(*map(step, states, torques), strict=True)
    np.testing.assert_allclose(rewards, eager_rewards, rtol=1e-9)
    np.testing.assert_allclose(after, eager_after, rtol=1e-9, atol=1e-12)
    for gradient, change in (by_state[:, 0], ([1e-6, 0], 0)), (by_torque[:, 0], (0, 1e-6)):
        nudged = [reward for reward, _ in map(step, states + change[0], torques + change[1])]
        np.testing.assert_allclose(gradient, np.subtract(nudged, eager_rewards) / 1e-6, atol=1e-4)
    print(f"{STATES} steps agree with Gymnasium, and their gradients with finite differences.")
    print(f"Mean reward: {rewards.mean():.3f}")


if __name__ == "__main__":
    main()
