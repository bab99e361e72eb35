"""Programs that are traced once for all calls, and have no gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax

from converter.backends.values import Values
from converter.errors import Location, StagingError
from converter.frameworks.jax import composite, jaxprs, versions
from converter.frameworks.jax.composite import Axis, Changes
from converter.frameworks.jax.versions import ClosedJaxpr

SUBROUTINE = composite.primitive("subroutine", can_split=True)


@dataclass(frozen=True, repr=False)
class Subroutine(composite.Rules):
    reason: str
    where: Location | None
    primitive = SUBROUTINE

    def jvp(self, quick: ClosedJaxpr, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
        raise StagingError(self.reason, self.where)

    def batch(
        self, quick: ClosedJaxpr, axis: Axis, inputs: Values, mapped: Sequence[bool]
    ) -> tuple[Values, Sequence[bool]]:
        program, outputs = versions.batched(quick, axis, mapped)
        return self.bind(program, inputs), outputs


def traced(function: Callable[..., Values], types: Sequence[tuple[Any, Any]]) -> ClosedJaxpr:
    """In a thread of its own, where neither JAX nor the runtime is in the middle of a trace."""

    def trace() -> ClosedJaxpr:
        with versions.with_64_bits():
            return jaxprs.trace(function, *(jax.ShapeDtypeStruct(*each) for each in types))

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(trace).result()
