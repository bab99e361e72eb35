"""Calls of what `vectorize` and `guvectorize` have made."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.errors import StagingError
from converter.runtime.core.context import Runtime
from converter.runtime.library.numba import dtypes, internals, loops, meaning, values
from converter.runtime.library.numba.dtypes import DType
from converter.runtime.library.numba.internals import types
from converter.runtime.library.numpy import looping
from converter.runtime.values import kinds
from converter.runtime.values.numpy_array.operands import framework_among, operand_of

Names = Sequence[tuple[str, ...]]


def _refuse_options(ufunc: Any, options: dict[str, Any]) -> None:
    for name in options:
        raise StagingError(
            f"`{ufunc.__name__}` is one of Numba's ufuncs, and its `{name}=` is not staged. "
            "Call it without that."
        )


def vectorized(ufunc: Any, runtime: Runtime, /, *args: Any, out: Any = None, **options: Any) -> Any:
    args, out = args[: ufunc.nin], args[ufunc.nin] if len(args) > ufunc.nin else out
    if (framework := framework_among(args)) is None and out is None:
        return ufunc(*args, **options)
    _refuse_options(ufunc, options)
    result = ufunc(*args) if framework is None else _by_item(runtime, framework, ufunc, args)
    if out is None:
        return result
    runtime.call(np.copyto)(out := out[0] if type(out) is tuple else out, result)
    return out


def _by_item(runtime: Runtime, framework: Any, ufunc: Any, args: Sequence[Any]) -> Any:
    dtype = None
    if internals.has_declared_loops(ufunc):
        given = [operand_of(framework, arg) for arg in args]
        *inputs, dtype = ufunc.ufunc.resolve_dtypes((*(x.weak or x.dtype for x in given), None))
        args = tuple(map(runtime.callback(np.asarray), args, inputs))

    def kernel(*items: Any) -> Any:
        result = meaning.run(runtime, meaning.AS_NUMPY, ufunc.__wrapped__, *items)
        return result if dtype is None else dtypes.cast(runtime, result, dtype)

    result = looping.elementwise(runtime, kernel, args, dtype)
    return result if result.ndim else result[()]


def guvectorized(gufunc: Any, runtime: Runtime, /, *args: Any, out: Any = (), **named: Any) -> Any:
    taken, made = internals.core_signature(gufunc)
    args += out if type(out) is tuple else () if out is None else (out,)
    if made and len(args) == len(taken) and framework_among(args) is None:
        return gufunc(*args, **named)
    names, axes = [*taken, *made], _axes([*taken, *made], named)
    _refuse_options(gufunc, named)
    if not len(taken) <= len(args) <= len(names):
        raise TypeError(f"{gufunc.__name__}() takes {len(taken)} inputs and {len(made)} outputs")
    given = [kinds.current(runtime.call(np.asarray)(arg)) for arg in args]
    kept = _kernel_types(gufunc, names, args[: len(taken)], given)
    wanted = [values.dtype_of(getattr(kind, "dtype", kind)) for kind in kept]
    arrays = [_cores_last(runtime, array, own) for array, own in zip(given, axes, strict=False)]
    outer, sizes = _shapes(gufunc, names, arrays)
    for own, dtype in zip(names[len(arrays) :], wanted[len(arrays) :], strict=True):
        arrays.append(runtime.call(np.zeros)((*outer, *(sizes[name] for name in own)), dtype))
    working = [_in_dtype(runtime, *pair) for pair in zip(arrays, wanted, strict=True)]
    _run(runtime, gufunc.__wrapped__, outer, names, kept, working)
    results = []
    for position in range(len(taken), len(names)):
        array = arrays[position]
        if working[position] is not array:
            runtime.call(np.copyto)(array, working[position])
        if position < len(args):
            results.append(args[position])
        elif places := axes[position]:
            results.append(runtime.call(np.moveaxis)(array, range(-len(places), 0), places))
        else:
            results.append(array if array.ndim else runtime.call(operator.getitem)(array, ()))
    return results[0] if len(results) == 1 else tuple(results)


def _axes(names: Names, options: dict[str, Any]) -> list[tuple[int, ...]]:
    """Takes `axis` or `axes` from the options. Empty for an array whose core axes are its last."""
    if (axis := options.pop("axis", None)) is not None:
        return [(operator.index(axis),) * len(own) for own in names]
    given = [each if type(each) is tuple else (each,) for each in options.pop("axes", ())]
    return [tuple(map(operator.index, each)) for each in given] + [()] * (len(names) - len(given))


def _cores_last(runtime: Runtime, array: Any, axes: tuple[int, ...]) -> Any:
    return runtime.call(np.moveaxis)(array, axes, range(-len(axes), 0)) if axes else array


def _in_dtype(runtime: Runtime, array: Any, dtype: DType | None) -> Any:
    return array if dtype is None else dtypes.cast(runtime, array, dtype)


def _kernel_types(gufunc: Any, names: Names, inputs: Sequence[Any], given: list[Any]) -> list[Any]:
    """The type of each of the kernel's parameters."""
    if not internals.has_declared_loops(gufunc):
        if len(given) < len(names):
            raise TypeError(
                f"`{gufunc.__name__}` has no signatures, so it must be given its outputs"
            )
        return [
            values.type_of(array) if own or at >= len(inputs) else values.type_of(array).dtype
            for at, (array, own) in enumerate(zip(given, names, strict=True))
        ]
    for signature in internals.kernel_signatures(gufunc):
        wanted = [values.dtype_of(getattr(kind, "dtype", kind)) for kind in signature.args]
        if all(map(_fits, inputs, given, wanted)):
            return list(signature.args)
    raise TypeError(f"ufunc '{gufunc.__name__}' not supported for the input types")


def _fits(value: Any, array: Any, dtype: DType | None) -> bool:
    is_weak = dtypes.of_scalar(value) is not None and not dtypes.is_numpys(value)
    if is_weak and dtype is not None and dtype.kind.replace("u", "i") == array.dtype.kind:
        return True
    return dtype is not None and np.can_cast(array.dtype, dtype)


def _shapes(gufunc: Any, names: Names, arrays: list[Any]) -> tuple[Any, dict[str, Any]]:
    """The shape that is looped over, and the size of each core axis."""
    outer, sizes = [], dict[str, Any]()
    for position, (array, own) in enumerate(zip(arrays, names, strict=False)):
        if (count := array.ndim - len(own)) < 0:
            raise ValueError(f"{gufunc.__name__}: operand {position} has too few dimensions")
        outer.append(tuple(array.shape[:count]))
        for name, size in zip(own, array.shape[count:], strict=True):
            if sizes.setdefault(name, size) is not size and sizes[name] != size:
                raise ValueError(
                    f"{gufunc.__name__}: operand {position} has a mismatch in its core dimension "
                    f"{name} (size {size} is different from {sizes[name]})"
                )
    looped = [shape for shape in outer if shape]
    return looped[0] if len(looped) == 1 else np.broadcast_shapes(*looped), sizes


def _run(
    runtime: Runtime, kernel: Any, outer: Any, names: Names, kept: list[Any], arrays: list[Any]
) -> None:
    def part(array: Any, own: tuple[str, ...], kind: Any, position: tuple[Any, ...]) -> Any:
        sizes = array.shape[: array.ndim - len(own)]
        pairs = zip(sizes, position[len(position) - len(sizes) :], strict=True)
        index = tuple(0 if type(size) is int and size == 1 else at for size, at in pairs)
        is_boxed = not own and isinstance(kind, types.Array)  # A scalar in an array of one item.
        return runtime.call(operator.getitem)(array, (*index, None) if is_boxed else index)

    def body(*position: Any) -> None:
        parts = [part(*each, position) for each in zip(arrays, names, kept, strict=True)]
        meaning.run(runtime, meaning.AS_NUMPY, kernel, *parts)

    loops.nest(runtime, [(0, size) for size in outer], body)
