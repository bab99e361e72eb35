"""The error for what cannot be staged, and the place in the user's code that it names."""

from __future__ import annotations

import functools
import itertools
import linecache
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import NamedTuple, Self


def is_generated(code: CodeType) -> bool:
    """Whether we compiled `code`: a converted function, or anything defined inside one."""
    return code.co_consts[-1:] == (GENERATED_MARK,)


#: The last constant of every code object that we compile. Unlike a registry, it survives pickling.
GENERATED_MARK = "<converted>"


_RUNTIME = os.path.join(os.path.dirname(__file__), "runtime", "")


def is_ours(filename: str) -> bool:
    """The runtime converts some code of its own."""
    return filename.startswith(_RUNTIME)


def _is_users(code: CodeType) -> bool:
    return is_generated(code) and not is_ours(code.co_filename)


class Location(NamedTuple):
    """A line of the user's code."""

    filename: str
    line: int
    function: str

    @classmethod
    def current(cls) -> Location | None:
        """The line that the innermost converted function is running."""
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and not _is_users(frame.f_code):
            frame = frame.f_back
        return frame and cls.of(frame.f_code, frame.f_lineno)

    @classmethod
    def here(cls) -> Location:
        """As `current`, for a caller that needs a line even if no converted function is running."""
        return cls.current() or NOWHERE

    @classmethod
    def of(cls, code: CodeType, line: int | None) -> Location:
        return cls(code.co_filename, line or code.co_firstlineno, code.co_name)

    def __str__(self) -> str:
        return f"{self.filename}, line {self.line}, in {self.function}"


NOWHERE = Location("<unknown>", 0, "")


class _Made(threading.local):
    #: The StagingErrors of the traced call that is under way, if one is.
    errors: list[StagingError] | None = None


_made = _Made()


def watch_errors(is_on: bool) -> None:
    _made.errors = [] if is_on else None


def pending_error() -> StagingError | None:
    """One that has been raised in this traced call. It must get out, whatever has swallowed it."""
    return next((error for error in reversed(_made.errors or ()) if error.__traceback__), None)


def clear_pending_error() -> None:
    """The runtime has caught its own StagingError, to try another way."""
    if _made.errors:
        _made.errors.clear()


#: A frame, and the line that it was running.
Running = tuple[FrameType, int | None]
#: Their frames lie between the user's, and say nothing of what failed.
_MACHINERY = frozenset("""
    contextlib converter functools jax jaxlib keras pyct tensorflow torch
""".split())  # fmt: skip


@functools.cache
def is_installed(filename: str) -> bool:
    """Whether it is a library's, which the user did not write and cannot be asked to change."""
    folders = Path(filename).parents
    if filename.startswith("<frozen ") or filename.endswith((".pyx", ".pxi")):
        return True
    if Path(os.__file__).parent in folders:
        return True
    if any(folder.name in ("site-packages", "dist-packages") for folder in folders):
        return True
    roots = (
        folder for folder in folders[1:] if str(folder) in sys.path
    )  # As `pip --target` makes.
    return any(next(root.glob("*.dist-info"), None) for root in roots)


def _lines_around(
    where: Location | None, frames: Iterable[Running]
) -> tuple[Location | None, Location | None]:
    """The user's line and a library's, for a failure at `where`. `frames` go outwards."""
    library = where if where and is_installed(where.filename) else None
    is_users = where is not None and library is None and not is_ours(where.filename)
    unconverted = None
    for frame, line in frames:
        code, here = frame.f_code, Location.of(frame.f_code, line)
        if str(frame.f_globals.get("__name__")).partition(".")[0] in _MACHINERY:
            continue
        if is_installed(code.co_filename):
            library = library or (None if unconverted else here)
        elif not is_generated(code):
            unconverted = unconverted or here
        elif is_users:
            return where, library if here == where else None
        else:
            return here, library
    if is_users or where is None:
        return where or unconverted, None
    return unconverted or where, library if unconverted else None


def _live_frames() -> Iterator[Running]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame, frame.f_lineno
        frame = frame.f_back


#: By the name of each class of staged value: that of the class which it stands for.
STAND_INS: dict[str, str] = {}
_TRACER = r"(?:[\w.]+\.)?(?:\w+Tracer|FakeTensor|FunctionalTensor|SymbolicTensor)\b"
_SHOWN = re.compile(r"\b\w*Tracer[(<]~?(\w+\[[^\]]*\])[)>]")
_NAMED = re.compile(
    rf"\b{_TRACER}|\bconverter\.runtime\.[\w.]+|'\w+'|\b(?:[A-Z][a-z]+){{2,}}\b|Padded"
)


def in_users_words(text: str, prefix: str = "traced ") -> str:
    """`text`, which Python or a library wrote, without the names of our stand-ins' classes."""

    def replaced(found: re.Match[str]) -> str:
        word = found[0].strip("'")
        plain = STAND_INS.get(word.rpartition(".")[2], "value" if re.match(_TRACER, word) else None)
        return found[0].replace(word, prefix + plain) if plain else found[0]

    return _NAMED.sub(replaced, _SHOWN.sub(r"<traced \1>", text))


class StagingError(Exception):
    """A construct met a traced value and cannot become the framework's control flow."""

    def __init__(self, reason: str, location: Location | None = None) -> None:
        where = location or Location.current()
        super().__init__(in_users_words(reason), where)
        self._lines = _lines_around(where, _live_frames())
        if _made.errors is not None:  # Unconverted code may catch it, where we cannot see that.
            _made.errors.append(self)

    def instead_of(self, error: BaseException) -> Self:
        """Take the lines from the frames that `error` has left."""
        if isinstance(error, StagingError) and error.site == self.site:
            self._lines = error._lines
        else:
            left = reversed(list(traceback.walk_tb(error.__traceback__)))
            self._lines = _lines_around(self.site, itertools.chain(left, _live_frames()))
        return self

    @property
    def reason(self) -> str:
        return str(self.args[0])

    @property
    def site(self) -> Location | None:
        """The innermost converted line, whoever wrote it."""
        site: Location | None = self.args[1]
        return site

    @property
    def location(self) -> Location | None:
        """The user's line, if any led here."""
        return self._lines[0]

    @property
    def library_location(self) -> Location | None:
        """The line of an installed package at which it failed, if `location` called one."""
        return self._lines[1]

    def __str__(self) -> str:
        lines = []
        for prefix, where in zip(("", "which reaches "), self._lines, strict=True):
            if where is not None:
                source = linecache.getline(where.filename, where.line).strip()
                lines += [f"{prefix}{where}", source and f"    {source}"]
        lines.append(self.reason)
        if self.library_location is not None:
            lines.append(_IN_A_LIBRARY)
        return "\n".join(filter(None, lines))


_IN_A_LIBRARY = (
    "If you cannot change the library, make this call outside the compiled function, give it "
    "values that are not traced, or write that step yourself."
)
