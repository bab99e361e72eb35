"""Which names each function, lambda, class and comprehension binds, and who shares them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import gast

from converter.pyct.walking import COMPREHENSIONS, ENTITIES, FUNCTIONS, children, walk

#: Calls that can see every local variable.
INTROSPECTION = frozenset({"locals", "vars", "dir", "eval", "exec"})


@dataclass(eq=False)
class Scope:
    node: gast.AST | None  # None: it only supplies names, as a closure or type parameters do.
    parent: Scope | None
    class_name: str | None
    bound: set[str] = field(default_factory=set)
    read: set[str] = field(default_factory=set)
    deleted: set[str] = field(default_factory=set)
    globals: set[str] = field(default_factory=set)
    nonlocals: set[str] = field(default_factory=set)
    #: Variables that code running at another time, in another frame, may read or write.
    shared: set[str] = field(default_factory=set)
    #: Names bound inside an expression or a pattern, where a binding may be skipped.
    loosely_bound: set[str] = field(default_factory=set)
    introspects: bool = False
    yields: bool = False

    @property
    def is_class(self) -> bool:
        return isinstance(self.node, gast.ClassDef)

    @property
    def function(self) -> Scope:
        """This scope, or for a comprehension the one that holds it."""
        scope = self
        while isinstance(scope.node, COMPREHENSIONS) and scope.parent:
            scope = scope.parent
        return scope

    @property
    def free(self) -> set[str]:
        """The variables of outer functions that it, or a function inside it, uses."""
        return {name for name in self.shared if self.owner_of(name) is not self}

    def owner_of(self, name: str) -> Scope | None:
        """The scope whose variable `name` means here; None for a global or a builtin."""
        scope: Scope | None = self
        while scope is not None:
            if scope.is_class and scope is not self:
                if name == "__class__":
                    return scope
            elif name in scope.globals:
                return None
            elif name in scope.bound and name not in scope.nonlocals:
                return scope
            scope = scope.parent
        return None


def names_bound_by(node: gast.AST) -> list[str]:
    """The names that `node` binds without a Name node."""
    if isinstance(node, (*FUNCTIONS, gast.ClassDef)):
        return [node.name]
    if isinstance(node, gast.alias):
        return [node.asname or node.name.partition(".")[0]]
    if isinstance(node, gast.MatchAs | gast.MatchStar):
        return [node.name] if node.name else []
    if isinstance(node, gast.MatchMapping):
        return [node.rest] if node.rest else []
    return []


def written_in(nodes: Iterable[gast.AST]) -> set[str]:
    """Every name that `nodes` bind or delete, at any depth."""
    names: set[str] = set()
    for node in walk(nodes):
        is_target = type(node) is gast.Name and type(node.ctx) is not gast.Load
        names.update([node.id] if is_target else names_bound_by(node))
    return names


def parameters(arguments: gast.arguments) -> list[gast.Name]:
    every = [*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs]
    return [name for name in (*every, arguments.kwarg) if name is not None]


def analyse(
    function: gast.AST, freevars: Iterable[str] = (), class_name: str | None = None
) -> dict[gast.AST, Scope]:
    """The scope of `function` and of everything nested in it, by node."""
    analysis = _Analysis()
    analysis.enter(function, Scope(None, None, class_name, bound=set(freevars)))
    for scope in analysis.scopes.values():
        for name in scope.read | scope.nonlocals:
            _share(name, scope)
    return analysis.scopes


def _share(name: str, user: Scope) -> None:
    owner = user.owner_of(name)
    if owner is None or owner is user or name == "__class__":
        return
    scope: Scope | None = user
    crossed = False
    while scope is not None:
        # A list, set or dict comprehension is over before its function goes on.
        if not isinstance(scope.node, gast.ListComp | gast.SetComp | gast.DictComp):
            crossed = crossed or scope is not owner
            if crossed:
                scope.shared.add(name)
        scope = None if scope is owner else scope.parent


class _Analysis:
    def __init__(self) -> None:
        self.scopes: dict[gast.AST, Scope] = {}

    def enter(self, node: gast.AST, outer: Scope) -> None:
        if type_parameters := getattr(node, "type_params", None):
            outer = Scope(None, outer, outer.class_name, bound={p.name for p in type_parameters})
        class_name = node.name if isinstance(node, gast.ClassDef) else outer.class_name
        scope = self.scopes[node] = Scope(node, outer, class_name)
        if isinstance(node, COMPREHENSIONS):
            first, *others = node.generators
            results = [child for child in children(node) if child not in node.generators]
            self.scan([first.target, *first.ifs, *others, *results], scope)
            return
        if not isinstance(node, gast.ClassDef):
            scope.bound.update(name.id for name in parameters(node.args))
        self.scan(list(node.body) if type(node.body) is list else [node.body], scope)

    def scan(self, pending: list[gast.AST], scope: Scope) -> None:
        while pending:
            node = pending.pop()
            kind = type(node)
            if kind is gast.Name:
                (scope.read if type(node.ctx) is gast.Load else scope.bound).add(node.id)
            elif kind in _NESTED:
                scope.bound.update(names_bound_by(node))
                pending += _evaluated_outside(node)
                self.enter(node, scope)
            elif kind is gast.NamedExpr:
                scope.function.bound.add(node.target.id)
                scope.function.loosely_bound.add(node.target.id)
                scope.read.add(node.target.id)
                pending.append(node.value)
            elif kind is not gast.Constant:
                if kind in _NOTABLE:
                    _note(node, scope)
                pending += children(node)


_NESTED = frozenset({*ENTITIES, *COMPREHENSIONS})
_NOTABLE = frozenset({
    gast.Global, gast.Nonlocal, gast.Call, gast.Yield,
    gast.Delete, gast.ExceptHandler, gast.YieldFrom, gast.alias, gast.MatchAs,
    gast.MatchStar, gast.MatchMapping,
})  # fmt: skip


def _evaluated_outside(node: gast.AST) -> list[gast.AST]:
    if isinstance(node, COMPREHENSIONS):
        return [node.generators[0].iter]
    if isinstance(node, gast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords]
    defaults = [*node.args.defaults, *filter(None, node.args.kw_defaults)]
    return [*getattr(node, "decorator_list", ()), *defaults]


def _note(node: gast.AST, scope: Scope) -> None:
    kind = type(node)
    if kind is gast.Call:
        if type(node.func) is gast.Name and node.func.id in INTROSPECTION:
            scope.function.introspects |= node.func.id in ("eval", "exec") or not node.args
    elif kind is gast.Delete or kind is gast.ExceptHandler:
        targets = node.targets if kind is gast.Delete else filter(None, [node.name])
        scope.deleted.update(name.id for name in walk(targets) if type(name) is gast.Name)
    elif kind is gast.Global:
        scope.globals.update(node.names)
    elif kind is gast.Nonlocal:
        scope.nonlocals.update(node.names)
    elif kind is gast.Yield or kind is gast.YieldFrom:
        scope.yields = True
    else:
        scope.bound.update(names_bound_by(node))
        if kind is not gast.alias:
            scope.loosely_bound.update(names_bound_by(node))
