"""A generator is state: `function` reads it, carries it, and leaves it where Python would."""

import copy
import functools
import importlib
import pickle
import random
import re
import subprocess
import sys
import threading
import types
from pathlib import Path

import pytest
from draws import assert_identical, assert_same_draws, jit, np, state_of

from converter import StagingError, convert, do_not_convert, explain, function, verify

BITS = "PCG64 PCG64DXSM SFC64 Philox MT19937".split()
MAKERS = {
    **{n: lambda seed, n=n: np.random.Generator(getattr(np.random, n)(seed)) for n in BITS},
    "RandomState": np.random.RandomState,
    "RandomState on PCG64": lambda seed: np.random.RandomState(np.random.PCG64(seed)),
    "Random": random.Random,
}


def wander(rng, steps):
    total = 0.0
    for _ in range(steps):
        if rng.random() < 0.5:
            total += rng.random()
    return total


@pytest.mark.parametrize("name", MAKERS)
def test_each_kind_gives_its_own_stream(name):
    assert_same_draws(wander, MAKERS[name](1), 2000, calls=3)


def test_one_trace_serves_every_generator_of_a_kind():
    compiled = jit(wander)
    for name in "PCG64", "SFC64":
        for seed in range(3):
            assert compiled(MAKERS[name](seed), 9) == wander(MAKERS[name](seed), 9)
    assert compiled.trace_count == 2


def test_compiled_and_plain_calls_take_turns_with_the_global_streams():
    from random import random as imported

    def climb(height):
        total = 0.0
        while total < height:
            total += np.random.random() + random.random() * imported()
        return total

    results = []
    for run in climb, (compiled := jit(climb)):
        np.random.seed(1), random.seed(2)
        results.append([run(50.0), np.random.rand(), random.random(), run(700.0), climb(3.0)])
    assert results[0] == results[1] and compiled.trace_count == 1


class Walker:
    def __init__(self, seed):
        self.rng, self.place = np.random.default_rng(seed), np.zeros(1)

    def step(self):
        self.place += self.rng.random()
        return self.place[0]


def test_a_generator_may_be_an_attribute_an_item_or_a_closure():
    def make():
        held, table = np.random.default_rng(1), {"noise": [random.Random(3)]}
        return lambda walker: walker.step() + held.random() + table["noise"][0].random()

    compiled, original, mine, pythons = jit(make()), make(), Walker(2), Walker(2)
    for _ in range(3):
        assert compiled(mine) == original(pythons)
    assert state_of(mine.rng) == state_of(pythons.rng) and compiled.trace_count == 1


def test_two_names_for_one_stream():
    def both(first, second):
        return first.random(), second.random(), first.random()

    compiled = jit(both)
    for arrange in (
        lambda bits: (np.random.Generator(bits), np.random.Generator(bits)),
        lambda bits: (np.random.Generator(bits), np.random.default_rng(9)),
        lambda bits: (np.random.Generator(bits),) * 2,
        lambda bits: (np.random.Generator(bits), np.random.Generator(bits)),
    ):
        mine, pythons = arrange(np.random.PCG64(0)), arrange(np.random.PCG64(0))
        for _ in range(3):
            assert_identical((compiled(*mine), mine), (both(*pythons), pythons))


def test_what_was_drawn_before_an_error_stays_drawn():
    def until_high(rng, limit):
        while True:
            if rng.random() > limit:
                raise KeyError("high")

    compiled, mine, pythons = jit(until_high), np.random.default_rng(0), np.random.default_rng(0)
    for _ in range(3):
        for run, rng in (compiled, mine), (until_high, pythons):
            with pytest.raises(KeyError):
                run(rng, 0.99)
        assert state_of(mine) == state_of(pythons)


def test_a_run_that_outgrows_its_capacity_draws_once():
    def arrivals(rng, end):
        times = [0.0]
        while times[-1] < end:
            times.append(times[-1] + rng.random())
        return times

    mine, pythons = np.random.default_rng(0), np.random.default_rng(0)
    assert_identical((jit(arrivals)(mine, 900.0), mine), (arrivals(pythons, 900.0), pythons))


def constant_seed(x):
    rng, total = np.random.default_rng(4), 0.0
    first = rng.random()
    for value in x:
        if value > rng.random():
            total += rng.random()
    return first, total, rng.random(), rng


def made_in_each_iteration(x):
    total = 0.0
    for value in x:
        rng = np.random.default_rng(4)
        while value > rng.random() * 3:
            value -= 1
        total += rng.random()
    return total


def replaced_on_one_path(x, rng):
    for value in x:
        if value > 1:
            rng = np.random.default_rng(4)
        rng.random()
    return rng.random(), rng


def chosen_by_a_test(x, first, second):
    total = 0.0
    for value in x:
        total += (first if value > 1 else second).random()
    return total


def swapped_in_a_loop(x, first, second):
    for value in x:
        first, second = second, first
        value += first.random()
    return value, first


def made_when_needed(x):
    rng, total = None, 0.0
    for value in x:
        if value > 1:
            if rng is None:
                rng = np.random.default_rng(1)
            total += rng.random()
    return total


def rewound(x, rng):
    saved, twin = rng.bit_generator.state, copy.deepcopy(rng)
    first = wander(rng, len(x))
    rng.bit_generator.state = saved
    return first, rng.random(), twin.random(), isinstance(rng, np.random.Generator)


def in_recursion(x, rng):
    def family(depth):
        return 1 if depth == 0 or rng.random() < 0.2 else family(depth - 1) + family(depth - 1)

    return family(int(x.sum()))


def under_a_handler(x, rng):
    total = 0.0
    for value in x:
        try:
            total += 1 / int(rng.random() * 2) + rng.random()
        except ZeroDivisionError:
            total -= value * rng.random()
    return total


def in_comprehensions(x, rng):
    kept = [value + rng.random() for value in x if rng.random() < 0.7]
    return kept, sum(rng.random() for _ in x), x[0] > 0.4 and np.less(rng.random(), 2)


@pytest.mark.parametrize(
    "original",
    [
        constant_seed,
        made_in_each_iteration,
        replaced_on_one_path,
        chosen_by_a_test,
        swapped_in_a_loop,
        made_when_needed,
        rewound,
        in_recursion,
        under_a_handler,
        in_comprehensions,
    ],
)
def test_control_flow_carries_it(original):
    rngs = map(np.random.default_rng, range(original.__code__.co_argcount - 1))
    assert_same_draws(original, np.array([0.5, 2.5, 0.2, 1.5, 0.7]), *rngs)


def test_the_callers_own_generator_is_returned_as_itself():
    compiled, rng = jit(replaced_on_one_path), np.random.default_rng(0)
    assert compiled(np.zeros(3), rng)[1] is rng
    assert compiled(np.full(3, 2.0), rng)[1] is not rng


def test_a_generator_that_the_call_stores_goes_on_in_later_calls():
    def step(world, x):
        if world.rng is None:
            world.rng = np.random.default_rng(3)
        return wander(world.rng, len(x))

    compiled, (mine, pythons) = jit(step), (types.SimpleNamespace(rng=None) for _ in "ab")
    for _ in range(3):
        assert compiled(mine, np.ones(7)) == step(pythons, np.ones(7))
    assert_identical(mine.rng.spawn(1), pythons.rng.spawn(1))


@pytest.mark.parametrize("make", [np.random.default_rng, random.Random])
def test_threads_that_share_a_generator_get_other_numbers(make):
    rng, compiled, results = make(0), jit(wander), []
    compiled(make(0), 5)
    threads = [
        threading.Thread(target=lambda: results.append(compiled(rng, 200_000))) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    alone = make(0)
    assert sorted(results) == sorted(compiled(alone, 200_000) for _ in range(4))


def test_a_loop_that_draws_keeps_its_order():
    def fill(rng, out):
        for row in range(len(out)):
            for column in range(out.shape[1]):
                out[row, column] = np.sin(row) + rng.random()

    assert_same_draws(fill, np.random.default_rng(0), np.zeros((300, 300)), calls=1)


@do_not_convert
def unseen(rng=np.random):
    return rng.random()


@pytest.mark.parametrize(
    ("original", "words"),
    [
        (lambda rng: rng.random() + unseen(rng), "`unseen` is not converted"),
        (lambda rng: unseen(rng) + rng.random(), "`unseen` is not converted"),
        (lambda rng: rng.bytes(3), "`bytes`"),
        (lambda rng: rng.bit_generator.state["state"], "but to put it back"),
    ],
)
def test_what_cannot_share_the_state_is_refused(original, words):
    rng = np.random.default_rng(0)
    before = state_of(rng), state_of(np.random.rand.__self__)
    with pytest.raises(StagingError, match=words):
        jit(original)(rng)
    assert (state_of(rng), state_of(np.random.rand.__self__)) == before


def test_unconverted_draws_from_the_global_stream_are_not_mixed_with_ours():
    with pytest.raises(StagingError, match="same numbers"):
        jit(lambda x: np.random.random() + unseen())(1.0)


def test_scipys_draws_from_the_global_stream_are_not_mixed_with_ours():
    stats = pytest.importorskip("scipy.stats")
    with pytest.raises(StagingError, match="np.random"):
        jit(lambda x: x + np.random.random() + stats.gumbel_r.rvs())(1.0)


def test_the_call_that_imports_jax_leaves_the_global_stream_alone():
    program = """if True:
        import numpy as np, converter, statistics
        np.random.seed(0)
        converter.function(statistics.fmean, framework="jax")([1.0])
        assert np.random.rand() == np.random.RandomState(0).rand()
    """
    subprocess.run([sys.executable, "-c", program], check=True)


class OwnRandom(random.Random):
    pass


class OwnGenerator(np.random.Generator):
    pass


@pytest.mark.parametrize("rng", [OwnRandom(0), OwnGenerator(np.random.PCG64(0))])
def test_a_subclass_does_not_give_one_draw_for_all_calls(rng):
    with pytest.raises(StagingError, match="own class"):
        jit(lambda x, rng: x + rng.random())(1.0, rng)


@pytest.mark.parametrize(
    "peek",
    [
        lambda rngs: copy.copy(rngs[0]).random(),
        lambda rngs: copy.deepcopy(rngs)[1].random(),
        lambda rngs: pickle.loads(pickle.dumps(rngs))[1].random(),
    ],
)
def test_a_copy_is_of_the_state_at_the_call(peek):
    compiled, rngs = jit(peek), [random.Random(0), np.random.default_rng(0)]
    for _ in range(3):
        assert compiled(rngs) == peek(rngs)
        rngs[0].random(), rngs[1].random()


def test_a_copy_inside_another_object_is_not_the_callers_own():
    def fork(held):
        held[0].random()
        twin = copy.deepcopy(held)
        return twin[0].random(), twin

    assert_same_draws(fork, [np.random.default_rng(0)])


@pytest.mark.parametrize(
    "peek", [do_not_convert(lambda held: held[0].random()), lambda held: copy.deepcopy(held)]
)
def test_unconverted_code_does_not_see_the_state_from_before_staged_draws(peek):
    def original(x):
        held = [np.random.default_rng(1)]
        if x[0] > 0:
            held[0].random()
        return peek(held)

    with pytest.raises(StagingError, match="old state"):
        jit(original)(np.ones(3))


def test_a_cached_function_that_the_call_makes_draws_once_for_each_key():
    def with_own_cache(x, rng):
        drawn = functools.cache(lambda key: rng.random())
        return x + drawn(1) + drawn(1) + drawn(2)

    assert_same_draws(with_own_cache, 1.0, random.Random(0))


def test_is_follows_a_generator_through_merges():
    def last_used(x, first, second):
        rng = first if x[0] > 0 else np.random.default_rng(1)
        for value in x:
            rng.random()
            if value > 2:
                rng = second
        return rng is first, rng is second, first.bit_generator is first.bit_generator

    for x in [1.0, 1.0, 1.0], [1.0, 3.0, 1.0], [-1.0, 1.0, 1.0]:
        assert_same_draws(last_used, np.array(x), *map(np.random.default_rng, (0, 1)))


def test_jaxs_own_control_flow_can_be_called_beside_draws():
    lax = importlib.import_module("jax.lax")

    def either(rng):
        return float(lax.cond(rng.random() < 0.5, lambda: 1.0, lambda: 2.0))

    assert_same_draws(either, np.random.default_rng(0))


def test_picked_numbers_keep_their_types():
    def picks(rng):
        return rng.choice([1, 2.5, True]), rng.choice([(0, 0.5), (1.5, 1)])

    assert_same_draws(picks, random.Random(0), calls=12)


def test_deepcopy_keeps_its_other_rules():
    def original(x, rng):
        options = {"a": x[0]}
        if rng.random() < 0.5:
            options = {"b": x[1], "a": x[0]}
        else:
            options["b"] = x[2]
        return list(copy.deepcopy(options).values())

    assert_same_draws(original, np.arange(3.0), np.random.default_rng(0), calls=4)


@pytest.mark.parametrize("framework", ["torch", "tensorflow"])
def test_other_frameworks_say_what_to_do(framework):
    pytest.importorskip(framework)
    with pytest.raises(StagingError, match='framework="jax"'):
        function(wander, framework=framework)(np.random.default_rng(0), 5)


def shaken(x, rng):
    total = 0.0
    for value in x:
        if value > 0:
            total += rng.normal() + np.random.rand()
    return total


def test_explain_names_the_generators_and_shows_only_the_users_code():
    text = explain(jit(shaken), np.ones(5), np.random.default_rng(0)).text
    assert "rng: Generator" in text and "np.random: RandomState" in text
    assert "draws" not in text and "left alone" not in text


def test_verify_compares_where_the_streams_are_left():
    example = np.array([1.0, -1.0]), np.random.default_rng(0)
    verify(shaken, [example], framework="jax")

    def uneven(x, rng):
        """It can tell a traced array from a real one."""
        for _ in range(1 + (x.__array_priority__ != 0)):
            rng.random()
        return x

    with pytest.raises(AssertionError, match="random state"):
        verify(uneven, [example], framework="jax")


def test_the_manual_lists_the_draws_that_are_staged():
    rules = importlib.import_module("converter.runtime.library.random.rules")
    page = (Path(__file__).parents[2] / "docs" / "random.md").read_text()
    rows = re.findall(r"^\| (.*?) \| (`.*) \|$", page.partition("## The draws")[2], re.M)
    for real in np.random.Generator, np.random.RandomState, random.Random:
        cells = (names for title, names in rows if f"{real.__name__}`" in title)
        listed = set(re.findall(r"\w+", " ".join(cells)))
        public = {name for name in dir(real) if name[0] != "_"}
        assert listed & public == public & set(dir(rules.DRAWS[real]))


def test_the_systems_generator_costs_a_trace_for_each_call():
    compiled, rng = jit(lambda x, rng: x + rng.random()), random.SystemRandom()
    assert compiled(1.0, rng) != compiled(1.0, rng) and compiled.trace_count == 2


def test_a_legacy_state_can_be_put_back():
    def rewind(legacy, pythons):
        saved = legacy.get_state(), pythons.getstate()
        first = legacy.rand(), pythons.random()
        legacy.set_state(saved[0]), pythons.setstate(saved[1])
        return first, legacy.rand(), pythons.random()

    assert_same_draws(rewind, np.random.RandomState(0), random.Random(0))


def test_a_returned_generator_with_a_traced_seed_cannot_spawn():
    with pytest.raises(TypeError, match="spawn"):
        jit(lambda seed: np.random.default_rng(seed))(3).spawn(1)


def test_tf_function_takes_only_seeded_draws():
    tf, outside = pytest.importorskip("tensorflow"), np.random.default_rng(0)
    seeded = convert(lambda x: x + np.random.default_rng(0).random())
    assert tf.function(seeded, autograph=False)(tf.zeros(())) == np.float32(outside.random())
    with pytest.raises(StagingError, match="same numbers"):
        tf.function(convert(lambda x: x + outside.random()), autograph=False)(tf.zeros(()))


def test_torch_export_takes_only_seeded_draws():
    torch, outside = pytest.importorskip("torch"), np.random.default_rng(0)

    def exported(source):
        class Noisy(torch.nn.Module):
            @convert
            def forward(self, x):
                return x + source().random()

        return torch.export.export(Noisy(), (torch.zeros(()),)).module()

    assert exported(lambda: np.random.default_rng(0))(torch.zeros(())) == outside.random()
    with pytest.raises(StagingError, match="same numbers"):
        exported(lambda: outside)
