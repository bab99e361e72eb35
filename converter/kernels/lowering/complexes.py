"""Complex arithmetic on the real and imaginary parts, by the formulas that NumPy uses."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import FLOAT64, Value

#: C's library has these, with a `c` before the name.
_FROM_C = frozenset("""
    acos acosh asin asinh atan atanh cos cosh exp log pow sin sinh sqrt tan tanh
""".split())  # fmt: skip
OPERATIONS = _FROM_C | frozenset("""
    abs add complex conj convert div eq imag integer_pow mul ne neg real select_n square sub
""".split())  # fmt: skip


def of(build: Builder, real: Value, imaginary: Value) -> Value:
    return build.operation("complex", [real, imaginary], (), np.result_type(real.dtype, 1j))


def apply(build: Builder, name: str, inputs: Sequence[Value]) -> Value:
    do = build.apply
    (a, b), (c, d) = inputs[0].made_by("complex"), inputs[-1].made_by("complex")
    match name:
        case "real" | "imag":
            return a if name == "real" else b
        case "add" | "sub":
            return of(build, do(name, a, c), do(name, b, d))
        case "neg" | "conj":
            return of(build, do("neg", a) if name == "neg" else a, do("neg", b))
        case "mul":
            real = do("sub", do("mul", a, c), do("mul", b, d))
            return of(build, real, do("add", do("mul", a, d), do("mul", b, c)))
        case "div":
            return _quotient(build, a, b, c, d)
        case "eq" | "ne":
            return do("and" if name == "eq" else "or", do(name, a, c), do(name, b, d))
        case "abs":
            return _modulus(build, a, b)
    wide = [build.convert(part, FLOAT64) for x in inputs for part in x.made_by("complex")]
    pair = [
        build.operation("complex_part", wide, (), FLOAT64, {"function": f"c{name}", "part": part})
        for part in (0, 1)
    ]
    return of(build, *(build.convert(part, a.dtype) for part in pair))


def _quotient(build: Builder, a: Value, b: Value, c: Value, d: Value) -> Value:
    """Smith's method: divide through by the larger part of the divisor."""
    do, zero = build.apply, build.constant(0, a.dtype)
    either = functools.partial(build.select, do("le", do("abs", d), do("abs", c)))
    large, small, first, second = either(c, d), either(d, c), either(a, b), either(b, a)
    ratio = do("div", small, large)
    scale = do("div", build.constant(1, a.dtype), do("add", large, do("mul", small, ratio)))
    real = do("mul", do("add", first, do("mul", second, ratio)), scale)
    turned = do("mul", first, ratio)
    imaginary = do("mul", either(do("sub", second, turned), do("sub", turned, second)), scale)
    is_zero = do("and", do("eq", c, zero), do("eq", d, zero))
    pairs = (a, real), (b, imaginary)
    return of(build, *(build.select(is_zero, do("div", x, zero), part) for x, part in pairs))


def _modulus(build: Builder, real: Value, imaginary: Value) -> Value:
    """Scaled by a power of two where the squares would leave the range of floats."""
    do = build.apply

    def number(value: float) -> Value:
        return build.constant(value, FLOAT64)

    x, y = (do("abs", build.convert(part, FLOAT64)) for part in (real, imaginary))
    size = do("add", x, y)
    is_huge, is_tiny = do("lt", number(2.0**500), size), do("lt", size, number(2.0**-450))
    down, up = (
        build.select(is_huge, number(1 / by), build.select(is_tiny, number(by), number(1)))
        for by in (2.0**600, 2.0**-600)
    )
    squares = [do("mul", scaled, scaled) for scaled in (do("mul", x, down), do("mul", y, down))]
    length = do("mul", do("sqrt", do("add", *squares)), up)
    is_infinite = do("or", *(do("eq", part, number(math.inf)) for part in (x, y)))
    return build.convert(build.select(is_infinite, number(math.inf), length), real.dtype)
