"""`try` and `raise` on traced values. PYTEST_DONT_REWRITE: these are a user's asserts."""

import contextlib
import math

from staging_cases import fails_at_run_time, refused, stages


class Spent(Exception):
    def __init__(self, used):
        super().__init__(f"used {used}")
        self.used = used


def checked(x, log):
    log["calls"] += 1
    if x < 0:
        raise ValueError("negative")
    log["passed"] += 1
    return x


@stages(2.0, -2.0)
def test_a_handler_sees_the_writes_before_a_callees_raise(xp, x):
    log, y = {"calls": 0, "passed": 0}, 7.0
    try:
        y = checked(x, log) + checked(x + 1, log)
    except KeyError:
        y = 100.0
    except ValueError:
        y = y - x
    else:
        y = y + 10
    finally:
        log["calls"] += 100
    return y, log["calls"], log["passed"]


@stages((0, 4.0), (2, -4.0), (1, 9.0), (7, 1.0))
def test_errors_of_pythons_operations(xp, n, x):
    try:
        return 12 // int(n) + math.sqrt(x) + [5, 6][n]
    except ZeroDivisionError:
        return -1.0
    except IndexError:
        return -2.0
    except Exception:
        return -3.0


@stages(1, 4)
def test_a_missing_key(xp, n):
    try:
        price = {1: 1.5, 2: 2.5}[int(n)]
    except KeyError:
        price = 0.0
    return price


@stages((100.0, 3), (100.0, 20))
def test_a_raise_leaves_a_loop_with_what_it_carries(xp, x, budget):
    steps = 0
    try:
        while x > 1:
            if steps >= budget:
                raise Spent(steps)
            x, steps = x / 2, steps + 1
    except Spent as spent:
        return x, -spent.used
    return x, steps


@stages(100.0, 0.5)
def test_only_an_exception_ends_the_loop(xp, x):
    def halved(value):
        if value < 1:
            raise StopIteration
        return value / 2

    count = 0
    try:
        while True:
            x = halved(x)
            count += 1
    except StopIteration:
        return x, count


@stages([1.0, -2.0, 3.0], [-1.0, -2.0, 0.0])
def test_a_try_in_a_loop(xp, values):
    total, failures = 0.0, 0
    for value in values:
        try:
            assert value > 0
            total += value
        except AssertionError:
            failures += 1
            continue
        total += 100
    return total, failures


@stages(1.0, -1.0, 9.0)
def test_an_exception_passes_through_finally_and_with(xp, x):
    class Depth:
        level = errors = 0

        def __enter__(self):
            self.level += 1

        def __exit__(self, kind, *_):
            self.level -= 1
            self.errors += kind is not None

    depth, log = Depth(), {"calls": 0, "passed": 0}
    try:
        try:
            with depth:
                x = checked(x, log)
            if x > 5:
                raise KeyError
        except KeyError as error:
            raise ValueError from error
        finally:
            log["calls"] += 10
    except ValueError:
        x = x * 0
    return x, depth.level, depth.errors, log


@stages(0.0, 1.0, -1.0)
def test_a_jump_in_finally_overrides(xp, x):
    def returns():
        try:
            return 5
        finally:
            if x > 0:
                return 9  # noqa: B012

    def drops():
        try:
            if x < 0:
                raise ValueError
        finally:
            return 3  # noqa: B012

    total = 0
    for step in range(3):
        try:
            continue
        finally:
            if x > step:
                break  # noqa: B012
            total += 1
    return returns(), drops(), total


@fails_at_run_time("ValueError: negative", good=[1.0, 7.0], bad=-1.0)
def test_what_no_handler_catches_is_a_check(xp, x):
    try:
        if x > 5:
            raise KeyError
        assert x < 5, "the path that has raised does not get here"
        return checked(x, {"calls": 0, "passed": 0})
    except KeyError:
        return -x


@refused("would catch it", 1.0)
def test_suppress(xp, x):
    with contextlib.suppress(ValueError):
        if x < 0:
            raise ValueError
        x = x + 1
    return x


@stages(1.0, -1.0)
def test_a_write_in_place_after_a_raise(xp, x):
    values = xp.zeros(2)
    try:
        checked(x, {"calls": 0, "passed": 0})
        values[0] = 5.0
    except ValueError:
        pass
    return values


@stages(([1, 2, 3], 1), ([1, 2, 3], -1))
def test_a_pending_return_sees_what_finally_writes(xp, row, n):
    cells = xp.copy(row)
    try:
        if n > 0:
            return cells, 1
    finally:
        cells[0] = 7
    try:
        return cells, 2
    finally:
        if n < 0:
            cells[1] = 8


@fails_at_run_time("ValueError: .* after", good=[1.0], bad=-3.0)
def test_a_message_that_is_computed_in_its_block(xp, x):
    if x < 0:
        raise ValueError(f"{2 * x} after {x + 1}")
    return x


@stages(1.0, -1.0)
def test_finally_reads_what_a_skipped_else_would_assign(xp, x):
    seen, last = [0.0], x
    try:
        try:
            if x > 0:
                return seen
        except KeyError:
            pass
        else:
            last = 5 * x
        finally:
            seen[0] = last
    finally:
        seen[0] = seen[0] + 1
    return seen


@stages((0, [1, 2]), (3, [1, 2]))
def test_finally_reuses_the_variable_of_a_loop_that_may_not_run(xp, n, row):
    total = 0
    try:
        for k in range(n):
            total = total + k
    finally:
        for k in row:
            total = total + k
    return total


@refused("has no traced form", 3)
def test_a_try_is_not_run_again_after_an_effect(xp, n):
    draws, out = iter([1, 2, 3]), []
    try:
        first = next(draws)
        if n > 1:
            raise ValueError
        out.append(1)
    except ValueError:
        pass
    return first, len(out)


@stages(3, 0)
def test_a_break_in_finally_keeps_what_a_return_would_drop(xp, n):
    y = 0
    for _ in range(3):
        try:
            if n > 1:
                y = 10
                return -1
        finally:
            break  # noqa: B012
    return y


@stages(3, 0)
def test_a_with_that_swallows_an_error_before_an_assignment(xp, n):
    y = 0
    if n > 1:
        y = 1
    with contextlib.suppress(KeyError):
        y = {}["absent"]
    return y
