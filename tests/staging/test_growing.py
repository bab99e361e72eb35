"""Lists, deques, heaps, sets and dicts whose size is traced."""

import collections
import dataclasses

import numpy as np
import pytest
from growing_programs import INPUTS, PROGRAMS
from staging_cases import stages
from targets import target_named

from converter import StagingError, convert, to_python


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


@pytest.mark.parametrize("program", PROGRAMS)
def test_on_jax(program):
    assert_agrees("jax", program, capacity=32)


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
