"""The ints that a call's sizes settle, in a trace that serves many sizes.

The user's code holds a traced Number for each, so that whatever takes such a number takes these.
The runtime asks for the `Dim` behind it where it needs a size.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from converter.kernels.ir.affine import Affine
from converter.runtime.core.session import state
from converter.runtime.values.number import numbers
from converter.sizes import dims
from converter.sizes.dims import Dim

_LARGEST = 2**62
_ON_SIZES: dict[Any, Callable[..., Any]] = {
    **{
        function: function
        for name in "abs add sub mul floordiv mod neg pos eq ne lt le gt ge".split()
        if (function := getattr(operator, name))
    },
    **dict.fromkeys([int, operator.index], operator.pos),
    **{function: function for function in (divmod, max, min)},
    operator.rshift: lambda size, by: size // 2**by if _is_small(by) else NotImplemented,
    operator.lshift: lambda size, by: size * 2**by if _is_small(by) else NotImplemented,
    operator.pow: lambda size, by: size**by if _is_small(by, 3) else NotImplemented,
}


def _is_small(number: Any, most: int = 16) -> bool:
    return type(number) is int and 0 <= number <= most


def for_user(value: Any) -> Any:
    """A Number in place of a `Dim`, also in a shape."""
    if type(value) is tuple and Dim in map(type, value):
        return tuple(map(for_user, value))
    if type(value := dims.plain(value)) is not Dim:
        return value
    if not -_LARGEST < value < _LARGEST:
        return int(value)
    number = numbers.standing_for_python(value.dimension_as_value())
    numbers.number_of(number).form = Affine(value)  # type: ignore[arg-type]
    if arguments := state.session.number_arguments:
        arguments.add(number, dims.example(value))
    return number


def known(value: Any) -> Any:
    """The size that a Number stands for, also in a shape or a slice. Otherwise the value."""
    if state.session.region is None:
        return value
    if type(value) in (tuple, list):
        return type(value)(map(known, value))
    if type(value) is slice:
        return slice(known(value.start), known(value.stop), known(value.step))
    number = numbers.known_of(value)
    if number.form is None or number.form.terms or not number.is_python:
        return value
    return dims.plain(number.form.constant)


def fixed(value: Any) -> Any:
    """An int for a Number that the sizes settle, which ties the trace to those sizes."""
    return int(size) if dims.is_whole(size := known(value)) else value


def applied(function: Any, operands: Sequence[Any]) -> Any:
    """The result, if the sizes settle it. A comparison adds a guard."""
    sizes = list(map(known, operands))
    if not all(map(dims.is_whole, sizes)) or all(map(operator.is_, sizes, operands)):
        return NotImplemented
    rule = next((rule for key, rule in _ON_SIZES.items() if key is function), None)
    return for_user(rule(*sizes)) if rule else NotImplemented
