"""Merges NumPy values from several paths.

Arrays that differ get a new buffer. It is linked to each older or merged buffer that it may be
the same memory as, with a flag for whether it is. So swapped and rebound arrays keep their aliases.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from converter.backends.values import ArrayType
from converter.errors import StagingError
from converter.runtime.core import precedence
from converter.runtime.core.session import state
from converter.runtime.values.kinds import Builder, Computed, Filled, Typed, once
from converter.runtime.values.merging.merge import Join, Mismatch, Slot
from converter.runtime.values.number import numbers
from converter.runtime.values.numpy_array import access, addresses, concrete, subclasses
from converter.runtime.values.numpy_array.arrays import (
    NumpyArray,
    NumpyScalar,
    NumpyValue,
    TracedOrder,
)
from converter.runtime.values.numpy_array.buffer import (
    READ_ONLY,
    Buffer,
    Contents,
    Derived,
    Doubt,
    Link,
    Relation,
    link,
)
from converter.runtime.values.numpy_array.framework import Framework, framework_of, is_static
from converter.runtime.values.numpy_array.layout import Layout, inverse
from converter.state import log
from converter.state.markers import UNNEEDED
from converter.state.places import Attributes, Place

#: The path of a loop's join whose values are those at the start of an iteration.
_ENTERING = 1


class Source(NamedTuple):
    """Where one path's array is. The window is None for the whole buffer in its own order."""

    buffer: Buffer
    window: Layout | None
    is_exact: bool
    array: NumpyArray | None = None


class Merged(NamedTuple):
    """An array that the join has a buffer for."""

    sources: list[Source | None]
    build: Builder
    #: The join's last slot once it was added.
    last_slot: Slot


class Overlap(NamedTuple):
    """How a merged array shares memory with another buffer on one path."""

    is_shared: Any
    relation: Relation
    window: Layout | None
    address: addresses.Address | None = None


@precedence.MERGERS.add("NumPy values")
def merge(join: Join, values: tuple[Any, ...], label: str) -> Builder | None:
    real = [value for value in values if value is not UNNEEDED]
    if not any(
        isinstance(value, NumpyValue | Contents | np.ndarray | np.generic) for value in real
    ):
        return None
    if (framework := framework_of(join.backend)) is None:
        return None
    if type(real[0]) is Contents:
        return _contents(join, framework, values, label)
    sides = [_Side.of(join, framework, path, value) for path, value in enumerate(values)]
    known = [side for side in sides if side is not None]
    if len(known) < len(real) or all(side.is_plain for side in known) and _has_frameworks(known):
        return None
    rank = max(len(side.shape) for side in known)
    if any(len(s.shape) != rank and (s.shape or not join.may_broadcast(s.given)) for s in known):
        if join.is_loop or not join.allows_choices:
            raise Mismatch("shape", label, real[0], real[-1])
        return None
    if _are_alternatives(join, known):
        return None
    if view := _one_view(join, sides, label):
        return view
    if not _has_frameworks(known) and any(side.source for side in known):
        return _in_their_order(join, framework, sides, label)
    value = _items(join, framework, sides, label)
    if _has_frameworks(known):
        return value
    return once(lambda filled: NumpyScalar(framework, value(filled)))


@dataclasses.dataclass(eq=False)
class _Side:
    """One path's value."""

    given: Any
    #: For a slot: a value, or how to compute it.
    items: Any
    shape: tuple[Any, ...]
    #: A dtype, or a Python number that gives way.
    example: Any
    #: One of the framework's values, whose device and the like the result shares.
    model: Any = None
    array: NumpyArray | None = None
    source: Source | None = None
    is_stale: Any = False
    is_frameworks: bool = False
    is_traced_int: bool = False

    @property
    def is_read_only(self) -> Any:
        if self.array is None:
            return False
        error = self.array.write_error
        return error is not None and error[0] is ValueError or self.array.buffer.root.is_read_only

    @property
    def is_plain(self) -> bool:
        """Whether the runtime could merge it without our help."""
        is_real = self.array is not None and self.model is None
        return is_real or not isinstance(self.given, NumpyValue | np.ndarray)

    @staticmethod
    def of(join: Join, framework: Framework, path: int, value: Any) -> _Side | None:
        kind = type(value)
        if kind in numbers.PYTHON_NUMBERS:
            return _Side(value, value, (), value)
        if kind is NumpyScalar:
            return _Side(value, value.value, (), value.dtype, value.value)
        if isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "biufc":
            return None
        if isinstance(value, np.generic):
            return _Side(value, Computed(framework.constant, (value,)), (), value.dtype)
        if kind is NumpyArray or kind is np.ndarray:
            array = value if kind is NumpyArray else concrete.lift(framework, value)
            return _Side.of_array(join, path, value, array)
        if subclasses.can_stage(kind) and concrete.is_made_in_call(concrete.owner_of(value)):
            return _Side.of_array(join, path, value, subclasses.lifted(framework, value))
        if kind is not Typed and not framework.owns(value):
            return None
        if kind is Typed:
            own = value.type
            number = numbers.python_type_of(own) if own.weak or own.dtype == "bool" else None
            example = number() if number else np.dtype(own.dtype)
            return _Side(value, value, own.shape, example, is_frameworks=not number)
        if number := numbers.python_type(value, or_perhaps=True):
            return _Side(value, value, (), number(), is_traced_int=number is int)
        shape, dtype = framework.shape_of(value), framework.dtype_of(value)
        return _Side(value, value, shape, dtype, value, is_frameworks=True)

    @staticmethod
    def of_array(join: Join, path: int, given: Any, array: NumpyArray) -> _Side:
        framework, buffer, layout = array.framework, array.buffer, array.layout
        contents = _contents_on(join, path, buffer.root)
        model = None if contents.memory is not None else contents.value
        if array.left is not None:
            items = array.left
        elif isinstance(buffer, Derived):
            if (items := buffer.value_given(contents)) is None:
                raise StagingError(
                    "A staged block writes to an array, and on some paths assigns to a variable "
                    "that is a view of it of traced length. Assign a `.copy()` of that view.",
                    join.where,
                )
            items = items if layout is None else access.read(framework, items, layout)
        elif layout is None or array.is_whole and model is not None:
            items = model
        else:

            def read(whole: Any, *positions: Any) -> Any:
                whole = contents.value if whole is None else whole
                return access.read(framework, whole, _placed(layout, positions))

            items = Computed(read, (model, *(pick.position for pick in layout.picks)))
        is_exact = buffer.root is buffer and layout is not None
        covers = layout is not None and is_exact and access.covers(layout, buffer.shape)
        source = Source(buffer.root, None if covers or not is_exact else layout, is_exact, array)
        shape = buffer.shape if layout is None else layout.shape
        return _Side(given, items, shape, array.dtype, model, array, source, contents.is_stale)


def _are_alternatives(join: Join, sides: list[_Side]) -> bool:
    """Outside a loop, arrays whose known shapes differ are kept as one of several."""
    shapes = [side.shape for side in sides if side.shape]
    if not all(map(is_static, shapes)) or all(shape == shapes[0] for shape in shapes):
        return False
    is_in_loop = join.is_loop or state.session.loop_depth
    return join.allows_choices and not is_in_loop and join.backend.joiner(False) is None


def _has_frameworks(sides: list[_Side]) -> bool:
    return any(side.is_frameworks for side in sides)


def _placed(layout: Layout, positions: Sequence[Any]) -> Layout:
    pairs = zip(layout.picks, positions, strict=True)
    return layout._replace(picks=tuple(pick._replace(position=at) for pick, at in pairs))


def _contents_on(join: Join, path: int, buffer: Buffer) -> Contents:
    if join.is_loop and path == _ENTERING and not _is_outer(buffer):
        return buffer.first  # A write to a linked buffer has reached it since.
    place = Place(Attributes(buffer.cell, {}), "contents")
    contents: Contents = join.changes[path].values.get(place, buffer.cell.contents)
    return contents


def _is_outer(buffer: Buffer) -> bool:
    """Asked after the paths have been traced."""
    return log.is_running(buffer.run)


def _contents(join: Join, framework: Framework, values: tuple[Any, ...], label: str) -> Builder:
    """What one buffer holds on each path."""

    def side(contents: Contents) -> _Side:
        if (memory := contents.memory) is not None:
            return _Side(contents, Computed(lambda: contents.value, ()), memory.shape, memory.dtype)
        value = contents.value
        return _Side(contents, value, framework.shape_of(value), framework.dtype_of(value), value)

    value = _items(join, framework, [None if v is UNNEEDED else side(v) for v in values], label)
    is_stale = join.hidden_flag([v if v is UNNEEDED else v.is_stale for v in values], label)
    return lambda filled: Contents(framework, value(filled), True, is_stale(filled))


def _items(join: Join, framework: Framework, sides: list[_Side | None], label: str) -> Builder:
    """One of the framework's arrays, of the dtype that holds them all."""
    backend, known = join.backend, [side for side in sides if side is not None]
    dtype = _common_dtype(framework, known)
    shapes = [side.shape for side in known if side.shape] or [()]
    if not all(map(is_static, shapes)) or any(shape != shapes[0] for shape in shapes):
        return _ragged(join, framework, sides, dtype, label)
    kind = dataclasses.replace(backend.type_of(np.zeros((), dtype)), shape=shapes[0])
    models = [backend.type_of(side.model) for side in known if side.model is not None]
    types = [ArrayType(kind.shape, kind.dtype, detail=model.detail) for model in models]
    items = [UNNEEDED if side is None else side.items for side in sides]
    return join.slot(items, functools.reduce(backend.promote, types or [kind]))


def _common_dtype(framework: Framework, sides: list[_Side]) -> np.dtype[Any]:
    if _has_frameworks(sides):  # A NumPy array takes the width of the framework's that it meets.
        own = np.result_type(*(side.example for side in sides if side.is_frameworks))
        if all(np.can_cast(np.result_type(side.example), own, "same_kind") for side in sides):
            return own
    dtype = np.result_type(*(side.example for side in sides))
    if state.session.is_numba:  # A Python number gives way to nothing.
        dtype = np.result_type(*(np.result_type(side.example) for side in sides))
    if dtype.kind in "iu" and any(side.is_traced_int for side in sides):
        dtype = np.promote_types(dtype, np.int64)  # It may not fit a narrower dtype.
    for side in sides:
        if type(side.example) is int and dtype.kind in "iu":
            if not np.iinfo(dtype).min <= side.example <= np.iinfo(dtype).max:
                dtype = np.promote_types(dtype, np.int64)
    return framework.stored(dtype)


def _ragged(
    join: Join, framework: Framework, sides: list[_Side | None], dtype: np.dtype[Any], label: str
) -> Builder:
    """Arrays whose sizes differ or are traced, which the runtime merges as the framework's own."""

    def items(side: _Side | None) -> Any:
        if side is None:
            return UNNEEDED
        value = side.items
        if type(value) is Computed:
            if any(map(join.is_inner, value.operands)):
                raise Mismatch("shape", label, side.given, next(s for s in sides if s).given)
            value = value.function(*value.operands)
        return framework.layer.exported(value) if isinstance(value, np.ndarray) else value

    build = join.part([items(side) for side in sides], label)
    return lambda filled: framework.astype(build(filled), dtype)


def _one_view(join: Join, sides: list[_Side | None], label: str) -> Builder | None:
    """For views of one older buffer that differ only in their traced indices."""
    known = [side for side in sides if side is not None]
    arrays = [side.array for side in known if side.array is not None]
    if len(arrays) < len(known) or not _is_outer((first := arrays[0]).buffer):
        return None
    if all(array is first for array in arrays) and log.is_running(first.run):
        return lambda _: known[0].given
    layout = first.layout
    forms = {(id(array.buffer), array.layout and array.layout.static_part) for array in arrays}
    if layout is None or len(forms) > 1:
        return None
    layouts = [None if side is None or side.array is None else side.array.layout for side in sides]
    positions = _positions(join, layouts, label)
    return once(lambda filled: first.viewed(_placed(layout, [at(filled) for at in positions])))


def _positions(join: Join, layouts: Sequence[Layout | None], label: str) -> list[Builder]:
    count = len(next(layout for layout in layouts if layout).picks)
    return [
        join.part([layout.picks[at].position if layout else UNNEEDED for layout in layouts], label)
        for at in range(count)
    ]


def _order_of(arrays: Sequence[NumpyArray]) -> tuple[tuple[int, ...], Doubt]:
    """The order in memory that they all have, or else row-major, and what is not the same."""
    orders = {tuple(array.order) for array in arrays}
    doubt = max(array.buffer.root.doubt for array in arrays)
    if len(orders) > 1 or any(type(array.order) is TracedOrder for array in arrays):
        return (), Doubt.ORDER
    order = orders.pop()
    shapes = [array.layout and array.layout.shape for array in arrays]
    if any(shape != shapes[0] for shape in shapes):
        return (), Doubt.ORDER if order else Doubt.NONE
    layouts = [layout for array in arrays if (layout := array.in_memory) is not None]
    is_dense = all((each.transposed(order) if order else each).is_contiguous for each in layouts)
    return order, Doubt.NONE if is_dense and not doubt else Doubt.GAPS


def _in_their_order(
    join: Join, framework: Framework, sides: list[_Side | None], label: str
) -> Builder:
    """Merge the arrays' memory, and view that as they do."""
    arrays = [side.array for side in sides if side and side.array is not None]
    order, doubt = _order_of(arrays)
    roots = [array.buffer.root for array in arrays]
    # The others pass on their writes and ties through links.
    inner = [root for root in roots if not _is_outer(root)]
    entering = sides[_ENTERING] if join.is_loop and len(sides) == 3 else None
    if entering and (array := entering.array) is not None and not _is_outer(array.buffer.root):
        root = array.buffer.root
        has_new_ties = any(buffer.ties for buffer in inner) and not root.ties
        is_outdated = any(buffer.outdated for buffer in inner) and not root.outdated
        is_lent = any(buffer.missed_write for buffer in roots) and not root.missed_write
        if has_new_ties or is_outdated or is_lent or (order, doubt) != _order_of([array]):
            join.unsettle()
    if order:
        sides = [_transposed(join, path, side, order) for path, side in enumerate(sides)]
    memory = _array(join, framework, sides, _items(join, framework, sides, label), label)
    errors = [array.write_error for array in arrays]
    refusal = next((error for error in errors if error and error[0] is StagingError), None)
    is_read_only = join.hidden_flag(
        [UNNEEDED if side is None else side.is_read_only for side in sides], label
    )

    @once
    def build(filled: Filled) -> NumpyArray:
        array: NumpyArray = memory(filled)
        array.buffer.doubt, flag = doubt, is_read_only(filled)
        array.buffer.inherit(inner)
        array.buffer.miss_writes_with(roots)
        array.write_error = (ValueError, READ_ONLY) if flag is True else refusal
        array.buffer.is_read_only = flag is not True and flag
        if order and array.layout is not None:
            array.layout = array.layout.transposed(inverse(order))
        return array

    return build


def _transposed(join: Join, path: int, side: _Side | None, order: tuple[int, ...]) -> _Side | None:
    if side is None or (array := side.array) is None or array.layout is None:
        return side
    view = array.viewed(array.layout.transposed(order))
    if array.left is not None and not view.is_whole:
        view.left = Computed(lambda left: array.framework.transpose(left, order), (array.left,))
    return _Side.of_array(join, path, side.given, view)


def _array(
    join: Join, framework: Framework, sides: list[_Side | None], value: Builder, label: str
) -> Builder:
    sources = [side.source if side else None for side in sides]
    shapes = [side.shape for side in sides if side and side.shape]
    if not all(map(is_static, shapes)) or any(shape != shapes[0] for shape in shapes):
        sources = [source and source._replace(is_exact=False) for source in sources]
    is_stale = join.hidden_flag(
        [UNNEEDED if side is None else side.is_stale for side in sides], label
    )
    earlier: list[Merged] = join.notes.setdefault(Merged, [])
    # A merge that failed has given its slots back.
    earlier[:] = [m for m in earlier if any(slot is m.last_slot for slot in join.slots)]
    links = []
    for target, by_path in _overlaps(sources, earlier):
        shared = [
            UNNEEDED if side is None else by_path[path].is_shared if path in by_path else False
            for path, side in enumerate(sides)
        ]
        model = next(iter(by_path.values()))
        windows = [by_path[at].window if at in by_path else None for at in range(len(sides))]
        positions = _positions(join, windows, label) if model.window else []
        address = _address(join, [by_path.get(at) for at in range(len(sides))], label)
        links.append((target, model, join.hidden_flag(shared, label), positions, address))

    @once
    def build(filled: Filled) -> NumpyArray:
        buffer = Buffer(Contents(framework, value(filled), True, is_stale(filled)))
        for target, model, is_shared, positions, address in links:
            other = target.build(filled).buffer if isinstance(target, Merged) else target
            window = model.window and _placed(model.window, [at(filled) for at in positions])
            place = tuple(term(filled) for term in address) or None
            link(buffer, other, is_shared(filled), model.relation, window, place)
        buffer.has_base = None
        return NumpyArray(buffer, buffer.whole)

    if join.slots:
        earlier.append(Merged(sources, build, join.slots[-1]))
    return build


def _address(join: Join, overlaps: list[Overlap | None], label: str) -> list[Builder]:
    known = [overlap and overlap.address for overlap in overlaps]
    kind, builders = join.backend.type_of(np.zeros((), np.intp)), []
    for at in range(len(next(filter(None, known), ()))):
        terms = [address[at] if address else UNNEEDED for address in known]
        given = [term for term in terms if term is not UNNEEDED]
        is_fixed = is_static(given) and len(set(given)) == 1
        builders.append(join.part(terms, label) if is_fixed else join.slot(terms, kind, True))
    return builders


def _located(overlap: Overlap, source: Source, between: Link | Overlap, other: Buffer) -> Overlap:
    if overlap.relation != "unknown" or source.array is None or not addresses.is_callers(other):
        return overlap
    root = between.address or addresses.of_buffer(
        source.buffer, other, between.relation, between.window
    )
    address = addresses.of_view(source.array.buffer, source.array.layout, root)
    return overlap._replace(address=address)


def _overlaps(
    sources: list[Source | None], earlier: list[Merged]
) -> list[tuple[Buffer | Merged, dict[int, Overlap]]]:
    """Each way in which the merged array may overlap another, in an order that retracing keeps."""
    found: dict[Hashable, tuple[Buffer | Merged, dict[int, Overlap]]] = {}

    def add(rank: tuple[int, int], target: Buffer | Merged, path: int, overlap: Overlap) -> None:
        form = repr(overlap.window.static_part if overlap.window else bool(overlap.address))
        key = rank, overlap.relation, form, 0
        while path in found.setdefault(key, (target, {}))[1]:
            key = *key[:3], key[3] + 1
        found[key][1][path] = overlap

    for path, source in enumerate(sources):
        for own, buffer in _sharing(source.buffer) if source else ():
            assert source is not None
            if _is_outer(buffer):
                whole = Source(buffer, None, is_static(buffer.shape))
                for overlap in _composed(source, own, whole):
                    add((0, buffer.serial), buffer, path, _located(overlap, source, own, buffer))
            for index, merged in enumerate(earlier):
                if (other := merged.sources[path]) and other.buffer is buffer:
                    for overlap in _composed(source, own, other):
                        add((1, index), merged, path, overlap)
    return [found[key] for key in sorted(found)]  # type: ignore[type-var]


def _sharing(buffer: Buffer) -> Iterator[tuple[Link | Overlap, Buffer]]:
    yield Overlap(True, "same", None), buffer
    for own in buffer.links:
        if other := own.other():
            yield own, other


def _composed(mine: Source, between: Link | Overlap, theirs: Source) -> Iterator[Overlap]:
    """How two views overlap, given how their buffers do."""
    is_shared, first, second = between.is_shared, mine.window, theirs.window
    if not (mine.is_exact and theirs.is_exact):
        yield Overlap(is_shared, "unknown", None)
    elif first is None and second is None:
        yield Overlap(is_shared, between.relation, between.window)
    elif between.relation != "same":
        yield Overlap(is_shared, "unknown", None)
    elif first is None or second is None:
        yield Overlap(is_shared, "part" if first else "whole", first or second)
    elif not _is_outer(mine.buffer):
        # Two windows of an older buffer need no link: a write passes through that buffer.
        if first.picks or second.picks or mine.buffer.overlap(first, second):
            yield Overlap(is_shared, "unknown", None)
