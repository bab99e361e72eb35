"""The staged paths that no example took, shown on the user's source."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from converter.explanation import notes
from converter.explanation.notes import Note, Verdict
from converter.explanation.page import Explanation
from converter.explanation.reporting import Construct, Kind, Spot
from converter.explanation.tally import Tally


class UntakenPath(NamedTuple):
    filename: str
    line: int
    #: Such as "no example makes this test false".
    description: str


class Report(Explanation):
    """Print it, or end a notebook cell with it.

    text: the report without colour.
    untaken: each staged path that no example took, with its `filename`, `line` and `description`.
    """

    def __init__(self, title: str, staged: Tally, eager: Tally) -> None:
        spots = {spot for event in ("traced", "staged") for spot, _, _ in staged.events(event)}
        found = list(_Paths(eager, spots).untaken())
        self.untaken = [UntakenPath(spot.filename, spot.line, words) for spot, words in found]
        marks = [
            (spot.filename, Note(spot.line, spot.column, Verdict.NOT_TAKEN, f": {words}"))
            for spot, words in found
        ]
        passages = [passage for passage in notes.marked(eager.outlines(), marks) if passage.notes]
        super().__init__(f"{title} {_summary(len(found), bool(spots))}", passages, {}, None)


def _summary(untaken: int, is_any_staged: bool) -> str:
    if untaken:
        return f"{untaken} staged {'path was' if untaken == 1 else 'paths were'} not taken."
    return "Every staged path was taken." if is_any_staged else "No branch or loop was staged."


class _Paths:
    def __init__(self, eager: Tally, staged: set[Spot]) -> None:
        self._eager, self._staged = eager, staged
        self._reached: dict[Spot | None, int] = {}

    def untaken(self) -> list[tuple[Spot, str]]:
        outlines = self._eager.outlines()
        constructs = dict.fromkeys(c for outline in outlines for c in outline.constructs)
        found = [
            (construct, words) for construct in constructs for words in self._missing(construct)
        ]
        return sorted(
            ((construct.spot, words) for construct, words in found if self._is_staged(construct)),
            key=lambda pair: pair[0][:3],
        )

    def _is_staged(self, construct: Construct) -> bool:
        is_handler = construct.kind is Kind.HANDLER
        return (construct.related if is_handler else construct.spot) in self._staged

    def _missing(self, construct: Construct) -> Iterator[str]:
        tally, spot = self._eager, construct.spot
        # Under a `jit` or `vmap` of the function's own, even the eager run traces both sides.
        traced = tally.counts["traced", spot, True]
        taken = max(tally.count("taken", spot) - traced, 0)
        not_taken = 0
        if construct.kind is Kind.BRANCH:
            onward = self._reached.get(construct.related, tally.count("not taken", spot))
            not_taken = max(onward - tally.counts["traced", spot, False], 0)
            self._reached[spot] = taken + not_taken + traced
        if traced and not (taken and not_taken):
            yield "the function itself has this traced, so the paths that ran cannot be seen"
        elif construct.kind is Kind.BRANCH:
            missing = [word for word, count in (("true", taken), ("false", not_taken)) if not count]
            yield from (f"no example makes this test {word}" for word in missing)
        elif not taken:
            yield _NEVER[construct.kind]


_NEVER = {
    Kind.CASE: "no example matches this case",
    Kind.HANDLER: "no example raises an error that this handles",
    Kind.LOOP: "no example runs the body of this loop",
    Kind.COMPREHENSION: "no example gives this an element",
}
