"""The observer, which counts what the runtime and the reporting pass tell it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from converter.backends.registry import Backends
from converter.errors import Location, is_ours
from converter.explanation import values
from converter.explanation.reporting import Construct, Kind, Outline, Spot
from converter.runtime.core.session import state
from converter.state.markers import UNBOUND
from converter.transformers.analysis.sites import Site
from converter.transformers.forms.blocks import keyword_of


class Staging(NamedTuple):
    keyword: str
    form: str
    #: Each as `name: type`.
    variables: tuple[str, ...]


class Skip(NamedTuple):
    reason: str
    #: None for a library's callee.
    caller: Location | None


class Runs(NamedTuple):
    """How often Python took a construct's path or passed it over, and how often it was traced."""

    taken: int
    not_taken: int
    traced: int


class Tally:
    """Counts (event, subject, detail).

    A loop's body is traced until its types settle, and an attempt to stage may be given up. The
    runtime then rewinds to a checkpoint, so that only what is in the program is counted.
    """

    def __init__(self, backends: Backends) -> None:
        self.counts: Counter[tuple[str, Any, Any]] = Counter()
        self._backends = backends
        self._checkpoints: dict[int, Counter[tuple[str, Any, Any]]] = {}
        #: For each comprehension: how many staged loops are around its start.
        self._depths: dict[Spot, int] = {}

    def __call__(self, event: str, subject: Any, site: Site | None = None, **details: Any) -> None:
        if event == "checkpoint":
            self._checkpoints[id(subject)] = self.counts.copy()
        elif event == "rewind":
            self.counts = self._checkpoints[id(subject)].copy()
        elif site is not None:
            spot = Spot.of(site.node, subject.filename, site.line)
            detail = self._staging(site, **details) if event == "staged" else details.get("detail")
            self.counts[event, spot, detail] += 1
            if event == "staged" and is_ours(spot.filename) and (at := Location.current()):
                self.counts["staged by the runtime", at, None] += 1
        elif event == "left alone":
            self.counts[event, subject, Skip(**details)] += 1
        elif event in ("recursion", "on the host"):
            self.counts[event, subject, details["form"]] += 1
        else:
            self.counts[event, subject, bool(state.scope_depth)] += 1
            if type(subject) is Spot and subject.node_type.endswith(("Comp", "GeneratorExp")):
                self._of_comprehension(event, subject)

    def _of_comprehension(self, event: str, spot: Spot) -> None:
        """The runtime's own loops stage one, which shows only where an element is made."""
        if event == "reached":
            self._depths[spot] = state.session.loop_depth
        elif state.session.loop_depth > self._depths.get(spot, math.inf):
            self.counts["traced", spot, True] += 1
            self.counts["staged", spot, Staging("for", "loop", ())] += 1

    def _staging(self, site: Site, form: str, carried: dict[str, Any]) -> Staging:
        # Described now, because a traced value is of no use once its trace has ended.
        variables = (
            f"{name}: {values.describe(value, self._backends)}"
            for name, value in carried.items()
            if value is not UNBOUND
        )
        return Staging(keyword_of(site), form, tuple(sorted(variables)))

    def events(self, wanted: str) -> Iterator[tuple[Any, Any, int]]:
        """The subject, detail and count of each such event, in the order of their first report."""
        for (event, subject, detail), count in self.counts.items():
            if event == wanted:
                yield subject, detail, count

    def count(self, event: str, spot: Spot) -> int:
        """How often generated code reported it, whether tracing or not."""
        return self.counts[event, spot, True] + self.counts[event, spot, False]

    def runs(self) -> dict[Construct, Runs]:
        """A block that is traced reports as Python's own would, so those reports are taken off."""
        found: dict[Construct, Runs] = {}
        reached: dict[Spot | None, int] = {}
        for construct in dict.fromkeys(c for each in self.outlines() for c in each.constructs):
            spot = construct.spot
            traced = self.counts["traced", spot, True]
            taken, not_taken = max(self.count("taken", spot) - traced, 0), 0
            if construct.kind is Kind.BRANCH:
                onward = reached.get(construct.related, self.count("not taken", spot))
                not_taken = max(onward - self.counts["traced", spot, False], 0)
                reached[spot] = taken + not_taken + traced
            found[construct] = Runs(taken, not_taken, traced)
        return found

    def outlines(self) -> list[Outline]:
        return list(dict.fromkeys(outline for outline, _, _ in self.events("called")))
