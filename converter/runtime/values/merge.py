"""Merges the values that one variable has on several paths.

What is the same on every path stays Python. Each number or array that differs gets a slot, which
the framework's control flow fills.
"""

from __future__ import annotations

import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

from converter.backends.protocol import ArrayType, Backend
from converter.errors import Location, StagingError
from converter.runtime.core.jumps import Jump
from converter.runtime.core.session import UNBOUND, UNNEEDED
from converter.runtime.values.numbers import PYTHON_NUMBERS, wide_enough
from converter.runtime.values.optionals import Optional
from converter.state.places import Cell
from converter.state.structure import Parts, take_apart
from converter.state.walk import Changes, Snapshot


class Mismatch(Exception):
    """The paths disagree in a way that a compiled program cannot hold."""

    def __init__(self, problem: str, label: str, first: Any, second: Any) -> None:
        self.problem, self.label, self.first, self.second = problem, label, first, second


class Typed(NamedTuple):
    """Stands for any value of this type."""

    type: ArrayType


class Slot(NamedTuple):
    values: tuple[Any, ...]
    type: ArrayType


@dataclass
class Filled:
    """Values for the slots. Objects that were shared stay shared when they are built."""

    values: Sequence[Any]
    built: dict[int, Any] = field(default_factory=dict)


Builder = Callable[[Filled], Any]


def is_number(value: Any, backend: Backend) -> bool:
    """Whether `value` can become one of the back end's values."""
    kind = type(value)
    if kind in PYTHON_NUMBERS or kind is Typed or backend.owns(kind):
        return True
    numpy = sys.modules.get("numpy")
    is_numpy = numpy is not None and issubclass(kind, numpy.ndarray | numpy.generic)
    return is_numpy and value.dtype.kind in "biufcV"


def _constant(value: Any) -> Builder:
    return lambda _: value


class Join:
    def __init__(
        self,
        backend: Backend,
        snapshot: Snapshot,
        changes: Sequence[Changes],
        inner: set[int],
        where: Location,
        is_loop: bool = False,
    ) -> None:
        """`changes` has an entry for each path; `inner`, the ids of values made in a trace."""
        self.backend, self.snapshot, self.where = backend, snapshot, where
        self._changes, self._inner = changes, inner
        self.slots: list[Slot] = []
        #: Mutable objects from outside that a merged copy stands for, with how to get that copy.
        self.copied: list[tuple[Any, Builder, str]] = []
        self._builders: dict[tuple[int, ...], tuple[Builder | None, Any]] = {}
        self._is_loop = is_loop
        self._may_broadcast: Callable[[Any], bool] = lambda _: False

    def add(
        self, values: Sequence[Any], label: str, may_broadcast: Callable[[Any], bool] | None = None
    ) -> Builder:
        """Merge one value from each path. A Mismatch leaves the join as it was."""
        self._may_broadcast = may_broadcast or is_zero
        sizes = len(self.slots), len(self.copied), len(self._builders)
        try:
            return self._join(tuple(values), label)
        except Mismatch:
            del self.slots[sizes[0] :], self.copied[sizes[1] :]
            self._builders = dict(list(self._builders.items())[: sizes[2]])
            raise

    def add_jump(
        self, jumps: Sequence[Any], may_broadcast: Callable[[Any], bool] | None = None
    ) -> Builder:
        """Merge pending jumps. UNNEEDED marks a path that has raised."""
        present = [jump for jump in jumps if isinstance(jump, Jump)]
        kinds = dict.fromkeys(kind for jump in present for kind in jump.flags)
        flags = {}
        for kind in kinds:
            absent = [UNNEEDED if jump is UNNEEDED else False for jump in jumps]
            values = [
                j.flags.get(kind, False) if j in present else absent[i] for i, j in enumerate(jumps)
            ]
            flags[kind] = self.add(values, kind)
        results = [jump.value if jump in present else UNNEEDED for jump in jumps]
        value = self.add(results, RETURN_VALUE, may_broadcast)
        is_certain = all(j is UNNEEDED or (j is not None and j.is_certain) for j in jumps)
        return lambda filled: Jump.of(
            {kind: flag(filled) for kind, flag in flags.items()}, value(filled), is_certain
        )

    def add_optional(self, values: Sequence[Any], name: str, is_rarely_none: bool) -> Builder:
        """Merge a variable that is None on some paths."""
        optionals = [value for value in values if type(value) is Optional]
        is_rarely_none = is_rarely_none and all(optional.is_rarely_none for optional in optionals)
        where = optionals[0].origin if optionals else self.where
        pairs = [_as_optional(value) for value in values]
        is_none = self.add([pair[0] for pair in pairs], name)
        present = self.add([pair[1] for pair in pairs], name)

        def build(filled: Filled) -> Any:
            flag = is_none(filled)
            if type(flag) is bool:
                return None if flag else present(filled)
            return Optional(flag, present(filled), self.backend, name, where, is_rarely_none)

        return build

    def _join(self, values: tuple[Any, ...], label: str) -> Builder:
        real = [value for value in values if value is not UNNEEDED]
        if not real:
            return _constant(UNNEEDED)
        first = real[0]
        is_alone = len(real) == 1 and not self.snapshot.has(first)  # It may hold inner values.
        if all(_same(value, first) for value in real) and id(first) not in self._inner:
            if not is_alone or is_number(first, self.backend):
                return _constant(first)
        if all(type(value) in PYTHON_NUMBERS for value in real):
            return self._slot(values, real, label)  # Equal numbers are no sign of sharing.
        key = tuple(map(id, values))
        if key not in self._builders:
            self._builders[key] = None, values
            is_leaf = all(is_number(value, self.backend) for value in real)
            builder = (self._slot if is_leaf else self._container)(values, real, label)
            self._builders[key] = builder, values
        if (known := self._builders[key][0]) is None:
            if is_alone:
                return _constant(first)
            raise Mismatch("cycle", label, first, real[-1])
        return known

    def _slot(self, values: tuple[Any, ...], real: list[Any], label: str) -> Builder:
        types = [v.type if type(v) is Typed else self.backend.type_of(v) for v in real]
        widest = max(range(len(real)), key=lambda index: types[index].shape != ())
        shape = types[widest].shape
        for value, kind in zip(real, types, strict=True):
            if kind.shape == () and shape != () and self._may_broadcast(value):
                continue
            shape = _common_shape(shape, kind.shape)
            if shape is UNBOUND:
                pair = [real[widest], value]
                in_order = [v for v in real if any(v is other for other in pair)]
                raise Mismatch("shape", label, in_order[0], in_order[-1])
        same_shape = [dataclasses.replace(kind, shape=shape) for kind in types]
        promoted = functools.reduce(self.backend.promote, same_shape)
        self.slots.append(Slot(values, wide_enough(self.backend, promoted, real)))
        index = len(self.slots) - 1
        return lambda filled: filled.values[index]

    def _container(self, values: tuple[Any, ...], real: list[Any], label: str) -> Builder:
        sides = [
            None if value is UNNEEDED else take_apart(value, self.backend, self.snapshot, changes)
            for value, changes in zip(values, self._changes, strict=True)
        ]
        opened = [parts for parts in sides if parts is not None]
        if len(real) == 1 and not opened:
            self._require_nothing_hidden(real[0], label)
            return _constant(real[0])
        outside = list({id(value): value for value in real if self.snapshot.has(value)}.values())
        self._require_alike(real, opened, outside, label)
        model, count = opened[0], len(self.slots)
        children = [
            self._join(
                tuple(UNNEEDED if parts is None else parts.children[key] for parts in sides),
                label + (f"[{key}]" if isinstance(key, int) else str(key)),
            )
            for key in model.children
        ]
        is_untouched = len(real) == 1 and count == len(self.slots) and not self._is_loop
        if is_untouched and not any(id(child) in self._inner for child in model.children.values()):
            if all(not isinstance(c, tuple | list | dict) for c in model.children.values()):
                return _constant(real[0])

        def build(filled: Filled) -> Any:
            if id(build) not in filled.built:
                filled.built[id(build)] = model.rebuild([child(filled) for child in children])
            return filled.built[id(build)]

        if model.is_mutable:
            self.copied += [(original, build, label) for original in outside]
        return build

    def _require_nothing_hidden(self, value: Any, label: str) -> None:
        """A closure or an iterator would take the block's traced values out of it."""
        if self.snapshot.has(value):
            return
        reach = Snapshot(self.snapshot.backends)
        reach.add([Cell(CellType(value), label)])
        held = [part for part in reach.objects.values() if not self.snapshot.has(part)]
        if any(self.backend.owns(type(part)) and self.backend.is_traced(part) for part in held):
            raise StagingError(
                f"`{label}` is a {type(value).__name__} that holds traced values, and is made on "
                "some traced paths only, as after an early `return`. Make it before the traced "
                "test, or pass it those values as arguments.",
                self.where,
            )

    @staticmethod
    def _require_alike(
        real: list[Any], opened: list[Parts], outside: list[Any], label: str
    ) -> None:
        first = real[0]
        other = next((value for value in real if not _same(value, first)), first)
        if len(opened) < len(real) or any(p.structure != opened[0].structure for p in opened):
            other = next((value for value in real if type(value) is not type(first)), other)
            raise Mismatch("value", label, first, other)
        for value, parts in zip(real, opened, strict=True):
            if parts.children.keys() != opened[0].children.keys():
                raise Mismatch("size", label, first, value)
        is_data = isinstance(first, list | dict) or dataclasses.is_dataclass(first)
        if len(outside) > 1 and opened[0].is_mutable and not is_data:
            raise Mismatch("value", label, *outside[:2])


RETURN_VALUE = "the return value"


def is_zero(value: Any) -> bool:
    return type(value) in PYTHON_NUMBERS and not value


def _as_optional(value: Any) -> tuple[Any, Any]:
    if type(value) is Optional:
        return value.is_none, value.value
    if value is UNNEEDED:
        return UNNEEDED, UNNEEDED
    return value is None, UNNEEDED if value is None else value


def _common_shape(first: tuple[Any, ...] | None, second: tuple[Any, ...] | None) -> Any:
    """The shape that describes both, or UNBOUND if they are known to differ."""
    if first is None or second is None:
        return None
    if len(first) != len(second):
        return UNBOUND
    pairs = list(zip(first, second, strict=True))
    if any(a is not None and b is not None and a is not b and a != b for a, b in pairs):
        return UNBOUND
    return tuple(None if a is None or b is None else a for a, b in pairs)


def _same(first: Any, second: Any) -> bool:
    """Whether Python could not tell the two apart, but for `is`."""
    kind = type(first)
    if first is second or kind is not type(second):
        return first is second and kind is not Typed
    if kind in (float, complex):
        return repr(first) == repr(second)
    if kind in (int, str, bytes, range, frozenset, MethodType):
        return bool(first == second)
    if kind is FunctionType:
        cells = [[id(cell) for cell in f.__closure__ or ()] for f in (first, second)]
        has_defaults = first.__defaults__ or first.__kwdefaults__
        return first.__code__ is second.__code__ and cells[0] == cells[1] and not has_defaults
    return False
