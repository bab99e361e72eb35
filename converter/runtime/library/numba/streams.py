"""`np.random` and `random` in a Numba function, where each thread has a state for each of them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from converter.errors import StagingError
from converter.runtime.core.context import Runtime
from converter.runtime.library.numba import internals
from converter.runtime.library.random import generators, outside, rules, states
from converter.runtime.library.random.draws import bits, numbas
from converter.runtime.library.random.states import Array


class _Stream:
    """Stands for the state of whichever thread asks."""

    __slots__ = ()
    module: str


class NumbasNumpyRandom(_Stream):
    __slots__ = ()
    module = "np.random"


class NumbasRandom(_Stream):
    __slots__ = ()
    module = "random"


class _Words(states.Words):
    size, dtype, bits = 625, np.uint32, bits.Twister

    def read(self, holder: _Stream) -> Array:
        memory, items = internals.random_state(holder.module), np.empty(self.size, np.uint32)
        items[:-1], items[-1] = np.frombuffer(memory.words, np.uint32), memory.position
        return items

    def write(self, holder: _Stream, items: Array) -> None:
        memory = internals.random_state(holder.module)
        np.frombuffer(memory.words, np.uint32)[:], memory.position = items[:-1], int(items[-1])

    def lock(self, holder: _Stream) -> contextlib.AbstractContextManager[Any]:
        return contextlib.nullcontext()


class _Spare(states.Spare):
    def read(self, holder: _Stream) -> Array:
        memory = internals.random_state(holder.module)
        return np.array((memory.has_spare, memory.spare))

    def write(self, holder: _Stream, items: Array) -> None:
        memory = internals.random_state(holder.module)
        memory.has_spare, memory.spare = int(items[0]), float(items[1])


_NUMPYS, _PYTHONS = NumbasNumpyRandom(), NumbasRandom()


def _numpys() -> _Stream:
    return _NUMPYS


def _pythons() -> _Stream:
    return _PYTHONS


for _fetch, _draws in (_numpys, numbas.NumpyDraws), (_pythons, numbas.PythonDraws):
    _kind = type(_fetch())
    states.WORDS[_kind], states.SPARES[_kind], rules.DRAWS[_kind] = _Words(), _Spare(), _draws
    outside.GLOBAL[f"Numba's {_kind.module}"] = _fetch
    generators.KINDS.add(_kind)


def rule_for(runtime: Runtime, callee: Any) -> Callable[..., Any] | None:
    """What to call for a function of `np.random` or `random`."""
    if name := rules.OF_NUMPYS.get(id(callee)):
        return functools.partial(_draw, runtime, _NUMPYS, name)
    if type(callee) in rules.METHODS:
        for real, stream in (outside.numpys(), _NUMPYS), (outside.pythons(), _PYTHONS):
            if callee.__self__ is real:
                return functools.partial(_draw, runtime, stream, callee.__name__)
    return None


def _draw(runtime: Runtime, stream: _Stream, name: str, /, *args: Any, **kwargs: Any) -> Any:
    what = f"Numba's `{stream.module}.{name}`"
    if not hasattr(rules.DRAWS[type(stream)], name):
        raise StagingError(f"{what} cannot be staged. Use another draw, or pass the numbers in.")
    if not generators.can_stage():
        raise StagingError(
            f'{what} needs JAX with 64-bit types. Use `converter.function(f, framework="jax")`.'
        )
    return rules.draw(runtime, outside.stand_in(stream), name, *args, **kwargs)
