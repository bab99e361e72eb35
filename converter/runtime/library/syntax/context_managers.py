"""`with`, in the staging form."""

from __future__ import annotations

import contextlib
import sys
from typing import Any

from converter.errors import StagingError, is_generated
from converter.runtime.control import exceptions
from converter.runtime.core import catching, checks
from converter.runtime.core.catching import Catch
from converter.runtime.core.context import Runtime
from converter.runtime.core.frames import program_of
from converter.runtime.library.calling import special_methods
from converter.runtime.library.stdlib import refusals
from converter.runtime.values import kinds
from converter.runtime.values.one_of import OneOf

_METHODS = ("__enter__", "__exit__")


def converted(runtime: Runtime, manager: Any) -> Any:
    """`manager`, or a stand-in if its code is the user's."""
    manager = kinds.current(manager)
    kind = type(manager)
    if kind is OneOf:
        manager.refuse("entering it by `with`")
    if not all(hasattr(kind, name) for name in _METHODS):
        return manager
    refusals.require_no_unseen_change(manager, "__exit__")
    if any(special_methods.is_users(runtime, kind, name) for name in _METHODS):
        return _Converted(runtime, manager)
    return _Generated(runtime, manager) if _cleans_up(manager) else manager


def _cleans_up(manager: Any) -> bool:
    """Whether `contextmanager` has made it of a converted generator that has a `try`."""
    is_made = type(manager).__module__ == contextlib.__name__
    frame = getattr(getattr(manager, "gen", None), "gi_frame", None) if is_made else None
    program = program_of(frame) if frame and is_generated(frame.f_code) else None
    return program is not None and any(
        hasattr(node, "handlers") for _, node in program.sites.catchers
    )


class _Converted:
    """Its `__exit__` sees an exception that is pending on some traced paths, on those paths."""

    def __init__(self, runtime: Runtime, manager: Any) -> None:
        self._runtime, self._manager = runtime, manager
        self._opened = contextlib.ExitStack()
        self._level: catching.Level | None = None

    def _call(self, name: str, *args: Any) -> Any:
        method = special_methods.bound(self._runtime, self._manager, name)
        assert method is not None
        return method(*args)

    def __enter__(self) -> Any:
        entered, frame = self._call("__enter__"), sys._getframe(1)
        self._opened.enter_context(checks.before_cleanup())
        # A generator may be suspended inside the `with`, and a catch cannot be.
        if catching.innermost_catch() and not frame.f_code.co_flags & catching.SUSPENDS:
            self._level = self._opened.enter_context(catching.level(frame, Catch(lambda _: False)))
        return entered

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> Any:
        with self._opened:
            level = None if isinstance(error, StagingError | catching.Restart) else self._level
            ending = exceptions.ending_of(level, error) if level and level.continuations else None
        if ending is None:
            return self._call("__exit__", kind, error, traceback)
        self._leave(ending)
        return False

    def _leave(self, ending: exceptions.Ending) -> None:
        def fail(error: BaseException) -> None:
            if self._runtime.truth(self._call("__exit__", type(error), error, None)) is not False:
                raise StagingError(
                    "This context manager would swallow an exception that depends on a traced "
                    "value. Use `try` and `except` for that."
                )
            raise error

        def go_on() -> None:
            if ending.error:
                fail(ending.error)
            self._call("__exit__", None, None, None)

        exceptions.dispatch(ending, fail, go_on)

    async def __aenter__(self) -> Any:
        return await self._manager.__aenter__()

    async def __aexit__(self, *failure: Any) -> Any:
        return await self._manager.__aexit__(*failure)


class _Generated(_Converted):
    def _call(self, name: str, *args: Any) -> Any:
        return getattr(self._manager, name)(*args)

    def _leave(self, ending: exceptions.Ending) -> None:
        raise StagingError(
            "An exception that depends on a traced value leaves this `with`, and the generator "
            "behind it cannot go on in two ways. Write the context manager as a class."
        )
