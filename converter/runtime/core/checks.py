"""Errors that the compiled program raises when it runs."""

from __future__ import annotations

import builtins
import contextlib
import dataclasses
import dis
from collections.abc import Iterator
from types import FrameType, TracebackType
from typing import Any

import gast

from converter.backends.failures import Check
from converter.backends.protocol import Backend
from converter.backends.values import Message, Values
from converter.errors import Location, StagingError, is_generated, is_ours
from converter.pyct.trees import to_ast
from converter.python import stack
from converter.runtime.core import catching, conditions, reports
from converter.runtime.core.capacity import CapacityExceeded
from converter.runtime.core.catching import Raised
from converter.runtime.core.frames import program_of
from converter.runtime.core.program import spans
from converter.runtime.core.session import state

_RAISE = dis.opmap["RAISE_VARARGS"]
#: An attribute of an error that the original would not raise, as Numba would go outside an array.
UNCHECKED_EAGERLY = "_converter_unchecked_eagerly"


def fail_if(
    backend: Backend, failed: Any, message: str, where: Location, is_users: bool = False
) -> None:
    """Fail at run time on the paths where `failed` holds."""
    add(backend, failed, Check(f"{message} ({where})", None, is_users))


def raise_if(
    backend: Backend,
    failed: Any,
    error: Exception,
    where: Location,
    is_users: bool = False,
    is_optional: bool = False,
) -> None:
    """Raise `error` at run time on the paths where `failed` holds."""
    # With `capacity` or `checks="all"`, the user has asked for this check.
    is_users |= isinstance(error, CapacityExceeded) or state.session.options.checks == "all"
    check, values = reports.check_for(backend, error, where, is_users)
    add(backend, failed, dataclasses.replace(check, is_optional=is_optional), values)


def add(backend: Backend, failed: Any, check: Check, values: Values = ()) -> None:
    ok = conditions.negate(backend, conditions.on_this_path(backend, failed))
    if ok is not True:
        made().append(check)
        backend.check(backend.cast(ok, backend.type_of(ok)), Message(check, values))
        # A later loop must not spin on the values that were refused.
        conditions.assume(backend, failed, False, backend.trace_identity())


def made() -> list[Check]:
    """The checks of this session, for a caller that can only see the text of a failure."""
    return state.session.table(made, list)


@contextlib.contextmanager
def before_cleanup() -> Iterator[None]:
    """Around code after which Python runs more, even if it raises."""
    session, checks, count = state.session, made(), len(made())
    try:
        yield
    finally:
        session.has_cleanup |= len(checks) > count


def require(backend: Backend, failed: Any, error: Exception, is_optional: bool = False) -> None:
    """For an operation that raises `error` in Python where `failed` holds."""
    if failed is True:
        raise as_if_raised(error)
    if failed is not False and (where := Location.current() or state.session.where):
        # Python would not raise that one, so no handler may take it for its own.
        if not isinstance(error, CapacityExceeded) and is_staged_as_jump(error, where):
            key = where, type(error)
            catching.begin_continuation(backend, Raised({key: backend.truth(failed)}, {key: error}))
        elif state.session.options.checks:
            raise_if(backend, failed, error, where, is_optional=is_optional)


def is_staged_as_jump(error: Exception, where: Location | None) -> bool:
    """Whether `error`, which depends on a traced value, goes to a handler and is no check."""
    if catcher := _catcher_of(error):
        raise _cannot_catch(type(error).__name__, catcher, where) from error
    if catching.can_stop(error):
        return True
    if catching.would_stop(error):
        raise StagingError(
            f"Whether this {type(error).__name__} is raised depends on a traced value, and its "
            "handler is outside the `jit`, `scan` or other transformation that runs this code. "
            "Catch it inside.",
            where,
        ) from error
    return False


def is_expected(error: Exception) -> bool:
    """Whether a handler would catch `error`, so that the program may rely on it."""
    return catching.would_stop(error) or _catcher_of(error) is not None


def as_if_raised(error: Exception) -> Exception:
    """For an error that Python would raise on this path, whatever the traced values are."""
    where = Location.current()
    return deliberately(error, where) if where else error


def if_reported(error: Exception) -> Exception:
    """As `as_if_raised`, unless checks are off and nothing would catch it. It is refused then."""
    return as_if_raised(error) if state.session.options.checks or is_expected(error) else error


def out_of_bounds(message: str) -> IndexError:
    error = IndexError(message)
    if state.session.is_numba:
        vars(error)[UNCHECKED_EAGERLY] = True
    return error


def _deliberate() -> dict[int, tuple[Exception, Location]]:
    return state.session.table(_deliberate, dict)


def deliberately(error: Exception, where: Location) -> Exception:
    """Have `error` staged as if a `raise` statement at `where` had raised it."""
    _deliberate()[id(error)] = error, where
    return error


def innermost(error: BaseException) -> TracebackType:
    traceback = error.__traceback__
    assert traceback is not None
    while traceback.tb_next is not None:
        traceback = traceback.tb_next
    return traceback


def is_deliberate(error: BaseException) -> bool:
    """Whether a `raise` or `assert` in converted code raised it."""
    is_converted = is_generated(innermost(error).tb_frame.f_code)
    return is_converted and is_by_statement(error) or id(error) in _deliberate()


def is_by_statement(error: BaseException) -> bool:
    last = innermost(error)
    return last.tb_frame.f_code.co_code[last.tb_lasti] == _RAISE


def raised_where(error: BaseException) -> Location:
    if id(error) in _deliberate():
        return _deliberate()[id(error)][1]
    last = innermost(error)
    where = Location.of(last.tb_frame.f_code, last.tb_lineno)
    if is_ours(where.filename):
        where = Location.current() or where
    _statements().add(where)
    return where


def _statements() -> set[Location]:
    """The user's own `raise` and `assert` statements, among the places that have raised."""
    return state.session.table(_statements, set)


def raise_at_run_time(backend: Backend, reached: Any, error: Exception, checks: bool) -> None:
    where = raised_where(error)
    if checks:
        raise_if(backend, reached, error, where, is_users=where in _statements())


def before_leaving_block(backend: Backend, error: Exception) -> None:
    """Raise `error` here if it holds values that exist only in this block, and then drop them.

    So too if the block has written to the caller's arrays, which keep that.
    """
    values = reports.check_for(backend, error, raised_where(error), False)[1]
    if any(map(backend.is_local, [*values, *state.session.written_inputs().values()])):
        raise_at_run_time(backend, True, error, bool(state.session.options.checks))
        reports.forget_values(backend, error)


def _cannot_catch(name: str, catcher: Location, where: Location | None) -> StagingError:
    return StagingError(
        f"Whether this {name} is raised depends on a traced value, and line {catcher.line} of "
        f"`{catcher.function}` would catch it. That cannot be staged for `suppress`, `except*` or "
        "a `try` around a `yield`. Use a plain `try`, or test the condition with `if`.",
        where,
    )


def _catcher_of(error: Exception) -> Location | None:
    for frame in stack.generated_frames():
        if {"caught", "context"}.isdisjoint(frame.f_code.co_names):
            continue
        program, line = program_of(frame), frame.f_lineno
        if program is None or line is None:
            continue
        function = program.function_at(frame.f_code, line)
        for scope, node in program.sites.catchers:
            is_native = node not in program.sites.of_statement
            if (
                is_native
                and scope is function
                and any(spans(statement, line) for statement in node.body)
            ):
                for clause, kinds in _caught_by(node):
                    if _matches(error, kinds, frame):
                        return Location.of(frame.f_code, clause.lineno)
    return None


def _caught_by(node: gast.stmt) -> list[tuple[gast.AST, gast.expr | None]]:
    if isinstance(node, gast.Try | gast.TryStar):
        return [(handler, handler.type) for handler in node.handlers]
    managers = [getattr(item.context_expr, "args", [None])[0] for item in node.items]
    calls = [manager for manager in managers if isinstance(manager, gast.Call)]
    return [(node, gast.Tuple(call.args, gast.Load())) for call in calls if _is_suppress(call)]


def _is_suppress(call: gast.Call) -> bool:
    names = {
        getattr(node, "id", None) or getattr(node, "attr", None) for node in gast.walk(call.func)
    }
    return "suppress" in names


def _matches(error: Exception, kinds: gast.expr | None, frame: FrameType) -> bool:
    if kinds is None:
        return True
    code = compile(to_ast(gast.Expression(kinds)), frame.f_code.co_filename, "eval")
    try:
        return isinstance(error, builtins.eval(code, frame.f_globals, stack.read_variables(frame)))
    except Exception:
        return True  # Unknown, so the safe answer.
