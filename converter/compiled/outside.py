"""Calls that read the world outside Python's heap: the environment, files, the clock, entropy."""

from __future__ import annotations

import datetime
import io
import os
import random
from collections.abc import Callable
from pathlib import PurePath
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any

from converter.compiled.conditions import Conditions
from converter.compiled.layout import ATOMS
from converter.errors import Location

_CLOCKS = frozenset(
    "time monotonic perf_counter process_time thread_time clock_gettime localtime gmtime ctime "
    "asctime strftime".split()
)
#: NumPy's makers of random generators, which seed themselves if they are given no seed.
_GENERATORS = frozenset(
    "default_rng RandomState SeedSequence MT19937 PCG64 PCG64DXSM Philox SFC64".split()
)
#: They have no effect, so the guard asks them again.
_QUESTIONS = frozenset(
    "getenv expandvars expanduser getcwd getpid listdir exists lexists isfile isdir is_file is_dir "
    "getsize getmtime today".split()
)
_QUESTIONED = frozenset("os posix nt posixpath ntpath genericpath pathlib datetime".split())
#: Of any library. Their first argument that is a path names a file that they read.
_READERS = frozenset(
    "open read read_text read_bytes load loadtxt genfromtxt fromfile loadmat memmap".split()
)


def note_variable(conditions: Conditions, name: Any) -> None:
    conditions.answer(f"the environment variable {name} has changed", os.environ.get, name)


def note_call(
    conditions: Conditions, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> str | None:
    """Add what a library's call reads. If no later call would read the same, say why not."""
    name, module, owner = _described(callee)
    if owner is os.environ and name in ("get", "__getitem__", "__contains__") and args:
        note_variable(conditions, args[0])
    elif any(value is os.environ for value in (owner, *args)):
        conditions.answer("the environment has changed", os.environ.copy)
    elif name in _QUESTIONS and module in _QUESTIONED and owner is not datetime.datetime:
        if all(type(arg) in ATOMS or isinstance(arg, PurePath) for arg in args):
            shown = [owner, *args] if isinstance(owner, PurePath) else args
            call = f"{name}({', '.join(repr(str(arg)) for arg in shown)})"
            conditions.answer(f"`{call}` has changed", callee, *args or kwargs.values())
    elif name in _READERS:
        _note_file(conditions, name, [owner, *args, *kwargs.values()])
    elif _is_unseeded(callee, name, module, (*args, *kwargs.values())):
        return f"it calls `{name}` with no seed"
    elif _never_repeats(name, module, owner) and not _is_called_by_a_package():
        return f"it calls `{name}`, which gives a new value each time"
    return None


def note_position(conditions: Conditions, callee: Any, is_outer: Callable[[Any], bool]) -> None:
    """A file that was open before the call gives other contents once it has been read."""
    name, _, owner = _described(callee)
    if name.startswith("read") and isinstance(owner, io.IOBase) and is_outer(owner):
        conditions.answer("it reads from a file that stays open", owner.tell)
    if (
        name in ("getvalue", "read")
        and type(owner) in (io.StringIO, io.BytesIO)
        and is_outer(owner)
    ):
        conditions.answer(f"the contents of a {type(owner).__name__} have changed", owner.getvalue)


def _described(callee: Any) -> tuple[str, str, Any]:
    """Its name, its top-level module, and the object that it is a method of."""
    owner = callee.__self__ if type(callee) in (MethodType, BuiltinMethodType) else None
    owner = None if isinstance(owner, ModuleType) else owner
    home = callee if owner is None else owner if isinstance(owner, type) else type(owner)
    name, module = getattr(callee, "__name__", ""), getattr(home, "__module__", "")
    return name if type(name) is str else "", str(module).partition(".")[0], owner


def _note_file(conditions: Conditions, name: str, values: list[Any]) -> None:
    paths = [value for value in values if isinstance(value, str | os.PathLike)]
    mode = paths[1] if name == "open" and len(paths) > 1 else "r"
    is_written = isinstance(mode, str) and set(mode) <= set("rwaxbt+") and "r" not in mode
    if paths and not is_written:
        conditions.answer(f"the file {os.fspath(paths[0])} has changed", _stamp, paths[0])


def _stamp(path: Any) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_unseeded(callee: Any, name: str, module: str, arguments: tuple[Any, ...]) -> bool:
    makes_generator = callee is random.Random or module == "numpy" and name in _GENERATORS
    return makes_generator and all(argument is None for argument in arguments)


def _never_repeats(name: str, module: str, owner: Any) -> bool:
    if module == "time":
        return name.removesuffix("_ns") in _CLOCKS
    if module == "datetime":
        return name in ("now", "utcnow", "today")
    if module == "uuid":
        return name in ("uuid1", "uuid4", "uuid7")
    is_entropy = module == "secrets" or name == "urandom" or isinstance(owner, random.SystemRandom)
    return is_entropy or (module, name) == ("builtins", "input")


def _is_called_by_a_package() -> bool:
    """A progress bar or a logger reads the clock too, and must not cost a trace for each call."""
    where = Location.current()
    return where is not None and "-packages" in where.filename
