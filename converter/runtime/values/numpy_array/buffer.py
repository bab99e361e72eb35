"""The memory that an array and its views share."""

from __future__ import annotations

import enum
import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converter.backends.numpy_layer import Tensor
from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.core import checks, conditions
from converter.runtime.core.session import state
from converter.runtime.values import aliases
from converter.runtime.values.growing import ties
from converter.runtime.values.kinds import Staged
from converter.runtime.values.numpy_array import access
from converter.runtime.values.numpy_array.framework import Framework, is_static
from converter.runtime.values.numpy_array.layout import Layout
from converter.state import log

_serials = itertools.count()
_OUT_OF_DATE = (
    "This reads an array that, depending on a traced value, shares memory with another that has "
    "been written since. The two are different views, so that write cannot be followed. Assign a "
    "`.copy()` where a staged branch or loop chooses the array."
)
READ_ONLY = "assignment destination is read-only"
_LENDER_HAS_CHANGED = (
    "This NumPy array is a view of one of the framework's arrays, which has been written to "
    "since. It would not see that. Make the view after the write, or a copy: `np.array(x)`."
)


class Doubt(enum.IntEnum):
    """What differs between traced paths, of the way in which an array lies in memory."""

    NONE = 0
    GAPS = 1
    ORDER = 2


class Contents(Staged):
    """What a buffer holds between two writes."""

    is_sealed = True

    def __init__(
        self,
        framework: Framework,
        value: Tensor,
        is_direct: bool = False,
        is_stale: Any = False,
        memory: NDArray[Any] | None = None,
    ) -> None:
        self.framework, self.backend, self._value = framework, framework.backend, value
        #: See `access.written`.
        self.is_direct = is_direct
        #: Whether it has missed a write to memory that it shares: a bool, or a traced one.
        self.is_stale = is_stale
        #: The real array whose contents these still are, in place of a value.
        self.memory = memory

    @property
    def value(self) -> Tensor:
        if self.memory is None:
            return self._value
        return self.framework.constant(self.memory, is_scratch=True)

    def fields(self) -> Iterable[Any]:
        return self._value, self.is_stale


class Cell:
    """The part of a buffer that the log holds, so that the log keeps no buffer alive."""

    def __init__(self, contents: Contents) -> None:
        self.contents = contents


class Buffer:
    """Holds one of the framework's arrays, and replaces it on each write.

    A layout counts items in that array's row-major order. None stands for the whole array, and is
    the only layout that a buffer of traced size has.
    """

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]
    doubt = Doubt.NONE
    #: For the caller's array: along which axes its items are apart in memory.
    gaps: tuple[bool, ...] = ()
    #: For a chosen array: on which paths it cannot be written.
    is_read_only: Any = False
    #: The code has been told that it shares no memory with another buffer.
    is_compared = False
    #: Whether the array that it stands for is a view. None if that depends on a traced path.
    has_base: bool | None = False
    #: The code has asked that, so the trace serves only inputs with the same answer.
    is_base_read = False
    _outdated: str | None = None
    #: For a copy that stands for a view: why it is out of date, once the other memory has changed.
    missed_write: Callable[[], str | None] | None = None
    #: What to say of a read on a path where it `is_stale`.
    why_stale = _OUT_OF_DATE

    def __init__(self, contents: Contents) -> None:
        self.framework = framework = contents.framework
        self.first, self.cell = contents, Cell(contents)
        self.links: list[Link] = []
        self.ties: list[ties.Tie] = []
        self.serial, self.run = next(_serials), log.current_run()
        if contents.memory is None:
            self.shape = framework.shape_of(contents.value)
            self.dtype = framework.dtype_of(contents.value)
            log.made(self.cell)
        else:
            self.shape, self.dtype = contents.memory.shape, framework.stored(contents.memory.dtype)

    @property
    def root(self) -> Buffer:
        return self

    @property
    def whole(self) -> Layout | None:
        return Layout.dense(self.shape) if is_static(self.shape) else None

    def overlap(self, first: Layout, second: Layout) -> bool:
        """Whether two views with no traced index share an item."""
        memory = self.model()
        return bool(np.shares_memory(first.model(memory), second.model(memory)))

    def model(self) -> NDArray[np.uint8]:
        """A byte for each item. The system gives it no pages, since nothing touches it."""
        return np.empty(int(np.prod(self.shape)), np.uint8)

    @property
    def is_written(self) -> bool:
        return self.cell.contents is not self.first

    @property
    def outdated(self) -> str | None:
        """Why it must not be read any more, on any path."""
        return (self.missed_write() if self.missed_write else None) or self._outdated

    def outdate(self, reason: str) -> None:
        for buffer in self, *(other for _, other in self.live_links()):
            buffer._outdated = reason

    def borrow_from(self, backend: Backend, array: Any) -> None:
        """It is a view of one of the framework's arrays."""
        memory = aliases.buffers_of(array) if aliases.is_tracked(backend, array) else ()

        def writes() -> object:
            return sum(each.writes for each in memory), backend.last_write(array)

        before = writes()
        self.missed_write = lambda: _LENDER_HAS_CHANGED if writes() != before else None

    def inherit(self, sources: list[Buffer]) -> None:
        """It is one of these, depending on the path."""
        ties.inherit(self, sources)
        self._outdated = next(filter(None, (source.outdated for source in sources)), None)

    def miss_writes_with(self, sources: list[Buffer]) -> None:
        """It is one of these, and no link tells it of a write to what they stand for a view of."""
        if tests := [source.missed_write for source in sources if source.missed_write]:
            self.missed_write = lambda: next(filter(None, (test() for test in tests)), None)

    @property
    def value(self) -> Tensor:
        if reason := self.outdated:
            ties.refuse_outdated(reason)
        self.require_fresh(self.why_stale)
        contents = self.cell.contents
        return (
            contents.value if contents.memory is None else self.framework.constant(contents.memory)
        )

    def require_fresh(self, reason: str) -> None:
        if (is_stale := self.cell.contents.is_stale) is not False:
            if is_stale is True or not state.session.options.checks:
                raise StagingError(reason)
            checks.require(self.framework.backend, is_stale, RuntimeError(reason))

    def stand_for_view_of(self, root: Buffer) -> None:
        """A write to it makes `root` and what shares that memory stale, and the other way round."""
        sharing = [(own.is_shared, other) for own, other in root.live_links()]
        for own, whole in root.live_links():
            if own.relation == "part":  # Two windows of one buffer have no link of their own.
                sharing += [
                    (conditions.both(self.framework.backend, own.is_shared, onward.is_shared), part)
                    for onward, part in whole.live_links()
                    if onward.relation == "whole" and part is not root
                ]
        for is_shared, other in *sharing, (True, root):
            is_empty = any(type(size) is int and not size for size in other.shape)
            if other is not self and not is_empty:
                link(self, other, is_shared, "unknown", None)

    def read(self, layout: Layout | None) -> Tensor:
        return self.value if layout is None else access.read(self.framework, self.value, layout)

    def write(self, layout: Layout | None, value: Tensor) -> None:
        """`value` has the layout's shape and the buffer's dtype."""
        checks.require(self.framework.backend, self.is_read_only, ValueError(READ_ONLY))
        self._share(layout, value)

    def follow(self, test: Any, other: Buffer) -> None:
        """Take the contents of `other` on the paths where `test` holds."""
        value = _chosen(test, self, None, other.cell.contents.value)
        self._share(None, value)

    def _share(self, layout: Layout | None, value: Tensor) -> None:
        self.store(layout, value)
        if self.links:
            _pass_on(self, layout, value)

    def store(self, layout: Layout | None, value: Tensor) -> None:
        """A write that linked buffers do not see."""
        old, is_direct = self.cell.contents, False
        if layout is not None:
            if not layout.size:
                return
            value, is_direct = access.written(
                self.framework, old.value, layout, value, old.is_direct
            )
        self.set(Contents(self.framework, value, is_direct, old.is_stale))
        if self.ties:
            ties.after_write(self)

    def set(self, contents: Contents) -> None:
        log.will_set(self.cell, "contents")
        self.cell.contents = contents

    def live_links(self) -> list[tuple[Link, Buffer]]:
        """Each link to a buffer that the program can still reach, with that buffer."""
        pairs = [(link, link.other()) for link in self.links]
        live = [(link, other) for link, other in pairs if other and log.is_running(other.run)]
        if log.is_running(self.run):
            self.links = [link for link, _ in live]
        return live


#: How NumPy takes a view: a function, and its arguments after the array, which may be traced.
Taken = tuple[Callable[..., Any], tuple[Any, ...]]


class Derived(Buffer):
    """A view that no layout describes: `z.real`, or a slice of traced length."""

    def __init__(
        self,
        source: Buffer,
        layout: Layout | None,
        get: Callable[[Tensor], Tensor],
        put: Callable[[Tensor, Tensor], Tensor],
        taken: Taken,
    ) -> None:
        """`put(whole, part)` gives the whole with a new part."""
        super().__init__(Contents(source.framework, get(source.read(layout))))
        self.source, self.window, self.taken = source, layout, taken
        self._get, self._put = get, put
        self._version, self._latest = self.root.cell.contents, self.first.value

    @property
    def root(self) -> Buffer:
        return self.source.root

    @property
    def value(self) -> Tensor:
        is_current = self._version is self.root.cell.contents and not self.root.outdated
        if is_current and self._version.memory is None:
            return self._latest
        value = self._get(self.source.read(self.window))
        if self.run is log.current_run():  # A value from an inner block would outlive it.
            self._version, self._latest = self.root.cell.contents, value
        return value

    def value_given(self, contents: Contents) -> Tensor | None:
        """What it holds while its root has these contents, if that has been worked out."""
        return self._latest if contents is self._version else None

    def store(self, layout: Layout | None, value: Tensor) -> None:
        if layout is not None and layout.size:
            value = access.written(self.framework, self.value, layout, value, False)[0]
        if layout is None or layout.size:
            self.source.write(self.window, self._put(self.source.read(self.window), value))


#: "same": item for item. "part": this buffer is a window of the other. "whole": the other way
#: around. "unknown": they overlap in a way that is not followed.
Relation = Literal["same", "part", "whole", "unknown"]
_OPPOSITE: dict[Relation, Relation] = {"part": "whole", "whole": "part"}


class Link(NamedTuple):
    """Two buffers that are the same memory on some traced paths.

    After `x = a if test else b`, `x` has a buffer of its own, which is linked to those of `a` and
    `b`. A write to either end is repeated at the other where `is_shared` holds.
    """

    other: weakref.ref[Buffer]
    is_shared: Any
    relation: Relation
    window: Layout | None
    #: Where this buffer lies in the other, if the relation is unknown. See `addresses`.
    address: tuple[Any, ...] | None = None


def link(
    buffer: Buffer,
    other: Buffer,
    is_shared: Any,
    relation: Relation,
    window: Layout | None,
    address: tuple[Any, ...] | None = None,
) -> None:
    buffer.links.append(Link(weakref.ref(other), is_shared, relation, window, address))
    other.links.append(
        Link(weakref.ref(buffer), is_shared, _OPPOSITE.get(relation, relation), window)
    )


def _pass_on(source: Buffer, layout: Layout | None, value: Tensor) -> None:
    backend = source.framework.backend
    for link, other in source.live_links():
        if link.relation == "same":
            _store_if(link.is_shared, other, layout, value)
        elif link.relation == "whole":
            _store_if(link.is_shared, other, None, source.read(link.window))
        elif link.relation == "part":
            _store_if(link.is_shared, other, link.window, source.value)
            for onward, part in other.live_links():
                if onward.relation == "whole" and part is not source:
                    both = conditions.both(backend, link.is_shared, onward.is_shared)
                    _store_if(both, part, None, other.read(onward.window))
        else:
            old = other.cell.contents
            is_stale = conditions.either(backend, old.is_stale, link.is_shared)
            other.set(Contents(other.framework, old.value, old.is_direct, is_stale))


def _store_if(test: Any, buffer: Buffer, layout: Layout | None, value: Tensor) -> None:
    buffer.store(layout, _chosen(test, buffer, layout, value))


def _chosen(test: Any, buffer: Buffer, layout: Layout | None, value: Tensor) -> Tensor:
    framework = buffer.framework
    value = framework.astype(value, buffer.dtype)
    if layout is None and is_static(buffer.shape):
        value = framework.reshape(value, buffer.shape)
    if test is not True:
        old = buffer.cell.contents.value
        old = old if layout is None else access.read(framework, old, layout)
        value = framework.call("where", framework.layer.imported(test), value, old)
    return value
