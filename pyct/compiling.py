"""Runs Python's compiler on code it has seen before, and compares what comes out."""

import __future__

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from inspect import CO_ITERABLE_COROUTINE, CO_NESTED
from types import CodeType
from typing import Any

FUTURE_FLAGS: int = __future__.annotations.compiler_flag | __future__.barry_as_FLUFL.compiler_flag
_CO_METHOD = 0x8000000  # Since Python 3.14.
# The flags that depend on where a function stands and what decorated it, and not on its body.
PLACE_FLAGS = CO_NESTED | CO_ITERABLE_COROUTINE | _CO_METHOD


_REPEATED_WARNINGS = [
    ("ignore", None, SyntaxWarning, None, 0),
    ("ignore", re.compile(r"invalid (.*escape sequence|\w+ literal)"), DeprecationWarning, None, 0),
    ("ignore", re.compile("assertion is always true"), Warning, None, 0),  # pytest's.
]


@contextmanager
def no_compiler_warnings() -> Iterator[None]:
    """Silences the warnings that the user already got when the code was first compiled."""
    # `catch_warnings` is not thread-safe, and makes warnings that show once show again.
    filters = _filters_in_force()
    filters[:0] = _REPEATED_WARNINGS
    try:
        yield
    finally:
        for entry in _REPEATED_WARNINGS:
            with suppress(ValueError):  # Another thread has reset the filters.
                filters.remove(entry)


def _filters_in_force() -> Any:
    """Since Python 3.14, `catch_warnings` may keep its filters in a context variable."""
    of_this_context = getattr(warnings, "_get_filters", None)
    return of_this_context() if of_this_context else warnings.filters


def compile_quietly(source: Any, filename: str, flags: int = 0, optimize: int = -1) -> Any:
    with no_compiler_warnings():
        return compile(source, filename, "exec", flags, dont_inherit=True, optimize=optimize)


def nested_codes(code: CodeType) -> list[CodeType]:
    """Returns `code` and every code object inside it, outermost first."""
    codes = [code]
    for outer in codes:
        codes += [const for const in outer.co_consts if type(const) is CodeType]
    return codes


def same_code(first: CodeType, second: CodeType) -> bool:
    """Tells whether two code objects do the same on the same lines, whatever they are called."""
    return first == second or (
        first.co_code == second.co_code and _fingerprint(first) == _fingerprint(second)
    )


def _fingerprint(value: object) -> object:
    if isinstance(value, CodeType):
        return (
            value.co_code,
            value.co_exceptiontable,
            (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount),
            value.co_flags & ~PLACE_FLAGS,
            (value.co_names, value.co_varnames, value.co_cellvars, value.co_freevars),
            tuple(line for line, *_ in value.co_positions()),
            _fingerprint(value.co_consts),
        )
    if isinstance(value, tuple | frozenset):
        return type(value)(map(_fingerprint, value))
    # `==` confuses 0.0 with -0.0 and 1 with True, and no NaN equals another.
    return type(value), repr(value) if isinstance(value, float | complex | slice) else value
