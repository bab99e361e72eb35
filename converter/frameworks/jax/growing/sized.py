"""Has converted code use padded arrays for the JAX functions whose result has a traced size."""

from __future__ import annotations

import functools
import inspect
import itertools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from converter.backends.growth import OnStacked
from converter.backends.protocol import Backend
from converter.frameworks.jax.growing import functions, indexing
from converter.runtime.core import checks, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.library.calling import registry
from converter.runtime.values import kinds
from converter.runtime.values.growing import arrays, selections
from converter.runtime.values.growing.arrays import Padded
from converter.state import tree

#: By function: the parameters that are a size or a shape.
_SIZES: dict[Callable[..., Any], str] = {
    **dict.fromkeys([jnp.zeros, jnp.ones, jnp.empty, jnp.full, jnp.broadcast_to], "shape"),
    **dict.fromkeys([jnp.eye, jnp.tri], "N M"),
    **dict.fromkeys([jax.random.uniform, jax.random.normal, jax.random.bernoulli], "shape"),
    jax.random.randint: "shape",
    jax.random.split: "num",
    jnp.identity: "n",
    jnp.tile: "reps",
}
#: By name: the parameters that set the size of the result. None means any that is padded.
_DEPENDENT: dict[str, str | None] = {
    "arange": "start stop step",
    "argwhere": "a",
    "bincount": "x",
    "compress": "condition",
    "delete": "obj",
    "extract": "condition",
    "flatnonzero": "a",
    "interp": None,
    "intersect1d": "ar1 ar2",
    "linspace": "num",
    "nonzero": "a",
    "repeat": "repeats",
    "searchsorted": None,
    "setdiff1d": "ar1 ar2",
    "trim_zeros": "filt",
    "union1d": "ar1 ar2",
    "unique": "ar",
}
_CONCATENATING = (jnp.concatenate, jnp.concat, jnp.hstack, jnp.vstack)
_JOINING = (*_CONCATENATING, jnp.stack, jnp.dstack, jnp.column_stack)
_ON_ARRAYS = ("jax.numpy", "jax._src.numpy", "jax.nn", "jax._src.nn", "jax._src.scipy")

_signature = functools.cache(inspect.signature)


def on_stacked(callee: Any) -> OnStacked | None:
    if not str(getattr(callee, "__module__", "")).startswith(_ON_ARRAYS):
        return None
    return OnStacked(callee, callee in _JOINING, callee in _CONCATENATING)


def _backend_of(runtime: Runtime, values: Any) -> Backend | None:
    """JAX's back end, if any of `values` is traced. A symbolic dimension is not."""
    for value in tree.leaves(list(values), tree.flatten_sequence, kinds.current):
        if kinds.is_staged(value):
            return value.backend if value.backend.padding() else None
        if isinstance(value, jax.core.Tracer) and (backend := runtime.backends.tracer(value)):
            return backend
    return None


def _bound(function: Any, args: Any, kwargs: Any) -> inspect.BoundArguments | None:
    try:
        return _signature(function).bind(*args, **kwargs)
    except TypeError:
        return None


def _with_sizes(function: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    if _backend_of(runtime, [*args, *kwargs.values()]) is None:
        return NotImplemented
    bound = _bound(function, args, kwargs)
    names = [name for name in _SIZES[function].split() if bound and name in bound.arguments]
    if bound is None or not (backend := _backend_of(runtime, map(bound.arguments.get, names))):
        return NotImplemented
    size = functools.partial(arrays.size, backend, what=f"the result of `{function.__name__}`")
    for name in names:
        shape = bound.arguments[name]
        bound.arguments[name] = (
            tuple(map(size, shape)) if type(shape) in (list, tuple) else size(shape)
        )
    return arrays.call(function, *bound.args, **bound.kwargs)


def _dependent(name: str, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    own, deciding = getattr(functions, name), _DEPENDENT[name]
    if _backend_of(runtime, [*args, *kwargs.values()]) is None:
        return NotImplemented
    # With an argument that ours does not take, such as `size`, the shape is static.
    bound = _bound(own, (None, *args), kwargs)
    if bound is None:
        return NotImplemented
    padded = [value for value in bound.arguments.values() if isinstance(value, Padded)]
    chosen = padded if deciding is None else [*map(bound.arguments.get, deciding.split())]
    backend = _backend_of(runtime, chosen + padded * (name == "delete"))
    if backend is None:
        return NotImplemented
    args, kwargs = kinds.replaced_in((args, kwargs), arrays.operand)
    return own(backend, *args, **kwargs)


def _where(runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    return (
        _dependent("nonzero", runtime, *args) if len(args) == 1 and not kwargs else NotImplemented
    )


def _split(
    runtime: Runtime, /, ary: Any = None, indices_or_sections: Any = (), axis: Any = 0
) -> Any:
    cuts = indices_or_sections
    backend = _backend_of(runtime, [cuts])
    is_listed = type(cuts) in (list, tuple) or isinstance(cuts, jax.Array) and cuts.ndim == 1
    if backend is None or not is_listed or type(axis) is not int:
        return NotImplemented
    ends = [0, *map(arrays.operand, cuts), ary.shape[axis]]
    for start, stop in itertools.pairwise(ends):
        checks.require(
            backend, start > stop, ValueError("Sizes passed to split must be nonnegative")
        )
    before = [slice(None)] * (axis % ary.ndim)
    spans = map(slice, [None, *ends[1:-1]], [*ends[1:-1], None])
    return [runtime.call(operator.getitem)(ary, (*before, span)) for span in spans]


for _function in _SIZES:
    registry.interceptor(_function)(functools.partial(_with_sizes, _function))
for _name in _DEPENDENT:
    registry.interceptor(getattr(jnp, _name))(functools.partial(_dependent, _name))
registry.interceptor(jnp.where)(_where)
registry.interceptor(jnp.split)(_split)
registry.interceptor(jnp.array_split)(_split)
registry.interceptor(jnp.unique_values)(functools.partial(_dependent, "unique"))


@precedence.OPERATORS.add("JAX's `at` of traced length")
def _at(runtime: Runtime, operation: Any, *operands: Any) -> Any:
    """`array.at[index]`, with a traced slice or mask."""
    helper = operands[0]
    if operation is operator.getitem and type(helper).__name__ == "_IndexUpdateHelper":
        backend = runtime.backends.owner(helper.array)
        if backend and selections.is_needed(backend, helper.array, operands[1]):
            return indexing.Updater(backend, helper.array, operands[1])
    return NotImplemented
