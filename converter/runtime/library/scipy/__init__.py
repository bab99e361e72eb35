"""SciPy's routines on traced values: written again to be staged, converted, or run on the host.

Those of NumPy's Python that are not staged take the same ways.
"""

from __future__ import annotations

import importlib
import operator
import sys
from collections.abc import Callable
from typing import Any

from converter.python import origins
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library import numpy
from converter.runtime.library.syntax.operators import SPELLINGS
from converter.runtime.values import kinds


@precedence.CALLEES.add("SciPy")
def _prepared(runtime: Runtime, callee: Any) -> Callable[..., Any] | None:
    if not state.scope_depth or origins.library_of_callee(callee) not in ("scipy", "numpy"):
        return None
    rules = numpy.rules_in_force() and importlib.import_module(f"{__name__}.rules")
    return rules.prepared(runtime, callee) if rules else None


_PRODUCTS = operator.matmul, operator.mul


@precedence.OPERATORS.add("SciPy's sparse matrices")
def _multiplied(runtime: Runtime, operation: Any, *operands: Any) -> Any:
    """Makes the operator a call of its method. NumPy's arrays yield to a sparse operand."""
    if operation not in _PRODUCTS or not (sparse := sys.modules.get("scipy.sparse")):
        return NotImplemented
    spelling = SPELLINGS[operation]
    sides = (spelling.method, operands), (str(spelling.reflected), operands[::-1])
    for name, (matrix, other) in sides:
        if issubclass(type(matrix), sparse.sparray | sparse.spmatrix):
            if kinds.staged_in([other]) or runtime.backends.tracer(other):
                return runtime.call(getattr(matrix, name))(other)
    return NotImplemented
