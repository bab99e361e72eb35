"""A generator whose state is traced, and the real ones that it stands in for.

A real generator is left as it is. A copy of its state, its *shadow*, gets the staged writes, and is
then followed as any NumPy array is.
"""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn

import numpy as np

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.python import origins
from converter.runtime.core.session import state
from converter.runtime.library.numpy import real_arrays
from converter.runtime.library.random import states
from converter.runtime.library.random.states import Array, Part
from converter.runtime.values import kinds
from converter.runtime.values.kinds import Builder, Filled
from converter.runtime.values.merging.merge import Join
from converter.runtime.values.number import numbers
from converter.state import effects, log
from converter.state.markers import UNNEEDED

KINDS = {np.random.Generator, *states.WORDS, *states.SPARES}


class StagedGenerator(kinds.Staged):
    is_sealed = has_identity = True

    def __init__(self, backend: Backend, kind: type, source_kind: type, *parts: Any) -> None:
        """`parts` are its words and any spare, each a real or a staged NumPy array."""
        self.backend, self.python_type, self.source_kind = backend, kind, source_kind
        self.parts = parts
        #: Which of those that `function` has lent it is, from 1, or else 0. It may be traced.
        self.number: Any = 0
        #: The real generator that it stands for, if that is the same on every path.
        self.real: Any = None
        #: The seed sequence of one that has a traced seed, until paths are merged.
        self.seeds: Any = None
        #: Whether it stands for different ones on different paths.
        self.is_merged = False

    def fields(self) -> Iterable[Any]:
        return *self.parts, self.number

    def keeps_contents_in(self, holder: object) -> bool:
        arrays = filter(kinds.is_staged, map(kinds.current, self.parts))
        return any(array.keeps_contents_in(holder) for array in arrays)

    def truth(self) -> Any:
        return True

    def is_also(self, other: object) -> Any:
        if type(other) is not StagedGenerator or other.merge_family() != self.merge_family():
            return False
        if not (self.is_merged or other.is_merged):
            return self.python_type is self.source_kind and self.parts[0] is other.parts[0]
        if any(type(each.number) is int and each.number for each in (self, other)):
            return numbers.as_number(self.backend, self.number == other.number)
        self.refuse("`is` after a traced test or loop has chosen it")

    def __deepcopy__(self, memo: dict[int, Any]) -> StagedGenerator:
        """For one inside what is copied. It is none of the caller's, so it has no number."""
        parts = (copy.deepcopy(kinds.current(part), memo) for part in self.parts)
        return StagedGenerator(self.backend, self.python_type, self.source_kind, *parts)

    def merge_family(self) -> Hashable:
        return self.python_type, self.source_kind

    def refuse(self, use: str) -> NoReturn:
        raise StagingError(
            f"The state of this {self.python_type.__name__} is traced, and {use} cannot be staged. "
            "Do that outside the compiled function, or use the draws that the manual lists."
        )

    def passed_to(self, callee: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if origins.library_of_callee(callee) in origins.TRACING_FRAMEWORKS:
            return NotImplemented
        raise StagingError(
            f"`{effects.described(callee).name}` is not converted, and is given a "
            f"{self.python_type.__name__} whose state is traced. Draw the numbers with the "
            "generator's own methods, or convert that code with `include=`."
        )

    def __repr__(self) -> str:
        return f"<traced {self.python_type.__name__}>"


def can_stage() -> bool:
    framework = real_arrays.tracing()
    return framework is not None and framework.layer.has_subroutines and not framework.is_narrow


def _shadows() -> dict[tuple[int, Part], tuple[Any, Array]]:
    return state.session.table(_shadows, dict)


def _stand_ins() -> dict[int, StagedGenerator]:
    return state.session.table(_stand_ins, dict)


def _is_changed(part: Part, holder: object) -> bool:
    known = _shadows().get((id(holder), part))
    return known is not None and kinds.stand_in_of(known[1]) is not None


def is_staged(real: Any) -> bool:
    """Whether the real state is no longer the program's."""
    if id(real) in state.session.lent:
        return True
    return bool(_shadows()) and any(_is_changed(*pair) for pair in states.parts_of(real))


def changed() -> list[tuple[Part, Any, Array]]:
    """Each part that has had a staged write, with its holder and its shadow."""
    every = ((part, *pair) for (_, part), pair in _shadows().items())
    return [each for each in every if _is_changed(*each[:2])]


def _shadow(part: Part, holder: Any) -> Array:
    items = part.read(holder)
    if (key := (id(holder), part)) not in _shadows():
        _shadows()[key] = holder, log.made_like(items.copy(), holder)
    elif not _is_changed(part, holder):
        _shadows()[key][1][:] = items
    return _shadows()[key][1]


def stand_in(real: Any) -> StagedGenerator:
    if (lent := state.session.lent.get(id(real))) is not None:
        found: StagedGenerator = lent
        return found
    shadows = [_shadow(*pair) for pair in states.parts_of(real)]
    if id(real) not in _stand_ins():
        backend, source_kind = state.session.backends.tracing()[0], type(states.source_of(real))
        made = _stand_ins()[id(real)] = StagedGenerator(backend, type(real), source_kind, *shadows)
        made.real = real
        log.made_like(made, real)
    return _stand_ins()[id(real)]


def _if_staged(real: Any) -> StagedGenerator | None:
    return stand_in(real) if is_staged(real) else None


def is_real(value: object) -> bool:
    return type(value) in KINDS and bool(states.parts_of(value))


def leaving(value: Any) -> Any:
    return stand_in(value) if is_real(value) and can_stage() else value


_LIFTING = kinds.Lifting(lambda real: _if_staged(real) or real, _if_staged, None, True, leaving)
kinds.LIFTINGS.update(dict.fromkeys(KINDS, _LIFTING))


def merged(join: Join, values: tuple[Any, ...], label: str) -> Builder | None:
    """Takes a stand-in from each path."""
    model = next(value for value in values if value is not UNNEEDED)
    columns = zip(
        *([UNNEEDED] * (len(model.parts) + 1) if x is UNNEEDED else x.fields() for x in values),
        strict=True,
    )
    *parts, number = (join.part(column, label) for column in columns)

    def build(filled: Filled) -> StagedGenerator:
        if id(build) not in filled.built:
            built = (part(filled) for part in parts)
            made = StagedGenerator(join.backend, model.python_type, model.source_kind, *built)
            made.is_merged = True
            made.number, filled.built[id(build)] = number(filled), log.made(made)
        found: StagedGenerator = filled.built[id(build)]
        return found

    return build
