"""The cheapest way to meet some needs, as a minimum cut."""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable, Iterable

_END = object()


class Needs:
    def __init__(self) -> None:
        self._edges: dict[Hashable, dict[Hashable, float]] = collections.defaultdict(dict)

    def add(self, thing: Hashable, needed: Hashable, price: float = math.inf) -> None:
        """To have the one is to have the other, or else to pay the price."""
        self._edges[thing][needed] = self._edges[thing].get(needed, 0) + price
        self._edges[needed].setdefault(thing, 0)

    def charge(self, thing: Hashable, price: float) -> None:
        self.add(thing, _END, price)

    def cheapest(self, wanted: Iterable[Hashable]) -> set[Hashable]:
        """All that one then has. It can be asked once."""
        had: set[Hashable] = set()
        for thing in wanted:
            while thing not in had:
                sources = self._search(thing, had)
                if _END not in sources:
                    had.update(sources)
                    break
                steps, last = [], _END
                while last is not thing:
                    steps.append((sources[last], last))
                    last = sources[last]
                price = min(self._edges[first][second] for first, second in steps)
                for first, second in steps:
                    self._edges[first][second] -= price
                    self._edges[second][first] += price
        return had

    def _search(self, start: Hashable, had: set[Hashable]) -> dict[Hashable, Hashable]:
        sources, pending = {start: start}, collections.deque([start])
        while pending and _END not in sources:
            for needed, price in self._edges[thing := pending.popleft()].items():
                if price > 0 and needed not in sources and needed not in had:
                    sources[needed] = thing
                    pending.append(needed)
        return sources
