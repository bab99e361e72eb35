"""`sum`, `any`, `all`, `min` and `max`, while tracing."""

from __future__ import annotations

import builtins
import itertools
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime import checks, conditions, scalars, sequences
from converter.runtime.joins import is_number
from converter.runtime.state import UNBOUND, UNNEEDED

if TYPE_CHECKING:
    from converter.runtime.namespace import Runtime

_MOST_ELEMENTS = 10_000


class Masked:
    """An element of a comprehension that is there only if `is_present`, which is traced."""

    def __init__(self, value: Any, is_present: Any, backend: Backend) -> None:
        self.value, self.is_present, self.backend = value, is_present, backend


# Bound now, because `torch.export` replaces these two builtins while it traces.
_MIN, _MAX = min, max


def _vector(runtime: Runtime, iterable: Any) -> Backend | None:
    backend = runtime.backends.tracer(iterable)
    if backend is None or backend.is_stream(iterable):
        return None
    shape = backend.type_of(iterable).shape
    return backend if shape is not None and len(shape) == 1 else None


def _present(runtime: Runtime, iterable: Any) -> Iterator[tuple[Any, Any]]:
    for item in sequences.elements(runtime.backends, iterable):
        if type(item) is not Masked:
            yield item, True
        elif item.value is not UNNEEDED:
            yield item.value, item.is_present


def sum_(runtime: Runtime, iterable: Any, /, start: Any = 0) -> Any:
    backend = runtime.backends.tracer(iterable)
    if backend and not backend.is_stream(iterable) and backend.type_of(iterable).shape != ():
        return start + backend.apply("sum", iterable)
    terms = []
    for value, is_present in _present(runtime, iterable):
        backend = runtime.backends.tracer(is_present)
        terms.append(scalars.select(backend, is_present, value, 0) if backend else value)
    return builtins.sum(terms, start)


def any_(runtime: Runtime, iterable: Any, /) -> Any:
    backend = _vector(runtime, iterable)
    return backend.apply("any", iterable) if backend else _finds(runtime, iterable, True)


def all_(runtime: Runtime, iterable: Any, /) -> Any:
    if backend := _vector(runtime, iterable):
        return backend.apply("all", iterable)
    found = _finds(runtime, iterable, False)
    backend = runtime.backends.tracer(found)
    return conditions.negate(backend, found) if backend else not found


def _finds(runtime: Runtime, iterable: Any, wanted: bool) -> Any:
    """Whether the truth of any element is `wanted`."""
    backends = runtime.backends
    found: Any = False
    traced_count = itertools.count()
    with conditions.own_assumptions():
        for value, is_present in _present(runtime, iterable):
            test = conditions.truth(backends, value)
            backend = backends.tracer(test) or backends.tracer(is_present)
            if backend is None:
                if test is wanted:
                    return True
                continue
            hit = conditions.both(
                backend, is_present, test if wanted else conditions.negate(backend, test)
            )
            found = conditions.either(backend, found, hit)
            if hit is not False:
                # Python would not have asked for the later elements.
                conditions.assume(backend, hit, False, backend.trace_identity())
            if next(traced_count) > _MOST_ELEMENTS:
                raise StagingError(
                    f"Over {_MOST_ELEMENTS} elements here are traced, so the iterator may be "
                    "endless. Write a loop with a `break`, or reduce an array."
                )
    return found


class _Best(NamedTuple):
    value: Any
    key: Any
    exists: Any


def min_(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    return _extreme(runtime, _MIN, args, **kwargs)


def max_(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    return _extreme(runtime, _MAX, args, **kwargs)


def _extreme(runtime: Runtime, builtin: Any, args: Any, /, **kwargs: Any) -> Any:
    key, default = kwargs.get("key"), kwargs.get("default", UNBOUND)
    if not args or kwargs.keys() - {"key", "default"} or len(args) > 1 and default is not UNBOUND:
        return builtin(*args, **kwargs)
    iterable = args[0] if len(args) == 1 else args
    backend = _vector(runtime, iterable) if key is None else None
    if backend and backend.type_of(iterable).shape != (0,):
        return _extreme_of_vector(backend, builtin.__name__, iterable)
    beats = operator.lt if builtin is _MIN else operator.gt
    best = None
    for value, is_present in _present(runtime, iterable):
        candidate = _Best(value, value if key is None else runtime.call(key)(value), is_present)
        best = candidate if best is None else _better(runtime, beats, best, candidate)
    if best is None:
        return builtin([], **kwargs)
    if (backend := runtime.backends.tracer(best.exists)) is None:
        return best.value
    if default is not UNBOUND:
        return _select(backend, best.exists, best.value, default)
    if runtime.checks and (where := Location.current()):
        message = f"ValueError: {builtin.__name__}() iterable argument is empty"
        checks.fail_if(backend, conditions.negate(backend, best.exists), message, where)
    return best.value


def _better(runtime: Runtime, beats: Any, best: _Best, candidate: _Best) -> _Best:
    wins = conditions.truth(runtime.backends, beats(candidate.key, best.key))
    backend = next(
        filter(None, map(runtime.backends.tracer, (wins, best.exists, candidate.exists))), None
    )
    if backend is None:
        return candidate if wins else best
    wins = conditions.either(backend, wins, conditions.negate(backend, best.exists))
    wins = conditions.both(backend, wins, candidate.exists)
    value = _select(backend, wins, candidate.value, best.value)
    is_own_key = candidate.key is candidate.value and best.key is best.value
    key = value if is_own_key else _select(backend, wins, candidate.key, best.key)
    return _Best(value, key, conditions.either(backend, best.exists, candidate.exists))


def _select(backend: Backend, test: Any, first: Any, second: Any) -> Any:
    if type(first) is tuple and type(second) is tuple and len(first) == len(second):
        return tuple(_select(backend, test, a, b) for a, b in zip(first, second, strict=True))
    if type(test) is not bool and not (is_number(first, backend) and is_number(second, backend)):
        raise StagingError(
            f"Which of a {type(first).__name__} and a {type(second).__name__} this picks is "
            "traced, so both must be numbers or arrays. Pick an index instead, with `argmin` "
            "or `argmax`."
        )
    return scalars.select(backend, test, first, second)


def _extreme_of_vector(backend: Backend, name: str, vector: Any) -> Any:
    if scalars.is_integral(backend, vector):
        return backend.apply(name, vector)
    # Python keeps a NaN that comes first, and passes over any other.
    first = backend.get_item(vector, 0)
    return backend.apply(
        name, backend.apply("where", backend.apply("isnan", vector), first, vector)
    )
