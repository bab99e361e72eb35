"""NumPy's functions on PyTorch, through `torch._numpy`. No other module names that package."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch._numpy
from numpy.typing import NDArray

from converter.backends.numpy_layer import NumpyLayer, Tensor, is_product
from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.frameworks.torch import numbers

_SPECIAL = """
    digamma entr erf erfc erfcx erfinv expit gammainc gammaincc gammaln i0 i0e i1 i1e log_ndtr logit
    ndtr ndtri psi xlog1py xlogy
""".split()


_LAYER: Any = torch._numpy


def _keeping_nan(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, *rest: torch.where(x != x, x, function(x, *rest))


def _nan_if_failed(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """The runtime then raises NumPy's LinAlgError, which a handler can catch."""

    def call(*args: Any, **kwargs: Any) -> Tensor:
        result, status = function(*args, **kwargs)
        return torch.where(status.any(), torch.nan, result)

    return call


def _solve(a: Tensor, b: Tensor) -> Any:
    """PyTorch would take a matrix for a batch of vectors if their shapes allow it."""
    return torch.linalg.solve_ex(a, b if b.ndim == 1 else b[(None,) * (a.ndim - b.ndim)])


def _angle(z: Tensor, deg: bool = False) -> Tensor:
    angle = torch.angle(z) if z.is_complex() else torch.atan2(torch.zeros_like(z), z)
    return torch.rad2deg(angle) if deg else angle


def _pad(array: Tensor, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Tensor:
    """`torch._numpy` makes a tensor of the widths, so that the result's shape is not known."""
    if mode != "constant":
        raise NotImplementedError(f"it has no mode {mode!r}")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))[::-1].ravel().tolist()
    is_inside = torch.nn.functional.pad(torch.ones_like(array, dtype=torch.bool), widths)
    dtype = torch.float64 if isinstance(constant_values, float) else array.dtype
    fill = torch.as_tensor(constant_values, dtype=dtype).reshape(()).to(array)
    return torch.where(is_inside, torch.nn.functional.pad(array, widths), fill)


def _signed(function: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch has no running totals of uint64, and int64 wraps alike."""
    return lambda a, *rest, **options: function(
        a.long() if a.dtype == torch.uint64 else a, *rest, **options
    )


def _average(a: Tensor, **options: Any) -> Any:
    if a.is_complex() and "weights" in options:
        raise NotImplementedError("it drops the imaginary parts of a weighted average")
    return _LAYER.average(a, **options)


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    """A zero has the divisor's sign too."""
    rest = torch.remainder(x, y)
    if not rest.is_floating_point():
        return rest
    sign = torch.where(y < 0, -1, 1).to(y.dtype)
    return (rest * sign - torch.where(rest == 0, rest * sign, 0).detach()) * sign


def _searchsorted(a: Tensor, v: Tensor, side: str = "left", sorter: Any = None) -> Tensor:
    """With NaNs last."""
    a = a if sorter is None else a[sorter]
    if not a.is_floating_point():
        return torch.searchsorted(a, v, side=side)
    found = torch.searchsorted(torch.where(a != a, torch.inf, a), v, side=side)
    count = (a == a).sum()
    return torch.where(v != v, count if side == "left" else a.shape[0], found.minimum(count))


_ADAPTED: dict[str, Callable[..., Any]] = {
    **{f"scipy.special.{name}": getattr(torch.special, name) for name in _SPECIAL},
    "angle": _angle,
    "cbrt": lambda x: torch.where(x == 0, x, numbers.cbrt(x)),
    "linalg.cholesky": _nan_if_failed(torch.linalg.cholesky_ex),
    "linalg.inv": _nan_if_failed(torch.linalg.inv_ex),
    "linalg.solve": _nan_if_failed(_solve),
    "average": _average,
    "cumprod": _signed(_LAYER.cumprod),
    "cumsum": _signed(_LAYER.cumsum),
    "ldexp": lambda x, power: _LAYER.ldexp(x, power.clamp(-9999, 9999)),
    "pad": _pad,
    "square": lambda x: x * x,
    "remainder": _remainder,
    "searchsorted": _searchsorted,
    "heaviside": _keeping_nan(torch.heaviside),
    "sign": _keeping_nan(torch.sgn),
    "complex": torch.complex,
    "view": lambda array, dtype: array.contiguous().view(getattr(torch, dtype.name)),
    "where": torch.where,
}
#: These read a tensor's contents in Python, or give other results than NumPy's.
_UNUSABLE = frozenset("""
    convolve corrcoef correlate cov linalg.eig linalg.eigvals linalg.lstsq
""".split())  # fmt: skip


class TorchNumpy(NumpyLayer):
    reshape: Any = staticmethod(torch.reshape)
    transpose: Any = staticmethod(torch.permute)
    flip: Any = staticmethod(torch.flip)
    broadcast_to: Any = staticmethod(torch.Tensor.expand)

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def function(self, name: str) -> Callable[..., Any] | None:
        return _function(name)

    def is_opaque(self, value: Any) -> bool:
        return self._backend.is_traced(value)

    def dtype_of(self, array: Tensor) -> np.dtype[Any]:
        return np.dtype(str(array.dtype).removeprefix("torch."))

    def constant(self, array: NDArray[Any]) -> Tensor:
        kind = ArrayType(array.shape, array.dtype.name, detail="cpu")
        is_uniform = array.size and not any(array.strides)
        return self._backend.cast(array.flat[0] if is_uniform else array, kind)

    def imported(self, value: Any) -> Tensor:
        kind = self._backend.type_of(value)
        if not kind.weak:
            return value.clone()
        return self._backend.cast(value, ArrayType(kind.shape, kind.dtype, detail=kind.detail))

    def exported(self, array: Tensor) -> Tensor:
        return array.clone()

    def astype(self, array: Tensor, dtype: np.dtype[Any]) -> Tensor:
        if array.is_complex() and dtype.kind not in "cb":
            array = array.real
        return array.to(getattr(torch, dtype.name))

    def gather(self, array: Tensor, positions: Sequence[Tensor]) -> Tensor:
        array, *positions = _on_one_device([array, *positions])
        return array[tuple(positions)]

    def scatter(
        self, array: Tensor, positions: Sequence[Tensor], values: Tensor, combine: str | None = None
    ) -> Tensor:
        if combine not in (None, "add"):
            raise NotImplementedError(combine)
        array, values, *positions = _on_one_device([array, values, *positions])
        return array.contiguous().index_put(tuple(positions), values, accumulate=combine == "add")


def _on_one_device(values: Sequence[Any]) -> list[Any]:
    """NumPy's constants are on the CPU, and follow the tensors that they meet."""
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    device = next((tensor.device for tensor in tensors if tensor.device.type != "cpu"), None)
    if device is None:
        return list(values)
    return [value.to(device) if isinstance(value, torch.Tensor) else value for value in values]


def _tensors(result: Any) -> Any:
    if isinstance(result, _LAYER.ndarray):
        return result.tensor
    if isinstance(result, tuple | list):
        return tuple(map(_tensors, result))
    return result


def _with_every_digit(value: Any) -> Any:
    """TensorFloat-32 can be turned off only for the whole process. The runtime narrows again."""
    if not isinstance(value, torch.Tensor) or not value.is_cuda or value.dtype != torch.float32:
        return value
    return value.double() if torch.backends.cuda.matmul.allow_tf32 else value


@functools.cache
def _function(name: str) -> Callable[..., Any] | None:
    try:
        function = _ADAPTED.get(name) or operator.attrgetter(name)(torch._numpy)
    except AttributeError:
        return None

    def call(*args: Any, **kwargs: Any) -> Any:
        given = [_on_one_device(arg) if type(arg) is list else arg for arg in args]
        given = _on_one_device(given)
        if is_product(name):
            given = [_with_every_digit(value) for value in given]
        return _tensors(function(*given, **kwargs))

    return None if name in _UNUSABLE else call
