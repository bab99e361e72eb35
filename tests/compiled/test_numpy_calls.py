"""`function(framework=...)`: NumPy in, NumPy out, against the same function on NumPy."""

import collections
import copy
import dataclasses
import functools
import io
import itertools
import json
import logging
import pprint
import string
import subprocess
import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from converter import StagingError, function, verify


@pytest.fixture
def framework(xp):
    return type(xp).__name__.lower()


@pytest.fixture
def jit(on_jax):
    return function(framework="jax")


def decay(values, rate):
    steps = 0
    while np.abs(values).max() > 1:
        values *= rate
        steps += 1
    return values / 3, steps, values.sum(), rate * 2


def test_numpy_and_python_values_go_in_and_come_out_in_64_bits(framework):
    compiled = function(decay, framework=framework)
    for rate in (0.5, 0.9):
        ours, theirs = np.array([3.0, 1e-9]), np.array([3.0, 1e-9])
        got, want = compiled(ours, rate), decay(theirs, rate)
        assert list(map(type, got)) == list(map(type, want)) == [np.ndarray, int, np.float64, float]
        for mine, expected in zip((ours, *got), (theirs, *want), strict=True):
            assert_allclose(mine, expected, rtol=1e-14)
    assert compiled.trace_count == 1


def ramp(start, size, flip):
    out = np.zeros((size, 2))
    out += start
    return -out if flip else out


def test_a_number_is_traced_unless_its_value_is_needed(framework):
    compiled = function(ramp, framework=framework)
    for args in [(1, 3, True), (2, 3, False), (5, 4, False), (6, 3, True)]:
        assert_array_equal(compiled(*args), ramp(*args), strict=True)
    assert compiled.retraces == ["`size` was 3 and is 4"]


def test_only_the_needed_numbers_are_static_wherever_they_are_held(jit):
    @dataclasses.dataclass
    class Grid:
        steps: int
        shape: tuple
        axis: int
        count: int = 0

    def total(grid, *, scale):
        rows, columns = grid.shape
        out = np.ones((rows, columns))
        for _ in range(grid.steps):
            out = out * scale
        grid.count += 1
        return out.sum(axis=grid.axis)

    compiled, grid = jit(total), Grid(1, (2, 3), 0)
    for grid.steps, scale in [(1, 2), (3, 5), (0, 7)]:
        assert_array_equal(compiled(grid, scale=scale), [2.0 * scale**grid.steps] * 3)
    assert (compiled.trace_count, grid.count, type(grid.count)) == (1, 3, int)
    grid.axis = 1
    assert compiled(grid, scale=1).shape == (2,)


def test_all_sizes_are_found_in_one_retry(framework, caplog):
    def spread(x, fill, a, b, c, axis):
        logging.warning("tracing")
        grid = np.full((a, 2 * b + 1), fill) + np.ones(max(c, 1) // 2).sum()
        return grid.sum(axis=axis) * x

    compiled, calls = function(spread, framework=framework), [(1, 2), (3, 4)]
    results = [compiled(*numbers, 2, 3, 4, 1) for numbers in calls]
    assert caplog.messages.count("tracing") <= (2 if framework == "jax" else 3)
    assert compiled.trace_count == 1
    assert_array_equal(results, [spread(*numbers, 2, 3, 4, 1) for numbers in calls])
    assert_array_equal(compiled(1, 2, 3, 1, 6, 0), spread(1, 2, 3, 1, 6, 0))


def test_an_error_that_no_number_causes_is_the_users_own(jit):
    with pytest.raises(ValueError, match="broadcast"):
        jit(lambda n, x: np.ones(n) + np.ones(n + 2) * x)(2, 1.0)


@pytest.mark.parametrize("value", [True, 3, 2.5, 1j, 2**70, np.float32(2), np.int8(3), np.True_])
def test_scalars_keep_their_types(jit, value):
    got = jit(lambda x: (x, x + x))(value)
    assert got == (value, value + value)
    assert list(map(type, got)) == [type(value), type(value + value)]


@pytest.mark.parametrize("size", [4, 20_000])
def test_results_are_the_callers_to_write_to_and_inputs_are_not_disturbed(jit, size):
    @jit
    def copies(a, b):
        b += 1
        return a.copy(), a.copy(), b.copy(), np.ones(size) * (a[0] > -1)

    memory = np.zeros(2 * size + 16)
    for start in range(8):  # One of them is aligned as XLA likes it, and is not copied.
        memory[:] = 0
        a, b = memory[start : start + size], memory[start + size : start + 2 * size]
        for result, expected in zip(copies(a, b), (0, 0, 1, 1), strict=True):
            assert (result == expected).all()
            result += 5
        assert not a.any() and (b == 1).all()


def test_arguments_and_their_views_are_returned_as_themselves(jit):
    @jit
    def parts(a):
        a[0] = 7
        made = a * 2
        return a, a[1:].T, made, made[::-1]

    for a in (np.zeros((3, 2)), np.zeros((3, 2), order="F")):
        same, view, made, flipped = parts(a)
        assert same is a and view.shape == (2, 2)
        view[...], made[2] = [[1, 2], [3, 4]], -1
        assert a.tolist() == [[7, 7], [1, 3], [2, 4]]
        assert flipped.tolist() == [[-1, -1], [0, 0], [14, 14]]


@pytest.mark.parametrize(
    "index", [np.s_[:], np.s_[::2, ::-2], np.s_[1:, 1:4]], ids=["dense", "steps", "block"]
)
def test_views_at_traced_positions_and_of_arrays_with_gaps(jit, index):
    def views(a, i):
        return a[i], a[::-1, i], a[1:].T, a[i, 1:]

    compiled = jit(views)
    for order, i in ("C", 1), ("C", -1), ("F", 2):
        a = np.arange(36.0).reshape(6, 6).copy(order)[index]
        for ours, theirs in zip(compiled(a, i), views(a, i), strict=True):
            assert ours.__array_interface__ == theirs.__array_interface__
    assert compiled.trace_count == 2
    a = np.arange(36.0).reshape(6, 6)[index]
    assert_array_equal(jit(lambda a: a[:, ::2].reshape(-1))(a), a[:, ::2].reshape(-1))


def through_ravel(a):
    a.ravel()[0] += 1
    a[-1] *= 2


def test_the_memory_order_of_an_argument_counts(jit):
    compiled = jit(through_ravel)
    for view in (lambda a: a[:2, :2].copy(), lambda a: a[:2, :2].copy().T, lambda a: a[::2, ::-2]):
        ours, theirs = (view(np.arange(16.0).reshape(4, 4)) for _ in range(2))
        compiled(ours), through_ravel(theirs)
        assert_array_equal(ours, theirs)


def shift(source, target):
    for i in range(len(source)):
        target[i] = source[i] + 1
    return source.sum()


def test_arguments_that_share_memory_are_right(jit):
    compiled = jit(shift)
    views = [
        lambda a: (a[:3], a[3:]),
        lambda a: (a[:3], a[1:4]),
        lambda a: (a[::2], a[1::2]),
        lambda a: (a, a),
    ]
    for pair in views:
        ours, theirs = np.zeros(6), np.zeros(6)
        assert compiled(*pair(ours)) == shift(*pair(theirs))
        assert_array_equal(ours, theirs)
    assert sum("uncompiled" in reason for reason in compiled.retraces) == 1


def test_only_written_arguments_need_be_writable(jit):
    compiled, frozen = jit(shift), np.broadcast_to(1.0, 3)
    assert compiled(np.ones(3), np.zeros(3)) == compiled(frozen, np.zeros(3)) == 3
    locked = np.zeros(3)
    locked.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(np.ones(3), locked)


def test_arrays_outside_the_arguments_are_read_and_written(jit):
    counts, weights = np.zeros(3, int), np.ones(3)

    @jit
    def count(i, out):
        counts[i] += 1
        out[0] = 5
        return weights[i] * weights[0]

    assert [count(i, np.zeros(3)) for i in (0, 2, 2)] == [1, 1, 1]
    assert counts.tolist() == [1, 0, 2] and count.trace_count == 1
    assert count(1, weights[:]) == count(1, weights) == 5


def test_an_argument_may_be_an_array_that_is_also_read_from_outside(jit):
    table = np.ones(3)

    def by_closure(x):
        x += 1
        return table.sum()

    def by_default(x, other=table):
        x += 1
        return other.sum()

    for original in (by_closure, by_default):
        compiled = jit(original)
        for x, expected in [(np.ones(3), 3), (table, 6), (np.ones(3), 3), (table, 6)]:
            table[:] = 1
            assert compiled(x) == expected and x.tolist() == [2, 2, 2]


def test_the_callers_errstate_counts(jit):
    compiled, x = jit(lambda x: 1 / x), np.zeros(1)
    for _ in range(2):
        assert compiled(x) == np.inf
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
            compiled(x)
    assert compiled.trace_count <= 2


def test_containers_of_arrays(jit):
    State = collections.namedtuple("State", "position velocity")

    @jit
    def step(state, log):
        state.position[:] += state.velocity
        log["last"] = state.position * 2
        return State(state.position, -state.velocity)

    state, log = State(np.zeros(2), np.ones(2)), {"last": np.zeros(2)}
    after = step(step(state, log), log)
    assert after.position is state.position and after.velocity.tolist() == [1, 1]
    assert type(log["last"]) is np.ndarray and not log["last"].any()


def test_a_call_that_raises_has_written_what_python_would(framework):
    @function(framework=framework)
    def store(a, i):
        a[0] = 1
        a[i] = 2

    a = np.zeros(3)
    with pytest.raises(IndexError):
        store(a, 3)
    assert a.tolist() == [1, 0, 0]
    store(a, -1)
    assert a.tolist() == [1, 0, 2]


def test_it_is_part_of_an_outer_trace(on_jax, jit):
    jax, square = on_jax.jax, jit(lambda x: np.sum(x * x))
    assert square(x := np.array([1.0, 2.0])) == 5
    assert jax.numpy.ones(1).dtype == "float32"
    with jax.enable_x64(True):
        assert jax.grad(square)(x).tolist() == [2, 4]
        assert jax.jit(lambda y: y + square(x))(1.0) == 6
    assert jit(lambda x: square(x) + 1)(x) == 6 and square.trace_count == 1


def test_a_frameworks_array_can_be_read_but_not_written(on_jax, jit):
    assert type(jit(lambda x: x * 2)(on_jax.array([1]))) is np.ndarray
    with pytest.raises(StagingError, match="writes to `target`"):
        jit(shift)(np.ones(2), on_jax.array([1, 2]))


def test_the_framework_is_checked_at_once_but_not_imported_yet(on_jax):
    with pytest.raises(ValueError, match='takes "jax", "torch" or "tensorflow"'):
        function(decay, framework="numba")
    script = (
        "import sys, converter\n"
        "converter.function(converter.decorators.unwrap, framework='jax')\n"
        "assert 'jax' not in sys.modules\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_verify_compares_with_numpy(on_jax):
    values = np.array([3.0, 2.0])
    report = verify(decay, [(values, 0.6)], framework="jax", gradients=True)
    assert not report.untaken and values.tolist() == [3, 2]
    assert len(verify(ramp, [(1, 3, True)], framework="jax").untaken) == 1
    memory = np.zeros(4)
    report = verify(shift, [(memory[:3], memory[1:])], framework="jax")
    assert "ran uncompiled" in report.text and not memory.any()
    with pytest.raises(AssertionError, match="raised OverflowError"):
        verify(lambda n: n**n, [(30,)], framework="jax")


def test_verify_finds_a_wrong_gradient_by_finite_differences(on_jax):
    stop = on_jax.jax.lax.stop_gradient
    with pytest.raises(AssertionError, match="in the gradient of `x`"):
        verify(lambda x: x * stop(x), [(np.ones(2),)], framework="jax", gradients=True)


def test_a_namespace_made_on_both_sides_is_merged_unless_it_holds_itself(jit):
    def made(value, is_cyclic):
        box = types.SimpleNamespace(value=value)
        box.ring = [box] if is_cyclic else []
        return box

    def either(is_cyclic):
        return jit(lambda x: made(x * 2, is_cyclic) if x.sum() > 3 else made(x * 5, is_cyclic))

    assert either(False)(np.ones(2)).value.tolist() == [5, 5]
    with pytest.raises(StagingError, match="ring"):
        either(True)(np.ones(2))


def test_python_numbers_in_a_list_stay_so(on_jax):
    def listed(a, items):
        whole = []
        for value in a:
            whole.append(int(value))
        return whole, items[:2]

    whole, first = function(listed, framework="jax")(np.arange(3), list(range(50)))
    assert repr((whole, first)) == "([0, 1, 2], [0, 1])"


def test_a_dict_that_has_outgrown_its_capacity_can_be_searched(on_jax):
    def counted(keys, count):
        seen = {}
        for i in range(count):
            seen[keys[i]] = 1.0
        seen[14] = seen.get(14, 0) + 1
        seen[-1] = 2.0
        return len(seen)

    assert function(counted, framework="jax")(np.arange(512) * 7 % 1009, 500) == 501


NO_SOURCE = {}
exec(
    """
def divided(a, b): return a // b
def scaled(x, a): return x * a
def pushed(items): items.append(isinstance(items[0], int))
class Ratio:
    top = 1
    def __call__(self, b): return self.top // b
    __floordiv__ = __getitem__ = __call__
    def __repr__(self): return f"Ratio({self.top})"
    inverse = property(lambda self: 1 // self.top)
""",
    NO_SOURCE,
)
divided, scaled, pushed, Ratio = map(NO_SOURCE.get, ["divided", "scaled", "pushed", "Ratio"])


def ratio_of(top):
    ratio = Ratio()
    ratio.top = top
    return ratio


def after_push(n):
    pushed(items := [n])
    return items


def printed(n):
    pprint.pprint([n], buffer := io.StringIO())
    return buffer.getvalue()


SHOWN = {
    "a template": lambda n: string.Template("$a").substitute(a=n),
    "a list": lambda n: json.dumps([n], default=str),
    "an attribute": lambda n: json.dumps(types.SimpleNamespace(a=n).__dict__, default=str),
    "text": lambda n: json.dumps([f"{n}"], default=str),
    "a buffer": printed,
    "a field": lambda n: f"{types.SimpleNamespace(a=n)!r:.14}",
    "percent": lambda n: "%s" % types.SimpleNamespace(a=n),  # noqa: UP031
    "a mapping": lambda n: "{a}".format_map({"a": n}),
    "a method": lambda n: [n].__repr__(),
    "a method with no source": lambda n: repr(ratio_of(n)),
    "a list that is written": after_push,
}


@pytest.mark.parametrize("name", SHOWN)
def test_unconverted_code_sees_the_number_itself(jit, name):
    show = SHOWN[name]
    of_size, of_argument = jit(lambda x: show(len(x))), jit(lambda n: show(n))
    for n in (20, 21):
        assert of_size(np.ones(n)) == of_argument(n) == show(n)
    with pytest.raises(StagingError):
        jit(lambda x: show(int(x[0])))(np.ones(3))


def test_unconverted_code_makes_no_text_of_a_stand_in(jit):
    with pytest.raises(StagingError, match="makes text of a traced value"):
        jit(lambda x: json.dumps([x.sum()], default=str))(np.ones(3))


DIVISIONS = {
    "a call": lambda a, b: divided(a, b),
    "map": lambda a, b: list(map(divided, [a], [b]))[0],
    "reduce": lambda a, b: functools.reduce(divided, [a, b]),
    "accumulate": lambda a, b: list(itertools.accumulate([a, b], divided))[1],
    "an operator": lambda a, b: ratio_of(a) // b,
    "an item": lambda a, b: ratio_of(a)[b],
    "an object": lambda a, b: ratio_of(a)(b),
    "a property": lambda a, b: ratio_of(b).inverse,
    "a copy": lambda a, b: copy.copy(a) // copy.deepcopy([b])[0],
}


@pytest.mark.parametrize("name", DIVISIONS)
def test_unconverted_code_has_pythons_arithmetic(jit, name):
    plain, compiled = DIVISIONS[name], jit(DIVISIONS[name])
    assert repr(compiled(7, 2)) == repr(plain(7, 2))
    with pytest.raises(ZeroDivisionError):
        compiled(1, 0)


def test_unconverted_code_takes_traced_arrays_and_numpy_scalars(jit):
    compiled = jit(lambda x, a: scaled(x, np.float64(a)) + scaled(x, x[0]))
    for n in (20, 21):
        assert_array_equal(compiled(np.ones(n), n / 2), np.full(n, n / 2 + 1))
    assert compiled.trace_count == 1


def test_equal_small_ints_are_one_object(jit):
    def same(n, other, x):
        three = 3
        return n is three, n is not other, len(x) is n, n is None, n is True

    for n in (1, 3, 20):
        assert jit(same)(n, 3, np.ones(20)) == same(n, 3, np.ones(20))


def test_a_traced_index_into_a_long_range(on_jax):
    compiled = function(lambda at: range(10**9, 5, -3)[at], framework="jax")
    assert [compiled(at) for at in (0, 7, -1)] == [range(10**9, 5, -3)[at] for at in (0, 7, -1)]


def test_an_outer_trace_in_32_bits_is_refused(on_jax, jit):
    with pytest.raises(StagingError, match="JAX is set to 32"):
        on_jax.jax.jit(jit(lambda x: x / 3))(np.ones(2))
