"""NumPy's arrays into and out of `jax.jit`, in 64 bits and with as few copies as XLA allows."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from converter.backends.compiler import NeedsStaticSizes
from converter.backends.hosting import Direct, Flat, Form, Host, Weighted, Writes
from converter.frameworks.jax import dims, threads, versions, whole_calls
from converter.frameworks.jax.checks import collecting, marks, reporting
from converter.frameworks.jax.checks.failure import Failure
from converter.frameworks.jax.optimising import direct, nests, surveying
from converter.frameworks.jax.optimising.graphs import Source
from converter.frameworks.jax.restacking import restacked
from converter.frameworks.jax.versions import ClosedJaxpr
from converter.kernels.ir.graph import INT64
from converter.pyct import locks
from converter.python import collector
from converter.sizes.calls import CallSizes
from converter.sizes.memory import in_memory_order

#: XLA reads an array where it is if its address is a multiple of this.
_ALIGNMENT = 64
#: Bytes. Below this a copy costs less than avoiding it.
_SMALL = 1 << 16
_CLASSES: dict[Form, type] = {Form.SCALAR: np.generic, Form.NUMBER: Number}


class _Name(str):
    """JAX prints the keys of a result in the program, and so in the key of its cache on disk."""

    def __repr__(self) -> str:
        return "'result'"

    __str__ = __repr__


def traced_afresh(flat: Flat) -> Flat:
    """A new function, because JAX caches traces by function."""
    cache_key = versions.cache_key()

    def function(*arrays: Any) -> Any:
        with cache_key(object()):  # What an inner `jit` or `scan` read in another trace is stale.
            return {_Name(name): outputs for name, outputs in flat(*arrays).items()}

    return function


class JaxHost(Host):
    place_attributes = ("sharding",)

    def __init__(self, device: str | None) -> None:
        super().__init__(device)
        self.takes_any_size = device != "gpu"

    def why_no_gpu(self) -> str | None:
        try:
            jax.devices("gpu")
        except RuntimeError:
            return 'JAX finds none. It needs a driver, and a build such as "jax[cuda13]"'
        return None

    def accelerator_of(self, value: Any) -> Any:
        devices = value.devices() if isinstance(value, jax.Array) else ()
        return next((device for device in devices if device.platform != "cpu"), None)

    def wide(self) -> contextlib.AbstractContextManager[Any]:
        return versions.with_64_bits()

    def from_numpy(self, value: Any) -> Any:
        return jnp.asarray(value)

    def to_numpy(self, array: Any) -> NDArray[Any]:
        is_key = jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
        return np.asarray(jax.random.key_data(array) if is_key else array)

    def handed_over(self, output: NDArray[Any]) -> NDArray[Any]:
        # A kernel has made a writable one for this call. XLA's would not own its data.
        return output if output.flags.writeable else output.copy()

    def compile(
        self, flat: Flat, examples: Sequence[Any], writes: Writes, sizes: CallSizes
    ) -> Flat:
        function = collecting.returning_failure(traced_afresh(flat))
        place = self.place_for(examples)
        if place != "cpu" and sizes.region.variables:
            raise NeedsStaticSizes("it runs on XLA.")
        sizes.region.stage = dims.as_value
        counts = [x if isinstance(x, int | np.integer) else None for x in examples]
        examples = [
            x if lies is None else jax.ShapeDtypeStruct([shape[at] for at in lies.order], x.dtype)
            for x, shape, lies in zip(examples, sizes.shapes, sizes.arrangements, strict=True)
        ]
        with self.wide(), jax.default_device(place), whole_calls.as_they_are():
            program, (results, failure) = jax.make_jaxpr(function, return_shape=True)(*examples)
        compiled = Program(program := restacked(program), results, failure, writes, sizes, place)
        compiled.first_counts = counts
        if sizes.region.variables:  # Only a kernel can run it, and making that adds guards.
            dims.close(sizes.region, program)
            if not isinstance(compiled.run, direct.Call):
                raise NeedsStaticSizes("part of it runs on XLA.")
        return compiled

    def direct(
        self, compiled: Flat, examples: Sequence[Any], forms: Sequence[Form]
    ) -> Direct | None:
        assert isinstance(compiled, Program)
        if not isinstance(call := compiled.run, direct.Call):
            return None
        return call.bound(examples).direct(
            examples, [_CLASSES.get(form, np.ndarray) for form in forms]
        )

    def finish(self, compiled: Flat) -> bool:
        return isinstance(compiled, Program) and callable(compiled.run)

    def reads(self, compiled: Flat, position: int) -> bool:
        assert isinstance(compiled, Program)
        program = compiled.source.program.jaxpr
        used = (*program.outvars, *(x for equation in program.eqns for x in equation.invars))
        return any(variable is program.invars[position] for variable in used)

    def writes_in_place(self, compiled: Flat) -> bool:
        assert isinstance(compiled, Program)
        return isinstance(compiled.run, direct.Call) and compiled.run.is_in_place

    def describe(self, compiled: Flat) -> None:
        assert isinstance(compiled, Program)
        with self.wide(), jax.default_device("cpu"):
            if self.device == "gpu" or compiled.place != "cpu":
                surveying.survey_plan(
                    dataclasses.replace(compiled.source, known=compiled.first_counts)
                )
            else:
                surveying.survey_exact(compiled.source)

    def is_differentiable(self, array: Any, is_attribute: bool) -> bool:
        return bool(jnp.issubdtype(array.dtype, jnp.floating))

    def gradients(
        self, function: Weighted, arrays: Sequence[Any], trained: Sequence[Any]
    ) -> list[Any]:
        def total(arrays: list[Any]) -> Any:
            terms = [jnp.sum(result * weights) for result, weights in function(*arrays)]
            return sum(terms, jnp.zeros(()))

        return list(jax.grad(total)(list(arrays)))


HOST = JaxHost(None)


class Program:
    """It is compiled when it is first called, since a trace may be only a trial."""

    def __init__(
        self,
        program: ClosedJaxpr,
        results: Mapping[str, Sequence[Any]],
        failure: Failure | None,
        writes: Writes,
        sizes: CallSizes,
        place: Any = "cpu",
    ) -> None:
        #: The name of a platform, or a device.
        self.place = place
        #: For each input of the call that traced it: the integer that it was, or None.
        self.first_counts: Sequence[Any] = ()
        report = marks.report_in(results, failure)
        self.source = Source(program, [None] * len(program.in_avals), INT64, report=report)
        (self._name,), self._writes, self._sizes = results, writes, sizes

    def __call__(self, *values: Any) -> dict[str, Sequence[Any]]:
        return {self._name: self.run(values)}

    @locks.cached_property
    def run(self) -> Callable[[Sequence[Any]], Sequence[Any]]:
        with versions.with_64_bits(), jax.default_device(self.place), collector.patient():
            return direct.call_of(self.source, self._writes, self._sizes) or self._on_xla()

    def _on_xla(self) -> Callable[[Sequence[Any]], list[Any]]:
        program, report = self.source.program, self.source.report

        def function(*inputs: Any) -> list[Any]:
            return nests.with_exact_arithmetic(program, inputs, report)

        # JAX donates its own copy of a NumPy array, which saves XLA a second one.
        jitted = jax.jit(function, donate_argnums=tuple(self._writes.slots))
        large = [
            position
            for position, kind in enumerate(program.in_avals)
            if kind.size * kind.dtype.itemsize >= _SMALL and position not in self._writes.slots
        ]

        def run(values: Sequence[Any]) -> list[Any]:
            threads.require()
            inputs = list(map(in_memory_order, values))
            for position in large:
                if type(inputs[position]) is np.ndarray:
                    inputs[position] = _aligned(inputs[position])
            if self.place != "cpu":  # JAX would stay with an array that was put on the CPU.
                inputs = [np.asarray(x) if _is_on_cpu(x) else x for x in inputs]
            with versions.with_64_bits(), jax.default_device(self.place):
                outputs = list(map(np.asarray, jitted(*inputs)))
            if report:
                reporting.raise_now(*outputs[report.position :], checks=report.checks)
                del outputs[report.position :]
            return outputs

        return run


def _is_on_cpu(value: Any) -> bool:
    return isinstance(value, jax.Array) and all(x.platform == "cpu" for x in value.devices())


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
