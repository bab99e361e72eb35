"""The variables that a statement which is under way has read, or has yet to read."""

from __future__ import annotations

import dis
import functools
from types import CodeType

_LOADS = ("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL")
_JUMPS = frozenset({*dis.hasjrel, *dis.hasjabs})
_NO_NEXT = ("JUMP_FORWARD", "JUMP_BACKWARD", "RETURN_", "RAISE_", "RERAISE")


@functools.lru_cache(maxsize=1024)
def waiting(code: CodeType, offset: int) -> frozenset[str]:
    """Those on the frame's own stack while the instruction at `offset` runs, as `a` in `(a, f())`.

    Only the straight code before it is looked at.
    """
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


@functools.lru_cache(maxsize=1024)
def ahead(code: CodeType, offset: int, lines: range) -> frozenset[str]:
    """Those that may be read after that instruction and within `lines`, as `a` in `(f(), a)`."""
    every = list(dis.get_instructions(code))
    positions = {instruction.offset: at for at, instruction in enumerate(every)}
    names: set[str] = set()
    pending, seen = [sum(instruction.offset <= offset for instruction in every)], {len(every)}
    while pending:
        if (at := pending.pop()) in seen:
            continue
        seen.add(at)
        instruction = every[at]
        if (line := instruction.positions and instruction.positions.lineno) and line not in lines:
            continue
        if "LOAD_FAST" in instruction.opname or instruction.opname in (
            "LOAD_DEREF",
            "LOAD_CLOSURE",
        ):
            loaded = instruction.argval
            names.update(loaded if type(loaded) is tuple else [loaded])
        if instruction.opcode in _JUMPS:
            pending.append(positions[instruction.argval])
        if not instruction.opname.startswith(_NO_NEXT):
            pending.append(at + 1)
    return frozenset(names)
