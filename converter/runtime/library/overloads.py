"""What converted code calls instead of a builtin, while tracing."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.python.builtins import MAX, MIN
from converter.runtime.core import checks, conditions
from converter.runtime.core.session import state
from converter.runtime.library import algorithms, maths, ordering, printing, reductions, tables
from converter.runtime.values import numbers, padded, scalars, sequences
from converter.runtime.values.sequences import Cursor, Range, Zip
from converter.state import opaque

if TYPE_CHECKING:
    from converter.runtime.namespace import Runtime

Overload = Callable[..., Any]


def _unary(builtin: Callable[..., Any], staged: Callable[[Backend, Any], Any]) -> Overload:
    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        backend = runtime.backends.tracer(args[0]) if len(args) == 1 and not kwargs else None
        if backend is None:
            return builtin(*args, **kwargs)
        return numbers.standing_for_python(staged(backend, args[0]))

    return overload


def _len(runtime: Runtime, sized: Any, /) -> Any:
    if type(sized) is padded.Padded:
        return padded.length_of(sized)
    if type(sized) is Range:
        return scalars.select(sized.backend, sized.length > 0, sized.length, 0)
    backend = runtime.backends.tracer(sized)
    return backend.length(sized) if backend else len(sized)


def _round(runtime: Runtime, number: Any, ndigits: Any = None) -> Any:
    backend = runtime.backends.tracer(number)
    if backend is None:
        return round(number) if ndigits is None else round(number, ndigits)
    if scalars.is_integral(backend, number) and (ndigits is None or ndigits >= 0):
        return number
    if ndigits is None:
        return scalars.to_int(backend, backend.apply("rint", number))
    scale = 10.0 ** abs(ndigits)
    if ndigits >= 0:
        return backend.apply("rint", number * scale) / scale
    rounded = backend.apply("rint", number / scale) * scale
    return backend.cast(rounded, backend.type_of(number))


def _range(runtime: Runtime, /, *args: Any) -> Any:
    backend = next(filter(None, map(runtime.backends.tracer, args)), None)
    if backend is None or len(args) > 3:
        return range(*args)
    start, stop, step = (
        _range_bound(runtime, arg) for arg in {1: (0, *args, 1), 2: (*args, 1)}.get(len(args), args)
    )
    if type(step) is not int:
        if runtime.checks and (where := Location.current()):
            checks.fail_if(backend, step == 0, "ValueError: range() arg 3 must not be zero", where)
        step = scalars.select(backend, step == 0, 1, step)
    elif step == 0:
        raise ValueError("range() arg 3 must not be zero")
    is_unit = type(step) is int and step == 1
    return Range(backend, start, step, stop - start if is_unit else -((start - stop) // step))


def _range_bound(runtime: Runtime, value: Any) -> Any:
    backend = runtime.backends.tracer(value)
    if backend is None:
        return operator.index(value)
    if not scalars.is_integral(backend, value):
        raise TypeError(
            f"'{backend.type_of(value).spec}' object cannot be interpreted as an integer"
        )
    return scalars.to_int(backend, value)


def _backend_of_rows(runtime: Runtime, *iterables: Any) -> Backend | None:
    """The back end to stage these together, if one is traced and all go by position."""
    found = (sequences.backend_of_traced(runtime.backends, iterable) for iterable in iterables)
    backend = next(filter(None, found), None)
    return backend if backend and all(sequences.has_rows(backend, i) for i in iterables) else None


def _enumerate(runtime: Runtime, iterable: Any, start: Any = 0) -> Any:
    iterable = iter(iterable) if type(iterable) is padded.Padded else iterable
    if backend := _backend_of_rows(runtime, iterable):
        counter = Range(backend, _range_bound(runtime, start), 1, None)
        return Cursor(Zip.of(backend, [counter, sequences.rows_of(backend, iterable)]), backend)
    if backend := sequences.backend_of_stream(runtime.backends, iterable):
        return backend.apply("enumerate", iterable, start)
    return enumerate(sequences.elements(runtime.backends, iterable), start)


def _zip(runtime: Runtime, /, *iterables: Any, strict: bool = False) -> Any:
    iterables = tuple(iter(i) if type(i) is padded.Padded else i for i in iterables)
    first, *others = [sequences.backend_of_stream(runtime.backends, i) for i in iterables] or [None]
    if first and not strict and all(other is first for other in others):
        return first.apply("zip", *iterables)
    backend = _backend_of_rows(runtime, *iterables)
    if (
        backend is None
        or len(set(map(id, iterables))) < len(iterables)
        and Cursor in map(type, iterables)
    ):
        return zip(*(sequences.elements(runtime.backends, i) for i in iterables), strict=strict)
    parts = [sequences.rows_of(backend, iterable) for iterable in iterables]
    for part in parts[1:] if strict else ():
        differs = conditions.truth(runtime.backends, part.length != parts[0].length)
        if differs is True:
            return zip(*(Cursor(part, backend) for part in parts), strict=True)
        if runtime.checks and (where := Location.current()):
            checks.fail_if(backend, differs, "ValueError: zip() arguments differ in length", where)
    return Cursor(Zip.of(backend, parts), backend)


def _reversed(runtime: Runtime, sequence: Any, /) -> Any:
    if type(sequence) is not Cursor and (backend := _backend_of_rows(runtime, sequence)):
        return Cursor(sequences.rows_of(backend, sequence).columns()[0].reversed(), backend)
    return reversed(sequence)


def _next(runtime: Runtime, iterator: Any, /, *default: Any) -> Any:
    is_builtin = type(iterator).__module__ in ("builtins", "itertools") or type(iterator) is Cursor
    if is_builtin and state.recordings and state.recordings[-1][0].has(iterator):
        snapshot = state.recordings[-1][0]
        names = [snapshot.label(place) for place, value in snapshot.places() if value is iterator]
        raise StagingError(opaque.ITERATOR.format(names[0] if names else type(iterator).__name__))
    return next(iterator, *default)


def _iterating(builtin: Callable[..., Any]) -> Overload:
    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        iterables = [sequences.elements(runtime.backends, arg) for arg in args[:1]]
        return builtin(*iterables, *args[1:], **kwargs)

    return overload


def _with_callback(builtin: Callable[..., Any]) -> Overload:
    def overload(runtime: Runtime, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        iterables = [sequences.elements(runtime.backends, arg) for arg in args[:1]]
        return builtin(function and runtime.callback(function), *iterables, *args[1:], **kwargs)

    return overload


def _on_integers(builtin: Callable[..., Any], algorithm: Callable[..., Any]) -> Overload:
    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        is_plain_power = builtin is pow and len(args) < 3
        if kwargs or is_plain_power or not any(map(runtime.backends.tracer, args)):
            return builtin(*args, **kwargs)
        return algorithms.run(runtime, algorithm, *(_range_bound(runtime, arg) for arg in args))

    return overload


def _bisecting(is_right: bool) -> Overload:
    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        return algorithms.run(runtime, algorithms.bisection, is_right, *args, **kwargs)

    return overload


def _replace(runtime: Runtime, original: Any, /, **changes: Any) -> Any:
    """`dataclasses.replace`, with `__post_init__` converted."""
    if not hasattr(type(original), "__post_init__"):
        return dataclasses.replace(original, **changes)
    kept = {f.name: getattr(original, f.name) for f in dataclasses.fields(original) if f.init}
    return runtime.callback(type(original))(**{**kept, **changes})


def _divmod(runtime: Runtime, dividend: Any, divisor: Any, /) -> Any:
    if any(map(runtime.backends.tracer, (dividend, divisor))):
        return dividend // runtime.divisor(divisor), dividend % divisor
    return divmod(dividend, divisor)


def _complex(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or not any(map(runtime.backends.tracer, args)):
        return complex(*args, **kwargs)
    return args[0] + 1j * (args[1] if len(args) > 1 else 0)


#: The same for methods of the builtin types. Each takes the object after the runtime.
METHODS: dict[tuple[type, str], Overload] = {
    (list, "count"): ordering.count,
    (list, "index"): ordering.index,
    (list, "sort"): ordering.sort,
    (dict, "get"): tables.get,
}

OVERLOADS: dict[Any, Overload] = {
    len: _len,
    isinstance: lambda runtime, value, kinds, /: numbers.is_instance(
        runtime.backends, value, kinds
    ),
    int: _unary(int, scalars.to_int),
    float: _unary(float, scalars.to_float),
    bool: _unary(bool, lambda backend, value: backend.truth(value)),
    round: _round,
    range: _range,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    next: _next,
    list: _iterating(list),
    tuple: _iterating(tuple),
    map: _with_callback(map),
    functools.reduce: _with_callback(functools.reduce),
    itertools.starmap: _with_callback(itertools.starmap),
    sum: reductions.sum_,
    any: reductions.any_,
    all: reductions.all_,
    MIN: reductions.min_,
    MAX: reductions.max_,
    sorted: ordering.sorted_,
    bisect.bisect_left: _bisecting(is_right=False),
    bisect.bisect_right: _bisecting(is_right=True),
    dataclasses.replace: _replace,
    complex: _complex,
    divmod: _divmod,
    pow: _on_integers(pow, algorithms.modular_power),
    math.gcd: _on_integers(math.gcd, algorithms.gcd),
    math.isqrt: _on_integers(math.isqrt, algorithms.isqrt),
    math.factorial: _on_integers(math.factorial, algorithms.factorial),
    print: printing.print_,
    **maths.OVERLOADS,
}
