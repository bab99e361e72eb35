"""Python's lists, tuples and dicts under a traced index or key."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.control import iterators
from converter.runtime.core import checks, conditions
from converter.runtime.core.session import UNBOUND, state
from converter.runtime.values import aliases, scalars
from converter.runtime.values.merge import is_number

if TYPE_CHECKING:
    from converter.runtime.namespace import Runtime

_LONGEST_SELECT_CHAIN = 16


def position(runtime: Runtime, backend: Backend, index: Any, length: Any) -> Any:
    """A traced index into a Python sequence, counted from the start and checked."""
    if runtime.checks and (where := Location.current()):
        if not (type(index) is int and type(length) is int):
            outside = conditions.either(backend, index >= length, index < -length)
            checks.fail_if(backend, outside, "IndexError: index out of range", where)
    return (
        index + length * scalars.to_int(backend, index < 0)
        if backend.owns(type(index))
        else index + length * (index < 0)
    )


def position_in(runtime: Runtime, backend: Backend, sequence: Any, index: Any) -> Any:
    kind = backend.type_of(index)
    if kind.shape != () or "int" not in kind.dtype and kind.dtype != "bool":
        raise TypeError(f"{type(sequence).__name__} indices must be integers, not {kind.spec}")
    if state.could_unroll:
        raise _not_alike(sequence)
    return position(runtime, backend, scalars.to_int(backend, index), len(sequence))


def _not_alike(table: Any) -> StagingError:
    return StagingError(
        f"The index is traced, and this {type(table).__name__} does not hold "
        "numbers or arrays of one shape. Index it with a Python int, as in a loop with "
        "`set_loop_options(unroll=True)`, or stack its items into an array."
    )


def _are_alike(backend: Backend, items: Sequence[Any]) -> bool:
    are_numbers = all(is_number(item, backend) for item in items)
    return are_numbers and len({backend.type_of(item).shape for item in items}) == 1


def pick(backend: Backend, table: Any, items: Sequence[Any], at: Any) -> Any:
    """`items[at]`. A row that is a list comes back as a tuple, so that no write to it is lost."""
    kinds = set(map(type, items))
    if len(kinds) == 1 and issubclass(kind := kinds.pop(), list | tuple):
        if len(set(map(len, items))) == 1:
            parts = [pick(backend, table, column, at) for column in zip(*items, strict=True)]
            return tuple.__new__(kind if issubclass(kind, tuple) else tuple, parts)
    if not _are_alike(backend, items):
        raise _not_alike(table)
    if len(items) > _LONGEST_SELECT_CHAIN:
        return aliases.may_be(backend, backend.get_item(iterators.stack(backend, items), at), items)
    picked = items[0]  # A chain of selects keeps Python numbers weakly typed.
    for candidate, item in enumerate(items):
        picked = scalars.select(backend, at == candidate, item, picked)
    return aliases.may_be(backend, picked, items)


def put(backend: Backend, table: Any, keys: Sequence[Any], at: Any, value: Any) -> None:
    """`table[keys[at]] = value`."""
    if not _are_alike(backend, [*(table[key] for key in keys), value]):
        raise _not_alike(table)
    for candidate, key in enumerate(keys):
        chosen = scalars.select(backend, at == candidate, value, table[key])
        table[key] = aliases.may_be(backend, chosen, [table[key]])


def _find(runtime: Runtime, backend: Backend, table: Any, key: Any) -> tuple[list[Any], Any]:
    """The keys that `key` could equal, and its position among them: their count if it is absent."""
    if state.could_unroll:
        raise _not_alike(table)
    parts = key if type(key) is tuple else (key,)
    spelt = {k: k if type(k) is tuple else (k,) for k in table}
    keys = [k for k in table if (type(k) is tuple) == (type(key) is tuple)]
    keys = [k for k in keys if len(spelt[k]) == len(parts)]
    at: Any = backend.cast(len(keys), backend.type_of(0))
    for candidate, known in enumerate(keys):
        tests = [runtime.matches(*pair) for pair in zip(parts, spelt[known], strict=True)]
        is_it = functools.reduce(functools.partial(conditions.both, backend), tests)
        at = scalars.select(backend, is_it, candidate, at)
    return keys, at


def _require_key(runtime: Runtime, backend: Backend, is_absent: Any) -> None:
    if runtime.checks and (where := Location.current()):
        checks.fail_if(backend, is_absent, "KeyError: the traced key is not in this dict", where)


def look_up(
    runtime: Runtime, backend: Backend, table: Any, key: Any, default: Any = UNBOUND
) -> Any:
    keys, at = _find(runtime, backend, table, key)
    if default is UNBOUND:
        _require_key(runtime, backend, at == len(keys))
    values = [table[known] for known in keys]
    return pick(backend, table, values if default is UNBOUND else [*values, default], at)


def assign(runtime: Runtime, backend: Backend, table: Any, key: Any, value: Any) -> None:
    keys, at = _find(runtime, backend, table, key)
    if not keys:
        raise StagingError(
            "The key is traced, so the size of this dict would be too. Give it every key first, "
            "or use an array."
        )
    _require_key(runtime, backend, at == len(keys))
    put(backend, table, keys, at, value)


def traced_key(runtime: Runtime, key: Any) -> Backend | None:
    """The back end of a key that stands for a number. PyTorch's optimisers key by identity."""
    for part in key if type(key) is tuple else [key]:
        if (backend := runtime.backends.tracer(part)) and scalars.is_integral(backend, part):
            return backend if backend.type_of(part).shape == () else None
    return None


def get(runtime: Runtime, table: Any, key: Any, default: Any = None, /) -> Any:
    """`dict.get`."""
    backend = traced_key(runtime, key)
    if backend is None:
        return table.get(key, default)
    return look_up(runtime, backend, table, key, default)
