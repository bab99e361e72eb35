"""Which objects hold traced values while a call is traced, so that only their users wait."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Set
from contextlib import contextmanager
from typing import Any, NamedTuple

from converter.compiled.reach import Reach
from converter.pyct import locks
from converter.python import forks


class _Claim(NamedTuple):
    thread: int
    places: Set[Hashable]


_released = threading.Condition(locks.lock())
_claims: list[_Claim] = []
#: For each walk that is under way, the claims that have been open at some time during it.
_witnesses: dict[int, list[_Claim]] = {}


def _forget_other_threads() -> None:
    _claims[:] = [claim for claim in _claims if claim.thread == threading.get_ident()]


forks.in_child(_forget_other_threads)


def _is_claimed(places: Set[Hashable], claims: list[_Claim]) -> bool:
    thread = threading.get_ident()
    return any(claim.thread != thread and not claim.places.isdisjoint(places) for claim in claims)


@contextmanager
def claimed(places: Set[Hashable]) -> Iterator[None]:
    claim = _Claim(threading.get_ident(), places)
    with _released:
        _released.wait_for(lambda: not _is_claimed(places, _claims))
        for claims in (_claims, *_witnesses.values()):
            claims.append(claim)
    try:
        yield
    finally:
        with _released:
            _claims.remove(claim)
            _released.notify_all()


def undisturbed(walk: Callable[[], Reach]) -> Reach:
    """The result of a walk that met nothing which another thread had claimed."""
    while True:
        with _released:
            seen = list(_claims)
            _witnesses[id(seen)] = seen
        try:
            found = walk()
        finally:
            with _released:
                del _witnesses[id(seen)]
        if not seen or not _is_claimed(places := found.claims(), seen):
            return found
        with _released:
            _released.wait_for(lambda: not _is_claimed(places, _claims))


def between_claims(deliver: Callable[..., Any], places: Set[Hashable]) -> Callable[..., Any]:
    """`deliver`, made to wait for a trace whose end would undo its writes."""

    def write(outputs: Any, values: Any) -> Any:
        with _released:
            while _claims and _is_claimed({*places, *map(id, values)}, _claims):
                _released.wait()
            return deliver(outputs, values)

    return write
