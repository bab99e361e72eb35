"""`converter.function` on TensorFlow: one concrete function for each trace."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Hashable, Sequence
from types import FrameType
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from converter.backends.compiler import (
    Compiler,
    CompilerHost,
    Flat,
    NeedsEagerRun,
    NeedsStaticSizes,
    Shapes,
)
from converter.backends.hosting import Weighted
from converter.frameworks.keras import layers
from converter.frameworks.symbolic_sizes import acts_for_user, summary, watching_sizes
from converter.frameworks.tensorflow import internals
from converter.frameworks.tensorflow.values import types

#: The private attributes of a Keras layer that decide what it computes.
_LAYER_STATE = frozenset(
    "_layers _operations _trainable _trainable_variables _non_trainable_variables _kernel "
    "_embeddings _dtype_policy".split()
)
_DEVICES = {"cpu": "CPU:0", "gpu": "GPU:0"}
#: What tells of a shape's sizes. Its rank is known.
_WATCHED = {
    f"TensorShape.{name}"
    for name in "__getitem__ __iter__ __eq__ __ne__ __str__ __repr__ __hash__ as_list dims "
    "num_elements is_fully_defined is_compatible_with".split()
}


class TensorFlowCompiler(Compiler):
    def settings(self) -> Hashable:
        return "" if tf.executing_eagerly() else None

    def is_input(self, value: Any) -> bool:
        return isinstance(value, tf.Tensor)

    def is_model(self, value: Any) -> bool:
        return layers.is_layer(value) or tf.Module in type(value).__mro__

    def is_bookkeeping(self, value: Any, name: str, inherited: Container[str]) -> bool:
        is_private = name.startswith("_self_") or name.startswith("_") and name in inherited
        return is_private and name not in _LAYER_STATE and self.is_model(value)

    def while_tracing(self, value: Any) -> dict[str, Any]:
        return {"build": _refuse_new_state} if layers.is_layer(value) and not value.built else {}

    def parts_of(self, value: Any) -> Sequence[str]:
        kind = type(value)
        return ["__wrapped__"] if kind in internals.WRAPPERS and not issubclass(kind, list) else []

    def host(self, device: str | None = None) -> TensorFlowHost:
        return TensorFlowHost(self, device)

    def checkpoint(self, run: Flat, arrays: Sequence[Any]) -> Callable[[], None] | None:
        saved = [(variable, variable.read_value()) for variable in getattr(run, "variables", ())]

        def undo() -> None:
            for variable, contents in saved:
                variable.assign(contents)

        return undo

    def compile(self, flat: Flat, shapes: Shapes, examples: Sequence[Any]) -> Flat:
        is_relaxed = any(None in shape for shape in shapes)

        def function(*tensors: Any) -> Any:
            watch = watching_sizes(_WATCHED, _misuse) if is_relaxed else contextlib.nullcontext()
            with tf.variable_creator_scope(_refuse_new_state), watch:
                results = flat(*tensors)
            return {name: [_as_output(x) for x in outputs] for name, outputs in results.items()}

        specs = [tf.TensorSpec(shape, x.dtype) for shape, x in zip(shapes, examples, strict=True)]
        try:
            with tf.variable_creator_scope(_refuse_new_state):  # For those under `init_scope`.
                traced = tf.function(function, autograph=False)
                concrete: Flat = traced.get_concrete_function(*specs)
        except Exception as error:
            if not is_relaxed:
                raise
            raise NeedsStaticSizes(summary(error)) from error
        return concrete


class TensorFlowHost(CompilerHost):
    place_attributes = ("device",)

    def why_no_gpu(self) -> str | None:
        return None if tf.config.list_logical_devices("GPU") else "TensorFlow finds none"

    def accelerator_of(self, value: Any) -> str | None:
        name = value.device if tf.is_tensor(value) else ""
        return name if tf.DeviceSpec.from_string(name).device_type not in (None, "CPU") else None

    def at(self, place: Any) -> contextlib.AbstractContextManager[Any]:
        scope: contextlib.AbstractContextManager[Any] = tf.device(_DEVICES.get(place, place))
        return scope

    def from_numpy(self, value: Any) -> Any:
        return value if tf.is_tensor(value) else tf.convert_to_tensor(np.asarray(value))

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def copy(self, array: Any) -> Any:
        if isinstance(array, tf.Variable):
            return tf.Variable(array.read_value(), trainable=array.trainable)
        return array

    def assign(self, array: Any, contents: Any) -> None:
        if isinstance(array, tf.Variable):
            array.assign(contents)

    def is_differentiable(self, array: Any, is_attribute: bool) -> bool:
        return isinstance(array, tf.Tensor) and bool(array.dtype.is_floating)

    def is_trained(self, array: Any) -> bool:
        return isinstance(array, tf.Variable) and array.trainable and array.dtype.is_floating

    def gradients(
        self, function: Weighted, arrays: Sequence[Any], trained: Sequence[Any]
    ) -> list[Any]:
        with tf.GradientTape() as tape:
            tape.watch(arrays)
            terms = [
                tf.reduce_sum(result * tf.cast(weights, result.dtype))
                for result, weights in function(*arrays)
            ]
        found = tape.gradient(
            terms or tf.zeros(()), [*arrays, *trained], unconnected_gradients="zero"
        )
        return [tf.convert_to_tensor(gradient) for gradient in found]


def _misuse(frame: FrameType, result: Any) -> str | None:
    if not acts_for_user(frame.f_back, "tensorflow", "keras"):
        return None
    shape, other = frame.f_locals["self"], frame.f_locals.get("other")
    if (
        isinstance(other, tuple | list | tf.TensorShape)
        and tf.TensorShape(other).rank != shape.rank
    ):
        return None  # The ranks decide the comparison.
    is_size = frame.f_code.co_name == "__getitem__"
    is_unknown = result is None if is_size else not shape.is_fully_defined()
    return "the code reads a size from `shape`, which would give None." if is_unknown else None


def _as_output(value: Any) -> Any:
    return value if isinstance(value, tf.data.Dataset) else types.lower(value)


def _refuse_new_state(*_: Any, **__: Any) -> NoReturn:
    """Building a layer or making a variable can be neither undone nor done again."""
    raise NeedsEagerRun("it builds a layer or makes a variable")


COMPILER = TensorFlowCompiler()
