"""An `rvs` that SciPy runs while tracing. Under a bare `jit` each call would get its numbers."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.random import generators, outside


def watched(runtime: Runtime, draw: Callable[[], Any], owner: Any, *given: Any) -> Any:
    """The result is refused once it is used, if an outside generator has moved."""
    if state.is_compiling or not any(x.serves_later_calls() for x in runtime.backends.tracing()):
        return draw()
    candidates = outside.numpys(), getattr(owner, "random_state", None), *given
    states = [
        (real, pickle.dumps(real))
        for real in filter(generators.is_real, candidates)
        if outside.is_outside(real) and id(real) not in outside.seeded()
    ]
    result = draw()
    moved = (real for real, before in states if pickle.dumps(real) != before)
    return next((outside.Unusable(real, type(result)) for real in moved), result)
