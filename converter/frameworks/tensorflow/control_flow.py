"""Recorded blocks, branches and loops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import tensorflow as tf

from converter.backends.values import ArrayType, Trace, Values
from converter.errors import Location, StagingError
from converter.frameworks.tensorflow import internals, lite, scopes, verdicts
from converter.frameworks.tensorflow.values.types import lift, lift_all, lower, spec_of, type_of


def trace(block: Callable[..., Values], inputs: Sequence[ArrayType]) -> Trace:
    kinds: list[ArrayType] = []

    def on_tensors(*placeholders: Any) -> list[Any]:
        with scopes.converted_code():
            outputs = block(*lift_all(placeholders, list(inputs)))
            kinds.extend(map(type_of, outputs))
            return [*map(lower, outputs), *verdicts.taken()]

    graph = internals.graph_of(on_tensors, [spec_of(kind) for kind in inputs])
    pure = not any(map(lite.has_effects, graph.get_operations()))
    # Most traces of a loop's body are never emitted.
    function = functools.cache(lambda: internals.function_of(graph))

    def replay(*values: Any) -> Values:
        if pure and not kinds:
            return []
        results = function()([lower(value) for value in values]) or []
        for flag in results[len(kinds) :]:
            verdicts.hold(flag)
        return lift_all(results[: len(kinds)], kinds)

    return Trace(replay, pure)


def _is_for_a_session() -> bool:
    """Such a graph may use the older control flow, and drops the effects in its blocks.

    So a branch or loop goes into a function there.
    """
    return not (tf.executing_eagerly() or tf.inside_function())


def cond(test: Any, then: Callable[[], Values], orelse: Callable[[], Values]) -> Values:
    if _is_for_a_session():
        return trace(lambda: cond(test, then, orelse), []).replay()
    kinds: list[ArrayType] = []
    may_check, flags = verdicts.exist(), list[Any]()

    def side(block: Callable[[], Values]) -> list[Any]:
        with internals.without_tapes():  # They record the whole `cond`.
            outputs = block()
        kinds[:] = map(type_of, outputs)
        flags.extend(own := verdicts.taken() if may_check else [])
        return [*map(lower, outputs), *(own or [tf.constant(True)] if may_check else [])]

    tensors = tf.nest.flatten(tf.cond(lower(test), lambda: side(then), lambda: side(orelse)))
    if flags:
        verdicts.hold(tensors[-1])
    return lift_all(tensors[: len(kinds)], kinds)


def while_loop(
    body: Callable[..., Values], state: Values, bound: int | None, where: Location
) -> Values:
    if _is_for_a_session():
        return trace(lambda: while_loop(body, state, bound, where), []).replay()
    kinds = [type_of(value) for value in state]
    may_check, flags = verdicts.exist(), list[Any]()

    def step(*tensors: Any) -> list[Any]:
        with internals.without_tapes():
            after = [lower(value) for value in body(*lift_all(tensors[: len(kinds)], kinds))]
        flags[:] = verdicts.taken() if may_check else []
        if flags:
            after[0] = tf.logical_and(after[0], flags[0])
        return [*after, *(flags or tensors[len(kinds) :])]

    start = [*map(lower, state), *([tf.constant(True)] if may_check else [])]
    final = tf.while_loop(lambda goes_on, *_: goes_on, step, start, maximum_iterations=bound)
    if flags:
        verdicts.hold(final[-1])
    final = final[: len(kinds)]
    if bound is None and internals.is_for_xla():
        final = [_without_gradient(t, where) if t.dtype.is_floating else t for t in final]
    return lift_all(final, kinds)


def _without_gradient(tensor: Any, where: Location) -> Any:
    """The identity. A gradient meets it just before the loop, and it knows the line."""

    def refuse(_: Any) -> NoReturn:
        raise StagingError(
            "A gradient goes through this loop, and the number of its iterations is traced. "
            "`jit_compile=True` needs a bound for that. Make "
            "`set_loop_options(maximum_iterations=n)` the loop's first statement.",
            where,
        )

    return tf.custom_gradient(lambda value: (tf.identity(value), refuse))(tensor)


def scan(
    body: Callable[[Values, Values], tuple[Values, Values]],
    state: Values,
    arrays: Values,
    length: int,
    row_types: Sequence[ArrayType],
    where: Location,
) -> tuple[Values, Values]:
    """Rows go through TensorArrays: slicing and updating tensors takes quadratic time."""
    item_types = [replace(k, shape=k.shape and k.shape[1:]) for k in map(type_of, arrays)]
    sources = [
        _rows(kind, length).unstack(lower(array))
        for kind, array in zip(item_types, arrays, strict=True)
    ]
    sinks, count = [_rows(kind, length) for kind in row_types], len(state)

    def step(_: Any, index: Any, *carried: Any) -> Values:
        items = lift_all([source.read(index) for source in sources], item_types)
        after, rows = body(carried[:count], items)
        flows = [
            internals.with_flow(sink, flow).write(index, lower(row)).flow
            for sink, flow, row in zip(sinks, carried[count:], rows, strict=True)
        ]
        return [index + 1 < length, index + 1, *after, *flows]

    start = [tf.constant(length > 0), tf.constant(0), *state, *(sink.flow for sink in sinks)]
    final = while_loop(step, start, length, where)[2:]
    stacks = [
        lift(internals.with_flow(sink, flow).stack(), kind)
        for sink, flow, kind in zip(sinks, final[count:], row_types, strict=True)
    ]
    return final[:count], stacks


def _rows(kind: ArrayType, length: int) -> Any:
    spec = spec_of(kind)
    return tf.TensorArray(spec.dtype, length, element_shape=spec.shape)
