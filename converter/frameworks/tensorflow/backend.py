"""TensorFlow's primitives."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import tensorflow as tf

from converter.backends.compiler import Compiler
from converter.backends.failures import Check
from converter.backends.growth import Lists
from converter.backends.numpy_layer import NumpyLayer
from converter.backends.protocol import Backend
from converter.backends.values import ArrayType, Line, Message, Trace, Values
from converter.frameworks.layers import private_names
from converter.frameworks.tensorflow import (
    autograph,
    control_flow,
    effects,
    functions,
    internals,
    items,
    lite,
    scopes,
    sessions,
    streams,
    verdicts,
)
from converter.frameworks.tensorflow.values import (
    growing,
    number_arguments,
    numbers,
    relaxed,
    tensor_arrays,
    types,
    wrappers,
)
from converter.frameworks.tensorflow.values.numbers import Number
from converter.runtime.core.session import state
from converter.runtime.library.stdlib import output
from converter.runtime.values import kinds

_OWN = (Number, tf.Tensor, tf.Variable, *streams.KINDS)
#: How TensorFlow and Python name a tensor whose contents they were asked for.
_TRACER_NAMES = ("SymbolicTensor", "symbolic tf.Tensor", "symbolic Tensor", "symbolic `tf.Tensor`")


class TensorFlowBackend(Backend):
    name = "TensorFlow"
    immutable_arrays = True
    marks_numbers = wraps_numbers = has_python_numbers = True

    type_of = staticmethod(types.type_of)
    promote = staticmethod(types.promote)
    cast = staticmethod(types.cast)
    cond = staticmethod(control_flow.cond)
    while_loop = staticmethod(control_flow.while_loop)
    scan = staticmethod(control_flow.scan)
    as_python = staticmethod(streams.as_python)
    is_stream = staticmethod(streams.is_stream)
    item_of = staticmethod(streams.item_of)
    fold = staticmethod(streams.fold)
    get_item = staticmethod(items.get_item)
    set_item = staticmethod(items.set_item)
    on_stacked = staticmethod(growing.on_stacked)
    name_scope = staticmethod(scopes.name_scope)
    around_call = staticmethod(scopes.whole_call)
    get_attribute = staticmethod(relaxed.get_attribute)

    def owns(self, kind: type) -> bool:
        # By `__mro__`, because `issubclass` of an abstract class runs the user's hooks.
        return any(base in _OWN for base in kind.__mro__) or types.is_keras_variable(kind)

    def is_traced(self, value: Any) -> bool:
        if isinstance(value, tf.Tensor):
            return bool(tf.is_symbolic_tensor(value))
        return type(value) is Number or not tf.executing_eagerly()

    def is_variable(self, value: Any) -> bool:
        return tf.Variable in type(value).__mro__ or types.is_keras_variable(type(value))

    def is_tracing(self) -> bool:
        return not tf.executing_eagerly()

    def is_local(self, value: Any) -> bool | None:
        tensor = value.tensor if type(value) is Number else value
        if tf.is_symbolic_tensor(tensor):
            return bool(tensor.graph is tf.compat.v1.get_default_graph())
        return False if self.is_variable(value) else None

    def is_tracer_error(self, error: BaseException) -> bool:
        if isinstance(error, tf.errors.OperatorNotAllowedInGraphError):
            return True
        if isinstance(error, AttributeError):
            return error.name in ("numpy", "item") and tf.is_symbolic_tensor(error.obj)
        is_refusal = isinstance(error, TypeError | NotImplementedError)
        first_line = str(error).partition("\n")[0] if is_refusal else ""
        return any(name in first_line for name in _TRACER_NAMES)

    def flatten(self, value: Any) -> tuple[Values, Hashable, Callable[[Values], Any]] | None:
        return wrappers.flatten(value) or tensor_arrays.flatten(value) or types.flatten(value)

    def state_of(self, value: Any) -> Values | None:
        if tf.Module in type(value).__mro__:
            return []
        return wrappers.state_of(value, self.is_tracing())

    def bookkeeping(self, value: Any) -> Callable[[str], bool] | None:
        if tf.Module not in type(value).__mro__:
            return None
        return private_names(type(value), ("keras.", "tensorflow.")).__contains__

    def trace(self, block: Callable[..., Values], inputs: Sequence[ArrayType]) -> Trace:
        trace = control_flow.trace(block, inputs)
        output.catch_up(self)
        return trace

    def shortest_rolled(self, is_numpy_code: bool) -> int | None:
        return 32

    def trace_call(
        self, function: Callable[..., Any], args: Values, kwargs: dict[str, Any]
    ) -> None:
        leaves = tf.nest.flatten((args, kwargs))
        tensors = {i: x for i, x in enumerate(leaves) if isinstance(x, tf.Tensor)}
        is_first = iter([True])  # TensorFlow traces again if the first trace made variables.

        def call(traced: dict[int, Any]) -> None:
            given = [traced.get(i, x) for i, x in enumerate(leaves)]
            positional, named = tf.nest.pack_sequence_as((args, kwargs), given)
            if next(is_first, False):
                function(*positional, **named)

        tf.function(call, autograph=False).get_concrete_function(tensors)

    def truth(self, value: Any) -> Any:
        if self.is_stream(value):
            return True
        if type(value) is Number and value.kind is bool:
            return value
        tensor = types.lower(value)
        if any(size not in (1, None) for size in self.type_of(tensor).shape or ()):
            raise ValueError(
                f"The truth value of a tensor of shape {tensor.shape} is ambiguous. "
                "Use tf.reduce_any or tf.reduce_all."
            )
        is_scalar = tensor.shape.rank == 0
        if type(value) is Number and is_scalar:
            return Number(lite.compute(functions.nonzero, tensor))
        return Number(functions.nonzero(tensor if is_scalar else tf.reshape(tensor, [])))

    def logical_not(self, value: Any) -> Any:
        return Number(tf.logical_not(types.lower(value)))

    def select(self, test: Any, first: Any, second: Any) -> Any:
        kind = self.type_of(first)
        spec = types.spec_of(kind)
        if not spec.shape.is_fully_defined() or numbers.rank_of(spec.dtype) < 0:
            return super().select(test, first, second)
        tensors = map(types.lower, (test, first, second))
        chosen = lite.compute(tf.where, *tensors) if kind.weak else tf.where(*tensors)
        return types.lift(chosen, kind)

    def length(self, array: Any) -> Any:
        if isinstance(array, tf.data.Dataset):
            size = array.cardinality()
            message = "TypeError: The dataset's length is infinite or unknown."
            effects.check(size >= 0, Check(message))
            return Number(size)
        shape = self.type_of(array).shape
        if shape == ():
            raise TypeError("len() of unsized object")
        if shape is not None and shape[0] is not None:
            return shape[0]
        return Number(tf.shape(types.lower(array), tf.int64)[0])

    def watch_writes(self) -> Callable[[], bool]:
        graph = tf.compat.v1.get_default_graph()
        start = len(graph.get_operations())
        return lambda: any(map(effects.may_assign, graph.get_operations()[start:]))

    def has_own_effects(self) -> bool:
        return effects.has_users(tf.compat.v1.get_default_graph())

    def stack(self, arrays: Values) -> Any:
        return types.lift(tf.stack([*map(types.lower, arrays)]), self.type_of(arrays[0]))

    def unstack(self, array: Any) -> Values:
        kind = self.type_of(array)
        return [types.lift(row, kind) for row in tf.unstack(types.lower(array))]

    def apply(self, name: str, *args: Any) -> Any:
        if name == "enumerate":
            return streams.Zip([streams.Count(args[1]), args[0]])
        return streams.Zip(args) if name == "zip" else functions.apply(name, *args)

    def check(self, ok: Any, message: Message) -> None:
        effects.check(ok, message.check)

    def print(self, parts: Line, file: Any, when: Any) -> None:
        effects.print_(parts.formatted, file)

    def can_log(self, is_needed: bool) -> bool:
        # Any graph may be saved later, which a call of Python would spoil.
        return is_needed and not internals.is_for_xla() and not internals.is_saving()

    def numpy_layer(self) -> NumpyLayer:
        from converter.frameworks.tensorflow.numpy_layer import TensorFlowNumpy

        return TensorFlowNumpy(self)

    def lists(self) -> Lists[ArrayType]:
        return growing.LISTS

    def compiler(self) -> Compiler:
        from converter.frameworks.tensorflow.compiler import COMPILER

        return COMPILER

    def call_with_numbers(
        self, function: Callable[..., Any], args: Values, kwargs: dict[str, Any]
    ) -> Any:
        with effects.noticing_assignments(args[0] if args else None):
            return number_arguments.call(function, args, kwargs)

    def returned(self, result: Any) -> Any:
        if state.session.has_staged:
            result = kinds.replaced_in(result, relaxed.of_any_rank)
        return sessions.after_effects(verdicts.gated(result))

    def serves_later_calls(self) -> bool:
        return True

    def intercept(
        self, callee: Callable[..., Any], convert: Callable[[Any], Any]
    ) -> Callable[..., Any] | None:
        known = numbers.REPLACEMENTS.get(id(callee)) or autograph.replacement_of(callee)
        return known or tensor_arrays.replacement_of(callee) or relaxed.replacement_of(callee)

    def convert_object(
        self, callee: Any, convert: Callable[[Any], Any], explicit: bool
    ) -> Callable[..., Any] | None:
        if explicit and isinstance(callee, tf.types.experimental.PolymorphicFunction):
            return internals.with_python_function(callee, convert(callee.python_function))
        return None
