"""What one thread is in the middle of."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from converter.errors import Location

if TYPE_CHECKING:
    from converter.runtime.core.frames import Frame
    from converter.state.walk import Snapshot


class Marker:
    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return self._name


#: The value of a variable, attribute or key that does not exist.
UNBOUND: Any = Marker("unbound")
#: Stands for a value that will never be read, so that anything will do.
UNNEEDED: Any = Marker("unneeded")


class State(threading.local):
    def __init__(self) -> None:
        self.scope_depth = 0
        self.frames: list[Frame] = []
        #: One for each block that is being traced, with the frame that it runs in.
        self.recordings: list[tuple[Snapshot, Frame]] = []
        self.active_sites: list[object] = []
        self.loop_depth = self.loops_emitted = 0
        #: How many of the loops being staged could be unrolled instead.
        self.could_unroll = 0
        #: Tells the `else` of a native `for` that the runtime has run it.
        self.loop_was_staged = False
        #: Temporaries of code in which Python allows no walrus.
        self.held: dict[str, Any] = {}
        #: Told of each staged construct and each callee, for `explain`.
        self.observer: Callable[..., None] | None = None
        #: `function` is tracing, so Python that runs now will not run on later calls.
        self.is_compiling = False
        self.forget()

    def forget(self) -> None:
        """Drop what was learnt during one outermost traced call."""
        self.conditions: list[Any] = []
        self.implications: dict[int, Any] = {}
        #: Why a variable was left unbound, should anything read it.
        self.unbound: dict[str, tuple[str, Location]] = {}
        self.iterators: dict[object, tuple[Any, Any]] = {}
        self.carried_types: dict[object, list[Any]] = {}
        self.staged_loops: set[object] = set()
        self.python_numbers: dict[int, Any] = {}
        #: Merged values, with the framework's variables that each may stand for.
        self.read_variables: dict[int, tuple[Any, list[Any]]] = {}
        #: An array of traced length exists, so calls into the framework may be given one.
        self.has_padded = False
        #: Traced values that stand in f-strings.
        self.printed: list[Any] = []
        self.copies: list[Any] = []
        self.stacks: dict[int, tuple[list[Any], Any]] = {}


state = State()


def observe(event: str, subject: Any, **details: Any) -> None:
    if state.observer is not None:
        state.observer(event, subject, **details)
