"""Whether the rest of a Python iterator may be unrolled after a traced `break` or `return`."""

from __future__ import annotations

import functools
import gc
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core.frames import Frame
from converter.runtime.core.holders import Holders
from converter.runtime.values.sequences import Cursor
from converter.transformers.analysis.sites import LoopSite

# These hold their items, or draw them from containers that they were given whole.
_FINITE = (itertools.product, itertools.permutations, itertools.combinations, Cursor)
_AS_LONG_AS_THEIR_SOURCES = (enumerate, itertools.pairwise)


def _sources(iterator: Any) -> list[Any]:
    """The iterators that a builtin iterator draws from."""
    if not isinstance(iterator, (zip, *_AS_LONG_AS_THEIR_SOURCES)):
        return []
    held = [
        p for part in gc.get_referents(iterator) for p in (part if type(part) is tuple else [part])
    ]
    return [part for part in held if isinstance(part, Iterator)]


def _is_finite(iterator: Any) -> bool:
    if sources := _sources(iterator):
        return any(map(_is_finite, sources))
    kind = type(iterator)
    is_builtin = kind.__module__ in ("builtins", "collections", "_collections")
    return isinstance(iterator, _FINITE) or is_builtin and hasattr(kind, "__length_hint__")


def require_finite(iterable: Any, iterator: Any, where: Location) -> None:
    is_sized = iterable is not iterator and hasattr(type(iterable), "__len__")
    if iterator is None or not (is_sized or _is_finite(iterator)):
        raise StagingError(
            "A traced condition leaves this loop, so every remaining item has to be traced. Its "
            "iterator may be endless, or may do work for each item. Loop over a list, a range or "
            "an array instead.",
            where,
        )


def require_own(frame: Frame, site: LoopSite, iterator: Any) -> None:
    drawn_from, pending = set(), [iterator] if iterator is not None else []
    while pending:
        drawn_from.add(id(source := pending.pop()))
        pending += _sources(source)
    holders, usage = Holders(frame.backends, of_arrays=False), frame.usage(site)
    live = usage.between_iterations.onward | usage.after.onward
    for place, value in holders.all():
        if id(value) in drawn_from and frame.need(place, site, live):
            raise StagingError(
                f"A traced condition leaves this loop, so how far it advances the iterator "
                f"`{holders.walk.label(place)}` is traced, and other code can see that. Loop "
                "over a list or an array, and keep the position in a variable.",
                frame.location(site),
            )


def stack(backend: Backend, items: Sequence[Any]) -> Any:
    """One array from numbers or arrays, promoted together."""
    kind = functools.reduce(backend.promote, map(backend.type_of, items))
    return backend.stack([backend.cast(item, kind) for item in items])
