"""The loops that Numba's constructs imply, written as Python for the converter to stage."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.core.context import Runtime
from converter.runtime.library.stdlib import algorithms


def _loop(start: Any, stop: Any, body: Callable[[Any], None]) -> None:
    for position in range(start, stop):
        body(position)


def nest(
    runtime: Runtime, bounds: Sequence[tuple[Any, Any]], body: Callable[..., None], *outer: Any
) -> None:
    """`body(i, j, ...)` for each position between the bounds of each axis."""
    if not bounds:
        return body(*outer)

    def inner(position: Any) -> None:
        nest(runtime, bounds[1:], body, *outer, position)

    algorithms.run(runtime, _loop, *bounds[0], inner)


def mapped(items: Any, change: Callable[[Any], Any]) -> Any:
    return [change(item) for item in items]


def remade(table: Any, change: Callable[[Any], Any]) -> Any:
    made = {}
    for key, value in table.items():
        made[change(key)] = change(value)
    return made


def fill(table: Any, keys: Any, values: Any, count: Any, room: str, item_of: Any) -> None:
    """Its length is known, so that no capacity has to be checked where the user has no line."""
    for position in range(int(room)):
        set_loop_options(unroll=False)
        if position < count:
            table[item_of(keys[position])] = item_of(values[position])


def put_all(table: Any, pairs: Any) -> None:
    for key, value in pairs:
        table[key] = value
