"""Finds every place, in any converted function that is running, that leads to an object."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from types import FrameType, FunctionType, GeneratorType, MethodType
from typing import Any

from converter.backends.registry import Backends
from converter.python import stack
from converter.runtime.core import checks
from converter.runtime.core.frames import variables_on_stack
from converter.runtime.core.program import spans
from converter.runtime.core.session import state
from converter.state.places import Cell, FrameVariables, Place
from converter.state.walk import Snapshot


def add_stack(snapshot: Snapshot, innermost: FrameType | None = None) -> dict[int, FrameType]:
    """Extend `snapshot` to the whole stack. Returns the frame of each owner of variables, by id."""
    frames = {}
    for frame, owners in variables_on_stack(innermost):
        frames.update({id(owner.target): frame for owner in owners})
        snapshot.add(owners)
        snapshot.add_globals(frame.f_globals, frame.f_code.co_names, frame.f_code.co_names)
    return frames


class Holders:
    def __init__(self, backends: Backends) -> None:
        self.snapshot = Snapshot(backends)
        self._frames = add_stack(self.snapshot)

    def all(self) -> Iterator[tuple[Place, Any]]:
        """Each place with its value, and again with each thing in a tuple that it holds."""
        for place, value in self.snapshot.places():
            pending = [value]
            while pending:
                yield place, (value := pending.pop())
                if isinstance(value, tuple):
                    pending += value

    def hiding(self, value: Any) -> str | None:
        """What holds `value` where it cannot be replaced, in words."""
        for holder in self.snapshot.objects.values():
            if type(holder) is FunctionType:
                held = [*(holder.__defaults__ or ()), *(holder.__kwdefaults__ or {}).values()]
            elif type(holder) is functools.partial:
                held = [*holder.args]
            elif type(holder) is MethodType:
                held = [holder.__self__]
            elif type(holder) is GeneratorType and holder.gi_frame and not holder.gi_running:
                held = [*holder.gi_frame.f_locals.values()]
            else:
                continue
            if any(part is value for part in held):
                return f"a {type(holder).__name__} object"
        return None

    def is_live(self, place: Place) -> bool:
        """False for a local variable that will not be read again."""
        owner, key = place.owner, place.key
        frame = self._frames.get(id(owner.target))
        if frame is None or not isinstance(owner, Cell | FrameVariables):
            return True
        name = owner.name if isinstance(owner, Cell) else key
        program = checks.program_of(frame)
        function = program.function_at(frame.f_code, frame.f_lineno) if program else None
        if program is None or function is None:
            return True
        if name in program.sites.scratch:
            return False
        if name not in function.bound or name in function.shared or function.introspects:
            return True
        line = _running_line(frame)
        flows = program.flows(function)
        around = [node for node in flows if hasattr(node, "lineno") and spans(node, line)]
        if not around:
            return True
        start = max(node.lineno for node in around)  # Several may start there: `a = 1; b = 2`.
        return any(
            name in flows[node].after or hasattr(node, "body") and name in flows[node].before
            for node in around
            if node.lineno == start
        )


def _running_line(origin: FrameType) -> int:
    """The line that a function is on, in its innermost block if the runtime has taken it over."""
    taken_over = [frame for frame in state.frames if frame.origin is origin]
    blocks = [block for frame in taken_over for block in frame.running]
    for frame in stack.generated_frames():
        if frame is origin or blocks and frame.f_code is blocks[-1]:
            return frame.f_lineno
    return origin.f_lineno
