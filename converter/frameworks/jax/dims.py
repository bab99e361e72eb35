"""Has JAX trace with sizes that stand for others."""

from __future__ import annotations

from typing import Any

import jax
from jax.extend import core

from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.versions import ClosedJaxpr
from converter.sizes.dims import Dim
from converter.sizes.regions import Region

versions.take_as_int(Dim)

SIZE = core.Primitive("size")
SIZE.def_abstract_eval(lambda size: jax.typeof(0))


def as_value(size: Dim) -> Any:
    return SIZE.bind(size=size)


def close(region: Region, program: ClosedJaxpr) -> None:
    """Add the guards that a kernel relies on: each size that is no int is 2 or more."""
    sizes: dict[int, Any] = {}
    for equation in (each for outer in program.eqns for each in jaxprs.walk(outer)):
        variables: list[Any] = [*equation.invars[:1], *equation.outvars]
        sizes.update({id(size): size for x in variables for size in x.aval.shape})
        # JAX does not compare these.
        if (
            equation.primitive.name == "reshape"
            and variables[0].aval.size != variables[1].aval.size
        ):
            raise TypeError("A reshape changes the number of items.")
    for size in sizes.values():
        if type(size) is Dim and size < 2:
            region.settle(size.terms)
    region.is_closed = True
