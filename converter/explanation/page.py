"""Lays an explanation out, for a terminal, a pipe or a notebook."""

from __future__ import annotations

import functools
import io
import os
import sys
import textwrap
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.syntax import Syntax
from rich.text import Text

from converter.backends.placements import Listing
from converter.errors import StagingError
from converter.explanation.notes import Note, Passage, Verdict
from converter.printable import printable

_WIDTH = 100
_QUIET = "bright_black"
_STYLES = {
    Verdict.PYTHON: "blue",
    Verdict.UNROLLED: "yellow",
    Verdict.STAGED: "green",
    Verdict.KERNEL: "cyan",
    Verdict.XLA: "yellow",
    Verdict.PLAN: "cyan",
    Verdict.HOST: "yellow",
    Verdict.LEFT_ALONE: "magenta",
    Verdict.NOT_REACHED: _QUIET,
    Verdict.NOT_TAKEN: "yellow",
    Verdict.TRACED: "red",
    Verdict.FAILED: "red",
}
# It brings its own background, because a notebook's may be light or dark.
_HTML = (
    '<pre style="color: {foreground}; background: {background}; padding: 1em; line-height: 1.3; '
    'overflow-x: auto; white-space: pre">{code}</pre>'
)


class Explanation:
    """Print it, or end a notebook cell with it.

    text: the explanation without colour.
    error: the `StagingError` that ended the trace, or None.
    llvm: the LLVM IR of each kernel.
    assembly: the machine code of each kernel, as text.
    """

    def __init__(
        self,
        title: str,
        passages: list[Passage],
        left_alone: dict[str, list[str]],
        error: StagingError | None,
        kernels: Sequence[Listing] = (),
        outlook: Sequence[str] = (),
    ) -> None:
        # Only ever `Text`: rich would read markup in a `str`.
        sections = [[Text(printable(title), "bold")], *(list(_passage(p)) for p in passages)]
        if outlook:
            remarks = (part for remark in outlook for part in _wrapped(remark, "  "))
            sections.append([_heading("On a GPU", Verdict.PLAN), *map(Text, remarks)])
        if left_alone:
            sections.append(list(_left_alone(left_alone)))
        if error:
            lines = (part for line in str(error).split("\n") for part in _wrapped(line, "  "))
            sections.append([_heading("StagingError", Verdict.FAILED), *map(Text, lines)])
        self._page = Text("\n\n").join(Text("\n").join(section) for section in sections)
        self.text: str = self._page.plain
        self.error, self._kernels = error, kernels
        self.llvm = [kernel.llvm for kernel in kernels]

    @functools.cached_property
    def assembly(self) -> list[str]:
        return [kernel.assemble(kernel.llvm) for kernel in self._kernels]

    def __repr__(self) -> str:
        if not (sys.stdout and sys.stdout.isatty()):
            return self.text
        console = Console(force_jupyter=False)
        with console.capture() as coloured:
            console.print(self._page, end="", soft_wrap=True)
        return coloured.get()

    def __rich__(self) -> Text:
        return self._page

    def _repr_html_(self) -> str:
        console = Console(file=io.StringIO(), record=True, force_jupyter=False)
        page = self._page.copy()
        # In HTML, rich makes reversed text black, on however dark a colour.
        page.spans = [
            span._replace(style=str(span.style).replace("reverse", "bright_white on"))
            for span in page.spans
        ]
        console.print(page, end="", soft_wrap=True)
        return console.export_html(code_format=_HTML, inline_styles=True)


def _passage(passage: Passage) -> Iterator[Text]:
    outline, source = passage.outline, passage.source
    path = outline.filename.removeprefix(os.getcwd() + os.sep)
    place = printable(f"  {path}:{outline.lines[0]}")
    yield Text.assemble((printable(outline.qualname), "bold"), (place, _QUIET))
    shown = [_shown(line) for line in source]
    margin = min((len(line) - len(line.lstrip()) for line in shown if line), default=0)
    code = "\n".join(line[margin:] for line in shown)
    coloured = Syntax(code, "python", theme="ansi_light").highlight(code)
    digits = len(str(outline.lines[-1])) + 2
    rows = zip(outline.lines, source, coloured.split(allow_blank=True), strict=False)
    for number, line, text in rows:
        yield Text.assemble((f"{number:>{digits}} |", _QUIET), " " if text else "", text)
        notes = [
            (_column(note, line) - margin, note) for note in passage.notes if note.line == number
        ]
        for column, note in sorted(notes, key=lambda pair: pair[0]):
            for part in _note(note, column):
                yield Text.assemble((f"{'':>{digits}} | ", _QUIET), part)


def _shown(line: str) -> str:
    return printable(line.expandtabs(4))


def _column(note: Note, line: str) -> int:
    if note.column is None:
        return len(_shown(line)) - len(_shown(line).lstrip())
    return cell_len(_shown(line.encode()[: note.column].decode(errors="ignore")))


def _note(note: Note, column: int) -> Iterator[Text]:
    style, head = _STYLES[note.verdict], f"^ {note.verdict.value}"
    words = printable((head + note.rest).replace("\n", " "))
    first, *others = textwrap.wrap(words, max(_WIDTH - 10 - column, 50), subsequent_indent="  ")
    yield Text.assemble(" " * column, (head, f"bold reverse {style}"), (first[len(head) :], style))
    for line in others:
        yield Text.assemble(" " * column, (line, style))


def _left_alone(names_by_reason: dict[str, list[str]]) -> Iterator[Text]:
    yield _heading("Left alone", Verdict.LEFT_ALONE)
    for reason, names in names_by_reason.items():
        yield from map(Text, _wrapped(f"{', '.join(names)}: {reason}", "  ", hanging="  "))


def _heading(words: str, verdict: Verdict) -> Text:
    return Text(words, f"bold {_STYLES[verdict]}")


def _wrapped(line: str, indent: str, hanging: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(
        _WIDTH, indent, indent + hanging, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.wrap(printable(line))
