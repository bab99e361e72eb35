"""Calls a framework's layer with the user's method converted, and the rest left to the framework.

PyTorch's `__call__` looks up `self.forward`, and Keras's looks up `self.call`. For the length of a
call, an attribute of the instance puts the converted method there.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import types
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

Convert = Callable[[Any], Any]
#: Each layer, with the converted method to give it.
Patches = list[tuple[Any, Callable[..., Any]]]
LayerT = TypeVar("LayerT")


class LayerMethods:
    """The method that the layers of one framework override, such as `forward`."""

    def __init__(
        self,
        name: str,
        children: Callable[[Any], Iterable[Any]],
        is_frameworks: Callable[[Any], bool],
        is_closed: Callable[[Any], bool] = lambda _: False,
    ) -> None:
        """`is_frameworks` tests a method; `is_closed`, for a layer that must be left as it is."""
        self._name, self._children = name, children
        self._is_frameworks, self._is_closed = is_frameworks, is_closed
        self._lock = threading.Lock()
        self._users: Counter[int] = Counter()
        self._hidden: dict[int, Any] = {}

    def patches(self, layer: Any, convert: Convert) -> Patches:
        """The first methods of the user's that calling `layer` reaches."""
        if self._is_closed(layer):
            return []
        method = getattr(layer, self._name)
        if self._is_frameworks(method):  # Such as `Sequential`'s: it calls its children without us.
            return self.patches_of_children(layer, convert)
        converted = convert(method)
        return [(layer, converted)] if converted != method or id(layer) in self._users else []

    def patches_of_children(self, layer: Any, convert: Convert) -> Patches:
        return [patch for child in self._children(layer) for patch in self.patches(child, convert)]

    def around(self, patches: Patches, call: Callable[..., Any]) -> Callable[..., Any]:
        """`call`, with the patches in force while it runs."""
        return functools.partial(self._call_with, patches, call) if patches else call

    def _call_with(
        self, patches: Patches, call: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Any:
        with self.installed(patches):
            return call(*args, **kwargs)

    @contextlib.contextmanager
    def installed(self, patches: Patches) -> Iterator[None]:
        """A layer keeps its patch until the last call that needs it has ended, in any thread."""
        with self._lock:
            for layer, method in patches:
                self._users[id(layer)] += 1
                if self._users[id(layer)] == 1:
                    self._hidden[id(layer)] = vars(layer).get(self._name)
                    layer.__dict__[self._name] = method
        try:
            yield
        finally:
            with self._lock:
                for layer, _ in patches:
                    self._users[id(layer)] -= 1
                    if not self._users[id(layer)]:
                        del self._users[id(layer)], layer.__dict__[self._name]
                        if (own := self._hidden.pop(id(layer))) is not None:
                            layer.__dict__[self._name] = own


def twin_of(layer: LayerT, members: Mapping[str, Any]) -> LayerT:
    """A second layer with the same attributes, whose class overrides `members`."""
    kind = type(layer)
    namespace = {**members, "__module__": kind.__module__}
    subclass = types.new_class(kind.__name__, (kind,), {}, lambda body: body.update(namespace))
    twin: LayerT = object.__new__(subclass)
    object.__setattr__(twin, "__dict__", vars(layer))
    return twin


def private_names(kind: type, packages: tuple[str, ...]) -> frozenset[str]:
    """The private attributes that the bases of `kind` from these packages use."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith(packages)]
    return frozenset[str]().union(*map(_private_names_in, bases))


@functools.cache
def _private_names_in(kind: type) -> frozenset[str]:
    members = [getattr(m, "fset", None) or getattr(m, "__func__", m) for m in vars(kind).values()]
    members += [getattr(member, "__wrapped__", None) for member in members]
    pending, names = [m.__code__ for m in members if type(m) is types.FunctionType], set[str]()
    while pending:
        names.update((code := pending.pop()).co_names)
        pending += [constant for constant in code.co_consts if type(constant) is types.CodeType]
    return frozenset(name for name in names if name.startswith("_"))
