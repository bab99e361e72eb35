"""The type of an array: a shape, which may be partly unknown, and a dtype."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from converter.tracing.trace_type import TraceType
from converter.tracing.type_spec import TypeSpec

Dimensions = tuple[int | None, ...]


class TensorSpec(TypeSpec):
    """Arrays of one dtype. `None` stands for any size of a dimension, or for any shape."""

    def __init__(self, shape: Iterable[Any] | None, dtype: object) -> None:
        self._shape = shape if isinstance(shape, _Shape) else _Shape(_dimensions(shape))
        self._dtype = _dtype_name(dtype)

    @property
    def shape(self) -> Dimensions | None:
        return self._shape.dimensions

    @property
    def dtype(self) -> str:
        return self._dtype

    def serialize(self) -> tuple[Any, ...]:
        return self.shape, self.dtype

    def __str__(self) -> str:
        sizes = "..." if self.shape is None else ", ".join(map(str, self.shape))
        return f"{self.dtype}[{sizes}]"

    def _components(self) -> tuple[Any, ...]:
        # Going through `serialize` keeps the components that a subclass adds.
        components = super()._components()
        if components and components[0] is self.shape:
            return self._shape, *components[1:]
        return components

    def _split(self) -> tuple[Hashable, Sequence[TraceType]]:
        if type(self) is TensorSpec:  # Every call of a traced function comes here.
            return self._dtype, (self._shape,)
        return super()._split()


class _Shape(TraceType):
    def __init__(self, dimensions: Dimensions | None) -> None:
        self.dimensions = dimensions

    def is_subtype_of(self, other: TraceType) -> bool:
        return self.most_specific_common_supertype([other]) == other

    def most_specific_common_supertype(self, others: Iterable[Any]) -> _Shape:
        shapes: list[Any] = [self.dimensions, *(other.dimensions for other in others)]
        if None in shapes or len(set(map(len, shapes))) > 1:
            return _Shape(None)
        axes = zip(*shapes, strict=True)
        return _Shape(tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in axes))

    def _overlaps(self, other: Any) -> bool:
        if self.dimensions is None or other.dimensions is None:
            return True
        return len(self.dimensions) == len(other.dimensions) and all(
            mine is None or theirs is None or mine == theirs
            for mine, theirs in zip(self.dimensions, other.dimensions, strict=True)
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Shape) and self.dimensions == other.dimensions

    def __hash__(self) -> int:
        return hash(self.dimensions)


def _dimensions(shape: Any) -> Dimensions | None:
    if shape is None or getattr(shape, "rank", 0) is None:  # TensorFlow's unknown shape.
        return None
    if isinstance(shape, str | bytes | set | frozenset | dict) or not hasattr(shape, "__iter__"):
        raise TypeError(f"a shape is a sequence of sizes, such as (3,), or None; got {shape!r}")
    return tuple([_size(size) for size in shape])


def _size(size: Any) -> int | None:
    if size is None or (type(size) is int and size >= 0):
        return size
    if isinstance(size, numbers.Integral) and not isinstance(size, bool):
        if size < 0:
            raise ValueError(f"a size cannot be negative; write None, not {size}, for any size")
        return int(size)
    # A symbolic size does arithmetic. Asking for its value would fail, or fix it in the trace.
    if hasattr(size, "__floordiv__") and not (
        isinstance(size, numbers.Number) or hasattr(size, "__array__")
    ):
        return None
    raise TypeError(f"a size is an int or None, not {size!r}")


def _dtype_name(dtype: Any) -> str:
    if isinstance(dtype, str) and dtype:
        return str(dtype)
    if dtype is bool:
        return "bool"
    if isinstance(dtype, type):
        # `numpy.float32` and `jax.numpy.float32` are classes; whoever has one has loaded NumPy.
        numpy = sys.modules.get("numpy")
        if numpy and (
            issubclass(dtype, numpy.generic)
            or isinstance(getattr(dtype, "dtype", None), numpy.dtype)
        ):
            return _dtype_name(numpy.dtype(dtype))
    elif any("dtype" in base.__name__.lower() for base in type(dtype).__mro__):
        if getattr(dtype, "names", None):  # The name of a record dtype gives only its size.
            return str(dtype)
        return str(dtype.name) if hasattr(dtype, "name") else str(dtype).rpartition(".")[2]
    raise TypeError(f"a dtype is a name such as 'float32', or a framework's dtype; got {dtype!r}")
