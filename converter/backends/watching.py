"""Sees how traced code uses a symbolic size, which frameworks do not tell."""

from __future__ import annotations

import sys
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from converter.backends.compiler import NeedsStaticSizes


@contextmanager
def watching_returns(
    names: Container[str], see: Callable[[FrameType, Any], None]
) -> Iterator[None]:
    """Call `see(frame, result)` when a function with one of these qualified names returns."""
    if sys.getprofile() is not None:
        raise NeedsStaticSizes("a profiler is running.")

    def on_event(frame: FrameType, event: str, result: Any) -> None:
        if event == "return" and frame.f_code.co_qualname in names:
            see(frame, result)

    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(None)


def package_of(frame: FrameType | None) -> str:
    return str(frame and frame.f_globals.get("__name__")).partition(".")[0]


def summary(error: BaseException) -> str:
    text = str(getattr(error, "reason", error))
    return text.strip().partition("\n")[0] or type(error).__name__
