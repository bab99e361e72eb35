"""Prints the walk's paths as dynamo's sources, and its guards as dynamo's guards.

Where dynamo has no source for a value, the value is pinned and a predicate checks that its path
still leads to it. Where dynamo has no such guard, the predicate is the one that `function` prints.
"""

from __future__ import annotations

import functools
import math
import sys
import threading
import types
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Container, Hashable, Iterator
from typing import Any

import torch

from converter.errors import StagingError
from converter.frameworks.torch.bridge import dynamo
from converter.frameworks.torch.bridge.dynamo import Source, sources, variables
from converter.frameworks.torch.bridge.holders import Globals, Holder
from converter.frameworks.torch.bridge.materialising import Materialiser, has_zero
from converter.guards.as_python import predicate
from converter.guards.conditions import are_same
from converter.guards.paths import Guard, Node, Via
from converter.python import origins
from converter.state import places
from converter.state.markers import ATOMS, UNBOUND

guards: Any = torch._dynamo.guards
_LITERALS = (type(None), bool, int, float, complex, str, bytes, torch.device)


class DynamoPrinter:
    #: Dynamo's guards run in C++, and let a number among the items become symbolic.
    most_atoms = sys.maxsize

    def __init__(self, frame: dynamo.Frame, heap: Materialiser) -> None:
        self._frame, self._heap = frame, heap
        #: By node. None for a value that its parent's guards already fix.
        self._sources: list[Source | None] = []
        self._pinned: set[Node] = set()
        self._predicates: list[tuple[Source, Callable[[Any], object], str]] = []
        self._distinct: list[tuple[Any, Source]] = []
        self._holders: dict[Hashable, Holder] = {}
        self._pending_globals: dict[int, set[str]] = {}
        #: By a cell's node: the source that dynamo has for its contents.
        self._contents: dict[Node, Source] = {}
        #: Holders that dynamo has no way to write to, each with its label.
        self.sealed: list[tuple[str, Holder]] = []

    def finish(self) -> None:
        """Dynamo rejects a guard that fails at once, as one on a library's own notes may."""
        for source, holds, label in self._predicates:
            if not holds(value := self._frame.resolve(source)):
                continue
            if isinstance(value, dict):
                _install(source, functools.partial(_in_python, [source], holds, label))
            else:
                dynamo.guard_by(source, holds, label)
        if self._distinct:
            _install(self._distinct[0][1], functools.partial(_distinct, self._distinct))

    def path(self, node: Node) -> None:
        self._sources.append(source := self._source_of(node))
        if source is not None and not issubclass(type(node.value), (*ATOMS, torch.Tensor)):
            self._heap.known.setdefault(id(node.value), (node.value, source))

    def _source_of(self, node: Node) -> Source | None:
        (via, key, within), frame = node.path, self._frame
        if via is Via.GIVEN:
            return key if isinstance(key, sources.Source) else None
        if via is Via.GLOBAL:
            return frame.global_source(within, key)
        if via is Via.MEMBER:
            return frame.member_source(within, key)
        if node.parent is None:
            return frame.pinned(node.value)
        if node.parent in self._contents:
            return self._contents[node.parent]
        holder, parent = node.parent.value, self._sources[node.parent.index]
        if parent is None or isinstance(holder, set | frozenset) and via is Via.ELEMENT:
            return self._pin(node)
        match via:
            case Via.FETCHED:
                return self._pin(node, parent, lambda _: key(*within))
            case Via.COMPUTED if isinstance(holder, dict):  # Its keys, which dynamo guards.
                return self._pin(node)
            case Via.COMPUTED:
                return self._pin(node, parent, key)
            case Via.FIELD if isinstance(holder, threading.local):
                return self._pin(node, parent, lambda now: vars(now).get(key))
            case Via.FIELD if _is_shadowed(type(holder), key):
                return sources.DictGetItemSource(sources.AttrSource(parent, "__dict__"), key)
            case Via.ELEMENT:
                return sources.GetItemSource(parent, key)
            case Via.ITEM if isinstance(holder, OrderedDict) and type(key) not in (str, int):
                position = [*map(id, dict.keys(holder))].index(id(key))  # Dynamo's order.
                return frame.item_source(parent, position, key)
            case Via.ITEM:
                return frame.item_source(parent, within, key)
            case Via.CELL:
                return sources.GetItemSource(sources.ClosureSource(parent), key)
            case Via.CONTENTS:
                return sources.CellContentsSource(parent, "cell_contents", freevar_name=node.label)
        return sources.AttrSource(parent, key)

    def _pin(
        self, node: Node, parent: Source | None = None, get: Callable[[Any], object] = id
    ) -> Source | None:
        value = node.value
        if parent is not None:
            self._predicates.append((parent, lambda now: are_same(get(now), value), node.label))
        self._pinned.add(node)
        return None if type(value) in (*ATOMS, tuple) else self._frame.pinned(value)

    def guard(self, node: Node, guard: Guard, expected: Any) -> None:
        value, source = node.value, self._sources[node.index]
        if source is None or type(value) is types.CellType and guard is not Guard.DISTINCT:
            return
        if guard is Guard.VALUE and has_zero(value):  # Dynamo takes -0.0 for 0.0.
            self._predicates.append((source, _keeps_signs(value), node.label))
        if guard is Guard.DISTINCT:
            self._distinct.append((value, source))
        elif isinstance(value, torch.Tensor):
            if node not in self._pinned:  # Dynamo guards it, and its aliases.
                self._heap.add_input(value, self._frame.variable(value, source))
        elif guard is Guard.VALUE and type(value) in (int, float):
            self._number(node, source)
        elif guard is Guard.VALUE and type(value) in _LITERALS:
            dynamo.guard(source, "CONSTANT_MATCH")
        elif guard is Guard.CLASS:
            dynamo.guard(source, "TYPE_MATCH")
        elif guard is Guard.CODE:
            dynamo.guard(sources.AttrSource(source, "__code__"), "ID_MATCH")
            dynamo.guard(sources.AttrSource(source, "__globals__"), "ID_MATCH")
        elif guard is Guard.IDENTITY or guard is Guard.ALIAS:
            self._identity(node, source, expected)
        elif guard is Guard.FIELDS and not isinstance(value, threading.local):
            dynamo.guard(sources.AttrSource(source, "__dict__"), "DICT_KEYS_MATCH")
        elif guard is Guard.LENGTH and isinstance(value, set | frozenset):
            self._order(node, source)
        elif guard is Guard.LENGTH or guard is Guard.KEYS:
            dynamo.guard(source, "SEQUENCE_LENGTH")
            if isinstance(value, dict) and expected:
                self._frame.guard_keys(source)
            if isinstance(value, OrderedDict) and len(value) > 1:  # Dynamo sees the dict's order.
                self._order(node, source)
        else:
            self._predicates.append((source, predicate(node, guard, expected), node.label))

    def _order(self, node: Node, source: Source) -> None:
        items = tuple(node.value)
        self._predicates.append((source, lambda now: are_same(tuple(now), items), node.label))

    def _number(self, node: Node, source: Source) -> None:
        """One that is held by name becomes symbolic once it has been seen to change."""
        holder = self._holders.get(_identity_of(node.owner)) if node.owner else None
        if holder is None or isinstance(node.owner, places.Elements) or node.is_fixed:
            dynamo.guard(source, "CONSTANT_MATCH")
        elif isinstance(
            number := self._frame.number(node.value, source), variables.SymNodeVariable
        ):
            holder.substitute(node.key, self._heap.value_of(number))

    def _identity(self, node: Node, source: Source, first: Node | None) -> None:
        value, library = node.value, origins.library_of_class(type(node.value))
        is_file_or_private = hasattr(type(value), "write") or node.is_in_library
        if library and issubclass(type(value), Iterator) and not is_file_or_private:
            raise StagingError(
                f"The function can reach `{node.label}`, a {type(value).__name__}, whose state "
                "would not advance from one compiled call to the next. Pass its values in."
            )
        if isinstance(value, types.ModuleType) and not origins.library_of_namespace(vars(value)):
            self._globals(vars(value))
        if library == "converter":  # What it wraps is guarded.
            return
        if first is None or isinstance(value, type | types.ModuleType):
            dynamo.guard(source, "ID_MATCH")
        elif (other := self._sources[first.index]) is not None:
            dynamo.guard_same(other, source)

    def hold(self, node: Node, owner: places.Owner) -> Container[Hashable]:
        """Writes that dynamo has seen, and has not made yet, are put in the heap."""
        frame, heap = self._frame, self._heap
        if isinstance(owner, places.Global):
            holder = self._globals(owner.target)
            is_written = owner.get(owner.name) is not holder.original.get(owner.name, UNBOUND)
            is_written &= not owner.name.startswith("__")
            return [owner.name] if is_written else self._pending_globals[id(owner.target)]
        if isinstance(node.value, threading.local):
            self.sealed.append((node.label, Holder(owner)))
            return ()
        holder = self._holders[owner.identity] = heap.hold(owner)
        if isinstance(owner, places.Cell):
            return self._cell(node, holder)
        variable = frame.tracked(owner.target)
        if isinstance(owner, places.Attributes | places.ClassAttributes):
            return heap.put(holder, frame.pending_attributes(variable))
        if not frame.is_modified(variable):
            return ()
        owner.reset(heap.contents_of(variable))
        return [*holder.original, None]

    def _cell(self, node: Node, holder: Holder) -> Container[Hashable]:
        frame, source = self._frame, self._sources[node.index]
        cell = (
            node.path.key if source is None else frame.cell_variable(node.value, source, node.label)
        )
        self._heap.known[id(node.value)] = node.value, cell
        contents = frame.cell_contents(cell)
        if holder.original and not frame.pending_attributes(cell) and contents.source is not None:
            self._contents[node] = contents.source
            return ()
        if holder.original or type(contents) not in (type(None), variables.DeletedVariable):
            self._heap.put(holder, {None: contents})
        return [None]

    def _globals(self, namespace: dict[str, Any]) -> Holder:
        owner = Globals(namespace)
        if owner.identity not in self._holders:
            holder = self._holders[owner.identity] = self._heap.hold(owner)
            pending = self._pending_globals[id(namespace)] = set()
            pending |= self._heap.put(holder, self._frame.pending_globals(namespace))
        return self._holders[owner.identity]


def _keeps_signs(value: complex) -> Callable[[Any], bool]:
    """Another number passes, because dynamo may have made this one symbolic."""
    if type(value) is complex:
        return lambda now: are_same(now, value)
    sign = math.copysign(1, value.real)
    return lambda now: type(now) is not float or now != 0 or math.copysign(1, now) == sign


def _install(source: Source, add: Callable[[Any], None]) -> None:
    guards.install_guard(source.make_guard(lambda builder, _: add(builder)))


def _in_python(paths: list[Source], holds: Callable[..., object], what: str, builder: Any) -> None:
    """Slower than `dynamo.guard_by`, but it takes several values, and dicts with guarded keys."""
    code = f"holds({', '.join(source.name for source in paths)})"
    names = {**guards._get_closure_vars(), "holds": holds}
    builder.add_python_lambda_leaf_guard_to_root([code], [f"{what} is the same"], names)


def _distinct(objects: list[tuple[Any, Source]], builder: Any) -> None:
    """Dynamo's guard against aliased tensors compares addresses, so it serves for other objects."""
    ids, alike = {id(value) for value, _ in objects}, defaultdict(list)
    for value, source in objects:
        if not isinstance(value, torch.Tensor):
            # Two dicts cannot become one while their items stay distinct.
            is_dict = isinstance(value, dict)
            items = is_dict and (len(value), *filter(ids.__contains__, map(id, dict.values(value))))
            alike[type(value), items].append(source)
    for paths in (paths for paths in alike.values() if len(paths) > 1):
        managers = [*map(builder.get_guard_manager_from_source, paths)]
        if any(isinstance(manager, guards.DictGuardManager) for manager in managers):
            _in_python(paths, lambda *now: len({*map(id, now)}) == len(now), "aliasing", builder)
        else:
            guards.install_no_tensor_aliasing_guard(managers, [], ["aliasing is the same"], None)


def _identity_of(owner: places.Owner) -> Hashable:
    return Globals(owner.target).identity if isinstance(owner, places.Global) else owner.identity


def _is_shadowed(kind: type, name: str) -> bool:
    """Whether `getattr` might not give what the instance's `__dict__` has."""
    intercepts = isinstance(kind.__getattribute__, types.FunctionType)
    return intercepts or not name.isidentifier() or hasattr(getattr(kind, name, None), "__set__")
