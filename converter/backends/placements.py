"""What a back end tells `explain` about the machine code of a program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

#: A file, and a line in it.
Line = tuple[str, int]
Runner = Literal["kernel", "XLA", "GPU plan"]


class Placement(NamedTuple):
    """Where a loop or an operation runs."""

    #: The stack at which it was traced, innermost first.
    stack: tuple[Line, ...]
    is_loop: bool
    runner: Runner
    words: str
    #: The stack of what keeps a loop out of a kernel.
    cause: tuple[Line, ...] = ()


class Listing(NamedTuple):
    llvm: str
    assemble: Callable[[str], str]
