"""Finds a needed number argument that no one operation refuses, by tracing with some static.

A flag that chooses between two shapes is one. A trace finds sizes and axes by itself. A table or
a long list whose contents the code needs is found in the same way.
"""

from __future__ import annotations

import bisect
import contextlib
import linecache
import re
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Generic, TypeVar

from converter.errors import Location, StagingError
from converter.guards.paths import Node
from converter.python import stack
from converter.runtime.core.capacity import NeedsCapacity
from converter.runtime.core.number_arguments import REFUSALS
from converter.runtime.core.session import observe

T = TypeVar("T")
#: The likeliest to be needed first. A table that is a constant costs fewer traces than a number.
_KINDS = ("ndarray", "list", "int", "bool")


class Search(Generic[T]):
    """`attempt` traces with the numbers of these labels static."""

    def __init__(self, attempt: Callable[[frozenset[str]], T], grown: Set[Location | None]) -> None:
        """`grown` has the lines at which a capacity serves as a size already."""
        self._attempt, self._grown = attempt, grown
        self._results: dict[frozenset[str], T] = {}
        self._errors: dict[frozenset[str], Exception] = {}

    def smallest(self, nodes: Sequence[Node]) -> T:
        """A constant is the last resort for data, which a later call is likely to change."""
        plain = [node for node in nodes if not _is_data(node)]
        try:
            return self._smallest(plain)
        except REFUSALS as error:
            if isinstance(error, NeedsCapacity) and error.is_size and error.site not in self._grown:
                raise
            with contextlib.suppress(*REFUSALS):
                return self._smallest(nodes)
            raise error

    def _smallest(self, numbers: Iterable[Node]) -> T:
        """The attempt in which no static number could be traced instead.

        A trace that fails stops early and one that works does not, so few numbers are tried first.
        If all attempts fail, the error is the one that no number is to blame for.
        """
        if self._works([]):
            return self._results[frozenset()]
        words = _words_at(self._errors[frozenset()])
        rest = [node.label for node in sorted(numbers, key=lambda node: _rank(node, words))]
        needed: list[str] = []
        while not self._works(needed):
            count = self._shortest_prefix(needed, rest)
            needed, rest = [*needed, rest[count - 1]], rest[: count - 1]
        result = self._results[frozenset(needed)]
        observe("rewind", result)
        return result

    def _shortest_prefix(self, needed: list[str], rest: list[str]) -> int:
        low, high = 0, min(1, len(rest))
        while not self._works(needed + rest[:high]):
            if high == len(rest):
                raise self._errors[frozenset(needed + rest)]
            low, high = high, min(2 * high, len(rest))
        return bisect.bisect_left(
            range(high), True, low + 1, key=lambda count: self._works(needed + rest[:count])
        )

    def _works(self, labels: list[str]) -> bool:
        static = frozenset(labels)
        if static not in self._results and static not in self._errors:
            try:
                self._results[static] = self._attempt(static)
                observe("checkpoint", self._results[static])
            except REFUSALS as error:
                self._errors[static] = error
        return static in self._results


def _is_data(node: Node) -> bool:
    """A long list among the arguments, or a structured array."""
    is_structured = getattr(getattr(node.value, "dtype", None), "names", None)
    return bool(is_structured) or type(node.value) is list and node.parameter is not None


def _rank(node: Node, words: set[str]) -> tuple[int, bool]:
    """This decides only how soon the search ends."""
    name = type(node.value).__name__
    kind = next((rank for rank, part in enumerate(_KINDS) if part in name), len(_KINDS))
    return kind, words.isdisjoint(re.findall(r"[^\W\d]\w*", node.label)[-1:])


def _words_at(error: Exception) -> set[str]:
    """The words of the user's lines that were running when it was raised."""
    places = stack.generated_lines(error)
    if isinstance(error, StagingError) and error.site:
        places.append(error.site[:2])
    return {word for place in places for word in re.findall(r"\w+", linecache.getline(*place))}
