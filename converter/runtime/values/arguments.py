"""What the traced arguments of a converted function stand for."""

from __future__ import annotations

from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.runtime.values.number import numbers
from converter.state import tree


def note(backends: Backends, arguments: object) -> None:
    """The caller may have passed Python numbers, which the framework has made traced."""
    if all(backend.marks_numbers for backend in backends.tracing()):
        return
    for value in tree.leaves(arguments):
        if (backend := backends.tracer(value)) and not backend.marks_numbers:
            numbers.note_arguments(backend, [value])


def adopted(backends: Backends, nest: object) -> Any:
    """The arguments as `numpy=True` takes them: NumPy's arrays, and Python's numbers."""

    def adopt(value: object) -> object:
        backend = backends.owner(value)
        if backend and backend.is_tracing() and not numbers.is_size(value):
            return _adopt(backend, value)
        return value

    # In place, because the caller sees what the function does to a list or a dict.
    return tree.mapped(adopt, nest, copying=tree.Copying.IMMUTABLE)


def _adopt(backend: Backend, value: object) -> Any:
    kind = backend.type_of(value)
    if kind.shape == () and (kind.weak or kind.dtype == "bool"):
        return numbers.as_number(backend, value)
    from converter.runtime.values.numpy_array import arrays  # NumPy is optional.

    return arrays.adopt(backend, value) if arrays.can_adopt(backend, value) else value
