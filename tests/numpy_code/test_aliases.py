"""Arrays keep their aliases through staged branches and loops."""

import numpy as np
import pytest
from numpy_code import FRAMEWORKS, assert_agrees, compiled

V, W = np.array([3.0, 1.0, 2.0]), np.array([10.0, 20.0, 30.0])
INPUTS = [(V, W, np.int64(n)) for n in (0, 1, 2, 3)]


def swapped_buffers(a, b, n):
    for _ in range(n):
        b[1:] = a[:-1] + 1
        a, b = b, a
    return a, b


def chosen_then_written(a, b, n):
    chosen = a if n > 1 else b
    chosen[0] = -1
    a[1] = -2
    return chosen


def rebound_on_one_path(a, b, n):
    x = a
    if n % 2:
        x = x + b
    x *= 2
    return x


def written_before_it_is_rebound(a, b, n):
    x = a
    for _ in range(n):
        x[0] += 1
        x = x * 2
    x[1] = 0
    return x


def previous_is_the_last_current(a, b, n):
    previous = current = np.zeros(3)
    for _ in range(n):
        current += a
        previous, current = current, current + previous
    previous[0] = -1
    return previous, current


def chosen_view(a, b, n):
    part = a[:2] if n > 1 else b[1:]
    part += 1
    a *= 2
    return part


def column_carried_while_its_table_is_written(a, b, n):
    table = np.zeros((3, 4))
    table[:, 0] = a
    state = table[:, 0]
    for step in range(n):
        state = state + b
        table[:, step + 1] = state
    return table, state


def best_row(a, b, n):
    rows = np.stack([a, b, a + b])
    best = rows[0]
    for i in range(n):
        if rows[i].sum() > best.sum():
            best = rows[i]
    best[0] = -1
    return rows


def made_with_its_view_in_a_branch(a, b, n):
    if n > 1:
        whole = a + b
        tail = whole[1:]
    else:
        whole = np.ones(3)
        tail = whole[:2]
    tail[0] = 7
    return whole, tail


def real_views_follow(a, b, n):
    grid = np.zeros((2, 3))
    top, column = grid[0], grid.T[1]
    if n > 0:
        grid[0] = a
        column += 1
    return top, column, grid


def real_writes_in_a_block(a, b, n):
    counts, order = np.zeros(3, np.int64), np.array([3, 1, 2])
    for _ in range(n):
        counts += 1
        counts[0] *= 2
        np.add(counts, 1, out=counts)
        order.sort()
    return counts, order


def scratch_made_in_a_loop(a, b, n):
    total = 0.0
    for i in range(n):
        scratch = np.linspace(0, 1, 3)
        scratch[0] = 5
        if i % 2:
            scratch[i] = a[i]
        total += scratch @ b
    return total


def rows_see_earlier_writes(a, b, n):
    grid = np.outer(a, b)
    for i, row in enumerate(grid):
        row += n
        grid[(i + 1) % 3] += row
    return grid


def accumulator_starts_as_zero(a, b, n):
    total = 0
    for row in np.outer(a, b):
        total += row
    return total


def real_and_imaginary_parts(a, b, n):
    z = a + 1j * b
    real = z.real
    z *= 2
    if n > 1:
        z.imag[0] = 0
        real += 1
    return z, real


PROGRAMS = [
    swapped_buffers,
    chosen_then_written,
    rebound_on_one_path,
    written_before_it_is_rebound,
    previous_is_the_last_current,
    chosen_view,
    column_carried_while_its_table_is_written,
    best_row,
    made_with_its_view_in_a_branch,
    real_views_follow,
    real_writes_in_a_block,
    scratch_made_in_a_loop,
    rows_see_earlier_writes,
    accumulator_starts_as_zero,
    real_and_imaginary_parts,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_on_jax(program):
    assert_agrees("jax", program, *INPUTS)


@pytest.mark.parametrize("program", [swapped_buffers, chosen_view, real_views_follow])
@pytest.mark.parametrize("framework", FRAMEWORKS[1:])
def test_on_the_other_frameworks(framework, program):
    assert_agrees(framework, program, *INPUTS)


def test_an_overlap_that_is_not_followed_fails_only_where_it_occurs():
    def shifted(a, n):
        if n > 0:
            whole = a * 2
            first, second = whole[:2], whole[1:]
        else:
            first, second = a[:2] + 1, a[1:] + 1
        first[1] = 0
        return second

    run = compiled("jax", shifted, (V, np.int64(0)))
    np.testing.assert_array_equal(run(V, np.int64(0)), [2, 3])
    with pytest.raises(Exception, match="shares memory with another"):
        run(V, np.int64(1))


def test_many_branches_in_a_row_stay_linear():
    jax = pytest.importorskip("jax")
    from converter import convert

    def size(count):
        def chain(x):
            for limit in list(range(count)):
                if x[0] > limit:
                    x = x - 1
            x[0] = 0
            return x

        return len(str(jax.make_jaxpr(convert(chain, numpy="32-bit"))(V)))

    assert size(24) < 2.5 * size(12)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("constant", [np.float64(1.5), np.array(2), W], ids=repr)
def test_an_operator_with_a_constant_of_numpys_writes_in_place(framework, constant):
    def program(a):
        narrow, backwards = a.astype(np.float32), a[::-1]
        a *= constant
        backwards -= constant
        narrow += constant
        return narrow

    assert_agrees(framework, program, (V,))


def test_an_array_added_to_a_list_of_traced_length_does_not_extend_it():
    def program(a):
        kept = same = [item for item in a if item > 0]
        kept += a
        return kept, len(same)

    assert_agrees("jax", program, (V,))
