"""Numba's operators and ufuncs on arrays.

Numba gives an expression of arrays the dtype of its ufuncs, but computes it item by item with the
operators of scalars. So for arrays of uint8, `(a + b) // 2` does not wrap, and `c = a + b` does.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import calls
from converter.runtime.library.numba import dtypes, internals, scalars
from converter.runtime.library.numba.dtypes import WIDE, DType
from converter.runtime.library.numba.scalars import Usual
from converter.runtime.library.numba.sources import Source
from converter.runtime.library.numpy import operators
from converter.runtime.library.syntax.operators import SPELLINGS, Operation
from converter.runtime.values import kinds

_UFUNCS = operators.BINARY | operators.COMPARISONS | operators.UNARY


def _unrounded() -> dict[int, tuple[Any, Any, Source]]:
    """By id: a result, what it was before it was given its dtype, and its expression."""
    return state.session.table(_unrounded, dict)


def _as_computed(value: Any) -> Any:
    known = _unrounded().pop(id(value), None)
    return known[1] if known and Source.current().holds(known[2]) else value


def _elementwise(
    runtime: Runtime,
    ufunc: np.ufunc,
    operands: Sequence[Any],
    choose: Callable[[list[DType]], list[DType] | None],
    compute: Callable[..., Any],
) -> Any:
    """`choose` gives the dtypes in which `compute` takes its operands."""
    own = [dtype for dtype in map(dtypes.of, operands) if dtype is not None]
    if len(own) < len(operands) or WIDE.issuperset(own) or ufunc.signature or ufunc.nout > 1:
        return NotImplemented
    values = [*map(_as_computed, operands)]
    loop = internals.loop_of(ufunc, tuple(own))
    wanted = choose([dtype for dtype in map(dtypes.of, values) if dtype is not None])
    if loop is None or wanted is None:
        return NotImplemented
    converted = (dtypes.cast(runtime, *pair) for pair in zip(values, wanted, strict=False))
    computed = kinds.current(compute(*(dtypes.as_numpy(runtime, value) for value in converted)))
    result = dtypes.cast(runtime, computed, loop[-1])
    if result is not computed and dtypes.is_array(result):
        _unrounded()[id(result)] = result, computed, Source.current()
    return result


def operate(runtime: Runtime, operation: Operation, operands: Sequence[Any], usual: Usual) -> Any:
    plain, first = SPELLINGS[operation].plain or operation, operands[0]
    is_in_place = plain is not operation and dtypes.is_array(first)
    own = [*map(dtypes.of, operands)]
    if plain is operator.floordiv and scalars.may_overflow(runtime, operands, own):
        values = [*map(_as_computed, operands)]
        quotient = usual(plain, scalars.dividend(values, usual), values[1])
        if not is_in_place:
            return quotient
        runtime.call(operator.setitem)(first, ..., quotient)
        return first
    if is_in_place:
        _unrounded().pop(id(operands[1]), None)
        if dtypes.of(operands[1]) == first.dtype and dtypes.is_array(operands[1]):
            return NotImplemented
    result = _elementwise(
        runtime,
        _UFUNCS[SPELLINGS[plain].method.strip("_")],
        operands,
        lambda own: dtypes.of_operands(plain, own),
        lambda *values: usual(plain, *values),
    )
    if not is_in_place or result is NotImplemented:
        return result
    runtime.call(operator.setitem)(first, ..., dtypes.cast(runtime, result, first.dtype))
    return first


def call(ufunc: np.ufunc, runtime: Runtime, /, *args: Any) -> Any:
    if len(args) != ufunc.nin or getattr(np, ufunc.__name__, None) is not ufunc:
        return NotImplemented
    compute = calls.as_usual(runtime, ufunc)
    return _elementwise(runtime, ufunc, args, lambda x: internals.loop_of(ufunc, tuple(x)), compute)


def stored(runtime: Runtime, array: Any, value: Any) -> Any:
    """What `array[i] = value` stores. NumPy would refuse a number that does not fit."""
    is_whole = array.dtype.kind in "iu" and dtypes.of_scalar(value) is not None
    return dtypes.cast(runtime, value, array.dtype) if is_whole else value
