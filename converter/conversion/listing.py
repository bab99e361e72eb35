"""The generated source, for people to read. It is valid Python."""

from __future__ import annotations

import contextlib
import io
import linecache
import re
import textwrap
import tokenize
from collections.abc import Iterable
from types import FunctionType

import gast

from converter.conversion.cache import Unit, runtime_of
from converter.printable import printable
from converter.pyct import printer
from converter.pyct.errors import ConversionError
from converter.pyct.limits import deep_trees
from converter.pyct.walking import FUNCTIONS, suspension_in, walk
from converter.runtime.core.program import Program
from converter.transformers.analysis.sites import Choice, Site

BLOCKS_FOLLOW = "# The blocks that the runtime runs for each site, once a traced value arrives."
_INDENT = "    "


def render(unit: Unit) -> str:
    """The staging form, and then the blocks of each site under the user's line."""
    program = unit.program
    tree, ctx = program.staging_tree, program.ctx
    with deep_trees():
        blocks = _blocks(program)
        source, outer = printer.to_source(tree), _nonlocals([tree]) & set(ctx.definition.freevars)
        parts = [_enclosed("enclosing_function", outer, source) if outer else source]
        if blocks:
            sections = [_section(site, functions, program) for site, functions in blocks.items()]
            shared = _nonlocals(function for functions in blocks.values() for function in functions)
            name = f"{getattr(tree, 'name', 'lambda')}_blocks"
            parts.append(f"{BLOCKS_FOLLOW}\n" + _enclosed(name, shared, "\n\n".join(sections)))
    return _with_pointers("\n\n\n".join(parts) + "\n", blocks, ctx.runtime)


def _nonlocals(nodes: Iterable[gast.AST]) -> set[str]:
    return {name for node in walk(nodes) if type(node) is gast.Nonlocal for name in node.names}


def _enclosed(name: str, variables: set[str], body: str) -> str:
    """A `nonlocal` statement needs a function around it that has the variable."""
    return f"def {name}({', '.join(sorted(variables))}):\n{textwrap.indent(body, _INDENT)}"


def _blocks(program: Program) -> dict[Site, list[gast.FunctionDef]]:
    sites = sorted(program.sites.all, key=lambda site: site.line)
    ifs = [site.node for site in program.sites.of_statement.values() if type(site.node) is gast.If]
    elifs = {node.orelse[0] for node in ifs if len(node.orelse) == 1}
    found: dict[Site, list[gast.FunctionDef]] = {}
    names: set[str] = set()
    for site in sites:
        for role in program.blocks.roles(site):
            if role == "test" and type(site.node) is gast.If and site.node not in elifs:
                continue  # The caller of `stage` has evaluated it.
            function = program.blocks.function(site, role)[0]
            if function.name in names:
                function.name += f"_of_site_{site.index}"
            names.add(function.name)
            if suspension_in(function.body):
                reason = gast.Constant("Cannot be staged, because it yields or awaits.", None)
                function.body = [gast.Expr(reason)]
            found.setdefault(site, []).append(function)
    return found


def _section(site: Site, functions: list[gast.FunctionDef], program: Program) -> str:
    source = printable(linecache.getline(program.ctx.filename, site.line).strip().expandtabs(1))
    title = f"# Site {site.index}, line {site.line}" + (source and f": {source}")
    return f"{title}\n" + "\n\n".join(map(printer.to_source, functions))


def _with_pointers(text: str, blocks: dict[Site, list[gast.FunctionDef]], runtime: str) -> str:
    """Ends each line that hands a site to the runtime with the names of that site's blocks."""
    statements = (site for site in blocks if not isinstance(site, Choice))
    names = {str(site.index): [function.name for function in blocks[site]] for site in statements}
    entry = re.compile(rf"\b{runtime}\.(?:test|stage|resume|iterate|holds|keeps)\((\d+)")
    lines = text.split("\n")
    # The tokenizer knows which lines end outside a string. It gives up on very deep code.
    with contextlib.suppress(SyntaxError, tokenize.TokenError):
        for token in tokenize.generate_tokens(io.StringIO(text).readline):
            if token.type == tokenize.NEWLINE:
                row = token.start[0] - 1
                found = [name for site in entry.findall(lines[row]) for name in names.get(site, ())]
                if found:
                    lines[row] += f"  # -> {', '.join(dict.fromkeys(found))}"
    return "\n".join(lines)


def of_nested(function: FunctionType) -> str:
    """For a function that was defined inside converted code: its part of that code."""
    code, runtime = function.__code__, runtime_of(function)
    for node in walk([runtime.program.staging_tree] if runtime else []):
        name = getattr(node, "name", "<lambda>")
        if isinstance(node, (*FUNCTIONS, gast.Lambda)) and name == code.co_name:
            parts = node, *getattr(node, "decorator_list", ())
            if any(getattr(part, "lineno", None) == code.co_firstlineno for part in parts):
                return printer.to_source(node) + "\n"
    raise ConversionError(
        f"`{code.co_qualname}` was converted as part of the function around it. Ask for that one."
    )
