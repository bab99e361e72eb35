"""Marks the place of a check, once its failure has become a value. A kernel stops there.

The mark gives back its flag. It promises that the whole program fails if that is true.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from converter.backends.failures import Check
from converter.backends.values import Values

MARK = core.Primitive("check_mark")


def marked(fails: Any, shown: Values, check: Check) -> Any:
    return MARK.bind(fails, *shown, check=check) if isinstance(fails, jax.core.Tracer) else fails


def is_mark(equation: core.JaxprEqn) -> bool:
    return equation.primitive is MARK


class Report(NamedTuple):
    """Where a program's `Failure` is among its results: the code, and then the values."""

    position: int
    checks: tuple[Check, ...]

    @property
    def places(self) -> range:
        return range(self.position, self.position + 1 + sum(c.value_count for c in self.checks))

    def of(self, check: Check) -> tuple[int, tuple[int, ...]]:
        """A check's code, and the results that take the code and its values."""
        number = self.checks.index(check)
        first = self.position + 1 + sum(each.value_count for each in self.checks[:number])
        return number + 1, (self.position, *range(first, first + check.value_count))


def report_in(results: Any, failure: Any) -> Report | None:
    """For a program that returns these two."""
    return None if failure is None else Report(len(jax.tree.leaves(results)), failure.checks)


def _flag(fails: Any, *_: Any, check: Check) -> Any:
    return fails


def _no_tangent(primals: Values, _: Values, check: Check) -> tuple[Any, Any]:
    return primals[0], ad.Zero(jax.typeof(primals[0]).to_tangent_aval())


MARK.def_impl(_flag)
MARK.def_abstract_eval(_flag)
ad.primitive_jvps[MARK] = _no_tangent
# Under `vmap` a path runs for lanes that did not take it, so the promise no longer holds.
batching.fancy_primitive_batchers[MARK] = lambda _, operands, axes, check: (operands[0], axes[0])
mlir.register_lowering(MARK, lambda _, fails, *shown, check: [fails])
