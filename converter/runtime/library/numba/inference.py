"""Asks Numba for the type of one operation, where the values at hand may not show it.

Numba gives a variable one type for all the paths that lead to a use. After `last = 0` and a loop
that sets `last = pixels[i]`, it is an int64. A staged loop or branch merges types in the same way,
but one that Python runs while tracing leaves a uint8, and `pixel - last` would then wrap.
"""

from __future__ import annotations

import dis
import functools
import inspect
import operator
from types import FunctionType

from converter.errors import Location, StagingError
from converter.runtime.library.numba import internals, meaning, values
from converter.runtime.library.numba.dtypes import DType
from converter.runtime.library.numba.sources import Source
from converter.runtime.library.syntax.operators import SPELLINGS, Operation

_INSTRUCTIONS = {operator.neg: "UNARY_NEGATIVE", operator.invert: "UNARY_INVERT"}
_operations = functools.lru_cache(maxsize=64)(internals.typed_operations)


def type_of_result(operation: Operation) -> DType | None:
    """The dtype of `-` or `~` here. None if Numba has not been able to say."""
    call, where = meaning.innermost_call(), Location.current()
    if call is None or where is None or where.function != call[0].__code__.co_name:
        return None
    function, args, kwargs = call
    bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    bound.apply_defaults()
    given = tuple(map(values.type_of, bound.arguments.values()))
    found: list[DType | None] = [
        values.dtype_of(kind)
        for line, own, kind in _operations(function, given)
        if (line, own) == (where.line, operation)
    ]
    if len(set(found)) < 2:
        return next(iter(found), None)
    written, current = _written(function, operation, where.line), Source.current()[:2]
    if len(written) != len(found) or current not in written:
        raise StagingError(
            f"This line has several `{SPELLINGS[operation].symbol}`, and which of them Numba takes "
            "for unsigned is not clear. Give each a line of its own."
        )
    return found[written.index(current)]


def _written(function: FunctionType, operation: Operation, line: int) -> list[object]:
    """Where each use of the operator on one line is, in the order in which they run."""
    name = _INSTRUCTIONS.get(operation)
    return [
        Source.at(each.positions)[:2]
        for each in dis.get_instructions(function)
        if each.positions and each.positions.lineno == line
        if (each.opname == name if name else each.argrepr in ("-", "-="))
    ]
