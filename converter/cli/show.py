"""`converter show`: prints the generated source."""

from __future__ import annotations

import argparse
import difflib
import sys
from collections.abc import Iterator
from typing import Any

from converter.cli.problems import OK, WRONG_CALL, Problem, suggestion
from converter.cli.targets import Target
from converter.conversion import cache, listing
from converter.conversion.callees import Callees
from converter.options import Options
from converter.printable import printable
from converter.pyct import printer
from converter.pyct.definition import Definition
from converter.transformers.base import Base
from converter.transformers.forms.pipeline import BUILT_IN

_PASS_NAMES = [kind.__name__.removesuffix("Transformer") for kind in BUILT_IN]


def add_to(commands: Any) -> None:
    parser = commands.add_parser(
        "show",
        help="print the generated source",
        description="Print the source that `convert` generates. The file is not imported.",
    )
    parser.add_argument(
        "target",
        type=Target.parse,
        metavar="FILE[:QUALNAME]",
        help="such as model.py:Model.step; with no name, every top-level function and method",
    )
    parser.add_argument("--diff", action="store_true", help="compare with the original")
    parser.add_argument("--tree", action="store_true", help="print the gast tree, not source")
    parser.add_argument(
        "--after",
        type=_passes_up_to,
        default=BUILT_IN,
        metavar="PASS",
        help=f"stop after this pass. In order: {', '.join(_PASS_NAMES)}",
    )
    parser.set_defaults(run=run)


def _passes_up_to(typed: str) -> tuple[type[Base], ...]:
    wanted = typed.lower().replace("_", "").replace("-", "").removesuffix("transformer")
    for count, name in enumerate(_PASS_NAMES, start=1):
        if name.lower() == wanted:
            return BUILT_IN[:count]
    hint = suggestion(wanted, _PASS_NAMES) or f" The passes are {', '.join(_PASS_NAMES)}."
    raise argparse.ArgumentTypeError(f"There is no pass `{printable(typed)}`.{hint}")


def run(options: argparse.Namespace) -> int:
    target: Target = options.target
    try:
        definitions = target.functions(nested=False)
        if not definitions:
            raise Problem(target.path, "It has no function written with `def`.", status=WRONG_CALL)
    except Problem as problem:
        print(problem, file=sys.stderr)
        return problem.status
    status, gap = OK, ""
    for definition in definitions:
        try:
            text = _view(definition, options, has_title=len(definitions) > 1)
        except Exception as error:
            failure = Problem.in_converting(definition, error)
            print(failure, file=sys.stderr)
            status = failure.status
        else:
            _write(gap + text, "diff" if options.diff else "python")
            gap = "" if options.diff else "\n\n"
    return status


def _view(definition: Definition, options: argparse.Namespace, has_title: bool) -> str:
    title = printable(f"{definition.qualname}, line {definition.node.lineno}")
    # Printed first, because the passes change the tree in place.
    original = (printer.dump if options.tree else printer.to_source)(definition.node)
    callees = Callees.of(Options(built_in=options.after))
    unit = cache.Unit(definition, callees, cache.Role(is_entry=True))
    text = (
        printer.dump(unit.program.staging_tree).strip() + "\n"
        if options.tree
        else listing.render(unit)
    )
    if not options.diff:
        return f"# {title}\n{text}" if has_title else text
    before, after = original.strip().split("\n"), text.strip().split("\n")
    header = [
        f"--- {printable(definition.filename)}: {title}",
        "+++ converted",
        f"@@ -1,{len(before)} +1,{len(after)} @@",
    ]
    return "\n".join([*header, *_compare(before, after)]) + "\n"


def _compare(before: list[str], after: list[str]) -> Iterator[str]:
    """Ignores indentation, as `diff -w` does: the function scope changes that of every line."""
    # The blocks repeat the user's lines, and must not be taken for them.
    staging = after[: next((i for i, s in enumerate(after) if s == listing.BLOCKS_FOLLOW), None)]
    old, new = ([line.strip() for line in lines] for lines in (before, staging))
    for tag, i, j, k, m in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            yield from (f"-{line}" for line in before[i:j])
        yield from (f"{' ' if tag == 'equal' else '+'}{line}" for line in after[k:m])
    yield from (f"+{line}" for line in after[len(staging) :])


def _write(text: str, language: str) -> None:
    if not sys.stdout.isatty():
        sys.stdout.write(text)
        return
    from rich.console import Console
    from rich.syntax import Syntax

    coloured = Syntax(text, language, theme="ansi_dark").highlight(text)
    Console().print(coloured, end="", soft_wrap=True)
