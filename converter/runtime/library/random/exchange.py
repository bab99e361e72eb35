"""How a generator leaves a framework's compiled function, and enters the next."""

from __future__ import annotations

import functools
from typing import Any

from converter.errors import StagingError
from converter.runtime.core.session import state
from converter.runtime.library.numpy import real_arrays
from converter.runtime.library.random import states
from converter.runtime.library.random.generators import StagedGenerator
from converter.runtime.values.kinds import PackedType
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.operands import as_staged
from converter.runtime.values.packed import Packed
from converter.state import log


class PackedGenerator(Packed):
    """Each kind of generator has one class, so that a loop of the framework's can carry it.

    Its `tag` is its words, and its arrays have any spare.
    """

    __slots__ = ()
    kind: type
    source_kind: type

    @property
    def parts(self) -> tuple[Any, ...]:
        return self.tag, *self.arrays

    def __bool__(self) -> bool:
        return True

    def unpacked(self) -> Any:
        known: dict[int, tuple[Any, StagedGenerator]] = state.session.table(PackedGenerator, dict)
        if id(self) not in known:
            framework = real_arrays.tracing()
            if framework is None or framework.is_narrow or self.parts[0].ndim != 1:
                raise StagingError(
                    "This generator has come out of a compiled function. To draw from it, turn on "
                    "64-bit types and map any batch of them with `vmap`, or use `to_python`."
                )
            arrays = [NumpyArray.holding(framework, framework.imported(x)) for x in self.parts]
            for array in arrays:  # It may first be used inside a block.
                array.run = array.buffer.run = log.run_that_made(self)
                log.made_like(array.buffer.cell, self)
            if not known:
                state.session.on_exit.append(functools.partial(_require_returned, known))
            made = StagedGenerator(framework.backend, self.kind, self.source_kind, *arrays)
            known[id(self)] = self, log.made_like(made, self)
        return known[id(self)][1]

    def to_python(self) -> Any:
        if self.parts[0].ndim > 1:  # Under `vmap` each lane has its own.
            return [type(self)(x[0], x[1:]).to_python() for x in zip(*self.parts, strict=True)]
        return states.made(self.kind, self.source_kind, *self.parts)

    def __getattr__(self, name: str) -> Any:
        hint = " Pass it to `converter.to_python`." * hasattr(self.kind, name)
        raise AttributeError(f"A generator in a compiled function's result has no `{name}`.{hint}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _packed, (self.kind, self.source_kind, self.parts)


@functools.cache
def _class_of(kind: type, source_kind: type) -> Any:
    members = {"__slots__": (), "kind": kind, "source_kind": source_kind}
    return PackedType(kind.__name__, (PackedGenerator,), members)


def _packed(kind: type, source_kind: type, parts: tuple[Any, ...]) -> Any:
    return _class_of(kind, source_kind)(parts[0], parts[1:])


def _exported() -> list[StagedGenerator]:
    return state.session.table(_exported, list)


def exported(generator: StagedGenerator) -> Any:
    framework = real_arrays.tracing()
    assert framework is not None
    _exported().append(generator)
    parts = tuple(as_staged(framework, part).exported() for part in generator.parts)
    return _packed(generator.python_type, generator.source_kind, parts)


def _require_returned(given: dict[int, tuple[Any, StagedGenerator]]) -> None:
    every, returned = [x for _, x in given.values()], {id(x) for x in _exported()}
    lost = [x for x in every if id(x) not in returned]
    # One that it has made or merged may take the place of any.
    others = returned - set(map(id, every))
    if sum(any(part.buffer.is_written for part in x.parts) for x in lost) > len(others):
        raise StagingError(
            "This function draws from a generator that it is given, and does not return it. "
            "The framework passes it by value, so the next call would get the same numbers. "
            "Return the generator, or pass a seed and make it inside."
        )
