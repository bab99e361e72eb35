"""Tells an error that a stand-in has caused from one that Python would raise too."""

from __future__ import annotations

import itertools
import re
import traceback
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from converter.errors import StagingError, in_users_words, is_generated, is_installed
from converter.python import origins
from converter.runtime.core import checks, failures
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.number import numbers
from converter.runtime.values.one_of import OneOf
from converter.state.markers import ATOMS
from converter.state.walk import Walk

#: How CPython says that a call does not fit a signature, whatever its values are.
_BAD_CALL = re.compile(
    r"takes .*argument|missing .*argument|keyword argument|multiple values|is not callable"
    r"|expected .*\d+ arguments?"
)
_SHOWS_STAND_IN = re.compile(r"<traced|of traced (size|length)>")
#: Compiled code rejects an argument with one of these, or with its module's own `error`.
_REJECTIONS = TypeError, ValueError, AttributeError, BufferError, SystemError
_EXAMPLES = dict.fromkeys([bool, int, float, complex], 1) | dict.fromkeys(
    [str, list, tuple, set], ""
)


def _is_traced(value: object) -> bool:
    return kinds.is_staged(value) or state.session.backends.tracer(value) is not None


def _classes_of(value: Any) -> list[type]:
    """Those that it may have in Python. None are known for one of a framework's arrays."""
    if type(value) is OneOf:
        return [kind for each in value.alternatives.values() for kind in _classes_of(each)]
    if kinds.is_staged(value):
        return [value.python_type]
    if not _is_traced(value):
        return [type(value)]
    return list(filter(None, [numbers.python_type(value, or_perhaps=True)]))


def of_attribute(error: Exception, owner: Any, name: str) -> None:
    owner = owner if (stand_in := kinds.stand_in_of(owner)) is None else stand_in
    if isinstance(error, AttributeError) and name in str(error) and _is_traced(owner):
        classes = _classes_of(owner)
        failures.judge(error, exists := any(hasattr(kind, name) for kind in classes))
        if len(classes) == 1 and not exists and in_users_words(str(error)) != str(error):
            error.args = (f"'{classes[0].__name__}' object has no attribute '{name}'",)


def of_operation(error: Exception, operation: Callable[..., Any], operands: Sequence[Any]) -> None:
    """Python's own classes reject an operand for its class, so any value of that will show it."""
    if type(error) is not TypeError or not any(map(_is_traced, operands)):
        return
    examples = []
    for operand in operands:
        kind: Any = next(iter(_classes_of(operand)), object)
        if not _is_traced(operand) and kind in ATOMS:
            examples.append(operand)
        elif kind in _EXAMPLES:
            examples.append(kind(_EXAMPLES[kind]))
        else:
            return
    try:
        operation(*examples)
    except TypeError as pythons:
        error.args = pythons.args
        failures.judge(error, False)
    except (ArithmeticError, ValueError):
        pass
    else:
        failures.judge(error, True)


def of_call(error: Exception, callee: Any, given: Sequence[Any]) -> None:
    """For code that is not converted. It cannot be run again, since it may have effects."""
    if isinstance(error, StagingError) or checks.is_deliberate(error):
        return
    if isinstance(error, AttributeError) and error.name and _is_traced(error.obj):
        return of_attribute(error, error.obj, error.name)
    text = str(error).partition("\n")[0]
    if isinstance(error, TypeError) and _BAD_CALL.search(text):
        return failures.judge(error, False)
    shows_stand_in = in_users_words(text) != text or _SHOWS_STAND_IN.search(text)
    if shows_stand_in or _is_rejection(error):
        walk = Walk(state.session.backends, seeks_holders=True, skips_plain_data=True)
        walk.add_values([callee, getattr(callee, "__self__", None), *given])
        if any(_is_traced(kinds.current(value)) for value in walk.objects.values()):
            failures.judge(error, True)
    return None


def _is_rejection(error: Exception) -> bool:
    """Whether a library turned an argument down, with no code involved that knows traced values."""
    if not isinstance(error, _REJECTIONS) and type(error).__name__ not in (
        "error",
        "ArgumentError",
    ):
        return False
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    inner = list(itertools.dropwhile(_makes_the_call, frames))
    for frame in inner:
        library = origins.library_of_namespace(frame.f_globals)
        if library == "converter" or library in origins.TRACING_FRAMEWORKS:
            return False
        if is_generated(frame.f_code):
            return False
        # The user's own test of a class fails for a stand-in too.
        if not is_installed(frame.f_code.co_filename) and not _is_test_of_class(error):
            return False
    # A library's own `raise ValueError` is about what it could see, such as a shape.
    return not (inner and isinstance(error, ValueError) and checks.is_by_statement(error))


def _is_test_of_class(error: Exception) -> bool:
    return isinstance(error, TypeError) and failures.is_numpy_code()


def _makes_the_call(frame: FrameType) -> bool:
    modules = ".calling.calls", ".treatments", ".world", ".watching"
    return str(frame.f_globals.get("__name__")).endswith(modules)
