"""The blocks of one converted function, compiled when they are first needed."""

from __future__ import annotations

import dataclasses
import functools
from types import CodeType

import gast

from converter.errors import GENERATED_MARK, Location, StagingError
from converter.pyct import liveness, loader
from converter.pyct.limits import deep_trees
from converter.pyct.scopes import Scope
from converter.pyct.walking import suspension_in
from converter.transformers.blocks import Blocks
from converter.transformers.context import Context
from converter.transformers.sites import Site
from converter.transformers.usage import Usage


class Program:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.sites = ctx.sites
        #: Among them is the code, as written, of the functions defined inside this one.
        self.original_constants: tuple[object, ...] = ()
        self._code: dict[tuple[Site, str], CodeType] = {}
        self._usage: dict[Site, Usage] = {}
        self._flows: dict[Scope, dict[gast.AST, liveness.Flow]] = {}

    def __reduce__(self) -> tuple[type[Program], tuple[Context]]:
        return Program, (self.ctx,)

    @functools.cached_property
    def blocks(self) -> Blocks:
        return Blocks(self.ctx)

    def has_block(self, site: Site, role: str) -> bool:
        return (site, role) in self._code or role in self.blocks.roles(site)

    def code(self, site: Site, role: str) -> CodeType:
        if (site, role) not in self._code:
            with deep_trees():
                self._code[site, role] = self._compile(site, role)
        return self._code[site, role]

    def _compile(self, site: Site, role: str) -> CodeType:
        function, variables = self.blocks.function(site, role)
        if suspension := suspension_in(function.body):
            keyword = "yield" if isinstance(suspension, gast.Yield | gast.YieldFrom) else "await"
            raise StagingError(
                f"Whether this `{keyword}` is reached depends on a traced value (line "
                f"{site.line}), and a compiled program cannot suspend. Compute the value under the "
                f"condition, and `{keyword}` outside it.",
                self.location(site)._replace(line=getattr(suspension, "lineno", site.line)),
            )
        name = self.location(site).function
        definition = dataclasses.replace(
            self.ctx.definition,
            qualname=name,
            class_name=site.scope.class_name,
            freevars=tuple(self.usage(site).spell(variables)),
            first_line=site.line,
            place_flags=0,
            renamed=None,
        )
        code = loader.compile_function(function, definition, [self.ctx.runtime], GENERATED_MARK)
        return code.replace(co_name=name)  # Tracebacks name the user's function.

    def flows(self, function: Scope) -> dict[gast.AST, liveness.Flow]:
        if function not in self._flows:
            with deep_trees():
                self._flows[function] = liveness.analyse(self.sites.bodies.get(function, []))
        return self._flows[function]

    def usage(self, site: Site) -> Usage:
        if site not in self._usage:
            self._usage[site] = Usage(self.ctx, site, self.flows(site.scope.function))
        return self._usage[site]

    def location(self, site: Site) -> Location:
        name = getattr(site.scope.function.node, "name", "<lambda>")
        return Location(self.ctx.filename, site.line, name)

    def function_at(self, code: CodeType, line: int) -> Scope | None:
        """The innermost function of that name that has this line."""
        found = None
        for scope in self.sites.bodies:
            node = scope.node
            assert node is not None
            if node.name == code.co_name and spans(node, line):
                found = scope
        return found


def spans(node: gast.AST, line: int) -> bool:
    first = getattr(node, "lineno", 0)
    return bool(first <= line <= (getattr(node, "end_lineno", None) or first))
