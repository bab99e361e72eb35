"""Item reads and writes: all of them in the staging form, and those of eager immutable arrays."""

from __future__ import annotations

import collections
import operator
import sys
from types import FunctionType
from typing import Any

from converter.backends.protocol import Backend
from converter.dispatch.operations import OVERLOADED
from converter.errors import StagingError
from converter.python.callables import special_method
from converter.runtime.control.branching import splitting
from converter.runtime.control.looping import iterators
from converter.runtime.core import checks, failures
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry, special_methods
from converter.runtime.library.stdlib import refusals
from converter.runtime.library.syntax import membership, operators, tables
from converter.runtime.library.syntax.operators import as_scalar
from converter.runtime.values import aliases, kinds, packed
from converter.runtime.values.growing import selections
from converter.runtime.values.growing.arrays import Padded
from converter.runtime.values.merging import picking
from converter.runtime.values.number import affine, numbers
from converter.runtime.values.number.numbers import as_number, is_numeric
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.sequences import Range
from converter.state import log, settings, unconverted
from converter.state.markers import ATOMS
from converter.state.places import Elements, Entries, container_owner

_SEQUENCES = (list, tuple, range, str, bytes, collections.deque)


def _is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and type(value) is numpy.ndarray


def needs_help_eagerly(runtime: Runtime, container: Any) -> bool:
    backend = runtime.backends.owner(container)
    if backend is not None and backend.immutable_arrays:
        return True
    is_overloaded = operator.getitem in OVERLOADED or operator.setitem in OVERLOADED
    return is_overloaded and type(container).__module__ != "builtins"


def _parts(index: Any) -> list[Any]:
    parts = list(index) if type(index) is tuple else [index]
    return [
        p
        for part in parts
        for p in ([part.start, part.stop, part.step] if type(part) is slice else [part])
    ]


def _choice_among(container: Any, index: Any) -> OneOf | None:
    if type(container) is OneOf:
        return container
    if type(index) in ATOMS:
        return None
    return next((part for part in kinds.staged_in(index) if type(part) is OneOf), None)


def _by_overload(runtime: Runtime, operation: Any, *operands: Any) -> Any:
    if dispatcher := OVERLOADED.get(operation):
        if (result := dispatcher.dispatch(operands, {})) is not NotImplemented:
            return result
    return operators.by_rule(runtime, operation, *operands) if state.scope_depth else NotImplemented


def _exported(nest: Any) -> Any:
    """For a subscript of a framework's array, where a list stands for an array."""

    def export(value: Any) -> Any:
        value = value.stacked() if hasattr(type(value), "stacked") else value
        return value if isinstance(value, Padded) else packed.exported(value)

    return kinds.replaced_in(nest, export)


@registry.overload(operator.getitem)
def read(runtime: Runtime, container: Any, index: Any) -> Any:
    container, index = kinds.current(container), kinds.replaced_in(index, lambda staged: staged)
    if type(container) is Part:
        return container[index]
    if (choice := _choice_among(container, index)) is not None:
        if choice is container and _holds_in_each(runtime, choice, index):
            return picking.mapped(choice, lambda one: read(runtime, one, index))
        return splitting.split(choice, lambda _: read(runtime, container, index))
    if (result := _by_overload(runtime, operator.getitem, container, index)) is not NotImplemented:
        return result
    if isinstance(container, Padded):
        return _selected(runtime, container.backend, container, _exported(index))
    if kinds.is_staged(container):
        return container[index]
    if method := special_methods.converted(runtime, container, "__getitem__"):
        return method(index)
    owner = runtime.backends.owner(container)
    if owner is not None or _is_numpy(container):
        return _read_array(runtime, owner, container, kinds.captured(_exported(index)))
    return read_past_method(
        runtime, special_method(type(container), "__getitem__"), container, index
    )


def read_past_method(runtime: Runtime, reader: Any, container: Any, index: Any) -> Any:
    """For a `__getitem__` that is not the user's."""
    if state.reads is not None:
        state.reads.unconverted(operator.getitem, (container, index), {})
    if type(container) is Range and type(index) is not slice:
        at = tables.position(container.backend, as_scalar(index), container.length)
        return container.item_at(at)
    if container is None:  # As on a path that a traced flag rules out.
        raise checks.if_reported(TypeError("'NoneType' object is not subscriptable"))
    if issubclass(type(container), type) or reader is None:
        return container[index]
    if isinstance(container, dict):
        if type(index) not in ATOMS and membership.is_traced_key(runtime, index):
            if type(container) is collections.Counter:
                return tables.look_up(runtime, container, index, 0)
            if hasattr(container, "__missing__"):
                membership.refuse_key("A new key of this dict")
            return tables.look_up(runtime, container, index)
        if hasattr(type(container), "__missing__") and not dict.__contains__(container, index):
            if method := special_methods.converted(runtime, container, "__missing__"):
                return method(index)
            log.will_change(Entries(container))
            return log.made(reader(container, index))
        return reader(container, index)
    if type(index) not in ATOMS and type(index) is not slice and _is_sequence(runtime, container):
        index = as_scalar(index)
        if backend := runtime.backends.tracer(index):
            at = tables.position_in(backend, container, index)
            if type(container) is range and len(container) > 1:  # It may be far too long to list.
                moved = operators.operate(
                    runtime, operator.mul, as_number(backend, at), container.step
                )
                return operators.operate(runtime, operator.add, moved, container.start)
            return tables.pick(backend, container, list(container), at)
    item = reader(container, index)
    return log.made(item) if type(index) is slice and type(container) is list else item


def _is_sequence(runtime: Runtime, container: Any) -> bool:
    """A framework's list of layers is one too."""
    if isinstance(container, _SEQUENCES):
        return True
    is_model = any(backend.state_of(container) is not None for backend in runtime.backends.all())
    return is_model and hasattr(type(container), "__len__") and not hasattr(container, "keys")


def _holds_in_each(runtime: Runtime, choice: OneOf, index: Any) -> bool:
    """Whether `index` is as good in one alternative as in another, so that no branch is needed."""
    cases = list(map(kinds.current, choice.alternatives.values()))
    if all(type(case) is dict for case in cases):
        return type(index) in ATOMS and all(index in case for case in cases)
    if not all(type(case) in (list, tuple) for case in cases) or len(set(map(len, cases))) > 1:
        return False
    size = len(cases[0])
    return -size <= index < size if type(index) is int else bool(runtime.backends.tracer(index))


def _read_array(runtime: Runtime, owner: Backend | None, array: Any, given: Any) -> Any:
    index = _with_arrays(runtime, owner, given) if owner and owner.immutable_arrays else given
    backend = runtime.backends.tracer_among(_parts(index)) or selections.backend_of(_parts(index))
    if backend and owner is None:
        owner, array = backend, backend.cast(array, backend.type_of(array))
    if owner is None:
        return array[index]
    if backend and selections.is_needed(owner, array, index):
        return _selected(runtime, owner, array, index)
    item = owner.get_item(array, index) if backend else array[index]
    if owner.immutable_arrays and type(index) is not slice and getattr(item, "shape", None) == ():
        positions = index if type(index) is tuple else (index,)
        if (
            state.scope_depth
            and not owner.is_variable(array)
            and len(positions) == len(array.shape)
        ):
            affine.note(operator.getitem, [array, *positions], item)
    return aliases.note_shared_memory(owner, item, [array]) if _gives_view(runtime, given) else item


def _selected(runtime: Runtime, backend: Backend, array: Any, index: Any) -> Any:
    selections.require_staged_by_need(backend, index)
    item = selections.read(backend, array, index)
    if not _gives_view(runtime, index):
        return item
    if isinstance(item, Padded):
        aliases.mark_as_view(item, array)
    return aliases.note_shared_memory(backend, item, [array])


def _gives_view(runtime: Runtime, index: Any) -> bool:
    """NumPy copies for an index that holds a list or an array, and gives a view otherwise."""
    for part in _parts(index):
        owner = runtime.backends.owner(part)
        if type(part) is list or isinstance(part, Padded):
            return False
        if _is_numpy(part) or owner and owner.type_of(part).shape != ():
            return False
    return True


def _with_arrays(runtime: Runtime, backend: Backend, index: Any) -> Any:
    """`index`, with an array for each list of positions."""
    if type(index) is tuple:
        return tuple(_with_arrays(runtime, backend, part) for part in index)
    if type(index) is list and index and all(is_numeric(part, backend) for part in index):
        if runtime.backends.tracer_among(index):
            return iterators.stack(backend, index)
        return sys.modules["numpy"].asarray(index)
    return index


@registry.overload(operator.setitem, operator.delitem)
def write(runtime: Runtime, container: Any, index: Any, *value: Any) -> None:
    """Without a value, the item is deleted."""
    container, index = kinds.current(container), kinds.replaced_in(index, lambda staged: staged)
    if (choice := _choice_among(container, index)) is not None:
        if choice is container and value and _holds_in_each(runtime, choice, index):
            for tag, one in choice.alternatives.items():
                is_it, old = choice.is_among(frozenset({tag})), read(runtime, one, index)
                write(runtime, one, index, picking.select(choice.backend, is_it, value[0], old))
        else:
            splitting.split(choice, lambda _: write(runtime, container, index, *value))
        return None
    is_stored = container_owner(container) is not None
    if value and not is_stored and type(choice := kinds.current(value[0])) is OneOf:
        splitting.split(choice, lambda one: write(runtime, container, index, one))
        return None
    value = tuple(value if is_stored else map(kinds.current, value))
    operation, special = (
        (operator.setitem, "__setitem__") if value else (operator.delitem, "__delitem__")
    )
    if _by_overload(runtime, operation, container, index, *value) is not NotImplemented:
        return None
    owner = runtime.backends.owner(container)
    if isinstance(container, Padded) and value:
        _write_array(runtime, container.backend, container, *_exported((index, *value)))
    elif kinds.is_staged(container) or type(container) is Part:
        operation(container, index, *value)
    elif method := special_methods.converted(runtime, container, special):
        method(index, *value)
    elif value and (owner is not None or _is_numpy(container)):
        _write_array(runtime, owner, container, *kinds.captured(_exported((index, *value))))
    else:
        writer = special_method(type(container), special)
        write_past_method(runtime, writer or operation, container, index, *value)


def write_past_method(
    runtime: Runtime, writer: Any, container: Any, index: Any, *value: Any
) -> None:
    """For a `__setitem__` or `__delitem__` that is not the user's."""
    owner = container_owner(container)
    if type(owner) is Entries and type(index) not in ATOMS:
        if value and membership.is_traced_key(runtime, index):
            return tables.assign(runtime, container, index, *value)
        index = membership.key(runtime, index)
    elif type(owner) is Elements and type(index) not in (int, slice):
        if value and (backend := runtime.backends.tracer(index := as_scalar(index))):
            at = tables.position_in(backend, container, index)
            return tables.put(backend, container, range(len(container)), at, *value)
    if type(owner) is Entries and value and dict.__contains__(container, index):
        log.will_write(owner, index)
    elif type(owner) is Elements and value and type(index) is int and len(container):
        log.will_write(owner, index % len(container))
    elif owner is not None:
        log.will_change(owner)
    if type(owner) is Elements and value and type(index) is slice:
        value = (runtime.elements(value[0]),)
    if owner is None:
        refusals.require_no_unseen_change(container, "__setitem__" if value else "__delitem__")
    if type(writer) is FunctionType or owner is None and log.block():  # A library's code runs.
        unconverted.hand(runtime.backends, [container], depth=3)
    elif owner is None:
        log.note_unlogged()
    with settings.around_write(container):
        writer(container, index, *value)
    return None


def _write_array(
    runtime: Runtime, owner: Backend | None, array: Any, index: Any, value: Any
) -> None:
    if owner is None:
        block = log.block()
        backend = runtime.backends.tracer_among([*_parts(index), value])
        if backend is None and block and block.is_outer(array):
            backend = next(iter(runtime.backends.tracing()), None)
        if backend is None:
            array[index] = value
        elif array.base is not None:
            raise StagingError(
                "This stages a write to a view of a NumPy array, which its base would not see. "
                "Make the array with the framework instead of NumPy."
            )
        else:
            staged = backend.cast(array, backend.type_of(array))
            aliases.replace(runtime.backends, array, _set(backend, staged, index, value))
    elif owner.immutable_arrays:
        if (new := _set(owner, array, index, value)) is not array:  # A `Ref` stays.
            aliases.replace(runtime.backends, array, new)
    elif owner.is_tracing():
        owner.write_item(array, index, value)
    else:
        array[index] = value


def _set(backend: Backend, array: Any, index: Any, value: Any) -> Any:
    if selections.is_needed(backend, array, index) or isinstance(value, Padded):
        selections.require_staged_by_need(backend, index)
        return selections.written(backend, array, index, value)
    return backend.set_item(array, index, value)


class Items:
    """The `x` of `x[i]`."""

    __slots__ = ("container", "is_updating", "runtime")

    def __init__(self, runtime: Runtime, container: Any, is_updating: bool = False) -> None:
        self.runtime, self.container, self.is_updating = runtime, container, is_updating

    def __getitem__(self, index: Any) -> Any:
        try:
            item = log.taken_from(self.container, read(self.runtime, self.container, index))
        except Exception as error:
            if type(error) is IndexError and (kind := numbers.python_type(self.container)):
                raise TypeError(f"'{kind.__name__}' object is not subscriptable") from None
            failures.blame(error, "This subscript")
            raise
        return operators.Operand(self.runtime, item) if self.is_updating else item

    def __setitem__(self, index: Any, value: Any) -> None:
        write(self.runtime, self.container, index, value)

    def __delitem__(self, index: Any) -> None:
        write(self.runtime, self.container, index)


class Parts:
    """The `x` of `x[i][j] = v`. If `x` is an immutable array, the write has to reach it."""

    def __init__(self, runtime: Runtime, whole: Any) -> None:
        self._runtime, self._whole = runtime, whole

    def __getitem__(self, index: Any) -> Any:
        whole = kinds.current(self._whole)
        if type(whole) is Part:
            return Part(self._runtime, whole.array, [*whole.indices, index])
        owner = self._runtime.backends.owner(whole)
        lifting = kinds.LIFTINGS.get(type(whole))
        is_replaced = _is_numpy(whole) and not (lifting and lifting.is_whole)
        if is_replaced or owner is not None and owner.immutable_arrays:
            return Part(self._runtime, whole, [index])
        return read(self._runtime, whole, index)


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
        return read(self._runtime, self.array, self._path(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        write(self._runtime, self.array, self._path(index), value)
