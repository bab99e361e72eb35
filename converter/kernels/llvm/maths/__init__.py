"""Elementary functions on SIMD vectors, as target-independent LLVM IR.

Each has a branch-free path with an error below 1 ULP, and asks scalar libm about the rare lanes
that the path cannot serve. A lane's result depends on nothing but that lane's arguments.
"""

from collections.abc import Callable

from converter.kernels.llvm.maths import (
    error_function,
    exponentials,
    inverse_trigonometry,
    logarithms,
    trigonometry,
)
from converter.kernels.llvm.maths.builder import FORMATS, Block, Floats, Mask, Result
from converter.kernels.llvm.maths.definitions import definition

__all__ = ["VECTOR_FUNCTIONS", "vector_function"]

_UNARY: dict[str, Callable[[Floats], Result]] = {
    "exp": exponentials.exp,
    "exp2": exponentials.exp2,
    "expm1": exponentials.expm1,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "tanh": exponentials.tanh,
    "log": logarithms.log,
    "log2": logarithms.log2,
    "log10": logarithms.log10,
    "log1p": logarithms.log1p,
    "sin": trigonometry.sin,
    "cos": trigonometry.cos,
    "tan": trigonometry.tan,
    "asin": inverse_trigonometry.asin,
    "acos": inverse_trigonometry.acos,
    "atan": inverse_trigonometry.atan,
    "erf": error_function.erf,
}
_BINARY: dict[str, Callable[[Floats, Floats], Result]] = {
    "pow": logarithms.power,
    "atan2": inverse_trigonometry.atan2,
}
_LANE_COUNTS = (2, 4, 8, 16, 32)

VECTOR_FUNCTIONS: frozenset[str] = frozenset(_UNARY) | frozenset(_BINARY)


def vector_function(name: str, bits: int, lanes: int, has_fma: bool) -> tuple[str, list[str]]:
    """The symbol (without @), and the top-level pieces of IR that it needs.

    A piece that two functions both need is the same string in each.
    """
    if name not in VECTOR_FUNCTIONS or bits not in FORMATS or lanes not in _LANE_COUNTS:
        raise ValueError(f"there is no vector {name} for {lanes} lanes of {bits} bits")
    block = Block(FORMATS[bits], lanes)
    first, second = Floats(block, "%first"), Floats(block, "%second")
    arguments = [first] if name in _UNARY else [first, second]
    symbol = f"maths.{name}.{block.suffix}"
    if not has_fma:
        # The algorithms rest on exact products, which without FMA cost more than libm does.
        symbol += ".libm"
        result = Result(first, rare=Mask(block, "splat (i1 true)"))
    elif name in _UNARY:
        result = _UNARY[name](first)
    else:
        result = _BINARY[name](first, second)
    return symbol, definition(symbol, name, arguments, result)
