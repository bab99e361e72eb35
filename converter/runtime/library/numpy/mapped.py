"""Calls a function of the table in the framework's NumPy layer."""

from __future__ import annotations

import functools
import importlib
import inspect
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from converter.backends.numpy_layer import Tensor
from converter.errors import StagingError
from converter.runtime.library.numpy import overflow, table, ufuncs
from converter.runtime.values import kinds
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.framework import Framework, is_static, public_name
from converter.runtime.values.numpy_array.operands import Operand, framework_among, operand_of
from converter.state import tree

#: They choose how NumPy computes, not what.
_IGNORED = frozenset("""
    casting check_finite device kind lapack_driver like optimize order overwrite_a overwrite_b
    overwrite_c overwrite_input overwrite_x stable subok
""".split())  # fmt: skip
#: Arrays that are not promoted with the data. A framework may not take a list for them.
_ARRAYS = frozenset("aweights bins fweights mean sorter values w weights where".split())
#: These decide the shape of the result, or what is computed.
_STATIC = frozenset("""
    N axes axis axis1 axis2 deg k keepdims kth n new_shape num obj offset ord pad_width repeats reps
    s
""".split())  # fmt: skip
_REQUIRED = inspect.Parameter.empty
#: NumPy's functions in C have no signature before version 2.4.
_IN_C: dict[str, Callable[..., None]] = {
    "concatenate": lambda arrays, axis=0, out=None, *, dtype=None, casting=None: None,
    "dot": lambda a, b, out=None: None,
    "inner": lambda a, b: None,
    "lexsort": lambda keys, axis=-1: None,
    "packbits": lambda a, axis=None, bitorder="big": None,
    "unpackbits": lambda a, axis=None, count=None, bitorder="big": None,
}
_IN_C.update(concat=_IN_C["concatenate"], vdot=_IN_C["inner"])


def real_function(name: str) -> Any:
    module, _, attribute = public_name(name).replace("np.", "numpy.", 1).rpartition(".")
    return getattr(importlib.import_module(module), attribute, None)


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(_IN_C.get(name) or real_function(name))


def parameters(name: str) -> list[str]:
    return list(_signature(name).parameters)


def call(framework: Framework, name: str, /, *args: Any, **kwargs: Any) -> Any:
    entry, function = table.TABLE[name], framework.function(name)
    signature = _signature(name)
    try:
        given = dict(signature.bind(*args, **kwargs).arguments)
    except TypeError as error:
        raise TypeError(f"{name.rpartition('.')[2]}(): {error}") from None
    for key, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given.update(given.pop(key, {}))
    out, asked = given.pop("out", None), given.pop("dtype", None)
    if name == "nan_to_num" and not given.pop("copy", True):
        out = given["x"]
    data = _data(framework, entry, signature, given)
    operands = [leaf for leaf in tree.leaves(data) if type(leaf) is Operand]
    examples = [operand.example if name in table.WEAK else operand.dtype for operand in operands]
    common = np.result_type(*examples) if examples else np.dtype(np.float64)
    dtype = entry.rule(common)
    if asked is not None:
        dtype = np.dtype(asked) if entry.keeps_dtype or np.dtype(asked).kind in "fc" else dtype
    if dtype.kind == "c" and "arg" in name:
        raise StagingError(
            f"`{public_name(name)}` of complex numbers is not staged. Order real ones."
        )
    working = np.int32 if dtype.kind == "b" and name in table.COUNTING else dtype
    lowered = tree.mapped(lambda x: x.lowered(working) if type(x) is Operand else x, data)
    if "check_finite" in signature.parameters and given.get("check_finite", True):
        failed = framework.call("logical_not", _all_finite(framework, [*lowered.values()]))
        framework.require(failed, ValueError("array must not contain infs or NaNs"))
    positional, named = _arguments(framework, entry, signature, given, lowered)
    try:
        results = framework.run(function, *positional, **named)
    except StagingError:
        raise
    except Exception as error:
        refuse(framework, name, error, args, kwargs)
    _check(framework, name, list(lowered.values()), results)
    overflow.check_function(name, operands, positional, named, results)

    def wrap(value: Tensor) -> Any:
        own = framework.dtype_of(value)
        to = dtype if entry.keeps_dtype else _with_precision(own, dtype)
        to = np.dtype(table.EXCEPTIONS.get((name, own.kind), to))
        if asked is not None and to.kind == "f" and np.dtype(asked).kind in "iu":
            to = np.dtype(asked)
            value = framework.call("floor", value) if name == "linspace" else value
        value = framework.astype(value, to)
        if out is None and name in table.NEVER_SCALAR:
            return NumpyArray.holding(framework, value)
        return ufuncs.into(framework, out, value)

    return tree.mapped(lambda part: wrap(part) if hasattr(part, "shape") else part, results)


def _with_precision(own: np.dtype[Any], dtype: np.dtype[Any]) -> np.dtype[Any]:
    if own.kind in "fc" and dtype.kind in "fc":
        return np.promote_types(dtype, np.complex64) if own.kind == "c" else np.finfo(dtype).dtype
    return np.dtype(np.intp) if own.kind in "iu" else own


def _data(
    framework: Framework, entry: table.Listed, signature: inspect.Signature, given: dict[str, Any]
) -> dict[str, Any]:
    """The parameters that are promoted together, as operands or nested lists of them."""

    def nested(value: Any) -> Any:
        if isinstance(value, list) and entry.name == "block":
            return [nested(item) for item in value]
        return operand_of(framework, value)

    data = {}
    for key in [*list(signature.parameters)[: entry.leading], *entry.others]:
        value = given.get(key)
        if value is None:
            continue
        if entry.name == "einsum":  # Arrays alternate with lists of axes, or follow a string.
            arrays = range(1, len(value)) if type(value[0]) is str else range(0, len(value) - 1, 2)
            data[key] = [nested(v) if at in arrays else v for at, v in enumerate(value)]
        elif signature.parameters[key].kind is inspect.Parameter.VAR_POSITIONAL:
            data[key] = [nested(item) for item in value]
        elif entry.name in table.JOINING and entry.name != "block":
            is_growing = isinstance(value, kinds.Staged) and not isinstance(value, NumpyArray)
            data[key] = nested(value) if is_growing else [nested(item) for item in value]
        else:
            data[key] = nested(value)
    return data


def _arguments(
    framework: Framework,
    entry: table.Listed,
    signature: inspect.Signature,
    given: dict[str, Any],
    lowered: dict[str, Any],
) -> tuple[list[Any], dict[str, Any]]:
    """Layers agree on the order of the required parameters, and on the names of the others."""
    positional: list[Any] = []
    named: dict[str, Any] = {}
    for key, value in given.items():
        parameter = signature.parameters.get(key)
        is_default = parameter is not None and value is parameter.default
        if key in _IGNORED or is_default and key != "axis":
            continue
        if key in _STATIC and key not in lowered and framework_among([value]):
            needs_value(entry.name, key)
        value = lowered[key] if key in lowered else _plain(framework, key, value)
        if parameter is not None and parameter.kind is parameter.VAR_POSITIONAL:
            positional += value
        elif parameter is not None and parameter.default is _REQUIRED:
            positional.append(value)
        else:
            named[key] = value
    return positional, named


def _plain(framework: Framework, key: str, value: Any) -> Any:
    if type(value) is tuple and key not in _ARRAYS:
        return tuple(_plain(framework, key, item) for item in value)
    is_array = isinstance(value, list | tuple | np.ndarray) and key in _ARRAYS
    if is_array or framework_among([value]) or isinstance(value, np.ndarray) and key not in _STATIC:
        return operand_of(framework, value).lowered()
    if key == "repeats" and np.ndim(value):
        return np.array(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _all_finite(framework: Framework, arrays: list[Any]) -> Tensor:
    tests = [framework.call("all", framework.call("isfinite", x)) for x in tree.leaves(arrays)]
    return functools.reduce(functools.partial(framework.call, "logical_and"), tests)


def _check(framework: Framework, name: str, inputs: list[Tensor], results: Any) -> None:
    """Raise what NumPy does for inputs on which the framework gives a value."""
    first = results[0] if isinstance(results, tuple) else results
    error: Exception
    if name in table.MAY_FAIL:
        error = np.linalg.LinAlgError(table.MAY_FAIL[name])
    elif name == "average" and len(inputs) > 1:
        error = ZeroDivisionError("Weights sum to zero, can't be normalized")
    else:
        if name in ("nanargmax", "nanargmin"):
            framework.require(first < 0, ValueError("All-NaN slice encountered"))
        return
    has_failed = framework.call("logical_not", _all_finite(framework, [first]))
    framework.require(
        framework.call("logical_and", has_failed, _all_finite(framework, inputs)), error
    )


def needs_value(name: str, parameter: str) -> NoReturn:
    raise StagingError(
        f"`{public_name(name)}` needs the value of its argument `{parameter}`, which is traced. "
        "Compute it from shapes and Python values, or make it a static argument."
    )


def refuse(
    framework: Framework, name: str, error: Exception, args: Any, kwargs: dict[str, Any]
) -> NoReturn:
    """The layer has raised `error`. If the call is wrong in NumPy too, raise NumPy's error."""
    operands: list[Operand] = []

    def example(value: Any) -> Any:
        if not framework_among([value]):
            return value.copy() if isinstance(value, np.ndarray) else value
        operands.append(operand := operand_of(framework, value))
        shape = operand.shape if is_static(operand.shape) else ()
        return np.random.default_rng(0).uniform(1, 2, shape).astype(operand.dtype)[()]

    examples, named = tree.mapped(example, (args, kwargs))
    if all(is_static(o.shape) for o in operands) and not framework.backend.is_tracer_error(error):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                real_function(name)(*examples, **named)
            except (TypeError, ValueError, IndexError) as own:
                if "positive definite" not in str(own) and "ingular" not in str(own):
                    raise own from None
    reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
    raise StagingError(
        f"{framework.backend.name}'s counterpart of `{public_name(name)}` cannot take these "
        f"arguments: {reason}"
    ) from error
