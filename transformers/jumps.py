"""`break`, `continue` and `return`."""

from __future__ import annotations

import builtins
import copy
from collections.abc import Iterator
from contextlib import contextmanager

import gast

from converter.pyct import templates
from converter.pyct.walking import walk
from converter.transformers.analysis.sites import Arm, LoopSite, Match, Rest, Site
from converter.transformers.base import (
    guard_without_line_numbers,
    place_at_start,
    without_line_numbers,
)
from converter.transformers.forms.context import Context
from converter.transformers.forms.lowering import Lowering

JUMPS = {gast.Break: "break", gast.Continue: "continue", gast.Return: "return"}


class JumpTransformer(Lowering):
    """Lets a jump that was taken in a staged block skip the native statements after it.

        if x > 0: return x          if x > 0: return x
        y = f(x)             ->     if jump__ is not None: ag__.resume(1)
                                    else: y = f(x)

    Jumps stay native. `jump__` is None until a staged block jumps, and from then on the runtime
    runs what follows. The guards follow one another and never nest.

    A compound statement is lowered into a copy. The original keeps the user's suites, for `blocks`.
    """

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._leaving: set[str] = set()  # The jumps that leave what has been visited.
        self._uses_jump = False
        self.finally_jumps: set[gast.stmt] = set()
        self.stages_itself: set[gast.If] = set()
        self._may_leave_jump: set[gast.stmt] = set()

    def function_body(self, body: list[gast.stmt]) -> list[gast.stmt]:
        outer = self._leaving, self._uses_jump
        self._leaving, self._uses_jump = set(), False
        native = self.suite(body)
        if self._uses_jump:
            function = self.enclosing_entities[-1]
            if not (self.scope.yields and isinstance(function, gast.AsyncFunctionDef)):
                self._return_at_ends(native)
            native = without_line_numbers(self.code("jump__ = None")) + native
        self._leaving, self._uses_jump = outer
        return native

    def _return_at_ends(self, native: list[gast.stmt], staged: gast.If | None = None) -> None:
        """Wherever the function can end with a jump pending, make it return that jump's value.

        One such statement at the very end would give every path a line that it does not have.
        """
        last = native[-1] if native else None
        if isinstance(last, gast.If | gast.Match):
            for part in getattr(last, "cases", [last]):
                self._return_at_ends(part.body)
            # An `if` that was staged falls through all its arms.
            if last in self.stages_itself and (staged or last in self._may_leave_jump):
                staged = last
            self._return_at_ends(getattr(last, "orelse", []), staged)
        elif staged or last in self._may_leave_jump:
            ending = self.code("if jump__ is not None: return ag__.returned(jump__)")
            native += place_at_start(ending, staged or last)

    def staged(self, method: str, site: Site, *arguments: gast.expr | str) -> gast.stmt:
        statement = super().staged(method, site, *arguments)
        self._may_leave_jump.add(statement)
        return statement

    def suite(self, suite: list[gast.stmt], after_jump: bool = False) -> list[gast.stmt]:
        native: list[gast.stmt] = []
        leaving = self._leaving
        #: For `blocks`: the user's statements with lowered expressions, and their guarded forms.
        unguarded: list[gast.stmt] = []
        start, segment = 0, []
        for position, statement in enumerate(suite, start=1):
            self._leaving = set()
            lowered = self.statements([statement])
            segment += lowered
            is_compound = hasattr(statement, "body") or hasattr(statement, "cases")
            unguarded += [statement] if is_compound else lowered
            may_jump = bool(self._leaving)
            if may_jump:
                self._may_leave_jump.add(segment[-1])
            leaving |= self._leaving
            if type(statement) in JUMPS:
                leaving.add(JUMPS[type(statement)])
            if may_jump or position == len(suite):
                native += self._guard(unguarded[start:], segment) if after_jump else segment
                self._uses_jump |= may_jump
                start, segment, after_jump = len(unguarded), [], True
        suite[:] = unguarded
        self._leaving = leaving
        return native

    def _guard(self, statements: list[gast.stmt], native: list[gast.stmt]) -> list[gast.stmt]:
        site = self.add(Rest(statements[0], self.scope, statements))
        self.sites.rest_from[statements[0]] = site
        template = "if jump__ is not None: resume\nelse: native"
        guard = self.code(template, native=native, resume=self.staged("resume", site))
        return guard_without_line_numbers(guard, statements)

    @contextmanager
    def _own_jumps(self) -> Iterator[set[str]]:
        """Collects the jumps that leave what is lowered inside, apart from those before it."""
        outer, self._leaving = self._leaving, set()
        yield self._leaving
        self._leaving = outer

    def visit_If(self, node: gast.If) -> gast.If:
        self.sites.of_statement[node] = self.add(Arm(node, self.scope))
        node.test = self.test(node.test)
        native = copy.copy(node)
        native.body, native.orelse = self.suite(node.body), self.suite(node.orelse)
        return native

    def visit_Match(self, node: gast.Match) -> gast.stmt:
        self.sites.of_statement[node] = self.add(Match(node, self.scope))
        node.subject = self.visit(node.subject)
        native = copy.copy(node)
        native.cases = []
        for case in node.cases:
            arm = self.sites.add(Arm(case, self.scope), getattr(case.pattern, "lineno", self.line))
            self.sites.of_statement[case] = arm
            case.guard = case.guard and self.test(case.guard)
            native.cases.append(gast.match_case(case.pattern, case.guard, self.suite(case.body)))
        return native

    def visit_While(self, node: gast.While) -> gast.stmt:
        node.test = self.test(node.test)
        return self._loop(node)

    def visit_For(self, node: gast.For) -> gast.stmt:
        node.iter, node.target = self.visit(node.iter), self.visit(node.target)
        return self._loop(node)

    visit_AsyncFor = visit_For

    def _loop(self, node: gast.stmt) -> gast.stmt:
        site = self.sites.of_statement[node] = self.add(LoopSite(node, self.scope))
        options = loop_options(node.body[0])
        native = copy.copy(node)
        with self._own_jumps() as jumps:
            native.body = self.suite(node.body)
        site.options = options and node.body[0].value
        inner = (each for each in self.sites.all[site.index + 1 :] if type(each) is LoopSite)
        site.levels = max((each.levels + 1 for each in inner), default=0)
        site.jumps = frozenset(jumps)
        self._leaving |= jumps & {"return"}
        if jumps:
            self._uses_jump = True
            finish = self.enter("finish_loop", site)
            guard = self.code("if jump__ is not None and finish: break", finish=finish)
            native.body += guard_without_line_numbers(guard, [node])
        native.orelse = self.suite(node.orelse)
        return native

    def visit_With(self, node: gast.With) -> gast.stmt:
        self.sites.catchers.append((self.scope, node))
        node.items = [self.visit(item) for item in node.items]
        native = copy.copy(node)
        native.body = self.suite(node.body)
        return native

    visit_AsyncWith = visit_With

    def visit_Try(self, node: gast.Try) -> gast.stmt:
        self.sites.catchers.append((self.scope, node))
        native = copy.copy(node)
        with self._own_jumps() as jumps:
            native.body = self.suite(node.body)
            native.orelse = self.suite(node.orelse, after_jump=bool(jumps))
            native.handlers = [self._handler(handler) for handler in node.handlers]
        with self._own_jumps() as from_finally:
            native.finalbody = self.suite(node.finalbody)
        self._leaving |= jumps | from_finally
        if from_finally:
            self.finally_jumps.add(node)
        if jumps and node.finalbody:
            self._uses_jump = True
            self.sites.saved_jumps[node] = self.sites.temporary("saved_jump__")
            native.finalbody = suspend_jump(self.ctx, node, native.finalbody)
        return native

    def visit_TryStar(self, node: gast.TryStar) -> gast.stmt:
        return JumpTransformer.visit_Try(self, node)

    def _handler(self, handler: gast.ExceptHandler) -> gast.ExceptHandler:
        handler.type = handler.type and self.visit(handler.type)
        native = copy.copy(handler)
        native.body = announce_catch(self.ctx, handler, self.suite(handler.body))
        return native


def suspend_jump(ctx: Context, node: gast.Try, finalbody: list[gast.stmt]) -> list[gast.stmt]:
    """A `finally` suite runs on every path, so it must not see the pending jump."""
    names = {"jump": ctx.sites.jump, "saved": ctx.sites.saved_jumps[node]}
    save = templates.replace("saved, jump = jump, None", **names)
    restore = templates.replace("jump = ag.after_finally(saved, jump)", ag=ctx.runtime, **names)
    place_at_start(restore, node.finalbody[0])
    restore = templates.replace("if saved is not None: then", saved=names["saved"], then=restore)
    return [*without_line_numbers(save), *finalbody, *without_line_numbers(restore)]


def announce_catch(ctx: Context, handler: gast.AST, body: list[gast.stmt]) -> list[gast.stmt]:
    """Lets the runtime refuse a handler that would hide a failure of staging."""
    names = [node.id for node in walk(filter(None, [handler.type])) if type(node) is gast.Name]
    is_broad = handler.type is None or any(hasattr(builtins, name) for name in names)
    call = templates.replace(
        "ag.caught(broadly=is_broad)", ag=ctx.runtime, is_broad=templates.constant(is_broad)
    )
    return place_at_start(call, handler) + body


def loop_options(statement: gast.stmt) -> gast.Call | None:
    """The call, if `statement` is one of `set_loop_options`, by its name or by its keywords."""
    if type(statement) is not gast.Expr or type(call := statement.value) is not gast.Call:
        return None
    keywords = {keyword.arg for keyword in call.keywords}
    is_alike = not call.args and keywords and keywords <= {"maximum_iterations", "unroll"}
    return call if is_alike or _is_named_options(call) else None


def _is_named_options(call: gast.Call) -> bool:
    name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
    return name == "set_loop_options"


def require_options_first(ctx: Context, nodes: list[gast.AST]) -> None:
    loops = (gast.While, gast.For, gast.AsyncFor)
    firsts = {node.body[0] for node in nodes if isinstance(node, loops)}
    for node in nodes:
        if (call := loop_options(node)) and _is_named_options(call) and node not in firsts:
            raise ctx.error(node, "set_loop_options must be the first statement of a loop.")
