"""`sum`, `any`, `all`, `min` and `max`, while tracing."""

from __future__ import annotations

import builtins
import contextlib
import functools
import gc
import operator
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType, GeneratorType
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.python.builtins import MAX, MIN
from converter.runtime.core import checks, conditions, holders
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry
from converter.runtime.library.stdlib import algorithms, ordering
from converter.runtime.library.syntax import iteration, operators
from converter.runtime.values import kinds
from converter.runtime.values.growing.containers import Growing
from converter.runtime.values.masked import Masked
from converter.runtime.values.merging import picking
from converter.runtime.values.number import scalars
from converter.runtime.values.sequences import Cursor, Range
from converter.state import log
from converter.state.markers import ATOMS, UNBOUND, UNNEEDED
from converter.state.places import Opaque
from converter.state.settings import Watched

_MOST_ELEMENTS = 10_000


def taking_masks() -> set[FrameType | None]:
    """The frames of the generator expressions that are being read by a reduction."""
    return state.session.table(taking_masks, set)


def _vector(runtime: Runtime, iterable: Any) -> Backend | None:
    backend = runtime.backends.tracer(iterable)
    if backend is None or backend.is_stream(iterable):
        return None
    shape = backend.type_of(iterable).shape
    return backend if shape is not None and len(shape) == 1 else None


def is_genexpr(value: Any) -> bool:
    return type(value) is GeneratorType and value.gi_code.co_name == "<genexpr>"


def genexpr_source(iterable: Any) -> Any:
    """What a generator expression that has not begun runs over. None for anything else."""
    if not is_genexpr(iterable):
        return None
    if iterable.gi_frame is None or iterable.gi_suspended or iterable.gi_running:
        return None
    return iterable.gi_frame.f_locals[".0"]


def genexpr_maker(generator: Any) -> FunctionType:
    """The function that made it, which can make one for a single row."""
    return next(part for part in gc.get_referents(generator) if type(part) is FunctionType)


def masked_elements(generator: Any) -> list[Any]:
    """The elements of a generator expression, with a mask on each whose `if` is traced."""
    taking_masks().add(generator.gi_frame)
    return list(generator)


def _masked_list(iterable: Any) -> list[Any] | None:
    """The elements of a list comprehension with a traced `if`, if nothing has changed it."""
    return iterable.masked if isinstance(iterable, Growing) else None


def _present(runtime: Runtime, iterable: Any) -> Iterator[tuple[Any, Any]]:
    if type(iterable) is GeneratorType:
        taking_masks().add(iterable.gi_frame)
    for item in _masked_list(iterable) or runtime.elements(iterable):
        if type(item) is not Masked:
            yield item, True
        elif item.value is not UNNEEDED:
            yield item.value, item.is_present


def _loop_over(runtime: Runtime, iterable: Any) -> tuple[Any, Any, Any] | None:
    """An algorithm's first three arguments, if the number of elements is traced."""
    rows = iterable
    if kinds.is_staged(rows) and not _masked_list(rows):
        rows = iteration.iterable(runtime, rows)
    if is_genexpr(iterable):
        rows = genexpr_source(iterable)
    if type(rows) not in (Range, Cursor) or type(rows.length) is int:
        return None

    def expand(maker: Any, row: Any) -> Any:
        return list(_present(runtime, log.made(maker(iter([row]))) if maker else [row]))

    return rows, expand, genexpr_maker(iterable) if is_genexpr(iterable) else None


@registry.overload(next)
def next_(runtime: Runtime, generator: Any, /, *default: Any) -> Any:
    if not is_genexpr(generator):
        return iteration.next_(runtime, generator, *default)
    iteration.will_advance(runtime, generator)
    if loop := _loop_over(runtime, generator):
        iteration.spent()[id(generator)] = generator
        return algorithms.run(runtime, algorithms.first, *loop, default)
    candidates = list(_until_certain(runtime, _present(runtime, generator)))
    if not candidates or candidates[0][1] is True:
        return next((value for value, _ in candidates), *default)
    iteration.spent()[id(generator)] = generator
    return algorithms.run(
        runtime, algorithms.first, [None], lambda _, __: candidates, None, default
    )


def _until_certain(runtime: Runtime, hits: Iterator[Any]) -> Iterator[tuple[Any, Any]]:
    """Pairs of a value and a test, for code that stops at the first test that holds."""
    journal = None
    with conditions.own_assumptions(), contextlib.ExitStack() as watching:
        for count, (value, hit) in enumerate(pair for pair in hits if pair[1] is not False):
            yield value, hit
            if hit is True:
                break
            backend = runtime.backends.tracer(hit)
            assert backend is not None
            # Python would not have asked for the later elements.
            conditions.assume(backend, hit, False, backend.trace_identity())
            journal = journal or watching.enter_context(log.opened(log.Journal(), sys._getframe()))
            if count > _MOST_ELEMENTS:
                raise StagingError(
                    f"Over {_MOST_ELEMENTS} elements here are traced, so the iterator may be "
                    "endless. Write a loop with a `break`, or reduce an array."
                )
    for place in journal.changes().values if journal else ():
        if journal and isinstance(place.owner, Watched):
            journal.undo()
            raise StagingError(place.owner.complaint)
        if not isinstance(place.owner, Opaque):
            label = holders.name_of(runtime.backends, place)
            raise StagingError(
                f"How many elements this takes is traced, and making one changes `{label}`. "
                "Write a `for` loop with a `break`."
            )


@registry.overload(sum)
def sum_(runtime: Runtime, iterable: Any, /, start: Any = 0) -> Any:
    if loop := _loop_over(runtime, iterable):
        return algorithms.run(runtime, algorithms.total, *loop, start)
    backend = runtime.backends.tracer(iterable)
    if backend and not backend.is_stream(iterable) and backend.type_of(iterable).shape != ():
        return start + backend.apply("sum", iterable)
    terms = []
    for value, is_present in _present(runtime, iterable):
        backend = runtime.backends.tracer(is_present)
        terms.append(picking.select(backend, is_present, value, 0) if backend else value)
    if ATOMS.issuperset(map(type, [start, *terms])):
        return builtins.sum(terms, start)
    return functools.reduce(
        functools.partial(operators.operate, runtime, operator.add), terms, start
    )


@registry.overload(any)
def any_(runtime: Runtime, iterable: Any, /) -> Any:
    backend = _vector(runtime, iterable)
    found = backend.apply("any", iterable) if backend else _finds(runtime, iterable, True)
    return operators.as_bool(runtime, found)


@registry.overload(all)
def all_(runtime: Runtime, iterable: Any, /) -> Any:
    if backend := _vector(runtime, iterable):
        return operators.as_bool(runtime, backend.apply("all", iterable))
    return operators.not_(runtime, _finds(runtime, iterable, False))


def _finds(runtime: Runtime, iterable: Any, wanted: bool) -> Any:
    """Whether the truth of any element is `wanted`."""
    if loop := _loop_over(runtime, iterable):
        return algorithms.run(runtime, algorithms.finds, *loop, wanted)
    backends = runtime.backends

    def hits() -> Iterator[tuple[None, Any]]:
        for value, is_present in _present(runtime, iterable):
            test = operators.truth(runtime, value)
            if backend := backends.tracer(test) or backends.tracer(is_present):
                test = test if wanted else conditions.negate(backend, test)
                yield None, conditions.both(backend, is_present, test)
            else:
                yield None, test is wanted

    tests = [test for _, test in _until_certain(runtime, hits())]
    if (backend := backends.tracer_among(tests)) is None:
        return bool(tests)
    return functools.reduce(functools.partial(conditions.either, backend), tests)


class _Best(NamedTuple):
    value: Any
    key: Any
    exists: Any


def _extreme(builtin: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    key, default = kwargs.get("key"), kwargs.get("default", UNBOUND)
    if not args or kwargs.keys() - {"key", "default"} or len(args) > 1 and default is not UNBOUND:
        return builtin(*args, **kwargs)
    iterable = args[0] if len(args) == 1 else args
    backend = _vector(runtime, iterable) if key is None else None
    if backend and backend.type_of(iterable).shape != (0,):
        return _extreme_of_vector(backend, builtin.__name__, iterable)
    beats = operator.lt if builtin is MIN else operator.gt
    if loop := _loop_over(runtime, iterable):
        order = functools.partial(ordering.compare, runtime, beats)
        defaults = () if default is UNBOUND else (default,)
        return algorithms.run(runtime, algorithms.extreme, *loop, order, key, defaults)
    best = None
    for value, is_present in _present(runtime, iterable):
        candidate = _Best(value, value if key is None else runtime.call(key)(value), is_present)
        best = candidate if best is None else _better(runtime, beats, best, candidate)
    if best is None:
        return builtin([], **kwargs)
    if (backend := runtime.backends.tracer(best.exists)) is None:
        return best.value
    if default is not UNBOUND:
        return picking.select(backend, best.exists, best.value, default)
    error = ValueError(f"{builtin.__name__}() iterable argument is empty")
    checks.require(backend, conditions.negate(backend, best.exists), error)
    return best.value


registry.overload(MIN)(functools.partial(_extreme, MIN))
registry.overload(MAX)(functools.partial(_extreme, MAX))


def _better(runtime: Runtime, beats: Any, best: _Best, candidate: _Best) -> _Best:
    wins = ordering.compare(runtime, beats, candidate.key, best.key)
    backend = runtime.backends.tracer_among((wins, best.exists, candidate.exists))
    if backend is None:
        return candidate if wins else best
    wins = conditions.either(backend, wins, conditions.negate(backend, best.exists))
    wins = conditions.both(backend, wins, candidate.exists)
    value = picking.select(backend, wins, candidate.value, best.value)
    is_own_key = candidate.key is candidate.value and best.key is best.value
    key = value if is_own_key else picking.select(backend, wins, candidate.key, best.key)
    return _Best(value, key, conditions.either(backend, best.exists, candidate.exists))


def _extreme_of_vector(backend: Backend, name: str, vector: Any) -> Any:
    if scalars.is_integral(backend, vector):
        return backend.apply(name, vector)
    # Python keeps a NaN that comes first, and passes over any other.
    first = backend.get_item(vector, 0)
    return backend.apply(
        name, backend.apply("where", backend.apply("isnan", vector), first, vector)
    )
