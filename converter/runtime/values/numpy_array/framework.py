"""A back end's NumPy layer, on arrays that may have a traced length."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from converter.backends.numpy_layer import NumpyLayer, Tensor
from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core import checks
from converter.runtime.core.session import state
from converter.runtime.values.growing import arrays as padded
from converter.runtime.values.numpy_array import narrow
from converter.sizes import dims

#: Larger constants are shared between their uses.
_SMALL = 64


def is_static(shape: Sequence[Any]) -> bool:
    """Whether no data decides it."""
    return all(map(dims.is_whole, shape))


def broadcast_shapes(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    axes = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    stretched = [[size for size in sizes if size != 1] or [1] for sizes in axes]
    if any(size != sizes[0] for sizes in stretched for size in sizes):
        return np.broadcast_shapes(*map(tuple, shapes))  # For its error.
    return tuple(sizes[0] for sizes in reversed(stretched))


class NoCounterpart(StagingError):
    """The layer lacks a function, or one of its options. The host may run that call."""


class Framework:
    def __init__(self, backend: Backend, layer: NumpyLayer) -> None:
        self.backend, self.layer = backend, layer

    def run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A function that is written for the framework's arrays."""
        return padded.call(function, *args, **kwargs)

    def imported(self, value: Any) -> Tensor:
        is_padded = isinstance(value, padded.Padded)
        return padded.operand(value) if is_padded else self.layer.imported(value)

    def owns(self, value: Any) -> bool:
        """Whether it is one of the framework's arrays or staged numbers."""
        return isinstance(value, padded.Padded) or self.backend.owns(type(value))

    def function(self, name: str) -> Callable[..., Any]:
        found = self.layer.function(name)
        if found is None:
            raise NoCounterpart(
                f"`{public_name(name)}` is given a traced value, and {self.backend.name} has no "
                f"counterpart of it. Write this step with other NumPy functions, or with "
                f"{self.backend.name}'s own."
            )
        return found

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        return self.run(self.function(name), *args, **kwargs)

    def stored(self, dtype: DTypeLike) -> np.dtype[Any]:
        dtype = np.dtype(dtype)
        if dtype.char not in "?bBhHiIlLqQefdFD" and dtype.name != "bfloat16":
            raise StagingError(
                f"A NumPy array of dtype {dtype} meets a traced value here, and "
                f"{self.backend.name} has no such dtype. Use bools, integers, floats or complex "
                "numbers, with one array for each field."
            )
        stored = self.layer.stored(dtype if dtype.isnative else dtype.newbyteorder())
        if stored.itemsize < dtype.itemsize:
            narrow.note(stored)
        return stored

    @property
    def is_narrow(self) -> bool:
        """Whether it has 32 bits where NumPy has 64."""
        return self.layer.stored(np.dtype(np.int64)).itemsize < 8

    def dtype_of(self, array: Tensor) -> np.dtype[Any]:
        return self.layer.dtype_of(array.values if isinstance(array, padded.Padded) else array)

    def shape_of(self, array: Tensor) -> tuple[Any, ...]:
        return array.shape if isinstance(array, padded.Padded) else self.layer.shape_of(array)

    def constant(
        self, value: Any, dtype: DTypeLike | None = None, is_scratch: bool = False
    ) -> Tensor:
        """A copy of a concrete value. A scratch array may hold the garbage of `np.empty`."""
        array = np.asarray(value, dtype)
        stored = self.stored(array.dtype)
        items = array.reshape(-1)
        if items.size > 1 and _is_uniform(items):
            item = self._narrowed(items[:1], stored, is_scratch)
            return self.layer.constant(np.broadcast_to(item, array.shape))
        copy = self._narrowed(array, stored, is_scratch)
        return self.layer.constant(shared_copy(value, copy))

    def _narrowed(
        self, array: NDArray[Any], dtype: np.dtype[Any], is_scratch: bool
    ) -> NDArray[Any]:
        if dtype.itemsize == array.itemsize:
            return array.astype(dtype, order="C")
        with np.errstate(all="ignore"):
            copy = array.astype(dtype, order="C")
        if dtype.kind in "iu":
            lost = copy != array
        elif array.ndim and not is_scratch:
            lost = np.isfinite(array) & ~np.isfinite(copy)
        else:
            return copy
        if lost.any():
            raise StagingError(
                f"A NumPy value of dtype {array.dtype} meets a traced value here. It holds "
                f"{array[lost].flat[0]}, which does not fit the {dtype} that {self.backend.name} "
                f"uses in its place. Turn on 64-bit types: {narrow.UPGRADE}"
            )
        return copy

    def astype(self, array: Tensor, dtype: DTypeLike) -> Tensor:
        stored, own = self.stored(dtype), self.dtype_of(array)
        if own == stored:
            return array
        result = self.run(self.layer.astype, array, stored)
        if narrow.is_checked(stored) and not np.can_cast(own, stored):
            if own.kind == "f":  # NumPy leaves the cast of an infinity undefined.
                size = self.call("absolute", self.astype(array, np.float32))
                limit = self.constant(np.iinfo(stored).max + 1, np.float32)
                failed = self.call("greater_equal", size, limit)
                failed = self.call("logical_and", failed, self.call("isfinite", size))
                self.require_fit(failed, "a cast", stored)
            elif own.kind in "iu" and np.dtype(dtype) != stored:
                signed = array if own.kind == "i" else result
                zero = self.constant(0, self.dtype_of(signed))
                self.require_fit(self.call("less", signed, zero), "a cast", stored)
        return result

    def reshape(self, array: Tensor, shape: Sequence[int]) -> Tensor:
        if self.has_shape(array, shape):
            return array
        own = self.shape_of(array)
        # JAX does not compare the two, and that is what ties a trace to the sizes that they need.
        if is_static((*own, *shape)) and math.prod(own) != math.prod(shape):
            raise ValueError(f"cannot reshape array of shape {own} into shape {tuple(shape)}")
        return self.run(self.layer.reshape, array, tuple(shape))

    def transpose(self, array: Tensor, axes: Sequence[int]) -> Tensor:
        if list(axes) == sorted(axes):
            return array
        return self.run(self.layer.transpose, array, tuple(axes))

    def broadcast_to(self, array: Tensor, shape: Sequence[Any]) -> Tensor:
        if self.has_shape(array, shape):
            return array
        if self.backend.padding() is not None:
            shape = [n if dims.is_whole(n) else padded.size(self.backend, n) for n in shape]
        return self.run(self.layer.broadcast_to, array, tuple(shape))

    def has_shape(self, array: Tensor, shape: Sequence[Any]) -> bool:
        own = self.shape_of(array)
        return len(own) == len(shape) and all(
            a is b or is_static((a, b)) and a == b for a, b in zip(own, shape, strict=True)
        )

    def require(self, failed: Tensor, error: Exception) -> None:
        """Raise `error` at run time if any item of `failed` is true."""
        if self.shape_of(failed) != ():
            failed = self.call("any", failed)
        checks.require(self.backend, self.layer.exported(failed), error)

    def require_fit(self, failed: Tensor, operation: str, dtype: np.dtype[Any]) -> None:
        """As `require`, for an overflow that NumPy would not have, so that no handler takes it."""
        if where := Location.current():
            failed = self.layer.exported(self.call("any", failed))
            checks.raise_if(self.backend, failed, narrow.overflow(operation, dtype), where)


def framework_of(backend: Backend) -> Framework | None:
    known: dict[int, Framework | None] = state.session.table(Framework, dict)
    if id(backend) not in known:
        layer = backend.numpy_layer()
        known[id(backend)] = None if layer is None else Framework(backend, layer)
    return known[id(backend)]


def shared_copy(source: object, copy: NDArray[Any]) -> NDArray[Any]:
    """`copy`, or an equal earlier copy of `source`, so that the program holds a table only once."""
    if copy.size > _SMALL:
        copies: dict[int, NDArray[Any]] = state.session.table(shared_copy, dict)
        earlier = copies.get(id(source))
        if earlier is not None and _are_equal(earlier, copy):
            return earlier
        copies[id(source)] = copy
    return copy


def public_name(name: str) -> str:
    return name if name.startswith("scipy.") else f"np.{name}"


def _bits(array: NDArray[Any]) -> NDArray[Any]:
    """So that NaNs are equal and the two zeros are not."""
    return np.ascontiguousarray(array).reshape(-1).view(f"u{min(array.itemsize, 8)}")


def _is_uniform(items: NDArray[Any]) -> bool:
    bits = _bits(items).reshape(items.size, -1)
    return bool((bits[0] == bits[-1]).all() and (bits == bits[0]).all())


def _are_equal(first: NDArray[Any], second: NDArray[Any]) -> bool:
    is_alike = first.shape == second.shape and first.dtype == second.dtype
    return is_alike and np.array_equal(_bits(first), _bits(second))
