"""The plain form, which runs while nothing is being traced."""

from __future__ import annotations

import copy
from typing import Any

import gast

from converter.pyct import scopes
from converter.pyct.walking import COMPREHENSIONS, walk
from converter.transformers.analysis.sites import Sites
from converter.transformers.base import place, read_of, without_line_numbers
from converter.transformers.calls import CallTransformer
from converter.transformers.forms.context import Context
from converter.transformers.hand_over import suspends
from converter.transformers.items import ItemTransformer

#: Values of these types, and these builtins, are used in a loop with no call to the runtime.
PLAIN_TYPES = frozenset({list, tuple, dict, str, bytes, set})
INLINE_BUILTINS = frozenset(
    "abs all any bool divmod enumerate float int isinstance len list max min ord range reversed "
    "round sorted str sum tuple zip".split()
)
_PLAIN_METHODS = frozenset(name for kind in PLAIN_TYPES for name in vars(kind) if name[0] != "_")
_MOST_NODES_TO_REPEAT = 12
#: Looking further for assignments would make a function of many loops take quadratic time.
_STATEMENTS_TO_SEARCH = 40


class PlainTransformer(CallTransformer, ItemTransformer):
    """Keeps the user's code, but for calls and items.

    Callees must be converted, and eager JAX and TensorFlow arrays need help with item writes and
    with the views that those must reach. In a loop, inline tests spare ordinary values the calls:

        plain_xs__ = ag__.type(xs) in ag__.plain
        for i in ...: (xs if plain_xs__ else ag__.items(xs))[i]
    """

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self.sites = Sites(ctx.namer)
        #: The function whose loop is being visited.
        self._looping: scopes.Scope | None = None
        #: For its outermost loop: the variables that it leaves alone, and each one's flag.
        self._steady: set[str] = set()
        self._flags: dict[str, str] = {}

    @property
    def _is_in_loop(self) -> bool:
        return self.scope is self._looping or isinstance(self.scope.node, COMPREHENSIONS)

    def visit(self, node: gast.AST) -> Any:
        if suspends(node, self.scopes):
            return node  # It gives way to its staging form.
        if type(node) not in (gast.For, gast.While) or self._is_in_loop or self.scope.is_class:
            return super().visit(node)
        outer = self._steady, self._flags, self._looping
        self._steady, self._flags, self._looping = self._left_alone(node), {}, self.scope
        loop, flags = super().visit(node), self._flags
        self._steady, self._flags, self._looping = outer
        template = "flag = ag__.type(x) in ag__.plain"
        tests = [self.code(template, flag=flag, x=name)[0] for name, flag in flags.items()]
        return [*without_line_numbers(tests), loop]

    def visit_For(self, node: gast.For) -> gast.For:
        self.generic_visit(node)
        node.iter = place(self.operation("elements", node.iter), node.iter)
        return node

    def iterable(self, node: gast.expr, target: gast.expr) -> gast.expr:
        return place(self.operation("elements", self.visit(node)), node)

    def visit_Attribute(self, node: gast.Attribute) -> gast.expr:
        self.generic_visit(node)
        if node.attr in ("T", "mT") and type(node.ctx) is gast.Load:  # NumPy gives a view.
            node.value = self.operation("transposable", node.value)
        return node

    def items_of(self, container: gast.expr) -> gast.expr:
        if not self._is_in_loop or type(container) is not gast.Name:
            return super().items_of(container)
        name, guard = container.id, "x if is_plain else ag__.items(x)"
        return place(self.expression(guard, x=name, is_plain=self._is_plain(name)), container)

    def guarded_call(self, node: gast.Call) -> gast.expr:
        callee = node.func
        if self._is_in_loop and type(callee) is gast.Name and callee.id in INLINE_BUILTINS:
            guard = self.expression("f if f is ag__.builtins.f else ag__.call(f)", f=callee.id)
            node.func = place(guard, node)
            return node
        if self._is_in_loop and _may_be_plain_method(node):
            direct = copy.copy(node)
            return gast.IfExp(self._is_plain(callee.value.id), direct, super().guarded_call(node))
        return super().guarded_call(node)

    def _is_plain(self, name: str) -> gast.expr:
        if name not in self._steady or self.scope is not self._looping:
            return self.expression("ag__.type(x) in ag__.plain", x=name)
        if name not in self._flags:
            self._flags[name] = self.sites.temporary(f"plain_{name.strip('_')}__")
        return read_of(self._flags[name])

    def _left_alone(self, loop: gast.stmt) -> set[str]:
        """The variables that are sure to be bound before `loop`, and that it does not rebind."""
        scope = self.scope
        assert scope.node is not None
        bound = {name.id for name in scopes.parameters(scope.node.args)}
        start = self.sites.bodies[scope][:_STATEMENTS_TO_SEARCH]
        for statement in start[: start.index(loop)] if loop in start else ():
            for target in statement.targets if type(statement) is gast.Assign else ():
                names = getattr(target, "elts", [target])
                bound.update(name.id for name in names if type(name) is gast.Name)
        return bound - scopes.written_in([loop]) - scope.deleted - scope.shared - scope.globals


def _may_be_plain_method(call: gast.Call) -> bool:
    method = call.func
    if type(method) is not gast.Attribute or type(method.value) is not gast.Name:
        return False
    if method.attr not in _PLAIN_METHODS:
        return False
    sizes = zip(walk([*call.args, *call.keywords]), range(_MOST_NODES_TO_REPEAT + 1), strict=False)
    return len(list(sizes)) <= _MOST_NODES_TO_REPEAT
