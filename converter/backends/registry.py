"""Which back ends are in force, and which of them a value belongs to."""

from __future__ import annotations

import functools
import importlib
import sys
import weakref
from builtins import len  # A user's test may replace the one in `builtins`.
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from converter.backends import unsupported
from converter.backends.protocol import Backend
from converter.pyct import locks
from converter.python.origins import HEAP_TYPE

ENTRY_POINT_GROUP = "converter.backends"
BUILT_IN = tuple(unsupported.FRAMEWORKS)
_MISSING_NAME = (ImportError, AttributeError, KeyError, TypeError)

BackendT = TypeVar("BackendT", Backend, type[Backend])

_lock = locks.lock()
_global: list[Backend] = []
_sets: weakref.WeakSet[Backends] = weakref.WeakSet()
#: Each loads a back end, once the package that it is filed under has been imported.
_waiting: list[tuple[str, Callable[[], Any]]] | None = None


def register_backend(backend: BackendT) -> BackendT:
    """Enable a back end for all converted code. Takes an instance, or decorates a class."""
    instance = as_instance(backend)
    if type(instance).is_tracing is Backend.is_tracing:
        raise TypeError(
            f"{type(instance).__name__} must define `is_tracing` to be registered, or it would "
            "take part in every converted call. Define it, or use `convert(backends=[...])`."
        )
    with _lock:
        if instance not in _global:
            _global.insert(0, instance)
        for backends in _sets:
            backends.forget()
    return backend


def as_instance(backend: Any) -> Backend:
    instance = backend() if isinstance(backend, type) and issubclass(backend, Backend) else backend
    if not isinstance(instance, Backend):
        raise TypeError(f"Expected a Backend subclass or an instance of one, not {backend!r}.")
    return instance


@functools.cache
def built_in(name: str) -> Backend:
    """One of `BUILT_IN`, or what stands in for it under a version that it cannot work with.

    This imports its framework.
    """
    importlib.import_module(name)
    if unsupported.is_too_old(name) or unsupported.has_old_numpy():
        return unsupported.UnsupportedBackend(name)
    try:
        backend: Backend = importlib.import_module(f"converter.frameworks.{name}").BACKEND
        backend.is_tracing()  # Every call asks this, so it must not fail later.
    except _MISSING_NAME as error:
        return unsupported.UnsupportedBackend(name, repr(error))
    return backend


def require(name: str, part: str) -> None:
    """Load a module of a back end that has private names of its own, or else refuse to stage."""
    if isinstance(backend := built_in(name), unsupported.UnsupportedBackend):
        backend.unsupported(part)
    try:
        importlib.import_module(f"converter.frameworks.{name}.{part}")
    except _MISSING_NAME as error:
        raise unsupported.refusal(name, repr(error)) from error


def _load_imported() -> None:
    global _waiting
    with _lock:
        if _waiting is None:
            from importlib.metadata import entry_points

            _waiting = [(name, functools.partial(built_in, name)) for name in BUILT_IN]
            for entry in entry_points(group=ENTRY_POINT_GROUP):
                _waiting.append((entry.module.partition(".")[0], entry.load))
        for entry_ in [entry for entry in _waiting if sys.modules.get(entry[0])]:
            if entry_ in _waiting:  # Loading one may run converted code, which comes back here.
                _waiting.remove(entry_)
                register_backend(entry_[1]())


class Backends:
    """The back ends of one conversion: its own first, then the global ones."""

    def __init__(self, own: tuple[Backend, ...] = ()) -> None:
        self._own = own
        self._all: tuple[Backend, ...] = ()
        #: Each back end's `is_tracing`, valid while `sys.modules` has this many entries.
        self.probes: tuple[Callable[[], bool], ...] = ()
        self.modules_seen = -1
        #: Types known to be nobody's. Only those that live for ever, so that none is kept alive.
        self.ordinary: set[type] = set()
        self._owners: weakref.WeakKeyDictionary[type, Backend | None] = weakref.WeakKeyDictionary()
        with _lock:
            _sets.add(self)

    def forget(self) -> None:
        self.modules_seen = -1
        self.ordinary.clear()
        self._owners.clear()

    def all(self) -> tuple[Backend, ...]:
        if self.modules_seen != len(sys.modules):
            with _lock:
                _load_imported()
                self._all = (*self._own, *_global)
                self.probes = tuple(backend.is_tracing for backend in self._all)
                self.modules_seen = len(sys.modules)
        return self._all

    def tracing(self) -> list[Backend]:
        return [backend for backend in self.all() if backend.is_tracing()]

    def is_tracing(self) -> bool:
        for backend in self._all if self.modules_seen == len(sys.modules) else self.all():
            if backend.is_tracing():
                return True
        return False

    def owner(self, value: Any) -> Backend | None:
        """The back end that `value` belongs to, traced or not."""
        kind = type(value)
        if kind in self.ordinary:
            return None
        backends = self.all()
        try:
            return self._owners[kind]
        except KeyError:
            owner = self._owners[kind] = next((b for b in backends if b.owns(kind)), None)
            if owner is None and not kind.__flags__ & HEAP_TYPE:
                self.ordinary.add(kind)
            return owner

    def tracer(self, value: Any) -> Backend | None:
        """The back end that is tracing `value`."""
        owner = self.owner(value)
        return owner if owner is not None and owner.is_traced(value) else None

    def stager_of_floats(self, values: Sequence[object]) -> Backend | None:
        """As `tracer_among`, or else the one that differentiates a value, as `grad` alone does."""
        owners = ((self.owner(value), value) for value in values)
        moving = (owner for owner, value in owners if owner and owner.carries_derivative(value))
        return self.tracer_among(values) or next(moving, None)

    def tracer_among(self, values: Iterable[Any]) -> Backend | None:
        return next(filter(None, map(self.tracer, values)), None)
