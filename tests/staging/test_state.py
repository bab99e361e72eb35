import types
from collections import namedtuple
from dataclasses import dataclass, replace

from indirect_holders import Held, every_route
from staging_cases import stages
from targets import assert_stages

ROWS = [[1.0, 2.0], [3.0, -4.0], [5.0, 6.0]]
Point = namedtuple("Point", "x y")
calls = 0


@dataclass(frozen=True, slots=True)
class Frozen:
    value: float
    count: int = 0
    name: str = "frozen"


class Tally:
    def __init__(self):
        self.count, self.last = 0, None

    def add(self, value):
        self.count += 1
        self.last = value if self.last is None else self.last + value


@stages(ROWS)
def test_zero_becomes_an_array(xp, rows):
    total = 0
    for row in rows:
        total += row
    return total


@stages((ROWS, 3), (ROWS, 1))
def test_a_scalar_that_is_reduced_is_not_broadcast_early(xp, rows, n):
    total = xp.sum(rows[0])
    for i in range(n):
        total = xp.sum(total) + rows[i]
    return total


@stages([2.0, 7.0, 1.0], [9.0, 1.0, 3.0])
def test_none_becomes_an_array(xp, values):
    best = None
    for value in values:
        if best is None or value > best:
            best = value
    return best


@stages(([2.0, 7.0, 1.0], 3), ([2.0, 7.0, 1.0], 1), ([2.0, 7.0, 1.0], 0))
def test_none_in_a_loop_of_traced_length(xp, values, n):
    previous, total = None, 0.0
    for i in range(n):
        if previous is not None:
            total += values[i] - previous
        previous = values[i]
    return total, -1.0 if previous is None else previous


@stages([2, 7, 9], [1, 1, 1])
def test_none_on_some_paths(xp, values):
    found = None
    for i, value in enumerate(values):
        if value > 5:
            found = i
            break
    if found is None:
        return -1
    found += 10
    return found


@stages(4, 1)
def test_first_bound_in_a_loop(xp, n):
    while n > 0:
        last = n * 2
        n -= 1
    return last


@stages(ROWS)
def test_callee_writes_attributes(xp, rows):
    tally = Tally()
    for row in rows:
        tally.add(row)
    for row in rows:
        if xp.sum(row) > 0:
            tally.add(row)
    return tally.count, tally.last


@stages(3, 0)
def test_globals_and_closure_cells(xp, n):
    global calls
    calls, inner = 0, 0

    def bump():
        global calls
        nonlocal inner
        calls += 1
        inner += calls

    for _ in range(n):
        bump()
    result, calls = (calls, inner), 0
    return result


@stages(3.0, 0.0)
def test_rebinding_containers(xp, x):
    frozen, point, table = Frozen(0.0), Point(1.0, 2), {"a": [0.0, 1.0], "tag": "t"}
    while x > 0:
        frozen = replace(frozen, value=frozen.value + x, count=frozen.count + 1)
        point = Point(point.y * x, point.y + 1)
        table = {"tag": "t", "a": [table["a"][1], x]}
        x = x - 1
    return frozen.value, frozen.count, len(frozen.name), point.x, table["a"]


@stages(1.0, -1.0)
def test_both_sides_add_the_same_items(xp, x):
    items, table = [], {}
    if x > 0:
        items.append(x)
        table["k"] = 1.0
    else:
        items.append(-2 * x)
        table["k"] = x
    return items, table


@stages(ROWS)
def test_append_and_stack(xp, rows):
    outputs, pairs, state = [], [], 0
    for row in rows:
        state = state * 0.5 + row
        outputs.append(state)
        pairs.append((xp.sum(row), 1))
    return xp.stack(outputs), outputs[1], pairs


@stages([1.0, 2.0, 3.0])
def test_append_to_a_list_that_the_loop_reads(xp, values):
    sums = [values[0]]
    for value in values:
        sums.append(sums[-1] * len(sums) + value)
    return xp.stack(sums)


@stages(([1.0, 2.0, 3.0, 4.0], 0, 2), ([1.0, 2.0, 3.0, 4.0], 3, -1))
def test_item_writes(xp, values, i, j):
    values = xp.copy(values)
    values[i], values[j] = values[j] * 1, values[i] * 1
    values[i] += 10
    values[1:3] = values[2:4] * 2
    return values


@stages(2, 0)
def test_chained_subscripts(xp, n):
    grid = xp.zeros((3, 3))
    for i in range(n):
        grid[i][i + 1] = 5.0
        grid[i][0] += 1
    return grid


@stages(3, 0)
def test_every_alias_sees_an_item_write(xp, n):
    def fill(target, count):
        for i in range(count):
            if i != 1:
                target[i] = 7.0

    array = xp.zeros(4)
    other, holder = array, {"pair": (array, 1)}
    fill(array, n)
    return array, other, holder["pair"][0]


@stages(3, 1)
def test_swapped_buffers(xp, n):
    previous, current = xp.zeros(3), xp.zeros(3)
    for _ in range(n):
        for j in range(3):
            current[j] = previous[j] + previous[j - 1] + j
        previous, current = current, previous
    return previous


@stages(0, 2, -1)
def test_traced_index_into_a_list(xp, i):
    counts = [1, 2, 3]
    counts[i] += 10
    return (0.5, 1.5, 2.5)[i], counts


@stages(3, 0)
def test_carried_python_numbers_keep_their_type(xp, n):
    count, ran = 0, False
    for _ in range(n):
        count += 1
        ran = True
    return isinstance(count, int), isinstance(count, float), ran is True, ran is not False


@stages((1, 2), (0, 2), (1, 5))
def test_an_item_write_beside_values_made_in_the_same_block(xp, a, b):
    def write(array):
        nonlocal made
        made = [b * 2]
        array[0] = made[0]

    made, array = [b], xp.int_zeros(2)
    if a == 0:
        return b, made, array
    c = b + a
    match c:
        case 3:
            write(array)
    return c, made, array


@every_route()
def test_a_write_to_an_object_that_is_held_indirectly(hold, get):
    def program(xp, n):
        holder = hold(counter := Held())
        for _ in range(n):
            get(holder).count += 2
        return counter.count

    assert_stages("jax", program, [(3,), (0,)])


@stages((4, [1, 2, 3]))
def test_a_name_that_moves_to_another_object_after_a_write(xp, step, row):
    first, second = types.SimpleNamespace(n=2), types.SimpleNamespace(n=2)
    held = first
    for _ in row:
        held.n = held.n + step
        held = second
    return first.n, second.n
