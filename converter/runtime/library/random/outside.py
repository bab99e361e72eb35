"""Generators that are older than the traced call: their state must get in, and be written back."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from converter.errors import Location, StagingError
from converter.runtime.core.session import state
from converter.runtime.library.numpy import real_arrays
from converter.runtime.library.random import generators, states
from converter.runtime.library.random.generators import StagedGenerator
from converter.runtime.values import kinds
from converter.state import opaque

_ONE_DRAW = (
    "This draws from {}. A framework's compiled function cannot read its state or write that "
    'back, so each call would get the same numbers. Use `converter.function(f, framework="jax")`, '
    "which does, or pass a seed and make the generator inside, as `np.random.default_rng(seed)`."
)


def numpys() -> Any:
    return np.random.rand.__self__  # type: ignore[attr-defined]


def pythons() -> Any:
    return random.random.__self__  # type: ignore[attr-defined]


#: What gives each generator that code can draw from without being handed it.
GLOBAL: dict[str, Callable[[], Any]] = {"np.random": numpys, "random": pythons}


def name_of(real: object) -> str:
    if id(states.source_of(real)) in unseeded():
        return f"a {type(real).__name__} that has no seed"
    names = (f"`{name}`" for name, fetch in GLOBAL.items() if fetch() is real)
    return next(names, f"a {type(real).__name__} from outside the call")


def is_outside(real: Any) -> bool:
    key = id(states.source_of(real))
    return key not in state.session.new_generators or key in unseeded()


def unseeded() -> dict[int, Any]:
    """By id: the bit generators that a kept trace has made from the system's entropy."""
    return state.session.table(unseeded, dict)


def seeded() -> set[int]:
    """The ids of the outside generators that the call has seeded before any staged draw."""
    return state.session.table(seeded, set)


def stand_in(real: Any) -> StagedGenerator:
    """For a staged draw."""
    if is_outside(real) and id(real) not in state.session.lent:
        if state.is_compiling:
            _ask_for(real)
        if not (first := _first_draws()):
            state.session.on_exit.append(_write_back)
        for _, holder in states.parts_of(real):
            first.setdefault(id(holder), (real, Location.current()))
    return generators.stand_in(real)


def _ask_for(real: Any) -> NoReturn:
    """`function` traces the call again, with the generator among its inputs, if it can."""
    if state.reads is not None:
        roots = [(name, fetch) for name, fetch in GLOBAL.items() if fetch() is real]
        state.reads.draws(real, *roots[:1])
    raise StagingError(
        f"This draws from {name_of(real)}, which the compiled function cannot reach when it is "
        "called again. Pass the generator as an argument, or keep it in a variable or an attribute."
    )


def entropy() -> StagedGenerator:
    """A `Generator` that is new in each call, to seed those that are given no seed."""
    lent = (x for x in state.session.lent.values() if type(x) is StagedGenerator)
    if found := next((each for each in lent if each.label == _ENTROPY), None):
        return found
    if state.reads is not None and state.session.is_hosted:
        state.reads.draws(None, (_ENTROPY, np.random.default_rng))
    raise StagingError(_ONE_DRAW.format("a generator that has no seed"))


_ENTROPY = "the system's entropy"


def _first_draws() -> dict[int, tuple[Any, Location | None]]:
    return state.session.table(_first_draws, dict)


def _write_back() -> None:
    """Under `grad` or `vmap` alone, the program has run by now.

    Otherwise it writes when it runs, which is right only if the call has seeded the generator.
    """
    framework, results = real_arrays.tracing(), []
    assert framework is not None
    for part, holder, shadow in generators.changed():
        if id(holder) in _first_draws():
            real, where = _first_draws()[id(holder)]
            name, items = name_of(real), framework.layer.known(value := kinds.current(shadow).value)
            if items is None and id(real) not in seeded():
                raise StagingError(_ONE_DRAW.format(name), where)
            if not np.array_equal(part.read(holder), shadow):
                raise StagingError(opaque.MIXED_DRAWS.format(name), where)
            results.append((functools.partial(part.write, holder), value, items))
    for write, value, items in results:
        if items is None:
            framework.layer.hand_over(write, value)
        else:
            write(items)


def refuse_one_draw(real: object, where: Location | None = None) -> NoReturn:
    raise StagingError(_ONE_DRAW.format(name_of(real)), where)


class Unusable(kinds.Staged):
    """A draw that would be the same in each call. Models make one, and use it only in training."""

    def __init__(self, real: object, kind: type) -> None:
        self.backend, self.python_type = state.session.backends.tracing()[0], kind
        self._refuse = functools.partial(refuse_one_draw, real, Location.current())

    def refuse(self, *_: object, **__: object) -> NoReturn:
        self._refuse()

    def fields(self) -> tuple[()]:
        return ()

    truth = attribute = passed_to = refuse
    __hash__ = object.__hash__


_BINARY = "add sub mul truediv floordiv mod divmod pow matmul and or xor lshift rshift".split()
_OTHERS = """
    abs array bool complex eq float format ge getitem gt index int invert iter le len lt ne neg pos
    repr round
"""
for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *_OTHERS.split()):
    setattr(Unusable, f"__{_name}__", Unusable.refuse)
