"""None, strings, enums, functions and objects that a traced test or index chooses."""

import dataclasses
import enum

from staging_cases import fails_at_run_time, refused, stages


class Mode(enum.Enum):
    SLOW = 1
    FAST = 2


@dataclasses.dataclass
class Point:
    x: float
    visits: int = 0


@stages(2.0, -2.0, 50.0)
def test_a_status_is_compared_and_returned(xp, x):
    status = "ok"
    if x < 0:
        status = "negative"
    elif x > 9:
        status = "large"
    is_bad = status in ("negative", "large")
    return status.upper(), len(status), is_bad, x if status == "ok" else -x


@stages(40.0, 0.5, 1e9)
def test_a_loop_settles_its_alternatives(xp, x):
    mode, steps, message = Mode.SLOW, 0, None
    while x > 1:
        match mode:
            case Mode.SLOW:
                x, mode = x / 2, Mode.FAST
            case Mode.FAST:
                x, mode = x / 4, Mode.SLOW
        steps += 1
        if steps > 9:
            message = "too many steps"
            break
    return x, mode.value, message


@stages([3.0, 1.0, 2.0], [-1.0, -2.0, -3.0])
def test_a_search_that_may_find_nothing(xp, values):
    for i in range(len(values)):
        if 0 < values[i] < 2:
            return i, values[i]


@stages(1.0, -1.0)
def test_an_attribute_that_may_be_none_or_missing(xp, x):
    point = Point(None)
    if x > 0:
        point.x, point.extra = x, 5
    return -1.0 if point.x is None else point.x, hasattr(point, "extra"), getattr(point, "extra", 0)


@stages([1.0, 4.0, 2.0], [5.0, 4.0, 9.0])
def test_a_chosen_object_is_the_original(xp, values):
    points = [Point(value) for value in values]
    best = points[0]
    for point in points:
        if point.x > best.x:
            best = point
    best.visits += 1
    return [point.visits for point in points], sum(p.x for p in points if p is not best)


@stages((0, 1), (1, 0))
def test_a_write_to_a_picked_row_reaches_it(xp, i, j):
    grid, table = [[0, 1], [2, 3]], {0: {0: [5], 1: [6]}, 1: {0: [7], 1: [8]}}
    row = grid[i]
    row[j] += 10
    return grid, row == [0, 11], table[int(i)][int(j)][0]


@stages((1.0, 0), (-1.0, 1), (-1.0, 2))
def test_a_chosen_function(xp, x, k):
    first = xp.tanh if x > 0 else xp.exp
    return [xp.exp, abs, first][k](first(x))


@stages([1.0, 2.0], [-1.0, 2.0])
def test_arrays_of_different_rank(xp, values):
    y = 1.0
    if values[0] > 0:
        y = values
    return xp.sum(y * values[:1])


@stages(4.0, -4.0)
def test_assigned_and_read_under_one_test(xp, x):
    if x > 0:
        half = x / 2
    if x > 0:
        x = half
    return x


@stages(4, 1)
def test_the_first_iteration_makes_a_variable(xp, n):
    for k in range(n):
        if k == 0:
            total = 10
        else:
            total = total + k
    return total


@stages(1.0, -1.0)
def test_values_that_one_test_chose_do_not_multiply(xp, x):
    calls = 0
    name, operation = ("up", abs) if x > 0 else ("down", None)
    if name == "up":
        x, calls = operation(x), calls + 1
    return x, calls


@fails_at_run_time("UnboundLocalError.*half", good=[4.0, -4.0], bad=-20.0)
def test_a_read_of_what_is_unassigned(xp, x):
    if x > 0:
        half = x / 2
    if x * x > 100:
        x = half
    return x


@refused("`text` is .* too many Python objects", 3)
def test_alternatives_that_never_settle(xp, n):
    text = ""
    for _ in range(n):
        text += "x"
    return len(text)


@stages((3, 1.0), (0, -1.0), (2, -1.0))
def test_keys_that_exist_on_some_paths(xp, n, x):
    stats = {"always": 1}
    for k in range(n):
        stats["square"] = k * k
    if x > 0:
        stats["positive"] = x
    total = sum(stats.values())
    return len(stats), "square" in stats, stats.get("positive", 0.0), total, stats


@fails_at_run_time("KeyError: .*last", good=[2], bad=0)
def test_a_key_that_no_iteration_has_made(xp, n):
    stats = {}
    for k in range(n):
        stats["last"] = k
    return stats["last"]


@stages(1.0, -1.0)
def test_an_alternative_that_holds_one_value_twice(xp, x):
    found = None
    if x > 0:
        y = x * 2
        found = y, [y]
    return x if found is None else found[0] + found[1][0]
