"""Lets the copies of one function share their traces.

A worker unpickles a function again for each task. Each copy has globals of its own, which may hold
other values, so each keeps its own guards. Only the types of their calls are made comparable.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Hashable
from types import CodeType, FunctionType
from typing import NamedTuple

from converter import api
from converter.compiled.reach import Reach
from converter.compiled.traces import Traces
from converter.decorators import Decorator
from converter.guards.paths import Fact, Node
from converter.pyct import locks
from converter.python import origins
from converter.python.names import any_names_in

#: How many functions keep their traces when no copy of them is alive.
_REMEMBERED = 32
#: With these, code can read globals that no guard covers.
_OPEN_NAMESPACES = frozenset({"globals", "__globals__", "eval", "exec"})


class Kin(NamedTuple):
    traces: Traces
    lock: threading.RLock


class Copyable(Decorator):
    """A callee that is alike in each copy, if its target is and this is equal."""

    likeness: Hashable


@functools.lru_cache(_REMEMBERED)
def of(code: CodeType | None, likeness: Hashable, capacity: int, relaxes: bool) -> Kin:
    return Kin(Traces(capacity, relaxes), locks.lock())


def make_comparable(reach: Reach) -> Reach:
    """Has each function count by its code. Notes in `reach.identities` what that leaves out."""
    pairs = [(node, fact) for node in reach.nodes if (fact := _comparable(reach, node))]
    reach.identities = tuple(node.fact for node, _ in pairs)
    for node, fact in pairs:
        node.fact = fact
    return reach


def _comparable(reach: Reach, node: Node) -> Fact | None:
    value = node.value
    if reach.seen.get(id(value)) is not node:
        return None
    if isinstance(value, Copyable):
        return Fact(str(node.fact), value.likeness)
    if type(value) is not FunctionType or origins.library_of_function(value):
        return None
    code = value.__code__
    if not _OPEN_NAMESPACES.isdisjoint(any_names_in(code)):
        return None
    return Fact(str(node.fact), (code, code.co_filename, api.callees_of(value)))
