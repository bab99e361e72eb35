"""The arrays that hold one field of every item. Constants stay in NumPy until they are used."""

from __future__ import annotations

import dataclasses
import math
import operator
import sys
from collections.abc import Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import StagingError
from converter.python import memory
from converter.runtime.core.capacity import TooLarge
from converter.runtime.core.session import state
from converter.sizes import dims

Shape = tuple[Any, ...]
#: A larger array is made by the program, so that the program does not have to contain it.
_MOST_ON_HOST = 256


def with_lead(kind: ArrayType, lead: Shape) -> ArrayType:
    """The type of an array of such items."""
    if not lead:
        return kind
    return dataclasses.replace(kind, shape=(*lead, *(kind.shape or ())), weak=False)


def _numpy() -> Any:
    return sys.modules.get("numpy")


def is_on_host(value: Any) -> bool:
    numpy = _numpy()
    return numpy is not None and isinstance(value, (int, float, complex, numpy.ndarray))


def _is_small(shape: Shape) -> bool:
    return all(type(size) is int for size in shape) and math.prod(shape) <= _MOST_ON_HOST


def filled(backend: Backend, value: Any, kind: ArrayType, lead: Shape) -> Any:
    whole = with_lead(kind, lead)
    is_numeric = kind.dtype.startswith(("bool", "int", "uint", "float", "complex"))
    if _numpy() and whole.shape is not None and _is_small(whole.shape) and is_numeric:
        return _numpy().full(whole.shape, value)
    require_memory([kind], lead)
    return backend.cast(value, whole)


def converted(backend: Backend, column: Any, kind: ArrayType, lead: Shape) -> Any:
    return column if is_on_host(column) else backend.cast(column, with_lead(kind, lead))


def staged(backend: Backend, column: Any, kind: ArrayType, lead: Shape) -> Any:
    """`column` as the back end's own array."""
    if is_on_host(column) and kind.dtype.startswith("int") and _numpy().size(column):
        limits = _numpy().iinfo(kind.dtype)
        if not limits.min <= _numpy().min(column) <= _numpy().max(column) <= limits.max:
            raise StagingError(f"This container holds an int that does not fit in {kind.dtype}.")
    return backend.cast(column, with_lead(kind, lead))


def stacked(backend: Backend, parts: Sequence[Any], kind: ArrayType, lead: Shape) -> Any:
    """Columns of one type, side by side along a new axis after `lead`."""
    if not parts:
        return filled(backend, False, kind, (*lead, 0))
    if all(map(is_on_host, parts)):
        return _numpy().stack(parts, len(lead)) if lead else _numpy().array(parts)
    if not lead:
        strong = dataclasses.replace(kind, weak=False)
        return backend.holding(
            backend.stack([staged(backend, x, strong, ()) for x in parts]), parts
        )
    whole = backend.cast(False, with_lead(kind, (*lead, len(parts))))
    for at, part in enumerate(parts):
        index = *[slice(None)] * len(lead), at
        whole = backend.set_item(whole, index, staged(backend, part, kind, lead))
    return backend.holding(whole, parts)


def in_use(backend: Backend, column: Any, count: Any) -> Any:
    """The same column, whose rows past `count` need not be computed or copied."""
    padding = backend.padding()
    if padding is None or is_on_host(column) or type(column.shape[0]) is int:
        return column
    return padding.trimmed(column, count)


def resized(
    backend: Backend,
    column: Any,
    kind: ArrayType,
    lead: Shape,
    old: int,
    new: int,
    used: Any = None,
) -> Any:
    """With `new` rows in place of `old`, along the axis after `lead`. Only those `used` matter."""
    kept = (*[slice(None)] * len(lead), slice(0, min(old, new)))
    if new <= old:
        read = operator.getitem if is_on_host(column) else backend.get_item
        return column if new == old else read(column, kept)
    blank = filled(backend, False, kind, (*lead, new))
    if used is not None:
        blank, column = in_use(backend, blank, 0), in_use(backend, column, used)
    if not old:
        return blank
    if is_on_host(column) and is_on_host(blank):
        blank = blank.astype(column.dtype)
        blank[kept] = column
        return blank
    whole = staged(backend, blank, kind, (*lead, new))
    whole = backend.set_item(whole, kept, staged(backend, column, kind, (*lead, old)))
    return backend.holding(whole, [column])


def require_memory(kinds: Sequence[ArrayType], lead: Shape) -> None:
    def size(kind: ArrayType) -> int:
        bits = "".join(filter(str.isdigit, kind.dtype.partition("_")[0]))
        sizes = [n for n in with_lead(kind, lead).shape or () if type(n) is int]
        return math.prod(sizes) * max(int(bits or 8) // 8, 1)

    needed = sum(map(size, kinds))
    if needed > (most := min(memory.total(), state.session.most_bytes)):
        count = " x ".join(f"{dims.example(size):,}" for size in lead)
        raise TooLarge(
            f"Room for {count} items takes {needed / 2**30:,.0f} GiB, "
            f"and this machine has {most / 2**30:,.0f} GiB. Pass a smaller `capacity=`."
        )


def ranks(backend: Backend, size: int) -> Any:
    if backend.padding() is not None:
        return backend.apply("arange", size)
    return staged(backend, _numpy().arange(size), backend.type_of(0), (size,))
