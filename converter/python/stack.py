"""Reading and writing the variables of a running Python frame."""

from __future__ import annotations

import dis
import sys
import traceback
from collections.abc import Iterator, Mapping
from types import CellType, FrameType, GeneratorType
from typing import Any

from converter.errors import is_generated


def write_variables(frame: FrameType, values: Mapping[str, Any]) -> None:
    variables = frame.f_locals
    for name, value in values.items():
        variables[name] = value
    if sys.version_info < (3, 13):  # `f_locals` is a copy there. This is how debuggers do it.
        import ctypes

        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


def read_variables(frame: FrameType) -> dict[str, Any]:
    return dict(frame.f_locals)


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    """`frame` and its callers."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_mostly_used() -> bool:
    """Whether this thread's stack is well on its way to the recursion limit."""
    try:
        sys._getframe(sys.getrecursionlimit() * 2 // 3)
    except ValueError:
        return False
    return True


def generated_frames() -> Iterator[FrameType]:
    """The frames of converted code on this thread's stack, innermost first."""
    return (frame for frame in frames_from(sys._getframe(1)) if is_generated(frame.f_code))


def generated_lines(error: BaseException) -> list[tuple[str, int]]:
    """The file and line of each converted function that was running when `error` was raised."""
    frames = traceback.walk_tb(error.__traceback__)
    return [(f.f_code.co_filename, line) for f, line in frames if is_generated(f.f_code)]


def position_of(generator: GeneratorType[Any, Any, Any]) -> tuple[int, list[int]] | None:
    """It changes when the generator advances. None if it is running or has ended."""
    frame = generator.gi_frame
    if frame is None or generator.gi_running:
        return None
    return frame.f_lasti, [id(value) for value in frame.f_locals.values()]


def read_cell(cell: CellType, if_empty: Any = None) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return if_empty


def is_comparing(frame: FrameType) -> bool:
    """Whether `==`, `in` or their like is running, and not a call that compares on its own."""
    while frame.f_code.co_name == "__eq__" and frame.f_back:
        frame = frame.f_back
    return dis.opname[frame.f_code.co_code[frame.f_lasti]] in ("COMPARE_OP", "CONTAINS_OP")


def drops_result(frame: FrameType) -> bool:
    """Whether the call that `frame` is making is a statement of its own."""
    code = frame.f_code.co_code
    later = (dis.opname[opcode] for opcode in code[frame.f_lasti + 2 :: 2])
    # Python 3.11 may make the call from the PRECALL that comes before its CALL.
    skipped = ("CACHE", "CALL") if dis.opname[code[frame.f_lasti]] == "PRECALL" else ("CACHE",)
    return next(name for name in later if name not in skipped) == "POP_TOP"
