"""The function by which a kernel is called."""

from __future__ import annotations

from collections.abc import Sequence

from converter.kernels.ir.graph import Block, Check, Value
from converter.kernels.llvm.functions import (
    FAILED,
)
from converter.kernels.llvm.scalars import ScalarWriter, Target
from converter.kernels.llvm.sharing import Outermost
from converter.kernels.llvm.text import FALSE, Term, literal, word


def define_kernel(target: Target, name: str, inputs: Sequence[Value], block: Block) -> None:
    """`i32 name(ptr)` takes the addresses of the inputs, of the sizes, and then of the outputs."""
    positions = {buffer: position for position, buffer in enumerate(inputs)}
    first = len(inputs) + len(target.sizes)
    positions |= {buffer: position for position, buffer in enumerate(block.results, first)}
    body = Outermost(target, list(positions))
    body.run(block)
    function, entry, addresses = body.define(), ScalarWriter(target), Term("ptr", "%addresses")
    code = entry.code

    def address(position: int) -> Term:
        return code.load("ptr", code.offset(addresses, "ptr", word(position)))

    pointers = {buffer: address(position) for buffer, position in positions.items()}
    entry.sizes = {
        x: code.load("i64", address(at)) for at, x in enumerate(entry.sizes, len(inputs))
    }
    status = code.call("i32", function, *pointers.values(), *entry.sizes.values())
    checks = [node for node in block.walk() if isinstance(node, Check)]
    shown = {block.results[place] for check in checks for place in check.places}

    def clear() -> None:
        """A program runs on after a failed check, and must not meet stale memory."""
        for output in block.results:
            if output not in shown and output not in inputs:
                size = entry.size(output.bytes)
                code.external(
                    "void", "llvm.memset.p0.i64", pointers[output], literal(0, "i8"), size, FALSE
                )

    if checks and not target.is_direct:
        code.when(code.binary("icmp eq", status, FAILED), clear, is_rare=True)
    code.do(f"ret {status}")
    code.define(f"i32 @{name}({addresses})")
