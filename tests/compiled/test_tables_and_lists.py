"""Under `framework=`, large outside arrays and long lists are inputs."""

import collections
import copy
import functools
import json
import operator
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from converter import function

pytestmark = pytest.mark.usefixtures("on_jax")
jit = function(framework="jax")
Point = collections.namedtuple("Point", "x count")


def test_a_table_is_read_and_written_where_it_lies():
    table = np.arange(4000.0)[::2]

    @jit
    def step(i, out):
        table[i] += 1
        out[0] = 0
        return table.sum(), table[i:]

    for i in (1, 5):
        table[7] = i
        total, rest = step(i, np.ones(1))
        assert total == table.sum() and table[i] == 2 * i + 1
        assert rest.__array_interface__ == table[i:].__array_interface__
    assert step.trace_count == 1
    assert step(1, table[3:])[0] == table.sum()
    table = np.ones(3)
    assert [step(1, np.ones(1))[0] for _ in range(3)] == [4, 5, 6]


def test_a_cache_and_other_threads_never_see_a_stand_in():
    table = np.ones(2000)
    total = functools.cache(lambda: table.sum())
    assert jit(lambda x: x * total())(2.0) == 4000 and total() == 2000


NEEDS = {
    "a size": lambda data: len(np.zeros(int(data[0]))),
    "a library": lambda data: json.dumps({"first": [data]}, default=list)[:16],
    "a callback": lambda data: list(map(operator.itemgetter(0), [data])),
    "a comparison": lambda data: type(data) is list and {0: data} == {0: [2.0] * 1100},
}


@pytest.mark.parametrize("name", NEEDS)
@pytest.mark.parametrize("make", [list, np.array])
def test_contents_that_the_code_needs_are_never_stale(name, make):
    data, use = make([2.0] * 1100), NEEDS[name]
    compiled = jit(lambda: use(data))
    for data[0] in (2.0, 3.0):
        assert compiled() == use(data)


def test_traces_share_one_copy_of_a_constant(on_jax):
    table = np.ones(2**18)
    compiled = function(lambda x: x * table[0])
    compiled(on_jax.array([1.0]))
    tracemalloc.start()
    compiled(on_jax.array([1.0, 2.0]))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < table.nbytes / 2


def weighted(points):
    total = 0.0
    for x, count in points:
        total += x * count
    return total, points[3], sum(a[0] * b[1] for a, b in zip(points, points[1:], strict=False))


@pytest.mark.parametrize(
    "item", [lambda i: (i / 2, i), lambda i: Point(np.float32(i), np.int8(i % 3))]
)
def test_a_list_of_tuples_is_data_as_an_argument_and_outside(item):
    points = []
    given, outside = jit(weighted), jit(lambda: weighted(points))
    for start in (0, 5):
        points[:] = map(item, range(start, 2 * start + 70))
        want = weighted(points)
        for got in given(points), outside():
            assert got == want and list(map(type, got[1])) == list(map(type, want[1]))
            assert type(got[1]) is type(want[1])
    assert given.trace_count == outside.trace_count == 1


def bubble(values, again):
    for i in range(len(values) - 1):
        if values[i] > values[i + 1]:
            values[i], again[i + 1] = values[i + 1], values[i]
    values.append(values[0])
    return values


def test_a_write_to_a_list_lands():
    compiled = jit(bubble)
    for start in (3, 4):
        ours, theirs = ([(7 * i + start) % 11 for i in range(9 + start)] for _ in range(2))
        assert compiled(ours, ours) is ours and ours == bubble(theirs, theirs)
    assert compiled.trace_count == 1


def test_a_list_of_another_type_is_followed_item_by_item():
    def halve_first(values):
        values[0] /= 2
        return values[1]

    compiled = jit(halve_first)
    for rest in ([1.0] * 9, [1.0] * 8 + [2], [3] * 8 + [2**70], [3] * 9, [1.0, 2.0]):
        ours, theirs = rest, copy.copy(rest)
        assert_allclose(compiled(ours), halve_first(theirs))
        assert ours == theirs and list(map(type, ours)) == list(map(type, theirs))


def test_a_table_that_python_reads_by_itself_is_a_constant():
    ranks = np.arange(2000.0)

    class Item(int):
        def __hash__(self):
            return int(ranks[0])

    compiled = jit(lambda: hash((Item(),)))
    for ranks[0] in (1, 2):
        assert compiled() == hash((Item(),))


def test_a_memoryview_of_a_table_is_read_on_each_call():
    table = np.zeros(4000)
    view = memoryview(table)
    read = jit(lambda x: x + view[3])
    for table[3] in 1, 2, 2, 3:
        assert read(1.0) == 1 + table[3]


def with_a_large_int(values):
    values[0] = 2**60 + 1
    return values[0], values[0] - 2**60 == 1, values[1]


def clamped(values):
    for i in range(len(values)):
        if values[i] < 0:
            values[i] = 0
    return np.array(values).tolist()


def with_others(values):
    values[1], values[2], values[3] = True, np.float64(0.5), None
    values.extend([1, 2.5])
    return values[1], values[2], values[4], [0] * 2 + values


def reordered(values):
    values[0], values[3] = 2**60 + 1, 0.5
    for i in range(len(values) - 1):
        if values[i] > values[i + 1]:
            values[i], values[i + 1] = values[i + 1], values[i]
    return sorted(values)


@pytest.mark.parametrize("plain", [with_a_large_int, clamped, with_others, reordered])
@pytest.mark.parametrize("kind", [float, int])
def test_each_number_in_a_list_keeps_its_type(plain, kind):
    compiled = jit(plain)
    for start in (3, 4):
        ours, theirs = ([kind((7 * i + start) % 11 - 5) for i in range(20)] for _ in range(2))
        assert repr(compiled(ours)) == repr(plain(theirs)) and repr(ours) == repr(theirs)
    assert compiled.trace_count == 1


def test_each_field_in_a_list_keeps_its_type():
    def swapped(points):
        points[1] = points[1][::-1]
        return points[1], points[2]

    ours, theirs = ([(i / 2, i) for i in range(12)] for _ in range(2))
    assert repr(jit(swapped)(ours)) == repr(swapped(theirs)) and repr(ours) == repr(theirs)


def test_a_constant_int_does_not_lose_digits_in_a_grown_list():
    def last(x):
        kept = [float(value) for value in x if value > 0]
        kept.append(2**60 + 1)
        return kept[-1] - 2**60

    with pytest.raises(OverflowError):
        jit(last)(np.ones(20))
