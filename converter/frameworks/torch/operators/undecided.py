"""An operator that tests a size which depends on data: a branch, with the operator on each side."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from converter.errors import Location, StagingError, clear_pending_error
from converter.frameworks.torch import internals, sizes, values
from converter.frameworks.torch.taping.session import Session
from converter.frameworks.torch.taping.tape import Role
from converter.runtime.control.branching.branches import choose
from converter.runtime.core import checks
from converter.runtime.core.session import state

#: Each test may double the calls.
_MOST_TESTS = 3


def split(session: Session, error: Exception, call: Callable[[], Any], arguments: Any) -> Any:
    """Stage `call`, which has raised `error`. That is raised again if no branch will help."""
    known = sizes.symbols_in(values.leaves(arguments))
    test = internals.undecided_in(error, known)
    if test is None or session.open_tests == _MOST_TESTS or not state.scope_depth:
        raise error
    formula = internals.expression_of(test)
    symbols = {s: internals.from_symbol(s, test) for s in sorted(formula.free_symbols, key=str)}

    def side(outcome: bool) -> Any:
        session.run(functools.partial(_assume, formula, outcome), symbols, role=Role.EFFECT)
        try:
            return call()
        except internals.DATA_DEPENDENT_ERRORS:
            raise
        except (RuntimeError, IndexError) as failure:  # Such sizes do not suit the operator.
            if isinstance(failure, StagingError):
                raise
            raise checks.deliberately(failure, Location.current() or Location("", 0, "")) from None

    session.open_tests += 1
    try:
        backend = state.session.backends.tracer(test)
        assert backend is not None
        return choose(backend, test, lambda: side(True), lambda: side(False))
    except Exception:
        clear_pending_error()
        raise error from None
    finally:
        session.open_tests -= 1


def _assume(formula: Any, outcome: bool, symbols: dict[Any, Any]) -> None:
    """It takes the sizes, since a test that crosses into a block says nothing about them there."""
    test = internals.evaluate(formula, symbols)
    if isinstance(test, torch.SymBool):  # On real tensors, `cond` still traces the other side.
        internals.assume(test if outcome else torch.sym_not(test))
