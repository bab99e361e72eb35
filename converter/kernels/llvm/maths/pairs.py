"""Numbers held as the unevaluated sum of two floats, so that only the last step rounds much."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from converter.kernels.llvm.maths.builder import Floats, Mask, Operand, fma, where
from converter.kernels.llvm.maths.constants import split


@dataclass(frozen=True)
class Pair:
    """high + low. Unless the pair is normalised, low may be a few percent of high."""

    high: Floats
    low: Floats

    def rounded(self) -> Floats:
        return self.high + self.low

    def normalised(self) -> Pair:
        return ordered_sum(self.high, self.low)

    def plus_small(self, term: Floats) -> Pair:
        return Pair(self.high, self.low + term)

    def plus_small_product(self, a: Floats, b: Operand) -> Pair:
        return Pair(self.high, fma(a, b, self.low))

    def added_to(self, larger: Operand) -> Pair:
        """The sum with a number that is either zero or at least as large as this one."""
        return ordered_sum(larger, self.high).plus_small(self.low)

    def scaled(self, power_of_two: Operand) -> Pair:
        return Pair(self.high * power_of_two, self.low * power_of_two)

    def times(self, factor: Operand) -> Pair:
        return exact_product(self.high, factor).plus_small_product(self.low, factor)

    def times_constant(self, constant: Fraction) -> Pair:
        high, low = split(constant, self.high.format)
        return self.times(high).plus_small_product(self.high, low)

    def over(self, divisor: Pair) -> Pair:
        """The quotient of two normalised pairs, for the cost of one division."""
        reciprocal = 1 / divisor.high
        quotient = self.high * reciprocal
        remainder = fma(-quotient, divisor.high, self.high) + self.low
        return Pair(quotient, fma(-quotient, divisor.low, remainder) * reciprocal)


def choose(condition: Mask, if_true: Pair, if_false: Pair) -> Pair:
    return Pair(
        where(condition, if_true.high, if_false.high), where(condition, if_true.low, if_false.low)
    )


def ordered_sum(larger: Operand, smaller: Floats) -> Pair:
    """The exact sum, if `larger` is zero or its exponent is not below that of `smaller`."""
    high = larger + smaller
    return Pair(high, (larger - high) + smaller)


def exact_sum(a: Floats, b: Operand) -> Pair:
    high = a + b
    from_a = high - b
    return Pair(high, (a - from_a) + (b - (high - from_a)))


def exact_product(a: Floats, b: Operand) -> Pair:
    high = a * b
    return Pair(high, fma(a, b, -high))


def product_added_to(larger: Operand, a: Floats, b: Operand) -> Pair:
    """larger + a * b, where the product changes `larger` by less than a factor of two."""
    high = fma(a, b, larger)
    return Pair(high, fma(a, b, larger - high))
