"""Finds the arithmetic whose result goes only to `%` or `&`, where a staged int may wrap."""

from __future__ import annotations

import collections

import gast

#: The low bits of their results depend only on the low bits of both operands, or of the left one.
_OF_BOTH = (gast.Add, gast.Sub, gast.Mult, gast.BitAnd, gast.BitOr, gast.BitXor)
_OF_LEFT = (gast.LShift, gast.Pow)


def reduced_in(function: gast.AST) -> set[gast.AST]:
    """Expressions, and the augmented assignments whose new value is such a result."""
    nodes = list(gast.walk(function))
    found: set[gast.AST] = set()
    for node in nodes:
        if type(node) in (gast.BinOp, gast.AugAssign) and type(node.op) in (gast.Mod, gast.BitAnd):
            for operand in _operands(node)[: 1 if type(node.op) is gast.Mod else 2]:
                _mark(operand, found)
    if not found:
        return found
    reads = collections.Counter(read.id for read in _reads(function))
    shared = {name for node in nodes for name in getattr(node, "names", ()) if type(name) is str}
    for node in _feeding_masks(function, nodes, shared):
        _mark(node, found)
    for node in nodes:
        for field in "body", "orelse", "finalbody":
            suite = suite if type(suite := getattr(node, field, None)) is list else []
            for statement, following in zip(suite[-2::-1], suite[::-1], strict=False):
                name = _assigned(statement)
                if name and name not in shared and _reduces(following, name, found, reads[name]):
                    _mark(
                        statement if type(statement) is gast.AugAssign else statement.value, found
                    )
    return found


def _feeding_masks(function: gast.AST, nodes: list[gast.AST], shared: set[str]) -> list[gast.AST]:
    """What is assigned to the variables of which only low bits are ever read."""
    masked = [part for node in nodes for part in _masked_by_constant(node)]
    values = collections.defaultdict(list)
    for node in nodes:
        if name := _assigned(node):
            if type(node) is gast.Assign or type(node.op) in _OF_BOTH + _OF_LEFT:
                values[name].append(node if type(node) is gast.AugAssign else node.value)
    names, reads = values.keys() - shared if masked else set(), _reads(function)
    while names:
        low: set[gast.AST] = set()
        for node in masked + (feeding := [value for name in names for value in values[name]]):
            _mark(node, low)
        # One that nothing reads may be seen in another way, such as by `locals()`.
        kept = {read.id for read in reads} - {read.id for read in reads if read not in low}
        if kept >= names:
            return feeding
        names &= kept
    return []


def _masked_by_constant(node: gast.AST) -> list[gast.AST]:
    if type(node) is gast.BinOp and type(mask := getattr(node.right, "value", None)) is int:
        if type(node.op) is gast.BitAnd or type(node.op) is gast.Mod and mask.bit_count() == 1:
            return [node.left]
    return []


def _operands(node: gast.AST) -> tuple[gast.AST, gast.AST]:
    return (node.left, node.right) if type(node) is gast.BinOp else (node.target, node.value)


def _mark(node: gast.AST, found: set[gast.AST]) -> None:
    pending = [node]
    while pending:
        found.add(node := pending.pop())
        if type(node) in (gast.BinOp, gast.AugAssign) and type(node.op) in _OF_BOTH + _OF_LEFT:
            pending += _operands(node)[: 1 if type(node.op) in _OF_LEFT else 2]
        elif type(node) is gast.UnaryOp and type(node.op) in (gast.USub, gast.Invert):
            pending.append(node.operand)


def _reads(tree: gast.AST) -> list[gast.Name]:
    nodes = list(gast.walk(tree))
    updated = [node.target for node in nodes if type(node) is gast.AugAssign]
    loaded = [node for node in nodes if type(getattr(node, "ctx", None)) is gast.Load]
    return [node for node in (*updated, *loaded) if type(node) is gast.Name]


def _assigned(statement: gast.AST) -> str | None:
    targets = statement.targets if type(statement) is gast.Assign else []
    targets = [statement.target] if type(statement) is gast.AugAssign else targets
    return targets[0].id if len(targets) == 1 and type(targets[0]) is gast.Name else None


def _reduces(statement: gast.AST, name: str, found: set[gast.AST], all_reads: int) -> bool:
    """Whether it reads the variable only to reduce it, and nothing else can read that value."""
    if type(statement) not in (gast.Assign, gast.AugAssign, gast.Return):
        return False
    reads = [read for read in _reads(statement) if read.id == name]
    is_last = _assigned(statement) == name or type(statement) is gast.Return
    has_branches = any(type(node) in (gast.IfExp, gast.BoolOp) for node in gast.walk(statement))
    return (
        bool(reads)
        and found.issuperset(reads)
        and not has_branches
        and (is_last or len(reads) == all_reads)
    )
