"""Other people's environments, unmodified, in a batch of seeds."""

import copy

import pytest
from draws import np

from converter import convert

jax = pytest.importorskip("jax")
with_64_bits = pytest.importorskip("converter.frameworks.jax.versions").with_64_bits


def assert_batch_equals(original, packages, *columns):
    with with_64_bits():
        got = jax.jit(jax.vmap(convert(original, numpy=True, include=packages)))(*columns)
    for mine, pythons in zip(got, zip(*map(original, *columns), strict=True), strict=True):
        np.testing.assert_array_equal(mine, pythons)


def test_minatars_breakout_step_for_step():
    model = pytest.importorskip("minatar").Environment("breakout")

    def play(seed, actions):
        game = copy.deepcopy(model)
        game.seed(int(seed))
        game.reset()
        rewards, screens = np.zeros(len(actions)), np.zeros((len(actions), 10, 10, 4), bool)
        for step, action in enumerate(actions):
            rewards[step], has_ended = game.act(action)
            if has_ended:
                game.reset()
            screens[step] = game.state()
        return rewards, screens

    actions = np.random.default_rng(0).integers(6, size=(8, 300))
    assert_batch_equals(play, ["minatar"], np.arange(8), actions)


def test_a_chaotic_walk_keeps_every_digit_in_a_batch():
    def walk(seed):
        rng, place = np.random.RandomState(seed), 0.1
        for _ in range(200):
            place = 3 * np.sin(place) + rng.randn()
        return (place,)

    assert_batch_equals(walk, [], np.arange(64))
