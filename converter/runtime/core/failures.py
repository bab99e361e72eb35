"""Turns what Python or a framework raised while tracing into a StagingError."""

from __future__ import annotations

import re
import traceback
import weakref
from types import CodeType

from converter.backends.registry import Backends
from converter.errors import Location, StagingError, is_generated, is_ours
from converter.python import origins
from converter.runtime.core.session import state

#: Why a callee with this code ran as it is.
unconverted: weakref.WeakKeyDictionary[CodeType, str] = weakref.WeakKeyDictionary()


_INTERNAL_CLASS = re.compile(
    r"'(\w+Tracer|FakeTensor|FunctionalTensor|SymbolicTensor|Number|OneOf|Text)'"
)
_WITH_SIZES = "jax.", "numpy.", "converter.frameworks.", "converter.runtime.library.numpy."
_NEEDED_BY = "_converter_needed_by"


def caused_by_staging(error: BaseException, backends: Backends) -> StagingError | None:
    """The error to raise instead of `error`, if ordinary values would not have caused it."""
    if isinstance(error, NameError):
        quoted = re.search(r"variable '(\w+)'", str(error))
        if quoted and quoted[1] in state.session.unbound:
            reason, where = state.session.unbound[quoted[1]]
            reader = raised_at(error)
            return StagingError(
                reason + (f" Line {reader.line} reads it." if reader else ""), where
            )
    if any(backend.is_tracer_error(error) for backend in backends.all()):
        return StagingError(_needs_contents(error), raised_at(error))
    if may_be_due_to_sizes(error):
        return StagingError(
            f"This needs the sizes of its arrays: {_summary(error)}", raised_at(error)
        )
    return None


def may_be_due_to_sizes(error: BaseException) -> bool:
    """If so, a trace for the call's own sizes must show whether Python raises it too."""
    if state.session.region is None:
        return False
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    return isinstance(error, TypeError) or any(name.startswith(_WITH_SIZES) for name in modules)


def refusal_for(error: BaseException, backends: Backends) -> StagingError | None:
    """As `caused_by_staging`, for an error that nothing has caught.

    Python's own TypeError for a traced value names a class that the user has never heard of.
    """
    if cause := caused_by_staging(error, backends):
        return cause
    if isinstance(error, TypeError) and _INTERNAL_CLASS.search(str(error).partition("\n")[0]):
        if hasattr(error, _NEEDED_BY):
            return StagingError(_needs_contents(error), raised_at(error))
    return None


def raised_in_block(error: Exception, backends: Backends, where: Location) -> StagingError:
    if isinstance(error, RecursionError):
        return endless_recursion(where)
    return refusal_for(error, backends) or StagingError(
        f"This raised {_summary(error)}\nIt is staged under the traced condition or loop on line "
        f"{where.line}, so its Python runs while tracing, whether or not the compiled program "
        "takes this path. Make it work on every path, or guard it with a test on Python values.",
        raised_at(error) or where,
    )


def endless_recursion(where: Location) -> StagingError:
    return StagingError(
        f"`{where.function}` calls itself under this traced condition. Both outcomes are traced, "
        "and this recursion cannot be staged. Have it call itself by name, write it as a loop, or "
        "limit its depth with a Python int.",
        where,
    )


def blame(error: BaseException, what: str) -> None:
    """Note what raised `error`, in case it proves to be a refusal. The innermost cause counts."""
    vars(error).setdefault(_NEEDED_BY, what)


def _needs_contents(error: BaseException) -> str:
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if reason := unconverted.get(frame.f_code):
            return (
                f"`{frame.f_code.co_qualname}` needs the contents of a traced value, and was not "
                f"converted: {reason}\nThe framework says: {_summary(error)}"
            )
    if code := _called_implicitly(error):
        return (
            f"`{code.co_qualname}` needs the contents of a traced value, and runs unconverted, "
            "because converted code does not call it by name. Decorate it with `@convert`.\n"
            f"The framework says: {_summary(error)}"
        )
    return (
        f"{getattr(error, _NEEDED_BY, 'This')} needs the contents of a traced value, which are "
        "unknown until the compiled program runs. Use the framework's own operation, or make that "
        "value static.\n"
        f"The framework says: {_summary(error)}"
    )


def _called_implicitly(error: BaseException) -> CodeType | None:
    """The user's own function in which it was raised, if unconverted, as an operator method is."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_generated(frame.f_code):
            break
        if origins.library_of(frame.f_globals.get("__name__"), frame.f_code.co_filename) is None:
            return frame.f_code
    return None


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"


def raised_at(error: BaseException) -> Location | None:
    frames = traceback.walk_tb(error.__traceback__)
    ours = [Location.of(frame.f_code, line) for frame, line in frames if is_generated(frame.f_code)]
    return next((where for where in ours[::-1] if not is_ours(where.filename)), None)
