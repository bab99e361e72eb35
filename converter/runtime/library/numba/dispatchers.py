"""A call of a function that was given to `njit` or `jit`."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from types import GeneratorType
from typing import Any

from converter.errors import Location, StagingError
from converter.python import origins, stack
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.numba import internals, meaning, values
from converter.state import log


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
    if signatures := internals.declared_signatures(dispatcher):
        result = _as_declared(runtime, dispatcher, signatures, args, kwargs)
    else:
        result = meaning.run(runtime, options, function, *args, **kwargs)
    return _for_python(runtime, result, options) if is_from_python else result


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


def _for_python(runtime: Runtime, result: Any, options: Mapping[str, Any]) -> Any:
    if type(result) is GeneratorType:
        return log.made(_resumed(runtime, result, options))
    # The target of `convert` or `function` is called by a function of ours, which only returns.
    is_target = origins.library_of_namespace(next(stack.generated_frames()).f_globals)
    return values.for_python(runtime, result, keeps_uint64=is_target == "converter")


def _resumed(runtime: Runtime, steps: Iterator[Any], options: Mapping[str, Any]) -> Iterator[Any]:
    """A generator's body runs after its call has returned."""
    while True:
        with meaning.numbas(options):
            item = next(steps, steps)
        if item is steps:
            return
        yield values.for_python(runtime, item)
