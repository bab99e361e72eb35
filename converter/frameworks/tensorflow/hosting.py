"""NumPy's arrays into and out of `tf.function`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from converter.backends.compiler import Shapes
from converter.backends.hosting import Flat, Host, Weighted


class TensorFlowHost(Host):
    def __init__(self, compile: Callable[[Flat, Shapes, Sequence[Any]], Flat]) -> None:
        self._compile = compile

    def from_numpy(self, value: Any) -> Any:
        return value if tf.is_tensor(value) else tf.convert_to_tensor(np.asarray(value))

    def to_numpy(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def compile(self, flat: Flat, examples: Sequence[Any], written: Mapping[int, int]) -> Flat:
        tensors = list(map(self.from_numpy, examples))
        compiled = self._compile(flat, [tuple(tensor.shape) for tensor in tensors], tensors)

        def run(*values: Any) -> dict[str, Sequence[Any]]:
            name, outputs = compiled(*map(self.from_numpy, values)).popitem()
            return {name: list(map(np.asarray, outputs))}

        return run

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
