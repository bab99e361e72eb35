"""Stand-ins for a container whose items are read or written."""

from __future__ import annotations

import operator
import sys
from typing import TYPE_CHECKING, Any

from converter.backends.protocol import Backend
from converter.dispatch.operations import OVERLOADED
from converter.errors import StagingError
from converter.python import stack
from converter.runtime.control import iterators
from converter.runtime.core.session import state
from converter.runtime.library import tables
from converter.runtime.values import aliases, padded, scalars, selections
from converter.runtime.values.merge import is_number
from converter.runtime.values.sequences import Range

if TYPE_CHECKING:
    from converter.runtime.namespace import Runtime


def _is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray


def needs_stand_in(runtime: Runtime, container: Any) -> bool:
    backend = runtime.backends.owner(container)
    if backend is not None:
        return backend.immutable_arrays or backend.is_tracing() or _is_overloaded()
    if type(container) in (list, tuple, dict, range, Range) or _is_numpy(container):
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
    def __init__(self, runtime: Runtime, container: Any, sizes: tuple[Any, ...] = ()) -> None:
        """`sizes` has the source of each slice's size, where that is known."""
        self._runtime, self._backends, self._container = runtime, runtime.backends, container
        self._sizes = sizes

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
        runtime, given = self._runtime, index
        if type(container) is dict:
            keyed = tables.traced_key(runtime, index)
            return tables.look_up(runtime, keyed, container, index) if keyed else container[index]
        if owner and owner.immutable_arrays:
            index = self._with_arrays(owner, index)
        backend = self._tracer_among(_parts(index))
        if backend and type(container) in (list, tuple, range) and type(index) is not slice:
            at = tables.position_in(runtime, backend, container, index)
            return tables.pick(backend, container, container, at)
        if type(container) is Range:
            at = tables.position(runtime, container.backend, index, container.length)
            return container.value_at(at)
        if backend and _is_numpy(container):
            owner, container = backend, backend.cast(container, backend.type_of(container))
        if owner is None:
            return container[index]
        if backend and selections.is_needed(owner, index):
            return self._selection(owner, index).read(container)
        item = owner.get_item(container, index) if backend else container[index]
        return aliases.may_be(owner, item, [container]) if self._gives_view(given) else item

    def __setitem__(self, index: Any, value: Any) -> None:
        container = self._container
        if dispatcher := OVERLOADED.get(operator.setitem):
            if dispatcher.dispatch((container, index, value), {}) is not NotImplemented:
                return
        owner = self._backends.owner(container)
        backend = self._tracer_among(_parts(index))
        if backend and type(container) is list and type(index) is not slice:
            at = tables.position_in(self._runtime, backend, container, index)
            return tables.put(backend, container, range(len(container)), at, value)
        if type(container) is dict and (keyed := tables.traced_key(self._runtime, index)):
            return tables.assign(self._runtime, keyed, container, index, value)
        if _is_numpy(container) and (
            backend := backend or self._tracer_among([value]) or self._staging(container)
        ):
            if container.base is not None:
                raise StagingError(
                    "This stages a write to a view of a NumPy array, which its base would not see. "
                    "Make the array with the framework instead of NumPy."
                )
            array = backend.cast(container, backend.type_of(container))
            return aliases.replace(
                self._backends, container, self._set(backend, array, index, value)
            )
        if owner is not None and owner.immutable_arrays:
            aliases.replace(self._backends, container, self._set(owner, container, index, value))
        elif owner is not None and owner.is_tracing():
            owner.write_item(container, index, value)
        else:
            container[index] = value

    def _set(self, backend: Backend, array: Any, index: Any, value: Any) -> Any:
        if selections.is_needed(backend, index):
            return self._selection(backend, index).written(array, value)
        if type(value) is padded.Padded:
            padded.refuse("assigning it here")
        return backend.set_item(array, index, value)

    def __delitem__(self, index: Any) -> None:
        del self._container[index]

    def _staging(self, container: Any) -> Backend | None:
        """The back end that is tracing a block to which `container` is from outside."""
        is_outer = state.recordings and state.recordings[-1][0].has(container)
        return next(iter(self._backends.tracing()), None) if is_outer else None

    def _selection(self, backend: Backend, index: Any) -> selections.Selection:
        frame = next(stack.generated_frames())
        variables = stack.read_variables(frame) if self._sizes else {}
        sizes = [size and eval(size, frame.f_globals, variables) for size in self._sizes]
        return selections.Selection(backend, self._runtime.checks, index, sizes)

    def _with_arrays(self, backend: Backend, index: Any) -> Any:
        """`index`, with an array for each list of positions."""
        if type(index) is tuple:
            return tuple(self._with_arrays(backend, part) for part in index)
        if type(index) is list and index and all(is_number(part, backend) for part in index):
            return iterators.stack(backend, index) if self._tracer_among(index) else _numpy(index)
        return index


def _numpy(values: list[Any]) -> Any:
    return sys.modules["numpy"].asarray(values)


class AnyRow:
    """The `x[i]` of `x[i][j] = v`, where `x` is a list of lists and `i` is traced."""

    def __init__(self, runtime: Runtime, backend: Backend, rows: Any, index: Any) -> None:
        self._runtime, self._backend, self._table = runtime, backend, rows
        self._at = tables.position_in(runtime, backend, rows, index)

    def __getitem__(self, index: Any) -> Any:
        column = [Items(self._runtime, row)[index] for row in self._table]
        return tables.pick(self._backend, self._table, column, self._at)

    def __setitem__(self, index: Any, value: Any) -> None:
        for candidate in range(len(self._table)):
            row = Items(self._runtime, self._table[candidate])
            row[index] = scalars.select(self._backend, self._at == candidate, value, row[index])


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
        if type(whole) in (list, tuple) and (backend := self._runtime.backends.tracer(index)):
            return AnyRow(self._runtime, backend, whole, index)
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
