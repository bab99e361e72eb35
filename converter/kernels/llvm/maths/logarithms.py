"""Logarithms and powers, all from x = 2**k * (1 + f) with 1 + f between sqrt(1/2) and sqrt(2).

log(1 + f) is 2 atanh(u/2) with u = f / (1 + f/2): an odd series, which needs few terms.
"""

import math
from fractions import Fraction

from converter.kernels.llvm.maths import coefficients
from converter.kernels.llvm.maths.builder import Floats, Mask, Result, fma, is_integer, where
from converter.kernels.llvm.maths.constants import LN2, LN10, split
from converter.kernels.llvm.maths.exponentials import exponential, saturated
from converter.kernels.llvm.maths.pairs import Pair, exact_sum
from converter.kernels.llvm.maths.polynomials import odd_series, polynomial


def log(x: Floats) -> Result:
    return _with_special_cases(_log_pair(*_decomposed(x)), x)


def log2(x: Floats) -> Result:
    return _with_special_cases(_log_pair(*_decomposed(x)).times_constant(1 / LN2), x)


def log10(x: Floats) -> Result:
    return _with_special_cases(_log_pair(*_decomposed(x)).times_constant(1 / LN10), x)


def log1p(x: Floats) -> Result:
    total = exact_sum(x, 1)
    k, f = _decomposed(total.high)
    # Where k is 0, x itself is the f that rounding 1 + x has damaged.
    is_near_zero = k.equals(0)
    correction = where(is_near_zero, 0, total.low / total.high)
    value = _log_pair(k, where(is_near_zero, x, f)).plus_small(correction).rounded()
    return Result(where(x.equals(0), x, value), ~_is_positive_normal(total.high))


def power(x: Floats, y: Floats) -> Result:
    k, f = _decomposed(abs(x))
    u = _atanh_argument(f)
    square = u.high * u.high
    slope = fma(fma(square, 1 / 16, 1 / 4), square, 1)
    series = odd_series(u.high, Fraction(1, 12), coefficients.PRECISE_LOG)
    exponent = _plus_doublings(series.plus_small_product(u.low, slope), k).normalised().times(y)
    magnitude = exponential(exponent.high, exponent.low).rounded()
    # 0 * -inf is NaN, which does not saturate, so 0 ** 0 keeps the 1 computed above.
    is_zero = x.equals(0)
    magnitude, is_near_limit = saturated(magnitude, where(is_zero, y * -math.inf, exponent.high))
    assert is_near_limit is not None

    is_odd = is_integer(y) & ~is_integer(y * 0.5)
    value = magnitude.flipped_by(where(is_odd, x, 0).sign_bit())
    is_real = (x >= 0) | is_integer(y)
    # y magnifies the rounding errors of the series' u**5 term. This also fails unless y is finite.
    is_accurate = abs(square * u.high * square * y) <= 0.5
    is_usual = (_is_positive_normal(abs(x)) | is_zero) & is_real & is_accurate
    return Result(value, is_near_limit | ~is_usual)


def _decomposed(x: Floats) -> tuple[Floats, Floats]:
    """k and f, for a positive normal x."""
    format = x.format
    lowest = format.encoded(math.sqrt(0.5))
    # The offset makes the exponent field step at sqrt(2) instead of at 2.
    bits = x.as_bits() + (format.encoded(1) - lowest)
    significand = ((bits & (2**format.fraction_bits - 1)) + lowest).as_floats()
    # AVX2 has no instruction that converts 64-bit integers to floats.
    shifted = (bits >> format.fraction_bits | format.encoded(format.integer_shift)).as_floats()
    return shifted - (format.integer_shift + format.bias), significand - 1


def _atanh_argument(f: Floats) -> Pair:
    half = f * 0.5
    reciprocal = 1 / (1 + half)
    u = f * reciprocal
    return Pair(u, fma(-u, half, f - u) * reciprocal)


def _log_pair(k: Floats, f: Floats) -> Pair:
    u = _atanh_argument(f)
    square = u.high * u.high
    rest = fma(u.high, polynomial(square, coefficients.LOG), u.low * 0.25)
    return _plus_doublings(u.plus_small_product(square, rest), k)


def _plus_doublings(logarithm: Pair, k: Floats) -> Pair:
    ln2_high, ln2_low = split(LN2, k.format, spare_bits=k.format.bias.bit_length() + 1)
    return logarithm.plus_small_product(k, ln2_low).added_to(k * ln2_high)


def _is_positive_normal(x: Floats) -> Mask:
    return (x >= x.format.smallest_normal) & (x < math.inf)


def _with_special_cases(logarithm: Pair, x: Floats) -> Result:
    is_zero = x.equals(0)
    value = where(is_zero, -math.inf, logarithm.rounded())
    return Result(value, ~(_is_positive_normal(x) | is_zero))
