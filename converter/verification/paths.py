"""The staged paths that no example took, shown on the user's source."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from converter.explanation import notes
from converter.explanation.notes import Note, Verdict
from converter.explanation.page import Explanation
from converter.explanation.reporting import Construct, Kind, Spot
from converter.explanation.tally import Runs, Tally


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
        found = [
            (construct.spot, words)
            for construct, runs in eager.runs().items()
            if _is_staged(construct, spots, staged)
            for words in _missing(construct.kind, runs)
        ]
        found.sort(key=lambda pair: pair[0][:3])
        self.untaken = [UntakenPath(spot.filename, spot.line, words) for spot, words in found]
        marks = [
            (spot.filename, Note(spot.line, spot.column, Verdict.NOT_TAKEN, f": {words}"))
            for spot, words in found
        ]
        passages = [passage for passage in notes.marked(eager.outlines(), marks) if passage.notes]
        super().__init__(f"{title} {_summary(len(found), bool(spots))}", passages, {}, None)


def _is_staged(construct: Construct, spots: set[Spot], staged: Tally) -> bool:
    if construct.kind is not Kind.COMPREHENSION:
        return (construct.related if construct.kind is Kind.HANDLER else construct.spot) in spots
    # It is no site itself. Its filter may be, or the runtime's loop may run on its line.
    spot, lines = construct.spot, [at for at, _, _ in staged.events("staged by the runtime")]
    return any(
        at.filename == spot.filename and spot.line <= at.line <= (spot.end[0] or spot.line)
        for at in (*spots, *lines)
    )


def _summary(untaken: int, is_any_staged: bool) -> str:
    if untaken:
        return f"{untaken} staged {'path was' if untaken == 1 else 'paths were'} not taken."
    return "Every staged path was taken." if is_any_staged else "No branch or loop was staged."


def _missing(kind: Kind, runs: Runs) -> Iterator[str]:
    # Under a `jit` or `vmap` of the function's own, even the eager run traces both sides.
    if runs.traced and not (runs.taken and runs.not_taken):
        yield "the function itself has this traced, so the paths that ran cannot be seen"
    elif kind is Kind.BRANCH:
        sides = ("true", runs.taken), ("false", runs.not_taken)
        yield from (f"no example makes this test {word}" for word, count in sides if not count)
    elif not runs.taken:
        yield _NEVER[kind]


_NEVER = {
    Kind.CASE: "no example matches this case",
    Kind.HANDLER: "no example raises an error that this handles",
    Kind.LOOP: "no example runs the body of this loop",
    Kind.COMPREHENSION: "no example gives this an element",
}
