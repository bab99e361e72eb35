"""A call of a function that was given to `njit` or `jit`."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.errors import Location, StagingError
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.numba import dtypes, internals, meaning, results, values
from converter.runtime.values.numpy_array.arrays import can_adopt


def call(dispatcher: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    function, options = dispatcher.py_func, dispatcher.targetoptions
    if options.get("forceobj"):
        return runtime.call(function)(*args, **kwargs)
    if dispatcher.locals:
        raise StagingError(
            f"`{function.__name__}` gives types to its variables with Numba's `locals=`, which is "
            "not staged. Cast each value where it is assigned, as in `x = np.float32(...)`.",
            Location.of(function.__code__, None),
        )
    is_from_python = not state.session.is_numba
    if is_from_python:
        args, kwargs = (
            _as_numpys(runtime, args),
            {k: _as_numpys(runtime, v) for k, v in kwargs.items()},
        )
    if signatures := internals.declared_signatures(dispatcher):
        result = _as_declared(runtime, dispatcher, signatures, args, kwargs)
    else:
        result = meaning.run(runtime, options, function, *args, **kwargs)
    return (
        results.for_python(runtime, result, (*args, *kwargs.values()), options)
        if is_from_python
        else result
    )


def _as_numpys(runtime: Runtime, argument: Any) -> Any:
    """A framework's array would compute by the framework's rules."""

    def adopted(value: Any) -> Any:
        backend = runtime.backends.tracer(value)
        if backend is None or dtypes.of_scalar(value) is not None or not can_adopt(backend, value):
            return value
        array = runtime.call(np.asarray)(value)
        return array if array.ndim else array[()]

    return values.each_part(argument, adopted)


def _as_declared(
    runtime: Runtime, dispatcher: Any, signatures: Sequence[Any], args: Any, kwargs: Any
) -> Any:
    bound = inspect.signature(dispatcher.py_func).bind(*args, **kwargs)
    bound.apply_defaults()
    signature, given = signatures[0], bound.arguments
    if len(signatures) > 1:
        own = [*map(values.type_of, given.values())]
        if (signature := internals.best_signature(dispatcher, own)) is None:
            listed = ", ".join(map(str, own))
            raise TypeError(f"No matching definition for argument type(s) {listed}")
    for name, kind in zip(given, signature.args, strict=True):
        given[name] = values.cast(runtime, given[name], kind)
    function, options = dispatcher.py_func, dispatcher.targetoptions
    result = meaning.run(runtime, options, function, *bound.args, **bound.kwargs)
    return values.cast(runtime, result, signature.return_type)
