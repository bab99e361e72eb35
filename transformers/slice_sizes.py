"""The size of a slice such as `i : i + 3`, where the source shows it."""

from __future__ import annotations

import ast
from collections import Counter

import gast

from converter.pyct.trees import to_ast

#: The coefficient of each product of factors.
_Polynomial = Counter[tuple[str, ...]]


def sizes_in(index: gast.expr) -> tuple[str | None, ...]:
    """Source text for the size of each part of a subscript, or () if no size is known."""
    sizes = tuple(map(_size, index.elts if type(index) is gast.Tuple else [index]))
    return sizes if any(sizes) else ()


def _size(part: gast.expr) -> str | None:
    if type(part) is not gast.Slice or part.step or not (part.lower and part.upper):
        return None
    lower, upper = _expand(part.lower), _expand(part.upper)
    if lower is None or upper is None or not any(lower.keys() & upper.keys()):
        return None
    upper.subtract(lower)
    return " + ".join(" * ".join([str(c), *factors]) for factors, c in upper.items() if c) or "0"


def _expand(node: gast.expr) -> _Polynomial | None:
    match node:
        case gast.Constant(value=int(value)):
            return Counter({(): value})
        case gast.BinOp(op=gast.Add() | gast.Sub() | gast.Mult() as op):
            left, right = _expand(node.left), _expand(node.right)
            if left is None or right is None:
                return None
            if type(op) is not gast.Mult:
                (left.update if type(op) is gast.Add else left.subtract)(right)
                return left
            product: _Polynomial = Counter()
            for first, a in left.items():
                for second, b in right.items():
                    product[tuple(sorted(first + second))] += a * b
            return product
    return Counter({(f"({ast.unparse(to_ast(node))})",): 1}) if _is_a_read(node) else None


def _is_a_read(node: gast.expr) -> bool:
    """Whether evaluating `node` again gives the same value."""
    match node:
        case gast.Attribute(value=inner) | gast.Call(func=gast.Name(id="len"), args=[inner]):
            return _is_a_read(inner)
        case gast.Subscript(value=left, slice=right) | gast.BinOp(left=left, right=right):
            return _is_a_read(left) and _is_a_read(right)
    return type(node) in (gast.Name, gast.Constant)
