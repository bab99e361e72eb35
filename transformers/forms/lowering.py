"""What the built-in passes have in common.

Each of them is a subclass of `Lowering` that handles a few node types, children first. That lets
the pipeline combine any of them into one class, which lowers a function in a single walk and never
visits generated code.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gast

from converter.pyct import scopes, templates
from converter.pyct.scopes import Scope
from converter.pyct.walking import COMPREHENSIONS, ENTITIES, split_docstring
from converter.transformers.analysis.sites import Site, SiteT
from converter.transformers.base import (
    Base,
    at_line,
    capture_of,
    guard_without_line_numbers,
    place,
    without_line_numbers,
)
from converter.transformers.forms.context import Context

# Python never evaluates these as the function runs, or needs them exactly as written.
_UNTOUCHED_FIELDS = frozenset(
    {"ctx", "op", "ops", "annotation", "returns", "type_params", "pattern"}
)


@functools.cache
def _fields_to_visit(kind: type[gast.AST]) -> tuple[str, ...]:
    return tuple(name for name in kind._fields if name not in _UNTOUCHED_FIELDS)


class Lowering(Base):
    scope: Scope

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self.sites = ctx.sites
        self.scopes: dict[gast.AST, Scope] = {}
        self.line = 0
        self._in_class = False

    # Walking

    def visit(self, node: gast.AST) -> Any:
        if type(node) is gast.Constant:
            return node
        if self._in_class and not isinstance(node, ENTITIES):
            # A temporary would become a class attribute, so only the methods are lowered.
            return node if isinstance(node, COMPREHENSIONS) else self.generic_visit(node)
        return super().visit(node)

    def generic_visit(self, node: gast.AST) -> gast.AST:
        for name in _fields_to_visit(type(node)):  # type: ignore[arg-type]
            value = getattr(node, name, None)
            if type(value) is list:
                if value and isinstance(value[0], gast.stmt):
                    setattr(node, name, self.statements(value))
                else:
                    value[:] = [self.visit(v) if isinstance(v, gast.AST) else v for v in value]
            elif isinstance(value, gast.AST):
                setattr(node, name, self.visit(value))
        return node

    def statements(self, suite: list[gast.stmt]) -> list[gast.stmt]:
        lowered: list[gast.stmt] = []
        for statement in suite:
            self.line = getattr(statement, "lineno", self.line)
            result = self.visit(statement)
            lowered += result if type(result) is list else [result]
        return lowered

    def test(self, node: gast.expr) -> gast.expr:
        """Lower an expression of which only the truth will be used."""
        return self.visit(node)

    def function_body(self, body: list[gast.stmt]) -> list[gast.stmt]:
        return self.statements(body)

    @contextmanager
    def inside(self, node: gast.AST) -> Iterator[None]:
        if not self.scopes:
            definition = self.ctx.definition
            self.scopes = scopes.analyse(node, definition.freevars, definition.class_name)
            self.scope = self.scopes[node]
            self.sites.scopes.update(self.scopes)
        outer = self.scope, self._in_class
        self.scope = self.scopes[node]
        self._in_class = self.scope.is_class
        yield
        self.scope, self._in_class = outer

    def visit_FunctionDef(self, node: gast.FunctionDef) -> gast.FunctionDef:
        self._visit_header(node)
        self.line = getattr(node, "lineno", self.line)
        with self.inside(node):
            docstring, body = split_docstring(node.body)
            self.sites.bodies[self.scope] = body
            node.body = docstring + self.function_body(body)
        return node

    def visit_AsyncFunctionDef(self, node: gast.AsyncFunctionDef) -> gast.AsyncFunctionDef:
        return self.visit_FunctionDef(node)

    def visit_Lambda(self, node: gast.Lambda) -> gast.Lambda:
        self._visit_header(node)
        with self.inside(node):
            node.body = self.visit(node.body)
        return node

    def visit_ClassDef(self, node: gast.ClassDef) -> gast.ClassDef:
        with self.inside(node):
            node.body = self.statements(node.body)
        return node

    def _visit_header(self, node: gast.AST) -> None:
        if len(self.enclosing_entities) == 1:
            return  # The loader takes these from the original.
        decorators = getattr(node, "decorator_list", [])
        for values in decorators, node.args.defaults, node.args.kw_defaults:
            values[:] = [value and self.visit(value) for value in values]

    def visit_ListComp(self, node: gast.expr) -> gast.expr:
        first, *others = node.generators
        first.iter = self.iterable(first.iter, first.target)
        with self.inside(node):
            for generator in others:
                generator.iter = self.iterable(generator.iter, generator.target)
            for name in ("key", "value") if isinstance(node, gast.DictComp) else ("elt",):
                setattr(node, name, self.visit(getattr(node, name)))
            self.filters(node)
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def filters(self, node: gast.expr) -> None:
        for generator in node.generators:
            generator.ifs = [self.test(test) for test in generator.ifs]

    def iterable(self, node: gast.expr, target: gast.expr) -> gast.expr:
        """Lower a comprehension's iterable, where Python allows no walrus."""
        return _TemporariesToCalls(self.ctx).visit(self.visit(node))

    def visit_TypeAlias(self, node: gast.stmt) -> gast.stmt:
        return node

    def visit_Call(self, node: gast.Call) -> gast.expr:
        return self.generic_visit(node)

    def visit_UnaryOp(self, node: gast.UnaryOp) -> gast.expr:
        return self.generic_visit(node)

    def visit_Compare(self, node: gast.Compare) -> gast.expr:
        self.generic_visit(node)
        if len(node.ops) > 1:
            return node
        return self.comparison(node.left, node.ops[0], node.comparators[0])

    def comparison(self, left: gast.expr, op: gast.cmpop, right: gast.expr) -> gast.expr:
        """One comparison of operands that are already lowered."""
        return gast.Compare(left, [op], [right])

    def visit_Assign(self, node: gast.Assign) -> gast.stmt:
        return self.generic_visit(node)

    # Generating

    def expression(self, template: str, **replacements: Any) -> gast.expr:
        """Fill in a template, in which `ag__` is the runtime and `test__` an `if`'s outcome."""
        return templates.replace_as_expression(template, **self._with_names(template, replacements))

    def code(self, template: str, **replacements: Any) -> list[gast.stmt]:
        return templates.replace(template, **self._with_names(template, replacements))

    def _with_names(self, template: str, replacements: dict[str, Any]) -> dict[str, Any]:
        if "ag__" in template:
            replacements["ag__"] = self.ctx.runtime
        if "test__" in template:
            replacements["test__"] = self.sites.test
        if "jump__" in template:
            replacements["jump__"] = self.sites.jump
        return replacements

    def operation(self, name: str, *operands: gast.expr | str) -> gast.expr:
        """A call of the runtime."""
        return self.ctx.runtime_call(name, *operands)

    def is_ours(self, node: gast.expr) -> bool:
        """Whether `node` names a part of the runtime, as a helper of a user's pass does."""
        while type(node) is gast.Attribute:
            node = node.value
        return type(node) is gast.Name and node.id == self.ctx.runtime

    def add(self, site: SiteT) -> SiteT:
        return self.sites.add(site, getattr(site.node, "lineno", self.line))

    def enter(self, method: str, site: Site, *arguments: gast.expr | str) -> gast.expr:
        """A call that hands `site` to the runtime."""
        call = self.operation(method, templates.constant(site.index), *arguments)
        if shared := self.scope.function.shared:
            call.keywords = [gast.keyword("cells", capture_of(shared))]
        return at_line(call, site.line)

    def staged(self, method: str, site: Site, *arguments: gast.expr | str) -> gast.stmt:
        return at_line(gast.Expr(self.enter(method, site, *arguments)), site.line)

    def true_or_staged(self, statement: gast.If | gast.While, site: Site) -> gast.expr:
        """The statement's test. If that fails, `test__` tells its `else` whether it was staged."""
        guard = self.enter("test", site, statement.test)
        if statement.orelse:
            guard = self.expression("(test__ := guard)", guard=guard)
        return place(guard, statement.test)

    def unless_staged(self, orelse: list[gast.stmt]) -> list[gast.stmt]:
        """The `else` of a statement whose test is `true_or_staged`."""
        return orelse and guard_without_line_numbers(
            self.code("if test__ is False: orelse", orelse=orelse), orelse
        )

    def while_tracing(self, site: Site, native: gast.stmt, *arguments: gast.expr) -> gast.stmt:
        """Hands the whole statement to the runtime whenever anything is being traced."""
        test = at_line(self.operation("tracing"), site.line)
        guard = gast.If(test, [self.staged("stage", site, *arguments)], [native])
        return without_line_numbers([guard])[0]


def cannot_be_traced(test: gast.expr) -> bool:
    return type(test) is gast.Constant


class _TemporariesToCalls(Base):
    """Keeps temporaries in the runtime instead of in variables."""

    def visit_NamedExpr(self, node: gast.NamedExpr) -> gast.expr:
        return self._call("hold", node.target, self.visit(node.value))

    def visit_Name(self, node: gast.Name) -> gast.expr:
        return self._call("held", node) if node.id in self.ctx.sites.scratch else node

    def _call(self, method: str, temporary: gast.Name, *value: gast.expr) -> gast.expr:
        return self.ctx.runtime_call(method, templates.constant(temporary.id), *value)
