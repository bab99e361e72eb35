"""Traced conditions: their truth, their combination, and which of them hold right now."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.runtime.core import catching
from converter.runtime.core.session import state


class Refinement(NamedTuple):
    """A variable that holds `old` really holds `new`."""

    name: str
    old: Any
    new: Any


class Narrowing(NamedTuple):
    """The tag of a "one of several" value is one of these."""

    tag: Any
    possible: frozenset[int]


@dataclass(frozen=True)
class Implications:
    """What each outcome of a traced test says about variables and tags."""

    when_true: list[Refinement | Narrowing] = field(default_factory=list)
    when_false: list[Refinement | Narrowing] = field(default_factory=list)


@dataclass
class _Path:
    """What is known on the path that is being traced."""

    assumptions: list[_Assumption] = field(default_factory=list)
    narrowed: dict[int, frozenset[int]] = field(default_factory=dict)
    #: By the id of a test, for any path.
    implications: dict[int, tuple[Any, Implications]] = field(default_factory=dict)


def _path() -> _Path:
    return state.session.table(_Path, _Path)


def narrowed() -> dict[int, frozenset[int]]:
    """By the id of a tag: the values that it can have here."""
    return _path().narrowed


def narrow(narrowing: Narrowing) -> None:
    """It holds from here to the end of the block being traced."""
    path, key = _path(), id(narrowing.tag)
    possible = narrowing.possible & path.narrowed.get(key, narrowing.possible)
    path.narrowed = path.narrowed | {key: possible}  # A new dict: finished paths keep theirs.
    state.session.table(narrow, list).append(narrowing.tag)  # So that the id stays its own.


def implications(test: Any) -> Implications:
    return _path().implications.get(id(test), (test, Implications()))[1]


def implying(test: Any, found: Implications) -> Any:
    if found.when_true or found.when_false:
        _path().implications.setdefault(id(test), (test, found))
    return test


def imply_too(test: Any, outcome: bool, more: list[Narrowing]) -> None:
    old = implications(test)
    when_true, when_false = (more, []) if outcome else ([], more)
    new = Implications([*old.when_true, *when_true], [*old.when_false, *when_false])
    _path().implications[id(test)] = test, new


def truth(backends: Backends, value: Any) -> Any:
    """True, False, or a traced scalar bool."""
    backend = backends.tracer(value)
    return implying(backend.truth(value), implications(value)) if backend else bool(value)


def negate(backend: Backend, test: Any) -> Any:
    if type(test) is bool:
        return not test
    found = implications(test)
    return implying(backend.logical_not(test), Implications(found.when_false, found.when_true))


def both(backend: Backend, first: Any, second: Any) -> Any:
    if type(first) is bool or type(second) is bool:
        known, other = (first, second) if type(first) is bool else (second, first)
        return known and other
    return backend.logical_and(first, second)


def either(backend: Backend, first: Any, second: Any) -> Any:
    if type(first) is bool or type(second) is bool:
        known, other = (first, second) if type(first) is bool else (second, first)
        return known or other
    return backend.logical_or(first, second)


#: Past this many they are combined once, or a run of checks would take quadratic time and memory.
_LONGEST_CHAIN = 16


class _Assumption(NamedTuple):
    test: Any
    outcome: bool
    #: The trace in which it holds, and the one around that in which `test` was made.
    inside: object
    outside: object
    #: It and all that lead to it, as one value of `inside`.
    whole: Any = None


def assume(backend: Backend, test: Any, outcome: bool, outside: object) -> None:
    """From here to the end of the block being traced, only paths with this outcome matter."""
    if backend.runs_untaken_paths and state.scope_depth:
        _path().assumptions.append(_Assumption(test, outcome, backend.trace_identity(), outside))


@contextmanager
def own_assumptions() -> Iterator[None]:
    path = _path()
    count, narrowed = len(path.assumptions), path.narrowed
    try:
        yield
    finally:
        del path.assumptions[count:]
        path.narrowed = narrowed


def on_this_path(backend: Backend, test: Any) -> Any:
    """`test`, and all the conditions that lead here."""
    test = both(backend, test, catching.not_raised(backend))
    if not backend.runs_untaken_paths:
        return test
    trace, tests, assumptions = backend.trace_identity(), [test], _path().assumptions
    own, all_of = trace, functools.partial(functools.reduce, functools.partial(both, backend))
    # A `jit` in between breaks the chain: its cached trace must not hold our tracers.
    for assumption in reversed(assumptions):
        if assumption.inside == trace:
            if assumption.whole is not None:
                tests.append(assumption.whole)
                break
            held = assumption.test
            tests.append(held if assumption.outcome else negate(backend, held))
            trace = assumption.outside
    if len(tests) > _LONGEST_CHAIN and own is not None and assumptions[-1].inside == own:
        tests[1:] = [all_of(tests[1:])]
        assumptions[-1] = assumptions[-1]._replace(whole=tests[1])
    return all_of(tests)
