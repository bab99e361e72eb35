"""atan2, atan, asin and acos: each is a multiple of pi/4 plus a series in some |t| <= 1/2."""

from fractions import Fraction

from converter.kernels.llvm.maths import coefficients
from converter.kernels.llvm.maths.builder import (
    Floats,
    Mask,
    Result,
    at_least,
    at_most,
    fma,
    sqrt,
    where,
)
from converter.kernels.llvm.maths.constants import PI, split
from converter.kernels.llvm.maths.pairs import Pair, ordered_sum
from converter.kernels.llvm.maths.polynomials import odd_series


def atan2(y: Floats, x: Floats) -> Result:
    format = x.format
    is_steep = abs(y) > abs(x)
    short, long = where(is_steep, abs(x), abs(y)), where(is_steep, abs(y), abs(x))
    is_on_axis = short.equals(0)
    eighths, series = _first_quadrant(short, where(is_on_axis, 1, long), is_steep)
    is_leftward = x.as_bits().has_top_bit()
    eighths = where(is_leftward, 4 - eighths, eighths)
    value = _eighth_turns_plus(eighths, series, where(is_steep ^ is_leftward, -1, 1))

    is_bounded = short + long <= 1 / format.smallest_pair
    is_precise = is_on_axis | (short >= at_least(long, 1) * format.smallest_pair)
    return Result(value.flipped_by(y.sign_bit()), ~(is_bounded & is_precise))


def atan(x: Floats) -> Result:
    is_steep = abs(x) > 1
    # From 2**60 on the result rounds to pi/2.
    short, long = at_most(abs(x), 1), at_most(at_least(abs(x), 1), 2.0**60)
    eighths, series = _first_quadrant(short, long, is_steep)
    value = _eighth_turns_plus(eighths, series, where(is_steep, -1, 1))
    return Result(value.flipped_by(x.sign_bit()))


def asin(x: Floats) -> Result:
    is_outer, series = _arcsine_series(x)
    value = _eighth_turns_plus(where(is_outer, 2, 0), series, where(is_outer, -2, 1))
    return Result(value.flipped_by(x.sign_bit()))


def acos(x: Floats) -> Result:
    is_outer, series = _arcsine_series(x)
    eighths = where(is_outer, where(x < 0, 4, 0), 2)
    factor = where(is_outer, 2, -1).flipped_by(x.sign_bit())
    return Result(_eighth_turns_plus(eighths, series, factor))


def _first_quadrant(short: Floats, long: Floats, is_steep: Mask) -> tuple[Floats, Pair]:
    """The nearest of 0, 1 and 2 eighths of a turn, and a series to add, or subtract if steep."""
    # atan(s/l) = pi/4 + atan((s - l) / (s + l)), and from s = l/2 on the difference is exact.
    is_near_diagonal = short * 2 > long
    rise = where(is_near_diagonal, short - long, short)
    run = ordered_sum(long, where(is_near_diagonal, short, 0))
    reciprocal = 1 / run.high
    t = rise * reciprocal
    t_low = fma(-t, run.low, fma(-t, run.high, rise)) * reciprocal
    slope = fma(fma(t * t, 0.8, -1), t * t, 1)  # About 1 / (1 + t**2).
    series = odd_series(t, Fraction(-1, 3), coefficients.ATAN).plus_small_product(t_low, slope)
    return where(is_near_diagonal, 1, where(is_steep, 2, 0)), series


def _arcsine_series(x: Floats) -> tuple[Mask, Pair]:
    """asin(|x|) up to 1/2, and in the outer lanes asin(sqrt((1 - |x|) / 2)), or acos(|x|) / 2."""
    is_outer = abs(x) > 0.5
    square = fma(abs(x), -0.5, 0.5)
    root = sqrt(square)
    # The root's error is remainder / (2 root), and the slope is about 1 / (1 - square / 2).
    divisor = at_least(root * (2 - square), x.format.smallest_normal)
    correction = where(is_outer, fma(-root, root, square) / divisor, 0)
    series = odd_series(where(is_outer, root, abs(x)), Fraction(1, 6), coefficients.ASIN)
    return is_outer, series.plus_small(correction)


def _eighth_turns_plus(eighths: Floats, series: Pair, factor: Floats) -> Floats:
    """eighths * pi/4 + factor * series, for a factor of 1 or 2 with either sign."""
    high, low = split(PI / 4, eighths.format, spare_bits=2)
    total = ordered_sum(eighths * high, series.high * factor)
    return total.plus_small_product(eighths, low).plus_small_product(series.low, factor).rounded()
