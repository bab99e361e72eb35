"""Gymnasium's CartPole, unmodified: 4,096 seeded episodes at once, each equal to its own."""

import sys
import time

import jax
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv

from converter import convert

MOST_STEPS = 500


def episode(seed):
    """Pushes the cart the way that the pole falls, but one time in five at random."""
    env = CartPoleEnv()
    observation, _ = env.reset(seed=int(seed))
    score = 0.0
    for _ in range(MOST_STEPS):
        if env.np_random.random() < 0.2:
            action = env.np_random.integers(2)
        else:
            action = int(observation[2] + 0.5 * observation[3] > 0)
        observation, reward, has_ended, _, _ = env.step(action)
        score += reward
        if has_ended:
            break
    return score, observation


def timed(function, *args):
    start = time.perf_counter()
    return jax.block_until_ready(function(*args)), time.perf_counter() - start


def main(episodes=4096):
    jax.config.update("jax_enable_x64", True)
    seeds = np.arange(episodes)
    batch = jax.jit(jax.vmap(convert(episode, numpy=True, include=["gymnasium"])))
    _, first = timed(batch, seeds)
    (scores, observations), compiled = timed(batch, seeds)
    plain, python = timed(lambda: [episode(seed) for seed in seeds])
    np.testing.assert_array_equal(scores, [score for score, _ in plain])
    np.testing.assert_array_equal(observations, [observation for _, observation in plain])
    print(f"{episodes} episodes of {scores.mean():.0f} steps on average, each equal to Gymnasium's")
    print(f"Gymnasium: {python:.2f} s. Compiled: {compiled:.3f} s, first call {first:.1f} s.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
