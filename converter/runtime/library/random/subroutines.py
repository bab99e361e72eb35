"""Functions of scalars and small arrays that are staged once in a process, and not at each call.

A subroutine runs with no checks, so its arithmetic is C's. It has no gradient.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from converter.backends.numpy_layer import Tensor
from converter.errors import Location
from converter.options import Options
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.foreign import forms
from converter.runtime.library.foreign.forms import Form
from converter.runtime.library.numpy import real_arrays
from converter.runtime.values import kinds
from converter.runtime.values.numpy_array import concrete
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyScalar
from converter.runtime.values.numpy_array.framework import Framework
from converter.runtime.values.numpy_array.operands import operand_of

F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS = Options(numpy=True, checks=False)
#: The id of each subroutine.
SUBROUTINES: set[int] = set()


def subroutine(function: F) -> F:
    """It takes scalars, arrays and tuples of those, and gives a scalar, a tuple of them or None.

    It may write to the arrays. Keywords are constants.
    """
    SUBROUTINES.add(id(function))
    return function


class _Staged(NamedTuple):
    program: Any
    #: The `Form` of the result. None stands for no result, and a tuple for several.
    result: Any
    #: The positions of the arrays that it writes to.
    written: list[int]


_staged: dict[Hashable, _Staged] = {}


def call(runtime: Runtime, function: Any, /, *args: Any, **options: Hashable) -> Any:
    framework = real_arrays.tracing()
    assert framework is not None
    given: list[tuple[Form, Tensor, Any]] = []

    def take(value: Any) -> Any:
        if isinstance(value, tuple):
            return type(value), *map(take, value)
        given.append(_lowered(framework, kinds.current(value)))
        return given[-1][0]

    layout = take(args)
    key = function, layout, tuple(options.items())
    if key not in _staged:
        leaves = [leaf for leaf, _, _ in given]
        _staged[key] = _stage(runtime, framework, function, layout, leaves, options)
    staged, draw = _staged[key], draws_under_way()[:1]
    reason = (
        f"A draw from `{''.join(draw)}` has no gradient by its parameters, other than a location "
        "or a scale. Keep those out of what is differentiated, as with `jax.lax.stop_gradient`."
    )
    inputs = [tensor for _, tensor, _ in given]
    outputs = iter(framework.layer.run_apart(staged.program, inputs, reason, Location.current()))
    for position in staged.written:
        given[position][2].write(next(outputs))
    if type(staged.result) is tuple:
        return tuple(form.staged(framework, next(outputs)) for form in staged.result)
    return staged.result and staged.result.staged(framework, next(outputs))


def draws_under_way() -> list[str]:
    """The name of the user's draw comes first."""
    return state.session.table(call, list)


def _lowered(framework: Framework, value: Any) -> tuple[Form, Tensor, Any]:
    if type(value) is np.ndarray:
        value = concrete.lift(framework, value)
    if type(value) is NumpyArray:
        return Form(np.ndarray, value.shape, value.dtype), value.value, value
    form, tensor = forms.lowered(framework, value)
    return form._replace(kind=np.generic) if form.kind is np.ndarray else form, tensor, None


def _stage(
    runtime: Runtime,
    outer: Framework,
    function: Any,
    layout: Any,
    leaves: Sequence[Form],
    options: dict[str, Hashable],
) -> _Staged:
    callees, found, values = runtime.callees.of(_OPTIONS), list[Any](), list[Any]()

    def enter(tensors: Sequence[Tensor]) -> Any:
        framework = real_arrays.tracing() or outer
        values[:] = [x.staged(framework, each) for x, each in zip(leaves, tensors, strict=True)]
        return _filled(layout, iter(values))

    def leave(result: Any) -> list[Tensor]:
        framework = real_arrays.tracing() or outer
        arrays = [(at, x) for at, x in enumerate(values) if type(x) is NumpyArray]
        written = [at for at, array in arrays if array.buffer.is_written]
        several = result if type(result) is tuple else () if result is None else (result,)
        results = [_lowered(framework, kinds.current(each)) for each in several]
        types = tuple(leaf for leaf, _, _ in results)
        found[:] = types if type(result) is tuple else next(iter(types), None), written
        return [*(values[at].value for at in written), *(tensor for _, tensor, _ in results)]

    run = functools.partial(callees.own(_run), callees.own(function), enter, leave, options)
    program = outer.layer.traced_apart(run, [(leaf.shape, leaf.dtype) for leaf in leaves])
    return _Staged(program, *found)


def _run(function: Any, enter: Any, leave: Any, options: Any, *tensors: Tensor) -> Any:
    return leave(function(*enter(tensors), **options))


def _filled(layout: Any, values: Any) -> Any:
    if type(layout) is Form:
        return next(values)
    kind, *parts = layout
    return tuple.__new__(kind, [_filled(part, values) for part in parts])


def high_product(first: Any, second: Any) -> Any:
    """The upper half of the product of two `np.uint64`."""
    framework = real_arrays.tracing()
    if framework is None:
        return np.uint64(int(first) * int(second) >> 64)
    operands = (operand_of(framework, x).lowered(np.dtype(np.uint64)) for x in (first, second))
    return NumpyScalar(framework, framework.call("high_product", *operands))
