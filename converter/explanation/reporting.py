"""The pass that makes Python's own branches and loops report to the observer."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

import gast

from converter.pyct import templates
from converter.pyct.walking import split_docstring
from converter.runtime.core.session import observe
from converter.transformers.base import Base, place, place_at_start
from converter.transformers.forms.context import Context
from converter.transformers.jumps import loop_options


class Spot(NamedTuple):
    """Where a construct is written. It is the same in every conversion of its function."""

    filename: str
    line: int
    #: In bytes of UTF-8.
    column: int
    end: tuple[int | None, int | None]
    node_type: str

    @classmethod
    def of(cls, node: gast.AST, filename: str, line: int = 0) -> Spot:
        at = vars(node.pattern if isinstance(node, gast.match_case) else node)
        end = at.get("end_lineno"), at.get("end_col_offset")
        return cls(
            filename, at.get("lineno", line), at.get("col_offset", 0), end, type(node).__name__
        )


class Kind(enum.Enum):
    BRANCH = enum.auto()
    CASE = enum.auto()
    LOOP = enum.auto()
    COMPREHENSION = enum.auto()
    HANDLER = enum.auto()


class Construct(NamedTuple):
    spot: Spot
    kind: Kind
    #: For an `if`, the `elif` that follows it. For a `case` or `except`, its statement.
    related: Spot | None = None


class Outline(NamedTuple):
    """A converted function. Each `elif` comes before the arm that leads to it."""

    filename: str
    qualname: str
    lines: range
    constructs: tuple[Construct, ...]


class ReportingTransformer(Base):
    """Rewrites `if test: body` to `if test: report("taken"); body` `else: report("not taken")`.

    Loops, cases and their expression forms are marked likewise. Tests are left as they are, and no
    variable is added, so that what is staged stays the same.
    """

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._constructs: list[Construct] = []
        subjects: list[Spot | Outline | None] = [None]  # The outline, once it is complete.
        self._subjects = subjects

        def report(event: str, subject: int) -> None:
            observe(event, subjects[subject])

        self._reporter = report

    def visit(self, node: gast.AST) -> Any:
        is_root = not self.enclosing_entities
        result = super().visit(node)
        if is_root:
            definition = self.ctx.definition
            last = getattr(definition.node, "end_lineno", None) or definition.first_line
            lines = range(definition.first_line, last + 1)
            constructs = tuple(self._constructs)
            self._subjects[0] = Outline(definition.filename, definition.qualname, lines, constructs)
        return result

    def visit_FunctionDef(self, node: gast.FunctionDef) -> gast.FunctionDef:
        docstring, body = split_docstring(self.generic_visit(node).body)
        node.body = [*docstring, *self._statement("called", node, 0), *body]
        return node

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: gast.Lambda) -> gast.Lambda:
        node.body = self._before(self.generic_visit(node).body, "called", 0)
        return node

    def visit_If(self, node: gast.If) -> gast.If:
        self.generic_visit(node)
        has_elif = [type(statement) for statement in node.orelse] == [gast.If]
        subject = self._add(node, Kind.BRANCH, node.orelse[0] if has_elif else None)
        node.body[:0] = self._statement("taken", node, subject)
        if not has_elif:  # A statement there would turn the chain into nested branches.
            node.orelse[:0] = self._statement("not taken", node, subject)
        return node

    def visit_IfExp(self, node: gast.IfExp) -> gast.IfExp:
        subject = self._add(self.generic_visit(node), Kind.BRANCH)
        node.body = self._before(node.body, "taken", subject)
        node.orelse = self._before(node.orelse, "not taken", subject)
        return node

    def visit_Match(self, node: gast.Match) -> list[gast.stmt]:
        for case in self.generic_visit(node).cases:
            subject = self._add(case, Kind.CASE, node)
            case.body[:0] = self._statement("taken", case.pattern, subject)
        return [*self._statement("reached", node, self._subject(node)), node]

    def visit_Try(self, node: gast.Try) -> gast.Try:
        for handler in self.generic_visit(node).handlers:
            subject = self._add(handler, Kind.HANDLER, node)
            handler.body[:0] = self._statement("taken", handler, subject)
        return node

    def visit_While(self, node: gast.stmt) -> list[gast.stmt]:
        subject = self._add(self.generic_visit(node), Kind.LOOP)
        start = int(loop_options(node.body[0]) is not None)
        node.body[start:start] = self._statement("taken", node, subject)
        return [*self._statement("reached", node, subject), node]

    visit_For = visit_AsyncFor = visit_While

    def visit_ListComp(self, node: gast.expr) -> gast.expr:
        subject = self._add(self.generic_visit(node), Kind.COMPREHENSION)
        first = node.generators[0]
        first.iter = self._before(first.iter, "reached", subject)
        field = "key" if isinstance(node, gast.DictComp) else "elt"
        setattr(node, field, self._before(getattr(node, field), "taken", subject))
        return node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def _add(self, node: gast.AST, kind: Kind, related: gast.AST | None = None) -> int:
        filename = self.ctx.filename
        construct = Construct(Spot.of(node, filename), kind, related and Spot.of(related, filename))
        self._constructs.append(construct)
        return self._subject(node)

    def _subject(self, node: gast.AST) -> int:
        self._subjects.append(Spot.of(node, self.ctx.filename))
        return len(self._subjects) - 1

    def _call(self, event: str, subject: int) -> gast.expr:
        arguments = [templates.constant(event), templates.constant(subject)]
        return gast.Call(self.ctx.helper(self._reporter), arguments, [])

    def _statement(self, event: str, at: gast.AST, subject: int) -> list[gast.stmt]:
        return place_at_start([gast.Expr(self._call(event, subject))], at)

    def _before(self, value: gast.expr, event: str, subject: int) -> gast.expr:
        """The report gives None, so this `and` is never staged."""
        call = self._call(event, subject)
        both = templates.replace_as_expression("call is None and value", call=call, value=value)
        return place(both, value)
