"""Code that runs unconverted is the log's blind spot, so all that it is handed is saved first."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.errors import is_generated
from converter.python import starts
from converter.state import log, opaque
from converter.state.walk import Walk


def hand(backends: Backends, values: Iterable[Any], depth: int | None = None) -> Walk:
    """Save all that `values` lead to, down to `depth`, for the open journals."""
    walk = Walk(backends, depth)
    walk.add_values(values)
    _save(walk)
    return walk


def _save(walk: Walk) -> None:
    for entry in walk.entries.values():
        log.will_change(entry.owner)
    if block := log.block():
        block.admit(list(walk.objects.values()))


@contextlib.contextmanager
def running(backends: Backends, values: Iterable[Any]) -> Iterator[Walk]:
    """As `hand`, around a call of Python code.

    A function's closure and globals are saved only if it starts to run in this thread. So what
    another thread does with a function that we have handed on is not taken for the block's doing.
    """
    walk = Walk(backends, opens_functions=starts.has_profiler())
    walk.add_values(values)
    _save(walk)

    def on_start(frame: FrameType) -> None:
        if not is_generated(frame.f_code) and not isinstance(starts.receiver_of(frame), Backend):
            walk.add_running(frame.f_code, frame.f_globals)
            _save(walk)

    generators = [(owner, owner.read()) for owner in opaque.global_generators().values()]
    try:
        with starts.profiling(on_start, log.note_cached):
            yield walk
    finally:
        # Only a draw during this call counts, since other threads may draw at any time.
        for owner, before in generators:
            if owner.differs(before, now := owner.read()):
                owner.reset(before)
                hand(backends, [owner.target])
                owner.reset(now)
