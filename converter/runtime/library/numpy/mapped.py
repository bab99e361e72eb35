"""Calls a function of the table in the framework's NumPy layer."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from converter.backends.numpy_layer import Tensor
from converter.errors import Location, StagingError
from converter.runtime.library.numpy import table, ufuncs
from converter.runtime.library.numpy.checking import overflow, preconditions, rehearsal
from converter.runtime.library.numpy.table import real_function
from converter.runtime.values import kinds
from converter.runtime.values.number import sized
from converter.runtime.values.numpy_array.arrays import (
    NumpyArray,
    NumpyScalar,
    NumpyValue,
    result_of,
)
from converter.runtime.values.numpy_array.buffer import Doubt
from converter.runtime.values.numpy_array.framework import (
    Framework,
    NoCounterpart,
    is_static,
    public_name,
)
from converter.runtime.values.numpy_array.operands import (
    Operand,
    as_staged,
    framework_among,
    operand_of,
)
from converter.runtime.values.one_of import OneOf
from converter.sizes.dims import Dim
from converter.state import tree

#: They choose how NumPy computes, not what.
_IGNORED = frozenset("""
    casting check_finite device kind lapack_driver like optimize order overwrite_a overwrite_b
    overwrite_c overwrite_input overwrite_x stable subok
""".split())  # fmt: skip
#: Arrays that are not promoted with the data. A framework may not take a list for them.
_ARRAYS = frozenset("aweights fweights mean sorter to_begin to_end values w weights where".split())
#: These decide the shape of the result, or what is computed.
_STATIC = frozenset("""
    N axes axis axis1 axis2 decimals deg k keepdims kth n new_shape num obj offset ord pad_width
    repeats reps s
""".split())  # fmt: skip
#: Of those, the ones that may stand for any size.
_SIZES = frozenset("new_shape num pad_width repeats reps".split())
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


@functools.cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(_IN_C.get(name) or real_function(name))


def parameters(name: str) -> list[str]:
    return list(_signature(name).parameters)


def call(framework: Framework, name: str, /, *args: Any, **kwargs: Any) -> Any:
    entry, given = table.TABLE[name], _by_parameter(name, args, kwargs)
    for key in _STATIC.intersection(given).difference(parameters(name)[: entry.leading]):
        if framework_among([given[key]]):
            given[key] = sized.known(given[key])
            if key not in _SIZES:
                given[key] = tree.mapped(lambda x: int(x) if type(x) is Dim else x, given[key])
            if framework_among([x for x in tree.leaves([given[key]]) if type(x) is not Dim]):
                needs_value(name, key)
    model = rehearsal.rehearse(framework, real_function(name), args, kwargs)
    out = given.pop("out", None)
    if name == "nan_to_num" and not given.pop("copy", True):
        out = given["x"]
    results = model.result if model.is_known else NotImplemented
    with np.errstate(all="ignore"):
        if name in preconditions.CHECKS:
            preconditions.CHECKS[name](framework, **given)
        if results is NotImplemented and name in table.DEFINED:
            results = table.DEFINED[name][0](framework, **given)
    if out is None and model.returned is not None:
        return model.returned
    if results is NotImplemented:
        results = _by_layer(framework, entry, given, (args, kwargs))
    if out is not None:
        return ufuncs.into(framework, out, operand_of(framework, results).lowered())
    if name in table.PERHAPS_REAL and not model.is_known:
        return _real_if_possible(framework, results, model.result, next(iter(given.values())))
    if name == "histogram" and results[1] is given.get("bins"):
        return _like(framework, results[0], model.result and model.result[0]), results[1]
    results = _like(framework, results, model.result)
    if name == "scipy.linalg.expm_frechet":  # SciPy's order depends on the size of the items.
        for part in tree.leaves(results):
            part.buffer.doubt = Doubt.ORDER
    return results


def _by_parameter(name: str, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    signature = _signature(name)
    try:
        given = dict(signature.bind(*args, **kwargs).arguments)
    except TypeError as error:
        raise TypeError(f"{name.rpartition('.')[2]}(): {error}") from None
    for key, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given.update(given.pop(key, {}))
    return given


def _by_layer(framework: Framework, entry: table.Listed, given: dict[str, Any], call: Any) -> Any:
    name, signature, asked = entry.name, _signature(entry.name), given.pop("dtype", None)
    function, data = framework.function(name), _data(framework, entry, signature, given)
    operands = [leaf for leaf in tree.leaves(data) if type(leaf) is Operand]
    dtypes = [operand.dtype for operand in operands]
    dtype = entry.rule(np.result_type(*dtypes) if dtypes else np.dtype(np.float64))
    if asked is not None:
        dtype = np.dtype(asked)
        if not entry.keeps_dtype and dtype.kind not in "fc":
            raise StagingError(f"`{public_name(name)}` is not staged in {dtype}. Cast its result.")
    if dtype.kind == "c" and ("arg" in name and name != "argsort" or name == "polyfit"):
        raise StagingError(
            f"`{public_name(name)}` of complex numbers is not staged. Use real ones."
        )
    working = np.int32 if dtype.kind == "b" and name in table.COUNTING else dtype
    lowered = tree.mapped(lambda x: x.lowered(working) if type(x) is Operand else x, data)
    if name == "interp":  # Only the heights may be complex.
        lowered |= {key: data[key].lowered(float) for key in data.keys() & {"x", "xp", "period"}}
    if "check_finite" in signature.parameters and given.get("check_finite", True):
        failed = framework.call("logical_not", _all_finite(framework, [*lowered.values()]))
        framework.require(failed, ValueError("array must not contain infs or NaNs"))
    positional, named = _arguments(framework, signature, given, lowered)
    try:
        results = framework.run(function, *positional, **named)
    except StagingError:
        raise
    except Exception as error:
        _refuse(framework, name, error, *call)
    _check(framework, name, list(lowered.values()), results)
    overflow.check_function(name, operands, positional, named, results)

    def wrap(value: Tensor) -> Any:
        own = framework.dtype_of(value)
        to = dtype if entry.keeps_dtype else _with_precision(own, dtype)
        return result_of(framework, framework.astype(value, to))

    results = tree.mapped(lambda part: wrap(part) if hasattr(part, "shape") else part, results)
    if name == "linalg.lstsq":
        solution, residuals, rank, values = results
        return solution, residuals[: residuals.size * (rank == len(solution))], rank, values
    return results


def _like(framework: Framework, result: Any, model: Any) -> Any:
    """With the containers, dtypes and orders in memory of NumPy's result, if that is known."""
    if isinstance(result, list | tuple):
        if not isinstance(model, list | tuple):
            model = tuple([None] * len(result))
        parts = [_like(framework, *pair) for pair in zip(result, model, strict=True)]
        return getattr(model, "_make", type(model))(parts)
    if not isinstance(result, NumpyValue | np.ndarray | np.generic):
        return result
    operand, order = operand_of(framework, result), rehearsal.order_of(model)
    if not isinstance(model, np.ndarray | np.generic):
        return result_of(framework, operand.lowered())
    if isinstance(model, np.generic):
        return NumpyScalar(framework, operand.lowered(model.dtype))
    if not is_static(operand.shape) and operand.dtype == model.dtype:
        return result
    if isinstance(result, NumpyArray | np.ndarray) and operand.dtype == model.dtype:
        base = result.parent if isinstance(result, NumpyArray) else result.base
        if not model.flags.forc and base is not None:  # NumPy's is a slice too.
            return result
    return NumpyArray.holding(framework, operand.lowered(model.dtype), order)


def _real_if_possible(framework: Framework, results: Any, model: Any, matrix: Any) -> Any:
    """One of two results. Each later operation on it is staged for both."""
    parts = results if isinstance(results, tuple) else (results,)
    if as_staged(framework, matrix).dtype.kind != "c":
        backend = framework.backend
        tag = (parts[0].imag != 0).any().astype(np.int32).exported()
        parts = tuple(
            OneOf(backend, tag, {0: part.real.copy(), 1: part}, "the result", Location.current())
            for part in parts
        )
    return getattr(model, "_make", tuple)(parts) if isinstance(results, tuple) else parts[0]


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
        value = lowered[key] if key in lowered else _plain(framework, key, value)
        if parameter is not None and parameter.kind is parameter.VAR_POSITIONAL:
            positional += value
        elif parameter is not None and parameter.default is _REQUIRED:
            positional.append(value)
        else:
            named[key] = value
    return positional, named


def _plain(framework: Framework, key: str, value: Any) -> Any:
    if type(value) is Dim:
        return value
    if type(value) is tuple and key not in _ARRAYS:
        return tuple(_plain(framework, key, item) for item in value)
    is_array = isinstance(value, list | tuple | np.ndarray) and key in _ARRAYS
    if is_array or framework_among([value]) or isinstance(value, np.ndarray) and key not in _STATIC:
        return operand_of(framework, value).lowered()
    if key in ("obj", "repeats") and np.ndim(value):
        return np.array(value, None if np.size(value) else int)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _all_finite(framework: Framework, arrays: list[Any]) -> Tensor:
    tests = [framework.call("all", framework.call("isfinite", x)) for x in tree.leaves(arrays)]
    return functools.reduce(functools.partial(framework.call, "logical_and"), tests)


def _check(framework: Framework, name: str, inputs: list[Tensor], results: Any) -> None:
    """Raise NumPy's error where the framework's result shows that there is one."""
    first = results[0] if isinstance(results, tuple) else results
    modes, error = np.geterr(), Exception()
    if name == "linalg.solve":  # A NaN on the right would hide that the matrix is singular.
        inputs, ones = inputs[:1], framework.call("ones_like", inputs[1])
        first = framework.call(name, *inputs, ones)
    if name in table.MAY_FAIL:
        error = np.linalg.LinAlgError(table.MAY_FAIL[name])
    elif name in table.MAY_GIVE_UP:
        error = NotImplementedError(f"`{name}` is not staged for a matrix so large or so singular")
    elif name in table.ARITHMETIC and modes["over"] == "raise":
        error = FloatingPointError(f"overflow encountered in {name}")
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


def _refuse(
    framework: Framework, name: str, error: Exception, args: Any, kwargs: dict[str, Any]
) -> NoReturn:
    """The layer has raised `error`. If the call is wrong in NumPy too, raise NumPy's error."""
    if not framework.backend.is_tracer_error(error):
        rehearsal.rehearse(framework, real_function(name), args, kwargs, shrinks=False)
    reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
    raise NoCounterpart(
        f"{framework.backend.name}'s counterpart of `{public_name(name)}` cannot take these "
        f"arguments: {reason}"
    ) from error
