"""Runs a graph as JAX's operations and calls of kernels."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import source_info_util

from converter.backends.values import ArrayType
from converter.frameworks.jax import jaxprs, routines, types
from converter.frameworks.jax.optimising import ffi
from converter.frameworks.jax.optimising.policy import Policy
from converter.frameworks.jax.optimising.segments import Segment, divided, whole
from converter.kernels.ir.graph import Block, Branch, Loop, Node, Operation, Value
from converter.kernels.ir.operations import BASIC

Arrays = list[Any]
_BITWISE = "and", "or", "xor", "not"


def evaluate(node: Operation, inputs: Sequence[Any]) -> Arrays:
    name = node.name
    if name == "opaque":
        assert node.origin is not None
        equation = node.origin.equation
        pairs = zip(inputs, equation.invars, strict=True)
        return jaxprs.run(jaxprs.of_equation(equation), *(as_type(x, v.aval) for x, v in pairs))
    output = node.output
    if node.primitive is not None:
        return [node.primitive.bind(*inputs, **node.params)]
    if name in BASIC:
        return [getattr(lax, f"bitwise_{name}" if name in _BITWISE else name)(*inputs)]
    if name in routines.ELEMENTWISE or name == "true_positions":
        return [routines.by_jax(name)(*inputs).astype(output.dtype)]
    if name == "convert":
        return [lax.convert_element_type(inputs[0], output.dtype)]
    if name == "reshape":
        return [lax.reshape(inputs[0], output.shape)]
    if name == "broadcast":
        return [lax.broadcast_in_dim(inputs[0], output.shape, node.params["axes"])]
    if name == "write":
        array, update, *starts = inputs
        update = lax.reshape(update, node.sizes)
        return [lax.dynamic_update_slice_p.bind(array, update, *starts)]
    if all(start.constant is not None for start in node.starts):
        firsts = [start.low for start in node.starts]
        window = lax.slice(inputs[0], firsts, np.add(firsts, node.sizes).tolist())
    else:
        window = lax.dynamic_slice_p.bind(*inputs, slice_sizes=node.sizes)
    return [lax.reshape(window, output.shape)]


def as_type(value: Any, aval: Any) -> Any:
    """`value` with the weak or strong type of `aval`."""
    if jax.typeof(value).weak_type == aval.weak_type:
        return value
    return types.cast(value, ArrayType(aval.shape, str(aval.dtype), aval.weak_type))


def _strong(values: Sequence[Any]) -> Arrays:
    """JAX traces a loop's body again if a weak type changes."""
    return [lax.convert_element_type(x, x.dtype) if jax.typeof(x).weak_type else x for x in values]


class Emitter:
    def __init__(self, policy: Policy, known: Mapping[Value, Any]) -> None:
        self._policy, self._arrays = policy, dict(known)
        #: How many scopes the enclosing node has entered already.
        self._scopes_entered = 0

    def _get(self, value: Value) -> Any:
        return self._arrays[value] if value.constant is None else value.constant

    def _all(self, values: Sequence[Value]) -> Arrays:
        return [self._get(value) for value in values]

    def whole(self, block: Block) -> Arrays:
        """As one kernel. Each result keeps its place, which is where a check reports."""
        if not block.nodes:
            return self._all(block.results)
        return self._in_kernel(whole(block))

    def _in_kernel(self, segment: Segment) -> Arrays:
        nodes = segment.block.nodes
        with self._at(next((node for node in nodes if node.blocks), nodes[0])):
            return ffi.call(segment.kernel(), self._all(segment.inputs))

    def block(self, block: Block) -> Arrays:
        for part in divided(self._policy, block):
            if isinstance(part, Segment):
                outputs = self._in_kernel(part)
                self._arrays.update(zip(part.block.results, outputs, strict=True))
            else:
                with self._at(part):
                    outputs = self._node(part, self._all(part.inputs))
                self._arrays.update(zip(part.outputs, outputs, strict=True))
        return self._all(block.results)

    @contextlib.contextmanager
    def _at(self, node: Node) -> Iterator[None]:
        if node.origin is None:
            yield
            return
        equation, scopes = node.origin.equation, node.origin.scopes
        entered = self._scopes_entered
        stack = source_info_util.current_name_stack() + scopes[entered:]
        self._scopes_entered = max(entered, len(scopes))
        try:
            with source_info_util.user_context(equation.source_info.traceback, name_stack=stack):
                yield
        finally:
            self._scopes_entered = entered

    def _node(self, node: Node, inputs: Arrays) -> Arrays:
        if isinstance(node, Operation):
            return evaluate(node, inputs)
        if isinstance(node, Branch):
            sides = [lambda side=side: _strong(self.block(side)) for side in node.blocks]
            return list(lax.cond(inputs[0], *sides))
        assert isinstance(node, Loop)
        return self._loop(node, *inputs)

    def _loop(self, loop: Loop, trips: Any, starts: Any, *initial: Any) -> Arrays:
        has_flag = not loop.runs_to_the_end
        control = [np.zeros((), loop.trips.dtype)] if loop.counter else []
        control += [starts] if has_flag else []

        def test(carried: Arrays) -> Any:
            if not loop.counter:
                return carried[0]
            is_unfinished = lax.lt(carried[0], trips)
            return lax.bitwise_and(is_unfinished, carried[1]) if has_flag else is_unfinished

        def body(carried: Arrays) -> Arrays:
            self._arrays.update(zip(loop.state, carried[len(control) :], strict=True))
            if loop.counter:
                self._arrays[loop.counter] = carried[0]
            goes_on, *following = self.block(loop.body)
            count = [lax.add(carried[0], np.ones((), loop.trips.dtype))] if loop.counter else []
            return _strong([*count, *([goes_on] if has_flag else []), *following])

        start = _strong([*control, *map(jnp.asarray, initial)])
        if self._policy.is_final:
            return lax.while_loop(test, body, start)[len(control) :]
        final, _ = lax.scan(lambda carried, _: (body(carried), None), start, None, loop.trips.low)
        return final[len(control) :]
