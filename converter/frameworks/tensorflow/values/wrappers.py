"""The wrappers in which a `tf.Module` keeps the lists and dicts that are assigned to it.

Each compares its contents with a private copy before every change, which fails on traced values
that the runtime has put there. So the contents stand in for the copy whenever the runtime writes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from converter.backends.values import Values
from converter.frameworks.tensorflow import internals
from converter.runtime.core.session import state


def _seen() -> dict[int, Any]:
    return state.session.table(_seen, dict)


def state_of(value: Any, is_tracing: bool) -> Values | None:
    if type(value) not in internals.WRAPPERS:
        return None
    if is_tracing:
        _seen()[id(value)] = value
        internals.trust_contents(value)
    return [internals.wrapped_by(value)]


def trust_all() -> None:
    for wrapper in _seen().values():
        internals.trust_contents(wrapper)


def flatten(value: Any) -> tuple[Values, Hashable, Callable[[Values], Any]] | None:
    if type(value) not in internals.WRAPPERS:
        return None
    return [internals.wrapped_by(value)], None, lambda contents: type(value)(*contents)
