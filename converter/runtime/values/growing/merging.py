"""Merging growing containers and padded arrays across branches and iterations."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.errors import StagingError, clear_pending_error
from converter.runtime.core import capacity, checks, holders, precedence
from converter.runtime.core.session import state
from converter.runtime.values.growing import columns, containers, extents, items, layouts, ties
from converter.runtime.values.growing.containers import Growing, Original
from converter.runtime.values.growing.extents import Allotment, Extent
from converter.runtime.values.growing.layouts import ItemLayout, Nested
from converter.runtime.values.growing.stores import Store, has_free_lists, needs_lists
from converter.runtime.values.kinds import Builder, Computed, Filled, once
from converter.runtime.values.merging import picking
from converter.runtime.values.merging.merge import Join, fill
from converter.sizes import dims
from converter.state import log
from converter.state.markers import UNNEEDED
from converter.state.places import Attributes, container_owner


@dataclass(frozen=True)
class Carried:
    """What a loop's merge leaves on the value that it hands to an iteration."""

    #: Identifies the loop.
    journal: object
    plans: tuple[Allotment, ...]
    #: The values of its slots, which the next merge must name to show that they are carried.
    inputs: tuple[Any, ...]
    rounds: int = 0


def carried_by(join: Join, value: Any) -> Carried | None:
    carried: Carried | None = getattr(value, "carried", None)
    return carried if carried is not None and carried.journal is join.journal else None


def is_iterating(join: Join, values: Sequence[Any]) -> bool:
    """Whether the values are those before a loop, entering an iteration, and after that."""
    return join.is_loop and len(values) == 3 and all(value is not UNNEEDED for value in values[1:])


def plan_for(
    join: Join, bounds: Sequence[Any], so_far: Allotment | None, what: Callable[[], str]
) -> Allotment:
    """`bounds` has an Extent, or UNNEEDED, for each path."""
    if not is_iterating(join, bounds):
        return extents.after_branch([bound for bound in bounds if bound is not UNNEEDED])
    before, entering, after = bounds
    join.notes[Extent] = True  # Growth that a sketch has missed would count as a revision.
    start = so_far or Allotment(entering)
    if before is UNNEEDED:
        before = Extent(0) if so_far else entering
    plan = extents.through_loop(start, after, join.iterations, what, before)
    if plan.extent.most != entering.most or plan.is_checked != start.is_checked:
        join.unsettle()
    return plan


def within(backend: Backend, length: Any, plan: Allotment, what: Callable[[], str]) -> Any:
    """`length`, checked against a capacity if the plan rests on one."""
    if not plan.is_checked:
        return length
    most = plan.extent.most
    checks.require(backend, length > most, capacity.CapacityExceeded.of(what(), most))
    return backend.apply("minimum", length, most)


class Slots:
    """The slots of one merged value."""

    def __init__(self, join: Join, carried: Carried | None) -> None:
        self._join, self._builders = join, list[Builder]()
        self._inputs = iter(carried.inputs if carried else ())

    def add(self, values: Sequence[Any], kind: ArrayType) -> None:
        join, values, given = self._join, list(values), next(self._inputs, UNNEEDED)
        real = [value for value in values if value is not UNNEEDED]
        first = real[0]
        is_same = all(v is first or type(v) is type(first) is int and v == first for v in real)
        if is_same and not join.is_inner(first):
            self._builders.append(lambda _: first)
            return
        if given is not UNNEEDED:
            values[1] = given
        self._builders.append(join.slot(values, kind))

    def values(self, filled: Filled) -> tuple[Any, ...]:
        return tuple(build(filled) for build in self._builders)


@dataclass
class _Side:
    """One path's contents."""

    #: Its arrays may belong to a trace that has ended, so only its static parts are of use.
    outline: Store
    operands: tuple[Any, ...]
    #: Makes the store from the operands, inside the path.
    make: Callable[..., Store]

    @staticmethod
    def of(store: Store) -> _Side:
        def make(length: Any, head: Any, *made: Any) -> Store:
            return store.but(length=length, head=head, columns=made)

        return _Side(store, (store.length, store.head, *store.columns), make)

    @staticmethod
    def of_concrete(
        join: Join, path: int, container: Any, holder: Growing | None, family: ties.Family
    ) -> _Side:
        backend, changes, owner = join.backend, join.changes[path], container_owner(container)
        held = dict(enumerate(container)) if owner is None else changes.contents_of(owner)
        is_set = isinstance(container, set | frozenset)
        contents = tuple(
            held.items() if isinstance(container, dict) else held if is_set else held.values()
        )
        alone = dataclasses.replace(join, changes=[changes], is_loop=True, allows_choices=True)
        build, outlines = alone.add([contents], "an item"), []

        def copied(value: Any) -> None:
            if holder is not None:
                holder.copies_original(value)
            elif items.is_array(value):
                family.hold(items.as_staged_array(backend, value), original_of=None)
            else:
                containers.forbid_writes(value)

        def store_from(values: Sequence[Any]) -> Store:
            pairs = zip(alone.slots, values, strict=True)
            made = build(Filled([picking.noted(backend, *pair) for pair in pairs]))
            encoder = items.Encoder(backend, copied, containers.current_unchecked)
            with ties.as_they_were():
                return encoder.store(type(container), made)

        def outline(*placeholders: Any) -> list[Any]:
            outlines.append(store_from(placeholders))
            return []

        def make(*operands: Any) -> Store:
            return store_from([*map(functools.partial(fill, backend), alone.slots, operands)])

        backend.trace(outline, [slot.type for slot in alone.slots])
        return _Side(outlines[0], tuple(slot.values[0] for slot in alone.slots), make)

    def length(self, is_made: bool) -> Any:
        """That of a concrete list is traced if a comprehension has masked some of its elements."""
        if is_made or type(self.outline.length) is int:
            return self.outline.length
        return Computed(lambda *operands: self.make(*operands).length, self.operands)

    def columns_in(self, layout: ItemLayout, room: int | None, is_made: bool) -> list[Any]:
        store = self.outline
        if is_made and (store.layout, store.room) == (layout, room):
            if not any(map(columns.is_on_host, store.columns)):
                return list(store.columns)
        latest: list[Store] = []

        def column(number: int, *operands: Any) -> Any:
            if not number:  # A path's slots are filled in order.
                latest[:] = [self.make(*operands).fitted(layout, room).staged()]
            return latest[0].columns[number]

        count = len(layout.kinds(store.backend))
        return [Computed(functools.partial(column, n), self.operands) for n in range(count)]


def _limited(join: Join, layout: ItemLayout, entering: ItemLayout, rounds: int) -> ItemLayout:
    """Give a capacity to each inner container that is still growing after a few traces."""
    rooms: dict[tuple[Any, ...], int] = {}

    def note(path: tuple[Any, ...], form: Nested) -> Nested:
        rooms[path] = form.room
        return form

    def limit(path: tuple[Any, ...], form: Nested) -> Nested:
        step = form.room - rooms.get(path, form.room)
        if step <= 0 or not rounds:
            return form
        if join.iterations is not None and not state.session.options.capacity:
            room = form.room + step * join.iterations
        else:
            room = dims.covering(capacity.given("a container inside another"), form.room)
        return dataclasses.replace(form, room=room, fixed=None, is_limited=True)

    entering.with_nested(note)
    return layout.with_nested(limit)


def _stores(join: Join, given: Sequence[Any], what: Callable[[], str]) -> Callable[[Filled], Store]:
    """Each path has a Store, a side that has been made of a concrete container, or UNNEEDED."""
    backend = join.backend
    sides = [_Side.of(value) if type(value) is Store else value for value in given]
    outlines = [side.outline for side in sides if side is not UNNEEDED]
    carried = carried_by(join, given[1]) if len(given) == 3 else None
    layout = layouts.common(backend, (store.layout for store in outlines))
    is_ordered = all(store.is_ordered for store in outlines)
    if is_iterating(join, sides):
        layout = _limited(join, layout, sides[1].outline.layout, carried.rounds if carried else 0)
        if (layout, is_ordered) != (sides[1].outline.layout, sides[1].outline.is_ordered):
            join.unsettle()

    def each(read: Callable[[Store], Any]) -> list[Any]:
        return [side if side is UNNEEDED else read(side.outline) for side in sides]

    plan, room = _room(join, each(lambda store: store.extent), outlines, carried, what)
    room = None if needs_lists(backend, layout) else room
    slots, index = Slots(join, carried), layouts.index_type(backend)
    pairs = list(zip(sides, given, strict=True))
    slots.add([s if s is UNNEEDED else s.length(type(v) is Store) for s, v in pairs], index)
    slots.add(each(lambda store: store.head_in(layout, room)), index)
    slots.add(each(lambda store: store.serial), index)
    table = [
        side if side is UNNEEDED else side.columns_in(layout, room, type(value) is Store)
        for side, value in pairs
    ]
    own, lists = layout.kinds(backend), backend.lists()
    columns.require_memory(own, (room or 0,))
    for number, item in enumerate(own):
        blank: Any = UNNEEDED
        whole = columns.with_lead(item, (room,))
        if room is None and lists is not None:
            empty = functools.partial(lists.empty, item)
            blank, whole = Computed(empty, ()), backend.type_of(empty())
        slots.add([blank if made is UNNEEDED else made[number] for made in table], whole)

    def build(filled: Filled) -> Store:
        length, head, serial, *made = inputs = slots.values(filled)
        length = within(backend, length, plan, what)
        note = Carried(join.journal, (plan,), inputs, carried.rounds + 1 if carried else 1)
        return Store(
            backend, layout, tuple(made), length, plan.extent, room, head, serial, is_ordered, note
        )

    return build


def _room(
    join: Join,
    bounds: list[Any],
    stores: list[Store],
    carried: Carried | None,
    what: Callable[[], str],
) -> tuple[Allotment, int | None]:
    rooms = [store.room for store in stores]
    unbounded = Allotment(Extent(0, object(), is_limited=True)), None
    if None in rooms:
        return unbounded
    prefers_lists = has_free_lists(join.backend)
    try:
        plan = plan_for(join, bounds, carried.plans[0] if carried else None, what)
    except StagingError:
        if not prefers_lists:
            raise
        clear_pending_error()
        return unbounded
    if plan.is_checked and prefers_lists:
        return unbounded
    return plan, max(plan.room, *(room or 0 for room in rooms))


def _contents(join: Join, path: int, value: Any, family: ties.Family) -> Any:
    """A container's contents at the end of one path."""
    if value is UNNEEDED or type(value) is Store:
        return value
    holder = value if isinstance(value, Growing) else None
    if holder is not None:
        value = holder.contents
        if holder.link is None:
            value = join.changes[path].contents_of(Attributes(holder, {}))["contents"]
    if type(value) is Original:
        holder, value = containers.stand_ins()[id(value.container)][1], value.container
    return value if type(value) is Store else _Side.of_concrete(join, path, value, holder, family)


def _name_of_holder(join: Join, contents: Sequence[Any]) -> str:
    """How the user reaches the container with these contents. A search, for messages only."""
    for saved in join.journal.saved.values():
        holder = saved.owner.target
        if isinstance(holder, Growing) and saved.contents.get("contents") is contents[0]:
            known = (
                made for made, stand_in in containers.stand_ins().values() if stand_in is holder
            )
            backends, kind = state.session.backends, holder.python_type.__name__
            # Each check of a capacity has such a message, so the search must be short.
            name = holders.near_name_of(backends, next(known, holder), depth=2)
            return f"the {kind} `{name}`" if name else f"this {kind}"
    return "this container"


def _type_of(value: Any) -> type:
    return value.python_type if isinstance(value, Growing) else type(value)


def _size_differs(join: Join, values: Sequence[Any]) -> bool:
    if lengths := {len(value) for value in values if type(value) is tuple}:
        return len(lengths) > 1
    pairs = zip(map(container_owner, values), join.changes, strict=True)
    keys = [changes.contents_of(owner).keys() for owner, changes in pairs if owner is not None]
    return any(other != keys[0] for other in keys)


def _keeps_growing(join: Join, values: Sequence[Any]) -> bool:
    """An empty tuple may be a record that the first iteration fills, so that is set apart first."""
    if not is_iterating(join, values) or join.could_unroll:
        return False
    return bool(values[1]) or join.is_peeled


@precedence.MERGERS.add("growing containers")
def merged_containers(join: Join, given: tuple[Any, ...], label: str) -> Builder | None:
    real = [value for value in given if value is not UNNEEDED]
    if all(type(value) in (Store, Original) for value in real):  # The contents of one container.
        sides = [_contents(join, *pair, ties.Family()) for pair in enumerate(given)]
        return _stores(join, sides, functools.partial(_name_of_holder, join, given))
    if type(real[0]) not in items.CLASSES and not isinstance(real[0], Growing):
        return None
    values = [v if (known := containers.stand_in_of(v)) is None else known for v in given]
    real = [value for value in values if value is not UNNEEDED]
    kind = _type_of(real[0])
    if any(_type_of(value) is not kind for value in real):
        return None
    growing = [value for value in real if isinstance(value, Growing)]
    if not growing and (kind is frozenset or kind is tuple and not _keeps_growing(join, values)):
        return None
    if not growing and not (join.is_loop and join.may_grow and _size_differs(join, values)):
        return None
    older = list({id(v): v for v in real if join.journal.is_outer(v)}.values())
    if len(older) == 1 and all(value is older[0] for value in real):
        return lambda _: older[0]
    if len(older) > 1 and join.allows_choices and not join.is_loop:
        return None
    model = growing[0].model if growing else containers.emptied(real[0])
    family = ties.Family()
    for value in growing:
        family.join(value.family)
    family.forget_places()
    sides = [_contents(join, *pair, family) for pair in enumerate(values)]
    store = _stores(join, sides, lambda: f"the {kind.__name__} `{label}`")
    is_item = any(map(containers.is_item, real))

    @once
    def build(filled: Filled) -> Any:
        made = Growing.like(model, store(filled))
        made.has_shared_items = any(value.has_shared_items for value in growing)
        made.family.join(family)
        if is_item:
            log.forbid(made, containers.refuse_write_to_item)
        return made

    join.copied += [(original, build, label) for original in older]
    return build
