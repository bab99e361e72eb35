"""Callables that hold other callables."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from converter.runtime.owners import read_cell

_left_alone: dict[int, weakref.ref[Any]] = {}


def leave_alone(target: Any) -> None:
    """By identity, not by an attribute, which `functools.wraps` would copy to a wrapper."""
    forget: Any = functools.partial(_left_alone.pop, id(target))
    _left_alone[id(target)] = weakref.ref(target, forget)


def is_left_alone(target: Any) -> bool:
    return id(target) in _left_alone or id(type(target)) in _left_alone


def special_method(kind: type, name: str) -> Any:
    """Looked up as Python looks up `__call__`: on the class, and running nobody's code."""
    for base in type.__dict__["__mro__"].__get__(kind):
        if name in (namespace := type.__dict__["__dict__"].__get__(base)):
            return namespace[name]
    return None


def around_converted(wrapper: FunctionType, convert: Callable[[Any], Any]) -> FunctionType | None:
    """A library's `functools.wraps` wrapper, made again round the converted target."""
    target = vars(wrapper).get("__wrapped__")
    cells = wrapper.__closure__ or ()
    if type(target) is not FunctionType or not any(read_cell(cell) is target for cell in cells):
        return None
    converted = convert(target)
    if converted is None or converted is target:
        return None
    closure = tuple(CellType(converted) if read_cell(cell) is target else cell for cell in cells)
    rebuilt = FunctionType(
        wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, closure
    )
    rebuilt.__kwdefaults__ = wrapper.__kwdefaults__
    functools.update_wrapper(rebuilt, wrapper)
    rebuilt.__wrapped__ = converted  # type: ignore[attr-defined]
    return rebuilt
