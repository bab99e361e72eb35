"""`converter check`: converts every function, and lists those that fail."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from converter.cli import targets
from converter.cli.problems import OK, Problem
from converter.conversion import cache
from converter.conversion.callees import Callees
from converter.errors import StagingError
from converter.options import DEFAULT
from converter.pyct.definition import Definition


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "check",
        help="convert every function, and list those that fail",
        description="Convert every function in these files and folders, without importing them.",
        epilog="Exits with 0 if all convert, 1 if there are findings, and 2 for a wrong call.",
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a folder, FILE or FILE:QUALNAME")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    parser.set_defaults(run=run)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def run(options: argparse.Namespace) -> int:
    found = [entry for path in options.paths for entry in targets.expand(path)]
    entries = {str(entry): entry for entry in found}.values()
    files, functions, problems = 0, 0, list[Problem]()
    with _progress(len(entries)) as advance:
        for entry in entries:
            try:
                if isinstance(entry, Problem):
                    raise entry
                definitions = entry.functions(nested=True)
            except Problem as problem:
                new = [problem.with_traceback(None)]
            else:
                files, functions = files + 1, functions + len(definitions)
                new = [*filter(None, map(_problem_with, definitions))]
            problems += new
            advance("" if options.json else "".join(f"{problem}\n" for problem in new))
    if options.json:
        keys = ("file", "line", "function", "reason")
        listed = [{key: getattr(problem, key) for key in keys} for problem in problems]
        print(json.dumps({"files": files, "functions": functions, "problems": listed}, indent=2))
    else:
        checked = f"{_count(functions, 'function')} in {_count(files, 'file')}"
        print(f"Checked {checked}: {_count(len(problems), 'problem')}.")
    return max((problem.status for problem in problems), default=OK)


def _problem_with(definition: Definition) -> Problem | None:
    """Compiles all that a call could ever need: both forms, and every block."""
    try:
        unit = cache.Unit(definition, Callees.of(DEFAULT), cache.Role(is_entry=True))
        program = unit.program
        assert unit.plain and unit.staging
        for site in program.sites.all:
            for block in program.blocks.roles(site):
                # A block that suspends is refused only if a traced value reaches it.
                with contextlib.suppress(StagingError):
                    program.code(site, block)
    except Exception as error:
        return Problem.in_converting(definition, error)
    return None


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[str], object]]:
    """Gives a function to call after each file, with the text to print for it."""
    if not sys.stderr.isatty():
        yield lambda text: print(text, end="", flush=True)
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("Checking", total=total)

    def advance(text: str) -> None:
        bar.advance(task)
        if text:
            bar.stop()
            print(text, end="", flush=True)
            bar.start()

    with bar:
        yield advance
