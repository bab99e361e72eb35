"""Code that runs unconverted is the log's blind spot, so all that it is handed is saved first."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.errors import is_generated
from converter.python import origins, stack
from converter.state import log, opaque
from converter.state.walk import Walk


def hand(backends: Backends, values: Iterable[Any], depth: int | None = None) -> Walk:
    """Save all that `values` lead to, down to `depth`, for the open journals."""
    walk = Walk(backends, depth)
    walk.add_values(values)
    _save(walk)
    return walk


def _save(walk: Walk) -> None:
    for entry in walk.entries.values():
        log.will_change(entry.owner)
    if block := log.block():
        block.admit(list(walk.objects.values()))


@contextlib.contextmanager
def running(backends: Backends, values: Iterable[Any]) -> Iterator[Walk]:
    """As `hand`, around a call of Python code.

    A function's closure and globals are saved only if it starts to run in this thread. So what
    another thread does with a function that we have handed on is not taken for the block's doing.
    """
    walk = Walk(backends, opens_functions=sys.getprofile() is not None)
    walk.add_values(values)
    if walk.opens_functions:  # A profiler has the hook.
        walk.add_values(opaque.global_random_generators().values())
        _save(walk)
        yield walk
        return
    _save(walk)
    seen: set[int] = set()

    def on_event(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and id(frame.f_code) not in seen:
            seen.add(id(frame.f_code))
            if not is_generated(frame.f_code) and _follow(walk, frame):
                _save(walk)

    sys.setprofile(on_event)
    try:
        yield walk
    finally:
        sys.setprofile(None)


def _follow(walk: Walk, frame: FrameType) -> bool:
    """Extend the walk to what a function that has just started can reach, if anything."""
    code = frame.f_code
    library = origins.library_of(frame.f_globals.get("__name__"), code.co_filename)
    if library == "converter" or code.co_name == "<module>" or _is_collectors(frame):
        return False
    if code.co_argcount and isinstance(frame.f_locals.get(code.co_varnames[0]), Backend):
        return False
    may_draw = any("random" in name.lower() for name in (*code.co_names, *code.co_varnames))
    if may_draw or library is None and opaque.names_a_draw(frame.f_globals, code.co_names):
        walk.add_values(opaque.global_random_generators().values())
    if library is None:
        walk.add_running(frame)
    return may_draw or library is None


def _is_collectors(frame: FrameType) -> bool:
    """Whether the garbage collector runs it. That may happen anywhere, and is no block's doing."""
    callbacks = [getattr(callback, "__code__", None) for callback in gc.callbacks]
    codes = (each.f_code for each in stack.frames_from(frame))
    return any(code.co_name == "__del__" or any(code is c for c in callbacks) for code in codes)
