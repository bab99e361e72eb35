"""Traced seeds give the real generators' states, and no seed gives new numbers in each call."""

import random

import pytest

from converter import StagingError, convert, function
from tests.support.draws import assert_identical, jit, np

jax = pytest.importorskip("jax")
SEEDS = 3, 0, 1, 12345, 2**32 - 1, 2**32, 2**63 - 1


def assert_same_for(original, *seeds, traces=1):
    compiled = jit(original)
    for seed in seeds:
        assert_identical(compiled(seed), original(seed))
    assert compiled.trace_count <= traces, compiled.retraces


def bare(original):
    compiled = jax.jit(convert(original, numpy=True))

    def run(*args):
        with jax.enable_x64():
            return compiled(*args)

    return run


def test_each_generator_gets_the_real_state():
    def make(seed):
        numpys = np.random
        kinds = numpys.PCG64DXSM, numpys.SFC64, numpys.Philox, numpys.MT19937
        others = numpys.RandomState(numpys.PCG64(seed=seed)), random.Random(-seed)
        return numpys.default_rng(seed), [numpys.Generator(kind(seed)) for kind in kinds], others

    assert_same_for(make, *SEEDS)


def test_seeds_of_several_ints():
    def make(seed):
        return (
            np.random.default_rng([seed, 7]),
            np.random.default_rng((2**100, seed, np.uint8(seed % 9), seed)),
            np.random.default_rng(np.array([seed, 1, seed])),
            np.random.default_rng(np.uint64(seed) * np.uint64(2)),
        )

    assert_same_for(make, *SEEDS)


def test_a_vector_of_any_length_is_a_seed():
    vectors = (np.arange(size) << 30 for size in (3, 9, 4, 6))
    assert_same_for(lambda seed: np.random.default_rng(seed).random(), *vectors, traces=2)


def test_a_seed_that_is_also_a_size_is_not_fixed():
    def draw(n):
        others = np.random.RandomState(n).random(), random.Random(n).random()
        return np.ones(n).sum() + np.random.default_rng(n).random(), others

    assert_same_for(draw, 3, 4, 5, 6, 9, 11, traces=3)


def test_legacy_seeds():
    def make(seed):
        kind = np.random.RandomState
        return kind(seed), kind([seed]), kind(np.array([seed])), kind(np.arange(700) ^ seed)

    assert_same_for(make, 5, 0, 2**32 - 1)


def test_philox_takes_a_key_and_a_counter():
    def make(seed):
        kind = np.random.Philox
        return kind(key=seed, counter=2**200), kind(5, seed), kind(key=[seed, 3])

    assert_same_for(make, 5, 2**40)


def test_seed_sequences():
    def use(seed):
        root = np.random.SeedSequence(seed, spawn_key=(seed, 2), pool_size=5)
        first, second = root.spawn(2)
        total = 0.0
        for _ in range(seed % 7):
            total += np.random.default_rng(root.spawn(1)[0]).random()
        words = first.generate_state(7), second.spawn(1)[0].generate_state(3, np.uint64)
        return total, words, root.entropy, second.spawn_key, root.n_children_spawned, root.pool_size

    assert_same_for(use, 3, 0, 2**40)


def test_generators_spawn():
    def use(seed):
        traced, constant = np.random.default_rng(seed), np.random.default_rng(1)
        if seed > 3:
            traced.random(), constant.random()
        children = *traced.spawn(2), *traced.spawn(1), *constant.spawn(1)
        return [child.random() for child in children], traced.bit_generator.seed_seq.entropy

    assert_same_for(use, 3, 8)


def test_spawning_that_would_repeat_itself_is_refused():
    def in_a_loop(n):
        root, total = np.random.SeedSequence(1), 0.0
        while total < n:
            total += np.random.default_rng(root.spawn(1)[0]).random()
        return total

    with pytest.raises(StagingError, match="changes `root`"):
        bare(in_a_loop)(3.0)
    with pytest.raises(StagingError, match="`spawn`"):
        jit(lambda rng: rng.spawn(1)[0].random())(np.random.default_rng(0))


def test_a_generator_is_passed_through_and_bits_are_shared():
    def use(rng, bits):
        same = np.random.default_rng(rng)
        first, second = np.random.Generator(bits), np.random.default_rng(bits)
        return same.random(), first.random(), second.random(), np.random.RandomState(bits).random()

    compiled = jit(use)
    mine, pythons = ((np.random.default_rng(1), np.random.SFC64(2)) for _ in range(2))
    for _ in range(2):
        assert_identical((compiled(*mine), mine), (use(*pythons), pythons))


def test_seed_methods():
    def use(seed):
        own = np.random.RandomState(1)
        np.random.seed(seed), random.seed("text"), own.seed([seed, 1])
        first = np.random.random(), random.random(), own.random()
        if seed > 4:
            np.random.seed(4), random.seed(a=seed)
        return first, np.random.random(), random.random()

    compiled = jit(use)
    for seed in 3, 8:
        results = []
        for run in compiled, use:
            np.random.randn(), random.gauss(0, 1)
            results.append((run(seed), np.random.randn(), random.gauss(0, 1)))
        assert_identical(*results)
    assert compiled.trace_count == 1


def test_an_optional_seed_and_a_float():
    def draw(seed):
        return np.random.default_rng(seed if seed > 0 else [1, 2]).random()

    assert_same_for(draw, 3, -3)
    assert_same_for(lambda seed: random.Random(seed).random(), 1.5, 2.5, traces=4)


@pytest.mark.parametrize(
    ("make", "good", "bad", "error", "message"),
    [
        (np.random.default_rng, 1, -1, ValueError, "non-negative"),
        (np.random.RandomState, 1, -1, ValueError, "between 0 and"),
        (np.random.RandomState, 1, 2**32, ValueError, "between 0 and"),
        (np.random.default_rng, 1, 1.5, TypeError, "expects int"),
        (random.Random, 1, np.int64(1), TypeError, "seed types"),
    ],
)
def test_bad_seeds_raise(make, good, bad, error, message):
    compiled = jit(lambda seed: make(seed).random())
    assert compiled(good) == make(good).random()
    with pytest.raises(error, match=message):
        compiled(bad)


def test_no_seed_gives_new_numbers_from_one_trace():
    def draw(n):
        found = np.zeros((3, 5))
        for at in range(n):
            own = np.random.RandomState(0)
            own.seed()
            sequence = np.random.SeedSequence()
            makers = np.random.default_rng(), np.random.RandomState(), random.Random(), own
            found[at] = [each.random() for each in (*makers, np.random.default_rng(sequence))]
        return found

    compiled = jit(draw)
    assert len(np.unique([compiled(3), compiled(3)])) == 30
    assert compiled.trace_count == 1, compiled.retraces


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.default_rng(),
        lambda: random.Random(),
        lambda: np.random.RandomState(),
        lambda: np.random.Generator(np.random.PCG64(np.random.SeedSequence().spawn(1)[0])),
    ],
)
def test_no_seed_under_a_bare_jit_is_refused(make):
    with pytest.raises(StagingError, match="has no seed"):
        bare(lambda x: x + make().random())(1.0)


def test_a_traced_seed_needs_64_bits():
    def draw(seed):
        return np.random.default_rng(seed).random()

    for original in draw, lambda seed: np.random.seed(seed), lambda seed: random.seed(seed):
        with pytest.raises(StagingError, match="64-bit"):
            jax.jit(convert(original))(1)
    assert function(draw)(3) == pytest.approx(draw(3))


def test_a_batch_of_gymnasiums_seeds():
    seeding = pytest.importorskip("gymnasium.utils.seeding")

    def draw(seed):
        rng, used = seeding.np_random(int(seed))
        return rng.random(), used

    batched = jax.vmap(convert(draw, numpy=True, include=["gymnasium"]))
    draws, used = bare(batched)(np.arange(4096))
    assert [*zip(draws.tolist(), used.tolist(), strict=True)] == [*map(draw, range(4096))]
