"""Sums of integer unknowns, and the ranges that they can take."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

from converter.sizes.dims import Dim, Whole

_serials = itertools.count()


class Unknown:
    """An integer of which only the range is known."""

    #: The product of a call's sizes that it is. Those are older than all other unknowns.
    dim: Dim | None = None

    def __init__(self) -> None:
        self.serial = next(_serials)
        self.low = self.high = 0
        #: Upper bounds in terms of older unknowns. A loop's counter has them.
        self.limits: tuple[Affine, ...] = ()
        #: It is one of these sums of older unknowns: their "min", their "max" or "either".
        self.choice: tuple[str, tuple[Affine, ...]] | None = None


@dataclass(frozen=True, slots=True)
class Affine:
    """`constant + sum(factor * unknown)`, with the oldest unknown first."""

    constant: int = 0
    terms: tuple[tuple[Unknown, int], ...] = ()

    @staticmethod
    def of(unknown: Unknown) -> Affine:
        return Affine(0, ((unknown, 1),))

    @staticmethod
    def _summed(constant: int, terms: Iterable[tuple[Unknown, int]]) -> Affine:
        factors: dict[Unknown, int] = {}
        for unknown, factor in terms:
            factors[unknown] = factors.get(unknown, 0) + factor
        ordered = sorted(factors.items(), key=lambda term: term[0].serial)
        return Affine(constant, tuple(term for term in ordered if term[1]))

    def __add__(self, other: Affine | int) -> Affine:
        if not isinstance(other, Affine):
            return Affine(self.constant + other, self.terms)
        if not (self.terms and other.terms):
            return Affine(self.constant + other.constant, self.terms or other.terms)
        return Affine._summed(self.constant + other.constant, self.terms + other.terms)

    def __sub__(self, other: Affine | int) -> Affine:
        return self + other * -1

    def __mul__(self, factor: int) -> Affine:
        terms = tuple([(u, f * factor) for u, f in self.terms]) if factor else ()
        return Affine(self.constant * factor, terms)

    def factor_of(self, unknown: Unknown) -> int:
        return next((factor for each, factor in self.terms if each is unknown), 0)

    def substituted(self, unknown: Unknown, value: Affine) -> Affine:
        return self + (value - Affine.of(unknown)) * self.factor_of(unknown)

    def highest(self) -> int:
        if not self.terms:
            return self.constant
        newest, factor = self.terms[-1]
        rest = Affine(self.constant, self.terms[:-1])
        if factor < 0:
            return rest.highest() + factor * newest.low
        related = [(rest + limit * factor).highest() for limit in newest.limits if rest.terms]
        return min([rest.highest() + factor * newest.high, *related])

    def in_sizes(self) -> Whole | None:
        """The sum, if the call's sizes settle it."""
        if self.terms and self.terms[-1][0].dim is None:
            return None
        return self.constant + sum(u.dim * factor for u, factor in self.terms if u.dim is not None)

    def lowest(self) -> int:
        return -(self * -1).highest()
