"""A call of Python, or of a ufunc's loop, from a kernel."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from converter.kernels.ir.graph import DType
from converter.kernels.llvm.text import Code, Term, word

#: `i32 (i64 number, ptr buffers, ptr sizes)` gives 0, or the status that the kernel ends with.
CALL_HOST = "converter_call_host"


class HostCall:
    """`function` takes NumPy's views of some buffers, and may write to the first."""

    #: By number, for as long as a kernel keeps each.
    every = weakref.WeakValueDictionary[int, "HostCall"]()
    _numbers = itertools.count()

    def __init__(
        self, function: Callable[..., Any], dtypes: Sequence[DType], ranks: Sequence[int]
    ) -> None:
        self.function, self.dtypes, self.ranks = function, dtypes, ranks
        self.number = next(self._numbers)
        self.every[self.number] = self
        #: What it has raised in each thread, until the kernel's caller takes that.
        self.errors: dict[int, BaseException] = {}


def call(code: Code, host: HostCall, buffers: Sequence[Term], sizes: Sequence[Term]) -> Term:
    return code.external(
        "i32", CALL_HOST, word(host.number), code.row_of(buffers), code.row_of(sizes)
    )


def call_loop(
    code: Code,
    loop: str,
    data: str | None,
    buffers: Sequence[Term],
    count: Term,
    steps: Sequence[int],
) -> None:
    """A ufunc's inner loop, which takes its output last."""
    if data:
        code.module.add(f"@{data} = external global i8")
    rows = [*buffers[1:], buffers[0]], [count], [*map(word, (*steps[1:], steps[0]))]
    given = (code.row_of(row) for row in rows)
    code.external("void", loop, *given, Term("ptr", f"@{data}" if data else "null"))
