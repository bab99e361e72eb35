"""Turns what Python or a framework raised while tracing into a StagingError."""

from __future__ import annotations

import re
import traceback
import weakref
from types import CodeType

from converter.backends.registry import Backends
from converter.errors import (
    Location,
    StagingError,
    in_users_words,
    is_generated,
    is_installed,
    is_ours,
)
from converter.python import origins
from converter.runtime.core.session import state

#: Why a callee with this code ran as it is.
unconverted: weakref.WeakKeyDictionary[CodeType, str] = weakref.WeakKeyDictionary()


_INTERNAL_CLASS = re.compile(
    r"'(\w+Tracer|FakeTensor|FunctionalTensor|SymbolicTensor|Number|OneOf|Text)'"
)
_WITH_SIZES = "jax.", "numpy.", "converter.frameworks.", "converter.runtime.library.numpy."
_NEEDED_BY = "_converter_needed_by"
#: Whether a stand-in is the cause of the error, where that has been looked into.
_IS_STAND_INS = "_converter_is_stand_ins"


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
    # A framework's own code may count on catching what its arrays cause.
    if _is_tracer_error(error, backends) or is_numpy_code() and vars(error).get(_IS_STAND_INS):
        return _instead_of(error, _needs_contents(error))
    if may_be_due_to_sizes(error):
        return _instead_of(error, f"This needs the sizes of its arrays: {_summary(error)}")
    return None


def _is_tracer_error(error: BaseException, backends: Backends) -> bool:
    return any(backend.is_tracer_error(error) for backend in backends.all())


def is_numpy_code() -> bool:
    return bool(state.session.options.numpy or state.session.is_hosted)


def _instead_of(error: BaseException, reason: str, where: Location | None = None) -> StagingError:
    return StagingError(reason, raised_at(error) or where).instead_of(error)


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
    if isinstance(error, StagingError):  # It is a refusal already, and names the right line.
        return None
    is_stand_ins = vars(error).get(_IS_STAND_INS)
    if is_stand_ins is None and isinstance(error, TypeError) and hasattr(error, _NEEDED_BY):
        is_stand_ins = _INTERNAL_CLASS.search(str(error).partition("\n")[0])
    if is_stand_ins is None and in_users_words(line := _first_line(error)) != line:
        is_stand_ins = _is_from_library(error)
    # A library may have put an error of its own in place of the framework's.
    hidden = error.__cause__ or error.__context__
    if is_stand_ins or hidden and _is_tracer_error(hidden, backends):
        return _instead_of(error, _needs_contents(error))
    return None


def _is_from_library(error: BaseException) -> bool:
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    if not frames or is_generated(code := frames[-1].f_code):
        return False
    library = origins.library_of_namespace(frames[-1].f_globals)
    knows_traced = library == "converter" or library in origins.TRACING_FRAMEWORKS
    return is_installed(code.co_filename) and not knows_traced


def judge(error: BaseException, is_stand_ins: bool) -> None:
    """Note whether ordinary values would have been spared `error`. The innermost verdict counts."""
    vars(error).setdefault(_IS_STAND_INS, is_stand_ins)


def reword(error: BaseException) -> None:
    """For one that Python would raise too, though about other classes."""
    if type(error) in (TypeError, AttributeError) and list(map(type, error.args)) == [str]:
        error.args = (in_users_words(error.args[0], prefix=""),)


def raised_in_block(error: Exception, backends: Backends, where: Location) -> StagingError:
    if isinstance(error, RecursionError):
        return endless_recursion(where)
    return refusal_for(error, backends) or _instead_of(
        error,
        f"This raised {_summary(error)}\nIt is staged under the traced condition or loop on line "
        f"{where.line}, so its Python runs while tracing, whether or not the compiled program "
        "takes this path. Make it work on every path, or guard it with a test on Python values.",
        where,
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
                f"converted: {reason}\nHave it converted, or call it outside the compiled function."
                f"\n{_symptom(error)}"
            )
    if code := _called_implicitly(error):
        return (
            f"`{code.co_qualname}` needs the contents of a traced value, and runs unconverted, "
            "because converted code does not call it by name. Decorate it with `@convert`.\n"
            f"{_symptom(error)}"
        )
    staged = "NumPy functions that are staged" if is_numpy_code() else "framework's own operations"
    return (
        f"{getattr(error, _NEEDED_BY, 'This')} needs the contents of a traced value, which are "
        f"unknown until the compiled program runs. Write this step with the {staged}, move it out "
        "of the compiled function, or make that value static.\n"
        f"{_symptom(error)}"
    )


def _called_implicitly(error: BaseException) -> CodeType | None:
    """The user's own function in which it was raised, if unconverted, as an operator method is."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_generated(frame.f_code):
            break
        if is_installed(frame.f_code.co_filename):
            continue
        if origins.library_of(frame.f_globals.get("__name__"), frame.f_code.co_filename) is None:
            return frame.f_code
    return None


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {_first_line(error)}"


def _symptom(error: BaseException) -> str:
    return f"The error behind this: {_first_line(error)}"


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def raised_at(error: BaseException) -> Location | None:
    frames = traceback.walk_tb(error.__traceback__)
    ours = [Location.of(frame.f_code, line) for frame, line in frames if is_generated(frame.f_code)]
    return next((where for where in ours[::-1] if not is_ours(where.filename)), None)
