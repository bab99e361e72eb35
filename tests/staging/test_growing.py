"""Lists, deques, heaps, sets and dicts whose size is traced."""

import collections
import dataclasses
import functools
import heapq
import itertools

import numpy as np
import pytest
from growing_programs import CHANGED_WHILE_READ, INPUTS, PROGRAMS, searches
from staging_cases import stages
from targets import target_named

from converter import StagingError, convert, function, set_loop_options, to_python


def ordinary(value):
    """With Python's numbers for arrays, and with the types and the order of containers."""
    if hasattr(value, "dtype"):
        return np.asarray(value).tolist()
    if dataclasses.is_dataclass(value):
        return type(value), ordinary(vars(value))
    if isinstance(value, dict):
        return type(value), [*map(ordinary, value.items())]
    if isinstance(value, list | tuple | collections.deque):
        return type(value), [*map(ordinary, value)]
    return value


def compiled(target_name, program, **options):
    target = target_named(target_name)
    converted = convert(lambda xp, xs: program([int(x) for x in xs]), **options)
    tensor = lambda xs: target.tensor(np.array(xs))  # noqa: E731
    run = target.stage(converted, [tensor(INPUTS[0])])
    return lambda xs: ordinary(to_python(run(tensor(xs))))


def assert_agrees(target_name, program, **options):
    run = compiled(target_name, program, **options)
    for xs in INPUTS:
        assert run(xs) == ordinary(program(list(xs)))


@pytest.mark.parametrize("program", PROGRAMS + CHANGED_WHILE_READ)
def test_on_jax(program):
    assert_agrees("jax", program, capacity=32)


def extremes(a, b):
    rest = iter([3, 1])
    none = heapq.nsmallest(0, rest), list(rest)
    return heapq.nsmallest(len(b), a), heapq.nlargest(2, a + b, key=lambda x: x % 3), none


def comparisons(a, b):
    return a < b, a >= b, a != b, set(a) == set(b), set(a) < set(b)


def views_and_ends(a, b):
    first, second = ({x: x % 2 for x in xs} for xs in (a, b))
    found = [item in first.items() for item in ((2, 0), [2, 0], (2, 0, 1), 2)]
    tests = 7 in first.keys(), 0 in first.values(), first == second, first != second
    first[9] = second[9] = 1
    return found, tests, first.popitem(), collections.OrderedDict(second).popitem(False), first


def counters(a, b):
    first, second = collections.Counter(a), collections.Counter(b)
    first[3] -= 1
    made = first + second, first & second, +first, -first, first == second
    alias = first
    first |= dict(second)
    first -= {7: 1}
    return made, alias


@pytest.mark.parametrize("program", [extremes, comparisons, views_and_ends, counters])
def test_two_containers_of_traced_size(program):
    def of_halves(xs):
        return program([int(x) for x in xs[:3] if x > 1], [int(x) for x in xs[3:] if x > 1])

    pytest.importorskip("jax")
    run = function(of_halves, framework="jax")
    for xs in map(np.array, [*INPUTS, [2, 7, 7, 2, 7, 7]]):
        assert repr(run(xs)) == repr(of_halves(xs))  # A NumPy bool would show.


def test_no_extremes_still_need_an_iterable():
    pytest.importorskip("jax")
    with pytest.raises(TypeError, match="not iterable"):
        function(lambda x: heapq.nsmallest(0, None), framework="jax")(np.ones(1))


def test_a_counter_of_traced_size_is_not_cut_by_a_plain_dict():
    def least(xs):
        counts = collections.Counter(int(x) for x in xs if x > 1)
        counts &= {2: 1}

    pytest.importorskip("jax")
    with pytest.raises(StagingError, match="may lack its keys"):
        function(least, framework="jax")(np.arange(3))


@stages(1.0, -1.0)
def test_set_grows_in_a_branch(xp, x):
    seen = set()
    if x > 0:
        seen.add("a")
    return len(seen)


@stages([1.0, -1.0], [2.0, 3.0])
def test_filtered_comprehension(xp, values):
    return len([v for v in values if v > 0])


@stages(([1.0] * 4, 2), ([1.0] * 4, 0))
def test_array_shrinks_in_a_loop(xp, values, n):
    for _ in range(n):
        values = values[1:]
    return xp.sum(values)


@stages(3, 0, capacity=8)
def test_a_sum_of_a_growing_list_in_a_staged_block(xp, n):
    items, total = [1], 0
    for k in range(n):
        items.append(k)
        if k > 0:
            total += sum(items)
    return total


@stages(([1, 5, 0, 3], 2), ([1, 5, 0, 3], 9))
def test_filter_with_a_traced_test(xp, values, least):
    def is_large(value):
        return value > least

    return tuple(filter(is_large, values)), sum(filter(None, values))


def filled_after_its_iterator(xs):
    items = [x for x in xs if x > 2]
    numbered = enumerate(items)
    items.append(9)
    return [pair for pair in numbered]  # noqa: C416


def filled_by_a_generator_that_reads_it(xs):
    items = [x for x in xs if x > 2]
    items.extend(x for x in xs if x not in items)
    return items


@pytest.mark.parametrize(
    ("program", "message"),
    [(filled_after_its_iterator, "has grown"), (filled_by_a_generator_that_reads_it, "it fills")],
)
def test_what_laziness_would_change_is_refused(program, message):
    with pytest.raises(StagingError, match=message):
        compiled("jax", program, capacity=32)


def test_iterators_read_late():
    def program(xs):
        def pairs():
            pair = [0, 0]
            for pair[0] in range(3):
                yield pair

        items = [1] + [x for x in xs if x > 2]
        doubled = map(lambda item: 2 * item, items)  # noqa: C417
        items[0] = 50
        return list(doubled), dict(pairs())

    assert_agrees("jax", program, capacity=32)


@pytest.mark.parametrize("target", ["tensorflow", "torch-export"])
def test_a_for_sees_what_its_body_appends(target):
    assert_agrees(target, searches, capacity=32)


def visit(pending, u):
    if u > 2:
        pending.append(u - 2)
    return u


def one_by_one(pending):
    for u in pending:  # noqa: UP028
        yield u


def in_a_comprehension(pending):
    return [visit(pending, u) for u in pending]


def through_a_generator(pending):
    return sum(visit(pending, u) for u in one_by_one(pending))


def through_itertools(pending):
    for u in itertools.chain(pending, [0]):
        visit(pending, u)


def by_next(pending):
    rest = iter(pending)
    visit(pending, next(rest))
    return list(rest)


def by_map(pending):
    return list(map(functools.partial(visit, pending), pending))


def by_yield_from(pending):
    def items():
        yield from pending

    return [visit(pending, u) for u in items()]


def stacked(pending):
    for u in pending:
        set_loop_options(unroll=False)
        visit(pending, u)


@pytest.mark.parametrize(
    "program",
    [
        in_a_comprehension,
        through_a_generator,
        through_itertools,
        by_next,
        by_map,
        by_yield_from,
        stacked,
    ],
)
def test_no_iterator_misses_what_is_appended(program):
    with pytest.raises(StagingError):
        compiled("jax", program, capacity=32)


def test_a_set_that_changes_size_in_a_loop_over_it():
    def program(xs):
        members = {1, 2}
        for _ in members:
            if xs[0] > 4:
                members.add(7)
        return len(members)

    run = compiled("jax", program)
    assert run(INPUTS[1]) == 2
    with pytest.raises(Exception, match="changed size during iteration"):
        run(INPUTS[0])
