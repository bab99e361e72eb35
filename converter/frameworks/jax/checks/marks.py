"""Marks the place of a check, once its failure has become a value. A kernel stops there.

The mark gives back its flag. It promises that the whole program fails if that is true.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
from jax.interpreters import ad, batching

from converter.backends.failures import Check
from converter.backends.values import Values
from converter.frameworks.jax import jaxprs

MARK = jaxprs.identity("check_mark")
is_mark = jaxprs.named(MARK.name)


def marked(fails: Any, values: Values, check: Check, written: tuple[int, ...]) -> Any:
    """`values` are those that the error shows, and then what the `written` inputs hold here."""
    if not isinstance(fails, jax.core.Tracer):
        return fails
    return MARK.bind(fails, *values, check=check, written=written)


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


ad.primitive_jvps[MARK] = lambda primals, _, **__: (primals[0], jaxprs.no_tangent(primals[0]))
# Under `vmap` a path runs for lanes that did not take it, so the promise no longer holds.
batching.fancy_primitive_batchers[MARK] = lambda _, operands, axes, **__: (operands[0], axes[0])
