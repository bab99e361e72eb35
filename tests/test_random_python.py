"""Generated programs on ordinary values: results, errors, and the order of side effects."""

import inspect
import itertools
import os
import traceback
import warnings

from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from random_programs import Effectful, programs
from sources import define

from converter import convert, do_not_convert


@do_not_convert
class World:
    def __init__(self, seed):
        self.seed, self.log, self.turns = seed, [], 0

    def __call__(self, number):
        self.record("make", number)
        return Probe(self, number)

    def record(self, *event):
        # Python itself tests some operands twice, and the converter may test them once.
        if event[0] != "bool" or self.log[-1] != event:
            self.log.append(event)

    def fuel(self):
        self.turns += 1
        return self.turns % 4 and self.turns < 30


class Probe:
    def __init__(self, world, number):
        self.world, self.number = world, number
        self.fate = (number * 7 + world.seed) * 2654435761 % 1009

    def __repr__(self):
        return f"v({self.number})"

    def _did(self, action, *others):
        self.world.record(action, self.number, *map(repr, others))
        if self.fate % 41 == 0:
            raise LookupError(action, self.number)
        return Probe(self.world, self.number + 1000)

    def __bool__(self):
        self._did("bool")
        return self.fate % 3 > 0

    def __lt__(self, other):
        return self._did("<", other)

    def __eq__(self, other):
        return self._did("==", other)

    def __add__(self, other):
        return self._did("+", other)

    def __call__(self, *args, key):
        return self._did("call", *args, key)

    def __getitem__(self, key):
        return self._did("get", key)

    def __setitem__(self, key, value):
        self._did("set", key, value)

    def __iter__(self):
        yield self._did("next")
        yield self._did("next")

    def __enter__(self):
        return self._did("enter")

    def __exit__(self, kind, *_):
        self._did("exit", kind)
        return self.fate % 2


def observe(function, seed):
    world = World(seed)
    try:
        result = function(world, Probe(world, -1), Probe(world, -2))
        if inspect.isgenerator(result):
            result = list(itertools.islice(result, 1000))
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.name == "f"]
        result = type(error), str(error), lines
    return repr(result), world.log


@settings(
    max_examples=int(os.environ.get("EXAMPLES", 60)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs(Effectful, depth=3), st.integers(0, 1000))
def test_converted_programs_do_what_the_originals_do(source, seed):
    note(source)
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        function = define(source)
    converted = convert(function)
    for offset in range(4):
        assert observe(converted, seed + offset) == observe(function, seed + offset)
