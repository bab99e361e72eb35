"""Walks all that a call can read, so that compiled code is never used once any of it changes.

Python values get guards, tensors become graph inputs, and mutable objects get a `Holder`. The walk
goes on as the call runs: an attribute, cell or global is followed when code that names it starts.
"""

from __future__ import annotations

import argparse
import collections
import dataclasses
import enum
import functools
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import torch

from converter.errors import StagingError
from converter.frameworks.torch import internals
from converter.frameworks.torch.bridge import dynamo, holders
from converter.frameworks.torch.bridge.arrivals import Arrivals
from converter.frameworks.torch.bridge.dynamo import sources, variables
from converter.frameworks.torch.bridge.holders import Holder
from converter.python import origins
from converter.state import places
from converter.state.links import links_of
from converter.state.markers import UNBOUND

_LITERALS = (type(None), bool, int, float, complex, str, bytes, torch.dtype, torch.device)
# The libraries' objects that hold a program's data. Their others are known by identity alone.
_DATA = (
    *(dict, list, tuple, deque, collections.UserDict, collections.UserList, collections.ChainMap),
    *(types.SimpleNamespace, argparse.Namespace),
    *(torch.nn.Module, torch.optim.Optimizer, torch.distributions.Distribution),
)
# Code that names one of these may read attributes that it does not name.
_REFLECTION = frozenset(
    "getattr vars __dict__ globals attrgetter methodcaller copy deepcopy format format_map "
    "getmembers import_module".split()
)
_NOT_PART_OF_A_CALL = frozenset(
    "__init__ __new__ __setattr__ __delattr__ __repr__ __dir__ __setstate__ __getstate__".split()
)


@dataclasses.dataclass
class _Namespace:
    """Names not followed yet, and how to follow one."""

    waiting: set[str]
    follow: Callable[[str], None]
    may_reflect: bool = True


class Reach:
    def __init__(self, frame: dynamo.Frame) -> None:
        self.frame = frame
        self.arrivals = Arrivals(self)
        self.holders: list[Holder] = []
        #: By `id`: the object, and its source or else its variable.
        self.known: dict[int, tuple[Any, Any]] = {}
        #: By `id`: a tensor or symbolic number, and its variable in the graph.
        self.inputs: dict[int, tuple[Any, Any]] = {}
        self.models: dict[int, Any] = {}
        self._queue: deque[Callable[[], None]] = deque()
        self._names = {"forward", "training"}
        self._reflects = False
        self._namespaces: list[_Namespace] = []
        self._globals: dict[int, _Namespace] = {}
        self._started = 0
        self._seen_once: set[Any] = set()

    def walk(self) -> None:
        while True:
            for namespace in self._namespaces:
                everything = self._reflects and namespace.may_reflect
                self._follow(namespace, namespace.waiting if everything else self._names)
            if not self._queue:
                break
            while self._queue:
                self._queue.popleft()()
        for holder in self.holders[self._started :]:
            holder.mark_start()
        self._started = len(self.holders)

    def enter(self, code: types.CodeType, namespace: dict[str, Any]) -> None:
        """Walk on to what `code` names, before it runs."""
        self._note_code(code)
        self._reflects |= not _REFLECTION.isdisjoint(code.co_names)
        if own := self._globals_of(namespace):
            self._follow(own, own.waiting if "globals" in code.co_names else set(code.co_names))
        for name in code.co_names:  # It may import them itself.
            for module in map(sys.modules.get, (name, f"{namespace.get('__package__')}.{name}")):
                if isinstance(module, types.ModuleType) and not is_library_namespace(vars(module)):
                    self.add(module, self.frame.pinned(module))
        self.walk()

    def _follow(self, namespace: _Namespace, names: set[str]) -> None:
        named = namespace.waiting & names
        namespace.waiting -= named
        self._queue.extend(functools.partial(namespace.follow, name) for name in sorted(named))

    def restore(self) -> None:
        for holder in reversed(self.holders):
            holder.restore()

    def add(self, value: Any, source: Any) -> None:
        self._queue.append(functools.partial(self._visit, value, source))

    def add_input(self, value: Any, variable: Any) -> Any:
        self.inputs[id(value)] = value, variable
        self.models[id(value)] = dynamo.example_of(variable)
        return value

    def remember(self, value: Any, place: Any) -> None:
        self.known[id(value)] = value, place

    def hold(self, owner: places.Owner) -> Holder:
        self.holders.append(Holder(owner))
        return self.holders[-1]

    def put(self, holder: Holder, key: Any, variable: Any) -> None:
        deleted = variable is None or type(variable) is variables.DeletedVariable
        holder.owner.write(key, UNBOUND if deleted else self.arrivals.value_of(variable))

    def _slot(self, holder: Holder, key: Any, source: Any) -> None:
        value = holder.original[key]
        if type(value) not in (int, float):
            self.add(value, source)
        elif isinstance(variable := self.frame.number(value, source), variables.SymNodeVariable):
            holder.substitute(key, self.arrivals.value_of(variable))

    def _visit(self, value: Any, source: Any) -> None:
        if type(value) in _LITERALS:
            dynamo.guard(source, "CONSTANT_MATCH")
        elif isinstance(value, torch.Tensor):
            self.add_input(value, self.frame.variable(value, source))
        elif id(value) in self.known and not isinstance(value, (tuple, types.MethodType)):
            first = self.known[id(value)][1]
            if isinstance(value, (type, types.ModuleType)):
                dynamo.guard(source, "ID_MATCH")
            elif isinstance(first, sources.Source):
                dynamo.guard_same(first, source)
        else:
            self.remember(value, source)
            self._visit_object(value, source)
            self._visit_links(value, source)

    def _visit_links(self, value: Any, source: Any) -> None:
        """Dynamo has no source for these, so each is pinned, and must stay the same object."""
        if isinstance(value, dict) or (found := links_of(value)) == ():
            return
        links = list(found)
        if isinstance(value, (set, frozenset)) and all(is_library(type(link)) for link in links):
            return  # Their equality is guarded.

        def are_same(now: Any) -> bool:
            return list(map(id, links_of(now))) == list(map(id, links))

        dynamo.guard_by(source, are_same, "links")
        for link in links:
            if not isinstance(link, (*_LITERALS, torch.Tensor)):
                self.add(link, self.frame.pinned(link))

    def _visit_object(self, value: Any, source: Any) -> None:
        if isinstance(value, types.FunctionType):
            self._visit_function(value, source)
        elif isinstance(value, (type, types.ModuleType, enum.Enum)):
            dynamo.guard(source, "ID_MATCH")
            if not isinstance(value, types.ModuleType):
                self.add_class(value if isinstance(value, type) else type(value))
            elif attributes := self._globals_of(vars(value)):
                self._namespaces.append(attributes)
        elif parts := _parts_of(value):
            dynamo.guard(source, "TYPE_MATCH")
            for name in parts:
                self.add(getattr(value, name), sources.AttrSource(source, name))
        elif type(value).__module__ == "numpy" and hasattr(value, "tobytes"):
            self._visit_array(value, source)
        elif isinstance(value, (set, frozenset, range)):
            same = value if isinstance(value, range) else frozenset(value)
            dynamo.guard_by(source, lambda now: now == same, "elements")
            if isinstance(value, set):
                self._visit_elements(value, None)
        elif is_library(type(value)) and not isinstance(value, _DATA):
            self._visit_opaque(value, source)
        else:
            dynamo.guard(source, "TYPE_MATCH")
            if isinstance(value, (list, tuple, deque)):
                self._visit_elements(value, source)
            elif isinstance(value, dict):
                self._visit_items(value, source)
            elif isinstance(value, _LITERALS):
                dynamo.guard(source, "ID_MATCH")
            if type(value) not in (dict, list, tuple, deque, collections.OrderedDict):
                self._visit_attributes(value, source)

    def _visit_opaque(self, value: Any, source: Any) -> None:
        is_random = isinstance(value, random.Random) or "numpy.random" in type(value).__module__
        if is_random or isinstance(value, Iterator) and not hasattr(value, "write"):
            raise StagingError(
                f"The function can reach `{source.name}`, a {type(value).__name__}, whose state "
                "would not advance from one compiled call to the next. Pass its values in."
            )
        if not type(value).__module__.startswith("converter."):
            dynamo.guard(source, "ID_MATCH")
        if isinstance(value, holders.Sealed.KINDS):
            holder = self.hold(holders.Sealed(value))
            differs = functools.partial(holder.owner.differs, holder.original)
            dynamo.guard_by(source, lambda _: not differs(holder.owner.read()), "contents")
        if isinstance(getattr(value, "__wrapped__", None), types.FunctionType):
            self.add(value.__wrapped__, sources.AttrSource(source, "__wrapped__"))

    def _visit_array(self, array: Any, source: Any) -> None:
        def summary(now: Any) -> Any:
            return type(now) is type(array) and (now.dtype, now.shape, now.tobytes())

        before = summary(array)
        dynamo.guard_by(source, lambda now: bool(summary(now) == before), "contents")
        if array.shape:
            self.hold(holders.Array(array))

    def _visit_elements(self, container: Any, source: Any) -> None:
        if source is not None:
            dynamo.guard(source, "SEQUENCE_LENGTH")
        if not isinstance(container, tuple):
            kind = places.Members if isinstance(container, set) else places.Elements
            holder = self.hold(kind(container))
            if self.frame.is_modified(variable := self.frame.tracked(container)):
                holder.owner.reset(self.arrivals.contents_of(variable))
                return
        for position, element in enumerate(container if source is not None else ()):
            self.add(element, sources.GetItemSource(source, position))

    def _visit_items(self, mapping: dict[Any, Any], source: Any) -> None:
        holder = self.hold(places.Entries(mapping))
        keys = list(mapping)
        dynamo.guard(source, "SEQUENCE_LENGTH")
        if self.frame.is_modified(variable := self.frame.tracked(mapping)):
            holder.owner.reset(self.arrivals.contents_of(variable))
            return
        if keys:
            self.frame.guard_keys(source)
        for position, key in enumerate(keys):
            self._slot(holder, key, self.frame.item_source(source, position, key))
            if not is_library(type(key)):
                self.add(key, sources.ConstDictKeySource(source, position))

    def _visit_attributes(self, owner: Any, source: Any) -> None:
        kind = type(owner)
        self.add_class(kind)
        holder = self.hold(holders.attributes_of(owner))
        pending = self.frame.pending_attributes(self.frame.tracked(owner))
        for name, variable in pending.items():
            self.put(holder, name, variable)
        own = sources.AttrSource(source, "__dict__")
        if hasattr(owner, "__dict__"):
            dynamo.guard(own, "SEQUENCE_LENGTH")

        def follow(name: str) -> None:
            hidden = isinstance(kind.__getattribute__, types.FunctionType) or hasattr(
                getattr(kind, name, None), "__set__"
            )
            if name in getattr(owner, "__dict__", ()) and (hidden or not name.isidentifier()):
                self._slot(holder, name, sources.DictGetItemSource(own, name))
            else:
                self._slot(holder, name, sources.AttrSource(source, name))

        names = holder.original.keys() - pending.keys()
        if isinstance(owner, torch.nn.Module) and not any(internals.hook_tables(owner)):
            names -= internals.MODULE_BOOKKEEPING
        is_record = dataclasses.is_dataclass(owner) or kind in internals.pytree.SUPPORTED_NODES
        if is_record or isinstance(owner, torch.optim.Optimizer):
            self._names |= names  # Libraries read their fields.
        self._namespaces.append(_Namespace(names, follow))
        if isinstance(owner, torch.nn.Module) and self._once("module hooks"):
            hooks = vars(torch.nn.modules.module)
            for name in internals.GLOBAL_MODULE_HOOKS:
                self.add(hooks[name], self.frame.global_source(hooks, name))

    def add_class(self, kind: type) -> None:
        for base in filter(self._once, kind.__mro__[:-1]):
            members = vars(base)
            special = {name for name in members if name.startswith("__") and name.endswith("__")}
            methods = {name for name in special if _code_of(members[name])}
            if is_library(base):
                # Its methods do not change, but they say which attributes it reads.
                follow = functools.partial(self._note_library_method, members)
                methods -= _NOT_PART_OF_A_CALL
            else:
                holder = self.hold(holders.attributes_of(base))
                for name, new in self.frame.pending_attributes(self.frame.tracked(base)).items():
                    self.put(holder, name, new)
                    special.add(name)
                follow = functools.partial(self._follow_member, holder)
            self._queue.extend(functools.partial(follow, name) for name in sorted(methods))
            waiting = members.keys() - special
            self._namespaces.append(_Namespace(waiting, follow, not is_library(base)))

    def _note_library_method(self, members: Any, name: str) -> None:
        if code := _code_of(members[name]):
            self._note_code(code)

    def _follow_member(self, holder: Holder, name: str) -> None:
        self._slot(holder, name, self.frame.member_source(holder.owner.target, name))

    def _visit_function(self, function: types.FunctionType, source: Any) -> None:
        dynamo.guard(sources.AttrSource(source, "__code__"), "ID_MATCH")
        names, cells = function.__code__.co_freevars, function.__closure__ or ()

        def follow_cell(name: str) -> None:
            position = names.index(name)
            place = sources.GetItemSource(sources.ClosureSource(source), position)
            self.add_cell(cells[position], self.frame.cell_variable(cells[position], place, name))

        closure = _Namespace(set(names) - {"__class__"}, follow_cell, False)
        if is_library_namespace(function.__globals__):  # It may wrap a function of the user's.
            return self._follow(closure, closure.waiting)
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                self.add(getattr(function, name), sources.AttrSource(source, name))
        holder = self.hold(holders.attributes_of(function))
        attributes = _Namespace(
            {name for name in holder.original if not name.startswith("__")},
            lambda name: self._slot(holder, name, sources.AttrSource(source, name)),
        )
        self._namespaces += [namespace for namespace in (closure, attributes) if namespace.waiting]

    def add_cell(self, cell: types.CellType, variable: Any) -> None:
        if id(cell) in self.known:
            return
        self.remember(cell, variable)
        holder = self.hold(places.Cell(cell, ""))
        contents = self.frame.cell_contents(variable)
        untouched = not self.frame.pending_attributes(variable) and holder.original
        if untouched and contents.source is not None:
            self._slot(holder, None, contents.source)
        elif holder.original or type(contents) not in (type(None), variables.DeletedVariable):
            self.put(holder, None, contents)

    def _globals_of(self, namespace: dict[str, Any]) -> _Namespace | None:
        if is_library_namespace(namespace):
            return None
        if id(namespace) not in self._globals:
            holder = self.hold(holders.Globals(namespace))
            pending = self.frame.pending_globals(namespace)
            for name, variable in pending.items():
                self.put(holder, name, variable)

            def follow(name: str) -> None:
                self._slot(holder, name, self.frame.global_source(namespace, name))

            waiting = holder.original.keys() - pending.keys()
            self._globals[id(namespace)] = _Namespace(waiting, follow, False)
        return self._globals[id(namespace)]

    def _note_code(self, code: types.CodeType) -> None:
        self._names.update(code.co_names, code.co_freevars)
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._note_code(constant)
            parts = constant if isinstance(constant, tuple) else (constant,)
            self._names.update(part for part in parts if isinstance(part, str))

    def _once(self, key: Any) -> bool:
        seen = key in self._seen_once
        self._seen_once.add(key)
        return not seen


def is_library(kind: type) -> bool:
    return origins.library_of_class(kind) is not None


def is_library_namespace(namespace: dict[str, Any]) -> bool:
    return origins.library_of(namespace.get("__name__"), namespace.get("__file__")) is not None


def _parts_of(value: Any) -> tuple[str, ...]:
    """The attributes that make up a wrapper which may be made anew for each call."""
    if isinstance(value, types.MethodType):
        return "__func__", "__self__"
    if isinstance(value, types.BuiltinMethodType) and isinstance(
        value.__self__, (list, dict, set, deque, torch.Tensor)
    ):
        return "__name__", "__self__"
    if isinstance(value, functools.partial):
        return "func", "args", "keywords"
    if isinstance(value, functools.cached_property):
        return ("func",)
    if isinstance(value, (staticmethod, classmethod)):
        return ("__func__",)
    if isinstance(value, property):
        return "fget", "fset"
    return ("start", "stop", "step") if isinstance(value, slice) else ()


def _code_of(member: Any) -> types.CodeType | None:
    function = getattr(member, "fget", None) or getattr(member, "__func__", member)
    return function.__code__ if isinstance(function, types.FunctionType) else None
