"""How the loops in `loops` reach a growing container."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import GeneratorType, MethodType
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.python import references, stack
from converter.runtime.control.branching.branches import choose
from converter.runtime.core import frames
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.containers import loops
from converter.runtime.library.containers.loops import run
from converter.runtime.library.stdlib import ordering, reductions
from converter.runtime.library.syntax import iteration
from converter.runtime.values import kinds
from converter.runtime.values.growing import arrays, containers, items, lengths
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.growing.extents import Extent
from converter.runtime.values.growing.layouts import Leaf
from converter.runtime.values.growing.positions import Positions
from converter.runtime.values.growing.stores import Store
from converter.runtime.values.masked import Masked
from converter.runtime.values.number import numbers
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.sequences import Cursor, Range, Rows
from converter.sizes import dims
from converter.state import log
from converter.state.markers import UNNEEDED
from converter.state.places import Opaque
from converter.state.walk import Walk

_MOST_UNROLLED = 8
_UNLIKE = object()


class Cells:
    """The items of a growing list by position, with no checks. Nothing read here is changed."""

    def __init__(self, container: Growing) -> None:
        self._container = container

    def length(self) -> Any:
        return self._container.length()

    def peek(self, position: Any) -> Any:
        return items.decode(self._container.backend, self._container.store.row(position))

    def place(self, position: Any, item: Any) -> None:
        self._container.set_row(position, items.Encoder(self._container.backend).row(item))

    def move(self, source: Any, target: Any) -> None:
        self._container.set_row(target, self._container.store.row(source))

    def push(self, item: Any) -> None:
        container = self._container
        container.store = container.store.pushed(items.Encoder(container.backend).row(item))

    def take_over(self, other: Cells) -> None:
        self._container.store = other._container.store


def new_list(store: Store) -> Any:
    return Growing.like([], store)


def sorting_order(keys: Growing, is_reversed: Any = False) -> Store:
    """The positions of `keys`, from that of the least to that of the greatest."""
    backend, store = keys.backend, keys.store
    (form, *others) = store.layout.forms or [None]
    is_plain = isinstance(form, Leaf) and form.kind.shape == () and not others
    # A sort of the whole column would cost its room, which a kernel has far more of than it uses.
    is_plain = is_plain and not dims.has_room(store.room)
    if is_plain and backend.padding() and type(is_reversed) is bool:
        column = arrays.of(backend, store.dense(0), [store.length])
        order = arrays.parts_of(column.argsort(stable=True, descending=is_reversed))[0]
        layout = items.Encoder(backend).row(0).layout
        return Store(backend, layout, (order,), store.length, Extent(order.size), order.size)
    ranks: Growing = new_list(Store.of(backend, []))
    run(loops.count_up, keys.length(), Cells(ranks))
    run(loops.merge_sort, Cells(keys), Cells(ranks), Cells(ranks.copy()), is_reversed)
    return ranks.store


def backend_if_growing(iterable: Any) -> Backend | None:
    """The back end, if `iterable` is a growing container or has a traced number of items."""
    value = kinds.current(iterable)
    value = value if (source := reductions.genexpr_source(value)) is None else source
    backend: Backend | None = None
    if type(value) in (Range, Cursor):
        backend = None if type(value.length) is int else value.backend
    elif isinstance(value, Growing) or hasattr(value, "mapping") and kinds.is_staged(value):
        backend = value.backend
    elif kinds.is_staged(value) and value.has_traced_length:
        backend = value.backend
    elif kinds.is_staged(value) and type(value) is not OneOf and hasattr(type(value), "ndim"):
        backend = value.backend if value.ndim and type(value.shape[0]) is not int else None
    return backend


def tracer_within(runtime: Runtime, values: Sequence[Any]) -> Backend | None:
    """The back end of a traced value among these, or in a tuple or a record among them."""
    fields = [[*vars(v).values()] for v in values if hasattr(type(v), "__lt__") and _is_plain(v)]
    return ordering.tracer_in(runtime.backends, [*values, *fields])


def _is_plain(value: Any) -> bool:
    return hasattr(value, "__dict__") and not isinstance(value, type) and not callable(value)


def are_alike(backend: Backend, values: Sequence[Any]) -> bool:
    """Whether these would share the columns of a store, so that reading one needs no branch."""

    def form(value: Any, depth: int = 0) -> Hashable:
        value = kinds.current(value)
        if value is None or numbers.is_numeric(value, backend):
            return getattr(value, "shape", ())
        if type(value) in (list, tuple) and depth < 4:
            inner = [form(item, depth + 1) for item in value]
            return tuple(inner) if type(value) is tuple else _UNLIKE if _UNLIKE in inner else list
        return getattr(value, "shape", _UNLIKE) if kinds.is_staged(value) else _UNLIKE

    forms = set(map(form, values))
    return len(forms) == 1 and _UNLIKE not in forms


def attribute_of(container: Growing, name: str) -> Any:
    """For a tuple or a frozenset, whose class here also has the methods that change one."""
    if not hasattr(kind := container.python_type, name):
        raise AttributeError(f"'{kind.__name__}' object has no attribute '{name}'")
    return getattr(container, name)


def require_apart(container: Any, iterable: Any) -> None:
    """A generator is run to its end before its items are added, so it must not look at them."""
    if type(iterable) is GeneratorType and iterable.gi_frame is not None:
        if any(kinds.current(value) is container for value in iterable.gi_frame.f_locals.values()):
            raise StagingError(
                "This generator reads the container of traced size that it fills. Write a `for` "
                "loop that adds each item."
            )


def for_each(iterable: Any, action: Callable[[Any], object]) -> None:
    runtime = frames.current_runtime()
    if type(iterable) is GeneratorType and backend_if_growing(iterable):
        iterable = collected(runtime, iterable)
    if type(iterable) in (list, tuple) and len(iterable) > _MOST_UNROLLED:
        backend = ordering.tracer_in(runtime.backends, iterable)
        if backend and are_alike(backend, iterable):
            iterable = containers.copy_of(backend, list(iterable))
    run(loops.for_each, iterable, action)


def unpacked_pair(pair: Any) -> tuple[Any, Any]:
    return pair if type(pair) is tuple and len(pair) == 2 else run(loops.unpack_pair, pair)


def _with_length_of(made: Any, source: Any) -> None:
    """For a list with one item for each of `source`: keep what is known of that length."""
    if type(source) is Cursor and lengths.is_known(source.length):
        made.store = made.store.but(length=source.length)


def collected(runtime: Runtime, iterable: Any) -> Any:
    """`list(iterable)`, or NotImplemented if the number of items is sure to be static."""
    iterable = kinds.current(iterable)
    if isinstance(iterable, Growing) and hasattr(iterable, "stacked"):
        made = new_list(iterable.store)
        made.shares_items_with(iterable)
        return made
    backend, source = backend_if_growing(iterable), reductions.genexpr_source(iterable)
    if backend is None:
        if source is None:
            return NotImplemented
        iteration.will_advance(runtime, iterable)
        return with_masks(reductions.masked_elements(iterable))
    made = new_list(Store.of(backend, []))
    if source is not None:
        maker = reductions.genexpr_maker(iterable)
        iteration.spent()[id(iterable)] = iterable
        extend_by_row(
            made, source, lambda row: reductions.masked_elements(log.made(maker(iter(row))))
        )
        return made
    source = iteration.iterable(runtime, iterable)
    run(loops.for_each, source, made.append)
    _with_length_of(made, source)
    return made


def with_masks(made: list[Any]) -> Any:
    """A new list, which is a growing one if some of its elements are masked."""
    log.made(made)
    masked = (item for item in made if type(item) is Masked) if state.has_masked else iter(())
    first = next(masked, None)
    return made if first is None else containers.promoted(first.backend, made)


def _append_elements(made: Any, elements: list[Any], is_nested: bool) -> None:
    add = made.extend if is_nested else made.append
    for element in elements:
        if type(element) is not Masked:
            add(element)
        elif element.value is not UNNEEDED and is_nested:
            choose(made.backend, element.is_present, partial(add, element.value), lambda: None)
        elif element.value is not UNNEEDED:
            row = made.row_of(element.value)
            made.store = made.store.pushed(row, counts=element.is_present)


def extend_by_row(
    made: Any, source: Any, make: Callable[[Any], list[Any]], is_nested: bool = False
) -> None:
    """Add the elements that `make` gives for each item of `source`, on its own."""
    counts = set()

    def add(row: Any) -> None:
        elements = make([row])
        counts.add(len(elements) == 1 and type(elements[0]) is not Masked and not is_nested)
        _append_elements(made, elements, is_nested)

    run(loops.for_each, source, add)
    if counts == {True}:
        _with_length_of(made, source)


def joined(parts: list[Any]) -> Any:
    """The elements of these lists, any of which may be masked or growing."""
    parts = [part if type(part) is Masked else kinds.current(part) for part in parts]
    traced = next((part for part in parts if type(part) is not list), None)
    if traced is None:
        return log.made([element for part in parts for element in part])
    if all(type(part) is list or getattr(part, "masked", None) for part in parts):
        return with_masks([e for part in parts for e in getattr(part, "masked", part)])
    made = new_list(Store.of(traced.backend, []))
    _append_elements(made, parts, is_nested=True)
    return made


def _watched(runtime: Runtime, generator: Any) -> Callable[[], None]:
    """For a generator that is run at once: what refuses if it would have mattered when."""
    walk = Walk(runtime.backends, seeks_holders=True)
    variables = stack.read_variables(generator.gi_frame)
    walk.add_values([{name: v for name, v in variables.items() if not name.endswith("__")}])
    walk.add_globals(generator.gi_frame.f_globals, generator.gi_code.co_names)
    walk.add_values([reductions.genexpr_maker(generator)])
    mutable = [*walk.objects.values(), *_sources_of(variables[".0"])]
    versions = list(map(_version, mutable))

    def require_unchanged() -> None:
        entries = [entry for entry in walk.entries.values() if not isinstance(entry.owner, Opaque)]
        is_changed = any(each.owner.differs(each.contents, each.owner.read()) for each in entries)
        if is_changed or any(map(operator.is_not, versions, map(_version, mutable))):
            raise StagingError(
                "This `map` runs over a generator of traced length, which cannot pause, and "
                "something that the generator uses changes before the `map` ends. Write a `for` "
                "loop, or give the `map` a list."
            )

    return require_unchanged


def _sources_of(iterator: Any) -> list[Any]:
    """The staged arrays and containers that a cursor reads its rows from."""
    found = references.reachable(iterator, _leads_to_rows)
    return [value for value in found if kinds.is_staged(value)]


def _leads_to_rows(value: Any) -> bool:
    return isinstance(value, Cursor | Rows | MethodType | tuple | dict)


def _version(value: Any) -> object:
    """What changes with the contents of an array or a growing container."""
    value = value if (stand_in := kinds.stand_in_of(value)) is None else stand_in
    if isinstance(value, Growing):
        return value.contents
    return value.buffer.root.cell.contents if hasattr(type(value), "is_whole") else None


def mapped(runtime: Runtime, iterable: Any, function: Callable[[Any], Any]) -> Cursor:
    is_read_late = hasattr(kinds.current(iterable), "stacked")
    is_generator = reductions.genexpr_source(iterable) is not None
    require_unchanged = _watched(runtime, iterable) if is_generator else lambda: None
    source = iteration.iterable(runtime, iterable if is_read_late else collected(runtime, iterable))

    def result_at(position: Any) -> Any:
        require_unchanged()
        return function(rows.at(position))

    rows = source.take_rest()
    results = Positions.up_to(source.backend, rows.length, result_at)
    results.is_computed = True
    results.live_length = getattr(rows, "live_length", None)
    return Cursor(results, source.backend)
