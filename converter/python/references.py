"""What the garbage collector and reference counts tell about who holds an object."""

from __future__ import annotations

import functools
import gc
import itertools
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

CONTAINERS = frozenset({list, tuple, dict, set, frozenset, deque, defaultdict, OrderedDict})
_WRAPPERS = (tuple, functools.partial, property, staticmethod, classmethod, CellType, MethodType)


def children(value: Any) -> list[Any]:
    """What `value` holds, found without running its code. Classes and globals are everybody's."""
    kind = type(value)
    if kind is FunctionType:
        named = {**(value.__kwdefaults__ or {}), **vars(value)}
        return [*(value.__closure__ or ()), *(value.__defaults__ or ()), *named.values()]
    if issubclass(kind, type | ModuleType):
        return []
    numpy = sys.modules.get("numpy")
    if numpy is not None and kind is numpy.ndarray and value.dtype == object:
        return list(value.flat)  # The collector does not know of these.
    return gc.get_referents(value)


def is_wrapper(kind: type) -> bool:
    """Whether instances hold other objects where only `children` can see them."""
    is_iterator = kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__")
    return is_iterator or issubclass(kind, _WRAPPERS)


def reachable(root: object, opens: Callable[[Any], bool]) -> Iterator[Any]:
    """Each object once, nearest first, through those that `opens` accepts."""
    seen, found = set(), [root]
    for value in found:
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            found += children(value) if opens(value) else ()


def before_full_collection(action: Callable[[], None]) -> Callable[[], None]:
    """Have the collector call `action` each time before it looks at every object."""
    # A free-threaded Python has one generation, so each of its collections is a full one.
    oldest = 0 if "t" in getattr(sys, "abiflags", "") else 2

    def on_phase(phase: str, info: dict[str, int]) -> None:
        if phase == "start" and info["generation"] >= oldest:
            action()

    gc.callbacks.append(on_phase)
    return action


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
    holder: object, met: dict[int, tuple[list[Any], int]], opens: Callable[[type], bool]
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
    container: object, opens: Callable[[type], bool], is_leaf: Callable[[type], bool]
) -> Iterator[Any] | None:
    """`container` and all inside it, if it leads to nothing but leaves. Else None.

    No Python runs for each object, so it is quick on large data.
    """
    shared, levels = {id(container)}, [[container]]
    while True:
        parts = gc.get_referents(*levels[-1])
        present = set(map(type, parts))
        kinds = {kind for kind in present if not is_leaf(kind)}
        if not all(map(opens, kinds)):
            return None
        if not kinds:
            return itertools.chain.from_iterable(levels)
        if kinds != present:
            parts = list(itertools.compress(parts, map(kinds.__contains__, map(type, parts))))
        # What has one holder cannot be met twice, and counts are cheaper than a set of ids.
        if _most_references(parts) > _LISTED + 1:
            by_id = dict(zip(map(id, parts), parts, strict=True))
            parts = [by_id[key] for key in by_id.keys() - shared]
            shared.update(by_id)
        levels.append(parts)


def _most_references(objects: list[Any]) -> int:
    return max(map(sys.getrefcount, objects))


#: What that gives when the list has the only reference.
_LISTED = _most_references([object()])
