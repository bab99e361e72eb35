"""`for` over datasets, their iterators and ragged rows, and `enumerate` and `zip` of those."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from converter.backends.values import ArrayType, Values
from converter.errors import Location
from converter.frameworks.tensorflow import control_flow
from converter.frameworks.tensorflow.values import types
from converter.frameworks.tensorflow.values.numbers import Number
from converter.runtime.values.sequences import Rows


@dataclass(eq=False)
class Count:
    start: Any


@dataclass(eq=False)
class Zip:
    parts: Sequence[Any]


_DATASETS = (tf.data.Dataset, tf.distribute.DistributedDataset)
KINDS = (*_DATASETS, tf.data.Iterator, tf.distribute.DistributedIterator, Zip)


def is_stream(iterable: Any) -> bool:
    # In a graph, Python's own loop over ragged rows never meets the IndexError that would end it.
    return type(iterable) is tf.RaggedTensor or isinstance(iterable, KINDS)


def as_python(iterable: Any) -> Any:
    """The rows of a ragged tensor, if their number is known."""
    count = iterable.shape[0] if type(iterable) is tf.RaggedTensor else None
    return iterable if count is None else [iterable[row] for row in range(count)]


def _element_spec(source: Any) -> Any:
    if type(source) is not tf.RaggedTensor:
        return source.element_spec
    shape = source.shape[1:]
    if source.ragged_rank == 1:
        return tf.TensorSpec(shape, source.dtype)
    return tf.RaggedTensorSpec(shape, source.dtype, source.ragged_rank - 1, source.row_splits.dtype)


def _next(source: Any, count: Number) -> tuple[Any, Callable[[], Any]]:
    """Whether there is another item, and how to get it."""
    if isinstance(source, Rows):
        has_item = True if source.length is None else count < source.length
        return has_item, lambda: [column.value_at(count) for column in source.columns()]
    if type(source) is tf.RaggedTensor:
        position = tf.cast(count.tensor, source.row_splits.dtype)
        return position < source.nrows(), lambda: source[position]
    item = source.get_next_as_optional()
    return item.has_value(), item.get_value


def _sources(stream: Any) -> list[Any]:
    if type(stream) is Zip:
        return [source for part in stream.parts for source in _sources(part)]
    return [stream]


def _specs(source: Any) -> list[Any]:
    specs: list[Any] = tf.nest.flatten(_element_spec(source), expand_composites=True)
    return specs


def item_of(stream: Any) -> tuple[list[ArrayType], Callable[[Values], Any]]:
    kinds: list[ArrayType] = []
    for source in _sources(stream):
        if isinstance(source, Rows):
            kinds += [column.item_type() for column in source.columns()]
        else:
            kinds += [types.type_of(0)] if type(source) is Count else map(_type_of, _specs(source))
    return kinds, lambda values: _assemble(stream, iter(values))


def _type_of(spec: Any) -> ArrayType:
    return ArrayType(None if spec.shape.rank is None else tuple(spec.shape), spec.dtype.name)


def _assemble(stream: Any, values: Iterator[Any]) -> Any:
    if type(stream) is Zip:
        return tuple([_assemble(part, values) for part in stream.parts])
    if type(stream) is Count:
        return next(values)
    if isinstance(stream, Rows):
        return stream.assemble(values)
    parts = [next(values) for _ in _specs(stream)]
    return tf.nest.pack_sequence_as(_element_spec(stream), parts, expand_composites=True)


def fold(body: Callable[[Values, Values], Values], state: Values, stream: Any) -> Values:
    """Unlike `Dataset.reduce`, this can stop early, and has gradients."""
    sources = [iter(s) if isinstance(s, _DATASETS) else s for s in _sources(stream)]

    def step(goes_on: Any, count: Any, *carried: Any) -> Values:
        def stop() -> Values:
            return [types.cast(False, types.type_of(goes_on)), *carried]

        def draw(remaining: list[Any], values: list[Any]) -> Values:
            if not remaining:
                return body([goes_on, *carried], values)
            source, *rest = remaining
            if type(source) is Count:
                return draw(rest, [*values, count + source.start])
            has_item, get_item = _next(source, count)

            def go_on() -> Values:
                parts = tf.nest.flatten(get_item(), expand_composites=True)
                return draw(rest, [*values, *parts])

            return control_flow.cond(has_item, go_on, stop)

        again, *after = draw(sources, [])
        return [again, count + 1, *after]

    start = [state[0], Number(tf.constant(0, tf.int64)), *state[1:]]
    where = Location.current()
    assert where is not None
    goes_on, _, *final = control_flow.while_loop(step, start, None, where)
    return [goes_on, *final]
