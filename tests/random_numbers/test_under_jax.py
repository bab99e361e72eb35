"""Draws under JAX's own transformations, which cannot write a generator's state back."""

import pickle
import random

import pytest
from draws import assert_identical, np, state_of

from converter import StagingError, convert, to_python

jax = pytest.importorskip("jax")
ONE_DRAW = "each call would get the same numbers"


@pytest.fixture(autouse=True)
def wide():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


def staged(original):
    return convert(original, numpy=True)


def climb(height, rng):
    total = 0.0
    while total < height:
        total += rng.random()
    return total


OUTSIDE = np.random.default_rng(0)


@pytest.mark.parametrize("numpy", [False, True])
@pytest.mark.parametrize(
    "original",
    [
        lambda x: x + OUTSIDE.random(),
        lambda x: x * np.random.rand(3).sum(),
        lambda x: x if random.random() < 0.5 else -x,
        lambda x: (x, random.random()),
        lambda x: np.random.shuffle([x, x]),
        lambda x: climb(x, OUTSIDE),
        lambda x: climb(x, random),
    ],
)
def test_one_draw_never_serves_all_calls(original, numpy):
    with pytest.raises(StagingError, match=ONE_DRAW) as caught:
        jax.jit(convert(original, numpy=numpy))(2.0)
    assert caught.value.location.filename == __file__


def test_a_draw_that_is_not_used_does_no_harm():
    def layers(x, is_training=False):
        for _ in range(3):
            chance = random.uniform(0, 1)
            if not (is_training and chance < 0.1):
                x = x * 2
        return x

    assert jax.jit(convert(layers))(1.0) == 8


def test_seeded_constants_stay_constants():
    def projected(x):
        np.random.seed(3)
        width = random.Random(1).randrange(2, 9)
        return x * np.random.rand(width) + np.random.default_rng(1).normal(size=width)

    np.testing.assert_array_equal(jax.jit(convert(projected))(2.0), projected(2.0))


def scaled_climb(scale, rng):
    total = 0.0
    while total < 3:
        total += scale * rng.random()
    return total


def test_grad_alone_runs_python_for_each_call_and_so_writes_back():
    mine, pythons = np.random.default_rng(0), np.random.default_rng(0)
    slope = jax.grad(staged(lambda scale: scale * mine.random() + scaled_climb(scale, mine)))
    for _ in range(2):
        want = pythons.random() + scaled_climb(0.5, pythons) / 0.5
        assert slope(0.5) == pytest.approx(want, rel=1e-12)
        assert state_of(mine) == state_of(pythons)


def start(height):
    rng = np.random.default_rng(7)
    return {"rng": rng, "total": climb(height, rng)}


def step(world, height):
    if height > 0:
        world["total"] += climb(height, world["rng"])
    return world


def test_a_generator_goes_out_of_one_jitted_function_and_into_the_next():
    mine, pythons, run = jax.jit(staged(start))(2.0), start(2.0), jax.jit(staged(step))
    for height in 3.0, -1.0, 5.0:
        mine, pythons = run(pickle.loads(pickle.dumps(mine)), height), step(pythons, height)
    assert mine["total"] == pythons["total"] and run._cache_size() <= 2
    assert_identical(to_python(mine)["rng"], pythons["rng"])
    with pytest.raises(AttributeError, match="to_python"):
        mine["rng"].random()


def test_scan_and_vmap_carry_it():
    heights = np.array([[1.0, 4.0, 2.0], [3.0, -1.0, 6.0]])

    def episode(heights):
        world = staged(start)(heights[0])
        return jax.lax.scan(lambda w, h: (staged(step)(w, h), None), world, heights[1:])[0]

    got = to_python(jax.jit(jax.vmap(episode))(heights))
    for lane, (first, *rest) in enumerate(heights):
        world = start(first)
        for height in rest:
            step(world, height)
        assert got["total"][lane] == world["total"]
        assert_identical(got["rng"][lane], world["rng"])


def test_a_generator_that_goes_in_must_come_out():
    world = jax.jit(staged(start))(2.0)
    with pytest.raises(StagingError, match="does not return it"):
        jax.jit(staged(lambda world: world["rng"].random()))(world)
    assert jax.jit(staged(lambda world: world["total"]))(world) == world["total"]


def test_an_exported_program_draws_the_same():
    original = convert(lambda height: climb(height, np.random.default_rng(1)), numpy=True)
    program = jax.export.export(jax.jit(original))(9.0)
    assert program.call(9.0) == climb(9.0, np.random.default_rng(1))


def test_narrow_types_are_refused_with_the_remedy():
    jax.config.update("jax_enable_x64", False)
    with pytest.raises(StagingError, match="64-bit"):
        jax.jit(convert(lambda height: climb(height, np.random.default_rng(1))))(9.0)


def test_a_stream_that_the_call_seeds_is_left_where_python_would():
    def total(seed, scale):
        np.random.seed(seed)
        return scale * climb(9.0, np.random) + np.random.randn()

    def left(run):
        result = jax.block_until_ready(run())
        jax.effects_barrier()
        return np.ravel(result)[-1], np.random.randn(), np.random.rand()

    run, want = staged(total), left(lambda: total(5, 1.0))
    assert left(lambda: jax.jit(run)(5, 1.0)) == want
    assert left(lambda: jax.jit(run, static_argnums=0)(5, 1.0)) == want
    assert left(lambda: jax.jit(jax.vmap(run, (0, None)))(np.arange(6), 1.0)) == want
    assert left(lambda: jax.jit(jax.grad(run, 1))(5, 1.0))[1:] == want[1:]
    with pytest.raises(StagingError, match=ONE_DRAW):
        jax.jit(staged(lambda seed: climb(seed, np.random) + total(seed, 1.0)))(5)


def test_each_given_generator_that_is_drawn_from_must_be_returned():
    def both(first, second):
        return first.random() + second.random(), first

    make = jax.jit(staged(lambda seed: np.random.default_rng(seed)))
    with pytest.raises(StagingError, match="does not return it"):
        jax.jit(staged(both))(make(0), make(1))


def test_a_generator_in_two_places_of_a_result_becomes_two():
    first, second = jax.jit(staged(lambda seed: (np.random.default_rng(seed),) * 2))(3)
    assert to_python(first).random() == to_python(second).random() == first_draw(3)


def first_draw(seed):
    return np.random.default_rng(seed).random()


def test_jaxs_scan_repeats_a_draw_from_a_closure_as_it_does_unconverted():
    def walk(seed):
        rng = np.random.default_rng(seed)
        return jax.lax.scan(lambda total, _: (total + rng.random(), None), 0.0, length=3)[0]

    assert jax.jit(staged(walk))(3) == walk(3) == pytest.approx(3 * first_draw(3))
