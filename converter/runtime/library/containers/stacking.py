"""A growing list as an array: for `stack`, `concatenate` and whatever else takes one."""

from __future__ import annotations

import functools
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.runtime.control.branching import splitting
from converter.runtime.core import checks, frames
from converter.runtime.library.calling import framework_calls
from converter.runtime.library.containers import loops
from converter.runtime.values import kinds
from converter.runtime.values.growing import arrays, columns
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.growing.layouts import Leaf, Nested, Record, Row
from converter.runtime.values.growing.stores import Store


def _as_array(backend: Backend, row: Row, lead: tuple[Any, ...]) -> Any:
    """Items that are numbers, arrays, or sequences of those with one length. Otherwise None."""
    (form, *others) = row.layout.forms
    if others:
        return _of_numbers(backend, row)
    if isinstance(form, Leaf):
        return row.arrays[0]
    if isinstance(form, Nested) and form.key is list and form.fixed == form.room:
        return _as_array(backend, Row(form.items, row.arrays[2:]), (*lead, form.room))
    if not isinstance(form, Record) or not form.fields:
        return None
    kind = form.key[0] if type(form.key) is tuple else form.key
    if form.key is not list and not (isinstance(kind, type) and issubclass(kind, tuple)):
        return None
    parts = [_as_array(backend, field, lead) for field in form.split(backend, row.arrays)]
    if any(part is None for part in parts):
        return None
    types = [backend.type_of(part) for part in parts]
    if any(kind.shape != types[0].shape for kind in types):
        return None
    whole = functools.reduce(backend.promote, types)
    joined = backend.stack([backend.cast(part, whole) for part in parts])
    return backend.apply("moveaxis", joined, 0, len(lead))


def _of_numbers(backend: Backend, row: Row) -> Any:
    """For numbers whose types have been kept apart. None for any other items."""
    layout = row.layout
    are_scalars = all(isinstance(form, Leaf) and form.kind.shape == () for form in layout.forms)
    if not (are_scalars and layout.is_exact):
        return None
    tag, *parts = row.arrays
    whole = functools.reduce(backend.promote, map(backend.type_of, parts))
    array, *others = (backend.cast(part, whole) for part in parts)
    for code, other in zip(layout.codes[1:], others, strict=True):
        array = backend.apply("where", tag == code, other, array)
    return array


def stacked(store: Store) -> Any:
    backend = store.backend
    if not store.layout.forms:
        return backend.cast(0.0, columns.with_lead(backend.type_of(0.0), (0,)))
    dense = [store.dense(number) for number in range(len(store.columns))]
    array = _as_array(backend, Row(store.layout, dense), (None,))
    if array is None:
        raise StagingError(
            "The length of this list is traced, and its items are not numbers or arrays of one "
            "shape, so it cannot become an array. Give the items one shape."
        )
    if store.room is None:
        return array
    if backend.padding() is None:
        return backend.get_item(array, slice(None, store.length))
    own = [store.length, *[None] * (array.ndim - 1)]
    padded = arrays.padding_of(backend).padded(array, own)
    return arrays.of(backend, columns.in_use(backend, padded, store.length), own)


def _stacked(value: Any) -> Any:
    return value.stacked() if _is_sequence(value) else value


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Growing) and hasattr(value, "stacked")


def call(backend: Backend, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A framework's function, with an array in place of each growing list."""
    use = backend.on_stacked(callee := framework_calls.unadapted(callee))
    if use is None:
        return NotImplemented
    first: Any = kinds.current(args[0]) if args else None
    if use.joins and _is_sequence(first):
        store = first.store
        checks.require(backend, store.length == 0, ValueError("need at least one array to join"))
        if use.concatenates and _are_ragged(store):
            prepared = frames.current_runtime().callback(callee)

            def join(joined: Any, item: Any) -> Any:
                # An item that was there before the loop is stored apart from the padded ones.
                return splitting.over_choices(
                    lambda *pair: prepared(list(pair), *args[1:], **kwargs), [joined, item]
                )

            return loops.run(loops.fold, first[1:], join, first[0])
    args, kwargs = kinds.replaced_in((args, kwargs), _stacked)
    return arrays.call(use.function, *args, **kwargs)


def _are_ragged(store: Store) -> bool:
    (form, *others) = store.layout.forms or [None]
    if isinstance(form, Leaf) and not others:
        return form.kind.shape is None or None in form.kind.shape
    key = form.key if isinstance(form, Record) else None
    return bool(others) or isinstance(key, tuple) and key[0] is arrays.Padded
