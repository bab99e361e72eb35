"""sin, cos and tan, from |x| = k * pi/2 + r with |r| about pi/4 at most.

Any lane may need either sin(r) or cos(r), so each function computes both, by the same instructions.
Once they are inlined, a second function of the same argument costs only its last few steps.
"""

from fractions import Fraction
from typing import NamedTuple

from converter.kernels.llvm.maths import coefficients
from converter.kernels.llvm.maths.builder import Bits, Floats, Mask, Result, fma, where
from converter.kernels.llvm.maths.constants import PI, split
from converter.kernels.llvm.maths.pairs import Pair, choose, exact_product, product_added_to
from converter.kernels.llvm.maths.polynomials import odd_series, polynomial

# Up to here three floats of pi/2 give r in full, even next to a multiple of pi/2.
_LARGEST_ARGUMENT = {32: 2.0**17, 64: 2.0**40}


class _Reduced(NamedTuple):
    quadrant: Bits  # k is in the lowest bits.
    sine: Pair
    cosine: Pair
    is_too_large: Mask

    def is_odd(self) -> Mask:
        return (self.quadrant << self.quadrant.block.format.bits - 1).has_top_bit()


def sin(x: Floats) -> Result:
    angle = _reduced(x)
    value = where(angle.is_odd(), angle.cosine.rounded(), angle.sine.rounded())
    return Result(
        value.flipped_by(_sign_of_sine(angle.quadrant) ^ x.sign_bit()), angle.is_too_large
    )


def cos(x: Floats) -> Result:
    angle = _reduced(x)
    value = where(angle.is_odd(), angle.sine.rounded(), angle.cosine.rounded())
    return Result(value.flipped_by(_sign_of_sine(angle.quadrant + 1)), angle.is_too_large)


def tan(x: Floats) -> Result:
    angle = _reduced(x)
    sine, cosine, is_odd = angle.sine.normalised(), angle.cosine.normalised(), angle.is_odd()
    value = choose(is_odd, cosine, sine).over(choose(is_odd, sine, cosine)).rounded()
    return Result(where(is_odd, -value, value).flipped_by(x.sign_bit()), angle.is_too_large)


def _reduced(x: Floats) -> _Reduced:
    format = x.format
    first, second, third = split(PI / 2, format, parts=3)
    shifted = fma(abs(x), float(2 / PI), format.integer_shift)
    k = shifted - format.integer_shift
    coarse = fma(k, -first, abs(x))  # Exact, because the leading bits cancel.
    r = coarse - k * second
    r_low = fma(k, -third, fma(k, -second, coarse - r))

    square = exact_product(r, r)
    sine = odd_series(r, Fraction(-1, 6), coefficients.SIN)
    cosine = (
        product_added_to(1, square.high, -0.5)
        .plus_small_product(square.low, -0.5)
        .plus_small_product(-r_low, sine.high)
        .plus_small_product(square.high * square.high, polynomial(square.high, coefficients.COS))
    )
    sine = sine.plus_small_product(r_low, cosine.high)
    return _Reduced(shifted.as_bits(), sine, cosine, abs(x) > _LARGEST_ARGUMENT[format.bits])


def _sign_of_sine(quadrant: Bits) -> Bits:
    return (quadrant & 2) << quadrant.block.format.bits - 2
