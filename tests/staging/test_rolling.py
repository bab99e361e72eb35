"""Long loops over Python values are staged unasked, and nothing but the program's size shows it.

PYTEST_DONT_REWRITE: the programs' asserts are a user's.
"""

import itertools
import math
import random
import warnings

import numpy as np
import pytest

from converter import ConversionWarning, StagingError, convert, do_not_convert, explain

jax = pytest.importorskip("jax")
jnp = jax.numpy

X = np.linspace(0.1, 1, 4, dtype=np.float32)
TABLE = [math.cos(k) for k in range(300)]
GRID = np.linspace(0, 1, 301)


def size_of(function, *arguments):
    return len(jax.jit(convert(function)).trace(*arguments).lower().as_text().splitlines())


def assert_same(function, x=X):
    got, want = jax.jit(convert(function))(x), function(jnp.asarray(x))
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=2e-5, atol=1e-6), got, want)


def is_python(*values):
    """Fails while tracing unless each value is a real Python one. This is not converted."""
    return len(repr(values)) * 0 + sum(int(np.asarray(value).sum() != 0) for value in values)


def time_steps(x):
    t = 0.0
    for _ in range(300):
        # In 32 bits the sum drifts, and this test would change in another iteration.
        x = x * 0.9 + (1.0 if t < 2.9 else -t)
        t += 0.01
    return x * is_python(t)


def counts_on_some_iterations(x):
    count = 0
    for i in range(300):
        x = x / 2 + count
        if i % 50 == 0:
            count += 2
    return jnp.ones(count) * x[0] + i


def position_through_a_nest(x):
    k, out = 0, jnp.zeros(40 * 41 // 2)
    for i in range(40):
        for j in range(i + 1):
            out[k] = x[j % 4] * i
            k += 1
    return out + jnp.ones(k)


def counter_in_a_while(x):
    t, steps = 0.0, 0
    while t < 30:
        x = jnp.sin(x) + t
        t += 0.1
        steps += 1
    else:
        x = x + 1
    return x + jnp.ones(steps).sum()


def nest_of_whiles(x):
    i = 0
    while i < 40:
        j = 0
        while j < 40:
            x = x * 0.5 + (i - j)
            j += 1
        i += 1
    return x * is_python(i)


def over_a_table(x):
    for k, (c, d) in enumerate(zip(TABLE, reversed(TABLE), strict=True), 1):
        x = x * c + d / k
    return x * is_python(k, c)


def indexes_tables(x):
    for i in range(1, 300):
        x = x * TABLE[-i] + math.sqrt(i) + (i * i * 20011) // 7 % 3
    return x


def appends(x):
    times, states, t = [], [], 0.0
    for _ in range(100):
        x, t = jnp.cos(x), t + 0.1
        times.append(t)
        states.append(x)
    return jnp.stack(states) * is_python(times) + (times[29] > 3.0)


def appends_constants(x):
    rates, names = [], ["first"]
    for _ in range(40):
        x = x * 0.9
        rates.append(0.1)
        for _ in range(5):
            x = x + 1
            names.append((None, "step"))
    return x * sum(rates) + len(names)


def starts_with_none(x):
    last = None
    for i in range(300):
        last = x if last is None else last * 0.5 + i
    return last


def traced_break(x):
    for i in range(300):  # noqa: B007
        x = x * 1.1
        if x[0] > 5:
            break
    return x, i


def short_loop_around_a_call(x):
    def sweep(x):
        for i in range(100):
            x = x * 0.9 + i
        return x

    for _ in range(20):
        x = sweep(x)
    return x


def an_attribute_counts(x):
    class Clock:
        ticks = 0

        def tick(self):
            self.ticks += 3
            return self.ticks

    clock = Clock()
    for _ in range(300):
        x = x / 2 + clock.tick()
    return x * is_python(clock.ticks)


def training_steps(x):
    slope = jax.grad(lambda x: (jnp.sin(x) ** 2).sum())
    for step in range(300):
        x = x - 0.1 / (1 + step) * slope(x)
    return x


def small_nest_in_a_branch(x):
    if x[0] > 0:
        for i in range(20):
            for j in range(20):
                x = x * 0.5 + i * j
            else:
                x = x + 1
    return x


ROLLED = [
    time_steps, counts_on_some_iterations, position_through_a_nest, counter_in_a_while,
    nest_of_whiles, over_a_table, indexes_tables, appends, starts_with_none, traced_break,
    short_loop_around_a_call, an_attribute_counts, training_steps, small_nest_in_a_branch,
    appends_constants,
]  # fmt: skip


@pytest.mark.parametrize("function", ROLLED)
def test_rolled(function):
    assert size_of(function, X) < 200
    if function is not position_through_a_nest:  # JAX's own arrays cannot be written to.
        assert_same(function)


def test_a_loop_that_appends_on_a_traced_test():
    def function(x):
        kept = []
        for i in range(5000):
            if i > 3 and x[i % 4] * i % 7 < 1:
                kept.append(i)
        return len(kept), sum(kept)

    assert size_of(function, X) < 300
    assert_same(function)


def test_a_position_that_runs_through_a_nest():
    want = [X[j % 4] * i + 1 for i in range(40) for j in range(i + 1)]
    np.testing.assert_allclose(jax.jit(convert(position_through_a_nest))(X), want, rtol=1e-6)


def needs_a_key(x):
    layers = {f"layer{i}": i / 40 for i in range(40)}
    for i in range(40):
        x = x + 1
        if i > 35:
            x = x * layers[f"layer{i}"]
    return x


def big_ints(x):
    seed = 1
    for _ in range(40):
        seed = (seed * 6364136223846793005 + 1) % 2**64
        x = x / 2 + seed % 7
    return x


def draws_python_numbers(x):
    generator = random.Random(0)
    for _ in range(40):
        x = x / 2 + generator.random()
    return x + generator.random()


def python_decides_the_end(x):
    for i in range(100):
        x = x + 1
        if i * i > 1500:
            break
    return jnp.ones(i) * x[0]


def keeps_some(x):
    kept, mode = [], "up"
    for i in range(40):
        x = x + 1
        if i % 9 == 0:
            kept.append(x)
            mode = "down" if mode == "up" else "up"
    return jnp.stack(kept) * len(mode)


def fills_a_dict(x):
    found = {}
    for i in range(40):
        x = found[i] = x + 1
    return found[7] * len(found)


def grows(x):
    for _ in range(40):
        x = jnp.concatenate([x, x[-1:]])
    return x


def fills_a_numpy_array(x):
    weights = np.zeros(40, int)
    for i in range(40):
        weights[i] = i % 3
        x = x * 0.9
    return jnp.ones(weights[5]) * x[0]


def changes_its_list(x):
    values = [1.0] * 40
    for value in values:
        values[-1] = 3.0
        x = x / 2 + value
    return x


UNROLLED = [
    needs_a_key, big_ints, draws_python_numbers, python_decides_the_end, keeps_some, fills_a_dict,
    grows, fills_a_numpy_array, changes_its_list,
]  # fmt: skip


@pytest.mark.parametrize("function", UNROLLED)
def test_what_needs_python_stays_right(function):
    assert_same(function)


def test_a_loop_with_no_traced_work_is_python():
    def function(x):
        total = 0
        for i in range(1000):
            total += i
        return jnp.ones(total % 7 + 1) * x[0]

    assert_same(function)
    assert "scan" not in str(jax.make_jaxpr(convert(function))(X))


def test_python_is_called_and_prints_once_for_each_iteration(capsys):
    def function(x):
        for i in range(40):
            print(i)
            x = x + 1
        return x

    jax.make_jaxpr(convert(function))(X)
    assert capsys.readouterr().out.split() == list(map(str, range(40)))


@pytest.mark.parametrize("error", [ZeroDivisionError, IndexError, ValueError])
def test_an_error_in_a_late_iteration_is_not_lost(error):
    def function(x):
        for i in range(100):
            if error is ZeroDivisionError:
                x = x + 1 / (i - 90)
            elif error is IndexError:
                x[i // 20] = 1.0
            else:
                x = x + math.sqrt(90 - i)
        return x

    with pytest.raises(Exception, match=error.__name__):
        jax.block_until_ready(jax.jit(convert(function))(X))


def test_a_nest_that_cannot_be_rolled_is_traced_about_once():
    runs = []

    @convert(recursive=False)
    def function(x):
        for i in range(4):
            for j in range(4):
                for k in range(4):
                    for m in range(4):
                        x = x + len(f"{i}{j}{k}{m}") * Counted(runs).one
        return x

    np.testing.assert_allclose(jax.jit(function)(X), X + 4 * 256, rtol=1e-6)
    assert 256 <= len(runs) < 256 + 32


class Counted:
    def __init__(self, runs):
        runs.append(0)
        self.one = 1


def test_explain_says_why_a_loop_is_unrolled():
    text = str(explain(needs_a_key, jnp.asarray(X)))
    assert "unrolled 40 times. It cannot be rolled (line" in text
    assert "staged" in str(explain(time_steps, jnp.asarray(X)))


def test_one_warning_for_a_huge_unrolling(monkeypatch):
    monkeypatch.setattr("converter.runtime.control.looping.rolling._HUGE", 20)

    def function(x):
        return needs_a_key(needs_a_key(x))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        size_of(function, X)
        size_of(time_steps, X)
    (warning,) = [each for each in caught if each.category is ConversionWarning]
    assert "cannot be rolled" in str(warning.message)
    assert warning.lineno == needs_a_key.__code__.co_firstlineno + 2


def test_gradients_are_those_of_the_unrolled_loop():
    def function(x):
        total = 0.0
        for i in range(64):
            if i > 0:
                total = total + jnp.log(x[i % 4] * i)
        return total

    np.testing.assert_allclose(jax.jit(jax.grad(convert(function)))(X), jax.grad(function)(X), 1e-5)


def on_any_framework(x):
    t = 0.0
    for i in range(100):
        x = x * 0.9 + (t if i % 3 else 1.0)
        t += 0.25
    return x * is_python(t)


def test_tensorflow_rolls():
    tf = pytest.importorskip("tensorflow")
    traced = tf.function(convert(on_any_framework), autograph=False)
    np.testing.assert_allclose(traced(tf.constant(X)), on_any_framework(X), rtol=1e-5)
    assert len(traced.get_concrete_function(tf.constant(X)).graph.get_operations()) < 100


def test_pytorch_keeps_the_faster_unrolled_program():
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def forward(self, x):
            return convert(on_any_framework)(x)

    program = torch.export.export(Model(), (torch.tensor(X),))
    assert "higher_order" not in program.graph_module.code
    np.testing.assert_allclose(program.module()(torch.tensor(X)), on_any_framework(X), rtol=1e-5)


def test_a_traced_key_into_a_large_dict_is_a_search():
    def look_up(table):
        return lambda key: (table.get(key, -1.0), key in table)

    few, many = ({k * k * (-1) ** k: k / 2 for k in range(count)} for count in (50, 5000))
    assert size_of(look_up(many), 1) < 2.2 * size_of(look_up(few), 1)
    keys = [*few, 2, -(10**8), 10**8, -(4999**2), 4998**2]
    got = jax.jit(jax.vmap(convert(look_up(many))))(np.array(keys, np.int32))
    np.testing.assert_array_equal(np.transpose(got), list(map(look_up(many), keys)))


def test_a_state_that_starts_as_an_argument_and_becomes_a_new_array():
    def rollout(start, steps):
        state = start
        for _ in range(steps):
            state = np.append(state * 0.5, 1.0)[1:]
        state[0] = 9
        return state, start

    def traced(steps):
        return convert(lambda start: rollout(start, steps), numpy=True)

    with jax.enable_x64():
        short, long = (len(str(jax.make_jaxpr(traced(n))(np.ones(3)))) for n in (100, 400))
        np.testing.assert_allclose(jax.jit(traced(100))(np.ones(3)), rollout(np.ones(3), 100))
    assert long < 1.2 * short


def test_an_attempt_that_has_advanced_an_iterator_is_not_passed_over():
    steps = itertools.count()
    slope = jax.grad(do_not_convert(lambda x: (x * x).sum() * next(steps)))

    def descend(x):
        for _ in range(40):
            x = x - slope(x) / 999
        return x

    with pytest.raises(StagingError, match="is an iterator from outside"):
        jax.jit(convert(descend))(X)


def plain_range(x, length):
    for i in range(length):
        x = x / 2 + i
    return x


def over_an_array(x, length):
    for value in GRID[:length]:
        x = x / 2 + value
    return x


def around_a_test(x, length):
    for i in range(length):
        if x[0] > i:
            x = x / 2
    return x


def around_a_loop(x, length):
    for i in range(length):
        for j in range(40):
            x = x / 2 + i * j
    return x


def plain_while(x, length):
    i = 0
    while i < length:
        x, i = x / 2 + i, i + 1
    return x


@pytest.mark.parametrize(
    ("function", "shortest"),
    [
        (plain_range, 32),
        (over_an_array, 32),
        (around_a_test, 8),
        (around_a_loop, 4),
        (plain_while, 39),
    ],
)
def test_the_length_from_which_a_loop_is_rolled(function, shortest):
    def marks(length):
        with jax.enable_x64():
            return explain(convert(function, numpy=True), jnp.asarray(X), length).text

    assert f"unrolled {shortest - 1} times" in marks(shortest - 1)
    assert f"unrolled {shortest} times" not in marks(shortest)


def test_pytorch_rolls_numpy_code():
    x = pytest.importorskip("torch").tensor(X)
    assert "staged as a scan" in explain(convert(plain_range, numpy=True), x, 32).text
