"""Numba's type for a value, and a value converted to one of Numba's types."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.numba import dtypes
from converter.runtime.library.numba.dtypes import UINT, DType
from converter.runtime.library.numba.internals import numba, types
from converter.runtime.values import declared, kinds
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.merging import picking
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.one_of import OneOf


def dtype_of(kind: Any) -> DType | None:
    """For the type of a number."""
    if not isinstance(kind, types.Number | types.Boolean):
        return None
    return np.dtype(str(types.unliteral(kind)))


def type_of(value: Any) -> Any:
    value = kinds.current(value)
    if (dtype := dtypes.of_scalar(value)) is not None:
        return numba.from_dtype(dtype)
    if type(value) is NumpyArray:
        layout = value.layout
        is_dense = layout is None or layout.is_contiguous
        order = "C" if is_dense else "F" if layout and layout.is_f_contiguous else "A"
        return types.Array(numba.from_dtype(value.dtype), value.ndim, order)
    if isinstance(value, tuple):
        return types.BaseTuple.from_types([*map(type_of, value)], type(value))
    if (declaration := declared.of(value)) and declaration.kind is not None:
        return declaration.kind
    if isinstance(value, Growing) and value.python_type is list:
        return types.List(type_of(value.item_at(0)))
    if type(value) is list:
        return types.List(type_of(value[0]) if value else types.undefined)
    if type(value) is OneOf:
        present = [one for one in value.alternatives.values() if one is not None]
        is_optional = len(present) < len(value.alternatives)
        return types.Optional(type_of(present[0])) if is_optional else type_of(present[0])
    try:
        return numba.typeof(value)
    except ValueError:
        return types.pyobject


def each_part(value: Any, change: Callable[[Any], Any]) -> Any:
    """Through tuples, and values that are one of several."""
    if type(value) is OneOf and type(value := kinds.current(value)) is OneOf:
        return picking.mapped(value, lambda one: each_part(one, change))
    if not isinstance(value, tuple):
        return change(value)
    return _like(value, [each_part(item, change) for item in value])


def _like(model: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    is_same = all(new is old for new, old in zip(items, model, strict=True))
    return model if is_same else tuple.__new__(type(model), items)


def cast(runtime: Runtime, value: Any, kind: Any) -> Any:
    if type(value) is OneOf and type(value := kinds.current(value)) is OneOf:
        return picking.mapped(value, lambda one: cast(runtime, one, kind))
    if isinstance(kind, types.Optional):
        return None if value is None else cast(runtime, value, kind.type)
    if (dtype := dtype_of(kind)) is not None:
        return value if value is None else dtypes.cast(runtime, value, dtype)
    if isinstance(kind, types.BaseTuple) and isinstance(value, tuple):
        return _like(value, [cast(runtime, *pair) for pair in zip(value, kind, strict=True)])
    if isinstance(kind, types.Array) and dtypes.is_array(value):
        if (numba.from_dtype(value.dtype), value.ndim) != (kind.dtype, kind.ndim):
            raise TypeError(f"Cannot cast {type_of(value)} to {kind}")
    return value


def for_python(runtime: Runtime, value: Any, keeps_uint64: bool = False) -> Any:
    """With Python's numbers for NumPy's scalars. A staged int cannot hold every uint64."""

    def boxed(one: Any) -> Any:
        is_kept = keeps_uint64 and dtypes.is_numpys(one) and one.dtype == UINT
        return one if is_kept else dtypes.as_python(runtime, one)

    return each_part(value, boxed)


def kept(runtime: Runtime, value: Any, kind: Any) -> Any:
    """What a typed container or a field holds for `value`."""
    return for_python(runtime, cast(runtime, value, kind), keeps_uint64=True)


def taken(runtime: Runtime, value: Any, kind: Any) -> Any:
    """What the code that is running gets for a value that is `kept`."""
    if not has_number(kind, lambda dtype: dtype not in dtypes.WIDE and dtype.kind != "b"):
        return value
    return cast(runtime, value, kind) if state.session.is_numba else for_python(runtime, value)


def has_number(kind: Any, test: Callable[[DType], bool]) -> bool:
    if isinstance(kind, types.BaseTuple):
        return any(has_number(part, test) for part in kind)
    dtype = dtype_of(kind.type if isinstance(kind, types.Optional) else kind)
    return dtype is not None and test(dtype)


def call_type(kind: Any, runtime: Runtime, /, *args: Any) -> Any:
    """`numba.float32(x)`. Given types, it makes a signature."""
    if len(args) != 1 or isinstance(args[0], types.Type):
        return kind(*args)
    if state.session.is_numba:
        return cast(runtime, args[0], kind)
    return runtime.call(np.dtype(str(kind)).type)(*args)
