"""Checks as values.

A check is one equation. Branches and loops turn those inside them into a result, a `Failure`, and
the outermost converted function reports the first: by one callback, or in Python under `function`.
"""

from converter.frameworks.jax.checks.collecting import (
    Carried,
    collect,
    concerns,
    gathered,
    raising,
    returning_failure,
    through_branch,
)
from converter.frameworks.jax.checks.failure import Failure
from converter.frameworks.jax.checks.halting import is_counted, unless_failed
from converter.frameworks.jax.checks.marks import Report, report_in
from converter.frameworks.jax.checks.reporting import (
    deferred,
    fail_unless,
    has_failed,
    holds_checks,
    is_check,
    raise_now,
    report,
    undeferred,
)

__all__ = [
    "Carried",
    "Failure",
    "Report",
    "collect",
    "concerns",
    "deferred",
    "fail_unless",
    "gathered",
    "has_failed",
    "holds_checks",
    "is_check",
    "is_counted",
    "raise_now",
    "raising",
    "report",
    "report_in",
    "returning_failure",
    "through_branch",
    "undeferred",
    "unless_failed",
]
