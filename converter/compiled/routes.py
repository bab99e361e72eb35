"""The quick ways from a call's arguments to its trace, and to a kernel that needs no framework."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from converter.backends.compiler import NeedsEagerRun
from converter.backends.hosting import Direct
from converter.compiled.arrays import Objection
from converter.compiled.reader import Args, Found, Kwargs, Reader
from converter.compiled.trace import Trace

#: Gives the call's result in a tuple. If it gives None instead, the call has had no effect.
Entry = Callable[[Args, Kwargs], tuple[Any] | None]
_MOST_SHAPES = 1024


#: A kernel's call, what may object to it, what delivers its outputs, and their trace. It is a plain
#: tuple, which Python takes apart more quickly.
_Way = tuple[Direct, Objection | None, Callable[..., Any], Trace]
_NO_WAY: Any = lambda *_: None, None, None, None


class Route:
    """A reader, and what it has led to. Those are found by its key: the arrays' types."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.read = reader, reader.read
        self.traces: dict[Hashable, Trace] = {}
        #: None for a key that has been found to have none.
        self.ways: dict[Hashable, _Way | None] = {}
        #: It is made on a second call, since a first one should not wait for it.
        self.entry: Entry | None = None
        self._latest = [_NO_WAY]

    def add(self, key: Hashable, trace: Trace) -> None:
        if len(self.traces) >= _MOST_SHAPES:
            self.clear()
        if self.traces.get(key, trace) is not trace:
            self.ways.pop(key, None)
            self._latest[0] = _NO_WAY
        self.traces[key] = trace

    def clear(self) -> None:
        self.traces.clear()
        self.ways.clear()
        self._latest[0] = _NO_WAY

    def look_for_way(self, found: Found, trace: Trace, name: str) -> bool:
        """`trace` has just run for `found`. Says whether that has made the entry."""
        host, recording = trace.framework.host, trace.recorded[name]
        is_plain = not (trace.prints.has_outlets or self.reader.has_settings)
        call = host.direct(trace.compiled, found[1], recording.forms) if host and is_plain else None
        deliver = recording.outcome.deliver
        self.ways[found[0]] = None if call is None else (call, trace.objection, deliver, trace)
        if call is None or self.entry is not None:
            return False
        self.entry = self._generated()
        return True

    def _generated(self) -> Entry:
        """The key is slow to make, so it first tries the latest way, whose call compares that."""
        reader, constant = self.reader, self.reader.source.constant
        latest, ways = constant(self._latest), constant(self.ways.get)
        run = f"objection and objection(values) or (outputs := call{reader.arrays}) is None"
        lines = [
            f"values = {reader.values}",
            f"call, objection, deliver, trace = {latest}[0]",
            "try:",
            f"    if {run}:",
            f"        if (way := {ways}({reader.key})) is None: return",
            f"        call, objection, deliver, trace = {latest}[0] = way",
            f"        if {run}: return",
            f"except {constant(NeedsEagerRun)}: return",
            "except Exception as error:",
            "    if trace.calls_for_another(error): return",
            "    trace.raise_as_users(error)",
            "    raise",
            "return deliver(outputs, values),",
        ]
        return reader.function([], lines)
