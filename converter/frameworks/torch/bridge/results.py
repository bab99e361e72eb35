"""Dynamo's variables for what a call returned and wrote."""

from __future__ import annotations

import collections
import enum
import itertools
import types
from typing import Any

import torch

from converter.errors import StagingError
from converter.frameworks.torch import values
from converter.frameworks.torch.bridge import holders
from converter.frameworks.torch.bridge.dynamo import sources, variables
from converter.frameworks.torch.bridge.reach import Reach
from converter.python.names import is_library
from converter.runtime.values.growing.containers import Unfinished
from converter.state import places, rebuilding
from converter.state.markers import UNBOUND

_CONSTANTS = (type(None), bool, int, float, complex, str, bytes, range, torch.dtype, torch.device)
_SHARED = (type, types.ModuleType, enum.Enum, types.BuiltinFunctionType)
_CONTAINERS = (tuple, list, set, dict, collections.OrderedDict, slice, torch.Size)


class Results:
    """Made while the call's writes are in the heap. `deliver` runs once they have been undone."""

    def __init__(
        self, reach: Reach, result: object, gradients: list[tuple[torch.Tensor, object]]
    ) -> None:
        self._gradients = gradients
        self._reach = reach
        self._frame = reach.frame
        self._result = result
        refilled = [holder.owner.target for holder in reach.holders if holder.is_rearranged()]
        self._refills = [(container, _elements(container)) for container in refilled]
        self._changes = [
            (holder.owner, changes)
            for holder in reach.holders
            if not holder.is_rearranged() and (changes := holder.changes())
        ]
        self._variables: dict[int, Any] = {}
        #: The tensors and symbolic numbers that the graph must compute.
        self.computed: list[Any] = []
        self._seen: dict[int, Any] = {}
        self._collect([result, gradients, [elements for _, elements in self._refills]])
        for _, changes in self._changes:
            for key, value in changes.items():
                self._collect([key, None if value is UNBOUND else value])

    def deliver(self, computed: list[Any]) -> Any:
        """Have dynamo make the writes. Returns the result's variable."""
        self._variables.update(zip(map(id, self.computed), computed, strict=True))
        for container, elements in self._refills:
            self._fill(container, self._variable(container), elements)
        for owner, changes in self._changes:
            for key, value in changes.items():
                self._write(owner, key, value)
        for tensor, gradient in self._gradients:
            self._frame.call(setattr, *map(self._variable, (tensor, "grad", gradient)))
        return self._variable(self._result)

    def _collect(self, value: object) -> None:
        if self._is_ready(value) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, values.TRACEABLE):
            self.computed.append(value)
            return
        if type(value) is Unfinished:
            raise StagingError(
                "A traced value decides how many items the function adds to a container that "
                "outlives the call. Add them before the call, or return the container."
            )
        plain = type(value) in _CONTAINERS or isinstance(value, tuple)
        if not plain and (is_library(type(value)) or isinstance(value, _CONSTANTS)):
            raise StagingError(
                f"The function makes a {type(value).__name__} that outlives the call, and "
                "compiled code cannot make it again. Return or store tensors, containers and "
                "plain objects."
            )
        _, arguments, owners = rebuilding.recipe_of(value)
        for part in itertools.chain(
            arguments, *(pair for o in owners for pair in o.read().items())
        ):
            self._collect(part)

    def _is_ready(self, value: object) -> bool:
        return (
            type(value) in _CONSTANTS
            or isinstance(value, _SHARED)
            or id(value) in self._reach.known
            or id(value) in self._reach.inputs
        )

    def _variable(self, value: object) -> Any:
        if type(value) in _CONSTANTS:
            return self._frame.variable(value)
        if id(value) in self._reach.inputs:
            return self._reach.inputs[id(value)][1]
        if id(value) in self._reach.known:
            place = self._reach.known[id(value)][1]
            return (
                self._frame.variable(value, place) if isinstance(place, sources.Source) else place
            )
        if isinstance(value, _SHARED):
            return self._frame.variable(value, self._frame.pinned(value))
        if id(value) not in self._variables:
            self._build(value)
        return self._variables[id(value)]

    def _build(self, value: object) -> None:
        make, arguments, owners = rebuilding.recipe_of(value)
        made = self._variables[id(value)] = self._frame.call(make, *map(self._variable, arguments))
        for owner in owners:
            if type(owner) is not places.Attributes:
                self._fill(value, made, _elements(value))
                continue
            for name, attribute in owner.read().items():
                self._frame.store_attribute(made, name, self._variable(attribute))

    def _tuple(self, parts: Any) -> Any:
        return variables.TupleVariable([self._variable(part) for part in parts])

    def _fill(self, owner: Any, variable: Any, contents: Any) -> None:
        if isinstance(owner, dict):
            base = collections.OrderedDict if isinstance(owner, collections.OrderedDict) else dict
            half = len(contents) // 2
            pairs = self._tuple(contents[:half]), self._tuple(contents[half:])
            self._frame.call(_fill_mapping, self._variable(base), variable, *pairs)
        else:
            self._frame.call_method(variable, "clear")
            fill = "update" if isinstance(owner, set) else "extend"
            self._frame.call_method(variable, fill, self._tuple(contents))

    def _write(self, owner: places.Owner, key: Any, value: Any) -> None:
        new = variables.DeletedVariable() if value is UNBOUND else self._variable(value)
        if isinstance(owner, holders.Globals):
            self._frame.store_global(owner.target, key, new)
        elif isinstance(owner, places.Cell):
            self._frame.store_cell(self._variable(owner.target), new)
        elif isinstance(owner, places.Attributes | places.ClassAttributes):
            self._frame.store_attribute(self._variable(owner.target), key, new)
        elif value is UNBOUND:
            self._frame.call_method(
                self._variable(owner.target), "__delitem__", self._variable(key)
            )
        else:
            target = self._variable(owner.target)
            self._frame.call_method(target, "__setitem__", self._variable(key), new)


def _elements(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*value.keys(), *value.values()]
    return list(value)


def _fill_mapping(base: Any, mapping: Any, keys: Any, items: Any) -> None:
    """Dynamo interprets this."""
    base.clear(mapping)
    for key, item in zip(keys, items, strict=True):
        base.__setitem__(mapping, key, item)
