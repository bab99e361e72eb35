"""Functions that call themselves under a traced test."""

import pytest
from staging_cases import fails_at_run_time, refused, stages

from converter import StagingError, convert
from converter.runtime.core.session import state


def gcd(a, b):
    return a if b == 0 else gcd(b, a % b)


def fib(k):
    return k if k < 2 else fib(k - 1) + fib(k - 2)


@stages((12, 18), (832040, 514229), (5, 0))
def test_a_tail_call_needs_no_capacity(xp, a, b):
    return gcd(a, b)


@stages(0, 1, 9, capacity=12)
def test_two_calls(xp, n):
    return fib(n)


@stages((2, 2), (0, 4), capacity=12)
def test_a_call_in_a_tail_call(xp, m, n):
    def ackermann(m, n):
        if m == 0:
            return n + 1
        if n == 0:
            return ackermann(m - 1, 1)
        return ackermann(m - 1, ackermann(m, n - 1))

    return ackermann(m, n)


@stages(3, 0, capacity=8)
def test_writes_before_between_and_after_the_calls(xp, n):
    class Towers:
        moves = checksum = depth = 0

        def move(self, count, source, target):
            if count > 0:
                self.depth += 1
                self.move(count - 1, source, 3 - source - target)
                self.moves += 1
                self.checksum = (self.checksum * 3 + source + 2 * target + self.depth) % 1000
                self.move(count - 1, 3 - source - target, target)
                self.depth -= 1

    towers = Towers()
    towers.move(n, 0, 2)
    return towers.moves, towers.checksum, towers.depth


@stages([3, 1, 2, 0], [0, 1, 2, 3], capacity=8, gaps={"torch": "Tensors are written in place."})
def test_an_array_is_sorted_in_place(xp, values):
    def sort(items, low, high):
        if low < high:
            end = low
            for i in range(low, high):
                if items[i] < items[high]:
                    items[i], items[end] = items[end] * 1, items[i] * 1
                    end += 1
            items[high], items[end] = items[end] * 1, items[high] * 1
            sort(items, low, end - 1)
            sort(items, end + 1, high)

    values = xp.copy(values)
    sort(values, values[0] * 0, 3)
    return values


@stages(4.0, 0.25)
def test_a_depth_that_python_bounds_is_unrolled(xp, x):
    def shrink(value, depth):
        return value if depth == 0 or value < 1 else 1 + shrink(value / 2, depth - 1)

    return shrink(x, 4)


@fails_at_run_time("`fib` outgrew its capacity of 4", good=[3], bad=9, capacity=4)
def test_overflow(xp, n):
    return fib(n)


@refused("recursion of `fib`.*capacity=", 5)
def test_without_a_capacity(xp, n):
    def fib(k):
        return k if k < 2 else fib(k - 1) + fib(k - 2)

    return fib(n)


@stages(4, 0)
def test_a_python_argument_that_becomes_traced(xp, n):
    return gcd(n, 1) + gcd(6, n)


def test_a_full_stack_leaves_nothing_behind_wherever_it_strikes():
    jax = pytest.importorskip("jax")

    def count(n):
        total = 1
        for i in range(n):
            total += count(i)
        return total

    def refused_below(depth):
        if depth:
            return refused_below(depth - 1)
        with pytest.raises(StagingError):
            jax.jit(convert(count, capacity=8)).lower(2)

    for depth in range(0, 45, 3):
        refused_below(depth)
        assert state.scope_depth == 0
