"""A function that a routine on the host calls back. It is compiled when it is first called."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import jax
import numpy as np

from converter.backends.foreign import Callback, Type
from converter.backends.hosting import Form, Writes
from converter.backends.values import Values
from converter.frameworks.jax import hosting, jaxprs, versions
from converter.frameworks.jax.checks import collecting
from converter.frameworks.jax.restacking import restacked
from converter.pyct import locks
from converter.sizes.calls import CallSizes

_MOST_DIRECT = 4


class JaxCallback(Callback):
    def __init__(self, function: Callable[..., Values], types: Sequence[Type]) -> None:
        examples = [jax.ShapeDtypeStruct(*each) for each in types]
        named = collecting.returning_failure(lambda *x: {"results": list(function(*x))})
        closed, (results, failure) = jax.make_jaxpr(named, return_shape=True)(*examples)
        self.constants, self._program = list(closed.consts), versions.without_constants(closed)
        self.checks = failure.checks if failure else ()
        self._results, self._failure = results, failure

    def staged(self, constants: Values, *inputs: Any) -> Values:
        """Its results in the trace that is under way, with no checks."""
        used = [at < len(self._results["results"]) for at in range(len(self._program.out_avals))]
        return jaxprs.run(jaxprs.with_results(self._program, used), *constants, *inputs)

    @locks.cached_property
    def _compiled(self) -> hosting.Program:
        examples = [np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in self._program.in_avals]
        sizes = CallSizes([np.array(x, order="C") for x in examples], (), is_fixed=True)
        with versions.with_64_bits():
            program = restacked(self._program)
        return hosting.Program(program, self._results, self._failure, Writes(), sizes)

    def bound(self, constants: Values) -> Callable[..., Sequence[Any]]:
        compiled, quick = self._compiled, self._quick

        def call(*inputs: Any) -> Sequence[Any]:
            for direct in quick:
                if (results := direct(*constants, *inputs)) is not None:
                    return results
            given = [
                *constants,
                *(x if isinstance(x, Number) else np.array(x, order="C") for x in inputs),
            ]
            results = list(map(hosting.HOST.handed_over, compiled.run(given)))
            forms = [Form.ARRAY if x.ndim else Form.SCALAR for x in results]
            if len(quick) < _MOST_DIRECT and (own := hosting.HOST.direct(compiled, given, forms)):
                quick.append(own)
            return [x if x.ndim else x[()] for x in results]

        return call

    @locks.cached_property
    def _quick(self) -> list[Callable[..., Sequence[Any] | None]]:
        """The kernel's direct calls. A routine may pass now a float, and now NumPy's scalar."""
        return []
