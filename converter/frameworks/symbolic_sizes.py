"""Sees how traced code uses a symbolic size, which frameworks do not tell."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from converter.backends.compiler import NeedsStaticSizes

AS_TEXT = "the code uses a size as a key or as text."
_KNOWING = (
    "converter.backends",
    "converter.compiled",
    "converter.frameworks",
    "converter.guards",
    "converter.tracing",
    "converter.runtime.values.merging.merge",
)


class _Thread(threading.local):
    #: While tracing for any size: the uses of a size that no such trace can serve.
    misuses: list[str] | None = None


_thread = _Thread()


@contextmanager
def watching_sizes(
    methods: Container[str], misuse: Callable[[FrameType, Any], str | None]
) -> Iterator[None]:
    """Ask `misuse(frame, result)` whenever a function with one of these qualified names returns."""
    if sys.getprofile() is not None:
        raise NeedsStaticSizes("a profiler is running.")
    found: list[str] = []

    def on_event(frame: FrameType, event: str, result: Any) -> None:
        if event == "return" and frame.f_code.co_qualname in methods:
            found.extend(filter(None, [misuse(frame, result)]))

    _thread.misuses = found
    sys.setprofile(on_event)
    try:
        yield
    except Exception:
        if not found:
            raise
    finally:
        sys.setprofile(None)
        _thread.misuses = None
    if found:
        raise NeedsStaticSizes(found[0])


def watched_type(is_size: Callable[[type], bool]) -> Callable[..., Any] | None:
    """What to call in place of `type`, which would not give `int` for a symbolic size."""
    misuses = _thread.misuses
    if misuses is None:
        return None

    def watched(*args: Any, **kwargs: Any) -> Any:
        if is_size(kind := type(*args, **kwargs)):
            misuses.append("the code asks for the type of a size.")
        return kind

    return watched


def acts_for_user(frame: FrameType | None, *libraries: str) -> bool:
    """False for code that knows about symbolic sizes. The runtime's builtins do not."""
    module = f"{frame and frame.f_globals.get('__name__')}."
    return not module.startswith(tuple(f"{name}." for name in (*libraries, *_KNOWING)))


def summary(error: BaseException) -> str:
    text = str(getattr(error, "reason", error))
    return text.strip().partition("\n")[0] or type(error).__name__
