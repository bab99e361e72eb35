"""What cannot be staged is refused, with the place and the reason."""

import concurrent.futures
import contextlib
import itertools
import random

import numpy as np
import pytest
from staging_cases import on_every_target, refused, stages
from targets import Compiled

from converter import StagingError, convert, do_not_convert, set_loop_options

sampling = np.random
MUTABLE = ("torch",)


@refused(r"`step` is float32\[\] when this test is true, and unassigned.*Line \d+ reads", 1.0)
def test_bound_on_one_path(xp, x):
    if x > 0:
        step = x
    return step


@refused("the list `items` is traced.*capacity=n", 3, right_on=("tensorflow",))
def test_list_grows_in_a_loop(xp, n):
    items = []
    for _ in range(n):
        items.append(1)
    return len(items)


@refused("`numbers` is an iterator from outside", 2)
def test_next_on_an_outer_iterator(xp, n):
    numbers, total = itertools.cycle([1, 2]), 0
    for _ in range(n):
        total += next(numbers)
    return total


@refused("`numbers` is an iterator from outside", 1.0)
def test_consuming_an_outer_generator(xp, x):
    numbers = (k for k in range(3))
    if x > 0:
        x = x + len(sorted(numbers))
    return x


@refused("may be endless", 1.0)
def test_break_from_a_generator(xp, x):
    for factor in (k for k in itertools.count(2)):
        if x > 9:
            break
        x = x * factor
    return x


@refused("advances the iterator `factors`", 1.0)
def test_break_from_a_shared_iterator(xp, x):
    factors = iter([2, 3, 4, 5])
    for _, factor in enumerate(factors):
        if x > 9:
            break
        x = x * factor
    return x + len(list(factors))


@refused("random numbers from `random`", 2)
def test_python_random(xp, n):
    total = 0.0
    for _ in range(n):
        total += random.random()
    return total


@do_not_convert
def noise():
    return sampling.rand()


@refused("draws random numbers", 2)
def test_a_draw_that_unconverted_code_does_not_spell(xp, n):
    total = 0.0
    for _ in range(n):
        total += noise()
    return total


def test_another_threads_draw_is_not_the_blocks():
    jax = pytest.importorskip("jax")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        pause = do_not_convert(lambda: pool.submit(noise).result())
        assert jax.jit(convert(lambda x: (pause(), x * 2)[1] if x > 0 else x))(1.0) == 2
        with pytest.raises(StagingError, match="draws random numbers"):
            jax.jit(convert(lambda x: x * noise() if x > 0 else x))(1.0)


@refused("random numbers from `generator`", 1.0)
def test_numpy_random(xp, x):
    generator = np.random.default_rng(0)
    if x > 0:
        x = x + generator.normal()
    return x


@stages(1.0, -1.0)
def test_numpy_array_changed_in_place(xp, x):
    table = np.zeros(2)
    if x > 0:
        table.fill(1)
    return x + table[0]


@refused("`yield`", 1.0)
def test_yield(xp, x):
    def positives():
        if x > 0:
            yield x

    return sum(positives())


@refused("This raised KeyError", 1.0)
def test_python_error_in_a_branch(xp, x):
    if x < -100:
        x = x * {}["missing"]
    return x


@refused("`y` is float32", [1.0, 2.0], right_on=("tensorflow",))
def test_an_except_clause_cannot_swallow_it(xp, values):
    y = values
    try:
        while values[0] > 9:
            y = y[None]
        return y
    except Exception:
        return values


@refused("`y` is float32", [1.0, 2.0], right_on=("tensorflow",))
def test_a_context_manager_cannot_swallow_it(xp, values):
    y = values
    with contextlib.suppress(Exception):
        while values[0] > 9:
            y = y[None]
    return y


@refused("`.*sign` needs the contents of a traced value, and was not converted: it is marked", 1.0)
def test_callee_that_was_left_alone(xp, x):
    return sign(x)


@do_not_convert
def sign(x):
    return 1 if x > 0 else -1


@refused("`grid` may share its memory", 1.0, right_on=MUTABLE)
def test_write_to_a_view(xp, x):
    grid = xp.zeros((2, 2))
    row = grid[0]
    row[1] = x
    return grid


@refused("`row` may share its memory", 1.0, right_on=MUTABLE)
def test_write_to_the_base_of_a_view(xp, x):
    grid = xp.zeros((2, 2))
    row = grid[0]
    grid[0, 1] = x
    return row


@refused("may share", 1.0)
def test_write_to_one_of_two_arrays(xp, x):
    first, second = xp.zeros(2), xp.zeros(2)
    chosen = first if x > 0 else second
    chosen[0] = x
    return first


@refused("as one array|may share", 2)
def test_alias_made_by_an_iteration(xp, n):
    previous, current = xp.zeros(3), xp.zeros(3)
    for _ in range(n):
        current[0] = previous[0] + 1
        current[1] = previous[0]
        previous = current
    return current


@refused("whether `table` is the same object as `other`", 1.0)
def test_changing_a_dict_that_may_have_another_name(xp, x):
    table = other = {"a": 1.0}
    if x > 0:
        table = {"a": x}
    table["a"] = 5.0
    return other["a"]


@refused("unroll=True", 2)
def test_unroll_with_a_traced_length(xp, n):
    for i in range(n):
        set_loop_options(unroll=True)
        n = n + i
    return n


@on_every_target()
def test_objects_are_as_they_were_after_a_refusal(target):
    class Model:
        total, history = 0, [1]

    model = Model()

    def program(xp, x):
        if x > 0:
            model.scale = x
        else:
            model.scale = -x
        while x > 0:
            model.total += x
            model.history.append(x)
            x = x - random.random()

    with pytest.raises(Exception, match="random"):
        Compiled(target, program, (2.0,))
    assert (vars(model), Model.history) == ({}, [1])
