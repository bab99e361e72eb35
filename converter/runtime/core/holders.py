"""Finds every place, in any converted function that is running, that leads to an object."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from types import CellType, FrameType, FunctionType, GeneratorType, MethodType
from typing import Any

import gast

from converter.backends.registry import Backends
from converter.pyct.liveness import Flow
from converter.python import operands, stack
from converter.runtime.core import frames
from converter.runtime.core.program import spans
from converter.runtime.core.session import state
from converter.state import log
from converter.state.places import Cell, FrameVariables, Place, Variables
from converter.state.walk import Walk


class Holders:
    def __init__(
        self, backends: Backends, of_arrays: bool = True, depth: int | None = None
    ) -> None:
        """`of_arrays`: only a framework's arrays and iterators are sought, which is quicker."""
        self.walk = Walk(
            backends, depth, depth is None, seeks_holders=True, skips_plain_data=of_arrays
        )
        #: By the id of each owner of variables.
        self._frames: dict[int, FrameType] = {}
        for frame, owners in frames.variables_on_stack():
            self._frames.update({id(owner.target): frame for owner in owners})
            self.walk.add(owners)
            self.walk.add_globals(frame.f_globals, frame.f_code.co_names)
        self.walk.add(_pending())

    def all(self) -> Iterator[tuple[Place, Any]]:
        """Each place with its value, and again with each thing in a tuple that it holds."""
        for place, value in self.walk.places():
            pending = [value]
            while pending:
                yield place, (value := pending.pop())
                if isinstance(value, tuple):
                    pending += value

    def hiding(self, value: Any) -> str | None:
        """What holds `value` where it cannot be replaced, in words."""
        for holder in self.walk.objects.values():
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
        program = frames.program_of(frame)
        function = program.function_at(frame.f_code, frame.f_lineno) if program else None
        if program is None or function is None:
            return True
        if name in program.ctx.namer.generated:
            return False
        if name not in function.bound or name in function.shared or function.introspects:
            return True
        if name in program.misjudged(function):
            return True
        running, flows = frames.innermost_of(frame), program.flows(function)
        line = running.f_lineno
        around = [node for node in flows if hasattr(node, "lineno") and spans(node, line)]
        if not around:
            return True
        start = max(node.lineno for node in around)  # Several may start there: `a = 1; b = 2`.
        return any(
            _is_read_later(name, node, flows[node], running)
            for node in around
            if node.lineno == start
        )


def _is_read_later(name: str, statement: gast.AST, flow: Flow, frame: FrameType) -> bool:
    """`frame` is in the middle of `statement`."""
    if name in flow.after or name in flow.targets.on_raise:
        return True
    if name not in flow.before or hasattr(statement, "body"):
        return name in flow.before
    code, offset = frame.f_code, frame.f_lasti
    last = getattr(statement, "end_lineno", None) or statement.lineno
    lines = range(statement.lineno, last + 1)
    return name in operands.waiting(code, offset) | operands.ahead(code, offset, lines)


@contextlib.contextmanager
def pending(value: Any, name: str) -> Iterator[CellType]:
    """A holder for a value that no variable has, and that item writes must reach meanwhile."""
    cell, cells = log.made(CellType(value)), _pending()
    cells.append(Cell(cell, name))
    try:
        yield cell
    finally:
        cells.pop()


def _pending() -> list[Cell]:
    return state.session.table(_pending, list)


def name_of(backends: Backends, place: Place) -> str:
    """How the user would write `place`. It searches, so it is for messages only."""
    if isinstance(place.owner, Variables):
        return short_name_of(place)
    walk = Holders(backends, of_arrays=False).walk
    if place.owner.identity in walk.entries:
        return walk.label(place)
    return place.owner.label(name_of_object(backends, place.owner.target), place.key)


def short_name_of(place: Place) -> str:
    return place.owner.label(type(place.owner.target).__name__, place.key)


def near_name_of(backends: Backends, value: Any, depth: int | None) -> str | None:
    """A name that is at most `depth` steps from a variable."""
    holders = Holders(backends, of_arrays=False, depth=depth)
    return next((holders.walk.label(at) for at, held in holders.all() if held is value), None)


def name_of_object(backends: Backends, value: Any) -> str:
    module = type(value).__module__.lstrip("_").partition(".")[0]
    nameless = f"a {type(value).__name__}" if module == "builtins" else module
    return near_name_of(backends, value, None) or nameless


def note_new_frames() -> None:
    """Tell the log which frames have begun inside a block, so that their variables are its own."""
    blocks = log.journals()[1:]
    for frame in stack.frames_from(sys._getframe(1)):
        while blocks and frame is blocks[-1].origin:
            blocks.pop()
        if not blocks:
            break
        log.made(frame, within=blocks[-1])
