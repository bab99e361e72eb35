"""Refuses an effect that would happen once while tracing, and not when the program runs."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator, Sequence
from typing import Any

from converter.errors import StagingError
from converter.runtime.core.session import state
from converter.runtime.library.stdlib import output
from converter.state import effects, log

_UNSEEN = "changes state that a program cannot hold"
_OPENERS = frozenset("open fdopen connect cursor".split())


def refuse(name: str, action: str) -> None:
    """Raises, unless what `name` does now is what Python or the framework alone would do."""
    if output.is_conditional():
        when = "whether or not, and however often, the program reaches this line"
    elif output.stands_for_every_call():
        when = "and not on each call"
    else:
        return
    raise StagingError(
        f"`{name}` {action}. That would happen while the function is traced, {when}. Return the "
        "data and do this in the caller, or use the framework's callback."
    )


def require_no_unseen_change(receiver: Any, method: str, args: Sequence[object] = ()) -> None:
    """The log could neither undo nor repeat it, so the object must be as new as the change."""
    if effects.changes_unseen(receiver, method, args):
        is_refused = _is_older(effects.whole_of(receiver))
    else:
        is_refused = output.is_conditional() and _closes_callers(receiver, method)
    if is_refused:
        refuse(f"{type(receiver).__name__}.{method}", _UNSEEN)


def _is_older(value: object) -> bool:
    if block := log.block():
        return block.is_outer(value)
    return state.reads is not None and state.reads.is_outer(value)


def _closes_callers(receiver: Any, method: str) -> bool:
    """What the call has opened itself may close early: a later use of it fails while tracing."""
    if not effects.closes(receiver, method) or getattr(receiver, "closed", False) is True:
        return False
    is_logged = issubclass(type(receiver), io.StringIO | io.BytesIO) and method == "close"
    return not is_logged and _is_older(receiver) and id(receiver) not in _opened()


def note_opened(callee: Any, result: object) -> None:
    if effects.closes(result, "close"):
        if isinstance(callee, type) or effects.described(callee).name in _OPENERS:
            _opened().add(id(result))


def _opened() -> set[int]:
    """Only ids: an object counts as new if nothing holds it."""
    return state.session.table(_opened, set)


@contextlib.contextmanager
def keeping_positions(callee: effects.Callee, arguments: Sequence[Any]) -> Iterator[None]:
    """Around a call that may read from the files that it is handed, as `np.fromfile` does."""
    files = [x for x in arguments if effects.changes_unseen(x, "readinto") and _is_older(x)]
    positions = list(map(_position, files))
    if None in positions and callee.effect is effects.Effect.READS_FILE:
        refuse(callee.name, _UNSEEN)
    yield
    for file, position in zip(files, positions, strict=True):
        if position is not None and _position(file) != position:
            if not file.closed:
                file.seek(position)
            refuse(callee.name, _UNSEEN)


def _position(file: io.IOBase) -> int | None:
    try:
        return file.tell()
    except (OSError, ValueError):  # It is a pipe, is being iterated over, or is closed.
        return None
