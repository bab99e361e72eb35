"""Tests in generated code that spare ordinary values a call to the runtime."""

from __future__ import annotations

from typing import Any

import gast

from converter.pyct import scopes
from converter.pyct.walking import walk
from converter.transformers.base import unseen
from converter.transformers.context import Context
from converter.transformers.lowering import Lowering

PLAIN_TYPES = frozenset({list, tuple, dict, str, bytes, set})
_FIRST_FEW = 40


class InlineTests(Lowering):
    """Asks whether a variable holds a plain container once for a whole loop, where that is sound:

    plain_xs__ = ag__.type(xs) in ag__.plain
    for i in ...: (xs if plain_xs__ else ag__.items(xs))[i]
    """

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        #: For the outermost loop: the variables that it leaves alone, and each one's flag.
        self._steady: set[str] = set()
        self._flags: dict[str, str] = {}
        self._function: scopes.Scope | None = None

    def is_plain(self, name: str) -> gast.expr:
        if name not in self._steady or self.scope is not self._function:
            return self.expression("ag__.type(x) in ag__.plain", x=name)
        if name not in self._flags:
            self._flags[name] = self.sites.temporary(f"plain_{name.strip('_')}__")
        return self.name(self._flags[name])

    def visit(self, node: gast.AST) -> Any:
        if type(node) not in (gast.For, gast.While) or self.is_hot or self.scope.is_class:
            return super().visit(node)
        outer = self._steady, self._flags, self._function
        self._steady, self._flags, self._function = self._left_alone(node), {}, self.scope
        loop, flags = super().visit(node), self._flags
        self._steady, self._flags, self._function = outer
        template = "flag = ag__.type(x) in ag__.plain"
        tests = [self.code(template, flag=flag, x=name)[0] for name, flag in flags.items()]
        return [*unseen(tests), loop]

    def _left_alone(self, loop: gast.stmt) -> set[str]:
        """The variables that are sure to be bound before `loop`, and that it does not rebind."""
        scope = self.scope
        assert scope.node is not None
        bound = {name.id for name in scopes.parameters(scope.node.args)}
        # Only the start, or a function of many loops would take quadratic time.
        start = self.sites.bodies[scope][:_FIRST_FEW]
        for statement in start[: start.index(loop)] if loop in start else ():
            for target in statement.targets if type(statement) is gast.Assign else ():
                bound.update(
                    name.id for name in getattr(target, "elts", [target]) if type(name) is gast.Name
                )
        for node in walk([loop]):
            is_stored = type(node) is gast.Name and type(node.ctx) is not gast.Load
            bound.difference_update([node.id] if is_stored else scopes.names_bound_by(node))
        return bound - scope.deleted - scope.shared - scope.globals


def is_inline_test(test: gast.expr, ctx: Context) -> bool:
    """Whether `test` is one of ours. These are all false while tracing."""
    if type(test) is gast.Name:
        return test.id in ctx.sites.scratch and test.id.startswith("plain_")
    match test:
        case gast.Compare(comparators=[gast.Attribute(value=gast.Attribute(value=root) | root)]):
            return type(root) is gast.Name and root.id == ctx.runtime
    return False
