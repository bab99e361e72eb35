"""Conditions for calls that read the world outside Python's heap, such as files and the clock."""

from __future__ import annotations

import functools
import io
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from converter.guards.conditions import Conditions
from converter.state import effects
from converter.state.effects import Effect
from converter.state.markers import ATOMS

_PATHS = (str, bytes, os.PathLike)


def is_environment(value: object) -> bool:
    return value is os.environ or value is getattr(os, "environb", os.environ)


def note_variable(conditions: Conditions, name: object) -> None:
    name = os.fsdecode(name) if isinstance(name, bytes) else name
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
    elif is_environment(receiver) and name in ("get", "__getitem__", "__contains__") and args:
        note_variable(conditions, args[0])
    elif callee is os.getenv or callee is getattr(os, "getenvb", os.getenv):
        note_variable(conditions, args[0] if args else kwargs.get("key"))
    elif any(map(is_environment, (receiver, *given))):
        conditions.answer("the environment has changed", os.environ.copy)
    elif name == "execute" and effects.is_of_database(receiver, "Connection", "Cursor"):
        return "it queries a database"
    elif effect is Effect.READS:
        if all(type(arg) in ATOMS or isinstance(arg, PurePath) for arg in args):
            shown = [receiver, *given] if isinstance(receiver, PurePath) else given
            call = f"{name}({', '.join(repr(str(arg)) for arg in shown)})"
            conditions.answer(
                f"`{call}` has changed",
                lambda: _comparable(callee(*args, **kwargs)),
                key=(getattr(callee, "__module__", None), repr(args), *kwargs),
            )
    elif effect is Effect.READS_FILE:
        _note_file(conditions, name, [receiver, *args], kwargs)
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


def _note_file(
    conditions: Conditions, name: str, args: Sequence[object], kwargs: Mapping[str, object]
) -> None:
    """Any keyword may name the file, if no positional argument does."""
    paths = [value for value in args if isinstance(value, _PATHS)]
    mode = kwargs.get("mode", paths[1] if len(paths) > 1 else "r") if name == "open" else "r"
    if not (isinstance(mode, str) and set(mode) <= set("rwaxbt+") and "r" not in mode):
        for path in paths[:1] or [value for value in kwargs.values() if isinstance(value, _PATHS)]:
            conditions.answer(f"the file {os.fsdecode(path)} has changed", _stamp, path)


def _stamp(path: Any) -> object:
    return _comparable(os.stat(path))


def _comparable(answer: Any) -> object:
    """Equal for two answers of the file system that say the same. Reading is no change."""
    if type(answer) is os.stat_result:
        return answer[:7], answer.st_mtime_ns, answer.st_ctime_ns
    if type(answer) is os.DirEntry:
        return answer.path, _comparable(answer.stat(follow_symlinks=False))
    return [*map(_comparable, answer)] if isinstance(answer, Iterator) else answer


def leads_to_decimals(value: object) -> bool:
    if (decimal := sys.modules.get("decimal")) is None:
        return False
    kind = value if issubclass(type(value), type) else type(value)
    is_entry = value is decimal or value is decimal.getcontext
    return is_entry or decimal.Decimal in type.__getattribute__(kind, "__mro__")


def decimal_settings(context: Any = None) -> str:
    """Of this thread's context by default. Its flags only say what has happened."""
    context = (context or sys.modules["decimal"].getcontext()).copy()
    context.clear_flags()
    return repr(context)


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
