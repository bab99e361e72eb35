"""Evaluation of the polynomials whose coefficients are in `coefficients`."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from converter.kernels.llvm.maths.builder import Floats, fma
from converter.kernels.llvm.maths.constants import split
from converter.kernels.llvm.maths.pairs import Pair, exact_product, product_added_to

Coefficients = Mapping[int, Sequence[float]]

_LONGEST_SINGLE_CHAIN = 5


def polynomial(x: Floats, coefficients: Coefficients) -> Floats:
    terms = coefficients[x.format.bits]
    if len(terms) <= _LONGEST_SINGLE_CHAIN:
        return _horner(x, terms)
    # Two chains halve the latency. The constant comes last, so that only one rounding is large.
    square = x * x
    return fma(fma(_horner(square, terms[2::2]), x, _horner(square, terms[1::2])), x, terms[0])


def odd_series(t: Floats, cubic: Fraction, rest: Coefficients) -> Pair:
    """t + cubic * t**3 + t**5 * rest(t**2), with rounding errors only in the last term."""
    cubic_high, cubic_low = split(cubic, t.format)
    square = exact_product(t, t)
    cube = square.times(t)
    return (
        product_added_to(t, cube.high, cubic_high)
        .plus_small_product(cube.low, cubic_high)
        .plus_small_product(cube.high, fma(square.high, polynomial(square.high, rest), cubic_low))
    )


def _horner(x: Floats, terms: Sequence[float]) -> Floats:
    total = x.block.floats(terms[-1])
    for term in reversed(terms[:-1]):
        total = fma(total, x, term)
    return total
