"""`round(x, n)` of a Python float, which rounds its exact value and not `x * 10**n`."""

from __future__ import annotations

from typing import Any

from converter.backends.protocol import Backend


def to_digits(backend: Backend, number: Any, ndigits: int) -> Any:
    """Exact while the power of ten is, which in 64 bits is up to 22 digits either way."""
    bits, most = (53, 308) if backend.type_of(number).dtype == "float64" else (24, 38)
    scale = 10.0 ** min(abs(ndigits), most)
    if ndigits >= 0:
        scaled = number * scale
        lost = _lost_in_product(number, scale, bits)
    else:
        scaled = number / scale
        lost = (number - scaled * scale) - _lost_in_product(scaled, scale, bits)
    whole = backend.apply("rint", scaled)
    excess = scaled - whole
    # What looks like a tie may have become one only by rounding.
    whole = backend.select((excess == 0.5) & (lost > 0), whole + 1, whole)
    whole = backend.select((excess == -0.5) & (lost < 0), whole - 1, whole)
    rounded = whole / scale if ndigits >= 0 else whole * scale
    return backend.select(abs(scaled) < 2.0**bits, rounded, number)


def _lost_in_product(number: Any, scale: float, bits: int) -> Any:
    """Dekker's method: the products of halves are exact."""

    def halves(value: Any) -> tuple[Any, Any]:
        spread = value * (2.0 ** ((bits + 1) // 2) + 1)
        high = spread - (spread - value)
        return high, value - high

    (a, b), (c, d) = halves(number), halves(number * 0 + scale)
    return ((a * c - number * scale) + a * d + b * c) + b * d
