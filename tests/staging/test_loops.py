import itertools

from staging_cases import stages

from converter import set_loop_options


@stages(6, 1, 7)
def test_while(xp, n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@stages(10.0, 0.5, 1000.0)
def test_while_true(xp, x):
    rounds = 0
    while True:
        previous, x = x, x / 2
        rounds += 1
        if x < 1:
            break
    return x, previous, rounds


@stages(10.0, 0.5)
def test_while_true_left_by_return(xp, x):
    while True:
        if x < 1:
            return x
        x = x / 3


@stages(10, 3, 0)
def test_while_with_break_continue_and_else(xp, n):
    total = 0
    while n > 0:
        n -= 1
        if n % 2:
            continue
        if total > 12:
            break
        total += n
    else:
        total = -total
    return total


@stages(2.0, 50.0, 1e9)
def test_python_test_with_a_traced_break(xp, x):
    i = 0
    while i < 6:
        if x < 1:
            break
        x = x / 4
        i += 1
    return x, i


@stages((0, 5, 1), (2, 11, 3), (9, 0, -2), (4, 4, 1), (0, 5, -1))
def test_traced_range(xp, start, stop, step):
    total = 0
    for i in range(start, stop, step):
        total = total * 2 + i
    return total, len(range(start, stop, step))


@stages(4, 0)
def test_reversed_and_enumerated_traced_range(xp, n):
    total = 0
    for position, i in enumerate(reversed(range(1, n)), start=2):
        total = total * 3 + i * position
    return total


@stages(([1.0, 2.0, 3.0], [4.0, 5.0, 6.0, 7.0]))
def test_enumerate_zip_and_reversed(xp, a, b):
    total = 0.0
    for i, (u, v) in enumerate(zip(reversed(a), b, strict=False)):
        total = total * 2 + u * v + i
    return total


@stages([[1.0, 2.0], [3.0, 4.0]])
def test_unpacking_rows(xp, pairs):
    total = 0
    for u, v in pairs:
        total += u * v
    first, second = pairs
    return total, first - second


@stages([1, 5, 9], [1, 2, 3], [9, 9, 9])
def test_for_else_binds_on_each_path(xp, values):
    for i, value in enumerate(values):
        if value > 4:
            found = i
            break
    else:
        found = -1
    return found


@stages(3, 7, 100)
def test_return_and_break_from_nested_loops(xp, target):
    total = 0
    for i in range(1, 5):
        for j in range(i, 5):
            if i * j == target:
                return i, j
            if i * j > target:
                break
        else:
            continue
        total += i
    return -1, total


@stages(1.0, 30.0, 900.0)
def test_break_in_an_else_leaves_the_outer_loop(xp, x):
    for _ in range(3):
        while x > 50:
            x = x / 3
            if x > 200:
                break
        else:
            break
        x = x + 1
    return x


@stages(1.0, 4.0, 50.0)
def test_rest_of_a_range_that_needs_a_static_index(xp, x):
    steps = [lambda v: v + 1, lambda v: v * 3, lambda v: v - 2, lambda v: v * v]
    for i in range(4):
        if x > 10:
            break
        x = steps[i](x)
    return x, i


@stages(1.0, 4.0, 50.0)
def test_traced_break_in_a_list_loop(xp, x):
    for name, factor in {"a": 2.0, "bb": 3.0, "ccc": 4.0}.items():
        if x > 10:
            break
        x = x * factor + len(name)
    return x, factor


@stages(1.0, -1.0)
def test_traced_continue_keeps_the_loop_python(xp, x):
    for factor in (f for f in [2.0, -3.0, 4.0]):
        if x * factor < 0:
            continue
        x = x * factor
    return x


@stages(100.0, 0.5)
def test_count(xp, x):
    for step in itertools.count(1):
        if x < 1:
            return step
        x = x / 2


@stages(100.0, 0.5)
def test_break_through_with_and_finally(xp, x):
    log = {"finally": 0}
    for _ in range(10):
        try:
            if x < 1:
                break
            x = x / 3
        finally:
            log["finally"] += 1
    return x, log


@stages(2.0)
def test_unroll_false_stages_a_python_range(xp, x):
    for i in range(500):
        set_loop_options(unroll=False)
        x = x * 0.5 + i
    return x


@stages([1.0, 2.0, 3.0])
def test_unroll_true_keeps_the_index_static(xp, values):
    names, total = ["a", "bb", "ccc"], 0
    for i, value in enumerate(values):
        set_loop_options(unroll=True)
        total += value * len(names[i])
    return total


@stages(100.0, 0.5)
def test_bounded_while(xp, x):
    while x > 1:
        set_loop_options(maximum_iterations=7)
        x = x / 2
    return x


@stages(3, 5)
def test_division_by_a_count_that_starts_at_zero(xp, n):
    count, mean = 0, 0.0
    while count < n:
        if count * n > 0:
            mean = 6 / count
        count += 1
    return mean


@stages(5, -3)
def test_a_loop_in_a_branch_that_is_not_taken(xp, n):
    if n > 0:
        while n != 1:
            n -= 1
    return n


@stages(1.0, 1e-3)
def test_negative_power_of_a_staged_index(xp, x):
    for k in range(6):
        if 10**-k < x:
            break
    return k, 2**-k


@stages([(k * 7) % 40 for k in range(40)], list(range(40)))
def test_a_long_range_round_a_staged_loop(xp, values):
    values, moves = xp.copy(values), 0
    for i in range(1, len(values)):
        j = i
        while j > 0 and values[j - 1] > values[j]:
            values[j - 1], values[j] = values[j] * 1, values[j - 1] * 1
            j -= 1
            moves += 1
    return values, moves


@stages(([1.0, 2.0], 2), ([1.0, 2.0], 0))
def test_a_counter_that_a_generator_shares_needs_no_iteration(xp, values, n):
    total = 0.0
    for i in range(n):
        total += sum(values[i] * k for k in range(3))
    return total if n > 0 else -1.0


@stages([-1.0] * 4, [1.0, -1.0, -1.0, -1.0], [1.0] * 4)
def test_a_constant_beside_float_arithmetic_in_a_branch(xp, values):
    scale, streak = 1024.0, 0
    for value in values:
        if value > 0:
            scale, streak = max(scale / 2, 1.0), 0
        else:
            streak += 1
            if streak == 3:
                scale, streak = scale * 2, 0
    return scale
