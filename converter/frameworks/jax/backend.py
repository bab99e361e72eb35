"""JAX's primitives."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import source_info_util

from converter import runtime
from converter.backends.compiler import Compiler
from converter.backends.growth import Padding
from converter.backends.hooks import WholeCall
from converter.backends.numpy_layer import NumpyLayer
from converter.backends.protocol import Backend
from converter.backends.values import ArrayType, Line, Message, Trace, Values
from converter.errors import Location
from converter.frameworks import layers
from converter.frameworks.jax import (
    compiler,
    drafts,
    jaxprs,
    printing,
    routines,
    types,
    versions,
    whole_calls,
)
from converter.frameworks.jax.callees import custom_rules, flax, jitted
from converter.frameworks.jax.checks import collecting, halting, refs, reporting
from converter.frameworks.jax.control import branches, dependence, loops
from converter.frameworks.jax.growing import indexing, sized
from converter.frameworks.jax.growing.padding import JaxPadding
from converter.frameworks.jax.optimising import nests, surveying
from converter.frameworks.symbolic_sizes import watched_type
from converter.runtime.core import catching, session
from converter.runtime.library.stdlib import output
from converter.sizes import dims
from converter.state.markers import ATOMS

# So that JAX names the user's line for an operation that the runtime passes on.
source_info_util.register_exclusion(os.path.dirname(runtime.__file__))

#: JAX's plain TypeErrors for a traced count, of repetitions or in a shape.
_TRACED_COUNT = re.compile(
    r"for \*=?: (?=.*'(list|tuple)').*Tracer'|^Shapes must be 1D .*Tracer.{,2}int"
)
_TRACER_ERRORS = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
    jax.errors.UnexpectedTracerError,
)
_CONTROL_FLOW = frozenset(
    map(id, (lax.cond, lax.switch, lax.scan, lax.map, lax.fori_loop, lax.while_loop))
)
_ARRAYS, _OWN = (jax.core.Tracer, jax.Array), set[type]()
_WRITE_REF = vars(versions.REF)["__setitem__"]
_ALONG_FIRST_AXIS = frozenset({"sum", "min", "max", "any", "all"})


class JaxBackend(Backend):
    name = "JAX"
    immutable_arrays = True
    runs_untaken_paths = True
    has_python_numbers = True

    trace_identity = staticmethod(versions.trace_state)
    is_local = staticmethod(versions.is_of_current_trace)
    type_of = staticmethod(types.type_of)
    promote = staticmethod(types.promote)
    cast = staticmethod(types.cast)
    state_of = staticmethod(flax.state_of)
    admit = staticmethod(flax.admit)
    independent_iterations = staticmethod(nests.independent_iterations)
    select = staticmethod(branches.select)
    on_stacked = staticmethod(sized.on_stacked)

    def owns(self, kind: type) -> bool:
        return kind in _OWN or kind not in ATOMS and _note_if_own(kind)

    def is_traced(self, value: Any) -> bool:
        if isinstance(value, jax.core.Tracer):
            return value.to_concrete_value() is None
        return not isinstance(value, jax.Array)

    is_tracing = staticmethod(versions.is_tracing)

    def was_a_number(self, value: Any) -> bool:
        given = versions.arguments_of_jit(value)
        return given is not None and not any(
            getattr(x, "weak_type", False) and not x.shape for x in jax.tree.leaves(given)
        )

    def alias(self, value: Any) -> Any:
        if not isinstance(value, jax.core.Tracer):
            return value
        return lax.select(True, value, value) if versions.is_in_kernel() else lax.copy_p.bind(value)

    def is_tracer_error(self, error: BaseException) -> bool:
        needs_a_count = type(error) is TypeError and _TRACED_COUNT.search(str(error))
        return isinstance(error, _TRACER_ERRORS) or bool(needs_a_count)

    def flatten(self, value: Any) -> tuple[Values, Hashable, Callable[[Values], Any]] | None:
        is_root = iter([False])
        structure: Any
        children, structure = jax.tree.flatten(value, is_leaf=lambda _: next(is_root, True))
        if len(children) == 1 and children[0] is value or value is None:
            return None
        return children, structure, structure.unflatten

    def convert_object(
        self, callee: Any, convert: Callable[[Any], Any], explicit: bool
    ) -> Callable[..., Any] | None:
        found: Callable[..., Any] | None = jitted.around_converted(callee, convert)
        found = found or custom_rules.with_converted_functions(callee, convert)
        return found or flax.with_converted_methods(callee, convert)

    def shortest_rolled(self, is_numpy_code: bool) -> int | None:
        return None if versions.is_in_kernel() else 32

    def trace(self, block: Callable[..., Values], inputs: Sequence[ArrayType]) -> Trace:
        def traced(*placeholders: Any) -> Values:
            with reporting.undeferred(), drafts.drafting(versions.trace_state()):
                return list(block(*placeholders))

        with jax.check_tracer_leaks(False):  # The runtime holds the block's tracers, as labels.
            jaxpr = jaxprs.trace(traced, *map(types.abstract, inputs))
        output.catch_up(self)
        is_pure = not jaxpr.effects and not reporting.holds_checks(jaxpr)
        return Trace(drafts.caller(jaxpr), is_pure, functools.partial(dependence.reached, jaxpr))

    def trace_call(
        self, function: Callable[..., Any], args: Values, kwargs: dict[str, Any]
    ) -> None:
        leaves, structure = jax.tree.flatten((args, kwargs))
        arrays = {i: x for i, x in enumerate(leaves) if isinstance(x, jax.Array | np.ndarray)}

        def call(traced: dict[int, Any]) -> list[Any]:
            given = [traced.get(i, x) for i, x in enumerate(leaves)]
            args, kwargs = jax.tree.unflatten(structure, given)
            results = jax.tree.leaves(function(*args, **kwargs))
            return [result for result in results if isinstance(result, jax.core.Tracer)]

        with versions.cache_key()(object()):  # So that every `jit` is traced again.
            surveying.survey(jax.make_jaxpr(call)(arrays))

    def cond(self, test: Any, then: Callable[[], Values], orelse: Callable[[], Values]) -> Values:
        return _emitted(lambda: branches.cond(test, then, orelse))

    def while_loop(
        self, body: Callable[..., Values], state: Values, bound: int | None, where: Location
    ) -> Values:
        return _emitted(lambda: loops.while_loop(body, state, bound))

    def scan(
        self,
        body: Callable[[Values, Values], tuple[Values, Values]],
        state: Values,
        arrays: Values,
        length: int,
        row_types: Sequence[ArrayType],
        where: Location,
    ) -> tuple[Values, Values]:
        results = _emitted(lambda: loops.scan(body, state, arrays, length))
        return results[: len(state)], results[len(state) :]

    def truth(self, value: Any) -> Any:
        kind = self.type_of(value)
        if (kind.shape, kind.dtype) == ((), "bool"):
            return value
        if any(size != 1 for size in kind.shape or ()):
            raise ValueError(
                f"The truth value of an array of shape {kind.shape} is ambiguous. "
                "Use a.any() or a.all()"
            )
        return jnp.asarray(value).reshape(()).astype(bool)

    def logical_not(self, value: Any) -> Any:
        return lax.bitwise_not(value)

    def logical_and(self, first: Any, second: Any) -> Any:
        return lax.bitwise_and(first, second) if _are_flags(first, second) else first & second

    def logical_or(self, first: Any, second: Any) -> Any:
        return lax.bitwise_or(first, second) if _are_flags(first, second) else first | second

    def length(self, array: Any) -> Any:
        if not array.shape:
            raise TypeError("len() of unsized object")
        size = array.shape[0]
        return size if dims.is_whole(size) else jnp.asarray(size)

    def get_item(self, array: Any, index: Any) -> Any:
        try:
            return array[index]
        except versions.ShardingTypeError:  # JAX asks how to shard the result.
            return types.unsharded(array)[jax.tree.map(_unsharded, index)]

    def set_item(self, array: Any, index: Any, value: Any) -> Any:
        if versions.is_ref(jax.typeof(array)):
            self._unless_raised(lambda: operator.setitem(array, index, value))()
            return array
        parts = indexing.parts_of(index)
        indexing.require_in_bounds(array, parts)
        value = jnp.asarray(value).astype(array.dtype)  # As in NumPy.
        shapes = [jnp.shape(part) for part in parts if isinstance(part, jax.core.Tracer)]
        if shapes and len(parts) == 1 and parts[0].dtype == bool and not value.shape:
            mask = parts[0].reshape(parts[0].shape + (1,) * (array.ndim - parts[0].ndim))
            return jnp.where(mask, value, array)
        if sharding := types.sharding_of(array):
            return versions.set_sharded(array, parts, value, sharding)
        return array.at[parts].set(value)

    def stack(self, arrays: Values) -> Any:
        return jnp.stack(list(arrays))

    def unstack(self, array: Any) -> Values:
        return list(types.with_whole_rows(array))

    def apply(self, name: str, *args: Any) -> Any:
        if name in _ALONG_FIRST_AXIS:
            return getattr(jnp, name)(*args, axis=0)
        return (routines.function(name) or getattr(jnp, name, None) or getattr(lax, name))(*args)

    def check(self, ok: Any, message: Message) -> None:
        reporting.fail_unless(ok, message.check, message.values)

    def print(self, parts: Line, file: Any, when: Any) -> None:
        printing.emit(parts.formatted, file, halting.unless_failed(when))

    def has_own_effects(self) -> bool:
        return versions.has_called_back()

    def can_log(self, is_needed: bool) -> bool:
        return not versions.is_in_kernel() and not versions.is_in_export()

    def numpy_layer(self) -> NumpyLayer:
        from converter.frameworks.jax.numpy_layer import JaxNumpy

        return JaxNumpy()

    def padding(self) -> Padding:
        return JaxPadding(self)

    def compiler(self) -> Compiler:
        return compiler.COMPILER

    def trace_whole_call(self, call: WholeCall) -> Any:
        return whole_calls.trace(self, call)

    carries_derivative = staticmethod(jaxprs.has_gradient)

    def serves_later_calls(self) -> bool:
        return whole_calls.is_staging()

    def intercept(
        self, callee: Callable[..., Any], convert: Callable[[Any], Any]
    ) -> Callable[..., Any] | None:
        if callee is type:
            return watched_type(types.is_dimension_type)
        if id(callee) in _CONTROL_FLOW:
            return collecting.gathered(convert(callee), catching.not_raised(self))
        if refs.is_writer(callee):
            return self._unless_raised(callee)
        again = jitted.around_converted(callee, convert)
        return None if again is None else collecting.gathered(again, catching.not_raised(self))

    def around_call(self) -> contextlib.AbstractContextManager[None]:
        """A `Ref` is none of our values, so the runtime leaves its item writes to its class."""

        def write(*args: Any) -> None:
            (self._unless_raised(_WRITE_REF) if session.state.scope_depth else _WRITE_REF)(*args)

        return layers.patched([(versions.REF, "__setitem__", write)])

    def _unless_raised(self, write: Callable[..., Any]) -> Callable[..., Any]:
        not_raised = catching.not_raised(self)
        is_sure = not_raised is True and not reporting.may_have_failed()
        return write if is_sure else collecting.gathered(write, not_raised)

    @contextlib.contextmanager
    def name_scope(self, name: str) -> Iterator[None]:
        with jax.named_scope(name), reporting.deferred():
            yield


def _are_flags(*values: Any) -> bool:
    """`lax` traces several times faster than the operators, but neither promotes nor broadcasts."""
    return all(isinstance(x, jax.core.Tracer) and x.dtype == bool and not x.shape for x in values)


def _note_if_own(kind: type) -> bool:
    if issubclass(kind, _ARRAYS) or types.is_dimension_type(kind):
        _OWN.add(kind)
    return kind in _OWN


def _emitted(emit: Callable[[], Values]) -> Values:
    """Emit a branch or a loop. The outermost one is drafted first."""
    if drafts.is_draft() or versions.is_in_kernel():
        with drafts.drafting(drafts.EVERYWHERE if drafts.is_draft() else None):
            return emit()
    failed = reporting.has_failed()

    def draft() -> Values:
        with reporting.undeferred(failed), drafts.drafting(drafts.EVERYWHERE):
            return emit()

    # JAX would note only the frames inside this trace, none of which is the user's.
    with source_info_util.user_context(source_info_util.current().traceback):
        program = jaxprs.trace(draft)
    return drafts.call(program)


def _unsharded(part: Any) -> Any:
    return types.unsharded(part) if isinstance(part, jax.Array) else part
