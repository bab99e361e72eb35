"""The traces of one function: which of them serves a call, and why none does."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Sequence
from typing import Any

from converter.compiled.call_type import CallType
from converter.compiled.feedback import Feedback
from converter.compiled.reach import Reach
from converter.compiled.reader import Found
from converter.compiled.routes import Entry, Route
from converter.compiled.signature import Parameters
from converter.compiled.trace import Trace
from converter.tracing.cache import TraceCache


class Traces:
    def __init__(self, capacity: int, relaxes: bool) -> None:
        self._capacity, self._relaxes = capacity, relaxes
        self._cache: TraceCache[Trace] = TraceCache(capacity)
        #: Types for which the code needs static sizes.
        self._static: TraceCache[bool] = TraceCache(capacity)
        #: Latest first. Threads read these without a lock, so they are replaced and not changed.
        self.routes: list[Route] = []
        self.entries: list[Entry] = []
        #: Only `learn` changes it.
        self.feedback = Feedback()
        self._origin: Traces | None = None

    def for_copy(self) -> Traces:
        """The same traces, with routes of their own."""
        made = copy.copy(self)
        made._origin = self
        made._set_routes([])
        return made

    def learn(self, feedback: Feedback) -> None:
        if feedback != self.feedback:
            self.feedback = feedback
            if self._origin and not feedback.roots:  # A root may be one copy's object.
                self._origin.learn(feedback)
            self._set_routes([])

    def _set_routes(self, routes: list[Route]) -> None:
        self.routes, self.entries = routes, [route.entry for route in routes if route.entry]

    def look_for_way(self, route: Route, found: Found, trace: Trace, name: str) -> None:
        if route.look_for_way(found, trace, name):
            self.entries = [route.entry for route in self.routes if route.entry]

    def find(self, kind: CallType) -> Trace | None:
        return self._cache.find(kind)

    def for_any_size(self, kind: CallType, inputs: Sequence[Any]) -> Trace | None:
        """`kind` has no sizes."""
        fitting = (x for x in self._cache if x.without_sizes == kind and x.sizes.fits(inputs))
        return next((self._cache.find(trace.type) for trace in fitting), None)

    def has_static_sizes(self, kind: CallType) -> bool:
        return bool(self._static.find(kind))

    def add(self, trace: Trace) -> None:
        self._cache.add(trace.type, trace)
        self.forget_shapes()

    def drop(self, trace: Trace) -> None:
        if any(other is trace for other in self._cache):  # Another thread may have replaced it.
            self._cache.discard(trace.type)
        self.forget_shapes()

    def needs_static_sizes(self, kind: CallType) -> None:
        self._static.add(kind, True)
        self._cache.discard(kind)

    def forget_shapes(self) -> None:
        """Another trace may now be the most specific, or one may have left the cache."""
        for route in self.routes:
            route.clear()

    def widened(self, kind: CallType, parameters: Parameters, reach: Reach) -> CallType | None:
        """The type to trace for in place of `kind`, if it should serve more sizes."""
        wider = kind.widened(parameters.specs(reach))
        wider = wider.relaxed(trace.type for trace in self._cache) if self._relaxes else wider
        return None if wider.shapes == kind.shapes or self._static.find(wider) else wider

    def layout_below(self, kind: CallType) -> Hashable:
        """The layout of the results of a trace for fixed sizes that `kind` covers."""
        for other in self._cache:
            if other.type.is_subtype_of(kind) and not other.is_relaxed and other.recorded:
                return next(iter(other.recorded.values())).outcome.layout
        return None

    def remember(self, reach: Reach, trace: Trace) -> None:
        """Have the next call that is like this one find `trace` without a walk."""
        trace.settle()
        route = next((route for route in self.routes if _found(route, reach)), None)
        route = route or Route(reach.reader)
        # Another thread may have changed something since the walk.
        if found := _found(route, reach):
            route.add(found, trace)
            others = (other for other in self.routes[: self._capacity - 1] if other is not route)
            self._set_routes([route, *others])

    def reason(self, kind: CallType, among_exact: bool = False) -> str:
        others = [t.type for t in self._cache if not (among_exact and t.is_relaxed)]
        nearest = min((list(kind.differences(other)) for other in others), key=len, default=[])
        more = [f"{len(nearest) - 3} more changed"] if len(nearest) > 3 else []
        return "; ".join(nearest[:3] + more) or "no trace in the cache fits"


def _found(route: Route, reach: Reach) -> Found | None:
    found = route.read(reach.args, reach.kwargs)
    return found if found and reach.has_inputs(found[1]) else None
