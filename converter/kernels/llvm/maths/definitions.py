"""Wraps an algorithm's straight-line code in a function that asks libm about the rare lanes."""

from collections.abc import Sequence

from converter.kernels.llvm.maths.builder import Floats, Format, Result
from converter.kernels.llvm.text import TRUE, Code, Module, Term

# Every copy of a longer body costs compile time, so LLVM is left to decide about those.
_LONGEST_ALWAYS_INLINED = 64


def definition(symbol: str, name: str, arguments: Sequence[Floats], result: Result) -> list[str]:
    """The pieces of IR for a function that returns `result`, corrected by libm's `name`."""
    block = result.value.block
    code, format, kind = block.code, block.format, block.float_type
    vectors = [Term(kind, each.name) for each in (result.value, *arguments)]

    def corrected() -> list[Term]:
        scalar = f"@{name}{format.libm_suffix}"
        types = ", ".join([format.name] * len(arguments))
        code.module.add(f"declare {format.name} {scalar}({types})")
        slots = [code.stack(kind, alignment=8) for _ in vectors]
        for vector, slot in zip(vectors, slots, strict=True):
            code.store(vector, slot)
        loop = _rare_lanes_loop(code.module, format, len(arguments))
        code.call("void", loop, Term("ptr", scalar), code.cast("zext", rare, "i64"), *slots)
        return [code.load(kind, slots[0])]

    value = vectors[0]
    if result.rare is not None:
        # Lane 0 becomes bit 0, on the little-endian targets that llvmlite is built for.
        rare = code.cast("bitcast", Term(block.mask_type, result.rare.name), f"i{block.lanes}")
        (value,) = code.choose(code.binary("icmp ne", rare, 0), corrected, lambda: vectors[:1])
    code.do(f"ret {value}")
    inlining = " alwaysinline" if len(block.registers) <= _LONGEST_ALWAYS_INLINED else ""
    code.define(f"internal {kind} @{symbol}({', '.join(map(str, arguments))}){inlining}")
    return list(code.module.pieces)


def _rare_lanes_loop(module: Module, format: Format, arity: int) -> str:
    """A loop over the set bits of a mask. Functions of any lane count share it, to compile less."""
    code, scalar, symbol = Code(module), format.name, f"maths.rare_lanes.f{format.bits}.{arity}"
    output, *inputs = slots = [Term("ptr", f"%slot{index}") for index in range(1 + arity)]

    def body(state: list[Term], _: object) -> list[Term]:
        (left,) = state
        lane = code.intrinsic("cttz", left, TRUE)
        items = [str(code.load(scalar, code.offset(each, scalar, lane))) for each in inputs]
        item = code.let(scalar, f"call {scalar} %function({', '.join(items)})")
        code.store(item, code.offset(output, scalar, lane))
        rest = code.binary("and", left, code.binary("sub", left, 1))
        return [code.binary("icmp ne", rest, 0), rest]

    code.repeat(TRUE, [Term("i64", "%lanes")], body)
    code.do("ret void")
    parameters = ", ".join(["ptr %function", "i64 %lanes", *map(str, slots)])
    code.define(f"internal void @{symbol}({parameters}) noinline cold")
    return symbol
