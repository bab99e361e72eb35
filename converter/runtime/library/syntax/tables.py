"""Python's lists, tuples and dicts under a traced index or key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.core import checks, conditions
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry
from converter.runtime.library.stdlib import ordering
from converter.runtime.library.syntax import membership
from converter.runtime.values.merging import picking
from converter.runtime.values.number import scalars
from converter.state import log
from converter.state.markers import UNBOUND
from converter.state.places import container_owner

_ABSENT = "the traced key is not in this dict"


def position(backend: Backend, index: Any, length: Any) -> Any:
    """A traced index into a Python sequence, counted from the start and checked."""
    outside = conditions.either(backend, index >= length, index < -length)
    checks.require(backend, outside, IndexError("index out of range"))
    from_start = scalars.select(backend, index < 0, index + length, index)
    return scalars.select(backend, outside, 0, from_start)


def position_in(backend: Backend, sequence: Any, index: Any) -> Any:
    kind, name = backend.type_of(index), type(sequence).__name__
    if kind.shape != () or not scalars.is_integral(backend, index):
        raise TypeError(f"{name} indices must be integers, not {kind.spec}")
    _require_staged_by_need(sequence)
    if not len(sequence):
        raise checks.as_if_raised(IndexError(f"{name} index out of range"))
    return position(backend, scalars.to_int(backend, index), len(sequence))


def _require_staged_by_need(table: Any) -> None:
    """A loop that could be unrolled is, so that the index is Python's again."""
    if state.session.could_unroll:
        raise StagingError(f"The index into this {type(table).__name__} is traced.")


def pick(backend: Backend, table: Any, items: Sequence[Any], at: Any) -> Any:
    return picking.pick(
        backend, at, dict(enumerate(items)), f"the item of this {type(table).__name__}"
    )


def put(backend: Backend, table: Any, keys: Sequence[Any], at: Any, value: Any) -> None:
    """`table[keys[at]] = value`."""
    owner = container_owner(table)
    assert owner is not None
    for candidate, key in enumerate(keys):
        log.will_write(owner, key)
        owner.write(key, picking.select(backend, backend.truth(at == candidate), value, table[key]))


def _find(runtime: Runtime, table: Any, key: Any) -> tuple[Any, list[Any], Any]:
    """The keys that `key` could equal, and its position among them: their count if it is absent."""
    _require_staged_by_need(table)
    if (place := membership.place_among(runtime, table, key)) is not None:
        return runtime.backends.tracer(place), list(table), place
    tests = {known: ordering.is_equal(runtime, key, known) for known in table}
    tests = {known: test for known, test in tests.items() if test is not False}
    backend = runtime.backends.tracer_among(tests.values())
    at: Any = len(tests)
    for candidate, test in enumerate(tests.values()):
        at = scalars.select(backend, test, candidate, at) if backend else candidate
    return backend, list(tests), at


def look_up(runtime: Runtime, table: Any, key: Any, default: Any = UNBOUND) -> Any:
    backend, keys, at = _find(runtime, table, key)
    values = [table[known] for known in keys]
    if default is UNBOUND:
        checks.require(backend, at == len(keys), KeyError(_ABSENT))
    else:
        values.append(default)
    return pick(backend, table, values, at) if backend else values[at]


def assign(runtime: Runtime, table: Any, key: Any, value: Any) -> None:
    backend, keys, at = _find(runtime, table, key)
    if backend is None:
        membership.refuse_key("A new key of this dict")
    checks.require(backend, at == len(keys), KeyError(_ABSENT))
    put(backend, table, keys, at, value)


@registry.method(dict, "get")
def get(runtime: Runtime, table: Any, key: Any, default: Any = None, /) -> Any:
    if membership.is_traced_key(runtime, key):
        return look_up(runtime, table, key, default)
    return table.get(key, default)
