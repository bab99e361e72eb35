"""SciPy's routines on traced values: written again to be staged, converted, or run on the host.

Those of NumPy's Python that are not staged take the same ways.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from converter.python import origins
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library import numpy


@precedence.CALLEES.add("SciPy")
def _prepared(runtime: Runtime, callee: Any) -> Callable[..., Any] | None:
    if not state.scope_depth or origins.library_of_callee(callee) not in ("scipy", "numpy"):
        return None
    rules = numpy.rules_in_force() and importlib.import_module(f"{__name__}.rules")
    return rules.prepared(runtime, callee) if rules else None
