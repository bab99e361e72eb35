"""A random generator as inputs, which a run loads from it and stores back."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from converter.backends.compiler import NeedsEagerRun
from converter.backends.protocol import Backend
from converter.guards.paths import Fact, Node
from converter.runtime.library.random import generators, states
from converter.runtime.library.random.generators import StagedGenerator
from converter.runtime.library.random.states import Array, Part

T = TypeVar("T")


class _Room(np.ndarray[Any, Any]):
    """The base of an input. It is filled only once the generator's lock is held."""

    part: Part
    holder: Any


@dataclasses.dataclass(frozen=True)
class GeneratorPacking:
    kind: type
    source_kind: type
    classes: Sequence[type] = ()

    @staticmethod
    def of(value: object) -> GeneratorPacking | None:
        if not generators.is_real(value):
            return None
        return GeneratorPacking(type(value), type(states.source_of(value)))

    @property
    def fact(self) -> Fact:
        return Fact(f"a {self.kind.__name__} on {self.source_kind.__name__}", self)

    @property
    def suffixes(self) -> Sequence[str]:
        return [".state", ".spare"][: 1 + (self.kind in states.SPARES)]

    def columns(self, value: Any) -> tuple[Array, ...]:
        parts, columns = states.parts_of(value), []
        if not parts or type(parts[0][1]) is not self.source_kind:
            raise TypeError
        for part, holder in parts:
            room = _Room(part.size, part.dtype)
            room.part, room.holder = part, holder
            columns.append(room.view(np.ndarray))
        return tuple(columns)

    def stand_in(self, backend: Backend, node: Node, columns: Sequence[Any]) -> StagedGenerator:
        made = StagedGenerator(backend, self.kind, self.source_kind, *columns)
        made.number, made.label = node.index + 1, node.label
        return made


def drawing(positions: Sequence[int], run: Callable[..., T]) -> Callable[..., T]:
    """`run`, with the state of a generator in each of these inputs."""

    def with_state(*inputs: Any) -> T:
        rooms: list[_Room] = [inputs[position].base for position in positions]
        words = {id(x.holder): x for x in rooms if isinstance(x.part, states.Words)}
        if len(rooms) > 1 and len({(id(x.holder), x.part) for x in rooms}) < len(rooms):
            raise NeedsEagerRun("two of its generators share their bits")
        held = []
        try:
            for key in sorted(words):  # In one order, or two calls could wait for each other.
                (lock := words[key].part.lock(words[key].holder)).__enter__()  # type: ignore[attr-defined]
                held.append(lock)
            before = [room.part.read(room.holder) for room in rooms]
            for room, items in zip(rooms, before, strict=True):
                room[:] = items
            try:
                return run(*inputs)
            finally:
                for room, items in zip(rooms, before, strict=True):
                    if room.tobytes() != items.tobytes():
                        room.part.write(room.holder, room)
        finally:
            for lock in held:
                lock.__exit__(None, None, None)

    return with_state


def maker_of(generator: StagedGenerator) -> Callable[..., Any]:
    """What makes one among the results, given each node's value, its number and its parts."""
    if generator.real is not None:  # A copy keeps the seed sequence.
        model = copy.deepcopy(generator.real)
        return lambda _, __, *parts: states.put(copy.deepcopy(model), *parts)
    make = functools.partial(states.made, generator.python_type, generator.source_kind)
    return lambda values, number, *parts: values[number - 1] if number else make(*parts)
