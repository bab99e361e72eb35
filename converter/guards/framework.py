"""Which framework a call belongs to, and which objects are looked into."""

from __future__ import annotations

import collections
import enum
import functools
import sys
import threading
from collections.abc import Hashable, Iterable, Iterator
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from converter.backends.compiler import Compiler
from converter.backends.hosting import Host
from converter.backends.protocol import Backend
from converter.backends.registry import Backends, built_in
from converter.python import origins
from converter.python.names import is_library
from converter.state import opaque, places

_DATA_CLASSES = (SimpleNamespace, threading.local, collections.UserDict, collections.ChainMap)
_NO_ARRAYS_INSIDE = (str, int, float, complex, bytes, type(None), type, ModuleType, FunctionType)


class Framework(NamedTuple):
    backend: Backend
    compiler: Compiler
    #: Set if the caller passes and gets NumPy's arrays.
    host: Host | None = None

    def owns(self, kind: type) -> bool:
        return self.backend.owns(kind)

    @property
    def array_attributes(self) -> tuple[str, ...]:
        """Those that a trace depends on, other than the shape and the dtype."""
        return self.compiler.array_attributes + (self.host.place_attributes if self.host else ())

    def settings(self) -> Hashable:
        """The global settings that a trace depends on, or None inside another trace."""
        return None if self.host and self.backend.is_tracing() else self.compiler.settings()

    def holds_data(self, value: Any) -> bool:
        """Whether the numbers in an argument are data, not a model's or a library's settings."""
        kind = type(value)
        if issubclass(kind, (tuple, list, dict, *_DATA_CLASSES)) or kind.__module__ == "argparse":
            return True
        is_shared = issubclass(kind, enum.Enum) or is_library(kind)
        return not is_shared and not self.compiler.is_model(value)

    def reads_all(self, value: Any) -> bool:
        """Whether a library may read every attribute, without naming any."""
        kind = type(value)
        if issubclass(kind, tuple | list | dict):
            return False
        is_data = is_library(kind) or hasattr(kind, "__dataclass_fields__")
        return is_data or self.backend.flatten(value) is not None

    def opens(self, value: Any) -> bool:
        """Whether the attributes of `value` are state. A library's mostly mean nothing to us."""
        kind = type(value)
        if self.backend.owns(kind) or issubclass(kind, Backend) or self.compiler.parts_of(value):
            return False
        if origins.library_of_class(kind) == "converter":
            return False
        if not is_library(kind) or issubclass(kind, _DATA_CLASSES) or kind.__module__ == "argparse":
            return True
        if hasattr(kind, "__dataclass_fields__"):
            return True
        if kind.__module__ == "builtins" or issubclass(kind, tuple | list | dict | set | Iterator):
            return False
        return self.compiler.is_model(value) or self.backend.flatten(value) is not None


def is_numpy(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(type(value), numpy.ndarray | numpy.void)


def is_numpy_subclass(array: Any) -> bool:
    """For one of NumPy's arrays or scalars: whether it may be more than its items."""
    numpy = sys.modules["numpy"]
    return type(array) not in (numpy.ndarray, numpy.memmap, array.dtype.type)


def is_stageable(array: Any) -> bool:
    """For one of NumPy's arrays or scalars: whether the frameworks have its like."""
    dtype, is_plain_class = array.dtype, not is_numpy_subclass(array)
    widest = 16 if dtype.kind == "c" else 8
    return is_plain_class and dtype.kind in "biufc" and dtype.isnative and dtype.itemsize <= widest


def is_numpy_number(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(type(value), numpy.generic) and is_stageable(value)


def is_plain(kind: type) -> bool:
    """Whether an instance holds nothing but its attributes."""
    makers = [
        vars(base).get("__new__") for base in kind.__mro__[:-1] if base is not SimpleNamespace
    ]
    return all(maker is None or type(maker) is staticmethod for maker in makers)


def named_framework(name: str, device: str | None = None) -> Framework:
    """One of the built-in ones, for NumPy's arrays."""
    if name not in sys.modules:
        with opaque.keeping_numpys_stream():  # JAX draws from it while it is imported.
            built_in(name)
    backend = built_in(name)
    compiler = backend.compiler() or backend.unsupported("compiler")
    return Framework(backend, compiler, compiler.host(device))


def framework_of(arguments: Iterable[Any], backends: Backends) -> Framework | None:
    """The framework whose values are among the arguments, at any depth."""
    known = [Framework(b, compiler) for b in backends.all() if (compiler := b.compiler())]
    found: dict[Backend, Framework] = {}
    pending, seen = list(arguments) if known else [], {}
    while pending:
        value = pending.pop()
        kind = type(value)
        if issubclass(kind, _NO_ARRAYS_INSIDE) or id(value) in seen:
            continue
        seen[id(value)] = value
        if backend := backends.owner(value):
            found.update((backend, f) for f in known if f.backend is backend)
        elif issubclass(kind, tuple | list | collections.deque):
            pending += value
        elif issubclass(kind, dict):
            pending += dict.values(value)
        elif issubclass(kind, functools.partial | MethodType):
            pending += [value.__self__] if kind is MethodType else [value.args, value.keywords]
        elif any(framework.opens(value) for framework in known):
            pending += places.Attributes(value, places.slots_of(kind)).read().values()
        else:
            pending += [getattr(value, part) for f in known for part in f.compiler.parts_of(value)]
    if len(found) > 1:
        names = " and ".join(sorted(backend.name for backend in found))
        raise TypeError(
            f"The arguments hold arrays of {names}. A call can be compiled by only one."
        )
    return next(iter(found.values()), None)
