"""The variables whose values wait on a frame's own stack, as `a` does in `(a, f())`."""

from __future__ import annotations

import dis
import functools
from types import CodeType

_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")
_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs})


@functools.lru_cache(maxsize=1024)
def waiting(code: CodeType, offset: int) -> frozenset[str]:
    """While the instruction at `offset` runs. Only the straight code before it is looked at."""
    every = list(dis.get_instructions(code))
    end = sum(instruction.offset <= offset for instruction in every)
    end += every[end - 1].opname == "PRECALL"
    names, depth, lowest = set(), 0, 0
    for instruction in reversed(every[:end]):
        if instruction.opcode in _JUMPS:
            break
        if instruction.opname.startswith(_LOADS) and instruction.opname != "LOAD_FAST_AND_CLEAR":
            loaded = (
                instruction.argval if type(instruction.argval) is tuple else [instruction.argval]
            )
            names |= {name for below, name in enumerate(loaded[::-1]) if depth - below < lowest}
        lowest = min(lowest, depth)
        depth -= dis.stack_effect(instruction.opcode, instruction.arg)
        if instruction.is_jump_target:
            break
    return frozenset(names)
