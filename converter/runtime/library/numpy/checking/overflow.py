"""Checks integer arithmetic that has 32 bits in place of NumPy's 64.

The operation is repeated on floats. A result that has wrapped is off by a multiple of 2**32, which
is far more than those are.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from converter.backends.numpy_layer import Tensor
from converter.runtime.values.number import affine
from converter.runtime.values.numpy_array import narrow
from converter.runtime.values.numpy_array.framework import Framework, is_static, public_name
from converter.runtime.values.numpy_array.operands import Operand, operand_of
from converter.state import tree

#: Their extremes are at the corners of their operands' ranges.
_MONOTONE: dict[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "square": lambda a: a * a,
    "negative": operator.neg,
    "absolute": abs,
}
_SUMS = frozenset("cumsum cumulative_sum linalg.trace nancumsum nansum sum trace".split())
#: Large terms may cancel in these, and leave the floats too far off to tell.
_SUMS_OF_PRODUCTS = frozenset("""
    convolve correlate cross dot einsum inner matmul matvec polyval tensordot vdot vecdot vecmat
    linalg.cross linalg.matmul linalg.matrix_power linalg.multi_dot linalg.tensordot linalg.vecdot
""".split())  # fmt: skip
_OTHERS = frozenset("""
    cumprod cumulative_prod diff ediff1d kron lcm left_shift linalg.outer nancumprod nanprod outer
    polyadd polyder polysub power prod ptp vander
""".split())  # fmt: skip
_ARITHMETIC = _MONOTONE.keys() | _SUMS | _SUMS_OF_PRODUCTS | _OTHERS
_LARGEST_TERM = 2.0**50


def check_ufunc(name: str, operands: Sequence[Operand], result: Tensor, where: Any) -> None:
    framework = operands[0].framework
    dtype = framework.dtype_of(result)
    if not narrow.is_checked(dtype):
        return
    if name == "invert" and dtype.kind == "u":
        framework.require_fit(framework.constant(True), "`np.invert`", dtype)
    if name not in _ARITHMETIC or _is_known_to_fit(name, operands, dtype):
        return
    values = [operand.lowered(dtype) for operand in operands]
    if name == "left_shift":
        twos = framework.constant(2, np.float32), framework.astype(values[1], np.float32)
        name, values[1] = "multiply", framework.call("power", *twos)
    elif name == "lcm":
        divisor = framework.call("gcd", *values)
        values[0] = framework.call("floor_divide", values[0], divisor)
        name, values = "multiply", [framework.call("absolute", value) for value in values]
    failed = _has_wrapped(framework, name, functools.partial(framework.call, name), values, result)
    if where is not True:
        failed = framework.call("logical_and", failed, operand_of(framework, where).lowered(bool))
    framework.require_fit(failed, f"`{public_name(name)}`", dtype)


def check_function(
    name: str, operands: Sequence[Operand], args: list[Any], kwargs: dict[str, Any], result: Any
) -> None:
    """For a function of the table, which has been given `args` and `kwargs`."""
    if name not in _ARITHMETIC or not operands:
        return
    framework = operands[0].framework
    dtype = framework.dtype_of(result)
    if not narrow.is_checked(dtype):
        return
    if "initial" not in kwargs and _is_known_to_fit(name, operands, dtype):
        return

    def compute(args: list[Any], kwargs: dict[str, Any]) -> Tensor:
        return framework.call(name, *args, **kwargs)

    failed = _has_wrapped(framework, name, compute, [args, kwargs], result)
    framework.require_fit(failed, f"`{public_name(name)}`", dtype)


def scattered(
    framework: Framework, array: Tensor, positions: Any, values: Tensor, combine: str | None
) -> Tensor:
    """The layer's `scatter`, checked."""

    def compute(array: Tensor, values: Tensor) -> Tensor:
        return framework.run(framework.layer.scatter, array, positions, values, combine)

    result, dtype = compute(array, values), framework.dtype_of(array)
    if combine in _ARITHMETIC and narrow.is_checked(dtype):
        failed = _has_wrapped(framework, combine, compute, [array, values], result)
        framework.require_fit(failed, f"`np.{combine}.at`", dtype)
    return result


def _has_wrapped(
    framework: Framework, name: str, compute: Callable[..., Tensor], args: list[Any], result: Tensor
) -> Tensor:
    run, dtype = framework.call, framework.dtype_of(result)

    def on_floats(adjust: Callable[[Tensor], Tensor]) -> Tensor:
        def as_float(value: Any) -> Any:
            is_integer = hasattr(value, "dtype") and framework.dtype_of(value) == dtype
            return adjust(framework.astype(value, np.float32)) if is_integer else value

        return compute(*tree.mapped(as_float, args))

    def exceeds(value: Tensor, limit: float) -> Tensor:
        return run("greater", run("absolute", value), framework.constant(limit, np.float32))

    error = run("subtract", on_floats(lambda value: value), framework.astype(result, np.float32))
    failed = exceeds(error, 2.0**31)
    if name in _SUMS_OF_PRODUCTS:
        terms = on_floats(functools.partial(run, "absolute"))
        failed = run("logical_or", failed, exceeds(terms, _LARGEST_TERM))
    return failed


def _is_known_to_fit(name: str, operands: Sequence[Operand], dtype: np.dtype[Any]) -> bool:
    ranges, limits = [_range_of(operand) for operand in operands], np.iinfo(dtype)
    if name in _MONOTONE:
        ends = [_MONOTONE[name](*corner) for corner in itertools.product(*ranges)]
    elif name in _SUMS and is_static(operands[0].shape):
        ends = [end * math.prod(operands[0].shape) for end in ranges[0]]
    else:
        return False
    return limits.min <= min(ends) and max(ends) <= limits.max


def _range_of(operand: Operand) -> tuple[int, int]:
    if operand.dtype.kind == "b":
        return 0, 1
    if operand.dtype.kind not in "iu":
        return -(2**63), 2**63
    if operand.is_concrete:
        items = np.asarray(operand.source)
        return (int(items.min()), int(items.max())) if items.size else (0, 0)
    limits = np.iinfo(operand.framework.stored(operand.dtype))
    lowest, highest = affine.extremes(operand.source) if operand.weak else (None, None)
    return limits.min if lowest is None else lowest, limits.max if highest is None else highest
