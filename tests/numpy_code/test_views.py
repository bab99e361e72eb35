"""Random chains of views and writes, against NumPy."""

import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy_code import FRAMEWORKS, assert_agrees, compiled

from converter import StagingError, function

#: Stands in a subscript for a traced index, which is 0, 1 or -1.
TRACED = "traced"


def random_index(choose, shape, is_fancy):
    def part(size):
        kinds = ["slice", "slice", *["int"] * (size > 0), *[TRACED] * (size > 1)]
        kind = choose.choice(kinds + ["list", "list", "array"] * (is_fancy and size > 1))
        if kind == "slice":
            bounds = [choose.choice([None, None, choose.randint(-size, size)]) for _ in "ab"]
            return slice(*bounds, choose.choice([None, None, 2, -1, -2]))
        if kind == "list":
            return choose.sample(range(size), 2)
        return choose.randrange(-size, size) if kind == "int" else kind

    parts = [part(size) for size in shape[: choose.randint(0, len(shape))]]
    if choose.random() < 0.3:
        parts.insert(choose.randint(0, len(parts)), None)
    if choose.random() < 0.3:
        parts.insert(len(parts) if len(parts) < len(shape) + 1 else 0, ...)
    return parts


def subscript(parts, i, pair):
    return tuple(i if p == TRACED else pair if p == "array" else p for p in parts)


def random_step(choose, array):
    """A function of an array, a traced index and a traced pair of indices."""
    shape, size = array.shape, array.size
    parts = random_index(choose, shape, is_fancy=choose.random() < 0.3)
    axes = choose.sample(range(len(shape)), len(shape))
    factor = choose.choice([n for n in (1, 2, 3, 4) if size % n == 0])
    order, amount = choose.choice("CCF"), choose.randint(1, 9)

    def assign(a, i, pair):
        a[subscript(parts, i, pair)] = a[subscript(parts, i, pair)] * 2 + amount

    def add(a, i, pair):
        a[subscript(parts, i, pair)] += amount

    def set_flat(a, i, pair):
        a.flat[i] = -amount

    def overlap(a, i, pair):
        a += np.flip(a)

    steps = [
        *[lambda a, i, pair: a[subscript(parts, i, pair)]] * 4,
        lambda a, *_: a.transpose(axes),
        lambda a, *_: a.reshape((factor, size // factor), order=order),
        lambda a, *_: a.ravel(order),
        lambda a, *_: a.copy("K"),
        lambda a, *_: a.fill(amount),
        *[assign, add, overlap],
        *[set_flat] * (size > 1),
        *[lambda a, *_: a.sort()] * (len(shape) > 0),
    ]
    return choose.choice(steps)


def random_program(seed, length=10):
    choose, steps = random.Random(seed), []

    def run(steps, array, i, pair):
        arrays = [array]
        for source, step in steps:
            result = step(arrays[source], i, pair)
            if np.ndim(result):
                arrays.append(result)
        return arrays

    start = np.arange(24.0).reshape(choose.choice([(2, 3, 4), (4, 6), (24,)]))
    while len(steps) < length:
        arrays = run(steps, start.copy(), 0, np.array([0, 1]))
        source = choose.choice([choose.randrange(len(arrays)), len(arrays) - 1])
        steps.append((source, random_step(choose, arrays[source])))
    return start, lambda *args: run(steps, *args)


def assert_programs_agree(framework, seeds):
    starts, programs = zip(*map(random_program, seeds), strict=True)

    def every(i, pair, *arrays):
        return [program(array, i, pair) for program, array in zip(programs, arrays, strict=True)]

    inputs = [(np.int64(i), np.array(pair), *starts) for i, pair in [(1, [1, 0]), (-1, [0, -1])]]
    assert_agrees(framework, every, *inputs)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_chains_of_views_and_writes(framework):
    assert_programs_agree(framework, range(16 if framework == "jax" else 3))


@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a.T[::-1], lambda a: a.ravel()[5::3].reshape(-1, 5)]
)
def test_an_item_is_written_without_touching_the_rest(view):
    jax = pytest.importorskip("jax")
    from converter import convert

    def bump(a, i):
        view(a)[i, 2] += 1
        return a

    program = jax.make_jaxpr(convert(bump, numpy="32-bit", checks=False))(np.zeros((50, 100)), 1)
    equations = program.eqns[-1].params["quick"].eqns[-1].params["jaxpr"].eqns
    large = [e.primitive.name for e in equations if any(v.aval.size > 1 for v in e.outvars)]
    assert [name for name in large if name != "reshape"] == ["dynamic_update_slice"]


LINE = np.array([3.0, -1.0, 2.0, 5.0, 0.5, 4.0])


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_strided_windows_share_their_arrays_memory(framework):
    def windows(a, i):
        frames = as_strided(a, (len(a) - 2, 3), a.strides * 2)
        a[1] = 9
        frames[i, 1] = 7
        frames[0] += 1
        as_strided(a[1:], (2, 2), (24, 8))[...] *= 2
        return frames.sum(axis=1), as_strided(a[::-1], (2, 2), (-8, -16)) + 0

    assert_agrees(framework, windows, (LINE, np.int64(1)), (-LINE, np.int64(3)))


def test_many_windows_need_no_table_of_offsets():
    def means(a):
        return sliding_window_view(a, 50).mean(axis=1)

    assert_agrees("jax", means, (np.sqrt(np.arange(300.0)),))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda a: sliding_window_view(a, 3, writeable=True).sort(), "lead to one item"),
        (lambda a: sliding_window_view(a, 3, writeable=True).__iadd__(1), "lead to one item"),
        (lambda a: np.argwhere(a.reshape(2, 3)).strides, "strides"),
        (lambda a: as_strided(a[1:], (6,), (8,)), "outside its array"),
        (lambda a: as_strided(a, (2,), (4,)), "no multiple"),
        (lambda a: (a * 1j).real.strides, "`strides` is not staged"),
    ],
)
def test_strides_that_cannot_be_followed_are_refused(use, message):
    with pytest.raises(StagingError, match=message):
        compiled("jax", use, (LINE,))


class Measured(np.ndarray):
    def __new__(cls, items, unit):
        made = np.asarray(items).view(cls)
        made.unit = unit
        return made

    def __array_finalize__(self, source):
        self.unit = getattr(source, "unit", None)

    @property
    def value(self):
        return np.asarray(self).sum()

    def bump(self, amount):
        self[0] += amount


def written_subclass(a):
    field = Measured(np.zeros(6), "m")
    field[:] = 2 * a
    field.bump(1)
    return np.asarray(field), field.value, isinstance(field, Measured), field.unit == "m"


def subclass_of_traced_items(a):
    field = Measured(a, "s")
    field.bump(2)
    return field.value, hasattr(field, "unit"), type(field) is Measured


def subclass_whose_base_is_written(a):
    field = Measured(base := np.zeros(6), "m")
    base[:] = a
    return float(field.sum())


def chosen_subclass(a):
    first, second = Measured(np.zeros(2), "m"), Measured(np.ones(2), "m")
    (first if a[0] > 0 else second)[0] = a[1]
    return np.asarray(first), np.asarray(second)


@pytest.mark.parametrize(
    "program",
    [written_subclass, subclass_of_traced_items, subclass_whose_base_is_written, chosen_subclass],
)
def test_subclasses_of_ndarray(program):
    assert_agrees("jax", program, (LINE,), (-LINE,))


def masked_view_of_written_array(a):
    masked = np.ma.masked_array(base := np.zeros(6), [1, 0, 0, 0, 0, 0])
    base[:] = a
    return masked.sum()


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda a: isinstance(Measured(a, "m") * 2, Measured), "is not known"),
        (lambda a: getattr(Measured(a, "m") * 2, "unit", None), "`.unit` is not staged"),
        (masked_view_of_written_array, "its class has its own"),
    ],
)
def test_what_a_subclass_would_lose_is_refused(use, message):
    with pytest.raises(StagingError, match=message):
        compiled("jax", use, (LINE,))


@pytest.mark.parametrize("order", [None, "c", "F", b"f"])
def test_an_order_applies_at_a_traced_length(order):
    def flattened(m):
        rows = m[m[:, 0] > 1]
        copy = rows.reshape(-1, copy=True)
        rows += 1
        turned = rows.reshape(3, -1, order=order), rows[:, 0].reshape(1, -1, order=order)
        return rows.ravel(order), rows.flatten(order), m.T.copy(order).ravel("K"), copy, *turned

    pytest.importorskip("jax")
    m = np.arange(15.0).reshape(5, 3)
    np.testing.assert_equal(function(flattened, framework="jax")(m), flattened(m))


@pytest.mark.parametrize(
    "original",
    [
        lambda m: m[m[:, 0] > 1].T.ravel("K"),
        lambda m: m[: int(m[1, 0])].T.reshape(-1, order="A"),
        lambda m: (m.T.copy() if m[0, 0] > 0 else m.T).ravel("k"),
        lambda m: np.add(m.T.copy() if m[0, 0] > 0 else m.T, 1, order="k").ravel("K"),
    ],
)
def test_an_order_in_memory_that_is_not_known_is_refused(original):
    pytest.importorskip("jax")
    with pytest.raises(StagingError, match="`order='[KA]'`"):
        function(original, framework="jax")(np.arange(12.0).reshape(4, 3))


def test_an_order_of_none_is_row_major():
    pytest.importorskip("jax")
    flat = function(lambda m: (m.T.ravel(None), m.T.reshape(6, order=None)), framework="jax")
    assert [x.tolist() for x in flat(np.arange(6).reshape(2, 3))] == [[0, 3, 1, 4, 2, 5]] * 2


def test_as_strided_of_an_argument_with_gaps_is_refused():
    pytest.importorskip("jax")
    run = function(lambda a: as_strided(a, (2,), (8,)) + 0, framework="jax")
    assert run(LINE).tolist() == [3, -1]
    with pytest.raises(StagingError, match="gaps"):
        run(LINE[::2])


def test_a_write_to_an_older_instance_of_a_subclass_is_refused():
    field = Measured(np.zeros(2), "m")

    def write(a):
        field[0] = a[0]
        return a

    with pytest.raises(StagingError, match="`Measured` that is older"):
        compiled("jax", write, (LINE,))


def test_a_subclass_with_its_own_operator_is_refused():
    class Cyclic(np.ndarray):
        def __add__(self, other):
            return (np.asarray(self) + other) % 3

    with pytest.raises(StagingError, match="its own `__add__`"):
        compiled("jax", lambda a: a.view(Cyclic) + 1, (LINE,))
