"""`checks="all"`: what a framework passes over, with a clamped index, a wrapped int or a NaN."""

from __future__ import annotations

import dataclasses
import operator
import re
import sys
from collections.abc import Iterator
from typing import Any

from converter.backends.protocol import Backend
from converter.runtime.core import checks, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.syntax.operators import DIVISIONS, SPELLINGS, Operation
from converter.runtime.values.number import numbers
from converter.runtime.values.number.numbers import PYTHON_NUMBERS

_CAN_OVERFLOW = frozenset({
    operator.add, operator.sub, operator.mul, operator.neg, operator.abs, operator.pow,
    operator.lshift,
})  # fmt: skip
_SIGNED = re.compile(r"(?<!u)int(\d+)")


@precedence.OPERATORS.add("all checks")
def _watch(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    """It only adds checks, and leaves the operation to the other rules."""
    if state.session.options.checks != "all":
        return NotImplemented
    if operation in (operator.getitem, operator.setitem):
        owner = runtime.backends.owner(operands[0])
        if owner is not None and hasattr(operands[0], "shape"):
            _check_indices(owner, operands[0], operands[1])
    elif spelling := SPELLINGS.get(operation):
        backend = runtime.backends.tracer_among(operands)
        if backend is not None and all(_is_plain(backend, value) for value in operands):
            _check_arithmetic(backend, spelling.plain or operation, operands)
    return NotImplemented


def _is_plain(backend: Backend, value: Any) -> bool:
    is_size = backend.owns(type(value)) and numbers.is_size(value)
    return numbers.is_numeric(value, backend) and not is_size


def _owned(backend: Backend, value: Any) -> Any:
    return value if backend.owns(type(value)) else backend.cast(value, backend.type_of(value))


def _anywhere(backend: Backend, failed: Any) -> Any:
    if not backend.owns(type(failed)):
        return bool(failed.any() if hasattr(failed, "any") else failed)
    shape = backend.type_of(failed).shape
    if shape is None:  # With no rank there is nothing to reduce along.
        return False
    for _ in shape:
        failed = backend.apply("any", failed)
    return backend.truth(failed)


def _require(backend: Backend, failed: Any, error: Exception) -> None:
    if not state.session.is_hosted:
        vars(error)[checks.UNCHECKED_EAGERLY] = True
    checks.require(backend, _anywhere(backend, failed), error)


def _check_arithmetic(backend: Backend, operation: Operation, operands: tuple[Any, ...]) -> None:
    if all(type(x) in PYTHON_NUMBERS or numbers.python_type(x, True) for x in operands):
        return  # The rule for numbers has its own checks.
    if operation in DIVISIONS:
        _require(backend, operands[1] == 0, ZeroDivisionError("division by zero"))
    if operation is operator.pow:
        _check_power(backend, *operands)
    if operation in _CAN_OVERFLOW:
        _check_overflow(backend, operation, operands)


def _as_float(backend: Backend, value: Any) -> Any:
    kind = backend.type_of(value)
    return backend.cast(value, dataclasses.replace(kind, dtype="float32", weak=False))


def _check_power(backend: Backend, base: Any, exponent: Any) -> None:
    if any("complex" in backend.type_of(value).dtype for value in (base, exponent)):
        return
    is_constant = type(exponent) in PYTHON_NUMBERS
    if not is_constant or exponent < 0:
        failed = (_owned(backend, base) == 0) & (_owned(backend, exponent) < 0)
        _require(backend, failed, ZeroDivisionError("0 cannot be raised to a negative power"))
    if "float" in backend.type_of(exponent).dtype and (not is_constant or exponent % 1):
        failed = (_owned(backend, base) < 0) & (_owned(backend, exponent) % 1 != 0)
        _require(backend, failed, ValueError("a negative number has no real fractional power"))


def _check_overflow(backend: Backend, operation: Operation, operands: tuple[Any, ...]) -> None:
    """A result that has wrapped is 2**bits or more from the same one computed in floats.

    Unsigned types are left alone: hashes and random generators rely on their wrapping.
    """
    if not all(re.search("int|bool", backend.type_of(value).dtype) for value in operands):
        return
    if all(backend.type_of(value).dtype == "bool" for value in operands):
        return
    if operation is operator.pow:  # A negative exponent gives a float, or an error of its own.
        base, exponent = operands
        operands = base, exponent * (exponent > 0) if type(exponent) is int else abs(exponent)
    result = operation(*operands)
    if not (signed := _SIGNED.search(backend.type_of(result).dtype)):
        return
    floats = [_as_float(backend, value) for value in operands]
    exact = floats[0] * 2.0 ** floats[1] if operation is operator.lshift else operation(*floats)
    failed = abs(exact - _as_float(backend, result)) > 2.0 ** (int(signed[1]) - 1)
    if operation is operator.pow and type(exponent) is not int:
        failed = failed & (_owned(backend, exponent) > 0)
    symbol = SPELLINGS[operation].symbol
    _require(backend, failed, OverflowError(f"The result of `{symbol}` does not fit {signed[0]}"))


def _check_indices(backend: Backend, array: Any, index: Any) -> None:
    shape = backend.type_of(array).shape
    for axis, part in _integer_parts(backend, index, len(shape)) if shape else ():
        size = shape[axis] if shape else None
        if type(size) is not int:
            if axis:
                continue
            size = backend.length(array)
        text = f"an index is out of bounds for axis {axis}"
        error = IndexError(f"{text} with size {size}" if type(size) is int else text)
        if backend.owns(type(part)):  # In a narrow or unsigned type the size itself would wrap.
            kind, wide = backend.type_of(part), backend.type_of(0)
            part = backend.cast(part, dataclasses.replace(kind, dtype=wide.dtype))
        _require(backend, (part >= size) | (part < -size), error)


def _integer_parts(backend: Backend, index: Any, rank: int) -> Iterator[tuple[int, Any]]:
    """The ints and arrays of ints in an index, each with the axis that it picks along."""
    parts = [_as_array(part) for part in (index if type(index) is tuple else (index,))]
    types = [backend.type_of(part) if _is_plain(backend, part) else None for part in parts]
    widths = [
        len(kind.shape or ()) if kind and kind.dtype == "bool" else int(part is not None)
        for part, kind in zip(parts, types, strict=True)
    ]
    axis = 0
    for part, kind, width in zip(parts, types, widths, strict=True):
        if kind is not None and "int" in kind.dtype and axis < rank:
            yield axis, part
        axis += rank - sum(widths) + 1 if part is Ellipsis else width


def _as_array(part: Any) -> Any:
    is_positions = type(part) is list and part and all(type(item) in (int, bool) for item in part)
    if is_positions:
        return sys.modules["numpy"].asarray(part) if "numpy" in sys.modules else part
    return part.scalar() if getattr(type(part), "is_scalar", False) is True else part
