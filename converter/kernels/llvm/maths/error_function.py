"""erf: an odd series up to 1, and beyond that 1 - exp(a polynomial that fits log(erfc))."""

from fractions import Fraction

from converter.kernels.llvm.maths import coefficients
from converter.kernels.llvm.maths.builder import Floats, Result, at_most, fma, where
from converter.kernels.llvm.maths.constants import split
from converter.kernels.llvm.maths.exponentials import exponential
from converter.kernels.llvm.maths.pairs import exact_product, exact_sum
from converter.kernels.llvm.maths.polynomials import odd_series, polynomial

_TWO_OVER_ROOT_PI = Fraction("1.12837916709551257389615890312154517")
_LOG_ERFC_AT_1 = Fraction("-1.84960550993324824857601750949899127")
_SLOPE_OF_LOG_ERFC_AT_1 = Fraction("-2.63896751423479126047150115207156113")

# From here on erf rounds to 1.
_SATURATION = {32: 4.0, 64: 6.0}


def erf(x: Floats) -> Result:
    size = at_most(abs(x), _SATURATION[x.format.bits])
    series = odd_series(size, Fraction(-1, 3), coefficients.ERF)
    inner = series.normalised().times_constant(_TWO_OVER_ROOT_PI).rounded()
    value = where(size < 1, inner, 1 - _erfc_of_one_plus(size - 1))
    is_tiny = (size > 0) & (size < x.format.smallest_pair)
    return Result(value.flipped_by(x.sign_bit()), is_tiny)


def _erfc_of_one_plus(t: Floats) -> Floats:
    """Accurate only beside 1: the relative error grows as the value shrinks."""
    level_high, level_low = split(_LOG_ERFC_AT_1, t.format)
    slope_high, slope_low = split(_SLOPE_OF_LOG_ERFC_AT_1, t.format)
    fall = exact_product(t, fma(t, polynomial(t, coefficients.LOG_ERFC), slope_high))
    exponent = exact_sum(fall.high, level_high).plus_small(fma(t, slope_low, fall.low + level_low))
    return exponential(exponent.high, exponent.low).rounded()
