"""Which variables may still be read, at each statement of one function body.

Python has no `goto`, so this walks the tree backwards and needs no control-flow graph. A name
that an inner function mentions counts as read where that function is defined; `Scope.shared`
says which of them it may also read later. A lambda that is marked `is_never_called` reads nothing.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import gast

from converter.pyct.scopes import names_bound_by
from converter.pyct.walking import COMPREHENSIONS, ENTITIES, children, walk

Names = frozenset[str]
NOTHING: Names = frozenset()


@dataclass(frozen=True)
class Targets:
    """What is live where each kind of jump lands."""

    on_break: Names = NOTHING
    on_continue: Names = NOTHING
    on_return: Names = NOTHING
    on_raise: Names = NOTHING

    def through(self, names: Names) -> Targets:
        return Targets(*(live | names for live in vars(self).values()))


@dataclass(frozen=True)
class Flow:
    before: Names
    after: Names
    targets: Targets


def analyse(body: list[gast.stmt]) -> dict[gast.AST, Flow]:
    """The flow at each statement and each `case` of `body`, nested functions excepted."""
    liveness = _Liveness()
    liveness.suite(body, NOTHING, Targets())
    return liveness.flows


def exposed_by_with(flows: dict[gast.AST, Flow]) -> Names:
    """The names that may be read where `flows` has them dead, if a `with` swallows an error."""
    exposed = NOTHING
    for node, flow in flows.items():
        if isinstance(node, gast.With | gast.AsyncWith):
            for inner in filter(None, map(flows.get, walk([node]))):
                exposed |= flow.after - (inner.before & inner.after)
    return exposed


def bound_in_operands(body: list[gast.stmt]) -> set[str]:
    """The targets of `:=` in operands that may be skipped, which `analyse` takes as assigned."""
    operands = (
        operand
        for node in walk(body)
        if type(node) in (gast.BoolOp, gast.IfExp)
        for operand in (node.values[1:] if type(node) is gast.BoolOp else [node.body, node.orelse])
    )
    return {node.target.id for node in walk(operands) if type(node) is gast.NamedExpr}


def jumps(statements: list[gast.stmt]) -> bool:
    return any(type(node) in (gast.Break, gast.Continue, gast.Return) for node in walk(statements))


def read_by(statements: list[gast.stmt]) -> Names:
    """The names that `statements` may read before they write them."""
    return _Liveness().suite(statements, NOTHING, Targets())


def reads_and_writes(node: gast.AST) -> tuple[Names, Names]:
    """The names that `node` reads before it writes them, and those that it writes."""
    reads: set[str] = set()
    writes: set[str] = set()
    pending = [node]
    while pending:
        node = pending.pop()
        writes.update(names_bound_by(node))
        if isinstance(node, gast.Name):
            if isinstance(node.ctx, gast.Store):
                writes.add(node.id)
            elif node.id not in writes:
                reads.add(node.id)
        elif getattr(node, "is_never_called", False):
            continue
        elif isinstance(node, (*ENTITIES, *COMPREHENSIONS)):
            reads |= _free_names(node) - writes
        else:
            if isinstance(node, gast.AugAssign) and isinstance(node.target, gast.Name):
                reads.add(node.target.id)
            pending += reversed(_in_running_order(node))
    return frozenset(reads), frozenset(writes)


def _in_running_order(node: gast.AST) -> list[gast.AST]:
    if isinstance(node, gast.Assign):
        return [node.value, *node.targets]
    if isinstance(node, gast.AnnAssign) and node.value is None:
        return []
    if isinstance(node, gast.NamedExpr | gast.AugAssign | gast.AnnAssign):
        return [node.value, node.target]
    return children(node)


def _free_names(nested: gast.AST) -> set[str]:
    """At least the names that a nested scope takes from outside."""
    if isinstance(nested, gast.Lambda):
        inside = [node for node in walk([nested.args]) if isinstance(node, gast.Name)]
        parameters = {node.id for node in inside if isinstance(node.ctx, gast.Param)}
        of_defaults = {node.id for node in inside if isinstance(node.ctx, gast.Load)}
        return of_defaults | (reads_and_writes(nested.body)[0] - parameters)
    names = {node.id for node in walk([nested]) if isinstance(node, gast.Name)}
    if isinstance(nested, COMPREHENSIONS):
        targets = walk(generator.target for generator in nested.generators)
        names -= {node.id for node in targets if isinstance(node, gast.Name)}
        names |= reads_and_writes(nested.generators[0].iter)[0]
    return names


def is_always_true(test: gast.expr) -> bool:
    return isinstance(test, gast.Constant) and bool(test.value)


class _Liveness:
    def __init__(self) -> None:
        self.flows: dict[gast.AST, Flow] = {}
        self._effects: dict[gast.AST, tuple[Names, Names]] = {}
        self._reads: dict[gast.AST, Names] = {}
        self._is_final = True

    def suite(self, statements: list[gast.stmt], live: Names, targets: Targets) -> Names:
        for statement in reversed(statements):
            after = live
            live = self._statement(statement, after, targets) | targets.on_raise
            self.flows[statement] = Flow(live, after, targets)
        return live

    def _step(self, node: gast.AST | None, live: Names) -> Names:
        if node is None:
            return live
        if node not in self._effects:
            self._effects[node] = reads_and_writes(node)
        reads, writes = self._effects[node]
        return reads | (live - writes)

    def _statement(self, node: gast.stmt, live: Names, targets: Targets) -> Names:
        match node:
            case gast.Return():
                return self._step(node.value, targets.on_return)
            case gast.Break():
                return targets.on_break
            case gast.Continue():
                return targets.on_continue
            case gast.Raise():
                return self._step(node, targets.on_raise)
            case gast.If():
                arms = self.suite(node.body, live, targets) | self.suite(node.orelse, live, targets)
                return self._step(node.test, arms)
            case gast.While() | gast.For() | gast.AsyncFor():
                return self._loop(node, live, targets)
            case gast.With() | gast.AsyncWith():
                live = self.suite(node.body, live, targets)
                for item in reversed(node.items):
                    live = self._step(item, live)
                return live
            case gast.Try() | gast.TryStar():
                return self._try(node, live, targets)
            case gast.Match():
                return self._match(node, live, targets)
        return self._step(node, live)

    def _loop(self, node: gast.stmt, live: Names, targets: Targets) -> Names:
        is_while = isinstance(node, gast.While)
        on_exit = self.suite(node.orelse, live, targets)
        if is_while and is_always_true(node.test):
            on_exit = NOTHING

        def head_given(head: Names) -> Names:
            body = self.suite(node.body, head, replace(targets, on_break=live, on_continue=head))
            if is_while:
                return self._step(node.test, body | on_exit)
            return self._step(node.target, body) | on_exit

        # The back edge adds nothing to the head, so one pass finds it. Only the statements
        # inside need a second pass; skipping that in first passes avoids doubling per level.
        is_final, self._is_final = self._is_final, False
        head = head_given(NOTHING)
        self._is_final = is_final
        if is_final:
            head_given(head)
        return head if is_while else self._step(node.iter, head)

    def _try(self, node: gast.stmt, live: Names, targets: Targets) -> Names:
        if node.finalbody:
            onward = live.union(*vars(targets).values())
            reads = self._reads_of(node.finalbody)
            if jumps(node.finalbody):  # It may go on at any target, whatever was leaving.
                reads |= targets.on_break | targets.on_continue | targets.on_return
            self.suite(node.finalbody, onward, targets)
            live, targets = live | reads, targets.through(reads)
        on_raise = targets.on_raise
        for handler in node.handlers:
            handled = self._step(handler.name, self.suite(handler.body, live, targets))
            on_raise |= self._step(handler.type, handled)
        live = self.suite(node.orelse, live, targets)
        return self.suite(node.body, live, replace(targets, on_raise=on_raise))

    def _reads_of(self, statements: list[gast.stmt]) -> Names:
        if statements[0] not in self._reads:
            self._reads[statements[0]] = self.suite(statements, NOTHING, Targets())
        return self._reads[statements[0]]

    def _match(self, node: gast.Match, live: Names, targets: Targets) -> Names:
        last = node.cases[-1]
        is_total = last.guard is None and isinstance(last.pattern, gast.MatchAs)
        later = NOTHING if is_total and last.pattern.pattern is None else live
        for case in reversed(node.cases):
            taken = self._step(case.guard, self.suite(case.body, live, targets))
            later = later | self._step(case.pattern, taken)
            self.flows[case] = Flow(later, live, targets)
        return self._step(node.subject, later)
