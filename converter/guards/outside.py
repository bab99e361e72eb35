"""Conditions for calls that read the world outside Python's heap, such as files and the clock."""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from converter.guards.conditions import Conditions
from converter.state import effects
from converter.state.effects import Effect
from converter.state.markers import ATOMS


def note_variable(conditions: Conditions, name: object) -> None:
    conditions.answer(f"the environment variable {name} has changed", os.environ.get, name)


def note_call(
    conditions: Conditions,
    callee: Any,
    args: tuple[object, ...],
    kwargs: Mapping[str, object],
    is_outer: Callable[[object], bool],
) -> str | None:
    """Add what a library's call reads. If no later call would read the same, say why not."""
    (name, receiver, effect), given = effects.described(callee), (*args, *kwargs.values())
    if isinstance(receiver, io.IOBase) and is_outer(receiver):
        _note_position(conditions, name, receiver)
    elif receiver is os.environ and name in ("get", "__getitem__", "__contains__") and args:
        note_variable(conditions, args[0])
    elif callee is os.getenv:
        note_variable(conditions, args[0] if args else kwargs.get("key"))
    elif any(value is os.environ for value in (receiver, *args)):
        conditions.answer("the environment has changed", os.environ.copy)
    elif effect is Effect.READS:
        if all(type(arg) in ATOMS or isinstance(arg, PurePath) for arg in args):
            shown = [receiver, *args] if isinstance(receiver, PurePath) else given
            call = f"{name}({', '.join(repr(str(arg)) for arg in shown)})"
            conditions.answer(f"`{call}` has changed", functools.partial(callee, **kwargs), *args)
    elif effect is Effect.READS_FILE:
        _note_file(conditions, name, [receiver, *given])
    elif effect is Effect.SEEDS and all(argument is None for argument in given):
        return f"it calls `{name}` with no seed"
    elif effect is Effect.VARIES:
        return f"it calls `{name}`, which gives a new value each time"
    return None


def _note_position(conditions: Conditions, name: str, file: io.IOBase) -> None:
    """A file that was open before the call gives other contents once it has been read."""
    if name.startswith("read"):
        conditions.answer("it reads from a file that stays open", file.tell)
    if name in ("getvalue", "read") and isinstance(file, io.StringIO | io.BytesIO):
        conditions.answer(f"the contents of a {type(file).__name__} have changed", file.getvalue)


def _note_file(conditions: Conditions, name: str, values: Sequence[object]) -> None:
    paths = [value for value in values if isinstance(value, str | os.PathLike)]
    mode = paths[1] if name == "open" and len(paths) > 1 else "r"
    is_written = isinstance(mode, str) and set(mode) <= set("rwaxbt+") and "r" not in mode
    if paths and not is_written:
        conditions.answer(f"the file {os.fspath(paths[0])} has changed", _stamp, paths[0])


def _stamp(path: str | os.PathLike[str]) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def numpy_errors() -> Callable[[], str]:
    """A function that names the errors for which `np.errstate` now asks for an exception."""
    numpy = sys.modules["numpy"]

    def raising(_: object = None) -> str:
        names = [name for name, mode in numpy.geterr().items() if mode == "raise"]
        return f"raises on {', '.join(names) or 'nothing'}"

    # `geterr` would add a third to a cached call. NumPy 2 keeps the modes in one immutable object.
    modes = getattr(sys.modules.get("numpy._core.umath"), "_extobj_contextvar", None)
    remembered = functools.lru_cache(maxsize=1)(raising)
    return raising if modes is None else lambda: remembered(modes.get())
