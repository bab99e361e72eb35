"""Stand-ins for a container whose items are read or written."""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING, Any

from converter.backends.protocol import Backend
from converter.dispatch.operations import OVERLOADED
from converter.errors import Location, StagingError
from converter.runtime import aliases, checks, conditions, iterators, scalars
from converter.runtime.joins import is_number
from converter.runtime.sequences import Range
from converter.runtime.state import state

if TYPE_CHECKING:
    from converter.runtime.namespace import Runtime

_LONGEST_SELECT_CHAIN = 16


def _is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray


def needs_stand_in(runtime: Runtime, container: Any) -> bool:
    backend = runtime.backends.owner(container)
    if backend is not None:
        return backend.immutable_arrays or backend.is_tracing() or _is_overloaded()
    if type(container) in (list, tuple, range, Range) or _is_numpy(container):
        if runtime.backends.is_tracing():
            return True
    return _is_overloaded() and type(container).__module__ != "builtins"


def _is_overloaded() -> bool:
    return operator.getitem in OVERLOADED or operator.setitem in OVERLOADED


def _parts(index: Any) -> list[Any]:
    parts = list(index) if type(index) is tuple else [index]
    return [
        p
        for part in parts
        for p in ([part.start, part.stop, part.step] if type(part) is slice else [part])
    ]


class Items:
    def __init__(self, runtime: Runtime, container: Any) -> None:
        self._runtime, self._backends, self._container = runtime, runtime.backends, container

    def _tracer_among(self, values: list[Any]) -> Backend | None:
        return next(filter(None, map(self._backends.tracer, values)), None)

    def _gives_view(self, index: Any) -> bool:
        """NumPy copies for an index that holds a list or an array, and gives a view otherwise."""
        for part in _parts(index):
            owner = self._backends.owner(part)
            if type(part) is list or _is_numpy(part) or owner and owner.type_of(part).shape != ():
                return False
        return True

    def __getitem__(self, index: Any) -> Any:
        container = self._container
        if dispatcher := OVERLOADED.get(operator.getitem):
            if (result := dispatcher.dispatch((container, index), {})) is not NotImplemented:
                return result
        owner = self._backends.owner(container)
        backend = self._tracer_among(_parts(index))
        if backend and type(container) in (list, tuple, range) and type(index) is not slice:
            return self._pick(backend, index)
        if type(container) is Range:
            return container.value_at(self._position(container.backend, index, container.length))
        if backend and _is_numpy(container):
            return backend.get_item(backend.cast(container, backend.type_of(container)), index)
        if owner is None:
            return container[index]
        item = owner.get_item(container, index) if backend else container[index]
        return aliases.may_be(owner, item, [container]) if self._gives_view(index) else item

    def __setitem__(self, index: Any, value: Any) -> None:
        container = self._container
        if dispatcher := OVERLOADED.get(operator.setitem):
            if dispatcher.dispatch((container, index, value), {}) is not NotImplemented:
                return
        owner = self._backends.owner(container)
        backend = self._tracer_among(_parts(index))
        if backend and type(container) is list and type(index) is not slice:
            return self._put(backend, index, value)
        if _is_numpy(container) and (
            backend := backend or self._tracer_among([value]) or self._staging(container)
        ):
            if container.base is not None:
                raise StagingError(
                    "This stages a write to a view of a NumPy array, which its base would not see. "
                    "Make the array with the framework instead of NumPy."
                )
            array = backend.cast(container, backend.type_of(container))
            return aliases.replace(self._backends, container, backend.set_item(array, index, value))
        if owner is not None and owner.immutable_arrays:
            aliases.replace(self._backends, container, owner.set_item(container, index, value))
        elif owner is not None and owner.is_tracing():
            owner.write_item(container, index, value)
        else:
            container[index] = value

    def __delitem__(self, index: Any) -> None:
        del self._container[index]

    def _staging(self, container: Any) -> Backend | None:
        """The back end that is tracing a block to which `container` is from outside."""
        is_outer = state.recordings and state.recordings[-1][0].has(container)
        return next(iter(self._backends.tracing()), None) if is_outer else None

    def _position(self, backend: Backend, index: Any, length: Any) -> Any:
        """A traced index into a Python sequence, counted from the start and checked."""
        if self._runtime.checks and (where := Location.current()):
            if not (type(index) is int and type(length) is int):
                outside = conditions.either(backend, index >= length, index < -length)
                checks.fail_if(backend, outside, "IndexError: index out of range", where)
        return (
            index + length * scalars.to_int(backend, index < 0)
            if backend.owns(type(index))
            else index + length * (index < 0)
        )

    def _require_numbers(self, backend: Backend, index: Any, items: list[Any]) -> None:
        kind = backend.type_of(index)
        if kind.shape != () or "int" not in kind.dtype and kind.dtype != "bool":
            raise TypeError(
                f"{type(self._container).__name__} indices must be integers, not {kind.spec}"
            )
        are_numbers = items and all(is_number(item, backend) for item in items)
        if (
            state.could_unroll
            or not are_numbers
            or len({backend.type_of(i).shape for i in items}) > 1
        ):
            raise StagingError(
                f"The index is traced, and this {type(self._container).__name__} does not hold "
                "numbers or arrays of one shape. Index it with a Python int, as in a loop with "
                "`set_loop_options(unroll=True)`, or stack its items into an array."
            )

    def _pick(self, backend: Backend, index: Any) -> Any:
        items = list(self._container)
        self._require_numbers(backend, index, items)
        position = self._position(backend, scalars.to_int(backend, index), len(items))
        if len(items) > _LONGEST_SELECT_CHAIN:
            return backend.get_item(iterators.stack(backend, items), position)
        picked = items[0]  # A chain of selects keeps Python numbers weakly typed.
        for candidate, item in enumerate(items):
            picked = scalars.select(backend, position == candidate, item, picked)
        return aliases.may_be(backend, picked, items)

    def _put(self, backend: Backend, index: Any, value: Any) -> None:
        items = self._container
        self._require_numbers(backend, index, [*items, value])
        position = self._position(backend, scalars.to_int(backend, index), len(items))
        items[:] = [
            scalars.select(backend, position == at, value, old) for at, old in enumerate(items)
        ]


class Parts:
    """The `x` of `x[i][j] = v`, where `x` is immutable."""

    def __init__(self, runtime: Runtime, whole: Any) -> None:
        self._runtime, self._whole = runtime, whole

    def __getitem__(self, index: Any) -> Any:
        whole = self._whole
        if type(whole) is Part:
            return Part(self._runtime, whole.array, [*whole.indices, index])
        owner = self._runtime.backends.owner(whole)
        if owner is not None and owner.immutable_arrays or _is_numpy(whole):
            return Part(self._runtime, whole, [index])
        return Items(self._runtime, whole)[index]


class Part:
    """The `x[i]` of `x[i][j] = v`."""

    def __init__(self, runtime: Runtime, array: Any, indices: list[Any]) -> None:
        self._runtime, self.array, self.indices = runtime, array, indices

    def _path(self, index: Any) -> Any:
        """One index into the whole array, if every step on the way is a single position."""
        backends = self._runtime.backends
        for step in self.indices:
            owner = backends.owner(step)
            if not (owner.type_of(step).shape == () if owner else hasattr(step, "__index__")):
                raise StagingError(
                    "This writes through a slice of an immutable array. Use one subscript, "
                    "as in `a[i, j] = v`."
                )
        return (*self.indices, *(index if type(index) is tuple else [index]))

    def __getitem__(self, index: Any) -> Any:
        return Items(self._runtime, self.array)[self._path(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        Items(self._runtime, self.array)[self._path(index)] = value


class Transposable:
    """The `x` of `x.T`, where `x` is immutable."""

    def __init__(self, backend: Backend, array: Any) -> None:
        self._backend, self._array = backend, array

    def __getattr__(self, name: str) -> Any:
        return aliases.may_be(self._backend, getattr(self._array, name), [self._array])
