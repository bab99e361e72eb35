"""Which objects hold traced values while a call is traced, so that only their users wait."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Set
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar


class _Loan(NamedTuple):
    thread: int
    claims: Set[Hashable]


class _Walk(Protocol):
    def claims(self) -> Set[Hashable]: ...


W = TypeVar("W", bound=_Walk)

_returned = threading.Condition()
_loans: list[_Loan] = []
#: For each walk that is under way, the loans that have been open at some time during it.
_witnesses: dict[int, list[_Loan]] = {}


def _is_lent(claims: Set[Hashable], loans: list[_Loan]) -> bool:
    thread = threading.get_ident()
    return any(loan.thread != thread and not loan.claims.isdisjoint(claims) for loan in loans)


@contextmanager
def borrowed(claims: Set[Hashable]) -> Iterator[None]:
    loan = _Loan(threading.get_ident(), claims)
    with _returned:
        _returned.wait_for(lambda: not _is_lent(claims, _loans))
        for loans in (_loans, *_witnesses.values()):
            loans.append(loan)
    try:
        yield
    finally:
        with _returned:
            _loans.remove(loan)
            _returned.notify_all()


def undisturbed(walk: Callable[[], W]) -> W:
    """The result of a walk that met nothing which another thread had borrowed."""
    while True:
        with _returned:
            seen = list(_loans)
            _witnesses[id(seen)] = seen
        try:
            found = walk()
        finally:
            with _returned:
                del _witnesses[id(seen)]
        if not seen or not _is_lent(claims := found.claims(), seen):
            return found
        with _returned:
            _returned.wait_for(lambda: not _is_lent(claims, _loans))


def between_loans(deliver: Callable[..., Any], places: Set[Hashable]) -> Callable[..., Any]:
    """`deliver`, made to wait for a trace whose end would undo its writes."""

    def write(outputs: Any, values: Any) -> Any:
        with _returned:
            while _loans and _is_lent({*places, *map(id, values)}, _loans):
                _returned.wait()
            return deliver(outputs, values)

    return write
