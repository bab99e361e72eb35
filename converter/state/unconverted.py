"""Code that runs unconverted is the log's blind spot, so all that it is handed is saved first."""

from __future__ import annotations

import contextlib
import itertools
import sys
import threading
from collections.abc import Iterable, Iterator
from types import BuiltinMethodType, CodeType, FrameType, MethodType, ModuleType
from typing import Any, cast

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.errors import is_generated
from converter.python import origins, starts
from converter.python.names import BY_NAME, REFLECTION, any_names_in, names_in
from converter.state import log, opaque
from converter.state.walk import Walk

#: Code that has one of these may compute the name of an attribute, or of a module.
_OF_ATTRIBUTES = BY_NAME | REFLECTION - {"copy", "deepcopy", "dumps", "format"}
_OF_MODULES = frozenset("import_module __import__ modules globals eval exec".split())
_Started = Iterable[tuple[CodeType, dict[str, Any]]]


def hand(backends: Backends, values: Iterable[Any], depth: int | None = None) -> Walk:
    """Save all that `values` lead to, down to `depth`, for the open journals."""
    walk = Walk(backends, depth)
    walk.add_values(values)
    _save(walk)
    return walk


def _save(walk: Walk, saved: int = 0) -> None:
    for entry in itertools.islice(walk.entries.values(), saved, None):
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
            saved = len(walk.entries)
            walk.add_running(frame.f_code, frame.f_globals)
            _save(walk, saved)

    generators = [(owner, owner.read()) for owner in opaque.global_generators().values()]
    is_alone, started = threading.active_count() == 1, cast(_Started, ())
    try:
        with starts.profiling(on_start, log.note_cached) as started:
            yield walk
    finally:
        for owner, before in generators:
            if not owner.differs(before, now := owner.read()):
                continue
            # Another thread may draw at any time.
            is_alone &= all(code is not threading.Thread.start.__code__ for code, _ in started)
            if is_alone or walk.opens_functions or _can_reach(owner.target, walk, started):
                owner.reset(before)
                hand(backends, [owner.target])
                owner.reset(now)


def _can_reach(generator: object, walk: Walk, started: _Started) -> bool:
    """Whether what was handed, or a name in the code that ran, leads through modules to it."""
    users = [code for code, namespace in started if not origins.library_of_namespace(namespace)]
    spelt = {name for code in users for name in any_names_in(code)}
    if spelt & _OF_MODULES:
        return True
    computed = {"random"} if spelt & _OF_ATTRIBUTES else set()
    for code, namespace in started:
        if origins.library_of_namespace(namespace) == "converter":
            continue
        names = names_in(code)
        pending: list[Any] = [*walk.objects.values(), *map(namespace.get, names.globals)]
        pending += [sys.modules.get(n) for n, _ in names.imports]
        pending += [sys.modules.get(n.partition(".")[0]) for n, _ in names.imports]
        modules: set[ModuleType] = set()
        while pending:
            value = pending.pop()
            if type(value) in (MethodType, BuiltinMethodType):
                value = value.__self__
            if value is generator:
                return True
            if type(value) is ModuleType and value not in modules:
                modules.add(value)
                pending += map(vars(value).get, names.attributes | computed)
    return False
