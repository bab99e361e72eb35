"""Builtins, tables and idioms of everyday Python, on traced values."""

import bisect
import collections
import contextlib
import dataclasses
import functools
import math
import threading
import weakref

from staging_cases import fails_at_run_time, refused, stages

VALUES = [0.5, -1.5, 2.0, 0.25]
STEPS = [(0, 1), (1, 0), (0, -1)]
PRICES = {1: 1.5, 4: 2.0}


@stages((VALUES, 3), (VALUES, 1))
def test_generator_expressions_of_traced_length(xp, a, n):
    total = sum(a[i] ** 2 for i in range(n) if a[i] > 0)
    return total, all(a[i] > 0 for i in range(n)), min(range(n), key=lambda i: a[i])


@stages((VALUES, 1.0), (VALUES, 9.0))
def test_next_takes_the_first_match(xp, a, floor):
    return next((i for i, x in enumerate(a) if x > floor), -1)


@refused(r"making one changes `calls\[0\]`", VALUES)
def test_any_over_a_generator_with_effects(xp, a):
    calls = [0]

    def is_positive(x):
        calls[0] += 1
        return x > 0

    return any(is_positive(x) for x in a), calls


@stages((12, 18), (5, 1))
def test_integer_functions(xp, a, b):
    power = pow(int(a), int(b), 7)
    return divmod(a, b), math.gcd(a, b), math.isqrt(a), math.factorial(a), power


@stages([2.0, -2.0, 1.0], [0.0, 3.0, 3.0])
def test_sorting_is_stable(xp, a):
    return sorted(a, key=abs, reverse=True), min((abs(x), -i) for i, x in enumerate(a))


@stages([0, 1], [2, 2])
def test_tables_and_tuples(xp, moves):
    x = y = 0
    visits = [[0, 0], [0, 0], [0, 0]]
    for move in moves:
        dx, dy = STEPS[move]
        x, y = x + dx, y + dy
        visits[move][x] += 1
    return visits, (x, y) == (1, 1), (x, y) in [(0, -2), (5, 5)]


@fails_at_run_time("KeyError", good=[1, 4], bad=2)
def test_a_traced_key(xp, key):
    return PRICES[int(key)] + PRICES.get(int(key) + 3, 0.0)


@fails_at_run_time("got (<traced value>|-1.000)", good=[1.0], bad=-1.0)
def test_a_traced_value_in_a_message(xp, x):
    if x < 0:
        raise ValueError(f"got {x:.3f}")
    return x


class Gauge:
    def __init__(self, level):
        self.level = level

    @property
    def reading(self):
        if self.level < 0:
            return 0.0
        return self.level


@stages(2.0, -2.0)
def test_a_property_with_a_branch(xp, x):
    return Gauge(x).reading


@stages(1.0, -1.0)
def test_flags_add_up(xp, x):
    first = second = False
    if x > 0:
        first = second = True
    return first + second


@fails_at_run_time("`found` is None", good=[VALUES], bad=[-1.0] * 4)
def test_an_index_that_may_be_none(xp, a):
    found = None
    for i in range(len(a)):
        if a[i] > 0:
            found = i
    return list(a)[found]


@stages(VALUES)
def test_a_loop_sees_writes_to_its_array(xp, a):
    a, total = a * 1, 0
    for x in a:
        a[3] = 7
        total += x
    return total


@stages(VALUES)
def test_an_appended_object_is_changed_later(xp, a):
    history, last = [], {"value": 0.0}
    for x in a:
        last["value"] = last["value"] + 1
        last = {"value": x}
        history.append(last)
    return history


@stages(1.0, -1.0)
def test_thread_local_state(xp, x):
    local = threading.local()
    local.count = 0
    if x > 0:
        local.count += 1
    return local.count


@stages((1, 2, 1), (3, 3, 3), (0, 1, 2))
def test_searching_a_list_of_traced_values(xp, a, b, c):
    items = [a, b, c]
    return items.count(a), items.index(c), 3 in items, 0 not in items


@fails_at_run_time("not in the list", good=[1, 2], bad=5)
def test_index_of_a_missing_value(xp, n):
    return [1, 2].index(n)


@stages(1, 2)
def test_a_table_read_with_a_converted_key(xp, n):
    return {1: 2}.get(int(n), 0)


@fails_at_run_time("negative (traced exponent|integer powers)", good=[1, 4], bad=0)
def test_an_int_power_that_may_be_a_float(xp, k):
    return 2 ** (k - 1)


@refused("holds traced values", 1.0, -1.0)
def test_a_closure_made_on_one_path(xp, x):
    def scaler(factor):
        return lambda y: y * factor

    if x > 0:
        scale = scaler(x * 2)
    else:
        return x
    return scale(3.0)


@stages(([1.0, 2.0, 2.0, 7.0], 2.0), ([1.0, 2.0, 2.0, 7.0], 0.0), ([0.0, 1.0, 3.0, 4.0], 9.0))
def test_bisect(xp, a, x):
    knots = [0.5, 2.0, 2.0, 8.0, 9.0]
    return bisect.bisect_left(a, x), bisect.bisect(knots, x, lo=1), bisect.bisect(knots, 3)


@refused("order of the keys of `recent`", 1.0)
def test_a_dict_reordered_on_one_path(xp, x):
    recent = collections.OrderedDict(a=1, b=2)
    if x > 0:
        recent.move_to_end("a")
    return next(iter(recent.values()))


@refused("ZeroDivisionError .* would catch it", 2, right_on=("torch-compile",))
def test_a_division_in_place_whose_error_is_suppressed(xp, n):
    share = 12
    with contextlib.suppress(ArithmeticError):
        share //= int(n)
    return share


@stages(2.0, -1.0, 0.0)
def test_a_domain_error_that_a_caller_expects(xp, x):
    try:
        return (lambda: math.log(x))()
    except ValueError:
        return -1.0


@stages(VALUES)
def test_arithmetic_in_a_try_that_does_not_rely_on_it(xp, a):
    try:
        return math.sqrt(a[0]) + a[1] / a[2] + a[3] / len(a)
    except ZeroDivisionError:
        return -1.0
    except Exception:
        return -2.0


@stages(VALUES, [1.0, 2.0, -3.0, -4.0])
def test_a_generator_over_an_array(xp, a):
    def weighted_sizes():
        for x in a:
            yield x if x > 0 else -x
        for weight, x in enumerate(a):
            yield weight * x

    return list(weighted_sizes())


@dataclasses.dataclass(frozen=True)
class Schedule:
    rate: float = 1.0
    floor: float = 0.2

    def __post_init__(self):
        if self.rate < self.floor:
            object.__setattr__(self, "rate", self.floor)


@stages(1, 5, 0)
def test_replace_converts_post_init(xp, n):
    schedule = Schedule()
    for _ in range(n):
        schedule = dataclasses.replace(schedule, rate=schedule.rate / 2)
    return schedule.rate


@refused("writes to the array that it runs over", VALUES, right_on="torch")
def test_a_generator_writes_to_its_array(xp, a):
    a = a * 1

    def items():
        for _, x in enumerate(a):
            a[3] = 7
            yield x

    return sum(items())


@stages(2, 0)
def test_a_divmod_that_is_expected_to_fail(xp, n):
    try:
        return divmod(7, int(n))[0]
    except ZeroDivisionError:
        return -1


@refused("size would be traced", 2)
def test_a_weak_set_grows_on_one_path(xp, n):
    member, members = Schedule(), weakref.WeakSet()
    if n > 1:
        members.add(member)
    return len(members)


TRANSITIONS = {0: [(1.0, 0)], 1: [(0.5, 0), (0.25, 1), (0.25, 2)], 2: []}


@stages(0, 1, 2)
def test_a_comprehension_over_lists_of_several_lengths(xp, state):
    return sum([chance * (to + 1) for chance, to in TRANSITIONS[state]], 0.0)


@stages(0, 1)
def test_a_loop_sees_a_write_to_the_list_that_it_looked_up(xp, key):
    row, total = [[1, 2, 3], [4, 9, 5]][key], 0
    for value in row:
        if value > 7:
            break
        total += value
        row[1] = 7
    return total


@stages((VALUES, 0.0), (VALUES, 1.0))
def test_reduce_over_a_list_of_traced_length(xp, a, floor):
    kept = [x for x in a if x > floor]
    return functools.reduce(lambda x, y: 2 * x + y, kept), functools.reduce(max, kept, 1.0)


@stages(9.0, 0.5, gaps={"jax+attributes": "A missing attribute is refused in a first iteration."})
def test_a_name_that_only_later_iterations_read(xp, x):
    gap, count = 0.0, 0
    while count < 500:
        if x <= 1:
            break
        count += 1
        if gap <= 1e-3 * x:
            gap, step = 2.0, 0.5
        else:
            gap = step
        x = x - step
    return x


@fails_at_run_time("TypeError: .*bool.* is not callable", good=[1.0], bad=-1.0)
def test_calling_a_flag_fails_only_on_its_path(xp, x):
    slope = True
    if x < 0:
        x = slope(x)
    return x


class NoSolution(Exception):
    def __init__(self, text, hint=None):
        super().__init__(text)
        self.hint = hint


@fails_at_run_time("NoSolution: nothing boils at", good=[2.0], bad=0.5)
def test_an_error_with_its_own_constructor_takes_traced_text(xp, ratio):
    if ratio < 1:
        raise NoSolution(f"nothing boils at {ratio}", hint="heat it")
    return ratio
