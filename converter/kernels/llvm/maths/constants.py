"""Mathematical constants, to more digits than a float holds."""

import math
from fractions import Fraction

from converter.kernels.llvm.maths.builder import Format

PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494459")
LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254")
LN10 = Fraction("2.302585092994045684017991454684364207601101488628772976")


def split(constant: Fraction, format: Format, parts: int = 2, spare_bits: int = 0) -> list[float]:
    """Floats of falling size whose sum is close to the constant.

    The first ends in `spare_bits` zeros, so its product with an integer that long is exact.
    """
    unit = Fraction(2) ** (math.frexp(constant)[1] - 1 - format.fraction_bits + spare_bits)
    terms = [float(round(constant / unit) * unit)]
    while len(terms) < parts:
        terms.append(format.rounded(float(constant - sum(map(Fraction, terms)))))
    return terms
