"""Blocks: each site's statements and operands as small functions.

Blocks share the function's variables through cells. They are flat: a nested `if` or loop is one
call to the runtime, which also takes Python values.
"""

from __future__ import annotations

import copy
from typing import Any

import gast

from converter.pyct import scopes, templates
from converter.pyct.trees import copy_tree
from converter.pyct.walking import ENTITIES, children, walk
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
from converter.transformers.base import (
    at_line,
    place,
    place_at_start,
    read_of,
    without_line_numbers,
)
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


def _takes_item(site: Site, role: str) -> bool:
    return role == "handlers" or role == "body" and isinstance(site.node, gast.For | gast.AsyncFor)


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

    def roles(self, site: Site) -> dict[str, Any]:
        """The blocks that `site` has, each with the expression or suite that it is made from."""
        node = site.node
        found: dict[str, Any] = {}
        if isinstance(site, Choice):
            found = {"then": site.then, "else": site.orelse}
        elif isinstance(site, Filter):
            found = {"element": site.element}
        elif isinstance(site, Assertion):
            found = {"failure": [place(gast.Assert(templates.constant(False), node.msg), node)]}
        elif isinstance(site, Rest):
            found = {"rest": site.statements}
        elif isinstance(site, Arm) and isinstance(node, gast.match_case):
            found = {"test": site.matching, "then": node.body}
        elif isinstance(site, Arm):
            is_last = [type(statement) for statement in node.orelse] != [gast.If]
            found = {"test": node.test, "then": node.body, "else": is_last and node.orelse}
        elif isinstance(site, Try):
            found = {"body": node.body, "else": node.orelse, "finally": node.finalbody}
            found |= dict.fromkeys(["types", "handlers"], node.handlers)
        elif isinstance(site, LoopSite):
            found = {"options": self._options(site), "test": getattr(node, "test", None)}
            found |= {"body": node.body, "else": node.orelse}
        return {role: part for role, part in found.items() if part}

    def _body(self, site: Site, role: str) -> Suite:
        node, part = site.node, self.roles(site)[role]
        if not isinstance(part, list):
            return [place(gast.Return(part), part if hasattr(part, "lineno") else node)]
        if role == "test":  # That of a `case`, whose `return` is no jump.
            return part
        if role == "types":
            everything = templates.replace_as_expression("ag.BaseException", ag=self._ctx.runtime)
            types = [handler.type or everything for handler in part]
            return [place(gast.Return(gast.Tuple(types, gast.Load())), part[0])]
        if role == "handlers":
            return self._handlers(node)
        if not _takes_item(site, role):
            return self._flatten(part, is_guarded=role == "rest")
        item = unpackable(self._ctx, read_of(self.item), node.target)
        return [place(gast.Assign([node.target], item, None), node.target), *self._flatten(part)]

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
            call.func = self._ctx.runtime_call("loop_options", call.func.args[0])
        return call

    def function(self, site: Site, role: str) -> tuple[gast.FunctionDef, set[str]]:
        """One block, and the variables that it shares with the function."""
        scope, body = site.scope, copy_tree(self._body(site, role))
        body = _rehoused(body, scope.function.node)
        names, written = names_in(body) - {self.item}, scopes.written_in(body)
        ours = names & self._sites.scratch | names & {self._sites.jump}
        variables = ours | set(filter(scope.owner_of, names))
        (function,) = templates.replace(
            "def name(parameters): nonlocal cells; global globals; body",
            name=f"{keyword_of(site)}_{site.line}_{role}",
            parameters=[self.item] if _takes_item(site, role) else [],
            cells=sorted(variables & written),
            globals=sorted(names & scope.function.globals & written),
            body=body,
        )
        return at_line(function, site.line), variables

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
            return [place(gast.Return(self._ctx.runtime_call("jump", *arguments)), node)]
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
        call = self._ctx.runtime_call(method, templates.constant(site.index), *operands)
        return place_at_start([gast.Expr(call)], site.node)


def _rehoused(body: Suite, function: gast.AST) -> Suite:
    """Mends, in a copy, what means something else outside the function's own frame."""
    holder = gast.Module(body, [])
    pending: list[gast.AST] = [holder]
    while pending:
        if isinstance(node := pending.pop(), ENTITIES):
            continue
        for field in ("body", "orelse", "finalbody"):
            if isinstance(suite := getattr(node, field, None), list):
                suite[:] = map(_without_declaration, suite)
        if type(node) is gast.Call and getattr(node.func, "id", "") == "super" and not node.args:
            first = [name.id for name in scopes.parameters(function.args)[:1]]
            node.args = [read_of(name) for name in ["__class__", *first]]
        pending += children(node)
    return holder.body or [gast.Pass()]


def _without_declaration(node: gast.stmt) -> gast.stmt:
    if isinstance(node, gast.AnnAssign) and node.value:
        return place(gast.Assign([node.target], node.value, None), node)
    if isinstance(node, gast.AnnAssign | gast.Global | gast.Nonlocal):
        return place(gast.Pass(), node)
    return node
