"""Exponentials and hyperbolic functions, all from exp(x) = 2**k * exp(r) with |r| <= log(2)/2."""

import math
from typing import NamedTuple

from converter.kernels.llvm.maths import coefficients
from converter.kernels.llvm.maths.builder import (
    Floats,
    Format,
    Result,
    at_least,
    at_most,
    fma,
    where,
)
from converter.kernels.llvm.maths.constants import LN2, split
from converter.kernels.llvm.maths.pairs import Pair, exact_product, exact_sum, product_added_to
from converter.kernels.llvm.maths.polynomials import polynomial


class Exponential(NamedTuple):
    """scale * (1 + excess), where scale is a power of two."""

    scale: Floats
    excess: Pair

    def rounded(self) -> Floats:
        return self.excess.added_to(1).rounded() * self.scale


def exponential(x: Floats, x_low: Floats | None = None) -> Exponential:
    """exp(x + x_low), where that is a normal number."""
    ln2_high, ln2_low = split(LN2, x.format)
    shifted = fma(x, float(1 / LN2), _exponent_shift(x.format))
    k = shifted - _exponent_shift(x.format)
    r = fma(k, -ln2_high, x)  # Exact, because the leading bits cancel.
    r_low = k * -ln2_low if x_low is None else fma(k, -ln2_low, x_low)
    return Exponential(_power_of_two(shifted), _reduced_expm1(Pair(r, r_low)))


def saturated(value: Floats, exponent: Floats, per_doubling: float = float(LN2)) -> Result:
    """An exponential with 0 and infinity put in. The narrow bands next to them are rare."""
    format = exponent.format
    is_beyond_range = abs(exponent) > (format.bias + format.fraction_bits + 2) * per_doubling
    is_beyond_normal = abs(exponent) > _largest_doubling(format) * per_doubling
    limit = where(exponent > 0, math.inf, 0)
    return Result(where(is_beyond_normal, limit, value), is_beyond_normal ^ is_beyond_range)


def exp(x: Floats) -> Result:
    return saturated(exponential(x).rounded(), x)


def exp2(x: Floats) -> Result:
    ln2_high, ln2_low = split(LN2, x.format)
    shifted = x + _exponent_shift(x.format)
    fraction = x - (shifted - _exponent_shift(x.format))
    r = exact_product(fraction, ln2_high).plus_small_product(fraction, ln2_low)
    power = Exponential(_power_of_two(shifted), _reduced_expm1(r))
    return saturated(power.rounded(), x, per_doubling=1)


def expm1(x: Floats) -> Result:
    value = _expm1_pair(at_least(x, -_negligible_exponent(x.format))).rounded()
    return Result(where(x.equals(0), x, value), x > _largest_exponent(x.format))


def sinh(x: Floats) -> Result:
    # With g = exp(x) - 1, 2 sinh(x) = g + g / (g + 1), in which nothing cancels.
    growth = _expm1_pair(abs(x)).normalised()
    ratio = growth.over(exact_sum(growth.high, 1).plus_small(growth.low))
    twice = ratio.added_to(growth.high).plus_small(growth.low).rounded()
    return Result((twice * 0.5).flipped_by(x.sign_bit()), abs(x) > _largest_exponent(x.format))


def cosh(x: Floats) -> Result:
    scale, excess = exponential(abs(x))
    rising = excess.added_to(1).normalised().scaled(scale)
    reciprocal = 1 / rising.high
    shortfall = fma(-reciprocal, rising.low, fma(-reciprocal, rising.high, 1))
    falling = Pair(reciprocal, reciprocal * shortfall)
    twice = falling.added_to(rising.high).plus_small(rising.low).rounded()
    return Result(twice * 0.5, abs(x) > _largest_exponent(x.format))


def tanh(x: Floats) -> Result:
    # With g = exp(2x) - 1, tanh(x) = g / (g + 2).
    scale, excess = exponential(at_most(abs(x) * 2, _negligible_exponent(x.format)))
    # scale - 1 rounds only where g is too large for that to show in the quotient.
    growth = excess.scaled(scale).added_to(scale - 1).normalised()
    divisor = exact_sum(growth.high, 2).plus_small(growth.low)
    return Result(growth.over(divisor).rounded().flipped_by(x.sign_bit()))


def _expm1_pair(x: Floats) -> Pair:
    scale, excess = exponential(x)
    base = exact_sum(scale, -1)
    return excess.scaled(scale).added_to(base.high).plus_small(base.low)


def _reduced_expm1(r: Pair) -> Pair:
    # r.low multiplies exp(r.high) by 1 + r.low. Done term by term, that overlaps the polynomial.
    cube = r.high * r.high * r.high
    quadratic = product_added_to(r.high, r.high * 0.5, r.high)
    quadratic = quadratic.plus_small_product(r.low, 1 + quadratic.high)
    rest = polynomial(r.high, coefficients.EXP)
    return quadratic.plus_small_product(fma(cube, r.low, cube), rest)


def _exponent_shift(format: Format) -> float:
    """Adding this rounds to an integer k, and leaves the exponent field of 2**k in the low bits."""
    return format.integer_shift + format.bias


def _power_of_two(shifted: Floats) -> Floats:
    return (shifted.as_bits() << shifted.format.fraction_bits).as_floats()


def _largest_doubling(format: Format) -> float:
    """Up to here 2**x and 2**-x are both normal, with a margin for rounding."""
    return format.bias - 1.25


def _largest_exponent(format: Format) -> float:
    return _largest_doubling(format) * float(LN2)


def _negligible_exponent(format: Format) -> float:
    """From here on, exp(-x) vanishes beside 1."""
    return (format.fraction_bits + 5) * float(LN2)
