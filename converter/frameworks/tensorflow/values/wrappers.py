"""The wrappers in which a `tf.Module` keeps the lists and dicts that are assigned to it.

Each compares its contents with a private copy before every change, which fails on traced values
that the runtime has put there. So the contents stand in for the copy whenever the runtime writes.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from typing import Any

from converter.backends.values import Values
from converter.frameworks.tensorflow import internals


class _Seen(threading.local):
    def __init__(self) -> None:
        self.wrappers: dict[int, Any] = {}


_seen = _Seen()


def state_of(value: Any, is_tracing: bool) -> Values | None:
    if type(value) not in internals.WRAPPERS:
        return None
    if is_tracing:
        _seen.wrappers[id(value)] = value
        internals.trust_contents(value)
    return [internals.wrapped_by(value)]


def trust_all() -> None:
    for wrapper in _seen.wrappers.values():
        internals.trust_contents(wrapper)


def forget() -> None:
    _seen.wrappers.clear()


def flatten(value: Any) -> tuple[Values, Hashable, Callable[[Values], Any]] | None:
    if type(value) not in internals.WRAPPERS:
        return None
    return [internals.wrapped_by(value)], None, lambda contents: type(value)(*contents)
