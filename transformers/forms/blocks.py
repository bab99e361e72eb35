"""Blocks: each site's statements and operands as small functions.

Blocks share the function's variables through cells. They are flat: a nested `if` or loop is one
call to the runtime, which also takes Python values.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable
from typing import Any

import gast

from converter.pyct import scopes, templates
from converter.pyct.trees import copy_tree
from converter.pyct.walking import FUNCTIONS, children, walk
from converter.transformers.analysis.sites import (
    Arm,
    Assertion,
    Choice,
    Filter,
    LoopSite,
    Match,
    Rest,
    Site,
    Try,
)
from converter.transformers.base import place, place_at_start, without_line_numbers
from converter.transformers.forms.context import Context
from converter.transformers.items import unpackable
from converter.transformers.jumps import JUMPS, announce_catch, suspend_jump

Suite = list[gast.stmt]


def keyword_of(site: Site) -> str:
    """What the user would call this construct."""
    if isinstance(site, Choice):
        return site.keyword
    if isinstance(site, Arm):
        return "case" if isinstance(site.node, gast.match_case) else "if"
    if isinstance(site, LoopSite):
        return "while" if isinstance(site.node, gast.While) else "for"
    return {Assertion: "assert", Filter: "if", Match: "match", Try: "try", Rest: "line"}[type(site)]


def names_in(nodes: list[gast.AST]) -> set[str]:
    """Every variable that `nodes` mention, at any depth."""
    names: set[str] = set()
    for node in walk(nodes):
        names.update([node.id] if type(node) is gast.Name else scopes.names_bound_by(node))
    return names


class Blocks:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._sites = ctx.sites
        self.item = ctx.sites.temporary("item__")

    def arms(self, site: Arm | Match) -> list[Arm]:
        """The `if` and its `elif` arms, or the cases of a `match`."""
        nodes = list(site.node.cases) if isinstance(site, Match) else [site.node]
        while isinstance(site, Arm) and [type(s) for s in nodes[-1].orelse] == [gast.If]:
            nodes += nodes[-1].orelse
        return [arm for node in nodes if isinstance(arm := self._sites.of_statement[node], Arm)]

    def roles(self, site: Site) -> dict[str, Callable[[], Suite]]:
        """How to make the body of each block that `site` has."""
        node = site.node
        found: dict[str, Any] = {}
        if isinstance(site, Choice):
            found = {"then": site.then, "else": site.orelse}
        elif isinstance(site, Filter):
            found = {"element": site.element}
        elif isinstance(site, Assertion):
            return {
                "failure": lambda: [place(gast.Assert(templates.constant(False), node.msg), node)]
            }
        elif isinstance(site, Rest):
            return {"rest": lambda: self._flatten(site.statements, is_guarded=True)}
        elif isinstance(site, Arm) and isinstance(node, gast.match_case):
            return {"test": lambda: site.matching or [], "then": lambda: self._flatten(node.body)}
        elif isinstance(site, Arm):
            is_last = [type(statement) for statement in node.orelse] != [gast.If]
            found = {"test": node.test, "then": node.body, "else": is_last and node.orelse}
        elif isinstance(site, Try):
            suites = {"body": node.body, "else": node.orelse, "finally": node.finalbody}
            roles = {r: functools.partial(self._flatten, s) for r, s in suites.items() if s}
            if node.handlers:
                roles["types"] = functools.partial(self._caught_types, node)
                roles["handlers"] = functools.partial(self._handlers, node)
            return dict(roles)
        elif isinstance(site, LoopSite):
            test = getattr(node, "test", None)
            found = {
                "options": self._options(site),
                "test": test,
                "body": node.body,
                "else": node.orelse,
            }
        return {role: self._body(site, role, part) for role, part in found.items() if part}

    def _caught_types(self, node: gast.Try) -> Suite:
        everything = templates.replace_as_expression("ag.BaseException", ag=self._ctx.runtime)
        types = [handler.type or everything for handler in node.handlers]
        return [place(gast.Return(gast.Tuple(types, gast.Load())), node.handlers[0])]

    def _handlers(self, node: gast.Try) -> Suite:
        """Python itself picks the handler, for the exception that the block is given."""
        dispatch = copy.copy(node)
        dispatch.body = without_line_numbers(templates.replace("raise error", error=self.item))
        dispatch.orelse, dispatch.finalbody = [], []
        return [self._compound(dispatch)]

    def _options(self, site: LoopSite) -> gast.expr | None:
        """Evaluates the loop's first statement, if its callee proves to be `set_loop_options`."""
        if site.options is None:
            return None
        call = copy.copy(site.options)
        if type(call.func) is gast.Call:
            call.func = templates.replace_as_expression(
                "ag.loop_options(callee)", ag=self._ctx.runtime, callee=call.func.args[0]
            )
        return call

    def _body(self, site: Site, role: str, part: Suite | gast.expr) -> Callable[[], Suite]:
        def make() -> Suite:
            if not isinstance(part, list):
                return [place(gast.Return(part), part if hasattr(part, "lineno") else site.node)]
            if not self._takes_item(site, role):
                return self._flatten(part)
            target = site.node.target
            item = unpackable(
                self._ctx.runtime, gast.Name(self.item, gast.Load(), None, None), target
            )
            return [place(gast.Assign([target], item, None), target), *self._flatten(part)]

        return make

    @staticmethod
    def _takes_item(site: Site, role: str) -> bool:
        return (
            role == "handlers" or role == "body" and isinstance(site.node, gast.For | gast.AsyncFor)
        )

    def function(self, site: Site, role: str) -> tuple[gast.FunctionDef, set[str]]:
        """One block, and the variables that it shares with the function."""
        body = _Rehouse(site.scope).suite(copy_tree(self.roles(site)[role]()))
        names = names_in(body) - {self.item}
        variables = {name for name in names if self.is_variable(name, site.scope)}
        written = _written(body)
        declarations = [
            kind(sorted(chosen & written))
            for kind, chosen in [
                (gast.Nonlocal, variables),
                (gast.Global, names & site.scope.function.globals),
            ]
            if chosen & written
        ]
        header = "def name(item): body" if self._takes_item(site, role) else "def name(): body"
        (function,) = templates.replace(
            header,
            name=f"{keyword_of(site)}_{site.line}_{role}",
            body=[*declarations, *body],
            **({"item": self.item} if "item" in header else {}),
        )
        function.lineno = function.end_lineno = site.line
        function.col_offset = function.end_col_offset = 0
        return function, variables

    def is_variable(self, name: str, scope: scopes.Scope) -> bool:
        is_ours = name == self._sites.jump or name in self._sites.scratch
        return is_ours or scope.owner_of(name) is not None

    def _flatten(self, suite: Suite, is_guarded: bool = False) -> Suite:
        flat: Suite = []
        position = 0
        while position < len(suite):
            statement = suite[position]
            rest = None if is_guarded else self._sites.rest_from.get(statement)
            if rest:
                flat += self._enter("resume", rest)
            else:
                flat += self._statement(statement)
            position += len(rest.statements) if rest else 1
        return flat

    def _statement(self, node: gast.stmt) -> Suite:
        if site := self._sites.of_statement.get(node):
            if isinstance(node, gast.AsyncFor):
                return [node]  # Refused when the block is compiled.
            operand = {gast.If: "test", gast.For: "iter", gast.Match: "subject"}.get(type(node))
            return self._enter("stage", site, *([getattr(node, operand)] if operand else []))
        if type(node) in JUMPS:
            arguments = [templates.constant(JUMPS[type(node)])]
            arguments += filter(None, [getattr(node, "value", None)])
            (jump,) = templates.replace(
                "return ag.jump(args)", ag=self._ctx.runtime, args=arguments
            )
            return [place(jump, node)]
        if isinstance(node, gast.With | gast.AsyncWith | gast.Try | gast.TryStar):
            return [self._compound(node)]
        return [node]

    def _compound(self, node: gast.stmt) -> gast.stmt:
        flat = copy.copy(node)
        flat.body = self._flatten(node.body)
        if isinstance(node, gast.Try | gast.TryStar):
            flat.orelse, flat.finalbody = self._flatten(node.orelse), self._flatten(node.finalbody)
            if node in self._sites.saved_jumps:
                flat.finalbody = suspend_jump(self._ctx, node, flat.finalbody)
            flat.handlers = [copy.copy(handler) for handler in node.handlers]
            for handler in flat.handlers:
                handler.body = announce_catch(self._ctx, handler, self._flatten(handler.body))
        return flat

    def _enter(self, method: str, site: Site, *operands: gast.expr) -> Suite:
        call = templates.replace(
            "ag.method(args)",
            ag=self._ctx.runtime,
            method=method,
            args=[templates.constant(site.index), *operands],
        )
        return place_at_start(call, site.node)


def _written(body: Suite) -> set[str]:
    names: set[str] = set()
    for node in walk(body):
        if type(node) is gast.Name and not isinstance(node.ctx, gast.Load):
            names.add(node.id)
        names.update(scopes.names_bound_by(node))
    return names


class _Rehouse:
    """Mends, in a copy, what means something else outside the function's own frame."""

    def __init__(self, scope: scopes.Scope) -> None:
        self._function = scope.function.node

    def suite(self, body: Suite) -> Suite:
        holder = gast.Module(body, [])
        pending: list[gast.AST] = [holder]
        while pending:
            node = pending.pop()
            if isinstance(node, (*FUNCTIONS, gast.Lambda, gast.ClassDef)):
                continue
            for field in ("body", "orelse", "finalbody"):
                if isinstance(suite := getattr(node, field, None), list):
                    suite[:] = map(self._statement, suite)
            if (
                type(node) is gast.Call
                and getattr(node.func, "id", "") == "super"
                and not node.args
            ):
                first = [name.id for name in scopes.parameters(self._function.args)[:1]]  # type: ignore[union-attr]
                node.args = [gast.Name(n, gast.Load(), None, None) for n in ["__class__", *first]]
            pending += children(node)
        return holder.body or [gast.Pass()]

    @staticmethod
    def _statement(node: gast.stmt) -> gast.stmt:
        if isinstance(node, gast.AnnAssign) and node.value:
            return place(gast.Assign([node.target], node.value, None), node)
        if isinstance(node, gast.AnnAssign | gast.Global | gast.Nonlocal):
            return place(gast.Pass(), node)
        return node
