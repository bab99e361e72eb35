"""What the garbage collector and reference counts tell about who holds an object."""

from __future__ import annotations

import gc
import itertools
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

CONTAINERS = frozenset({list, tuple, dict, set, frozenset, deque, defaultdict, OrderedDict})


def _count(box: list[Any]) -> int:
    return sys.getrefcount(box[0])


#: What `_count` gives when the box has the only reference. It differs between versions.
_ALONE = _count([object()])


def held_only_by(box: list[Any], opens: Callable[[type], bool]) -> Iterator[Any]:
    """The object in `box` if nothing else holds it, and likewise what only it leads to.

    Only instances of the types that `opens` accepts are considered.
    """
    pending = [box] if _count(box) == _ALONE else []
    #: By id: a box for the object, and how many of its references have been accounted for.
    met: dict[int, tuple[list[Any], int]] = {}
    while pending:
        (holder,) = pending.pop()
        yield holder
        for key in _meet(holder, met, opens):
            part, accounted = met[key]
            if _count(part) == _ALONE + accounted:
                pending.append(part)


def _meet(
    holder: Any, met: dict[int, tuple[list[Any], int]], opens: Callable[[type], bool]
) -> set[int]:
    """A function of its own, so that no variable holds a part while its references are counted."""
    keys = set()
    for part in gc.get_referents(holder):
        if opens(type(part)):
            box, accounted = met.get(id(part)) or ([part], 0)
            met[id(part)] = box, accounted + 1
            keys.add(id(part))
    return keys


def plain_data_in(
    container: Any, opens: Callable[[type], bool], is_leaf: Callable[[type], bool]
) -> set[int] | None:
    """The ids of `container` and all inside it, if it leads to nothing but leaves. Else None.

    No Python runs for each object, so it is quick on large data.
    """
    seen, level = {id(container)}, [container]
    while level:
        parts = gc.get_referents(*level)
        kinds = {kind for kind in set(map(type, parts)) if not is_leaf(kind)}
        if not all(map(opens, kinds)):
            return None
        level = list(itertools.compress(parts, map(kinds.__contains__, map(type, parts))))
        ids = set(map(id, level))
        if len(ids) < len(level) or not seen.isdisjoint(ids):
            level = list({id(part): part for part in level if id(part) not in seen}.values())
        seen |= ids
    return seen
