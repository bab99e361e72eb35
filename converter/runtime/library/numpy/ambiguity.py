"""Refuses `x += y` on an immutable array where the code seems to mean NumPy's.

The framework rebinds `x`. NumPy changes the array, which matters only if something else holds it.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

import gast

from converter.errors import Location, StagingError
from converter.python import stack
from converter.runtime.core import frames
from converter.runtime.core.holders import Holders
from converter.runtime.core.program import spans
from converter.runtime.core.session import state
from converter.runtime.values import aliases


class Update(NamedTuple):
    old: weakref.ref[Any]
    name: str
    symbol: str
    where: Location | None


@dataclass
class _Trace:
    has_called_numpy: bool = False
    #: The updates made before that.
    updates: list[Update] = field(default_factory=list)


def _trace() -> _Trace:
    return state.session.table(_Trace, _Trace)


def note_numpy_call() -> None:
    """NumPy is being called on traced values."""
    trace = _trace()
    if not trace.has_called_numpy:
        trace.has_called_numpy = True
        if trace.updates:
            holders = Holders(state.session.backends)
            for update in trace.updates:
                _require_no_holder(holders, update, own=0)


def note_update(array: Any, symbol: str, operation_name: str) -> None:
    """`array` is the left operand of an operator in place."""
    frame = next(stack.generated_frames(), None)
    target = frame and _target_in(frame, operation_name)
    if target is None:
        return
    name, is_read_later = target
    update = Update(weakref.ref(array), name, symbol, Location.current())
    if is_read_later and not _trace().has_called_numpy:
        _trace().updates.append(update)
    else:
        _require_no_holder(Holders(state.session.backends), update, own=int(is_read_later))


def _target_in(frame: FrameType, operation_name: str) -> tuple[str, bool] | None:
    """The variable that the running statement updates, and whether it may be read afterwards."""
    program, line = frames.program_of(frame), frame.f_lineno
    function = program.function_at(frame.f_code, line) if program else None
    if program is None or function is None:
        return None
    for node, flow in program.flows(function).items():
        if type(node) is gast.Assign and spans(node, line) and type(node.value) is gast.Call:
            if getattr(node.value.func, "attr", None) == operation_name:
                name = node.targets[0].id
                is_private = name in function.bound and name not in function.shared
                return name, name in flow.after or not is_private or function.introspects
    return None


def _require_no_holder(holders: Holders, update: Update, own: int) -> None:
    """`own` is 1 if the updated variable is still among the holders."""
    old = update.old()
    places = [
        place
        for place, value in (holders.all() if old is not None else ())
        if aliases.shares_memory(value, old) and holders.is_live(place)
    ]
    if len(places) > own:
        labels = [holders.walk.label(place) for place in places]
        other = next((f"`{label}`" for label in labels if label != update.name), "its caller")
        raise StagingError(
            f"In NumPy `{update.name} {update.symbol} ...` changes the array, and {other} sees "
            "that. On the framework's arrays it only rebinds the name. If this is NumPy code, "
            f"convert it with `numpy=True`. Otherwise write `{update.name} = {update.name} "
            f"{update.symbol[:-1]} ...`.",
            update.where,
        )
