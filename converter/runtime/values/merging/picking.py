"""Picking among values that exist already, by a traced position. No branch is needed for that."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import Location, StagingError
from converter.runtime.core import conditions
from converter.runtime.core.conditions import Narrowing
from converter.runtime.core.session import state
from converter.runtime.values import aliases, kinds
from converter.runtime.values.kinds import Filled
from converter.runtime.values.merging import variables, wording
from converter.runtime.values.merging.merge import Join, Mismatch, Slot, fill
from converter.runtime.values.number import numbers, ranges
from converter.runtime.values.number.numbers import PYTHON_NUMBERS
from converter.runtime.values.one_of import OneOf
from converter.state import tree
from converter.state.log import Changes, Journal
from converter.state.markers import UNNEEDED

_LONGEST_SELECT_CHAIN = 16


def pick(backend: Backend, at: Any, values: Mapping[int, Any], label: str) -> Any:
    """`values[at]`, where `at` is traced and is sure to be one of the keys."""
    try:
        return _merged(backend, at, values, label, allows_choices=True)
    except Mismatch:
        return OneOf(backend, at, values, label, Location.current())


def select(backend: Backend, test: Any, first: Any, second: Any, label: str = "the value") -> Any:
    """`first if test else second`, for values of any kind."""
    if type(test) is bool:
        return first if test else second
    join = _join(backend, 2, allows_choices=True)
    try:
        build = join.add([first, second], label)
    except Mismatch as mismatch:
        raise StagingError(wording.branch_mismatch(mismatch, backend, False)) from None
    return build(Filled([noted(backend, s, selected(backend, test, s)) for s in join.slots]))


def mapped(choice: OneOf, function: Callable[[Any], Any]) -> Any:
    """`function(choice)`, for one that cannot fail, and has no effects and next to no cost."""
    results = {index: function(value) for index, value in choice.alternatives.items()}
    if all(type(result) is bool for result in results.values()):
        return choice.is_among(frozenset(index for index, result in results.items() if result))
    return pick(choice.backend, choice.tag, results, choice.label)


def collapsed(choice: OneOf) -> Any:
    """One copy that stands for all the alternatives, if they differ only in numbers and arrays."""
    try:
        return _merged(choice.backend, choice.tag, choice.alternatives, choice.label, False)
    except Mismatch:
        return choice


def _join(backend: Backend, paths: int, allows_choices: bool) -> Join:
    where = Location.here()
    changes = [Changes(narrowed=conditions.narrowed())] * paths
    return Join(backend, Journal(), changes, where, allows_choices=allows_choices)


def _merged(
    backend: Backend, at: Any, values: Mapping[int, Any], label: str, allows_choices: bool
) -> Any:
    join, keys = _join(backend, len(values), allows_choices), list(values)
    build = join.add(list(values.values()), label, may_be_missing=True)
    if join.copied and allows_choices:  # A write to what is picked must reach the original.
        raise Mismatch("value", label, None, None)
    found = build(Filled([noted(backend, s, _picked(backend, at, keys, s)) for s in join.slots]))
    for leaf in tree.leaves(found, kinds.flatten) if state.session.has_widened else ():
        if numbers.known_of(leaf).forms:
            numbers.number_of(leaf).is_picked = True
    return found


def _picked(backend: Backend, at: Any, keys: list[int], slot: Slot) -> Any:
    pairs = [pair for pair in zip(keys, slot.values, strict=True) if pair[1] is not UNNEEDED]
    if all(type(value) is int and value == key for key, value in pairs):
        return backend.alias(at) if backend.type_of(at) == slot.type else fill(backend, slot, at)
    if len(pairs) > _LONGEST_SELECT_CHAIN and keys == list(range(len(keys))):
        return fill(backend, slot, backend.get_item(_stacked(backend, slot), at))
    picked = fill(backend, slot, pairs[0][1])
    for key, value in pairs[1:]:
        picked = backend.select(backend.truth(at == key), fill(backend, slot, value), picked)
    return picked


def _stacked(backend: Backend, slot: Slot) -> Any:
    numpy = sys.modules.get("numpy")
    are_constants = all(type(value) in PYTHON_NUMBERS for value in slot.values)
    if numpy is None or not are_constants or slot.type.shape != ():
        return backend.stack([fill(backend, slot, value) for value in slot.values])
    table = numpy.array(slot.values, slot.type.dtype)
    return backend.cast(table, ArrayType(table.shape, slot.type.dtype, False, slot.type.detail))


def selected(backend: Backend, test: Any, slot: Slot) -> Any:
    """Choose between a slot's two values. Between a flag and a constant, `&` or `|` does that."""
    first, second = slot.values
    if (first is True and second is False) and not numbers.python_type(test):
        # The result is a Python bool, and the test may go on being an array.
        return conditions.implying(backend.alias(test), conditions.implications(test))
    if slot.type.shape == () and slot.type.dtype == "bool":
        are_flags = all(type(value) is bool or backend.owns(type(value)) for value in slot.values)
        if are_flags and type(second) is bool:
            taken = conditions.both(backend, test, first)
            return conditions.either(backend, taken, second and conditions.negate(backend, test))
        if are_flags and type(first) is bool:
            other = conditions.both(backend, conditions.negate(backend, test), second)
            return conditions.either(backend, first and test, other)
    return backend.select(test, fill(backend, slot, first), fill(backend, slot, second))


def relate_flags_to_tags(join: Join, filled: Sequence[Any]) -> None:
    """After a branch, a flag that tells which side ran also tells which alternatives it left."""
    for slot, flag in zip(join.slots, filled, strict=True) if join.tags else ():
        for side, value in enumerate(slot.values):
            if type(value) is bool and slot.type.dtype == "bool" and type(flag) is not bool:
                tags = [(filled[at], join.slots[at].values[1 - side]) for at in join.tags]
                found = [Narrowing(tag, frozenset({n})) for tag, n in tags if type(n) is int]
                conditions.imply_too(flag, not value, found)


def noted(backend: Backend, slot: Slot, value: Any, sources: Sequence[Any] | None = None) -> Any:
    """A slot's merged value, with what is known of the values that it may be."""
    given = [s for s in (slot.values if sources is None else sources) if type(s) is not kinds.Typed]
    aliases.note_shared_memory(backend, value, slot.values)
    variables.merged_from(backend, value, slot.values)
    numbers.merged_from(backend, value, given)
    if sources is None and numbers.python_type(value, True) is int:
        ranges.note_choice(backend, value, [s for s in slot.values if s is not UNNEEDED])
    return value
