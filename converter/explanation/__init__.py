"""`explain`: what was staged in one call, and what stayed Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from converter import api
from converter.backends.protocol import Backend
from converter.compiled.function import Function, as_given, describe
from converter.conversion.callees import Callees
from converter.errors import StagingError, is_ours
from converter.explanation import notes, values
from converter.explanation.page import Explanation
from converter.explanation.tally import Tally
from converter.explanation.watched import WatchedCallees, as_python
from converter.guards.framework import named_framework
from converter.pyct.errors import ConversionError
from converter.python import origins
from converter.runtime.core.session import state
from converter.runtime.library import numba
from converter.state import tree

__all__ = ["Explanation", "explain"]


def explain(function: Callable[..., Any], /, *args: object, **kwargs: object) -> Explanation:
    """Trace one call, and return the source with each branch, loop and callee marked.

    The arrays among the arguments are traced by their framework, and nothing is compiled. With no
    such array the function simply runs. A `StagingError` is shown in the result, not raised.
    """
    compiled, args = _for_numpy(function, args)
    function = compiled.__wrapped__ if compiled else as_python(function)
    callees = WatchedCallees.beside(api.options_of(function))
    if numba.is_compiled(inner := getattr(function, "__wrapped__", function)):
        function = inner  # What has been converted for it cannot be converted again.
    # A back end that can wrap the converted function again knows which arguments are static.
    backend = _rewrapper(function, callees)
    function = function if backend else without_compilers(function)
    leaves = tree.leaves([args, kwargs], lambda value: values.flatten(value, callees.backends))
    backend = backend or next(filter(None, map(callees.backends.owner, leaves)), None)
    if compiled:
        backend = named_framework(str(as_given(compiled)[1].framework)).backend
    converted = api.convert_for(function, callees)
    name = getattr(function, "__qualname__", type(function).__qualname__)
    call = name.rpartition("<locals>.")[2] + values.arguments(args, kwargs, callees.backends)
    tally, failure = Tally(callees.backends), None
    try:
        with state.observed_by(tally):
            if compiled:
                describe(compiled, converted, args, kwargs)
            elif backend:
                backend.trace_call(converted, args, kwargs)
            else:
                converted(*args, **kwargs)
    except StagingError as error:
        failure = error
    glue = _glue_files(function)
    marked = notes.marked(tally.outlines(), list(notes.Wording(tally, failure).notes()))
    passages = [
        x for x in marked if not (x.outline.filename in glue or is_ours(x.outline.filename))
    ]
    if not passages:
        raise ConversionError(
            f"Cannot explain `{name}`: calling it ran no function that `explain` could convert. "
            "If it is a generator, is defined inside a converted function, or is under a "
            "transformation such as `jax.grad`, explain a function that makes it and runs it: "
            "explain(lambda x: jax.grad(f)(x), x)"
        ) from failure
    title = f"{call}, traced by {backend.name}" if backend else f"{call}, run as Python"
    kernels = [listing for listing, _, _ in tally.events("kernel")]
    outlook = [remark for remark, _, _ in tally.events("on a GPU")]
    return Explanation(title, passages, notes.left_alone(tally), failure, kernels, outlook)


def _for_numpy(function: Any, args: tuple[Any, ...]) -> tuple[Function | None, tuple[Any, ...]]:
    """The `function(framework=...)` that this calls, if it does, and all the arguments."""
    is_method = isinstance(function, MethodType)
    inner = function.__func__ if is_method else function
    if not isinstance(inner, Function) or as_given(inner)[1].framework is None:
        return None, args
    return inner, (function.__self__, *args) if is_method else args


def _glue_files(function: Any) -> set[str]:
    """Where the code lives that is converted only on the way to the user's."""
    is_wrapper = type(function) is FunctionType and "<locals>" in function.__code__.co_qualname
    if is_wrapper and origins.library_of_function(function) in origins.FRAMEWORKS:
        return {api.__file__, function.__code__.co_filename}
    return {api.__file__}


def _rewrapper(function: object, callees: Callees) -> Backend | None:
    convert = functools.partial(api.convert_for, callees=callees)
    backends = callees.backends.all() if hasattr(function, "__wrapped__") else ()
    return next((b for b in backends if b.convert_object(function, convert, explicit=True)), None)


def without_compilers(function: object) -> Any:
    """What `torch.compile`, `tf.function` or the like wraps. They might answer from a cache."""
    if isinstance(function, MethodType):
        return MethodType(without_compilers(function.__func__), function.__self__)
    is_dynamos = hasattr(function, "get_compiler_config")
    if is_dynamos and hasattr(function, "children"):
        return next(function.children())  # `torch.compile` of a module.
    if type(function) is FunctionType:
        compiles = is_dynamos and origins.library_of_function(function) == "torch"
    else:
        compiles = origins.library_of_class(type(function)) in origins.FRAMEWORKS
    inner = getattr(function, "__wrapped__", None) if compiles else None
    return function if inner is None else without_compilers(inner)
