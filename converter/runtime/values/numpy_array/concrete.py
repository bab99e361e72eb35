"""Real NumPy arrays that get a staged write.

The array itself is left as it is. A buffer stands for its memory for the rest of the trace, so
every view of that memory follows.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core.session import state
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.buffer import READ_ONLY, Buffer, Contents
from converter.runtime.values.numpy_array.framework import Framework, framework_of
from converter.runtime.values.numpy_array.layout import Layout
from converter.sizes.memory import memory_order
from converter.state import log

_NOT_PLAIN = (
    "This NumPy array is a view of memory that has another dtype, or gaps, so a staged write to "
    "that memory cannot be followed. Use a `.copy()` of it."
)
#: Each is called before a buffer begins to stand for a real array's memory.
BEFORE_LIFTING: list[Callable[[], None]] = []


class Lifted(Buffer):
    """The memory of a real array, whose contents are the array's until the first staged write."""

    def __init__(self, framework: Framework, owner: NDArray[Any]) -> None:
        self.owner, self.memory = owner, np.asarray(owner).transpose(memory_order(owner.strides))
        super().__init__(Contents(framework, None, True, memory=self.memory))
        self.run, self.has_base = log.run_that_made(owner), owner.base is not None
        log.made_like(self.cell, owner)
        #: For each real view of the memory, by id: the view, and what stands for it.
        self.stand_ins: dict[int, tuple[NDArray[Any], NumpyArray]] = {}
        self.first_write: Location | None = None

    @property
    def is_changed(self) -> bool:
        """Whether the real array's contents are no longer the program's."""
        return self.is_written or self.outdated is not None

    def set(self, contents: Contents) -> None:
        self.first_write = self.first_write or Location.current()
        super().set(contents)


def owner_of(array: NDArray[Any]) -> NDArray[Any]:
    """The array that all the views of this memory come from."""
    owner, base = array, array.base
    while base is not None:
        if isinstance(base, np.ndarray):
            owner = base
        base = getattr(base, "base", None)  # `as_strided` puts a helper object in between.
    return owner


def _buffers() -> dict[int, Lifted]:
    return state.session.table(Lifted, dict)


def buffer_of(array: NDArray[Any]) -> Lifted | None:
    buffers = _buffers()
    return buffers.get(id(owner_of(array))) if buffers else None


def current(array: NDArray[Any]) -> NumpyArray | NDArray[Any]:
    """What stands for the array if it has had a staged write, or else the array."""
    if (stand_in := state.session.lent.get(id(array))) is not None:
        return cast(NumpyArray, stand_in)
    buffer = buffer_of(array)
    return array if buffer is None or not buffer.is_changed else _stand_in(buffer, array)


def lift(framework: Framework, array: NDArray[Any]) -> NumpyArray:
    """The staged array that stands for this one, to be written to."""
    if type(stand_in := state.session.lent.get(id(array))) is NumpyArray:
        return stand_in
    buffer = buffer_of(array)
    if buffer is None:
        framework.stored(array.dtype)
        if not _can_lift(array, owner := owner_of(array)):
            raise StagingError(_NOT_PLAIN)
        for prepare in BEFORE_LIFTING:
            prepare()
        buffer = _buffers()[id(owner)] = Lifted(framework, owner)
    return _stand_in(buffer, array)


def for_reading(framework: Framework, array: NDArray[Any]) -> NumpyArray:
    """As `lift`. An array that cannot be lifted is copied, and its views refuse writes."""
    if id(array) in state.session.lent or _can_lift(array, owner_of(array)):
        return lift(framework, array)
    copy = NumpyArray.holding(framework, framework.constant(array))
    copy.write_error = StagingError, _NOT_PLAIN
    return copy


def staged_on(backend: Backend, array: NDArray[Any]) -> NumpyArray | NDArray[Any]:
    """As `lift`, if that can be done."""
    framework = framework_of(backend)
    is_possible = id(array) in state.session.lent or _can_lift(array, owner_of(array))
    return lift(framework, array) if framework and is_possible else array


def _can_lift(array: NDArray[Any], owner: NDArray[Any]) -> bool:
    is_dense = owner.transpose(memory_order(owner.strides)).flags.c_contiguous
    return is_dense and _is_plain_view(array, owner)


def _is_plain_view(array: NDArray[Any], owner: NDArray[Any]) -> bool:
    return array.dtype == owner.dtype and not any(step % array.itemsize for step in array.strides)


def may_write(array: NDArray[Any]) -> bool:
    """Whether Python may write concrete values to the array now, as it would without a trace."""
    buffer = buffer_of(array)
    if buffer is not None and (buffer.is_changed or buffer.live_links() or buffer.ties):
        return False
    if id(array) in state.session.lent:
        return False
    block = log.block()
    log.note_unlogged()
    return block is None or not block.is_outer(owner_of(array))


def changed() -> list[Lifted]:
    return [buffer for buffer in _buffers().values() if buffer.is_changed]


def _made() -> weakref.WeakValueDictionary[int, NDArray[Any]]:
    return state.session.table(_made, weakref.WeakValueDictionary)


def note_made(owner: NDArray[Any]) -> None:
    _made()[id(owner)] = log.made(owner)


def is_made_in_call(owner: NDArray[Any]) -> bool:
    """False if it is older than the traced call, or if that is not known."""
    return id(owner) in _made() or log.is_new(owner)


def _stand_in(buffer: Lifted, array: NDArray[Any]) -> NumpyArray:
    known = buffer.stand_ins.get(id(array))
    if known is None or not buffer.is_written and known[1].shape != array.shape:
        base = None if array is buffer.owner else _stand_in(buffer, buffer.owner)
        known = buffer.stand_ins[id(array)] = array, _viewing(buffer, array, base)
    return known[1]


def _viewing(buffer: Lifted, array: NDArray[Any], base: NumpyArray | None) -> NumpyArray:
    if not _is_plain_view(array, buffer.owner):
        raise StagingError(_NOT_PLAIN)
    stand_in = NumpyArray(buffer, Layout.of(array, buffer.memory), base)
    stand_in.run = buffer.run
    if not array.flags.writeable:
        stand_in.write_error = ValueError, READ_ONLY
    return stand_in
