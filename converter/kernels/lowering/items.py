"""One item of an array, in the real types that the machine has.

A complex number is an operation `complex` on its parts. A float16 is the float32 that equals it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import BOOL, DType, Shape, Value
from converter.kernels.lowering import complexes, halves

_ON_FLAGS = {"add": "or", "max": "or", "mul": "and", "min": "and"}


def real_parts(dtype: DType) -> list[DType]:
    if dtype.kind == "c":
        return [np.finfo(dtype).dtype] * 2
    return [halves.HELD if dtype == halves.HALF else dtype]


def parts(items: Sequence[Value]) -> list[Value]:
    return [part for item in items for part in item.made_by("complex") or [item]]


def joined(build: Builder, reals: Sequence[Value], dtypes: Sequence[DType]) -> list[Value]:
    """Undoes `parts`."""
    rest = iter(reals)
    return [
        complexes.of(build, next(rest), next(rest)) if dtype.kind == "c" else next(rest)
        for dtype in dtypes
    ]


def constant(build: Builder, number: Any, dtype: DType) -> Value:
    scalar = np.asarray(number).astype(dtype)[()]
    pairs = zip((scalar.real, scalar.imag), real_parts(dtype), strict=False)
    return joined(build, [build.constant(*pair) for pair in pairs], [dtype])[0]


def load(build: Builder, buffer: Value, index: Sequence[Value], shape: Shape) -> Value:
    if buffer.dtype == halves.HALF:
        return halves.from_bits(build, build.load(buffer, index, shape, halves.BITS))
    if buffer.dtype.kind != "c":
        return build.load(buffer, index, shape, buffer.dtype)
    dtype = real_parts(buffer.dtype)[0]
    pair = [build.load(buffer, [*index, build.index(i)], (*shape, 2), dtype) for i in (0, 1)]
    return complexes.of(build, *pair)


def store(build: Builder, buffer: Value, item: Value, index: Sequence[Value], shape: Shape) -> None:
    if buffer.dtype == halves.HALF:
        build.store(buffer, halves.to_bits(build, item), index, shape)
    elif buffer.dtype.kind != "c":
        build.store(buffer, item, index, shape)
    else:
        for position, part in enumerate(parts([item])):
            build.store(buffer, part, [*index, build.index(position)], (*shape, 2))


def select(build: Builder, test: Value, then: Value, otherwise: Value) -> Value:
    pairs = zip(parts([then]), parts([otherwise]), strict=True)
    return joined(build, [build.select(test, *pair) for pair in pairs], [then.dtype])[0]


def convert(build: Builder, item: Value, dtype: DType) -> Value:
    reals = parts([item])
    if dtype.kind == "c":
        reals = [*reals, build.constant(0, reals[0].dtype)][:2]
        return complexes.of(build, *(build.convert(x, real_parts(dtype)[0]) for x in reals))
    if dtype == BOOL and item.dtype != BOOL:
        tests = [build.apply("ne", x, build.constant(0, x.dtype)) for x in reals]
        return build.apply("or", tests[0], tests[-1])
    return (
        halves.rounded(build, reals[0]) if dtype == halves.HALF else build.convert(reals[0], dtype)
    )


def apply(
    build: Builder, name: str, inputs: Sequence[Value], dtype: DType, params: Mapping[str, Any] = {}
) -> Value:
    """An elementwise operation whose result has this dtype."""
    first = inputs[0]
    if name == "convert":
        return convert(build, first, dtype)
    if name == "select_n":
        return _chosen(build, *inputs)
    if name == "complex":
        return complexes.of(build, *inputs)
    if name == "square" or name == "integer_pow":
        return _power(build, first, params.get("y", 2), dtype)
    if name == "pow":
        inputs = [first, convert(build, inputs[1], dtype)]
    if first.dtype.kind == "c":
        return complexes.apply(build, name, inputs)
    if dtype == halves.HALF:
        return halves.rounded(build, apply(build, name, inputs, halves.HELD, params))
    if name == "clamp":
        return apply(build, "min", [apply(build, "max", inputs[:2], dtype), inputs[2]], dtype)
    if name == "rsqrt":
        return build.apply("div", build.constant(1, dtype), build.apply("sqrt", first))
    if name == "cbrt":  # C's is not exact for a cube, whose root has a third of the bits.
        root, spare = build.apply("cbrt", first), (np.finfo(dtype).nmant + 2) * 2 // 3
        scaled = build.apply("mul", root, build.constant(2**spare + 1, dtype))
        short = build.apply("sub", scaled, build.apply("sub", scaled, root))
        return build.select(build.apply("eq", _power(build, short, 3, dtype), first), short, root)
    if name == "logistic":
        one, falling = build.constant(1, dtype), build.apply("exp", build.apply("neg", first))
        return build.apply("div", one, build.apply("add", one, falling))
    if name == "round":
        name = "round_to_even" if int(params["rounding_method"]) else "round"
    return build.operation(_ON_FLAGS.get(name, name) if dtype == BOOL else name, inputs, (), dtype)


def _chosen(build: Builder, which: Value, *cases: Value) -> Value:
    if which.dtype == BOOL:
        return select(build, which, cases[-1], cases[0])
    result = cases[0]
    for number, case in enumerate(cases[1:], 1):
        is_reached = build.apply("le", build.constant(number, which.dtype), which)
        result = select(build, is_reached, case, result)
    return result


def _power(build: Builder, base: Value, exponent: int, dtype: DType) -> Value:
    if exponent <= 0:
        one = constant(build, 1, dtype)
        if not exponent:
            return one
        return apply(build, "div", [one, _power(build, base, -exponent, dtype)], dtype)
    if exponent == 1:
        return base
    root = _power(build, base, exponent // 2, dtype)
    square = apply(build, "mul", [root, root], dtype)
    return apply(build, "mul", [square, base], dtype) if exponent % 2 else square
