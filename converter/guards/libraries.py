"""What is state in a library's functions and objects, and what is the library's own business."""

from __future__ import annotations

import functools
import threading
from collections.abc import Iterator
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

from converter.guards.conditions import WEAK_CONTAINERS
from converter.python import callables, origins
from converter.python.names import is_library
from converter.state.markers import ATOMS, UNBOUND
from converter.state.places import namespace_of, read_cell, slots_of
from converter.state.walk import has_open_attributes

#: Their objects change for reasons of their own, whatever the traced code does.
_SERVICES = frozenset("asyncio contextlib selectors ssl threading weakref".split())
#: What a library keeps only for as long as something else does, it can compute again.
_MEMOS = WEAK_CONTAINERS


def closed_over(function: FunctionType) -> Iterator[tuple[int, str, Any]]:
    """The position, name and value of each cell that may lead to something that changes."""
    if origins.library_of_function(function) in ("converter", "pytest"):
        return
    wrapped = vars(function).get("__wrapped__")
    for position, name in enumerate(function.__code__.co_freevars):
        assert function.__closure__ is not None
        value = read_cell(function.__closure__[position])
        if value is not UNBOUND and value is not wrapped and not _is_inert(value):
            yield position, name, value


def state_of(value: Any) -> dict[str, Any]:
    """The attributes of a library's object that a result could depend on."""
    kind = type(value)
    library = origins.library_of_class(kind)
    if (attributes := namespace_of(value)) is None:
        return {}
    if kind is threading.Event:
        return {name: part for name, part in attributes.items() if type(part) is bool}
    if library == origins.STANDARD_LIBRARY:
        if not has_open_attributes(kind) or kind.__module__.partition(".")[0] in _SERVICES:
            return {}
    call = callables.special_method(kind, "__call__")
    if callable(value) and type(call) is not FunctionType and library != "scipy":
        return {}  # A wrapper written in C, such as `jit` or `lru_cache`, has a cache of its own.
    if library in ("converter", "pytest", "numba"):
        return {name: attributes[name] for name in {"__wrapped__"} & attributes.keys()}
    return {
        name: part
        for name, part in attributes.items()
        if not isinstance(part, _MEMOS)
        and _is_state(name, part, library in origins.PLAIN_LIBRARIES)
    }


def slots_with_state(kind: type) -> dict[str, MemberDescriptorType]:
    """SciPy's splines keep their data in slots. The standard library's are mostly memos."""
    return slots_of(kind) if origins.library_of_class(kind) == "scipy" else {}


def _is_state(name: str, value: Any, has_private_data: bool) -> bool:
    if name.startswith("__"):
        return name == "__wrapped__"
    is_code = isinstance(value, FunctionType | MethodType | functools.partial)
    return has_private_data or is_code or not name.startswith("_")


def _is_inert(value: Any) -> bool:
    kind = type(value)
    if kind in (tuple, frozenset):
        return all(map(_is_inert, value))
    if kind is FunctionType:
        return not value.__closure__ and origins.library_of_function(value) is not None
    if issubclass(kind, type):
        return is_library(value)
    return kind in ATOMS or kind is ModuleType or issubclass(kind, _MEMOS)
