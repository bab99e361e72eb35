"""Item writes on immutable arrays reach variables that newer Pythons keep out of the way."""

import weakref

from converter import convert
from converter.backends import Backend


class Frozen:
    shape, dtype = (2,), "int"
    alive = weakref.WeakSet()

    def __init__(self, items):
        self.items = items
        self.alive.add(self)

    def __getitem__(self, index):
        return self.items[index]


class Immutable(Backend):
    value_types, immutable_arrays = (Frozen,), True

    def is_traced(self, value):
        return False

    def is_tracing(self):
        return False

    def set_item(self, array, index, value):
        return Frozen([value if i == index else item for i, item in enumerate(array.items)])


def test_a_write_reaches_a_variable_that_a_comprehension_hides():
    def read_alias(x):
        y = x

        def poke():
            x[0] = 5

        calls = [[(poke(), y)[1] for y in range(y)] + [(lambda y=0: y)(y=y)] for y in [y[1]]]
        deeper = {y: [poke() for y in range(1)] for y in "a"}
        return calls, deeper

    def hidden(x):
        y = x

        def poke(value):
            x[0] = value

        return [[poke(y) for y in range(y)] for y in [y[1]]], y[0]

    for function in (read_alias, hidden):
        assert convert(function, backends=[Immutable])(Frozen([0, 3])) == function([0, 3])


def test_arrays_that_were_replaced_are_freed():
    def fill(a):
        for i in range(50):
            a[0] = i
        return len(Frozen.alive)

    assert convert(fill, backends=[Immutable])(Frozen([0, 0])) < 10
