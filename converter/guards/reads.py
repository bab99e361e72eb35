"""Hears what a trace reads, and guards what the walk has not.

What the walk could follow becomes a hint to it. A library's modules and objects are too large to
walk: there, each entry that was read becomes a condition.
"""

from __future__ import annotations

import collections
import copy
import dataclasses
import functools
import operator
import os
import pickle
import sys
from collections.abc import Callable, Hashable, Iterator
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

from converter.errors import StagingError, is_generated
from converter.guards import conditions, outside
from converter.guards.blind import Lookout
from converter.guards.code import is_inspection
from converter.guards.conditions import WEAK_CONTAINERS, Conditions
from converter.guards.framework import is_numpy
from converter.guards.hints import Hints, Root
from converter.guards.walk import Walk
from converter.python import origins, references
from converter.python.callables import CACHED
from converter.python.names import ENVIRONMENT, is_library, names_in
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.state import opaque, places
from converter.state.log import Journal
from converter.state.markers import ATOMS
from converter.state.settings import Watched

_METHODS = (MethodType, BuiltinMethodType, MethodWrapperType)
_LOOKUPS = ("get", "__getitem__", "__contains__")
_COPIERS = frozenset(map(id, (copy.copy, copy.deepcopy, pickle.dump, pickle.dumps)))
_NO_NAMESPACE: dict[str, Any] = {}
#: Of a cached function's results, the walk follows this many. Conditions guard the others.
_MOST_RESULTS = 16


@dataclasses.dataclass
class Outer:
    """An object that existed before the call, and that the walk does not look into."""

    label: str
    value: Any
    names: set[str] = dataclasses.field(default_factory=set)
    keys: set[Hashable] = dataclasses.field(default_factory=set)
    #: It was handed to code that may read all of it.
    is_read_whole: bool = False


class Reads:
    def __init__(self, walk: Walk) -> None:
        self._walk, self._seen, self._conditions = walk, walk.graph.seen, Conditions()
        self._outer: dict[int, Outer] = {}
        self._names: set[str] = set()
        self._has_blind_code = False
        self._cached_calls: dict[Root, None] = {}
        self._times_asked = collections.Counter[Any]()
        self._lookout = Lookout(functools.partial(setattr, self, "single_use"))
        self._hidden = {id(owner.target) for _, owner in walk.hidden}
        shared = {id(owner.target) for owner in opaque.global_generators().values()}
        self._own_generators = {
            id(owner.target): (label, owner)
            for label, owner in walk.hidden
            if opaque.is_generator(owner.target) and id(owner.target) not in shared
        }
        #: The ids of the objects that unconverted code was given, whose writes are not logged.
        self.handed: set[int] = set()
        #: Why the trace can serve this call only.
        self.single_use: str | None = None

    def learn(self, hints: Hints) -> None:
        raise NotImplementedError

    def function(self, converted: Any) -> None:
        """One of the user's functions is about to be called, or is handed to unconverted code."""

    def draws(self, generator: object, root: tuple[str, Callable[[], Any]] | None = None) -> None:
        """The call draws from a generator that is no input yet. `root` names and gives a global."""
        self._cached_calls.clear()  # The trace ends here. To finish one under way would draw.
        if root is not None:
            self.learn(Hints(roots=(Root(*root),), drawn=frozenset(root[:1])))
        elif node := self._seen.get(id(generator)):
            self.learn(Hints(drawn=frozenset({node.label})))

    def setting(self, owner: Watched) -> None:
        """It must have the value that it has now."""
        self._conditions.answer(f"there is a change to {owner.setting.label}", owner.read)

    def is_outer(self, value: object) -> bool:
        """Whether it is known to have existed before the call."""
        return id(value) in self._seen or id(value) in self._outer

    def attribute(self, owner: object, name: str) -> None:
        if name not in self._walk.code.names and name not in self._names:
            self._names.add(name)
            self.learn(Hints(names=frozenset({name})))
        if outer := self._as_outer(owner):
            outer.names.add(name)
            if type(owner) is FunctionType and is_inspection(owner, name):
                if outer.label not in self._walk.code.hints.inspected:
                    self.learn(Hints(inspected=frozenset({outer.label})))
            self._note_outer(f"{outer.label}.{name}", _namespace_of(owner).get(name))

    def note_writes(self, journal: Journal) -> None:
        """A place that is only written must be followed too, for the write to be repeated."""
        for saved in journal.saved.values():
            owner = saved.owner
            if type(owner) is places.Global and (module := _module_of(owner.target)):
                self._as_outer(module)
                self.learn(Hints(stored=frozenset({(module.__name__, owner.name)})))

    def written_in_libraries(self, journal: Journal) -> Iterator[tuple[str, object]]:
        """The changes that no walk can repeat, each with a label. All such places get guards."""
        changes = journal.changes().values
        for owner, contents in ((s.owner, s.contents) for s in journal.saved.values()):
            module = _module_of(owner.target)
            outer = self._outer.get(id(module or owner.target))
            if outer is None or isinstance(owner, places.Opaque):
                continue
            if origins.library_of_namespace(vars(module)) if module else self._is_unwalked(outer):
                if isinstance(owner, places.Global | places.Attributes):
                    outer.names.update(contents)
                else:
                    self._read_whole(outer)
                yield from ((outer.label, v) for p, v in changes.items() if p.owner is owner)

    def _is_unwalked(self, outer: Outer) -> bool:
        return id(outer.value) not in self._seen and not isinstance(outer.value, type)

    def _item(self, container: Any, key: Any) -> None:
        if outside.is_environment(container):
            outside.note_variable(self._conditions, key)
        elif type(key) is str and (module := _module_of(container)):
            self.attribute(module, key)
        elif outer := self._outer.get(id(container)):
            if isinstance(container, dict) and _is_constant(key):
                outer.keys.add(key)
                self._note_outer(f"{outer.label}[{key!r}]", dict.get(container, key))
            else:
                self._read_whole(outer)

    def unconverted(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._lookout.resume()
        if callee is getattr or callee is hasattr:
            return None  # The attribute is reported.
        if callee is operator.getitem or callee is operator.contains:
            return self._item(*args)
        if state.session.lent and (callee is operator.eq or callee is operator.ne):
            _require_nothing_lent(args)
        while type(callee) is functools.partial:
            callee, args, kwargs = callee.func, (*callee.args, *args), callee.keywords | kwargs
        owner = getattr(callee, "__self__", None) if type(callee) in _METHODS else None
        if isinstance(owner, dict) and callee.__name__ in _LOOKUPS and args:
            return self._item(owner, args[0])
        is_builtin = getattr(callee, "__module__", None) in ("builtins", "_operator")
        may_write = not is_builtin and not conditions.is_container(owner)
        for value in (callee, owner, *args, *kwargs.values()):
            self._note_handed(value)
            if may_write and (id(value) in self._seen or id(value) in self._hidden):
                self.handed.add(id(value))
        if may_write and self._own_generators:
            self._guard_generators((owner, *args, *kwargs.values()), id(callee) in _COPIERS)
        if type(callee) is CACHED and self._may_be_asked((*args, *kwargs.values())):
            self._times_asked[callee] += 1
            asked = callee, args, tuple(kwargs.items())
            self._cached_calls[Root(f"{callee.__name__}(...)", _call, asked)] = None
        reason = outside.note_call(
            self._conditions, callee, args, kwargs, lambda file: id(file) in self._seen
        )
        self.single_use = self.single_use or reason

    def _guard_generators(self, given: tuple[Any, ...], is_deep: bool) -> None:
        """Unconverted code can read a generator's state without moving it, as a copy does."""

        def opens(part: Any) -> bool:
            return (
                part is given or is_deep and not isinstance(part, type | ModuleType | FunctionType)
            )

        for part in references.reachable(given, opens):
            if id(part) in self._own_generators:
                label, owner = self._own_generators[id(part)]
                self._conditions.answer(f"the state of `{label}` has changed", owner.read)

    def _may_be_asked(self, value: object) -> bool:
        """Whether a guard can pass it to a cached function, as the call did."""
        if isinstance(value, tuple | frozenset):
            return all(map(self._may_be_asked, value))
        is_traced = self._walk.framework.owns(type(value)) or kinds.is_staged(value)
        return isinstance(value, Hashable) and not is_traced

    def _note_handed(self, value: Any) -> None:
        value = value.__func__ if type(value) is MethodType else value
        if value is getattr:
            self._note_blind_code()
        elif type(value) is FunctionType and not origins.library_of_function(value):
            if not is_generated(value.__code__):
                if names_in(value.__code__).hides_reads:
                    self._note_blind_code()
                self.function(value)
        elif module := _module_of(value):
            self._as_outer(module)
            self.learn(Hints(whole_modules=frozenset({module.__name__})))
        elif outer := self._outer.get(id(value)):
            self._read_whole(outer)

    def _note_blind_code(self) -> None:
        if not self._has_blind_code:
            self._has_blind_code = True
            self.learn(Hints(has_blind_code=True))

    def _as_outer(self, owner: Any) -> Outer | None:
        """Modules, classes and functions count too: they can gain attributes that no walk saw."""
        if id(owner) in self._outer:
            return self._outer[id(owner)]
        kind, node = type(owner), self._seen.get(id(owner))
        if issubclass(kind, ModuleType):
            label = str(vars(owner).get("__name__"))
            is_users = not origins.library_of_namespace(vars(owner))
            if is_users and not node and sys.modules.get(label) is owner:
                self.learn(Hints(roots=(Root(label, sys.modules.get, (label,)),)))
        elif node and (node.is_closed or issubclass(kind, type | FunctionType)):
            label = node.label
        else:
            return None
        return self._outer.setdefault(id(owner), Outer(label, owner))

    def _note_outer(self, label: str, value: Any) -> None:
        kind, node = type(value), self._seen.get(id(value))
        if kind in ATOMS or node and not node.is_closed:
            return
        if not self._walk.framework.owns(kind) and not issubclass(kind, ModuleType):
            if is_numpy(value) and id(value) not in self._outer:  # Before any write to it.
                self._conditions.contents(label, value)
            self._outer.setdefault(id(value), Outer(label, value))

    def _read_whole(self, outer: Outer) -> None:
        value = outer.value
        if not outer.is_read_whole and _has_items(value):
            outer.is_read_whole = True
            for item in conditions.items_of(value):
                self._note_outer(f"{outer.label}[...]", item)

    def note_cached_calls(self) -> None:
        """A cache can be cleared, and what it gives can be changed. Ask once writes are undone."""
        walk = self._walk
        for cached, before in list(walk.caches.items()):
            if sum(cached.cache_info()[:2]) - before > self._times_asked[cached]:
                self._guard_cache(cached)
        known = (root for root in walk.code.hints.roots if root.fetch is _call)
        is_few = len({*known, *self._cached_calls}) <= _MOST_RESULTS
        for root in self._cached_calls:
            if root not in walk.code.hints.roots:
                ask = functools.partial(root.fetch, *root.args)
                value = self._conditions.result(f"`{root.label}` has changed", root, ask)
                is_state = conditions.is_container(value) or walk.framework.opens(value)
                is_kept = is_few and not isinstance(value, type)
                if is_kept and (is_state or is_numpy(value)) and ask() is value:
                    self.learn(Hints(roots=(root,)))
                else:
                    self._guard_contents(root.label, value)

    def _guard_cache(self, cached: Any) -> None:
        """The arguments of the calls are unknown, so all that the cache holds must stay."""
        label, held = f"{cached.__name__}(...)", references.children(cached)
        table = next(t for t in reversed(held) if type(t) is dict and t is not vars(cached))
        keys, entries = tuple(table), tuple(table.values())
        self._conditions.answer(
            f"`{label}` has changed",
            lambda: all(map(operator.is_, map(table.get, keys), entries)),
            key=cached,
        )
        for result in (*entries, *(p for p in held if p is not table and p is not vars(cached))):
            self._guard_contents(label, result)

    def _guard_contents(self, label: str, value: object) -> None:
        def is_state(part: Any) -> bool:
            if type(part) in ATOMS or id(part) in self._seen or callable(part):
                return False
            return _has_items(part) or isinstance(part, tuple) or self._walk.framework.opens(part)

        for part in references.reachable(value, is_state):
            if is_numpy(part) or is_state(part) and type(part) is not tuple:
                self._conditions.contents(label, part)

    def changed(self) -> Callable[[object], str | None] | None:
        """A function that says what has changed since now, among what the walk does not follow."""
        code = self._walk.code
        if (code.has_blind_code or self._has_blind_code) and code.mentioned & ENVIRONMENT:
            for word in sorted(code.words()):
                if word.isupper() or word in os.environ:
                    outside.note_variable(self._conditions, word)
        for outer in self._outer.values():
            self._guard(outer)
        return self._conditions.compiled()

    def _guard(self, outer: Outer) -> None:
        value = outer.value
        for name in sorted(outer.names):
            for holder in _lookup_order(value):
                table = _namespace_of(holder)
                is_package = type(table.get(name)) is ModuleType and type(holder) is ModuleType
                if (
                    table is not _NO_NAMESPACE
                    and not is_package
                    and not self._walk.code.follows(holder, name)
                ):
                    self._conditions.entry(f"{outer.label}.{name}", table, name)
                if name in table:
                    break
        for key in outer.keys:
            self._conditions.entry(f"{outer.label}[{key!r}]", value, key)
        if _has_items(value) and (outer.is_read_whole or not outer.keys):
            self._conditions.contents(outer.label, value)


def _require_nothing_lent(operands: tuple[Any, ...]) -> None:
    """Python compares what containers hold, and would not ask for a stand-in."""
    held = references.reachable(operands, lambda x: type(x) is tuple or conditions.is_container(x))
    if any(id(part) in state.session.lent for part in held):
        raise StagingError("This compares containers that hold a traced list or array.")


def _has_items(value: object) -> bool:
    return conditions.is_container(value) or issubclass(type(value), WEAK_CONTAINERS)


def _namespace_of(owner: Any) -> Any:
    try:
        return (type if isinstance(owner, type) else object).__getattribute__(owner, "__dict__")
    except AttributeError:
        return _NO_NAMESPACE


def _lookup_order(owner: Any) -> list[Any]:
    """The objects whose namespaces give `owner` its attributes, and that users change."""
    is_class = isinstance(owner, type)
    classes = owner.__mro__ if is_class else type(owner).__mro__
    return [owner, *(base for base in classes if base is not owner and not is_library(base))]


def _module_of(namespace: Any) -> ModuleType | None:
    name = namespace.get("__name__") if type(namespace) is dict else None
    module = sys.modules.get(name) if type(name) is str else None
    return module if getattr(module, "__dict__", None) is namespace is not None else None


def _is_constant(value: Any) -> bool:
    kind = type(value)
    if kind is tuple:
        return all(map(_is_constant, value))
    return kind in ATOMS or issubclass(kind, type | FunctionType)


def _call(
    callee: Callable[..., object], args: tuple[object, ...], kwargs: tuple[tuple[str, object], ...]
) -> object:
    return callee(*args, **dict(kwargs))
