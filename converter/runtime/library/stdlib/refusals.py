"""Refuses an effect that would happen once while tracing, and not when the program runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from converter.errors import StagingError
from converter.runtime.core.session import state
from converter.runtime.library.stdlib import output
from converter.state import effects, log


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
    if not effects.changes_unseen(receiver, method, args):
        return
    changed = effects.whole_of(receiver)
    if block := log.block():
        is_older = block.is_outer(changed)
    else:
        is_older = state.reads is not None and state.reads.is_outer(changed)
    if is_older:
        refuse(f"{type(receiver).__name__}.{method}", "changes state that a program cannot hold")
