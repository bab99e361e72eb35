"""Chooses between our tape and dynamo's own trace of the function as it was written.

Where nothing needs staging, dynamo's trace gives the graph and the guards that PyTorch alone gives.
It is also worth a try where we have failed.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from converter.errors import StagingError
from converter.frameworks.torch.bridge import dynamo


class Route(enum.Enum):
    UNDECIDED = enum.auto()
    DYNAMO = enum.auto()
    TAPE = enum.auto()


@dataclass
class Choice:
    """For one function, in one compilation. It outlasts dynamo's restarts."""

    route: Route = Route.UNDECIDED
    #: Why the tape cannot be used.
    refusal: StagingError | None = None
    #: Modules' tables of hooks that were empty. Dynamo does not notice when those fill.
    empty_hooks: list[dict[int, Any]] = field(default_factory=list)


def choice_for(frame: dynamo.Frame) -> Choice:
    choices: dict[CodeType, Choice] = vars(frame.compilation).setdefault("converter_choices", {})
    return choices.setdefault(frame.code, Choice())


def trace_original(frame: dynamo.Frame, original: CodeType, choice: Choice) -> Any:
    """The variable for the call's result. If dynamo fails, it starts again without this route."""
    try:
        result = frame.inline(original)
    except dynamo.FAILURES:
        choice.route = Route.TAPE
        frame.restart()
    if tables := choice.empty_hooks:
        dynamo.guard_by(frame.pinned(tables), lambda _: not any(tables), "the set of callbacks")
    return result
