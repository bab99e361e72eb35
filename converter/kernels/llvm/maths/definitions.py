"""Wraps an algorithm's straight-line code in a function that asks libm about the rare lanes."""

from collections.abc import Sequence

from converter.kernels.llvm.maths.builder import Block, Floats, Format, Result

# Every copy of a longer body costs compile time, so LLVM is left to decide about those.
_LONGEST_ALWAYS_INLINED = 64


def definition(symbol: str, name: str, arguments: Sequence[Floats], result: Result) -> list[str]:
    """The pieces of IR for a function that returns `result`, corrected by libm's `name`."""
    block = result.value.block
    body = block.lines()
    inlining = " alwaysinline" if len(body) <= _LONGEST_ALWAYS_INLINED else ""
    pieces = sorted(block.declarations)
    if result.rare is None:
        body.append(f"ret {result.value}")
    else:
        format, arity = block.format, len(arguments)
        scalar = f"@{name}{format.libm_suffix}"
        loop = f"@maths.rare_lanes.f{format.bits}.{arity}"
        pieces += [
            f"declare {format.name} {scalar}({', '.join([format.name] * arity)})",
            "declare i64 @llvm.cttz.i64(i64, i1)",
            _rare_lanes_loop(loop, format, arity),
        ]
        body += _return_corrected(block, loop, scalar, arguments, result)
    header = f"define internal {block.float_type} @{symbol}({', '.join(map(str, arguments))})"
    return [*pieces, _function(f"{header} nounwind{inlining}", body)]


def _return_corrected(
    block: Block, loop: str, scalar: str, arguments: Sequence[Floats], result: Result
) -> list[str]:
    vectors = [result.value, *arguments]
    slots = [f"%slot{index}" for index in range(len(vectors))]
    pointers = ", ".join(f"ptr {slot}" for slot in slots)
    lane_bits = f"i{block.lanes}"
    return [
        *(f"{slot} = alloca {block.float_type}, align 8" for slot in slots),
        # Lane 0 becomes bit 0, on the little-endian targets that llvmlite is built for.
        f"%lanes = bitcast {result.rare} to {lane_bits}",
        f"%any = icmp ne {lane_bits} %lanes, 0",
        "br i1 %any, label %rare, label %usual",
        "usual:",
        f"ret {result.value}",
        "rare:",
        *(
            f"store {value}, ptr {slot}, align 8"
            for value, slot in zip(vectors, slots, strict=True)
        ),
        f"%wanted = zext {lane_bits} %lanes to i64",
        f"call void {loop}(ptr {scalar}, i64 %wanted, {pointers})",
        f"%corrected = load {block.float_type}, ptr {slots[0]}, align 8",
        f"ret {block.float_type} %corrected",
    ]


def _rare_lanes_loop(symbol: str, format: Format, arity: int) -> str:
    """A loop over the set bits of a mask. Functions of any lane count share it, to compile less."""
    scalar = format.name
    inputs = [f"%input{index}" for index in range(arity)]
    parameters = ", ".join(f"ptr {pointer}" for pointer in inputs)
    body = [
        "br label %loop",
        "loop:",
        "%left = phi i64 [%lanes, %entry], [%rest, %loop]",
        "%lane = call i64 @llvm.cttz.i64(i64 %left, i1 true)",
    ]
    for pointer in inputs:
        body += [
            f"{pointer}.at = getelementptr {scalar}, ptr {pointer}, i64 %lane",
            f"{pointer}.item = load {scalar}, ptr {pointer}.at",
        ]
    body += [
        f"%item = call {scalar} %function({', '.join(f'{scalar} {p}.item' for p in inputs)})",
        f"%output.at = getelementptr {scalar}, ptr %output, i64 %lane",
        f"store {scalar} %item, ptr %output.at",
        "%borrowed = sub i64 %left, 1",
        "%rest = and i64 %left, %borrowed",
        "%more = icmp ne i64 %rest, 0",
        "br i1 %more, label %loop, label %done",
        "done:",
        "ret void",
    ]
    header = f"define internal void {symbol}(ptr %function, i64 %lanes, ptr %output, {parameters})"
    return _function(f"{header} nounwind noinline cold", body)


def _function(header: str, body: Sequence[str]) -> str:
    lines = (line if line.endswith(":") else f"  {line}" for line in body)
    return "\n".join([f"{header} {{", "entry:", *lines, "}"])
