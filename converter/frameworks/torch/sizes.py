"""Sizes that are symbolic, or that differ between paths or iterations."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import sympy
import torch

from converter.frameworks.torch import internals, values

Int: TypeAlias = int | torch.SymInt


class Size:
    """A symbolic size in an `ArrayType`. Comparing two asks nothing of the tracer."""

    def __init__(self, size: torch.SymInt) -> None:
        self.size = size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return str(self.size)


@dataclass(frozen=True)
class Varying:
    """A size in an `ArrayType` that is known only when the program runs.

    In one loop, the sizes of one `group` are equal.
    """

    group: int
    lowest: int


@dataclass(frozen=True)
class Growing:
    """A size that is `start + step * k` after k iterations of a loop."""

    start: int | Size
    step: int


def described(size: Int) -> int | Size:
    return (
        Size(size) if isinstance(size, torch.SymInt) and internals.has_symbols(size) else int(size)
    )


def first_size(size: Int | Size | Varying | Growing) -> Int:
    """A size that the description allows."""
    if isinstance(size, Growing):
        return first_size(size.start)
    if isinstance(size, Varying):
        return size.lowest
    return size.size if isinstance(size, Size) else size


def is_loose(shape: Iterable[object] | None) -> bool:
    return any(isinstance(size, Varying | Growing) for size in shape or ())


def expression(size: Int) -> sympy.Expr:
    """With all that has been learnt about its symbols."""
    return sympy.Integer(size) if isinstance(size, int) else internals.simplified(size)


def difference(first: Int, second: Int) -> int | None:
    gap = sympy.expand(expression(first) - expression(second))
    return int(gap) if gap.is_Integer else None


def same_shape(first: Sequence[Int], second: Sequence[Int]) -> bool:
    return list(map(expression, first)) == list(map(expression, second))


def depends_on_data(*sizes: Int) -> bool:
    return any(internals.has_symbols(n) and not internals.has_hint(n) for n in sizes)


def any_depends_on_data(nest: object) -> bool:
    """Of the symbolic numbers in it, and its tensors' sizes."""
    shapes = (x.shape if isinstance(x, torch.Tensor) else [x] for x in values.leaves(nest))
    return any(depends_on_data(*shape) for shape in shapes)


def is_clamped(size: Int) -> bool:
    return any(
        term.func.__name__ in ("Min", "Max") for term in sympy.preorder_traversal(expression(size))
    )


def bounds(size: Int) -> tuple[float, float]:
    return internals.bounds(expression(size), size)


def highest(size: Int) -> int | None:
    return None if math.isinf(most := bounds(size)[1]) else int(most)


def lowest(size: Int) -> int:
    return int(max(0, bounds(size)[0]))


def symbols_in(leaves: Iterable[object]) -> dict[sympy.Symbol, torch.SymInt]:
    """The symbols in these numbers and tensors' sizes, each with a number that has it."""
    numbers = values.leaves([x.shape if isinstance(x, torch.Tensor) else x for x in leaves])
    return {symbol: n for n in numbers for symbol in internals.expression_of(n).free_symbols}


_counts: weakref.WeakKeyDictionary[object, set[sympy.Expr]] = weakref.WeakKeyDictionary()


def note_count(count: torch.SymInt) -> None:
    """`count` stands for the iterations that a loop has made."""
    _counts.setdefault(internals.shapes_of(count), set()).add(expression(count))


def is_count(symbol: sympy.Symbol, beside: Int) -> bool:
    return symbol in _counts.get(internals.shapes_of(beside), ())


# How large a size can be, in terms of the sizes that it came from. PyTorch keeps constants only.

_ceilings: weakref.WeakKeyDictionary[object, dict[sympy.Expr, Sequence[sympy.Expr]]]
_ceilings = weakref.WeakKeyDictionary()
_MOST_CEILINGS = 16


def note_ceilings(size: torch.SymInt, found: Sequence[sympy.Expr]) -> None:
    """`size` is at most the largest of `found`."""
    _ceilings.setdefault(internals.shapes_of(size), {})[expression(size)] = found


def ceilings(size: Int, without: Collection[sympy.Symbol]) -> list[sympy.Expr]:
    """Estimates, the largest of which is at least `size`. They avoid `without` where they can."""
    if isinstance(size, int):
        return [sympy.Integer(size)]
    known = _ceilings.get(internals.shapes_of(size), {})

    def expanded(term: sympy.Expr) -> list[sympy.Expr]:
        if term.func.__name__ == "Max":  # PyTorch has its own class beside SymPy's.
            return [ceiling for side in term.args for ceiling in expanded(side)]
        inner = sorted((s for s in term.free_symbols if s in without and s in known), key=str)
        choices = [[c for ceiling in known[s] for c in expanded(ceiling)] for s in inner]
        if math.prod(map(len, choices)) > _MOST_CEILINGS:
            return [term]
        picks = (dict(zip(inner, pick, strict=True)) for pick in itertools.product(*choices))
        return list(dict.fromkeys(map(term.xreplace, picks)))

    return expanded(expression(size))
