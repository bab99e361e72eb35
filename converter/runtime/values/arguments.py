"""What the traced arguments of a converted function stand for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.runtime.values.number import numbers


def _leaves(nest: Any, depth: int = 8) -> Iterator[Any]:
    if isinstance(nest, tuple | list | dict) and depth:
        for part in nest.values() if isinstance(nest, dict) else nest:
            yield from _leaves(part, depth - 1)
    else:
        yield nest


def note(backends: Backends, arguments: Any) -> None:
    """The caller may have passed Python numbers, which the framework has made traced."""
    if all(backend.marks_numbers for backend in backends.tracing()):
        return
    for value in _leaves(arguments):
        if (backend := backends.tracer(value)) and not backend.marks_numbers:
            numbers.note_arguments(backend, [value])


def adopted(backends: Backends, nest: Any, seen: dict[int, Any] | None = None) -> Any:
    """The arguments as `numpy=True` takes them: NumPy's arrays, and Python's numbers."""
    seen = {} if seen is None else seen
    kind = type(nest)
    if id(nest) in seen:
        return seen[id(nest)]
    if issubclass(kind, tuple) and not hasattr(kind, "n_fields"):
        return tuple.__new__(kind, [adopted(backends, item, seen) for item in nest])
    seen[id(nest)] = nest
    if kind in (list, dict):  # In place, because the caller sees what the function does to them.
        for key in range(len(nest)) if kind is list else list(nest):
            nest[key] = adopted(backends, nest[key], seen)
    elif (backend := backends.owner(nest)) and backend.is_tracing() and not numbers.is_size(nest):
        seen[id(nest)] = _adopt(backend, nest)
    return seen[id(nest)]


def _adopt(backend: Backend, value: Any) -> Any:
    kind = backend.type_of(value)
    if kind.shape == () and (kind.weak or kind.dtype == "bool"):
        return numbers.as_number(backend, value)
    from converter.runtime.values.numpy_array import arrays  # NumPy is optional.

    return arrays.adopt(backend, value) if arrays.can_adopt(backend, value) else value
