"""Sums of products of integers that are not negative, and the ranges that they can take."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

_serials = itertools.count()


class Atom:
    """One of a call's sizes, or the quotient of two polynomials of older atoms."""

    def __init__(self, example: int, low: int, high: int, parts: Division | None = None) -> None:
        self.serial, self.example, self.low, self.high = next(_serials), example, low, high
        self.parts = parts
        #: What a guard has shown it to equal.
        self.replacement: Polynomial | None = None
        #: For a quotient: it is spelt as it is, even if its parts' atoms are replaced.
        self.is_kept = False

    def __lt__(self, other: Atom) -> bool:
        return self.serial < other.serial


#: Oldest atom first. The constant term has the empty one.
Monomial = tuple[Atom, ...]
#: Each monomial with its factor, which is not 0. The leading term comes last.
Polynomial = tuple[tuple[Monomial, int], ...]
Division = tuple[Polynomial, Polynomial]


def constant(number: int) -> Polynomial:
    return (((), number),) if number else ()


def of_atom(atom: Atom) -> Polynomial:
    return (((atom,), 1),)


def as_int(polynomial: Polynomial) -> int | None:
    if not polynomial:
        return 0
    return None if polynomial[-1][0] else polynomial[0][1]


def summed(terms: Iterable[tuple[Monomial, int]]) -> Polynomial:
    factors: dict[Monomial, int] = {}
    for monomial, factor in terms:
        factors[monomial] = factors.get(monomial, 0) + factor
    kept = [term for term in factors.items() if term[1]]
    return tuple(sorted(kept, key=lambda term: (len(term[0]), term[0])))


def scaled(polynomial: Polynomial, by: int) -> Polynomial:
    return tuple([(monomial, factor * by) for monomial, factor in polynomial]) if by else ()


def difference(first: Polynomial, second: Polynomial) -> Polynomial:
    return summed(first + scaled(second, -1))


def product(first: Polynomial, second: Polynomial) -> Polynomial:
    return summed((tuple(sorted(a + b)), x * y) for a, x in first for b, y in second)


def long_division(dividend: Polynomial, divisor: Polynomial) -> Division:
    """The quotient, and a remainder of which the divisor's leading term divides no term."""
    (leading, unit), quotient, rest = divisor[-1], constant(0), constant(0)
    while dividend:
        monomial, factor = dividend[-1]
        others = _without(monomial, leading)
        if others is None or not factor // unit:
            dividend, rest = dividend[:-1], (dividend[-1], *rest)
        else:
            step = ((others, factor // unit),)
            quotient, dividend = (
                summed(quotient + step),
                difference(dividend, product(step, divisor)),
            )
    return quotient, rest


def _without(monomial: Monomial, atoms: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in atoms:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def substituted(polynomial: Polynomial, value_of: Callable[[Atom], Polynomial]) -> Polynomial:
    terms: Polynomial = ()
    for monomial, factor in polynomial:
        term = constant(factor)
        for atom in monomial:
            term = product(term, value_of(atom))
        terms += term
    return summed(terms)


def atoms_in(polynomial: Polynomial) -> set[Atom]:
    """At any depth."""
    atoms = {atom for monomial, _ in polynomial for atom in monomial}
    return atoms.union(*(atoms_in(part) for atom in atoms for part in atom.parts or ()))


def example_of(polynomial: Polynomial) -> int:
    return sum(factor * math.prod(x.example for x in monomial) for monomial, factor in polynomial)


def evaluated(polynomial: Polynomial, size_of: Callable[[Atom], Any]) -> Any:
    """With any values that have an int's operators."""

    def value_of(atom: Atom) -> Any:
        if atom.parts is None:
            return size_of(atom)
        return evaluated(atom.parts[0], size_of) // evaluated(atom.parts[1], size_of)

    return sum(math.prod(map(value_of, monomial), start=factor) for monomial, factor in polynomial)


def lowest(polynomial: Polynomial) -> int:
    """A bound. Counting each atom from its least value keeps `n * n - n` from looking negative."""
    if any(len(monomial) > 1 for monomial, _ in polynomial):
        polynomial = substituted(polynomial, lambda atom: (*constant(atom.low), *of_atom(atom)))
        return sum(
            factor * math.prod(atom.high - atom.low for atom in monomial)
            for monomial, factor in polynomial
            if factor < 0 or not monomial
        )
    return sum(
        factor * (1 if not atoms else atoms[0].low if factor > 0 else atoms[0].high)
        for atoms, factor in polynomial
    )


def highest(polynomial: Polynomial) -> int:
    return -lowest(scaled(polynomial, -1))


def source_of(polynomial: Polynomial, name_of: Callable[[Atom], str]) -> str:
    """As a Python expression."""

    def of_factor(atom: Atom) -> str:
        if atom.parts is None:
            return name_of(atom)
        return "(({}) // ({}))".format(*(source_of(part, name_of) for part in atom.parts))

    terms = (
        " * ".join([str(factor)] * (factor != 1 or not atoms) + [*map(of_factor, atoms)])
        for atoms, factor in reversed(polynomial)
    )
    return " + ".join(terms).replace("+ -", "- ") or "0"
