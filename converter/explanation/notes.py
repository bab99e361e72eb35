"""Puts the counts into words, each at its place in the source."""

from __future__ import annotations

import enum
import linecache
from collections.abc import Iterator
from typing import NamedTuple

from converter.backends.placements import Line
from converter.errors import StagingError
from converter.explanation.reporting import Construct, Kind, Outline, Spot
from converter.explanation.tally import Runs, Tally

_UNFINISHED = ", until the error"


class Verdict(enum.Enum):
    PYTHON = "Python"
    UNROLLED = "unrolled"
    STAGED = "staged"
    KERNEL = "kernel"
    XLA = "XLA"
    PLAN = "GPU plan"
    HOST = "on the host"
    LEFT_ALONE = "left alone"
    NOT_REACHED = "not reached"
    NOT_TAKEN = "not taken"
    TRACED = "traced"
    FAILED = "staging failed"


class Note(NamedTuple):
    line: int
    #: In bytes of UTF-8. None for the line as a whole.
    column: int | None
    verdict: Verdict
    #: What follows the verdict.
    rest: str = ""


class Passage(NamedTuple):
    outline: Outline
    source: list[str]
    notes: list[Note]


def marked(outlines: list[Outline], notes: list[tuple[str, Note]]) -> list[Passage]:
    """A passage for each function, unless it is written inside another. Notes come with a file."""
    outermost: list[Outline] = []
    for outline in sorted(outlines, key=lambda outline: -len(outline.lines)):
        if not any(_has(outer, outline.filename, outline.lines[0]) for outer in outermost):
            outermost.append(outline)
    return [
        Passage(
            outline,
            [linecache.getline(outline.filename, line).rstrip() for line in outline.lines],
            [note for filename, note in notes if _has(outline, filename, note.line)],
        )
        for outline in outlines
        if outline in outermost
    ]


def _has(outline: Outline, filename: str, line: int) -> bool:
    return outline.filename == filename and line in outline.lines


def left_alone(tally: Tally) -> dict[str, list[str]]:
    """The names of the callees, by the reason."""
    names: dict[str, set[str]] = {}
    for name, skip, _ in tally.events("left alone"):
        if skip.reason != "it belongs to converter.":  # A method of our stand-in for an array.
            names.setdefault(skip.reason, set()).add(name)
    return {reason: sorted(group) for reason, group in names.items()}


class Wording:
    def __init__(self, tally: Tally, failure: StagingError | None) -> None:
        self._tally, self._failure = tally, failure

    def notes(self) -> Iterator[tuple[str, Note]]:
        said = {
            construct.spot: self._in_python(construct, runs)
            for construct, runs in self._tally.runs().items()
            if construct.kind is not Kind.HANDLER
        }
        for spot, verdict, rest in self._staged():
            said.setdefault(spot, []).append((verdict, rest))
        for spot, remarks in said.items():
            for verdict, rest in remarks or [(Verdict.NOT_REACHED, "")]:
                yield spot.filename, Note(spot.line, spot.column, verdict, rest)
        for name, skip, _ in self._tally.events("left alone"):
            if at := skip.caller:
                yield at.filename, Note(at.line, None, Verdict.LEFT_ALONE, f": {name}")
        for at, words, _ in self._tally.events("on the host"):
            yield at.filename, Note(at.line, None, Verdict.HOST, f": {words}")
        for at, form, _ in self._tally.events("recursion"):
            yield at.filename, Note(at.line, None, Verdict.STAGED, f" as a recursion, {form}")
        yield from dict.fromkeys(self._placed(self._tally.outlines()))
        if at := self._failure and self._failure.site:
            yield at.filename, Note(at.line, None, Verdict.FAILED, " here")

    def _placed(self, outlines: list[Outline]) -> Iterator[tuple[str, Note]]:
        def line_of(stack: tuple[Line, ...]) -> Line | None:
            return next((at for at in stack if any(_has(each, *at) for each in outlines)), None)

        placed = [(each, line_of(each.stack)) for each, _, _ in self._tally.events("placed")]
        loops = {at for placement, at in placed if placement.is_loop}
        for placement, at in placed:
            if at and (placement.is_loop or at not in loops):
                cause = line_of(placement.cause)
                rest = f": {placement.words}" + (f" (line {cause[1]})" if cause else "")
                yield at[0], Note(at[1], None, Verdict(placement.runner), rest)

    def _staged(self) -> Iterator[tuple[Spot, Verdict, str]]:
        finished = set()
        for spot, staging, count in self._tally.events("staged"):
            finished.add(spot)
            is_statement = spot.node_type in ("If", "While", "For", "match_case", "Assert", "Try")
            rest = f" {_times(count)}" * (count > 1) + f" as a {staging.form}"
            rest += "" if is_statement else f" (`{staging.keyword}`)"
            if staging.variables:
                rest += f", carrying {', '.join(staging.variables)}"
            yield spot, Verdict.STAGED, rest
        for spot in dict.fromkeys(spot for spot, _, _ in self._tally.events("traced")):
            if spot not in finished and self._failure:
                yield spot, Verdict.TRACED, _UNFINISHED
            elif spot not in finished:  # Every path through it raises.
                yield spot, Verdict.STAGED, " as a run-time check"

    def _in_python(self, construct: Construct, counts: Runs) -> list[tuple[Verdict, str]]:
        tally, spot, (taken, not_taken, traced) = self._tally, construct.spot, counts
        if construct.kind is Kind.BRANCH:
            outcomes = [
                word if taken + not_taken == 1 else f"{word} {_times(count)}"
                for word, count in (("true", taken), ("false", not_taken))
                if count
            ]
            return [(Verdict.PYTHON, f": {', '.join(outcomes)}")] if outcomes else []
        if construct.kind is Kind.CASE:
            if taken:
                return [(Verdict.PYTHON, ": matched" + f" {_times(taken)}" * (taken > 1))]
            assert construct.related is not None
            was_passed_over = tally.count("reached", construct.related) and not traced
            return [(Verdict.PYTHON, ": not matched")] if was_passed_over else []
        runs = tally.count("reached", spot)
        in_all = f", over {runs} runs of the loop" if runs > 1 else ""
        if taken and tally.counts["taken", spot, True]:
            reasons = [f". {reason}" for at, reason, _ in tally.events("unrolled") if at == spot]
            return [(Verdict.UNROLLED, f" {_times(taken)}{in_all}{''.join(reasons[-1:])}")]
        at = self._failure and self._failure.site
        has_failed = not taken and at and (at.filename, at.line) == (spot.filename, spot.line)
        if has_failed and not traced:
            return [(Verdict.TRACED, _UNFINISHED)]
        if runs and not traced:
            noun = ("iteration" if construct.kind is Kind.LOOP else "element") + "s" * (taken != 1)
            return [(Verdict.PYTHON, f": {taken or 'no'} {noun}{in_all}")]
        return []


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")
