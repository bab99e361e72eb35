"""`vmap` as a loop over the lanes, which a kernel runs in vectors and threads."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from jax import lax

from converter.backends.values import Values
from converter.frameworks.jax import composite, jaxprs
from converter.frameworks.jax.jaxprs import Equation, Function
from converter.frameworks.jax.versions import ClosedJaxpr

#: With each side this long, one product for all lanes is faster than one for each.
_SIDE = 32


def gains_by_turns(single: ClosedJaxpr, batched: ClosedJaxpr, mapped: Sequence[bool]) -> bool:
    if not (any(mapped) and jaxprs.search(single, jaxprs.is_loop)):
        return False
    return jaxprs.search(single, _is_large_product) or not jaxprs.search(batched, _is_large_product)


def _is_large_product(equation: Equation) -> bool:
    if equation.primitive.name != "dot_general":
        return False
    summed, batch = equation.params["dimension_numbers"]
    shapes: list[Any] = [getattr(variable.aval, "shape", ()) for variable in equation.invars]
    sides = [
        math.prod(size for axis, size in enumerate(shape) if axis not in (*summed[at], *batch[at]))
        for at, shape in enumerate(shapes)
    ]
    return bool(min(*sides, math.prod(shapes[0][axis] for axis in summed[0])) >= _SIDE)


def in_turn(
    single: Function, batched: ClosedJaxpr, mapped: Sequence[bool], outputs: Sequence[bool]
) -> ClosedJaxpr:
    """A program with the types of `batched`."""

    def whole(*inputs: Any) -> Values:
        def lane(own: Values) -> Values:
            pairs = zip(inputs, composite.spread(own, mapped), strict=True)
            return single(*(shared if x is None else x for shared, x in pairs))

        rows = lax.map(lane, list(itertools.compress(inputs, mapped)))
        return [x if has_lanes else x[0] for x, has_lanes in zip(rows, outputs, strict=True)]

    return jaxprs.trace(whole, *batched.in_avals)
