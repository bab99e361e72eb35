"""The quick ways from a call's arguments to its trace, and to a kernel that needs no framework."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from converter.backends.compiler import NeedsEagerRun
from converter.backends.hosting import Direct
from converter.compiled.arrays import Objection
from converter.compiled.reach import memory_of
from converter.compiled.reader import Args, Found, Kwargs, Reader
from converter.compiled.trace import Trace

#: Gives the call's result in a tuple. If it gives None instead, the call has had no effect.
Entry = Callable[[Args, Kwargs], tuple[Any] | None]
_MOST_SHAPES = 1024
#: A kernel's call, what may object to it, what delivers its outputs, their trace, and the ints
#: that it uses as sizes. It is a plain tuple, which Python takes apart more quickly.
_Way = tuple[Direct, Objection | None, Callable[..., Any], Trace, tuple[int, ...]]
_NO_WAY: Any = lambda *_: None, None, None, None, ()


class Route:
    """A reader, and what it has led to. Those are found by its key: the arrays' types."""

    def __init__(self, reader: Reader) -> None:
        self.reader, self.read = reader, reader.read
        self.traces: dict[Hashable, Trace] = {}
        self._any_size: dict[Hashable, tuple[Trace, ...]] = {}
        #: None for a key that has been found to have none.
        self.ways: dict[Hashable, _Way | None] = {}
        #: It is made on a second call, since a first one should not wait for it.
        self.entry: Entry | None = None
        self._latest = [_NO_WAY]

    def _without_sizes(self, found: Found) -> Hashable:
        numpys = [(x.dtype, memory_of(x)) for x in found[1] if hasattr(x, "strides")]
        return *found[0][: self.reader.exact_parts], *numpys

    def find(self, found: Found) -> Trace | None:
        trace = self.traces.get(found[0])
        if trace is None and self._any_size:
            others = self._any_size.get(self._without_sizes(found), ())
            if trace := next((other for other in others if other.sizes.fits(found[1])), None):
                self.add(found, trace)
        return trace

    def add(self, found: Found, trace: Trace) -> None:
        key = found[0]
        if len(self.traces) >= _MOST_SHAPES:
            self.traces.clear()
            self.ways.clear()
        if trace.sizes.region.variables:
            others = self._any_size.get(kind := self._without_sizes(found), ())
            self._any_size[kind] = others if trace in others else (*others, trace)
        if self.traces.get(key, trace) is not trace:
            self.ways.pop(key, None)
            self._latest[0] = _NO_WAY
        self.traces[key] = trace

    def clear(self) -> None:
        self._any_size.clear()
        self.traces.clear()
        self.ways.clear()
        self._latest[0] = _NO_WAY

    def look_for_way(self, found: Found, trace: Trace, name: str) -> bool:
        """`trace` has just run for `found`. Says whether that has made the entry."""
        host, recording = trace.framework.host, trace.recorded[name]
        is_plain = not (trace.prints.has_outlets or self.reader.has_settings)
        call = host.direct(trace.compiled, found[1], recording.forms) if host and is_plain else None
        deliver, counts = (
            recording.outcome.deliver,
            tuple(found[1][at] for at in trace.sizes.counts),
        )
        self.ways[found[0]] = (
            None if call is None else (trace.drawing(call), trace.objection, deliver, trace, counts)
        )
        if call is None or self.entry is not None:
            return False
        self.entry = self._generated()
        return True

    def _generated(self) -> Entry:
        """The key is slow to make, so it first tries the latest way, whose call compares that."""
        reader, constant = self.reader, self.reader.source.constant
        latest, ways = constant(self._latest), constant(self.ways.get)
        run = f"objection and objection(values) or (outputs := call{reader.arrays}) is None"
        is_other = f"counts != {reader.counts} or " * (reader.counts != "()")
        lines = [
            f"values = {reader.values}",
            f"call, objection, deliver, trace, counts = {latest}[0]",
            "try:",
            f"    if {is_other}{run}:",
            f"        if (way := {ways}({reader.key})) is None: return",
            f"        call, objection, deliver, trace, _ = {latest}[0] = way",
            f"        if {run}: return",
            f"except {constant(NeedsEagerRun)}: return",
            "except Exception as error:",
            "    if trace.loses_writes or trace.calls_for_another(error): return",
            "    trace.raise_as_users(error)",
            "    raise",
            "return deliver(outputs, values),",
        ]
        return reader.function([], lines)
