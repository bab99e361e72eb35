"""NumPy's arrays into and out of `jax.jit`, in 64 bits and with as few copies as XLA allows."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from converter.backends.hosting import Flat, Host, Weighted
from converter.backends.jax import checks, optimising, versions, whole_calls
from converter.backends.jax.optimising import direct
from converter.backends.jax.versions import ClosedJaxpr

#: XLA reads an array where it is if its address is a multiple of this.
_ALIGNMENT = 64
#: Bytes. Below this a copy costs less than avoiding it.
_SMALL = 1 << 16


def traced_afresh(flat: Flat) -> Flat:
    """A new function, because JAX caches traces by function."""
    cache_key = versions.cache_key()

    def function(*arrays: Any) -> Any:
        with cache_key(object()):  # What an inner `jit` or `scan` read in another trace is stale.
            return flat(*arrays)

    return function


class JaxHost(Host):
    def wide(self) -> contextlib.AbstractContextManager[Any]:
        return versions.with_64_bits()

    def from_numpy(self, value: Any) -> Any:
        return jnp.asarray(value)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        is_key = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(array) if is_key else array)

    def handed_over(self, output: NDArray[Any]) -> NDArray[Any]:
        if output.flags.writeable:  # A kernel has made it for this call.
            return output
        if output.nbytes < _SMALL or output.dtype.kind not in "biufc":
            return output.copy()
        return np.asarray(_Writable(output))

    def compile(self, flat: Flat, examples: Sequence[Any], written: Mapping[int, int]) -> Flat:
        function = checks.returning_failure(traced_afresh(flat))
        with self.wide(), whole_calls.as_they_are():
            program, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
            results, failure = shapes
            report = checks.report_in(results, failure)
            run = direct.call_of(program, report, written) or self._on_xla(
                program, report, examples, written
            )
        (name,), count = results, len(jax.tree.leaves(results))
        if failure is None:
            return lambda *values: {name: run(values)}

        def checked(*values: Any) -> dict[str, Sequence[Any]]:
            outputs = run(values)
            checks.raise_now(*outputs[count:], checks=failure.checks)
            return {name: outputs[:count]}

        return checked

    def _on_xla(
        self,
        program: ClosedJaxpr,
        report: checks.Report | None,
        examples: Sequence[Any],
        written: Mapping[int, int],
    ) -> Callable[[Sequence[Any]], list[Any]]:
        def function(*inputs: Any) -> list[Any]:
            return optimising.with_exact_arithmetic(program, inputs, report)

        # JAX donates its own copy of a NumPy array, which saves XLA a second one.
        jitted = jax.jit(function, donate_argnums=tuple(written))
        large = [
            position
            for position, example in enumerate(examples)
            if type(example) is np.ndarray and example.nbytes >= _SMALL and position not in written
        ]

        def run(values: Sequence[Any]) -> list[Any]:
            inputs = list(values)
            for position in large:
                inputs[position] = _aligned(inputs[position])
            with self.wide():
                return list(map(np.asarray, jitted(*inputs)))

        return run

    def is_differentiable(self, array: Any, is_attribute: bool) -> bool:
        return bool(jnp.issubdtype(array.dtype, jnp.floating))

    def gradients(
        self, function: Weighted, arrays: Sequence[Any], trained: Sequence[Any]
    ) -> list[Any]:
        def total(arrays: list[Any]) -> Any:
            terms = [jnp.sum(result * weights) for result, weights in function(*arrays)]
            return sum(terms, jnp.zeros(()))

        return list(jax.grad(total)(list(arrays)))


class _Writable:
    """Keeps an output's memory alive. Nothing else refers to it, so it is safe to write to."""

    def __init__(self, output: NDArray[Any]) -> None:
        self._output = output
        interface = output.__array_interface__
        self.__array_interface__ = {**interface, "data": (interface["data"][0], False)}


def _aligned(array: NDArray[Any]) -> NDArray[Any]:
    """JAX would copy a misaligned array itself, into fresh pages, which is several times slower."""
    if array.flags.c_contiguous and not array.ctypes.data % _ALIGNMENT:
        return array
    memory = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    copy: NDArray[Any] = np.ndarray(
        array.shape, array.dtype, memory, -memory.ctypes.data % _ALIGNMENT
    )
    copy[...] = array
    return copy
