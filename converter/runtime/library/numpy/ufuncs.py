"""Ufuncs. NumPy chooses the dtypes, and the framework computes."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.backends.numpy_layer import Tensor
from converter.errors import StagingError
from converter.runtime.core.session import state
from converter.runtime.library.foreign import calls as foreign
from converter.runtime.library.numpy.checking import overflow, poles, rehearsal
from converter.runtime.library.numpy.traced_order import order_named
from converter.runtime.values.growing import selections
from converter.runtime.values.number import affine
from converter.runtime.values.numpy_array import concrete
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyValue, result_of
from converter.runtime.values.numpy_array.framework import (
    Framework,
    broadcast_shapes,
    is_static,
    public_name,
)
from converter.runtime.values.numpy_array.operands import Operand, fitted, operand_of

DTypes = tuple[np.dtype[Any], ...]

_COMPARISONS = frozenset("equal not_equal less less_equal greater greater_equal".split())
#: What these are on bools, which not every framework does arithmetic on.
_ON_BOOLS = {
    **dict.fromkeys(["add", "maximum", "fmax", "bitwise_or"], "logical_or"),
    **dict.fromkeys(["multiply", "minimum", "fmin", "bitwise_and"], "logical_and"),
    **dict.fromkeys(["not_equal", "bitwise_xor"], "logical_xor"),
    "invert": "logical_not",
}
_UNCHANGED_IF_WHOLE = frozenset("floor ceil trunc positive conjugate".split())
_DIVISIONS = frozenset("floor_divide remainder fmod".split())
_LINEAR = {np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul}
_MAY_UNDERFLOW = frozenset({np.multiply, np.divide, np.square, np.power, np.exp, np.exp2})
_OPTIONS = frozenset("dtype casting order subok signature".split())


def _listed_name(ufunc: np.ufunc) -> str | None:
    name = ufunc.__name__
    if getattr(np, name, None) is ufunc:
        return name
    if getattr(sys.modules.get("scipy.special"), name, None) is ufunc:
        return f"scipy.special.{name}"
    return None


def name_of(ufunc: np.ufunc) -> str:
    """Its name in a NumPy layer."""
    if name := _listed_name(ufunc):
        return name
    raise StagingError(
        f"The ufunc `{ufunc.__name__}` is given a traced value. Here only NumPy's and SciPy's "
        "public ufuncs are staged: write this step with those."
    )


def _is_on_host(framework: Framework, ufunc: np.ufunc, dtypes: DTypes) -> bool:
    """JAX has few of SciPy's functions for complex numbers."""
    if framework.layer.foreign is None or any(dtype.kind not in "biufc" for dtype in dtypes):
        return False
    name = _listed_name(ufunc)
    if name is None or not name.startswith("scipy."):
        return name is None
    is_complex = any(dtype.kind == "c" for dtype in dtypes) and ufunc.__name__ != "wofz"
    is_missing = framework.layer.function(name) is None
    return is_complex or is_missing or framework.layer.foreign.is_better_on_host(name)


def _on_host(framework: Framework, ufunc: np.ufunc, operands: list[Operand], dtypes: DTypes) -> Any:
    values = [operand.lowered(dtype) for operand, dtype in zip(operands, dtypes, strict=False)]
    if len(values) > 1 and any(operand.shape for operand in operands):
        flags = (framework.astype(value, bool) for value in values)
        shape = framework.shape_of(
            functools.reduce(functools.partial(framework.call, "logical_or"), flags)
        )
        values = [framework.broadcast_to(value, shape) for value in values]
    name = _listed_name(ufunc) or ufunc.__name__
    results = foreign.of_ufunc(framework, name, ufunc, values, dtypes[ufunc.nin :])
    return results if ufunc.nout > 1 else results[0]


def call(
    framework: Framework,
    ufunc: np.ufunc,
    /,
    *args: Any,
    out: Any = None,
    where: Any = True,
    **options: Any,
) -> Any:
    if not ufunc.nin <= len(args) <= ufunc.nargs:
        raise TypeError(
            f"{ufunc.__name__}() takes from {ufunc.nin} to {ufunc.nargs} positional arguments "
            f"but {len(args)} were given"
        )
    given = args[ufunc.nin :] or (out if type(out) is tuple else (out,))
    targets = [None if t is None else writable(framework, t) for t in given]
    targets += [None] * (ufunc.nout - len(targets))
    if options or where is not True or ufunc.signature and ufunc is not np.matmul:
        named = options if where is True else {**options, "where": where}
        rehearsal.rehearse(framework, ufunc, args, named if out is None else {**named, "out": out})
    operands = [operand_of(framework, arg) for arg in args[: ufunc.nin]]
    asked = order_named(options["order"], "K") if "order" in options else None
    if ufunc.__name__ in _COMPARISONS:
        operands = _comparable(operands)
    dtypes = _loop(ufunc, operands, targets, options)
    shapes = [operand.shape for operand in operands]
    if ufunc.signature is not None:
        _require_core_shapes(ufunc, shapes)
    elif any(shapes):
        operands = broadcastable(operands)
    if where is not True and all(target is not None for target in targets):
        operands = [_unless_skipped(operand, where) for operand in operands]
    extra = {name: value for name, value in options.items() if name not in _OPTIONS}
    if _is_on_host(framework, ufunc, dtypes):
        if ufunc.signature is not None:
            return foreign.call(foreign.name_of(ufunc), ufunc, *args, out=out, **options)
        name, results = ufunc.__name__, _on_host(framework, ufunc, operands, dtypes)
    else:
        results = _computed(framework, name := name_of(ufunc), operands, dtypes[: ufunc.nin], extra)
    # Even a call on the host may fall to the framework's counterpart, as in an export.
    if (listed := _listed_name(ufunc) or "").startswith("scipy.") and framework.layer.function(
        listed
    ):
        inputs = [operand.lowered(dtype) for operand, dtype in zip(operands, dtypes, strict=False)]
        results = poles.mended(framework, ufunc, inputs, results)
    if ufunc.nout == 1:
        results = [results]
    outputs: list[Any] = []
    for value, dtype, target in zip(results, dtypes[ufunc.nin :], targets, strict=True):
        value = framework.astype(value, dtype)
        overflow.check_ufunc(ufunc.__name__, operands, value, where)
        if ufunc in _LINEAR and dtype == np.intp and not any(shapes):
            terms = [_term(operand) for operand in operands]
            affine.note(_LINEAR[ufunc], terms, value)
        if (dtype.kind in "fc" or name in _DIVISIONS) and "raise" in np.geterr().values():
            _raise_floating_point_errors(ufunc, operands, value)
        if target is not None:
            outputs.append(write_out(target, value, where))
        else:
            order = () if ufunc.signature else rehearsal.elementwise_order(operands, asked)
            outputs.append(result_of(framework, value, order))
    return outputs[0] if ufunc.nout == 1 else tuple(outputs)


def broadcastable(operands: list[Operand]) -> list[Operand]:
    """Operands whose shapes are checked, so that the framework can broadcast them."""
    shapes = [operand.shape for operand in operands]
    if all(map(is_static, shapes)):
        if any(shape != shapes[0] for shape in shapes):
            broadcast_shapes(*shapes)
        return operands
    framework = operands[0].framework
    if framework.backend.padding() is None or not selections.may_stretch(shapes):
        return operands
    given = [operand.lowered() for operand in operands if operand.shape]
    arrays = iter(selections.stretched(framework.backend, given))
    return [operand_of(framework, next(arrays)) if o.shape else o for o in operands]


def _comparable(operands: list[Operand]) -> list[Operand]:
    """Operands in the same order as these integers, where no integer dtype holds both."""
    if not all(operand.dtype.kind in "iu" for operand in operands):
        return operands
    for step in 1, -1:
        own, other = operands[::step]
        framework, limits = own.framework, np.iinfo(other.dtype)
        if own.weak and own.is_concrete and not limits.min <= own.source <= limits.max:
            beyond = operand_of(framework, np.inf if own.source > 0 else -np.inf)
            return [beyond, other][::step]
        if own.dtype == np.uint64 and other.dtype.kind == "i" and not framework.is_narrow:
            if other.is_concrete and np.all(other.source >= 0):
                return [own, operand_of(framework, np.uint64(other.source))][::step]
            unsigned, signed = (result_of(framework, o.lowered()) for o in (own, other))
            wrapped = unsigned.astype(np.int64)  # type: ignore[attr-defined]
            pair = np.where(wrapped < 0, 1, wrapped), np.where(wrapped < 0, 0, signed)  # type: ignore[call-overload]
            return [operand_of(framework, value) for value in pair][::step]
    return operands


def _term(operand: Operand) -> Any:
    if operand.is_concrete:
        return int(operand.source)
    return operand.source.value if isinstance(operand.source, NumpyValue) else operand.source


def writable(framework: Framework, target: Any) -> NumpyArray:
    """The staged array that a write to `target` goes to."""
    if type(target) is NumpyArray:
        return target
    if isinstance(target, np.ndarray):
        return concrete.lift(framework, target)
    if state.session.backends.owner(target) is not None:
        raise StagingError(
            f"NumPy is asked to write to one of {framework.backend.name}'s arrays. If the function "
            "is NumPy code, convert it with `numpy=True`."
        )
    raise TypeError("return arrays must be of ArrayType")


def into(framework: Framework, out: Any, value: Tensor) -> NumpyValue:
    """The result of a function that takes `out`."""
    if out is None:
        return result_of(framework, value)
    return write_out(writable(framework, out), value)


def _unless_skipped(operand: Operand, where: Any) -> Operand:
    """Ones in the items that are skipped, whose slope could be infinite."""
    if operand.is_concrete or operand.weak or operand.dtype.kind not in "fc":
        return operand
    framework = operand.framework
    mask = operand_of(framework, where).lowered(np.dtype(bool))
    one = operand_of(framework, operand.dtype.type(1)).lowered()
    return operand_of(
        framework, result_of(framework, framework.call("where", mask, operand.lowered(), one))
    )


def write_out(target: NumpyArray, value: Tensor, where: Any = True) -> NumpyArray:
    framework, shape = target.framework, target.shape
    own = framework.shape_of(value)
    if is_static(own) and is_static(shape) and broadcast_shapes(own, shape) != shape:
        raise ValueError(
            f"non-broadcastable output operand with shape {shape} doesn't match the broadcast "
            f"shape {np.broadcast_shapes(own, shape)}"
        )
    value = framework.broadcast_to(framework.astype(value, target.dtype), shape)
    if where is not True:
        mask = fitted(operand_of(framework, where), np.dtype(bool), shape)
        value = framework.call("where", mask, value, target.value)
    target.write(value)
    return target


def _loop(
    ufunc: np.ufunc,
    operands: list[Operand],
    targets: Sequence[NumpyArray | None],
    options: dict[str, Any],
) -> DTypes:
    kinds = tuple(operand.weak or operand.dtype for operand in operands)
    if ufunc.__name__ in _COMPARISONS and any(kind is int for kind in kinds):
        # NumPy compares with a Python int whether it fits the other dtype or not.
        if all(o.dtype.kind in "iu" and (o.weak or o.dtype.itemsize < 8) for o in operands):
            if not all(_is_known_to_fit(o, operands) for o in operands if o.weak):
                kinds = (np.dtype(np.int64),) * 2
    signature = options.get("signature")
    if options.get("dtype") is not None:
        signature = (None,) * ufunc.nin + (np.dtype(options["dtype"]),) * ufunc.nout
    given = (*kinds, *(None if target is None else target.dtype for target in targets))
    # A dtype equals the Python class that it is made from, so the cache needs the difference.
    weak = tuple(type(kind) is type for kind in kinds)
    return _resolved(ufunc, given, weak, signature, options.get("casting", "same_kind"))


def _is_known_to_fit(number: Operand, operands: list[Operand]) -> bool:
    limits = [np.iinfo(operand.dtype) for operand in operands]
    return number.is_concrete and all(to.min <= number.source <= to.max for to in limits)


@functools.lru_cache(maxsize=1024)
def _resolved(
    ufunc: np.ufunc, given: tuple[Any, ...], _: tuple[bool, ...], signature: Any, casting: Any
) -> DTypes:
    if signature is None:
        return ufunc.resolve_dtypes(given, casting=casting)
    return ufunc.resolve_dtypes(given, signature=signature, casting=casting)


def _require_core_shapes(ufunc: np.ufunc, shapes: list[tuple[Any, ...]]) -> None:
    if ufunc is not np.matmul:
        return
    first, second = shapes
    if not first or not second:
        raise ValueError("matmul: Input operand does not have enough dimensions")
    sizes = first[-1], second[-min(len(second), 2)]
    if is_static(sizes) and sizes[0] != sizes[1]:
        raise ValueError(
            f"matmul: Input operand 1 has a mismatch in its core dimension 0 (size {sizes[1]} is "
            f"different from {sizes[0]})"
        )


def _computed(
    framework: Framework, name: str, operands: list[Operand], dtypes: DTypes, extra: dict[str, Any]
) -> Any:
    kind, last = dtypes[0].kind, operands[-1]
    if name.startswith("logical_"):
        dtypes = (np.dtype(bool),) * len(dtypes)
    if name == "matmul" and kind == "b":
        dtypes = (np.dtype(np.int32),) * 2
    if name == "power" and last.is_concrete and last.shape == () and last.dtype.kind != "c":
        if (power := _fixed_power(framework, operands[0], last.source, dtypes[0])) is not None:
            return power
    values = [operand.lowered(dtype) for operand, dtype in zip(operands, dtypes, strict=True)]
    if kind in "biu" and name in _UNCHANGED_IF_WHOLE or kind in "bu" and name == "absolute":
        return values[0]
    if kind == "b":
        name = _ON_BOOLS.get(name, name)
    if name == "modf":  # The frameworks round down, or give NaN for an infinity.
        whole = framework.call("trunc", *values)
        fraction = framework.call("subtract", *values, whole)
        zero = framework.constant(0, dtypes[0])
        fraction = framework.call("where", framework.call("isinf", whole), zero, fraction)
        return framework.call("copysign", fraction, *values), whole
    if name in ("gcd", "lcm") and kind == "i":
        return _common(framework, name, *values)
    if name == "reciprocal" and kind in "iu":  # NumPy leaves that of 0 undefined.
        return framework.call(name, framework.astype(values[0], float))
    if name in ("exp2", "float_power", "power", "sign") and kind == "c":
        return _of_complex(framework, name, *values)
    if name == "divmod":
        parts = "floor_divide", "remainder"
        return [_computed(framework, part, operands, dtypes, extra) for part in parts]
    if name in _DIVISIONS and not (last.is_concrete and np.all(last.source)):
        return _divided(framework, name, *values)
    if name == "power" and kind == "i":
        error = ValueError("Integers to negative integer powers are not allowed.")
        if last.is_concrete and np.any(last.source < 0):
            raise error
        if not last.is_concrete:
            framework.require(
                framework.call("less", values[1], framework.constant(0, dtypes[1])), error
            )
    if name == "power" and kind == "f" and operands[0].shape and last.shape == ():
        if not last.is_concrete and last.dtype.kind == "f":
            return _power_or_root(framework, *values)
    try:
        return framework.call(name, *values, **extra)
    except (TypeError, ValueError, RuntimeError, NotImplementedError, AttributeError) as error:
        raise StagingError(
            f"{framework.backend.name} cannot compute `{public_name(name)}` of "
            f"{' and '.join(map(str, dtypes))}: {str(error).strip().splitlines()[0]}"
        ) from error


def _fixed_power(framework: Framework, base: Operand, exponent: Any, dtype: np.dtype[Any]) -> Any:
    """Powers that have an exact form, whose gradient is also defined for a negative base."""
    if exponent == 0.5 and dtype.kind in "fc":
        return framework.call("sqrt", base.lowered(dtype))
    if exponent not in (1, 2, 3, 4):
        return None
    value = base.lowered(dtype)
    return functools.reduce(functools.partial(framework.call, "multiply"), [value] * int(exponent))


def _power_or_root(framework: Framework, base: Tensor, exponent: Tensor) -> Tensor:
    """NumPy takes `sqrt` for an exponent of 0.5, which differs at -inf and -0.0."""
    run, dtype = framework.call, framework.dtype_of(base)
    half, zero, lowest, nan = (framework.constant(x, dtype) for x in (0.5, 0, -np.inf, np.nan))
    power = run("power", base, exponent)
    root = run("where", run("equal", base, lowest), nan, power)
    root = run("where", run("equal", base, zero), run("copysign", power, base), root)
    return run("where", run("equal", exponent, half), root, power)


def _of_complex(framework: Framework, name: str, z: Tensor, exponent: Tensor = None) -> Tensor:
    """The frameworks give NaN for `0j ** 0`, and for these functions of an infinity."""
    run, dtype = framework.call, framework.dtype_of(z)
    zero, one = framework.constant(0, dtype), framework.constant(1, dtype)
    if exponent is not None:
        return run("where", run("equal", exponent, zero), one, run("power", z, exponent))
    parts = run("real", z), run("imag", z)
    if name == "exp2":
        scale = framework.constant(np.log(2), np.finfo(dtype).dtype)
        return run("exp", run("complex", *(run("multiply", part, scale) for part in parts)))
    ends = [run("isinf", part) for part in parts]
    none = framework.constant(0, np.finfo(dtype).dtype)
    units = (run("where", end, run("sign", x), none) for end, x in zip(ends, parts, strict=True))
    return run("where", run("logical_xor", *ends), run("complex", *units), run(name, z))


def _common(framework: Framework, name: str, x: Tensor, y: Tensor) -> Tensor:
    """`gcd` or `lcm`. The lowest integer has no magnitude, and a framework's loop spins on it."""
    run, dtype = framework.call, framework.dtype_of(x)
    zero, lowest = (framework.constant(n, dtype) for n in (0, np.iinfo(dtype).min))

    def reduced(own: Tensor, other: Tensor) -> Tensor:
        rest = _divided(framework, "remainder", own, run("absolute", other))
        return run("where", run("equal", own, lowest), rest, own)

    gcd = run("gcd", reduced(x, y), reduced(y, x))
    gcd = run("where", run("equal", gcd, zero), run("minimum", x, y), gcd)
    if name == "gcd":
        return gcd
    share = _divided(framework, "floor_divide", x, gcd)
    return run("multiply", run("absolute", share), run("absolute", y))


def _divided(framework: Framework, name: str, dividend: Tensor, divisor: Tensor) -> Tensor:
    """For a divisor that may be zero, where the frameworks differ from NumPy and each other."""
    dtype = framework.dtype_of(divisor)
    if dtype.kind == "f" and name != "floor_divide":
        return framework.call(name, dividend, divisor)
    zero, one = framework.constant(0, dtype), framework.constant(1, dtype)
    is_zero = framework.call("equal", divisor, zero)
    result = framework.call(name, dividend, framework.call("where", is_zero, one, divisor))
    by_zero = framework.call("divide", dividend, divisor) if dtype.kind == "f" else zero
    return framework.call("where", is_zero, by_zero, result)


def _raise_floating_point_errors(ufunc: np.ufunc, operands: list[Operand], result: Tensor) -> None:
    """For `np.errstate(...="raise")`."""
    framework, modes = operands[0].framework, np.geterr()
    if ufunc.signature is not None:
        raise StagingError(
            f"`np.errstate` asks for an error that `np.{ufunc.__name__}` cannot raise once it is "
            "staged. Test the result with `np.isfinite` instead."
        )
    run, dtype = framework.call, framework.dtype_of(result)
    inputs = [operand.lowered(dtype) for operand in operands]

    def require(mode: str, text: str, failed: Tensor) -> None:
        if modes[mode] == "raise":  # type: ignore[literal-required]
            framework.require(failed, FloatingPointError(f"{text} encountered in {ufunc.__name__}"))

    def all_of(*flags: Tensor) -> Tensor:
        return functools.reduce(functools.partial(run, "logical_and"), flags)

    if dtype.kind not in "fc":
        require("divide", "divide by zero", run("logical_not", framework.astype(inputs[1], bool)))
        return
    if ufunc in _MAY_UNDERFLOW and modes["under"] == "raise" and dtype.kind == "f":
        is_tiny = run("less", run("absolute", result), framework.constant(np.finfo(dtype).tiny))
        are_ordinary = (all_of(run("isfinite", x), framework.astype(x, bool)) for x in inputs)
        require("under", "underflow", all_of(is_tiny, *are_ordinary))
    is_new_infinity = all_of(run("isinf", result), *(run("isfinite", x) for x in inputs))
    if ufunc not in _LINEAR:
        has_no_zero = all_of(*(framework.astype(x, bool) for x in inputs))
        require(
            "divide", "divide by zero", all_of(is_new_infinity, run("logical_not", has_no_zero))
        )
        is_new_infinity = all_of(is_new_infinity, has_no_zero)
    require("over", "overflow", is_new_infinity)
    are_numbers = (run("equal", x, x) for x in inputs)
    require("invalid", "invalid value", all_of(run("not_equal", result, result), *are_numbers))
