"""Merges the values that one place has on several paths.

What is the same on every path stays Python. Each number or array that differs gets a slot, which
the framework's control flow fills. Values that cannot share slots become "one of several".
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import Location, StagingError
from converter.runtime.core import precedence
from converter.runtime.core.jumps import Jump
from converter.runtime.values import declared, kinds, widened
from converter.runtime.values.kinds import Builder, Computed, Filled, Typed
from converter.runtime.values.number import scalars
from converter.runtime.values.number.numbers import PYTHON_NUMBERS, is_numeric, wide_enough
from converter.runtime.values.one_of import MOST_ALTERNATIVES, MOST_IN_A_LOOP, OneOf
from converter.sizes import dims
from converter.state.log import Changes, Journal
from converter.state.markers import UNBOUND, UNNEEDED, Record
from converter.state.structure import Parts, take_apart

RETURN_VALUE = "the return value"


class Mismatch(Exception):
    """The paths disagree in a way that a compiled program cannot hold."""

    def __init__(self, problem: str, label: str, first: Any, second: Any) -> None:
        self.problem, self.label, self.first, self.second = problem, label, first, second


class Slot(NamedTuple):
    values: tuple[Any, ...]
    type: ArrayType
    #: It is the runtime's own record, which no code of the user's can ask for as a Python value.
    is_hidden: bool = False


def fill(backend: Backend, slot: Slot, value: Any) -> Any:
    """One path's value for a slot, with the slot's type."""
    return backend.cast(False if value is UNNEEDED else kinds.evaluated(value), slot.type)


@dataclasses.dataclass(frozen=True, eq=False)
class _Constant:
    value: Any

    def __call__(self, _: Filled) -> Any:
        return self.value


@dataclasses.dataclass
class Join:
    """For a loop the paths are three: before it, entering an iteration, and after that."""

    backend: Backend
    journal: Journal
    #: What each path has written.
    changes: Sequence[Changes]
    where: Location
    #: The ids of the traced values that were made inside a path, and of objects that hide some.
    inner: Collection[int] = ()
    hiding: Collection[int] = ()
    is_loop: bool = False
    #: The most iterations that the loop can have, if that is known.
    iterations: int | None = None
    #: Whether values may become "one of several". If not, older objects are merged as copies.
    allows_choices: bool = True
    #: Whether a size that differs may become traced. Not if unrolling a loop keeps it static.
    may_grow: bool = True
    #: The loop's first iteration has been set apart.
    is_peeled: bool = False
    #: The loop is unrolled if this fails, and then each of its arrays has a known shape.
    could_unroll: bool = False
    #: Makes the builder for a value that needs no slot.
    unchanged: Callable[[Any], Builder] = _Constant

    def __post_init__(self) -> None:
        self.slots: list[Slot] = []
        #: Mutable objects from outside that a merged copy stands for, with how to get that copy.
        self.copied: list[tuple[Any, Builder, str]] = []
        #: A loop's body has to be traced again, though its slots may be the same.
        self.is_unsettled = False
        self._builders: dict[Hashable, tuple[Builder | None, Any]] = {}
        self._with_forms: dict[Builder, Builder] = {}
        self._may_broadcast: Callable[[Any], bool] = is_zero
        self._may_be_missing = False
        #: What each kind has noted about the values that it has merged so far.
        self.notes: dict[type, Any] = {}
        #: The positions of the slots that are tags of "one of several" values.
        self.tags: list[int] = []
        self._joiner = self.backend.joiner(self.is_loop)
        #: The back end has given a slot a shape that its first value does not have.
        self.has_loose_shape = False

    def add(
        self,
        values: Sequence[Any],
        label: str,
        may_broadcast: Callable[[Any], bool] | None = None,
        may_be_missing: bool = False,
    ) -> Builder:
        """Merge one value from each path. A Mismatch leaves the join as it was."""
        self._may_broadcast, self._may_be_missing = may_broadcast or is_zero, may_be_missing
        sizes = len(self.slots), len(self.copied), len(self._builders)
        try:
            return self._users(self.part, values, label)
        except Mismatch:
            del self.slots[sizes[0] :], self.copied[sizes[1] :]
            self.tags = [at for at in self.tags if at < sizes[0]]
            self._builders = dict(list(self._builders.items())[: sizes[2]])
            raise

    def add_jump(
        self, jumps: Sequence[Any], may_broadcast: Callable[[Any], bool] | None = None
    ) -> Builder:
        """Merge pending jumps. UNNEEDED marks a path that has raised."""
        present = [jump for jump in jumps if isinstance(jump, Jump)]
        flags = {}
        for kind in dict.fromkeys(kind for jump in present for kind in jump.flags):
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

    def _users(self, merge: Callable[..., Builder], values: Sequence[Any], label: str) -> Builder:
        """For values that the user's code may see, whose types count."""
        first = len(self.slots)
        build = merge(values, label)
        if type(build) is _Constant:
            return build
        if build not in self._with_forms:  # Two places may hold one value.
            dtype = next((slot.type.dtype for slot in self.slots[first : first + 1]), None)
            self._with_forms[build] = widened.merged(self, values, build, dtype)
        return self._with_forms[build]

    def slot(self, values: Sequence[Any], kind: ArrayType, is_hidden: bool = False) -> Builder:
        self.slots.append(Slot(tuple(values), kind, is_hidden))
        index = len(self.slots) - 1
        return lambda filled: filled.values[index]

    def hidden_flag(self, flags: Sequence[Any], label: str) -> Builder:
        first = len(self.slots)
        builder = self.part(flags, label)
        self.slots[first:] = [slot._replace(is_hidden=True) for slot in self.slots[first:]]
        return builder

    def may_broadcast(self, value: Any) -> bool:
        """Whether this scalar may take the shape that the other paths have."""
        return self._may_broadcast(value)

    def unsettle(self) -> None:
        self.is_unsettled = True

    def is_inner(self, value: Any) -> bool:
        """Whether a slot's value can be had only inside its path."""
        return type(value) is Computed or id(value) in self.inner

    def part(self, given: Sequence[Any], label: str) -> Builder:
        """As `add`, for a part of the value that is being merged."""
        real = [value for value in given if value is not UNNEEDED]
        if not real:
            return _Constant(UNNEEDED)
        if self._is_one_value(real):
            return self.unchanged(real[0])
        if all(type(value) in PYTHON_NUMBERS for value in real):
            return self.arrays(given, real, label)  # Equal numbers are no sign of sharing.
        key = tuple(map(id, given))
        if key not in self._builders:
            self._builders[key] = None, given
            self._builders[key] = self._any_values(given, label), given
        if (known := self._builders[key][0]) is None:
            if len(real) == 1:
                return _Constant(real[0])
            raise Mismatch("cycle", label, real[0], real[-1])
        return known

    def _is_one_value(self, real: list[Any]) -> bool:
        first = real[0]
        if id(first) in self.inner or not all(_same(value, first) for value in real):
            return False
        if kinds.is_concrete_array(first) and not self.journal.is_outer(first):
            return kinds.stand_in_of(first) is None
        if len(real) > 1 or is_numeric(first, self.backend):
            return True
        # On its own it may be new, and hold inner values.
        is_known_by_identity = not isinstance(first, tuple | Record | slice)
        return (
            is_known_by_identity and self.journal.is_outer(first) and id(first) not in self.hiding
        )

    def _any_values(self, given: Sequence[Any], label: str) -> Builder:
        values = tuple(
            value.given(changes.narrowed) if type(value) is OneOf else value
            for value, changes in zip(given, self.changes, strict=True)
        )
        if OneOf not in map(type, values):
            if builder := self._by_kind(values, label):
                return builder
        families = self._families(values)
        if len(families) == 1 and OneOf not in map(type, values):
            return self._alike(values, label)
        return self._choice(values, families, label)

    def _by_kind(self, values: tuple[Any, ...], label: str) -> Builder | None:
        return next(
            filter(None, (merge(self, values, label) for merge in precedence.MERGERS)), None
        )

    def _alike(self, values: tuple[Any, ...], label: str) -> Builder:
        real = [value for value in values if value is not UNNEEDED]
        if self._is_one_value(real):
            return _Constant(real[0])
        staged: list[type[kinds.Staged]] = [type(value) for value in real if kinds.is_staged(value)]
        for kind in dict.fromkeys(staged):
            if builder := kind.merged(self, values, label):
                return builder
        if all(is_numeric(value, self.backend) for value in real):
            return self.arrays(values, real, label)
        return self._containers(values, real, label)

    # One of several

    def _families(self, values: tuple[Any, ...]) -> list[dict[int, tuple[int | None, Any]]]:
        """The values that can be merged with each other. By path: the tag there, and the value."""
        # The path with the most alternatives comes first, so that its tag can stay as it is.
        sizes = [len(v.alternatives) if type(v) is OneOf else 0 for v in values]
        paths = sorted(range(len(values)), key=lambda path: -sizes[path])
        if self.is_loop and len(values) >= 3:
            paths.sort(key=lambda path: path != 1)
        members = [
            (path, tag, value)
            for path in paths
            for tag, value in _alternatives_of(values[path])
            if value is not UNNEEDED
        ]
        sorter = _Sorter(self, [value for _, _, value in members], self._may_broadcast)
        families: dict[Hashable, dict[int, tuple[int | None, Any]]] = {}
        for path, tag, value in members:
            family = sorter.family_of(value, self.changes[path])
            while path in families.setdefault(family, {}):
                family = family, "another"
            families[family][path] = tag, value
        return list(families.values())

    def _choice(
        self, values: tuple[Any, ...], families: list[dict[int, tuple[int | None, Any]]], label: str
    ) -> Builder:
        ends = [value for value in values if value is not UNNEEDED]
        first, other = ends[0], next((v for v in ends if not _same(v, ends[0])), ends[-1])
        is_missing = any(v is UNBOUND for family in families for _, v in family.values())
        if not self.allows_choices or is_missing and not self._may_be_missing:
            raise Mismatch("value", label, first, other)
        most = MOST_IN_A_LOOP if self.is_loop else MOST_ALTERNATIVES
        already = [len(_alternatives_of(v)) for v in (values[:1] if self.is_loop else values)]
        if len(families) > max(most, len(values), *already):
            raise Mismatch("count", label, first, other)
        if self.is_loop and len(values) >= 3 and values[1] is not UNNEEDED:
            self.is_unsettled |= not all(1 in family for family in families)
        alternatives = []
        for family in families:
            members = tuple(family.get(path, (None, UNNEEDED))[1] for path in range(len(values)))
            alternatives.append(self._users(self._family, members, label))
        tag = self._tag(values, families)
        origin = next((value.origin for value in values if type(value) is OneOf), self.where)
        may_be_completed = not any(value is UNBOUND for value in values) and any(
            type(value) is OneOf and (value.may_be_completed or id(value.tag) not in self.inner)
            for value in values
        )

        def build(filled: Filled) -> Any:
            built = dict(enumerate(alternative(filled) for alternative in alternatives))
            chosen = tag(filled)
            return (
                built[chosen]
                if type(chosen) is int
                else OneOf(self.backend, chosen, built, label, origin, may_be_completed)
            )

        return build

    def _family(self, members: tuple[Any, ...], label: str) -> Builder:
        return self._by_kind(members, label) or self._alike(members, label)

    def _tag(
        self, values: tuple[Any, ...], families: list[dict[int, tuple[int | None, Any]]]
    ) -> Builder:
        renumberings: list[dict[int | None, int]] = [{} for _ in values]
        for index, family in enumerate(families):
            for path, (tag, _) in family.items():
                renumberings[path][tag] = index
        tags = [value.tag if type(value) is OneOf else None for value in values]
        # Values that one test chose share their tag, so that their alternatives do not multiply.
        key = "tag", *map(id, tags), *(tuple(each.items()) for each in renumberings)
        if key not in self._builders:
            new = [self._renumbered(*pair) for pair in zip(tags, renumberings, strict=True)]
            real = [tag for tag in new if tag is not UNNEEDED]
            if not self.is_inner(real[0]) and all(_same(tag, real[0]) for tag in real):
                self._builders[key] = _Constant(real[0]), tags
            else:
                known = [self.backend.type_of(tag) for tag in (0, *tags) if tag is not None]
                kind = functools.reduce(self.backend.promote, known)
                self.tags.append(len(self.slots))
                self._builders[key] = self.slot(new, kind), tags
        builder = self._builders[key][0]
        assert builder is not None
        return builder

    def _renumbered(self, tag: Any, new: dict[int | None, int]) -> Any:
        if tag is None:
            return new.get(None, UNNEEDED)
        if all(old == index for old, index in new.items()):
            return tag

        def renumber(tag: Any) -> Any:
            result = tag
            for old, index in new.items():
                if old != index:
                    result = scalars.select(self.backend, tag == old, index, result)
            return result

        return Computed(renumber, (tag,))

    # Arrays and containers

    def arrays(self, values: Sequence[Any], real: list[Any], label: str) -> Builder:
        types = [v.type if type(v) is Typed else self.backend.type_of(v) for v in real]
        if self._joiner is not None:
            remaining = iter(types)
            by_path = [None if value is UNNEEDED else next(remaining) for value in values]
            if joined := self._joiner(values, by_path):
                self.has_loose_shape |= joined.shape != types[0].shape
                return self.slot(values, wide_enough(self.backend, joined, real))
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
        return self.slot(values, wide_enough(self.backend, promoted, real))

    def _containers(self, values: tuple[Any, ...], real: list[Any], label: str) -> Builder:
        sides = [
            None if value is UNNEEDED else take_apart(value, self.backend, changes)
            for value, changes in zip(values, self.changes, strict=True)
        ]
        opened = [parts for parts in sides if parts is not None]
        if len(real) == 1 and not opened:
            self._require_nothing_hidden(real[0], label)
            return self.unchanged(real[0])
        _require_alike(real, opened, label)
        model = opened[0]
        part = (
            self.part if isinstance(real[0], Record) else functools.partial(self._users, self.part)
        )
        children = [
            part(
                tuple(UNNEEDED if parts is None else parts.children[key] for parts in sides),
                label + (f"[{key}]" if isinstance(key, int) else str(key)),
            )
            for key in model.children
        ]
        if len(real) == 1 and all(type(c) is _Constant for c in children) and not self.is_loop:
            return _Constant(real[0])

        @kinds.once
        def build(filled: Filled) -> Any:
            return declared.like(real[0], model.rebuild([child(filled) for child in children]))

        if model.is_mutable:
            older = {id(value): value for value in real if self.journal.is_outer(value)}
            self.copied += [(original, build, label) for original in older.values()]
        return build

    def _require_nothing_hidden(self, value: Any, label: str) -> None:
        """A closure or an iterator would take the block's traced values out of it."""
        if id(value) in self.hiding:
            raise StagingError(
                f"`{label}` is a {type(value).__name__} that holds traced values, and is made on "
                "some traced paths only, as after an early `return`. Make it before the traced "
                "test, or pass it those values as arguments.",
                self.where,
            )


class _Sorter:
    """Says which values of a merge belong together."""

    def __init__(self, join: Join, values: list[Any], may_broadcast: Callable[[Any], bool]) -> None:
        self._join, self._may_broadcast = join, may_broadcast
        self._staged = {value.merge_family() for value in values if kinds.is_staged(value)}
        arrays = [value for value in values if self._rank(value) is not UNBOUND]
        self._ranks = list(map(self._rank, arrays))
        self._positions = {id(value): position for position, value in enumerate(arrays)}
        # Arrays whose sizes are known, and differ, are kept apart. Other kinds may merge the rest.
        shapes = [getattr(value, "shape", ()) for value in arrays]
        are_static = all(
            dims.is_whole(size) for shape in shapes if None not in self._ranks for size in shape
        )
        is_joined = join.backend.joiner(False) is not None
        self._shapes = (
            [tuple(s) for s in shapes]
            if are_static and not is_joined and None not in self._ranks
            else self._ranks
        )
        #: For each structure, the id of the one older object that a merged copy may stand for.
        self._originals: dict[Hashable, int] = {}

    def _rank(self, value: Any) -> Any:
        """None if it is not known, and UNBOUND for what is no array."""
        if kinds.is_staged(value):
            family = value.merge_family()
            return family[1] if type(family) is tuple and family[0] == "array" else UNBOUND
        if not is_numeric(value, self._join.backend):
            return UNBOUND
        shape = (value.type if type(value) is Typed else self._join.backend.type_of(value)).shape
        return shape if shape is None else len(shape)

    def family_of(self, value: Any, changes: Changes) -> Any:
        join, kind = self._join, type(value)
        if (rank := self._rank(value)) is not UNBOUND:
            # A loop whose array changes rank is better served by setting an iteration apart.
            if join.is_loop or not join.allows_choices or None in self._ranks:
                return "array"
            if rank == 0 and self._may_broadcast(value):
                return self._shapes[self._ranks.index(max(self._ranks))]
            return self._shapes[self._positions[id(value)]]
        if kinds.is_staged(value) and value.has_identity and join.allows_choices:
            if join.journal.is_outer(value) and not join.is_loop:
                return "object", id(value)
        if kinds.is_staged(value):
            return value.merge_family()
        if kind in self._staged:
            is_older = join.allows_choices and not join.is_loop and join.journal.is_outer(value)
            return ("object", id(value)) if is_older and kind in kinds.LIFTINGS else kind
        if (key := _key_of(value)) is not None:
            return key
        parts = take_apart(value, join.backend, changes)
        if parts is None:
            return "object", id(value)
        may_grow = join.is_loop or not join.allows_choices
        # `dict_orders` follows the order of a plain dict only.
        keys = tuple if kind is not dict and issubclass(kind, dict) else frozenset
        family = parts.structure, may_grow or keys(parts.children)
        if parts.is_mutable and join.allows_choices and join.journal.is_outer(value):
            if self._originals.setdefault(family, id(value)) != id(value):
                return "object", id(value)
        return family


def _alternatives_of(value: Any) -> list[tuple[int | None, Any]]:
    return list(value.alternatives.items()) if type(value) is OneOf else [(None, value)]


def _require_alike(real: list[Any], opened: list[Parts], label: str) -> None:
    first = real[0]
    if len(opened) < len(real) or any(p.structure != opened[0].structure for p in opened):
        other = next((value for value in real if not _same(value, first)), first)
        other = next((value for value in real if type(value) is not type(first)), other)
        raise Mismatch("value", label, first, other)
    for value, parts in zip(real, opened, strict=True):
        if parts.children.keys() != opened[0].children.keys():
            raise Mismatch("size", label, first, value)


def is_zero(value: Any) -> bool:
    return type(value) in PYTHON_NUMBERS and not value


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


def _key_of(value: Any) -> Any:
    """Equal for values that Python could not tell apart, but for `is`. None for other values."""
    kind = type(value)
    if kind in (float, complex):
        return kind, repr(value)
    if kind in (int, str, bytes):
        return kind, value
    if kind in (range, frozenset):  # Equal ones may differ in their stop, or their members' types.
        return kind, value, repr(value)
    if kind is MethodType:
        return kind, id(value.__func__), id(value.__self__)
    if kind is FunctionType and not (value.__defaults__ or value.__kwdefaults__):
        return kind, id(value.__code__), tuple(map(id, value.__closure__ or ()))
    return None


def _same(first: Any, second: Any) -> bool:
    if first is second or type(first) is not type(second):
        return first is second and type(first) is not Typed
    return (key := _key_of(first)) is not None and key == _key_of(second)
