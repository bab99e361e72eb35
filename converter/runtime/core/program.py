"""The staging form of one converted function, and its blocks, made when they are first needed."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from types import CodeType

import gast

from converter.errors import GENERATED_MARK, Location, StagingError
from converter.pyct import liveness, loader, locks
from converter.pyct.definition import Definition
from converter.pyct.errors import ConversionError
from converter.pyct.limits import deep_trees
from converter.pyct.scopes import Scope
from converter.pyct.trees import copy_tree
from converter.pyct.walking import FUNCTIONS, suspension_in, walk
from converter.transformers.analysis.sites import Site, Sites
from converter.transformers.analysis.tail_calls import tail_calls
from converter.transformers.analysis.usage import Usage
from converter.transformers.forms import pipeline
from converter.transformers.forms.blocks import Blocks
from converter.transformers.forms.context import Context

_lock = locks.lock()


class Program:
    def __init__(self, ctx: Context, tree: gast.AST, passes: pipeline.Passes) -> None:
        """`tree` has been through the user's passes. `passes` make the staging form of it."""
        self.ctx, self.tree, self.passes = ctx, tree, passes
        self.blocks = Blocks(ctx)
        #: The code, as written, of the functions defined inside this one.
        self.original_inner: list[CodeType] = []
        #: A weak reference to the function's own code, as written.
        self.original: Callable[[], CodeType | None] | None = None
        self._staging_tree: gast.AST | None = None
        self._code: dict[tuple[Site, str] | int, CodeType] = {}
        self._usage: dict[Site, Usage] = {}
        self._flows: dict[Scope, dict[gast.AST, liveness.Flow]] = {}
        self._misjudged: dict[Scope, liveness.Names] = {}

    def __getstate__(self) -> dict[str, object]:
        compiled: dict[str, object] = {"_code": {}, "original_inner": [], "original": None}
        return vars(self) | compiled | {"_usage": {}, "_flows": {}, "_misjudged": {}}

    @property
    def staging_tree(self) -> gast.AST:
        if self._staging_tree is None:
            with _lock, deep_trees():
                if self._staging_tree is None:
                    self._staging_tree = pipeline.run(self.ctx, copy_tree(self.tree), self.passes)
        return self._staging_tree

    @property
    def sites(self) -> Sites:
        """They are found as the staging form is made."""
        assert self.staging_tree is not None
        return self.ctx.sites

    def staging_function(self, number: int) -> gast.AST:
        """The staging form of this function, which is number 0, or of one inside it."""
        if number == 0:
            return self.staging_tree
        return next(n for n in self.sites.scopes if getattr(n, "function_number", 0) == number)

    def staging_code(self, number: int = 0, plain: CodeType | None = None) -> CodeType:
        """For a function inside this one, `plain` is the code of its plain form."""
        if number not in self._code:
            node, definition = self.staging_function(number), self.ctx.definition
            if number and plain is not None:
                ours, scope = (self.ctx.runtime, self.ctx.staging_runtime), self.sites.scopes[node]
                free = [name for name in plain.co_freevars if name not in ours]
                definition = self._inner(plain.co_qualname, scope, free, plain.co_firstlineno)
            self._code[number] = compile_form(node, definition, [self.ctx.runtime])
        return self._code[number]

    def _inner(self, qualname: str, scope: Scope, free: Iterable[str], line: int) -> Definition:
        """For compiling a part of this function on its own."""
        return dataclasses.replace(
            self.ctx.definition,
            qualname=qualname,
            class_name=scope.class_name,
            freevars=tuple(free),
            first_line=line,
            place_flags=0,
            renamed=None,
        )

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
        definition = self._inner(name, site.scope, self.usage(site).spell(variables), site.line)
        code = loader.compile_function(function, definition, [self.ctx.runtime], GENERATED_MARK)
        return code.replace(co_name=name)  # Tracebacks name the user's function.

    def flows(self, function: Scope) -> dict[gast.AST, liveness.Flow]:
        if function not in self._flows:
            with deep_trees():
                self._flows[function] = liveness.analyse(self.sites.bodies.get(function, []))
        return self._flows[function]

    def misjudged(self, function: Scope) -> liveness.Names:
        """The variables that may be read where `flows` has them dead."""
        if function not in self._misjudged:
            names = liveness.NOTHING
            if self.ctx.holds_with:
                names |= liveness.exposed_by_with(self.flows(function))
            if function.loosely_bound:
                skippable = liveness.bound_in_operands(self.sites.bodies.get(function, []))
                names |= skippable & function.loosely_bound
            self._misjudged[function] = names
        return self._misjudged[function]

    def usage(self, site: Site) -> Usage:
        if site not in self._usage:
            function = site.scope.function
            flows, misjudged = self.flows(function), self.misjudged(function)
            self._usage[site] = Usage(self.ctx, site, flows, misjudged)
        return self._usage[site]

    def location(self, site: Site) -> Location:
        name = getattr(site.scope.function.node, "name", "<lambda>")
        return Location(self.ctx.filename, site.line, name)

    def tail_call_ends(self, name: str) -> set[tuple[int, int]]:
        """The line and column at which each tail call ends, in the functions of this name."""
        functions = (n for n in walk([self.tree]) if isinstance(n, (*FUNCTIONS, gast.Lambda)))
        named = (
            function for function in functions if getattr(function, "name", "<lambda>") == name
        )
        calls = (call for function in named for call in tail_calls(function))
        return {(call.end_lineno, call.end_col_offset) for call in calls if hasattr(call, "lineno")}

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


def compile_form(tree: gast.AST, definition: Definition, runtimes: Iterable[str]) -> CodeType:
    """`runtimes` are the names by which the code knows the runtime."""
    # Python compiles `name.f()` as a plain attribute read for an imported name, which is quicker
    # than a method call where, as here, `f` is the instance's own.
    definition = dataclasses.replace(definition, imported=definition.imported | set(runtimes))
    with deep_trees():
        try:
            return loader.compile_function(tree, definition, runtimes, GENERATED_MARK)
        except ConversionError as error:
            if "too many statically nested blocks" not in str(error):
                raise
            tree = _without_scopes(copy_tree(tree))
            return loader.compile_function(tree, definition, runtimes, GENERATED_MARK)


def _without_scopes(tree: gast.AST) -> gast.AST:
    """For code at Python's limit of nested blocks, which leaves none for our `with`."""
    for function in [node for node in walk([tree]) if isinstance(node, FUNCTIONS)]:
        scope = function.body[-1]
        function.body += scope.body
        scope.body = [gast.Pass()]
    return tree
