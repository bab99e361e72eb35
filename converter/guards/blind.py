"""Notices when the user's unconverted code reads the clock, entropy, a file or the network.

The profiler's hook shows which builtins are called, but not with what, so no guard can ask again.
It slows a trace, so it is set only once code starts that names such a thing.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType
from typing import Any

from converter.errors import is_generated
from converter.python import origins, stack
from converter.python.callables import CACHED
from converter.state import effects
from converter.state.effects import Effect

#: What these read has no bearing on a result.
_ASIDE = frozenset("importlib linecache logging queue threading traceback warnings".split())
_ROUTINES = (BuiltinFunctionType, FunctionType, type)


class Lookout:
    def __init__(self, report: Callable[[str], None]) -> None:
        self._report, self._is_wanted = report, False
        self._other: Any = None

    def on_start(self, code: CodeType, namespace: dict[str, Any]) -> None:
        if not is_generated(code):
            values: list[Any] = [namespace.get(name) for name in code.co_names]
            aliases = (value.__name__ for value in values if type(value) in _ROUTINES)
            names = {*code.co_names, *code.co_freevars, *aliases}
            self._is_wanted |= not names.isdisjoint(effects.OUTSIDE_NAMES)
            self.resume()

    def resume(self) -> None:
        """A staged block may have taken the hook away. One that is written in C is left alone."""
        other = sys.getprofile()
        if self._is_wanted and other != self._on_event and (other is None or callable(other)):
            self._other = other
            sys.setprofile(self._on_event)

    def stop(self) -> None:
        if sys.getprofile() == self._on_event:
            sys.setprofile(self._other)

    def _on_event(self, frame: FrameType, event: str, callee: Any) -> None:
        if self._other is not None:
            self._other(frame, event, callee)
        if event == "c_call" and (callee.__name__ in effects.OUTSIDE_NAMES or _seeds(frame)):
            if (_seeds(frame) or _reads_outside(callee)) and (caller := _unconverted(frame)):
                self._report(f"it calls `{caller}`, which is not converted and reads outside state")


def _seeds(frame: FrameType) -> bool:
    """Python's own generator takes its entropy in C."""
    is_seed = frame.f_code.co_name == "seed" and frame.f_globals.get("__name__") == "random"
    return is_seed and frame.f_locals["a"] is None


def _reads_outside(callee: object) -> bool:
    name, receiver, effect = effects.described(callee)
    if effect is Effect.READS_FILE:
        is_file = isinstance(receiver, io.IOBase) and hasattr(receiver, "name")
        return is_file or name in ("open", "fromfile")
    return effect is Effect.VARIES or effect is Effect.READS and name != "getpid"


def _unconverted(frame: FrameType) -> str | None:
    """The user's function that has led here, unless a cache will keep its result."""
    found = None
    for each in stack.frames_from(frame):
        code, namespace = each.f_code, each.f_globals
        library = origins.library_of_namespace(namespace)
        if is_generated(code) or library not in (None, *origins.PLAIN_LIBRARIES):
            break
        is_aside = str(namespace.get("__name__")).partition(".")[0] in _ASIDE
        if is_aside or code.co_name == "<module>" or type(namespace.get(code.co_name)) is CACHED:
            return None
        found = code.co_name if library is None else found
    return found
