"""Prints paths and guards as straight-line Python, which returns None where a guard fails."""

from __future__ import annotations

import builtins
import weakref
from collections.abc import Callable, Container, Hashable
from typing import Any

from converter.guards.paths import Guard, Node, Via
from converter.guards.source import Source
from converter.state.places import Owner
from converter.tracing.components import split

#: An int that is an input has 64 bits.
WIDEST = 2**63
#: What a path raises if it leads nowhere.
MISSES = "(LookupError, AttributeError, ValueError, TypeError)"


def variable_of(node: Node) -> str:
    return f"v{node.index}"


class PythonPrinter:
    most_atoms = 8

    def __init__(self) -> None:
        self.source = Source()
        self._distinct: list[str] = []

    def path(self, node: Node) -> None:
        self.source.lines.append(f"{variable_of(node)} = {_expression(node, self.source)}")

    def guard(self, node: Node, guard: Guard, expected: Any) -> None:
        if guard is Guard.DISTINCT:
            self._distinct.append(variable_of(node))
        elif node.path.via is not Via.CONSTANT or guard not in (Guard.CLASS, Guard.CODE):
            self.require(_condition(node, guard, expected, self.source))

    def hold(self, node: Node, owner: Owner) -> Container[Hashable]:
        return ()

    def require(self, condition: str) -> None:
        self.source.lines.append(f"if not ({condition}): return None")

    def lines(self) -> list[str]:
        if len(self._distinct) < 2:
            return list(self.source.lines)
        ids = ", ".join(f"id({name})" for name in self._distinct)
        return [*self.source.lines, f"if len({{{ids}}}) != {len(self._distinct)}: return None"]


def _expression(node: Node, source: Source) -> str:
    (via, key, within), constant = node.path, source.constant
    parent = variable_of(node.parent) if node.parent else ""
    match via:
        case Via.GIVEN:
            return str(key)
        case Via.CONSTANT:
            return constant(node.value)
        case Via.FETCHED:
            return f"{constant(key)}({', '.join(map(constant, within))})"
        case Via.GLOBAL | Via.MEMBER:
            return f"{constant(within if via is Via.GLOBAL else vars(within))}[{constant(key)}]"
        case Via.ATTRIBUTE:
            return f"{parent}.{key}"
        case Via.FIELD:
            return f"{parent}.__dict__[{constant(key)}]"
        case Via.SLOT:
            return f"{constant(within.__get__)}({parent})"
        case Via.ELEMENT:
            return f"{parent}_items[{key}]"
        case Via.ITEM:
            key = constant(key) if type(key) is str else f"{parent}_items[{within}]"
            is_dict = node.parent and type(node.parent.value) is dict
            return f"{parent}[{key}]" if is_dict else f"dict.__getitem__({parent}, {key})"
        case Via.CELL:
            return f"{parent}.__closure__[{key}]"
        case Via.CONTENTS:
            return f"{parent}.cell_contents"
        case Via.COMPUTED:
            return f"{constant(key)}({parent})"


def predicate(node: Node, guard: Guard, expected: object) -> Callable[[object], bool]:
    """One guard, as a function of the node's value."""
    source = Source()
    body = f"try: return bool({_condition(node, guard, expected, source)})"
    return source.function(variable_of(node), [body, f"except {MISSES}: return False"])


def _condition(node: Node, guard: Guard, expected: Any, source: Source) -> str:
    """An expression on the node's variable. A length also names the items, for the children."""
    name, value, constant = variable_of(node), node.value, source.constant
    match guard:
        case Guard.IDENTITY:
            is_weak = type(value).__weakrefoffset__ != 0
            same = f"{constant(weakref.ref(value))}() is not None" if is_weak else constant(value)
            return f"{name} is {same}"
        case Guard.ALIAS:
            return f"{name} is {variable_of(expected)}"
        case Guard.LENGTH:
            return f"len({name}_items := tuple({name})) == {expected}"
        case Guard.KEYS:
            return f"tuple({name}) == {constant(expected)}" if expected else f"not len({name})"
        case Guard.FIELDS:
            return f"tuple({name}.__dict__) == {constant(expected)}"
        case Guard.PREDICATE:
            return f"{constant(expected)}({name})"
        case Guard.NO_GLOBAL:
            namespace, key, builtin = map(constant, expected)
            is_same = f" and {constant(vars(builtins))}[{key}] is {builtin}" if expected[2] else ""
            return f"{key} not in {namespace}{is_same}"
        case Guard.NO_NEW_MEMBER:
            known = {*vars(expected), "__slotnames__"}  # `copy` and `pickle` leave this note.
            has_bases = f"{constant(expected)}.__mro__ is {constant(expected.__mro__)}"
            return f"{has_bases} and {constant(known.issuperset)}({constant(vars(expected))})"
    has_class = f"type({name}) is {constant(type(value))}"
    if guard is Guard.CODE:
        code, namespace = constant(value.__code__), constant(value.__globals__)
        return f"{has_class} and {name}.__code__ is {code} and {name}.__globals__ is {namespace}"
    if guard is Guard.INPUT and type(value) is int:
        return f"{has_class} and {-WIDEST} <= {name} < {WIDEST}"
    if guard is not Guard.VALUE:
        return has_class
    if type(value) in (int, str, bytes) or type(value) is float and abs(value) > 0:
        return f"{has_class} and {name} == {constant(value)}"
    equal = f"{constant(split)}({name}, None) == {constant(split(value, None))}"
    return f"{name} is {constant(value)} or {has_class} and {equal}"
