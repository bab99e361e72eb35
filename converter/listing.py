"""The generated source, for people to read."""

from __future__ import annotations

import linecache
from types import FunctionType

import gast

from converter.pyct import printer
from converter.pyct.errors import ConversionError
from converter.pyct.limits import deep_trees
from converter.pyct.walking import FUNCTIONS, walk
from converter.runtime.namespace import Runtime
from converter.runtime.owners import read_cell
from converter.runtime.program import Program
from converter.transformers.sites import Arm


def render(tree: gast.AST, program: Program) -> str:
    """The native copy, and then the blocks of each site under the user's line."""
    parts = [printer.to_source(tree)]
    with deep_trees():
        sites = sorted(program.sites.all, key=lambda site: site.line)
        later_arms = {
            arm for site in sites if isinstance(site.node, gast.If) for arm in site.node.orelse[:1]
        }
        for site in sites:
            roles = list(program.blocks.roles(site))
            if (
                isinstance(site, Arm)
                and isinstance(site.node, gast.If)
                and site.node not in later_arms
            ):
                roles.remove("test")  # The caller of `stage` has evaluated it.
            if roles:
                source = linecache.getline(program.ctx.filename, site.line).strip()
                comment = "".join(c if c.isprintable() else " " for c in source)
                blocks = [
                    printer.to_source(program.blocks.function(site, role)[0]) for role in roles
                ]
                parts.append(
                    f"# Site {site.index}, line {site.line}: {comment}\n" + "\n\n".join(blocks)
                )
    return "\n\n\n".join(parts) + "\n"


def of_nested(function: FunctionType) -> str:
    """For a function that was defined inside converted code: its part of that code."""
    code = function.__code__
    held = map(read_cell, function.__closure__ or ())
    for runtime in (value for value in held if type(value) is Runtime):
        for node in walk([runtime.program.ctx.definition.node]):
            if isinstance(node, (*FUNCTIONS, gast.Lambda)):
                lines = [
                    part.lineno
                    for part in (node, *getattr(node, "decorator_list", ()))
                    if hasattr(part, "lineno")
                ]
                if (
                    getattr(node, "name", "<lambda>") == code.co_name
                    and code.co_firstlineno in lines
                ):
                    return printer.to_source(node) + "\n"
    raise ConversionError(
        f"`{code.co_qualname}` was converted as part of the function round it. Ask for that one."
    )
