"""Lists, dicts and objects that stand for a library's, whose contents have declared types.

The declaration is a fact about the container, so every rule for a plain one applies. Whatever
makes another container stand for it passes the fact on.
"""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from converter.errors import Location
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.values import kinds

T = TypeVar("T")
#: The attribute of a class that holds the declaration of its instances.
OF_CLASS = "__declared__"


class Declaration:
    #: The library's type for it.
    kind: Any

    def iterated(self, runtime: Runtime, container: Any) -> Any:
        """What a loop over it runs over."""
        return container

    def will_leave(self, where: Location | None) -> None:
        """It has been made in the traced call, and outlives that."""

    def real(self, contents: Any) -> Any:
        """The library's own object, with these ordinary contents."""
        raise NotImplementedError


def _holder(value: Any) -> Any:
    """A growing container shares its model with those that are made from it."""
    return getattr(value, "model", value) if kinds.is_staged(value) else value


def of(value: Any) -> Declaration | None:
    if not state.session.declared:
        return None
    known = state.session.declared.get(id(_holder(value)))
    found: Declaration | None = known[1] if known else vars(type(value)).get(OF_CLASS)
    return found


def note(value: T, declaration: Declaration | None) -> T:
    if declaration is not None and state.scope_depth:
        state.session.declared[id(_holder(value))] = _holder(value), declaration
    return value


def like(model: Any, made: T) -> T:
    return note(made, of(model))


def without(container: Any) -> Any:
    """A plain one with the same items, to be read."""
    if of(container := kinds.current(container)) is None:
        return container
    made = copy.copy(container)
    if kinds.is_staged(made):
        made.model = made.python_type()
    return made
