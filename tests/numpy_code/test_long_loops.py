"""NumPy code in loops that are long enough to be staged."""

import numpy as np
import pytest
from numpy_code import FRAMEWORKS, assert_agrees

from converter import convert

TABLE = np.linspace(0.5, 1.5, 120).reshape(40, 3)


def numbers_become_arrays(table):
    total, product, bits, typed = 0.0, 1, 0, np.float64(0)
    for i in range(len(table)):
        total += table[i]
        product *= table[i]
        bits |= (table[i] * 9).astype(int)
        typed -= table[i]
    return total, product, bits, typed


def in_a_while(table):
    total, i = 0, 0
    while i < len(table):
        total += table[i]
        i += 1
    return total, i


def in_a_nest(table):
    total = 0.0
    for k in range(40):
        part = k
        for i in range(5):
            part += table[i]
        total += part
    return total


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("program", [numbers_become_arrays, in_a_while, in_a_nest])
def test_a_number_accumulates_arrays_in_place(framework, program):
    assert_agrees(framework, program, (TABLE,))


def appends_constants(table):
    x, rates = table[0], []
    for _ in range(40):
        x = x * 0.9
        rates.append(0.1)
    return x, rates


def appends_new_arrays(table):
    pairs = []
    for row in table:
        blank = np.zeros(2)
        pairs.append((row * 2, blank, blank))
    pairs[0][1][0] = 1
    blank[1] = 2
    return pairs[0], pairs[1], pairs[-1]


def appends_new_objects(table):
    buffers = []
    for _ in table[:3]:
        buffers.append(bytearray(1))
    buffers[0][0] = 1
    return [buffer[0] for buffer in buffers]


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("program", [appends_constants, appends_new_arrays, appends_new_objects])
def test_each_iteration_appends_an_item_of_its_own(framework, program):
    assert_agrees(framework, program, (TABLE,))


def euler(table):
    y, t, dt = table[0], 0.0, 0.01
    path, times = [y], [t]
    while t < 1.0:
        y = y - dt * table[1] * y * np.cos(t)
        t += dt
        path.append(y)
        times.append(t)
    return np.array(path), np.array(times), np.zeros(len(path))


def until_the_list_is_long(table):
    t, path = 0.0, [table[0]]
    while t < 5.0 and len(path) < 45:
        path.append(path[-1] * 0.9)
        t += 0.1
    return np.array(path), t


def appends_what_it_writes(table):
    y, t, path = table[0].copy(), 0.0, []
    while t < 4.0:
        y *= 0.9
        path.append(y)
        t += 0.1
    return np.array(path)


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize("program", [euler, until_the_list_is_long, appends_what_it_writes])
def test_a_while_on_pythons_numbers_appends(framework, program):
    assert_agrees(framework, program, (TABLE,))


def test_a_while_that_appends_is_rolled():
    jax = pytest.importorskip("jax")
    program = jax.make_jaxpr(convert(euler, numpy="32-bit"))(TABLE)
    assert 0 < str(program).count("= mul ") < 50
