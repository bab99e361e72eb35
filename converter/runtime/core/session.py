"""What one thread is in the middle of, and what it has learnt during one traced call."""

from __future__ import annotations

import contextlib
import math
import sys
import threading
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Protocol, TypeVar, cast

from converter.backends.registry import Backends
from converter.errors import Location
from converter.options import DEFAULT, Options
from converter.runtime.core.number_arguments import NumberArguments
from converter.sizes.regions import Region

T = TypeVar("T")


@dataclass
class Sketch:
    """A trace of a loop's body that only shows what it changes. `looping/carry.py` has more."""

    #: How many levels of the loops inside were traced once, though they needed more.
    depth: int = 0


@dataclass(eq=False)
class Session:
    """One outermost traced call of a converted function. It ends with all that it holds."""

    backends: Backends
    options: Options
    #: The frame of the staging form that began it, if one did.
    entry: FrameType | None = None
    #: The line of a check that `function` makes once the user's code has returned.
    where: Location | None = None
    stdout: object = field(default_factory=lambda: sys.stdout)
    #: The capacity that `function` is trying, where the options give none.
    capacity: int | None = None
    #: The most memory that it lets one container take.
    most_bytes: float = math.inf
    #: The depth at which it takes a recursion of tail calls to be endless.
    most_tail_calls: int | None = None
    #: Gives what stands for that capacity in the trace.
    room: Callable[[int], Any] = int
    #: The only lines at which that capacity may serve as the size of a new array. None is all.
    growing_sizes: frozenset[Location | None] | None = None
    #: `function` has `framework=`, so the code was written for NumPy's arrays and Python's numbers.
    is_hosted: bool = False
    #: The numbers that `function` has traced, though it knows their values.
    number_arguments: NumberArguments | None = None
    #: By position: what the NumPy inputs of a `function` now hold, if they have been written.
    written_inputs: Callable[[], dict[int, Any]] = dict
    #: A failed check would end the program short of a `finally` suite, an `__exit__`, or the
    #: copying back of one of Numba's objects.
    has_cleanup: bool = False
    #: The sizes that this trace serves, if there are many.
    region: Region | None = None
    #: The lines at which `function` has seen the first guess of a type fail.
    reversed_guesses: frozenset[Location] = frozenset()
    #: Gives what a staged `print` writes to in place of its file.
    outlet: Callable[[Any], Any] = lambda file: file
    #: A `Staged` value has been made, so objects that leave converted code may hold one.
    has_staged: bool = False
    #: A value has been widened. By id, the forms that values do not have on this path.
    has_widened: bool = False
    excluded_forms: frozenset[tuple[int, object]] = frozenset()
    #: Called when the call has returned without an error.
    on_exit: list[Callable[[], None]] = field(default_factory=list)
    #: By the id of a dict that has a key on some paths only: gives what stands for it.
    stand_ins: dict[int, Callable[[], Any]] = field(default_factory=dict)
    #: By the id of a real value that `function` has made an input where it lies: its stand-in.
    lent: dict[int, Any] = field(default_factory=dict)
    #: By id: the random generators that the call has made.
    new_generators: dict[int, Any] = field(default_factory=dict)
    #: The subclasses of `ndarray` that have an instance with traced items.
    array_classes: set[type] = field(default_factory=set)
    #: Why a variable was left unbound, should anything read it.
    unbound: dict[str, tuple[str, Location]] = field(default_factory=dict)
    #: For each native `for` that a traced jump could leave: its iterable and its iterator.
    iterators: dict[object, tuple[Any, Any]] = field(default_factory=dict)
    #: The sites of the blocks that are being traced, outermost first.
    active_sites: list[object] = field(default_factory=list)
    #: The sites of the loops that have been staged.
    staged_loops: set[object] = field(default_factory=set)
    #: How many staged loops are being traced, and how many of those could be unrolled instead.
    loop_depth: int = 0
    could_unroll: int = 0
    loops_emitted: int = 0
    branches_emitted: int = 0
    sketch: Sketch | None = None
    #: Numba's rules hold: an int wraps, and `math` gives NaN. `library/numba` has the rest.
    is_numba: bool = False
    #: By id: each container whose contents have declared types, with its `Declaration`.
    declared: dict[int, tuple[Any, Any]] = field(default_factory=dict)
    #: Python has run the operation that is being staged for every iteration, and met no error.
    is_proved: bool = False
    #: The operands of an operation whose result goes only to `%` or `&`.
    may_wrap: tuple[object, ...] = ()
    #: How many loops over Python values are being rolled.
    rolling: int = 0
    #: Measures of the work so far: iterations of loops over Python values, and traced operations.
    iterations: int = 0
    traced_operations: int = 0
    #: How often a container of traced size has been changed.
    container_writes: int = 0
    #: An array that has missed a write to such a container's item may be read all the same.
    reads_outdated: bool = False
    _tables: dict[Hashable, Any] = field(default_factory=dict)

    @contextlib.contextmanager
    def setting(self, name: str, value: object) -> Iterator[None]:
        before = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, before)

    def table(self, key: Hashable, make: Callable[[], T]) -> T:
        """What one part of the runtime keeps for this call. Outside a call nothing is kept."""
        if key not in self._tables:
            if self is _NO_CALL:
                return make()
            self._tables[key] = make()
        return cast(T, self._tables[key])


_NO_CALL = Session(Backends(), DEFAULT)


class Reads(Protocol):
    """Told of what the staging form reads, just before it does."""

    def attribute(self, owner: Any, name: str) -> None: ...

    def function(self, converted: Any) -> None: ...

    def draws(self, generator: Any, root: tuple[str, Callable[[], Any]] | None = None) -> None: ...

    def unconverted(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None: ...

    def is_outer(self, value: Any) -> bool: ...


class State(threading.local):
    def __init__(self) -> None:
        self.session = _NO_CALL
        #: How many converted functions are running in the session. 0 outside one.
        self.scope_depth = 0
        #: The frames of the plain form that are waiting for their staging form.
        self.handing_over: list[FrameType] = []
        #: Each `Frame` that has taken over a native one, outermost first.
        self.frames: list[Any] = []
        #: Values on their way from one call of generated code to the next.
        self.values: list[Any] = []
        #: A comprehension has made a masked element, so a new list may hold one.
        self.has_masked = False
        #: Temporaries of code in which Python allows no walrus.
        self.held: dict[str, Any] = {}
        #: Tells the `else` of a native `for` that the runtime has run it.
        self.loop_was_staged = False
        #: Told of each staged construct and each callee, for `explain`.
        self.observer: Callable[..., None] | None = None
        self.reads: Reads | None = None
        #: `function` is tracing, so Python that runs now will not run on later calls.
        self.is_compiling = False

    @contextlib.contextmanager
    def observed_by(self, observer: Callable[..., None] | None) -> Iterator[None]:
        """None is for code that the runtime runs for its own information."""
        outer, self.observer = self.observer, observer
        try:
            yield
        finally:
            self.observer = outer

    def end_session(self) -> None:
        self.session, self.has_masked = _NO_CALL, False


state = State()


def observe(event: str, subject: Any, **details: Any) -> None:
    if state.observer is not None:
        state.observer(event, subject, **details)
