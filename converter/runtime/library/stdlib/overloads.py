"""What converted code calls instead of a builtin, while tracing."""

from __future__ import annotations

import bisect
import dataclasses
import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import StagingError
from converter.python import stack
from converter.runtime.control.looping import outdated
from converter.runtime.core import checks, conditions
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry, special_methods
from converter.runtime.library.calling.registry import Overload
from converter.runtime.library.stdlib import algorithms, maths, rounding
from converter.runtime.library.syntax import (
    attributes,
    iteration,
    membership,
    number_errors,
    operators,
)
from converter.runtime.library.syntax.operators import as_scalar
from converter.runtime.values import kinds, sequences
from converter.runtime.values.number import affine, numbers, scalars, sized
from converter.runtime.values.sequences import Cursor, Range, Zip
from converter.sizes import dims


def _conversion(builtin: type, staged: Callable[[Backend, Any], Any]) -> Overload:
    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) != 1 or kwargs:
            return builtin(*args, **kwargs)
        if method := special_methods.converted(runtime, args[0], f"__{builtin.__name__}__"):
            return method()
        value, backends = as_scalar(args[0]), runtime.backends
        backend = backends.stager_of_floats([value]) if builtin is float else backends.tracer(value)
        if backend is None:
            return builtin(value)
        result = staged(backend, value)
        if result is value:
            return numbers.as_number(backend, value)
        if builtin is int:
            affine.note(int, [value], result)
        return numbers.standing_for_python(result)

    return overload


def _bool(runtime: Runtime, value: Any = False, /) -> Any:
    return operators.as_bool(runtime, operators.truth(runtime, value))


def _callable(runtime: Runtime, value: Any, /) -> bool:
    kind = attributes.stands_for(value)
    return callable(value) if kind is None else attributes.instances_have(kind, "__call__")


def is_instance(runtime: Runtime, value: Any, classes: Any, /) -> bool:
    kind = attributes.stands_for(value)
    for own in state.session.array_classes if kind else ():
        if (
            kind is not own
            and kind in own.__mro__
            and issubclass(own, classes) > issubclass(kind, classes)
        ):
            raise StagingError(
                f"Whether this array is a `{own.__name__}` is not known, since what is computed "
                "from traced items is a plain array. Test the original."
            )
    if (
        kind is None
        or not kinds.is_staged(value)
        and numbers.is_size(value)
        and isinstance(value, classes)
    ):
        return isinstance(value, classes)
    return (
        isinstance(kind(), classes) if kind in numbers.PYTHON_NUMBERS else issubclass(kind, classes)
    )


def _type(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs:
        return attributes.stands_for(args[0]) or type(args[0])
    if len(args) == 3 and isinstance(args[2], dict):  # It would take the module from our frame.
        module = next(stack.generated_frames()).f_globals.get("__name__")
        args = (*args[:2], {"__module__": module, **args[2]})
    return type(*args, **kwargs)


def _len(runtime: Runtime, sized: Any, /) -> Any:
    if method := special_methods.converted(runtime, sized, "__len__"):
        return method()
    if kinds.is_staged(sized):
        length = sized.length()
    elif type(sized) is Range:
        length = scalars.select(sized.backend, sized.length > 0, sized.length, 0)
    else:
        length = (
            backend.length(sized) if (backend := runtime.backends.tracer(sized)) else len(sized)
        )
    backend = runtime.backends.tracer(length)
    return numbers.as_number(backend, length) if backend else length


def _round(runtime: Runtime, number: Any, ndigits: Any = None) -> Any:
    if method := special_methods.converted(runtime, number, "__round__"):
        return method() if ndigits is None else method(ndigits)
    kind = number.python_type if kinds.is_staged(number) else None
    backend = runtime.backends.tracer(number := as_scalar(number))
    if backend is None:
        return round(number) if ndigits is None else round(number, ndigits)
    if kind is not None and not hasattr(kind, "__round__"):
        raise TypeError(f"type {kind.__name__} doesn't define __round__ method")
    if isinstance(ndigits, float):
        raise TypeError("'float' object cannot be interpreted as an integer")
    if kind is not None and ndigits is None and scalars.is_integral(backend, number):
        return numbers.as_number(backend, number_errors.as_int(backend, number))
    if scalars.is_integral(backend, number) and (ndigits is None or ndigits >= 0):
        return number
    if ndigits is None:
        rounded = number_errors.as_int(backend, backend.apply("rint", number))
        return numbers.standing_for_python(rounded)
    if numbers.python_type(number) is float:
        return numbers.standing_for_python(rounding.to_digits(backend, number, ndigits))
    if numbers.python_type(number) is int and ndigits >= -9:  # A float would lose digits.
        unit = 10**-ndigits
        count, rest = number // unit, number % unit
        goes_up = rest + count % 2 > unit // 2
        return numbers.standing_for_python(
            (count + backend.cast(goes_up, backend.type_of(count))) * unit
        )
    scale = 10.0 ** abs(ndigits)
    if ndigits >= 0:
        return backend.apply("rint", number * scale) / scale
    rounded = backend.apply("rint", number / scale) * scale
    rounded = backend.cast(rounded, backend.type_of(number))
    return numbers.standing_for_python(rounded) if numbers.python_type(number) else rounded


def _range(runtime: Runtime, /, *args: Any) -> Any:
    args = tuple(map(as_scalar, args))
    backend = runtime.backends.tracer_among(args)
    if backend is None or len(args) > 3:
        return range(*args)
    start, stop, step = (
        _range_bound(runtime, arg) for arg in {1: (0, *args, 1), 2: (*args, 1)}.get(len(args), args)
    )
    if all(map(dims.is_whole, sizes := sized.known([start, stop, step]))) and sizes[2] != 0:
        return Range(backend, start, step, sized.for_user(dims.count(*sizes)), stop)
    if type(step) is not int:
        checks.require(backend, step == 0, ValueError("range() arg 3 must not be zero"))
        step = scalars.select(backend, step == 0, 1, step)
    elif step == 0:
        raise ValueError("range() arg 3 must not be zero")
    is_unit = type(step) is int and step == 1
    if is_unit and type(start) is int and not start:
        return Range(backend, 0, 1, stop, stop)
    length = stop - start if is_unit else -((start - stop) // step)
    if is_unit:
        affine.note(operator.sub, [stop, start], length)
    elif type(step) is int:
        first, last = affine.bounds(start)[step < 0], affine.bounds(stop)[step > 0]
        if first is not None and last is not None:
            affine.bounded(length, None, dims.count(first, last, step))
    return Range(backend, start, step, length, stop)


def _range_bound(runtime: Runtime, value: Any) -> Any:
    backend = runtime.backends.tracer(value := as_scalar(value))
    if backend is None:
        return operator.index(value)
    if not scalars.is_integral(backend, value):
        raise TypeError(
            f"'{backend.type_of(value).spec}' object cannot be interpreted as an integer"
        )
    bound = number_errors.as_int(backend, value)
    if bound is not value and backend.immutable_arrays:
        affine.note(operator.add, [value, 0], bound)
    return bound


def _backend_of_rows(runtime: Runtime, *iterables: Any) -> Backend | None:
    """The back end to stage these together, if one is traced and all go by position."""
    found = (sequences.backend_of_traced(runtime.backends, iterable) for iterable in iterables)
    backend = next(filter(None, found), None)
    return backend if backend and all(sequences.has_rows(backend, i) for i in iterables) else None


def _enumerate(runtime: Runtime, iterable: Any, start: Any = 0) -> Any:
    iterable = iteration.iterable(runtime, iterable)
    if backend := _backend_of_rows(runtime, iterable):
        counter = Range(backend, _range_bound(runtime, start), 1, None)
        return Cursor(Zip.of(backend, [counter, sequences.rows_of(backend, iterable)]), backend)
    if backend := sequences.backend_of_stream(runtime.backends, iterable):
        return backend.apply("enumerate", iterable, start)
    return enumerate(runtime.elements(iterable), start)


def _zip(runtime: Runtime, /, *iterables: Any, strict: bool = False) -> Any:
    iterables = tuple(iteration.iterable(runtime, iterable) for iterable in iterables)
    streams = (sequences.backend_of_stream(runtime.backends, i) for i in iterables)
    if not strict and (first := next(filter(None, streams), None)):
        if all(first.is_stream(i) or sequences.has_rows(first, i) for i in iterables):
            sources = (i if first.is_stream(i) else sequences.rows_of(first, i) for i in iterables)
            return first.apply("zip", *sources)
    backend = _backend_of_rows(runtime, *iterables)
    if (
        backend is None
        or len(set(map(id, iterables))) < len(iterables)
        and Cursor in map(type, iterables)
    ):
        return zip(*(runtime.elements(i) for i in iterables), strict=strict)
    parts = [sequences.rows_of(backend, iterable) for iterable in iterables]
    for part in parts[1:] if strict else ():
        differs = conditions.truth(runtime.backends, part.length != parts[0].length)
        if differs is True:
            return zip(*(Cursor(part, backend) for part in parts), strict=True)
        checks.require(backend, differs, ValueError("zip() arguments differ in length"))
    return Cursor(Zip.of(backend, parts), backend)


def _reversed(runtime: Runtime, sequence: Any, /) -> Any:
    if method := special_methods.converted(runtime, sequence, "__reversed__"):
        return method()
    if kinds.is_staged(sequence) and not hasattr(type(sequence), "__reversed__"):
        return Cursor(sequence.rows().reversed(), sequence.backend)
    if type(sequence) is not Cursor and (backend := _backend_of_rows(runtime, sequence)):
        return Cursor(sequences.rows_of(backend, sequence).columns()[0].reversed(), backend)
    return reversed(sequence)


def _iterating(builtin: Callable[..., Any]) -> Overload:
    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        iterables = [runtime.elements(arg) for arg in args[:1]]
        return builtin(*iterables, *args[1:], **kwargs)

    return overload


def _with_callback(builtin: Callable[..., Any]) -> Overload:
    def overload(runtime: Runtime, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        count = len(args) if builtin is map else 1
        iterables = [outdated.guarded(runtime.elements(arg)) for arg in args[:count]]
        return builtin(function and runtime.callback(function), *iterables, *args[count:], **kwargs)

    return overload


def _on_integers(builtin: Callable[..., Any], algorithm: Callable[..., Any]) -> Overload:
    def overload(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
        if builtin is pow and len(args) == 2 and not kwargs:
            return operators.operate(runtime, operator.pow, *args)
        if kwargs or not any(map(runtime.backends.tracer, map(as_scalar, args))):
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
    if method := special_methods.converted(runtime, dividend, "__divmod__"):
        return method(divisor)
    if any(runtime.backends.tracer(x) or kinds.is_staged(x) for x in (dividend, divisor)):
        operations = operator.floordiv, operator.mod
        return tuple(operators.operate(runtime, each, dividend, divisor) for each in operations)
    return divmod(dividend, divisor)


def _complex(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs and {*kwargs} <= {*("real", "imag")[len(args) :]}:
        args, kwargs = (*(args or [kwargs.get("real", 0)]), kwargs.get("imag", 0)), {}
    parts = [as_scalar(part) for part in args]
    backend = runtime.backends.tracer_among(parts)
    if backend is None or kwargs or len(parts) > 2:
        return complex(*args, **kwargs)
    if any("complex" in backend.type_of(part).dtype for part in parts):
        result = parts[0] + 1j * parts[1] if len(parts) > 1 else parts[0]
    else:  # Multiplying by 1j would make NaN of an infinity.
        result = backend.apply("complex", *(scalars.to_float(backend, x) for x in [*parts, 0][:2]))
    return numbers.standing_for_python(numbers.cast_to_python(backend, result, complex))


def _dict(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if len(args) != 1 or hasattr(args[0], "keys"):
        return dict(*args, **kwargs)
    pairs = (runtime.elements(pair) for pair in runtime.elements(args[0]))
    return dict(((membership.key(runtime, key), value) for key, value in pairs), **kwargs)


_OVERLOADS: dict[Any, Overload] = {
    len: _len,
    isinstance: is_instance,
    callable: _callable,
    type: _type,
    int: _conversion(int, number_errors.as_int),
    float: _conversion(float, scalars.to_float),
    bool: _bool,
    dict: _dict,
    operator.index: _range_bound,
    round: _round,
    range: _range,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    list: _iterating(list),
    tuple: _iterating(tuple),
    map: _with_callback(map),
    functools.reduce: _with_callback(functools.reduce),
    itertools.starmap: _with_callback(itertools.starmap),
    bisect.bisect_left: _bisecting(is_right=False),
    bisect.bisect_right: _bisecting(is_right=True),
    dataclasses.replace: _replace,
    complex: _complex,
    divmod: _divmod,
    pow: _on_integers(pow, algorithms.modular_power),
    math.gcd: _on_integers(math.gcd, algorithms.gcd),
    math.isqrt: _on_integers(math.isqrt, algorithms.isqrt),
    math.factorial: _on_integers(math.factorial, algorithms.factorial),
    **maths.OVERLOADS,
}
for _callee, _overload in _OVERLOADS.items():
    registry.overload(_callee)(_overload)
