"""What the built-in passes have in common.

Each of them is a subclass of `Lowering` that handles a few node types, children first. That lets
`fuse` combine any of them into one class, which lowers a function in a single walk and never
visits generated code.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import gast

from converter.pyct import scopes, templates
from converter.pyct.scopes import Scope
from converter.pyct.walking import COMPREHENSIONS, FUNCTIONS, split_docstring
from converter.transformers.base import Base, at_line, place, unseen, unseen_guard
from converter.transformers.context import Context
from converter.transformers.sites import Site

SiteT = TypeVar("SiteT", bound=Site)

# Python never evaluates these as the function runs, or needs them exactly as written.
_UNTOUCHED_FIELDS = frozenset(
    {"ctx", "op", "ops", "annotation", "returns", "type_params", "pattern"}
)
_ENTITIES = (*FUNCTIONS, gast.Lambda, gast.ClassDef)


@functools.cache
def _fields_to_visit(kind: type[gast.AST]) -> tuple[str, ...]:
    return tuple(name for name in kind._fields if name not in _UNTOUCHED_FIELDS)


@functools.cache
def fuse(passes: tuple[Any, ...]) -> type[Lowering]:
    """One pass that does the work of all of `passes`."""
    most_derived_first = sorted(passes, key=lambda kind: -len(kind.__mro__))
    return type("Lowering", (*most_derived_first, Lowering), {})


class Lowering(Base):
    scope: Scope

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self.sites = ctx.sites
        self.scopes: dict[gast.AST, Scope] = {}
        #: Holds the value being tested. It is True, False or traced once the test is made.
        self.tested = ctx.sites.temporary("test__")
        self.line = 0
        self._in_class = False
        #: In a loop, where it pays to test for ordinary values inline.
        self.is_hot = False

    # Walking

    def visit(self, node: gast.AST) -> Any:
        if type(node) is gast.Constant:
            return node
        if self._in_class and not isinstance(node, _ENTITIES):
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
        outer = self.scope, self._in_class, self.tested, self.is_hot
        self.scope = self.scopes[node]
        self._in_class = self.scope.is_class
        self.is_hot = isinstance(node, COMPREHENSIONS) and not self.is_unscoped
        if isinstance(node, COMPREHENSIONS):
            # A walrus here binds in the function: keep the function's own temporary out of a cell.
            self.tested = self.sites.temporary("test__")
        yield
        self.scope, self._in_class, self.tested, self.is_hot = outer

    @property
    def is_unscoped(self) -> bool:
        """In code that may be traced with no function scope to switch the fast paths off."""
        function = self.scope.function
        return type(function.node) is not gast.FunctionDef or function.yields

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
        arguments = node.args
        for values in (
            getattr(node, "decorator_list", []),
            arguments.defaults,
            arguments.kw_defaults,
        ):
            values[:] = [value and self.visit(value) for value in values]

    def visit_ListComp(self, node: gast.expr) -> gast.expr:
        first, *others = node.generators
        first.iter = self.iterable(first.iter)
        with self.inside(node):
            for generator in others:
                generator.iter = self.iterable(generator.iter)
            for name in ("key", "value") if isinstance(node, gast.DictComp) else ("elt",):
                setattr(node, name, self.visit(getattr(node, name)))
            self.filters(node)
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def filters(self, node: gast.expr) -> None:
        for generator in node.generators:
            generator.ifs = [self.test(test) for test in generator.ifs]

    def iterable(self, node: gast.expr) -> gast.expr:
        """Lower a comprehension's iterable, where Python allows no walrus."""
        return _TemporariesToCalls(self.ctx).visit(self.visit(node))

    def visit_TypeAlias(self, node: gast.stmt) -> gast.stmt:
        return node

    def visit_Call(self, node: gast.Call) -> gast.expr:
        return self.generic_visit(node)

    def visit_Compare(self, node: gast.Compare) -> gast.expr:
        return self.generic_visit(node)

    def visit_Attribute(self, node: gast.Attribute) -> gast.expr:
        return self.generic_visit(node)

    def visit_Assign(self, node: gast.Assign) -> gast.stmt:
        return self.generic_visit(node)

    # Generating

    def expression(self, template: str, **replacements: Any) -> gast.expr:
        """Fill in a template, in which `ag__` is the runtime and `test__` the tested value."""
        return templates.replace_as_expression(template, **self._with_names(template, replacements))

    def code(self, template: str, **replacements: Any) -> list[gast.stmt]:
        return templates.replace(template, **self._with_names(template, replacements))

    def _with_names(self, template: str, replacements: dict[str, Any]) -> dict[str, Any]:
        if "ag__" in template:
            replacements["ag__"] = self.ctx.runtime
        if "test__" in template:
            replacements["test__"] = self.tested
        if "jump__" in template:
            replacements["jump__"] = self.sites.jump
        return replacements

    def add(self, site: SiteT) -> SiteT:
        return self.sites.add(site, getattr(site.node, "lineno", self.line))

    def enter(self, method: str, site: Site, *arguments: gast.expr | str) -> gast.expr:
        """A call that hands `site` to the runtime."""
        call = self.expression(
            "ag__.method(site, arguments)",
            method=method,
            site=templates.constant(site.index),
            arguments=[self.name(a) if isinstance(a, str) else a for a in arguments],
        )
        # A frame shows its variables' values but not their cells, which closures and blocks share.
        if shared := self.scope.function.shared:
            names = gast.Tuple([self.name(name) for name in sorted(shared)], gast.Load())
            call.keywords = [gast.keyword("cells", self.expression("lambda: names", names=names))]
        return at_line(call, site.line)

    def staged(self, method: str, site: Site, *arguments: gast.expr | str) -> gast.stmt:
        return at_line(gast.Expr(self.enter(method, site, *arguments)), site.line)

    @staticmethod
    def name(identifier: str) -> gast.Name:
        return gast.Name(identifier, gast.Load(), None, None)

    def true_or_traced(self, test: gast.expr) -> gast.expr:
        """Tests `test` once and lets go of it. If that passes, `tested` is True or traced."""
        guard = self.expression(
            "(test__ := test) is not False"
            " and (test__ is True or ag__.traced(test__) or (test__ := not not test__))",
            test=test,
        )
        return place(guard, test)

    def true_or_staged(self, test: gast.expr, site: Site) -> gast.expr:
        """Tests `test` once and lets go of it. If that fails, `tested` is False unless staged."""
        guard = self.expression(
            "(test__ := test) is True or test__ is not False"
            " and (staged if ag__.traced(test__) else (test__ := not not test__))",
            test=test,
            staged=self.enter("stage", site, self.tested),
        )
        return place(guard, test)

    def unless_staged(self, orelse: list[gast.stmt]) -> list[gast.stmt]:
        """The `else` of a statement whose test is `true_or_staged`."""
        return orelse and unseen_guard(
            self.code("if test__ is False: orelse", orelse=orelse), orelse
        )

    def while_tracing(self, site: Site, native: gast.stmt, *arguments: gast.expr) -> gast.stmt:
        """Hands the whole statement to the runtime whenever anything is being traced."""
        return unseen(
            self.code(
                "if is_tracing: staged\nelse: native",
                is_tracing=at_line(self.expression("ag__.tracing()"), site.line),
                staged=self.staged("stage", site, *arguments),
                native=native,
            )
        )[0]

    def choose(self, test: gast.expr, then: gast.expr, orelse: gast.expr, site: Site) -> gast.expr:
        """`then if test else orelse`, or `site` if the test is traced."""
        return self.expression(
            "(then if test__ is True else staged) if test else orelse",
            test=self.true_or_traced(test),
            then=then,
            orelse=orelse,
            staged=self.enter("stage", site, self.tested),
        )


def cannot_be_traced(test: gast.expr) -> bool:
    if type(test) is gast.Compare:
        return all(isinstance(op, gast.Is | gast.IsNot) for op in test.ops)
    return type(test) is gast.Constant


class _TemporariesToCalls(Base):
    """Keeps temporaries in the runtime instead of in variables."""

    def visit_NamedExpr(self, node: gast.NamedExpr) -> gast.expr:
        return self._call("hold", node.target, self.visit(node.value))

    def visit_Name(self, node: gast.Name) -> gast.expr:
        return self._call("held", node) if node.id in self.ctx.sites.scratch else node

    def _call(self, method: str, temporary: gast.Name, *value: gast.expr) -> gast.expr:
        return templates.replace_as_expression(
            "ag.method(arguments)",
            ag=self.ctx.runtime,
            method=method,
            arguments=[templates.constant(temporary.id), *value],
        )
