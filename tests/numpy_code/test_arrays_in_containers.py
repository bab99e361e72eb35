"""Writes to NumPy arrays that are items of a container of traced size."""

import collections

import numpy as np
import pytest
from numpy_code import FRAMEWORKS, assert_agrees

from converter import StagingError, function

X = np.array([3.0, 1.0, 2.0])
INPUTS = (X, np.array([0, 1, 0])), (X + 1, np.array([0, 0, 2]))


def rows_of(x, labels):
    rows = []
    for i in range(labels[0] + 3):
        rows.append(x * i)
    return rows


def sums_by_label(x, labels):
    sums = {}
    for value, label in zip(x, labels, strict=True):
        if label not in sums:
            sums[label] = np.zeros(2)
        sums[label][0] += value
        sums[label] += 1
    return sums[0]


def changed_after_append(x, labels):
    rows = []
    for i in range(labels[0] + 2):
        row = x * i
        rows.append(row)
        row[0] = 100
    return rows[1]


def with_a_factory(x, labels):
    sums = collections.defaultdict(lambda: np.zeros(2))
    for value, label in zip(x, labels, strict=True):
        sums[label][1] += value
    for total in sums.values():
        total /= 2
    return sums[0]


def in_records(x, labels):
    groups = {}
    for value, label in zip(x, labels, strict=True):
        if label not in groups:
            groups[label] = {"count": 0, "sum": np.zeros(2)}
        groups[label]["sum"] += value
        groups[label]["sum"][0] = 7
        groups[label]["count"] += 1
    return groups[0]["sum"] / groups[0]["count"]


def two_names(x, labels):
    rows = rows_of(x, labels)
    first, second = rows[labels[0]], rows[labels[1]]
    first[1:] = -1
    return second, rows[0]


def eliminated(x, labels):
    rows = rows_of(x, labels)
    k = labels[2]
    rows[1], rows[k] = rows[k], rows[1]
    pivot = rows[1]
    for i in range(len(rows)):
        rows[i] -= pivot / 2
    return rows[0], rows[2], pivot


def on_a_stack(x, labels):
    stack, total = rows_of(x, labels), 0.0
    while len(stack) > 1:
        top = stack.pop()
        top[0] += 1
        total += top.sum()
    return total, stack[0]


def in_a_long_table(x, labels):
    table = [np.zeros(2) for _ in range(20)]
    for value, label in zip(x, labels, strict=True):
        table[label][0] += value
    return table[0], table[1]


RIGHT = [
    changed_after_append, eliminated, in_a_long_table, in_records, on_a_stack, sums_by_label,
    two_names, with_a_factory,
]  # fmt: skip


@pytest.mark.parametrize("case", RIGHT)
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_write_reaches_the_container_and_the_other_names(framework, case):
    assert_agrees(framework, case, *INPUTS, capacity=24)


def one_array_many_times(x, labels):
    rows, row = [], x.copy()
    for i in range(labels[0] + 2):
        row[0] = i
        rows.append(row)
    return rows[0]


def written_after_the_loop(x, labels):
    rows, row = [], x
    for i in range(labels[0] + 2):
        row = x * i
        rows.append(row)
    row[0] = 100
    return rows[-1]


def written_in_the_next_iteration(x, labels):
    rows, row = [], x.copy()
    for i in range(labels[0] + 2):
        row[0] = 100
        row = x * i
        rows.append(row)
    return rows[0]


def shared_with_a_slice(x, labels):
    rows = rows_of(x, labels)
    rest = rows[1:]
    rows[1][0] = 100
    return rest[0]


def popped_with_another_name(x, labels):
    rows, row = rows_of(x, labels), x.copy()
    rows.append(row)
    rows.pop()[0] = 100
    return row


def chosen_item(x, labels):
    rows = rows_of(x, labels)
    best = rows[0] if x[0] > 0 else x * 2
    best[0] = 100
    return rows[0]


def view_of_an_argument(x, labels):
    rows = rows_of(x[:2], labels)
    rows.append(x[1:])
    rows[-1][0] = 100
    return 0


REFUSED = [
    chosen_item, one_array_many_times, popped_with_another_name, shared_with_a_slice,
    view_of_an_argument, written_after_the_loop, written_in_the_next_iteration,
]  # fmt: skip


@pytest.mark.parametrize("case", REFUSED)
def test_what_may_have_missed_a_write_is_refused(case):
    pytest.importorskip("jax")
    with pytest.raises(StagingError, match="may have missed the write"):
        function(case, framework="jax")(X.copy(), INPUTS[0][1])


@pytest.mark.parametrize("case", [written_after_the_loop, written_in_the_next_iteration])
def test_a_loop_of_known_length_loses_no_write(case):
    pytest.importorskip("jax")

    def long(x):
        return case(x, [60])

    try:
        np.testing.assert_array_equal(function(long, framework="jax")(X.copy()), long(X.copy()))
    except StagingError as error:
        assert ".copy()" in str(error)
