"""A branch that runs both sides and selects, but that `checkify` sees as a `cond`.

Otherwise it would report the index or the NaN that the branch's test guards against.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jax import lax

from converter.backends.values import Values
from converter.frameworks.jax import composite, drafts, jaxprs, versions
from converter.frameworks.jax.composite import Changes, Rules
from converter.frameworks.jax.jaxprs import Function
from converter.frameworks.jax.versions import ClosedJaxpr

Emitter = Callable[[Any, Sequence[ClosedJaxpr]], Values]

# In the rule of a `custom_jvp`, one branch may give both values and tangents.
BRANCH = composite.primitive("branch", can_split=True)


def branch(as_select: Emitter, test: Any, sides: Sequence[ClosedJaxpr]) -> Values:
    if versions.is_in_kernel():  # Not every Pallas can lower the masks of a select.
        return as_cond(test, sides)
    if "jax.experimental.checkify" not in sys.modules or not any(side.eqns for side in sides):
        return as_select(test, sides)
    if versions.is_in_checkify():
        return as_cond(test, sides)
    # A `jit` keeps this trace, and may hand it to `checkify` later.
    programs = [versions.detached(side) for side in sides]
    split, inputs = len(sides[0].consts), [test, *sides[0].consts, *sides[1].consts]

    def emit(emitter: Emitter, test: Any, *constants: Any) -> Values:
        pairs = zip(programs, (constants[:split], constants[split:]), strict=True)
        return emitter(test, [ClosedJaxpr(program, own) for program, own in pairs])

    quick = jaxprs.trace(functools.partial(emit, as_select), *inputs)
    return _Branch(functools.partial(emit, as_cond)).bind(quick, inputs)


def as_cond(test: Any, sides: Sequence[ClosedJaxpr]) -> Values:
    results: Values = lax.cond(test, *map(drafts.caller, sides))
    return results


@dataclass(frozen=True, eq=False, repr=False)
class _Branch(Rules):
    as_cond: Function
    primitive = BRANCH

    def for_checkify(self, quick: ClosedJaxpr) -> ClosedJaxpr:
        return jaxprs.trace(self.as_cond, *quick.in_avals)

    def jvp(self, quick: ClosedJaxpr, primals: Values, tangents: Changes) -> tuple[Values, Changes]:
        program = self.for_checkify(quick) if versions.is_in_checkify() else quick
        return composite.jvp(program, primals, tangents)
