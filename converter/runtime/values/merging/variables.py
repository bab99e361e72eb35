"""Guards the value that stands for a framework's variable after paths were merged.

After `w = v if traced else u`, `w` holds what the variable held then. Eagerly it is the variable,
which matters only if that is assigned while `w` is still in use.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.errors import StagingError
from converter.runtime.core.holders import Holders
from converter.runtime.core.session import state


def read_variables() -> dict[int, tuple[Any, list[Any]]]:
    """By id: merged values, with the framework's variables that each may stand for."""
    return state.session.table(read_variables, dict)


def merged_from(backend: Backend, value: Any, sources: Iterable[Any]) -> None:
    known, found = read_variables(), []
    for source in sources:
        found += [source] if backend.is_variable(source) else known.get(id(source), (None, []))[1]
    if found:
        known[id(value)] = value, found


def before_assigning(backends: Backends, variable: Any, assigned: Any = None) -> None:
    """`assigned` is the variable's new value, which may go on standing for it."""
    stale = {
        id(value)
        for value, variables in read_variables().values()
        if value is not assigned and any(variable is other for other in variables)
    }
    if not stale:
        return
    holders = Holders(backends)
    for place, value in holders.all():
        if id(value) in stale and holders.is_live(place):
            name = holders.walk.label(place)
            raise StagingError(
                f"This assigns to a variable, and whether `{name}` is that variable depends on a "
                f"traced value, so `{name}` would not see the change. Give `{name}` the "
                "variable's value, as in `variable + 0`, or use the variable by its own name."
            )
