"""`for` over datasets and their iterators, and over `enumerate` and `zip` of those."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from converter.backends.protocol import ArrayType, Values
from converter.backends.tensorflow import control_flow, types
from converter.backends.tensorflow.numbers import Number
from converter.errors import Location


@dataclass(eq=False)
class Count:
    start: Any


@dataclass(eq=False)
class Zip:
    parts: Sequence[Any]


_DATASETS = (tf.data.Dataset, tf.distribute.DistributedDataset)
KINDS = (*_DATASETS, tf.data.Iterator, tf.distribute.DistributedIterator, Zip)


def _sources(stream: Any) -> list[Any]:
    if type(stream) is Zip:
        return [source for part in stream.parts for source in _sources(part)]
    return [stream]


def _specs(source: Any) -> list[Any]:
    specs: list[Any] = tf.nest.flatten(source.element_spec, expand_composites=True)
    return specs


def item_of(stream: Any) -> tuple[list[ArrayType], Callable[[Values], Any]]:
    kinds: list[ArrayType] = []
    for source in _sources(stream):
        kinds += [types.type_of(0)] if type(source) is Count else map(_type_of, _specs(source))
    return kinds, lambda values: _assemble(stream, iter(values))


def _type_of(spec: Any) -> ArrayType:
    return ArrayType(None if spec.shape.rank is None else tuple(spec.shape), spec.dtype.name)


def _assemble(stream: Any, values: Iterator[Any]) -> Any:
    if type(stream) is Zip:
        return tuple([_assemble(part, values) for part in stream.parts])
    if type(stream) is Count:
        return next(values)
    parts = [next(values) for _ in _specs(stream)]
    return tf.nest.pack_sequence_as(stream.element_spec, parts, expand_composites=True)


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
            item = source.get_next_as_optional()

            def go_on() -> Values:
                parts = tf.nest.flatten(item.get_value(), expand_composites=True)
                return draw(rest, [*values, *parts])

            return control_flow.cond(item.has_value(), go_on, stop)

        again, *after = draw(sources, [])
        return [again, count + 1, *after]

    start = [state[0], Number(tf.constant(0, tf.int64)), *state[1:]]
    where = Location.current()
    assert where is not None
    goes_on, _, *final = control_flow.while_loop(step, start, None, where)
    return [goes_on, *final]
