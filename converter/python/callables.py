"""Callables that hold other callables."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any, TypeVar

from converter.python.stack import read_cell

F = TypeVar("F", bound=Callable[..., Any])
CACHED = type(functools.cache(len))
UNBOUND_METHODS = type(list.append), type(list.__len__)
_left_alone: dict[int, weakref.ref[Any]] = {}
_bases_of, _namespace_of = (vars(type)[name].__get__ for name in ("__mro__", "__dict__"))


def leave_alone(target: object) -> None:
    """By identity, not by an attribute, which `functools.wraps` would copy to a wrapper."""
    forget: Any = functools.partial(_left_alone.pop, id(target))
    _left_alone[id(target)] = weakref.ref(target, forget)


def is_left_alone(target: object) -> bool:
    return id(target) in _left_alone or id(type(target)) in _left_alone


def special_method(kind: type, name: str) -> Any:
    """Looked up as Python looks up `__call__`: on the class, and running nobody's code."""
    for base in _bases_of(kind):
        if name in (namespace := _namespace_of(base)):
            return namespace[name]
    return None


def no_stack_level(function: F) -> F:
    """For a function of ours that has to stand between the user's caller and callee.

    The `stacklevel` of `warnings` and `logging` skips the files whose names have these two words.
    """
    filename = f"{function.__code__.co_filename}, skipped like importlib._bootstrap"
    function.__code__ = _in_file(function.__code__, filename)
    return function


def _in_file(code: CodeType, filename: str) -> CodeType:
    constants = [_in_file(c, filename) if type(c) is CodeType else c for c in code.co_consts]
    return code.replace(co_filename=filename, co_consts=tuple(constants))


def around_converted(wrapper: FunctionType, convert: Callable[[Any], Any]) -> FunctionType | None:
    """A library's `functools.wraps` wrapper, made again around the converted target, if need be."""
    target = vars(wrapper).get("__wrapped__")
    if type(target) is not FunctionType or not _closes_over(wrapper, target):
        return None
    converted = convert(target)
    if converted is None or converted is target:
        return converted and wrapper
    rebuilt: FunctionType = _rebuilt(wrapper, target, converted)
    return rebuilt


def _closes_over(value: object, target: FunctionType, depth: int = 3) -> bool:
    """A library may stack several closures, of which only the outermost names the target."""
    if value is target or type(value) is not FunctionType or not depth:
        return value is target
    return any(_closes_over(read_cell(cell), target, depth - 1) for cell in value.__closure__ or ())


def _rebuilt(wrapper: Any, target: FunctionType, converted: Any, depth: int = 3) -> Any:
    if wrapper is target:
        return converted
    closure = tuple(
        CellType(_rebuilt(held, target, converted, depth - 1))
        if _closes_over(held := read_cell(cell), target, depth - 1)
        else cell
        for cell in wrapper.__closure__
    )
    rebuilt = FunctionType(
        wrapper.__code__, wrapper.__globals__, None, wrapper.__defaults__, closure
    )
    rebuilt.__kwdefaults__ = wrapper.__kwdefaults__
    functools.update_wrapper(rebuilt, wrapper)
    vars(rebuilt)["__wrapped__"] = converted
    return rebuilt
