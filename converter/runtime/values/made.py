"""The traced values that a block has made, among all that it leaves behind."""

from __future__ import annotations

from types import FunctionType
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import Values
from converter.python import references
from converter.runtime.core import precedence
from converter.runtime.values import kinds
from converter.runtime.values.number import numbers
from converter.state import log
from converter.state.log import Changes, Journal
from converter.state.markers import ATOMS, UNBOUND, Record
from converter.state.structure import take_apart

#: By id: closures, iterators and other objects that hold its traced values out of our reach.
Hiding = dict[int, object]


def made_in_block(values: Values, backend: Backend, journal: Journal) -> tuple[list[Any], Hiding]:
    """Called at the end of the block, inside its trace."""
    traced, hiding, unchanged = list[Any](), Hiding(), Changes()
    known = {id(v) for saved in journal.saved.values() for v in saved.contents.values()}
    written = {id(saved.owner.target) for saved in journal.saved.values()}

    def is_local(value: object) -> bool:
        if not (backend.owns(type(value)) and backend.is_traced(value)):
            return False
        answer = backend.is_local(value)
        return id(value) not in known if answer is None else answer

    def may_hide(value: object) -> bool:
        is_wrapper = type(value) is FunctionType or references.is_wrapper(type(value))
        return id(value) not in written and (is_wrapper or not journal.is_outer(value))

    seen: dict[int, object] = {}
    #: Each value with the objects that it was found in, innermost last.
    pending: list[tuple[Any, tuple[object, ...]]] = [(value, ()) for value in values[::-1]]
    while pending:
        value, holders = pending.pop()
        if type(value) in ATOMS or value is UNBOUND:
            continue
        is_seen, seen[id(value)] = id(value) in seen, value
        pending += [(flag, ()) for flag in numbers.known_of(value).forms.values()]
        if backend.owns(type(value)):
            if is_local(value):
                traced.extend([] if is_seen else [value])
                pending += [(part, ()) for find in precedence.ATTACHMENTS for part in find(value)]
                for holder in holders:  # Nothing older could hold it without a logged write.
                    log.made(holder)
        elif is_seen or id(value) in known or isinstance(value, Backend):
            continue
        elif isinstance(value, Record):
            pending += [(part, ()) for part in value.fields()]
        elif type(value) in kinds.LIFTINGS and kinds.LIFTINGS[type(value)].is_whole:
            pending += [] if journal.is_outer(value) else [(kinds.stand_in_of(value), ())]
        elif id(value) in written:
            continue
        elif parts := take_apart(value, backend, unchanged):
            if (stand_in := kinds.stand_in_of(value)) is not None:
                pending += [] if journal.is_outer(stand_in) else [(stand_in, ())]
            if type(value) is dict and kinds.is_staged(now := kinds.current(value)):
                pending += [(part, ()) for part in now.fields()] if now.is_sealed else []
            inside = (*holders, value)
            pending += [(part, inside) for part in reversed(parts.children.values())]
        elif any(map(is_local, references.reachable(value, may_hide))):
            hiding[id(value)] = value
    return traced, hiding
