"""The operations that a graph can hold. They have the names and the meanings of `jax.lax`'s."""

#: Those that passes write themselves.
BASIC = frozenset("add sub mul div rem neg min max and or xor not eq ne lt le select_n".split())
COMPARISONS = frozenset({"eq", "ne", "lt", "le"})

#: Functions of floats that C's library has under the same names.
FROM_C = frozenset("""
    acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp exp2 expm1 hypot lgamma log
    log10 log1p log2 nextafter pow sin sinh tan tanh
""".split())  # fmt: skip

ELEMENTWISE = BASIC | FROM_C | frozenset("""
    abs bitcast ceil clamp clz complex conj convert floor high_product imag integer_pow is_finite
    logistic population_count real round rsqrt shift_left shift_right_arithmetic
    shift_right_logical sign sqrt square stop_gradient
""".split())  # fmt: skip

#: They only say where elements are.
LAYOUT = frozenset({"reshape", "broadcast", "transpose", "iota", "trim"})
MOVES = LAYOUT | {"read", "write", "slice", "rev", "pad", "concatenate", "stack", "gather"}
REDUCTIONS = frozenset("""
    argmax argmin reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum reduce_xor
""".split())  # fmt: skip

#: These cost what they read and write.
INLINE = ELEMENTWISE | MOVES | REDUCTIONS
#: These end, and have no effect, whatever their inputs hold.
KNOWN = INLINE | {"dot_general", "cumsum", "cummax", "cummin", "scatter", "scatter-add"}
