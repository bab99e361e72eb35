"""What the optimiser knows of JAX's primitives, by name. It leaves any other as it is."""

from __future__ import annotations

from collections.abc import Callable

import jax
from jax import lax

#: Those that the optimiser writes itself.
BASIC: dict[str, Callable[..., jax.Array]] = {
    "add": lax.add,
    "sub": lax.sub,
    "mul": lax.mul,
    "div": lax.div,
    "rem": lax.rem,
    "neg": lax.neg,
    "min": lax.min,
    "max": lax.max,
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
    "xor": lax.bitwise_xor,
    "not": lax.bitwise_not,
    "eq": lax.eq,
    "ne": lax.ne,
    "lt": lax.lt,
    "le": lax.le,
    "select_n": lax.select_n,
}
COMPARISONS = frozenset({"eq", "ne", "lt", "le"})

ELEMENTWISE = frozenset(BASIC) | frozenset("""
    abs acos acosh asin asinh atan atan2 atanh cbrt ceil clamp clz complex conj convert cos cosh erf
    erfc exp exp2 expm1 floor imag integer_pow is_finite log log1p logistic nextafter
    population_count pow real round rsqrt shift_left shift_right_arithmetic shift_right_logical sign
    sin sinh sqrt square stop_gradient tan tanh
""".split())  # fmt: skip

#: They only say where elements are.
LAYOUT = frozenset({"reshape", "broadcast", "transpose", "iota"})
MOVES = LAYOUT | {"read", "write", "slice", "rev", "pad", "concatenate", "stack", "gather"}
REDUCTIONS = frozenset("""
    argmax argmin reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum reduce_xor
""".split())  # fmt: skip

#: XLA compiles these to plain machine code, with no call to its runtime.
INLINE = ELEMENTWISE | MOVES | REDUCTIONS
#: These end, and have no effect, whatever their inputs hold.
KNOWN = INLINE | {"dot_general", "cumsum", "cummax", "cummin", "scatter", "scatter-add"}
