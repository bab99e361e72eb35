"""Calls a framework's layer with the user's method converted, and the rest left to the framework.

PyTorch's `__call__` looks up `self.forward`, and Keras's looks up `self.call`. For the length of a
call, an attribute of the instance puts the converted method there.
"""

from __future__ import annotations

import contextlib
import functools
import types
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from converter.pyct import locks
from converter.python.names import any_names_in
from converter.state import places
from converter.state.markers import UNBOUND

Convert = Callable[[Any], Any]
#: Each layer, with the converted method to give it.
Patches = list[tuple[Any, Callable[..., Any]]]
LayerT = TypeVar("LayerT")


_lock = locks.lock()
#: By the id of an object and a name: how many calls need its patch, and what that hides.
_users: Counter[tuple[int, str]] = Counter()
_hidden: dict[tuple[int, str], Any] = {}


@contextlib.contextmanager
def patched(attributes: Iterable[tuple[Any, str, Any]]) -> Iterator[None]:
    """An object keeps its patch until the last call that needs it has ended, in any thread."""
    with _lock:
        attributes = list(attributes)  # A patch may be made from the attribute as it is now.
        for owner, name, value in attributes:
            _users[key := (id(owner), name)] += 1
            if _users[key] == 1:
                _hidden[key] = vars(owner).get(name, UNBOUND)
                attributes_of(owner).write(name, value)
    try:
        yield
    finally:
        with _lock:
            for owner, name, _ in attributes:
                _users[key := (id(owner), name)] -= 1
                if not _users[key]:
                    del _users[key]
                    attributes_of(owner).write(name, _hidden.pop(key))


def attributes_of(value: Any) -> places.Owner:
    if isinstance(value, type):
        return places.ClassAttributes(value)
    return places.Attributes(value, places.slots_of(type(value)))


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

    def patches(self, layer: Any, convert: Convert) -> Patches:
        """The first methods of the user's that calling `layer` reaches."""
        if self._is_closed(layer):
            return []
        method = getattr(layer, self._name)
        if self._is_frameworks(method):  # Such as `Sequential`'s: it calls its children without us.
            return self.patches_of_children(layer, convert)
        converted = convert(method)
        is_needed = converted != method or (id(layer), self._name) in _users
        return [(layer, converted)] if is_needed else []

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

    def installed(self, patches: Patches) -> contextlib.AbstractContextManager[None]:
        return patched((layer, self._name, method) for layer, method in patches)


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
    codes = [member.__code__ for member in members if type(member) is types.FunctionType]
    return frozenset(name for code in codes for name in any_names_in(code) if name.startswith("_"))
