"""The user's `overload`, `overload_method` and `overload_attribute`."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from converter.python import origins
from converter.runtime.control.branching import splitting
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.numba import internals, meaning, results, values
from converter.runtime.library.numba.internals import Overload, numba, types
from converter.runtime.values import kinds
from converter.runtime.values.one_of import OneOf


@functools.lru_cache(maxsize=1)
def _users(_: int) -> dict[int | str, list[Overload]]:
    """By the id of the function, or the name of the attribute. Given how many Numba knows of."""
    found: dict[int | str, list[Overload]] = {}
    for each in internals.overloads():
        if type(each.choose) is FunctionType and origins.library_of_function(each.choose) is None:
            found.setdefault(each.name or id(each.subject), []).append(each)
    return found


def of_function(callee: object) -> Callable[..., Any] | None:
    """It takes the runtime and the arguments, and gives NotImplemented if no overload does."""
    if not (state.session.is_numba or type(callee) is FunctionType):
        return None
    if not (known := _users(internals.overload_count()).get(id(callee))):
        return None
    if state.session.is_numba:
        return functools.partial(_call, known)
    return functools.partial(_from_python, known) if _is_stub(callee) else None


def _is_stub(function: Any) -> bool:
    """Whether it exists only to be overloaded: its body is `pass`, or a `raise`."""
    steps = [
        step for step in dis.get_instructions(function) if step.opname not in ("RESUME", "NOP")
    ]
    if not any(step.opname.startswith("RETURN") for step in steps):
        return True
    return len(steps) <= 2 and "CONST" in steps[0].opname and steps[0].argval is None


def _from_python(known: Sequence[Overload], runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    result = _call(known, runtime, *args, **kwargs)
    return results.for_python(runtime, result, (*args, *kwargs.values()), {})


def attribute(runtime: Runtime, owner: Any, name: str) -> Any:
    known = _users(internals.overload_count()).get(name)
    own = values.type_of(owner) if known else None
    fitting = [each for each in known or () if _is_for(each.subject, own)]
    if not fitting or not fitting[0].is_method:
        return _call(fitting, runtime, owner) if fitting else NotImplemented

    def method(*args: Any, **kwargs: Any) -> Any:
        if (result := _call(fitting, runtime, owner, *args, **kwargs)) is NotImplemented:
            raise TypeError(f"No overload of `{name}` for {own} takes these arguments")
        return result

    return method


def _is_for(subject: Any, kind: Any) -> bool:
    return isinstance(kind, subject) if isinstance(subject, type) else bool(subject == kind)


def _call(known: Sequence[Overload], runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    for value in map(kinds.current, (*args, *kwargs.values())):
        if type(value) is OneOf:
            return splitting.split(value, lambda _: _call(known, runtime, *args, **kwargs))
    for each in known:
        for type_of in (_literal, values.type_of)[:: 1 if each.prefers_literals else -1]:
            try:
                chosen = each.choose(
                    *map(type_of, args), **{k: type_of(v) for k, v in kwargs.items()}
                )
            except numba.core.errors.NumbaError:  # That is how it declines, too.
                continue
            if chosen is not None:
                function = chosen[1] if type(chosen) is tuple else chosen
                return meaning.run(runtime, each.options, function, *args, **kwargs)
    return NotImplemented


def _literal(value: Any) -> Any:
    return types.literal(value) if type(value) in (bool, int, str) else values.type_of(value)
