"""MinAtar's Breakout as it stands, in a batch: beside plain Python, and beside gymnax's hand port.

gymnax asks for an older Gymnasium than the tests do, so `make bench` leaves this out. To run it:

    pip install --no-deps gymnax
"""

import copy
import time

import gymnax
import jax
import minatar
import numpy as np
from measuring import row, seconds

from converter import convert

LANES, STEPS = 256, 1000
GAME = minatar.Environment("breakout")
PORT, SETTINGS = gymnax.make("Breakout-MinAtar")


def play(seed, actions):
    game = copy.deepcopy(GAME)
    game.seed(int(seed))
    game.reset()
    rewards, screens = np.zeros(len(actions)), np.zeros((len(actions), 10, 10, 4), bool)
    for step, action in enumerate(actions):
        rewards[step], has_ended = game.act(action)
        if has_ended:
            game.reset()
        screens[step] = game.state()
    return rewards, screens


def play_port(key, actions):
    def step(carried, action):
        key, own = jax.random.split(carried[0])
        screen, state, reward, *_ = PORT.step(own, carried[1], action % 3, SETTINGS)
        return (key, state), (reward, screen.astype(bool))

    return jax.lax.scan(step, (key, PORT.reset(key, SETTINGS)[1]), actions)[1]


def rate(batch, *arguments):
    jax.block_until_ready(batch(*arguments))
    each = seconds(lambda: jax.block_until_ready(batch(*arguments)), time.perf_counter, at_least=2)
    return LANES * STEPS / each


def main():
    actions, seeds = np.random.default_rng(0).integers(6, size=(LANES, STEPS)), np.arange(LANES)
    keys = jax.random.split(jax.random.key(0), LANES)
    rates = {"gymnax": rate(jax.jit(jax.vmap(play_port)), keys, actions)}
    start = time.perf_counter()
    plain = list(map(play, seeds, actions))
    rates["Python"] = LANES * STEPS / (time.perf_counter() - start)
    with jax.enable_x64():
        batch = jax.jit(jax.vmap(convert(play, numpy=True, include=["minatar"])))
        for got, want in zip(batch(seeds, actions), zip(*plain, strict=True), strict=True):
            np.testing.assert_array_equal(got, want)
        rates["converted"] = rate(batch, seeds, actions)
    for name, steps in rates.items():
        row(f"Breakout, millions of steps a second: {name}", {name: steps / 1e6}, "")


if __name__ == "__main__":
    main()
