"""Lines for generated statements that must not show in a trace."""

import dis
import re
from types import CodeType

_WITH_EXCEPT_START, _POP_TOP = dis.opmap["WITH_EXCEPT_START"], dis.opmap["POP_TOP"]
# The location table's format is in CPython's InternalDocs/code_objects.md.
_ENTRY = re.compile(rb"[\x80-\xff][\x00-\x7f]*")
_NO_LOCATION, _LONG_FORM, _LINE_ONLY = 0xF8, 0xF0, 0xE8


def with_first_line(code: CodeType, first_line: int) -> CodeType:
    """Changes `co_firstlineno`, from which the line table counts, and moves no instruction."""
    entries, previous = [], first_line
    for line, end_line, *columns in code.co_positions():
        if line is None or line < 0:
            entries.append(_no_location(1))
            continue
        rest = [(end_line or line) - line, *(0 if at is None else at + 1 for at in columns)]
        entries += bytes([_LONG_FORM]), _signed(line - previous), *map(_unsigned, rest)
        previous = line
    return code.replace(co_firstlineno=first_line, co_linetable=b"".join(entries))


def with_raisable_exit(code: CodeType) -> bytes:
    """The location table of `code`, with a line for the `__exit__` of a `with` that has none.

    Such a `with` causes no line events. But if its `__exit__` raises while handling an exception,
    the traceback has no line either, which JAX and pytest cannot print.
    """
    opcodes, table = code.co_code[::2], code.co_linetable
    lines = {start // 2: line for start, _, line in code.co_lines()}
    for call in re.finditer(re.escape(bytes([_WITH_EXCEPT_START])), opcodes):
        starts = [start for start in lines if start <= call.start()]
        if lines[starts[-1]] is None:
            running = next(lines[start] for start in reversed(starts) if lines[start] is not None)
            delta = code.co_firstlineno - (running or 0)
            # Lines are relative. It is set back on the path for an `__exit__` that swallows.
            table = _given_line(table, call.start(), delta)
            return _given_line(table, opcodes.index(_POP_TOP, call.start()), -delta)
    return table


def _given_line(table: bytes, instruction: int, delta: int) -> bytes:
    position = 0
    for entry in _ENTRY.finditer(table):
        length = (table[entry.start()] & 7) + 1
        if instruction < position + length:
            before, after = instruction - position, position + length - instruction - 1
            parts = [_no_location(before), bytes([_LINE_ONLY]), _signed(delta), _no_location(after)]
            return b"".join([table[: entry.start()], *parts, table[entry.end() :]])
        position += length
    return table


def _no_location(length: int) -> bytes:
    return bytes([_NO_LOCATION | length - 1]) if length else b""


def _signed(number: int) -> bytes:
    return _unsigned(abs(number) << 1 | (number < 0))


def _unsigned(number: int) -> bytes:
    return bytes([number]) if number < 64 else bytes([64 | number & 63]) + _unsigned(number >> 6)
