"""When a concrete container becomes a growing one: the operations that would make it traced."""

from __future__ import annotations

import collections
import operator
from collections.abc import Callable
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry
from converter.runtime.library.containers import cells
from converter.runtime.library.syntax import membership, operators
from converter.runtime.values import kinds
from converter.runtime.values.growing import containers, items, ties
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.number import affine, numbers, scalars
from converter.runtime.values.one_of import OneOf
from converter.state.markers import ATOMS

#: Up to this size, a select for each item serves a traced index or key.
_MOST_SELECTED = 16
_SEQUENCES = (list, tuple, collections.deque)
_DICTS = (dict, collections.defaultdict, collections.OrderedDict, collections.Counter)
_MUTABLE = (list, collections.deque, set, *_DICTS)
_WRITING_METHODS = frozenset("""
    append appendleft clear extend insert pop remove reverse sort update setdefault popitem
""".split())  # fmt: skip
_KEYED_METHODS = frozenset("add discard move_to_end pop remove setdefault".split())


def backend_of_key(runtime: Runtime, key: Any) -> Backend | None:
    """The back end of a key that is compared by a traced value. PyTorch's tensors are not."""
    key = kinds.current(key)
    if isinstance(key, tuple):
        return next(filter(None, (backend_of_key(runtime, part) for part in key)), None)
    if type(key) is OneOf:
        return key.backend
    if type(key) in ATOMS or not membership.is_traced_key(runtime, key):
        return None
    if kinds.is_staged(key):
        return key.backend if getattr(key, "is_scalar", False) else None
    backend = runtime.backends.tracer(key)
    return backend if backend and (backend.immutable_arrays or numbers.python_type(key)) else None


def _bounds(index: Any) -> tuple[Any, ...]:
    return (index.start, index.stop, index.step) if type(index) is slice else (index,)


def _backend_of_index(runtime: Runtime, index: Any) -> Backend | None:
    for part in map(kinds.current, _bounds(index)):
        if backend := part.backend if kinds.is_staged(part) else runtime.backends.tracer(part):
            return backend
    return None


def _unless_unrolled(container: Any, *values: Any) -> None:
    """A loop that could be unrolled is, if that may make these Python values again."""
    traced = [value for value in values if type(value) not in ATOMS]
    is_by_choice = state.session.could_unroll or state.session.rolling
    if is_by_choice and all(None not in affine.bounds(value) for value in traced):
        raise StagingError(f"The index into this {type(container).__name__} is traced.")


def _present() -> dict[tuple[int, int], Any]:
    """By the ids of a dict and a traced key: the keys that a read has shown to be there."""
    return state.session.table(_present, dict)


def _is_long(container: Any) -> bool:
    return len(container) > _MOST_SELECTED


def _are_numeric(keys: Any) -> bool:
    return all(
        type(key) in (bool, int, float) or type(key) is tuple and _are_numeric(key) for key in keys
    )


def _of_sequence(runtime: Runtime, operation: Any, sequence: Any, index: Any, *value: Any) -> Any:
    backend = _backend_of_index(runtime, index)
    if type(index) is slice:
        backend = backend or next(filter(None, map(cells.backend_if_growing, value)), None)
    elif backend and operation is not operator.delitem:
        is_table = _is_long(sequence) and (value or type(sequence[0]) is list)
        backend = backend if is_table and cells.are_alike(backend, sequence) else None
    if backend is None or type(sequence) is tuple and operation is not operator.getitem:
        return NotImplemented
    _unless_unrolled(sequence, *_bounds(index))
    if operation is operator.getitem:
        return containers.latent(backend, sequence)[index]
    return operation(containers.promoted(backend, sequence), index, *value)


def _of_mapping(runtime: Runtime, operation: Any, mapping: Any, key: Any, *value: Any) -> Any:
    backend = backend_of_key(runtime, key)
    if backend is None:
        return NotImplemented
    is_present = (id(mapping), id(key)) in _present()
    if operation is operator.getitem and not getattr(mapping, "default_factory", None):
        if type(mapping) is not collections.Counter:
            _present()[id(mapping), id(key)] = mapping, key
        if not (_is_long(mapping) and _are_numeric(mapping)):
            return NotImplemented
        _unless_unrolled(mapping, key)
        return containers.latent(backend, mapping)[key]
    if value and is_present and not _is_long(mapping):
        return NotImplemented
    _unless_unrolled(mapping, key)
    return operation(containers.promoted(backend, mapping), key, *value)


def _through_link(item: Any, change: Callable[[Any], Any]) -> Any:
    """Change a copy of a list or a dict that was read from a growing container, and put it back."""
    link = containers.link_of(item)
    assert link is not None
    copy = link.value()
    result = change(copy)
    link.write(copy)
    return result


def _holds_already(record: Any, key: Any, value: Any) -> bool:
    """As at the end of `record[key] += change`, where that is an array."""
    if type(key) not in ATOMS or not ties.of_whole(value):
        return False
    entries = record if type(record) is dict else dict(enumerate(record))
    return ties.are_one_item(entries.get(key), value)


@precedence.OPERATORS.add("growing containers")
def _rule(runtime: Runtime, operation: Any, *operands: Any) -> Any:
    first, last, kind = operands[0], operands[-1], type(operands[0])
    if kind not in items.CLASSES:
        is_repeat = operation is operator.mul and type(last) in _SEQUENCES
        return _rule(runtime, operation, last, first) if is_repeat else NotImplemented
    if operation in (operator.getitem, operator.setitem, operator.delitem):
        if operation is not operator.getitem and containers.link_of(first):
            if operation is operator.setitem and _holds_already(*operands):
                return None
            return _through_link(first, lambda copy: runtime.call(operation)(copy, *operands[1:]))
        if type(operands[1]) in ATOMS or kind in (set, frozenset):
            return NotImplemented
        return (_of_sequence if kind in _SEQUENCES else _of_mapping)(runtime, operation, *operands)
    if operation is operator.contains:
        is_table = kind not in _SEQUENCES and _is_long(first)
        backend = backend_of_key(runtime, last) if is_table else None
        if backend is None or not _are_numeric(first):
            return NotImplemented
        return containers.latent(backend, first).contains(last)
    if operation in (operator.mul, operator.imul) and kind in _SEQUENCES:
        backend = _backend_of_index(runtime, last)
        count = last.scalar() if backend and getattr(last, "is_scalar", False) else last
        if backend is None or not _is_count(backend, count):
            return NotImplemented
        _unless_unrolled(first, count)
        if operation is operator.imul and kind is not tuple:
            promoted: Any = containers.promoted(backend, first)
            promoted *= count
            return promoted
        return containers.copy_of(backend, first) * count
    if operators.SPELLINGS[operation].plain and kind in _MUTABLE:
        backend = cells.backend_if_growing(last)
        if backend is None and (link := containers.link_of(first)):
            backend = link.parent.backend
        return operation(containers.promoted(backend, first), last) if backend else NotImplemented
    return NotImplemented


def _is_count(backend: Backend, value: Any) -> bool:
    if not backend.owns(type(value)) or numbers.is_size(value) and not backend.immutable_arrays:
        return backend.owns(type(value))
    return backend.type_of(value).shape == () and scalars.is_integral(backend, value)


def _backend_for_method(runtime: Runtime, container: Any, name: str, args: Any) -> Backend | None:
    """The back end, if this call changes the container in a way that is traced."""
    if not args:
        return None
    if type(container) in _SEQUENCES:
        if name in ("extend", "extendleft"):
            return cells.backend_if_growing(args[0])
        if name == "remove":
            return cells.tracer_within(runtime, [args[0], *container])
        return _backend_of_index(runtime, args[0]) if name in ("insert", "pop", "rotate") else None
    if name in _KEYED_METHODS:
        return backend_of_key(runtime, args[0])
    if name.endswith("update") or name == "subtract" or type(container) is set:
        return next(filter(None, (backend_of_keys(runtime, each) for each in args)), None)
    return None


def backend_of_keys(runtime: Runtime, iterable: Any) -> Backend | None:
    """The back end, if hashing the items of `iterable` needs one."""
    if type(iterable) in _SEQUENCES:
        return next(filter(None, (backend_of_key(runtime, item) for item in iterable)), None)
    backend = runtime.backends.tracer(iterable)
    if backend and backend.immutable_arrays and not backend.is_stream(iterable):
        return backend
    is_array = kinds.is_staged(iterable) and hasattr(iterable, "is_scalar")
    return iterable.backend if is_array else cells.backend_if_growing(iterable)


@registry.method_interceptor(*_MUTABLE)
def _method(runtime: Runtime, container: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    target = containers.lifted(container)
    if isinstance(target, Growing):  # The method was looked up before the container was promoted.
        return runtime.call(getattr(target, name))(*args, **kwargs)
    if (link := containers.link_of(container)) and name in _WRITING_METHODS:
        if type(container) is not list:
            return _through_link(
                container, lambda c: runtime.call(getattr(c, name))(*args, **kwargs)
            )
        backend: Backend | None = link.parent.backend
    elif name == "get" and args and _is_long(container):
        backend = backend_of_key(runtime, args[0])
        if backend is None or not _are_numeric(container):
            return NotImplemented
        return runtime.call(containers.latent(backend, container).get)(*args, **kwargs)
    else:
        backend = _backend_for_method(runtime, container, name, args)
    if backend is None or name.startswith("__"):
        return NotImplemented
    if name in _KEYED_METHODS or name in ("insert", "rotate"):
        _unless_unrolled(container, *args[:1])
    is_read = type(container) is set and not (name in _KEYED_METHODS or name.endswith("update"))
    stand_in = (containers.copy_of if is_read else containers.promoted)(backend, container)
    return runtime.call(getattr(stand_in, name))(*args, **kwargs)


kinds.LIFTINGS.update(
    dict.fromkeys(_MUTABLE, kinds.Lifting(containers.lifted, containers.stand_in_of))
)
