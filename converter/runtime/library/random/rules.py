"""Plugs random generators into the runtime: which draws Python makes, and which are staged."""

from __future__ import annotations

import copy
import functools
import random
from collections.abc import Callable
from types import BuiltinMethodType, MethodType
from typing import Any

import numpy as np

from converter.runtime.control.branching import splitting
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import calls, registry
from converter.runtime.library.random import (
    exchange,
    generators,
    outside,
    seeding,
    states,
    subroutines,
)
from converter.runtime.library.random.draws.common import Draws
from converter.runtime.library.random.draws.generator import GeneratorDraws
from converter.runtime.library.random.draws.legacy import LegacyDraws
from converter.runtime.library.random.draws.python import PythonDraws
from converter.runtime.library.random.generators import StagedGenerator
from converter.runtime.library.stdlib import algorithms
from converter.runtime.values import kinds
from converter.runtime.values.kinds import Builder
from converter.runtime.values.merging.merge import Join
from converter.runtime.values.numpy_array.operands import framework_among
from converter.runtime.values.one_of import OneOf
from converter.state import log
from converter.state.markers import UNNEEDED

#: By the class of a generator.
DRAWS: dict[type, type[Draws]] = {
    np.random.Generator: GeneratorDraws,
    np.random.RandomState: LegacyDraws,
    random.Random: PythonDraws,
}
#: The functions of `np.random` that are no methods of its generator.
OF_NUMPYS = {
    id(np.random.seed): "seed",
    id(np.random.sample): "random_sample",
    id(np.random.ranf): "random_sample",
    id(np.random.get_state): "get_state",
    id(np.random.set_state): "set_state",
}
METHODS = MethodType, BuiltinMethodType
_SAVING, _RESTORING = ("get_state", "getstate"), ("set_state", "setstate")
_EVERY_KIND = random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator


class _Method:
    def __init__(self, generator: StagedGenerator, name: str) -> None:
        self.generator, self.__name__ = generator, name

    def __call__(self, *_: object, **__: object) -> Any:
        self.generator.refuse(f"a call of `{self.__name__}` by code that is not converted")


@precedence.CALLEES.add("random generators")
def _prepared(runtime: Runtime, callee: Any) -> Callable[..., Any] | None:
    kind = type(callee)
    if kind is _Method:
        return functools.partial(draw, runtime, callee.generator, callee.__name__)
    if id(callee) in subroutines.SUBROUTINES:
        return functools.partial(subroutines.call, runtime, callee)
    if not state.scope_depth:
        return None
    if name := OF_NUMPYS.get(id(callee)):
        return functools.partial(_of_real, runtime, callee, outside.numpys(), name)
    if kind in METHODS and issubclass(type(callee.__self__), _EVERY_KIND):
        if not callee.__name__.startswith("__"):
            return functools.partial(_of_real, runtime, callee, callee.__self__, callee.__name__)
    return None


def _of_real(
    runtime: Runtime, callee: Any, real: Any, name: str, /, *args: Any, **kwargs: Any
) -> Any:
    given = [*args, *kwargs.values()]
    if generators.is_real(real) and generators.can_stage() and _is_staged(real, name, given):
        return draw(runtime, outside.stand_in(real), name, *args, **kwargs)
    result = calls.as_usual(runtime, callee)(*args, **kwargs)
    if state.is_compiling or log.block() or not outside.is_outside(real):
        return result
    if name in _RESTORING or name == "seed" and any(value is not None for value in given):
        outside.seeded().add(id(real))
    elif name == "seed":
        outside.seeded().discard(id(real))
    elif id(real) not in outside.seeded() and name not in _SAVING:
        if any(backend.serves_later_calls() for backend in runtime.backends.tracing()):
            is_used = result is None or "out" in kwargs
            return (
                outside.refuse_one_draw(real) if is_used else outside.Unusable(real, type(result))
            )
    return result


def _is_staged(real: Any, name: str, given: list[Any]) -> bool:
    session, block = state.session, log.block()
    if generators.is_staged(real) or session.is_hosted and outside.is_outside(real):
        return True
    if state.is_compiling and not session.is_hosted and outside.is_outside(real):
        return False
    if block is not None and block.is_outer(states.source_of(real)):
        return not session.rolling or bool(session.options.numpy) or session.is_hosted
    if name == "seed" and session.is_hosted and all(value is None for value in given):
        return True
    # Python's generators only move a list's items about.
    is_pythons = type(real) is random.Random and name != "choices"
    looked_at = (x for x in map(kinds.current, given) if not (is_pythons and type(x) is list))
    return framework_among(looked_at) is not None


def draw(
    runtime: Runtime, generator: StagedGenerator, name: str, /, *args: Any, **kwargs: Any
) -> Any:
    args, kwargs = tuple(map(kinds.current, args)), {k: kinds.current(v) for k, v in kwargs.items()}
    for value in (*args, *kwargs.values()):
        if type(value) is OneOf:
            return splitting.split(value, lambda _: draw(runtime, generator, name, *args, **kwargs))
    if name in _SAVING:
        return SavedState(generator.backend, copied(runtime, generator))
    if name in _RESTORING:
        return _restore(runtime, generator, *args, **kwargs)
    kind, real = DRAWS.get(generator.python_type), generator.real
    if name == "seed" and real is not None and not log.block() and not generators.is_staged(real):
        outside.seeded().add(id(real))
    if name in ("seed", "spawn") and not hasattr(kind, name):
        rule: Any = seeding.reseed if name == "seed" else seeding.spawn
        return rule(runtime, generator, *args, **kwargs)
    if kind is None or name.startswith("_") or not hasattr(kind, name) or hasattr(Draws, name):
        generator.refuse(f"`{name}`")
    words, *spare = generator.parts
    draws = kind(states.WORDS[generator.source_kind].bits(words), spare[0] if spare else None)
    subroutines.draws_under_way().append(name)
    try:
        # The draws are written for Python's rules, and not for Numba's.
        with state.observed_by(None), state.session.setting("is_numba", False):
            return algorithms.run(runtime, getattr(kind, name), draws, *args, **kwargs)
    finally:
        subroutines.draws_under_way().pop()


class SavedState(kinds.Staged):
    """What `get_state` gives. It can only be put back."""

    is_mergeable = True

    def __init__(self, backend: Any, generator: StagedGenerator) -> None:
        self.backend, self.generator = backend, generator

    def refuse(self, use: str) -> Any:
        self.generator.refuse("any use of it but to put it back")

    def __getitem__(self, key: object) -> Any:
        self.refuse("indexing")


def copied(runtime: Runtime, generator: StagedGenerator) -> StagedGenerator:
    parts = (runtime.call(np.copy)(part) for part in generator.parts)
    made = StagedGenerator(generator.backend, generator.python_type, generator.source_kind, *parts)
    return log.made(made)  # type: ignore[no-any-return]


def _restore(runtime: Runtime, generator: StagedGenerator, state: Any) -> None:
    if type(state) is SavedState:
        if state.generator.source_kind is not generator.source_kind:
            raise ValueError(f"state must be for a {generator.source_kind.__name__} PRNG")
        parts = state.generator.parts
    else:
        real = states.made(generator.python_type, generator.source_kind)
        setter = next(filter(None, (getattr(real, name, None) for name in _RESTORING)), None)
        setter(state) if setter else setattr(real, "state", state)
        parts = tuple(part.read(holder) for part, holder in states.parts_of(real))
    for part, items in zip(generator.parts, parts, strict=False):
        runtime.call(np.copyto)(part, items)


@registry.interceptor(copy.deepcopy)
def _deep_copy(runtime: Runtime, value: Any = None, /, *rest: Any, **kwargs: Any) -> Any:
    generator = _for_state(value)
    return NotImplemented if generator is None or rest or kwargs else copied(runtime, generator)


def _for_state(value: Any) -> StagedGenerator | None:
    """The stand-in, unless the real generator's state is the one that every call would see."""
    if type(value) is StagedGenerator:
        return value
    is_input = state.session.is_hosted and generators.is_real(value) and outside.is_outside(value)
    return outside.stand_in(value) if is_input and generators.can_stage() else None


@precedence.ATTRIBUTES.add("random generators")
def _attribute(runtime: Runtime, owner: Any, name: str, *value: Any) -> Any:
    if type(owner) is seeding.StagedSeeds:
        return owner.refuse(f"`.{name}`") if value else seeding.attribute(runtime, owner, name)
    if type(owner) is not StagedGenerator:
        is_state = type(owner) in generators.KINDS and name in ("state", "bit_generator")
        if not is_state or (owner := _for_state(owner)) is None:
            return NotImplemented
    member = getattr(owner.python_type, name)
    if name == "state":
        return draw(runtime, owner, "set_state" if value else "get_state", *value)
    if name == "bit_generator" and not value:
        source = StagedGenerator(
            owner.backend, owner.source_kind, owner.source_kind, owner.parts[0]
        )
        source.seeds = owner.seeds
        return log.made(source)
    if name in ("seed_seq", "_seed_seq") and not value and owner.seeds is not None:
        return owner.seeds
    if value or not callable(member):
        owner.refuse(f"`.{name}`")
    return _Method(owner, name)


StagedGenerator.exported = exchange.exported  # type: ignore[method-assign, assignment]


@precedence.MERGERS.add("random generators")
def _merged(join: Join, values: tuple[Any, ...], label: str) -> Builder | None:
    real = [value for value in values if value is not UNNEEDED]
    if not all(type(value) is StagedGenerator or generators.is_real(value) for value in real):
        return None
    are_older = all(map(join.journal.is_outer, real))
    if (
        not generators.can_stage()
        or are_older
        and not (join.is_loop and len(set(map(id, real))) > 1)
    ):
        return None
    staged = tuple(outside.stand_in(x) if generators.is_real(x) else x for x in values)
    families = {value.merge_family() for value in staged if value is not UNNEEDED}
    return generators.merged(join, staged, label) if len(families) == 1 else None
