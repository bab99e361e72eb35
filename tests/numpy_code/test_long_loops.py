"""NumPy code in loops that are long enough to be staged."""

import numpy as np
import pytest
from numpy_code import FRAMEWORKS, assert_agrees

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
