"""Runs a call on traced arrays, notes what it returned and wrote, and undoes the writes."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from converter.backends.registry import Backends
from converter.compiled import loans
from converter.compiled.layout import Node
from converter.compiled.outcome import Outcome, Write
from converter.compiled.reach import Reach
from converter.errors import Location, StagingError
from converter.runtime.core.session import state
from converter.state import places
from converter.state.markers import UNBOUND
from converter.state.places import Owner


def record(
    reach: Reach, stand_ins: Sequence[Any], backends: Backends, where: Location | None
) -> Outcome:
    was_compiling, state.is_compiling = state.is_compiling, True
    try:
        with loans.borrowed(reach.claims()):
            return _record(reach, stand_ins, backends, where)
    finally:
        state.is_compiling = was_compiling


def _record(
    reach: Reach, stand_ins: Sequence[Any], backends: Backends, where: Location | None
) -> Outcome:
    holders = [(node, owner) for node in reach.nodes for owner in node.holders]
    hidden = [(label, owner, owner.read()) for label, owner in reach.hidden]
    originals = [(owner, owner.read()) for _, owner in holders]
    try:
        args, kwargs, values = _substitute(reach, stand_ins)
        holders = [(node, _owner_now(node, owner, values)) for node, owner in holders]
        starts = [owner.read() for _, owner in holders]
        result = reach.function(*args, **kwargs)
        for label, owner, before in hidden:
            if owner.differs(before, owner.read()):
                owner.reset(before)
                raise StagingError(
                    f"This function changes the state of `{label}`, which is not one of the "
                    "framework's values. Its Python runs once, while it is traced, so later calls "
                    "would not. Use the framework's arrays and random numbers, or pass values in.",
                    where,
                )
        writes = [
            Write(node, owner, keys, now)
            for (node, owner), start in zip(holders, starts, strict=True)
            if (keys := owner.differs(start, now := owner.read()))
        ]
        return Outcome(reach, values, result, writes, where)
    finally:
        for owner, contents in originals:
            _restore(owner, contents)


def _restore(owner: Owner, contents: dict[Any, Any]) -> None:
    now = owner.read()
    keys = owner.differs(contents, now)
    if keys and list(now) != list(contents) and places.container_owner(owner.target):
        if type(owner) is not places.Global:
            return owner.reset(contents)
    for key in keys:
        owner.write(key, contents.get(key, UNBOUND))


def _substitute(reach: Reach, stand_ins: Sequence[Any]) -> tuple[list[Any], Any, list[Any]]:
    """Put the traced arrays in their places. Gives the arguments, and each node's value now."""
    values = [node.value for node in reach.nodes]
    for node, stand_in in zip(reach.inputs, stand_ins, strict=True):
        values[node.index] = stand_in
    args, kwargs = list(reach.args), dict(reach.kwargs)
    for node in reversed(reach.nodes):  # Children before their parents.
        value, parent = values[node.index], node.parent
        if value is node.value or node.is_fixed:
            continue
        if parent is None:
            (args if type(node.key) is int else kwargs)[node.key] = value
        elif node.owner is None:
            items = list(values[parent.index])
            items[node.key] = value
            values[parent.index] = _like(parent.value, items)
        else:
            if values[parent.index] is parent.value and _may_be_copied(parent):
                values[parent.index] = _copy(parent.value)
            _owner_now(parent, node.owner, values).write(node.key, value)
    for owner, name, lent in reach.loans:
        owner.write(name, lent)
    return args, kwargs, values


def _may_be_copied(node: Node) -> bool:
    """Parameters are often shared between threads, so they are left as they are if that works."""
    kind = type(node.value)
    is_frozen = getattr(getattr(kind, "__dataclass_params__", None), "frozen", False)
    is_data = kind in (dict, list) or is_frozen and len(node.holders) == 1
    return is_data and node.parameter is not None and not (node.is_shared or node.is_fixed)


def _copy(value: Any) -> Any:
    if type(value) in (dict, list):
        return copy.copy(value)
    twin, slots = object.__new__(type(value)), places.slots_of(type(value))
    places.Attributes(twin, slots).reset(places.Attributes(value, slots).read())
    return twin


def _like(original: tuple[Any, ...], items: list[Any]) -> Any:
    kind = type(original)
    made = kind(items) if hasattr(kind, "n_fields") else tuple.__new__(kind, items)
    if hasattr(made, "__dict__"):
        vars(made).update(vars(original))
    return made


def _owner_now(node: Node, owner: Owner, values: list[Any]) -> Owner:
    value = values[node.index]
    if value is node.value:
        return owner
    if isinstance(owner, places.Attributes):
        return places.Attributes(value, places.slots_of(type(value)))
    return type(owner)(value)
