"""Finds the counters among a loop's state, and from its test the number of iterations."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Loop, Value, conjuncts, kind_of


class Count(NamedTuple):
    trips: Value
    #: What must hold as well for the loop to start.
    starts: Value
    #: The part of the loop's test that `trips` replaces.
    test: Value


def _offset(value: Value) -> tuple[Value, int]:
    """`value` as another value plus a constant."""
    for name, sign in ("add", 1), ("sub", -1):
        if parts := value.made_by(name):
            for base, number in [parts, parts[::-1]] if name == "add" else [parts]:
                if number.constant is not None:
                    base, offset = _offset(base)
                    return base, offset + sign * number.low
    return value, 0


def steps_of(loop: Loop) -> dict[Value, int]:
    """The parts of the state that each iteration changes by a constant."""
    steps = {}
    for value, following in zip(loop.state, loop.following, strict=True):
        if value.is_index and kind_of(value.dtype) == "i":
            base, step = _offset(following)
            if base is value and step:
                steps[value] = step
    return steps


def count_of(build: Builder, loop: Loop, get: Callable[[Value], Value]) -> Count | None:
    """For a loop whose test compares a counter with a fixed value. `get` maps values outside it."""
    steps, depth = steps_of(loop), loop.body.depth - 1
    for test in conjuncts(loop.goes_on):
        pair = test.made_by("lt") or test.made_by("le")
        for side, moving in enumerate(pair):
            counter, offset = _offset(moving) if moving.is_index else (moving, 0)
            step, end = steps.get(counter, 0), pair[1 - side]
            if end.depth > depth or not step or (step > 0) != (side == 0):
                continue
            first = build.plus(get(loop.initial[loop.state.index(counter)]), offset - step)
            low, high = (first, get(end)) if step > 0 else (get(end), first)
            name = "lt" if test.made_by("lt") else "le"
            if count := _count(build, name, low, high, abs(step), get(loop.starts)):
                return Count(*count, test)
    return None


def _count(
    build: Builder, name: str, low: Value, high: Value, step: int, starts: Value
) -> tuple[Value, Value] | None:
    """How many of `low, low + step, ...` compare so with `high`, and what else must hold."""
    entry, conditions = build.apply(name, low, high), conjuncts(starts)
    is_tested_first = entry in conditions or entry.equals(True)
    others = build.all_of([test for test in conditions if test is not entry])
    span, wanted = build.apply("sub", high, low), high.form - low.form
    if span.form != wanted:
        # It may overflow. With the ends in order it cannot, unless they differ in sign.
        top = build.apply("max", high, build.plus(low, -(name == "le")))
        span, wanted = build.apply("sub", top, low), top.form - low.form
        if low.constant is None or span.form != wanted:
            return None
    extra = step - (name == "lt")
    padded = build.plus(span, extra)
    if padded.form != wanted + extra:
        return None
    padded = build.apply("max", padded, build.constant(0 if is_tested_first else step, low.dtype))
    trips = build.apply("div", padded, build.constant(step, low.dtype))
    return build.convert(trips, build.index_dtype), others
