"""Typed lists and dicts, and `jitclass`. Numba compiles for each type, so few types are used."""

import contextlib

import numpy as np
import pytest
from numba_code import assert_as_numba, numba

from converter import StagingError, function

List, Dict, uint8, int64 = numba.typed.List, numba.typed.Dict, numba.uint8, numba.int64
VALUES = np.arange(40) * 97 % 13
STEP = 1


def listed(count):
    made = List.empty_list(uint8)
    made.extend(np.arange(count).astype(np.uint8))
    return made


def table(count):
    made = Dict.empty(int64, uint8)
    for key in range(count):
        made[key * 7] = key % 256
    return made


def test_a_list_made_inside_casts_its_items():
    @numba.njit
    def doubling(a):
        level = List.empty_list(uint8)
        level.append(a[1] * 100)
        while len(level) < a[2]:
            following = List.empty_list(uint8)
            for item in level:
                following.append(item * 7)
                following.append(-item // 2)
            level = following
        level[0] = a[2] * 100
        return level, level[1] - level[2], np.asarray(level)

    assert_as_numba(doubling, (VALUES,))


def test_a_list_casts_what_extends_it():
    @numba.njit
    def extended(a):
        made = List.empty_list(uint8)
        made.extend(a[a > 6] * 100)
        return made

    assert_as_numba(extended, (VALUES,), (VALUES * 0,))


def test_a_list_passed_in_is_written_back():
    def extended(items, at):
        items[at] = items[at] - 300
        items.append(np.uint8(at))
        return items[at] - 255, list(items)[:2], items

    run = assert_as_numba(extended, lambda: (listed(3), 1), lambda: (listed(1200), 20))
    assert run(items := listed(3), 1)[2] is items and run.trace_count == 2


def test_a_dict_is_data():
    def counted(counts, a):
        for value in a:
            counts[value] = counts.get(value, 0) + 100
        return len(counts)

    sizes = 0, 3, 1100, 1130
    run = assert_as_numba(counted, *(lambda n=n: (table(n), VALUES) for n in sizes))
    assert run.trace_count == 2


def test_lists_keep_their_type_inside_a_container_of_traced_size():
    def grouped(a):
        groups = {}
        for i in range(len(a)):
            if a[i] not in groups:
                groups[a[i]] = List.empty_list(uint8)
            groups[a[i]].append(a[i] * 100)
        return groups[a[1]]

    assert_as_numba(grouped, (VALUES[[1, 2, 2]],))


@numba.experimental.jitclass([("count", uint8), ("bins", numba.float64[:])])
class Meter:
    def __init__(self, size):
        self.count, self.bins = 250, np.zeros(size)

    def add(self, value):
        self.count += STEP
        self.bins[self.count % len(self.bins)] += value

    @property
    def twice(self):
        return self.count + self.count

    def __len__(self):
        return self.count


def measured(meter, a):
    for value in a:
        meter.add(value)
    return meter.twice, meter.count - 255, len(meter), isinstance(meter, Meter)


def test_a_jitclass_made_inside_or_passed_in(monkeypatch):
    assert_as_numba(lambda a: measured(Meter(3), a), (VALUES,))
    run = assert_as_numba(measured, *[lambda: (Meter(3), VALUES)] * 2)
    assert run.trace_count == 1
    monkeypatch.setitem(globals(), "STEP", 0)
    assert run(Meter(3), VALUES)[2] == 250


def test_one_instance_passed_twice_is_one():
    def both(first, second):
        first.add(1.0)
        return second.count, second

    meter = Meter(3)
    assert function(both, framework="jax")(meter, meter) == (251, meter)


def test_what_cannot_be_written_back_is_refused():
    meter = Meter(3)
    assert_as_numba(lambda k: meter.twice + k, (1,))
    with pytest.raises(StagingError, match="changes a Numba `Meter` that .* only reads"):
        function(lambda x: meter.add(x), framework="jax")(1.0)
    with pytest.raises(StagingError, match="an argument of the call too"):
        function(lambda same: (same.add(1.0), meter.count), framework="jax")(meter)
    with pytest.raises(StagingError, match="makes a `Meter`, which is a `jitclass`"):
        function(lambda size: Meter(size), framework="jax")(2)


def test_a_call_that_runs_uncompiled_gets_the_real_objects():
    def shifted(meter, first, second):
        first[0] = second[0] + 1
        return meter

    meter, run = Meter(3), function(shifted, framework="jax")
    assert run(meter, meter.bins[1:], meter.bins[:2]) is meter and meter.bins[1] == 1


def test_an_argument_that_is_a_global_too_is_refused_after_one_that_is_not():
    meter = Meter(3)
    run = function(lambda given: (given.add(1.0), meter.count)[1], framework="jax")
    assert [run(Meter(3)) for _ in range(3)] == [meter.count] * 3
    with pytest.raises(StagingError, match="an argument of the call too"):
        run(meter)


def test_a_change_stays_when_the_call_raises():
    def counted(meter, x):
        meter.add(1.0)
        assert x > 0

    run, ours, theirs = function(counted, framework="jax"), Meter(3), Meter(3)
    for x in -1.0, 1.0, 1.0, -1.0, -1.0:
        for program, meter in (run, ours), (counted, theirs):
            with contextlib.suppress(AssertionError):
                program(meter, x)
        assert ours.count == theirs.count and (ours.bins == theirs.bins).all()


def test_numba_is_not_handed_a_call_that_has_left_its_array():
    @numba.njit
    def gathered(x, count, position):
        seen = []
        while len(seen) < count:
            seen.append(x[0])
        x[0] = len(seen)
        return x[position]

    run = function(gathered, framework="jax")
    for _ in range(3):
        assert run(np.ones(20), 5, 0) == 5
        with pytest.raises(IndexError):
            run(np.ones(21)[:20], 5, 20)


def test_the_arrays_of_an_outside_instance_are_read_only():
    meter = Meter(3)
    with pytest.raises((StagingError, ValueError), match="read-only|only reads"):
        function(lambda x: meter.bins.fill(x), framework="jax")(1.0)
    assert not meter.bins.any()
