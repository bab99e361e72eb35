"""What a traced call returned and wrote, as a function that does the same with real arrays."""

from __future__ import annotations

import enum
import numbers
import os
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from converter.backends.compiler import NeedsEagerRun
from converter.backends.protocol import Backend
from converter.compiled import claims
from converter.compiled.arrays import Arrays
from converter.compiled.reach import Reach, claim_of
from converter.compiled.substitution import Write, holds_traced
from converter.errors import Location, StagingError
from converter.guards.conditions import is_container
from converter.guards.framework import is_numpy, is_plain
from converter.guards.source import tuple_of
from converter.python import origins, references
from converter.python.names import is_library
from converter.runtime.library import numba
from converter.runtime.values import kinds, packed
from converter.runtime.values.merging import picking
from converter.runtime.values.number.numbers import python_type
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.partial_dicts import PartialDict
from converter.state import places, rebuilding
from converter.state.markers import ATOMS, UNBOUND
from converter.state.places import Owner

_SHARED = (type, ModuleType, enum.Enum, BuiltinFunctionType)
_CONSTANTS = (*_SHARED, numbers.Number, os.PathLike, str)


class Outcome:
    """Made while the call's writes are in the heap."""

    def __init__(
        self,
        reach: Reach,
        values: list[Any],
        arrays: Arrays,
        result: object,
        writes: list[Write],
        where: Location | None,
    ) -> None:
        self._reach, self._arrays = reach, arrays
        self._framework, self._where = reach.framework, where
        self._is_in_staged_value = False
        self._constant, self._lines = arrays.source.constant, arrays.source.lines
        #: By `id`: an expression for the object, and the object, so that the id stays its own.
        self._known = {id(v): (f"values[{i}]", v) for i, v in reversed(list(enumerate(values)))}
        self._known |= {id(v): (f"values[{n.index}]", v) for n, v in arrays.lent().items()}
        #: What the compiled program must compute.
        self.outputs = arrays.outputs
        #: The class of an object that the call made and that we cannot make again.
        self.irreplaceable: str | None = None
        for write in writes:
            self._write(write)
        grown = self._refill_grown(values)
        self._lines.append(f"return {self._expression(result)}")
        self._lines[:0] = arrays.first_lines()
        #: Equal for two traces whose results differ in arrays and constants only.
        self.layout = tuple(self._lines)
        #: Takes the outputs and each node's value. Makes the writes, and gives the result.
        self.deliver: Callable[..., Any] = arrays.source.function("outputs, values", self._lines)
        #: Whether it changes Python's objects, which a call that fails would leave as they were.
        self.has_writes = bool(writes or grown)
        if self.has_writes:
            fixed = {claim_of(write.owner) for write in writes if write.node is reach.root}
            self.deliver = claims.between_claims(self.deliver, fixed)
        del self._known, self._reach, self._arrays

    def begin_with(self, steps: Sequence[Callable[[], object]]) -> None:
        """These are writes too, though to no object that the call reaches."""
        rest = self.deliver

        def deliver(outputs: Sequence[Any], values: Sequence[Any]) -> Any:
            for step in steps:
                step()
            return rest(outputs, values)

        self.deliver, self.has_writes = deliver, True

    def _refill_grown(self, values: list[Any]) -> bool:
        """A container that was there before the call, and has grown by a traced amount."""
        nodes = (node for node in self._reach.nodes if node.holders and is_container(node.value))
        pairs = [(node, kinds.current(values[node.index])) for node in nodes]
        grown = [(node, now) for node, now in pairs if kinds.is_staged(now)]
        grown += self._arrays.changed_lists()
        for node, now in grown:
            contents = self._staged(now)
            self._lines.append(f"{self._constant(_refill)}(values[{node.index}], {contents})")
            self._known[id(now)] = f"values[{node.index}]", now
        return bool(grown)

    def _write(self, write: Write) -> None:
        owner, target = write.owner, f"values[{write.node.index}]"
        if type(owner) in (places.Entries, places.Elements, places.Members):
            is_local = owner.target is not write.node.value and not is_container(write.node.value)
            return self._fill(
                f"vars({target})" if is_local else target, type(owner), write.contents
            )
        if isinstance(owner, places.Attributes):
            holder = self._attributes(target, type(owner.target))
        elif type(owner) is places.Cell:
            holder = f"{self._constant(places.Cell)}({target}, '')"
        else:
            holder = self._constant(owner)
        for key in write.keys:
            value = write.contents.get(key, UNBOUND)
            if self._framework.compiler.is_trace_marker(value):
                continue
            new = self._constant(UNBOUND) if value is UNBOUND else self._expression(value)
            self._lines.append(f"{holder}.write({self._constant(key)}, {new})")

    def _attributes(self, target: str, kind: type) -> str:
        slots = self._constant(places.slots_of(kind))
        return f"{self._constant(places.Attributes)}({target}, {slots})"

    def _fill(self, target: str, owner: type[Owner], contents: dict[Any, Any]) -> None:
        self._lines.append(f"{self._constant(owner)}({target}).reset({self._dict(contents)})")

    def _dict(self, contents: dict[Any, Any]) -> str:
        pairs = (f"{self._expression(k)}: {self._expression(v)}" for k, v in contents.items())
        return f"{{{', '.join(pairs)}}}"

    def _named(self, value: object, expression: str) -> str:
        name = f"n{len(self._lines)}"
        self._lines.append(f"{name} = {expression}")
        self._known[id(value)] = name, value
        return name

    def _expression(self, value: object) -> str:
        kind, backend = type(value), self._framework.backend
        if kind in ATOMS:
            return self._constant(value)
        if id(value) in self._known:
            return self._known[id(value)][0]
        if (now := kinds.current(value)) is not value:
            return self._expression(now)
        if (numbas := numba.rules_in_force()) and (real := numbas.leaving(value, self._where)):
            return self._named(value, f"{self._constant(real[0])}({self._expression(real[1])})")
        if self._is_in_staged_value and backend.owns(kind):
            return self._arrays.part(value)
        if array := self._arrays.expression(value):
            return self._named(value, array)
        if kinds.is_staged(value):
            return self._named(value, self._staged(value))
        if value is UNBOUND:
            return self._constant(value)
        if kind is tuple:
            return tuple_of(map(self._expression, value))
        if issubclass(kind, tuple | frozenset | slice | MethodType):
            return self._rebuilt(value)
        if is_numpy(value) and not value.dtype.hasobject:
            return self._named(value, f"{self._constant(value.copy('K'))}.copy('K')")
        if kind is dict:
            name = self._named(value, "{}")
            if any(type(item) is OneOf and item.may_be_missing for item in value.values()):
                self._fill(name, places.Entries, value)
            else:
                self._lines.append(f"{name}.update({self._dict(value)})")
            return name
        if (
            not is_container(value)
            and not _is_constant(value)
            and (made := self._unflattened(value))
        ):
            return self._named(value, made)
        return self._rebuilt(value) if self._is_made_anew(value) else self._opaque(value)

    def _is_made_anew(self, value: object) -> bool:
        kind = type(value)
        if origins.library_of_class(kind) == "scipy" and is_plain(kind):  # Such as a spline.
            if holds_traced(value, self._reach):
                return True
        if issubclass(kind, _SHARED) or not (is_container(value) or self._framework.opens(value)):
            return False
        if not (is_container(value) or is_plain(kind) or rebuilding.native_base(kind) in ATOMS):
            return False
        has_state = not issubclass(kind, _CONSTANTS) or bool(places.namespace_of(value))
        return has_state or holds_traced(value, self._reach)

    def _staged(self, value: Any) -> str:
        """A run that is itself traced leaves the result for `to_python`."""
        backend = self._constant(self._framework.backend)
        value = value.delivered() if isinstance(value, PartialDict) else value
        if type(value) is OneOf:
            # As one value, numbers of several types would all have the widest.
            are_numbers = self._framework.host and all(map(_is_number, value.alternatives.values()))
            if not are_numbers and (whole := picking.collapsed(value)) is not value:
                return self._expression(whole)
            tag, label = self._arrays.output(value.tag), self._constant(value.label)
            alternatives = self._dict(value.alternatives)
            return f"{self._constant(_chosen)}({backend}, {tag}, {alternatives}, {label})"
        exported, first = self._arrays.exported(value), len(self.outputs)
        if self._framework.owns(type(exported)) or type(exported) in (list, tuple):
            return self._expression(exported)
        self._is_in_staged_value = True
        parts = self._parts(exported)
        self._is_in_staged_value = False
        arrays = f"outputs[{first}:{len(self.outputs)}]"
        return f"{self._constant(_ordinary)}({backend}, {parts}, {arrays})"

    def _parts(self, exported: object) -> str:
        if isinstance(exported, tuple):
            return self._rebuilt(exported)
        return self._unflattened(exported) or self._opaque(exported)

    def _unflattened(self, value: object) -> str | None:
        """For a container of the framework's registry."""
        flat = self._framework.backend.flatten(value)
        return flat and f"{self._constant(flat[2])}([{', '.join(map(self._expression, flat[0]))}])"

    def _rebuilt(self, value: object) -> str:
        make, arguments, owners = rebuilding.recipe_of(value)
        given = tuple_of(map(self._expression, arguments))
        name = self._named(value, f"{self._constant(make)}{given}")
        for owner in owners:
            if contents := owner.read():
                is_attributes = type(owner) is places.Attributes
                holder = f"{self._constant(type(owner))}({name})"
                holder = self._attributes(name, type(value)) if is_attributes else holder
                self._lines.append(f"{holder}.reset({self._dict(contents)})")
        return name

    def _opaque(self, value: object) -> str:
        if type(value) is GeneratorType and self._framework.host:
            raise NeedsEagerRun("it returns a generator")
        if holds_traced(value, self._reach):
            raise StagingError(
                f"This function makes a {type(value).__name__} that holds traced values and "
                "outlives the call. Return or store arrays, containers and plain objects.",
                self._where,
            )
        if not _is_constant(value):
            self.irreplaceable = type(value).__name__
        return self._constant(value)


def _is_traced(backend: Backend, value: object) -> bool:
    return backend.owns(type(value)) and backend.is_traced(value)


def _is_number(value: object) -> bool:
    is_numpys = kinds.is_staged(value) and vars(type(value)).get("is_scalar")
    return bool(is_numpys or python_type(value))


def _chosen(backend: Backend, tag: Any, alternatives: dict[int, Any], label: str) -> Any:
    if _is_traced(backend, tag):
        return packed.exported(OneOf(backend, tag, alternatives, label, None))
    return alternatives[int(tag)]


def _ordinary(backend: Backend, value: object, arrays: Sequence[Any]) -> Any:
    is_traced = any(_is_traced(backend, array) for array in arrays)
    return value if is_traced else packed.to_python(value)


def _refill(container: object, contents: object) -> None:
    owner, source = places.container_owner(container), places.container_owner(contents)
    if owner is None or source is None:
        raise StagingError(
            f"This function grows a {type(container).__name__} from outside by a traced amount, "
            "and is itself being traced. Return the new items instead."
        )
    owner.reset(source.read())


def _is_constant(value: Any) -> bool:
    """Whether one object can stand for those that later calls would give."""
    kind: Any = type(value)
    if kind is FunctionType:
        is_top_level = "<" not in value.__code__.co_qualname
        return (
            is_top_level or origins.library_of_function(value) is not None and not value.__closure__
        )
    is_value = is_library(kind) and kind.__hash__ not in (None, object.__hash__)
    is_dtype = kind.__name__.lower() in ("dtype", "tensorshape")
    return issubclass(kind, _CONSTANTS) or is_dtype or is_value and not references.children(value)
