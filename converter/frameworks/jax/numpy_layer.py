"""NumPy's and SciPy's functions on JAX."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

from converter.backends.numpy_layer import NumpyLayer, Tensor, is_product
from converter.errors import Location
from converter.frameworks.jax import printing, routines, special, subroutines, threads, whole_calls
from converter.frameworks.jax.foreign.layer import JaxForeign
from converter.frameworks.jax.optimising.sorting import search
from converter.sizes import dims
from converter.sizes.dims import Dim

_MODULES = {
    "": "jax.numpy",
    "linalg": "jax.numpy.linalg",
    "fft": "jax.numpy.fft",
    "scipy.special": "jax.scipy.special",
    "scipy.linalg": "jax.scipy.linalg",
}
#: Loop kernels are made of these, and `lax` traces them several times faster than `jax.numpy`.
_PRIMITIVES: dict[str, Callable[..., Any]] = {
    "add": lax.add,
    "subtract": lax.sub,
    "multiply": lax.mul,
    "divide": lax.div,
    "equal": lax.eq,
    "not_equal": lax.ne,
    "less": lax.lt,
    "less_equal": lax.le,
    "greater": lax.gt,
    "greater_equal": lax.ge,
}
#: By the start of `assume_a`: how many diagonals `solve` reads below the main one, and above.
_BANDS = {"dia": (0, 0), "tri": (1, 1), "upp": (0, None), "low": (None, 0)}
_UPDATES = {None: "set", "add": "add", "multiply": "multiply", "minimum": "min", "maximum": "max"}


def _through_lax(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    primitive, general = _PRIMITIVES[name], getattr(jnp, name)

    def apply(first: Tensor, second: Tensor) -> Tensor:
        is_simple = first.dtype == second.dtype and first.dtype.kind in "iuf"
        if is_simple and (first.shape == second.shape or not first.shape or not second.shape):
            return primitive(first, second)
        return general(first, second)

    return apply


def _mirrored(a: Tensor, lower: bool, conjugates: bool = True) -> Tensor:
    """LAPACK reads one triangle, but JAX's derivatives read both."""
    rows, columns = (lax.broadcasted_iota(np.int32, a.shape, a.ndim - back) for back in (2, 1))
    is_read = rows >= columns if lower else rows <= columns
    return jnp.where(is_read, a, a.conj().mT if conjugates else a.mT)


def _cholesky(a: Tensor, upper: bool = False) -> Tensor:
    if upper:
        return _cholesky(a.conj().mT).conj().mT
    return lax.linalg.cholesky(_mirrored(a, True), symmetrize_input=False)


def _scipy_solve(a: Tensor, b: Tensor, lower: bool = False, assume_a: str | None = None) -> Tensor:
    kind = (assume_a or "gen")[:3]
    if kind in ("sym", "her", "pos"):
        a = _mirrored(a, lower, kind != "sym")
    elif band := _BANDS.get(kind):
        a = a if band[0] is None else jnp.triu(a, -band[0])
        a = a if band[1] is None else jnp.tril(a, band[1])
    return _own("scipy.linalg.solve")(a, b, assume_a="pos" if kind == "pos" else "gen")


def _eigh(a: Tensor, UPLO: str = "L") -> Any:
    return jnp.linalg.eigh(_mirrored(a, UPLO.upper() == "L"), UPLO, symmetrize_input=False)


def _lstsq(a: Tensor, b: Tensor, rcond: Any = None) -> Any:
    solution, residuals, *rest = jnp.linalg.lstsq(a, b, rcond)
    return solution, residuals.reshape(-1)[: None if a.shape[0] > a.shape[1] else 0], *rest


def _scipy_eigh(a: Tensor, lower: bool = True, eigvals_only: bool = False) -> Any:
    values, vectors = _eigh(a, "L" if lower else "U")
    return values if eigvals_only else (values, vectors)


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    """JAX uses only the low six bits of an integer exponent."""
    is_small = not isinstance(exponent, jax.core.Tracer) and np.all(exponent < 64)
    if is_small or jnp.result_type(base, exponent).kind not in "iu":
        return jnp.power(base, exponent)

    def step(state: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        result, square, bits = state
        result = jnp.where(bits & 1, result * square, result)
        return result, square * square, lax.shift_right_logical(bits, jnp.ones_like(bits))

    ones = jnp.ones(jnp.broadcast_shapes(base.shape, exponent.shape), base.dtype)
    return lax.while_loop(lambda state: jnp.any(state[2] != 0), step, (ones, base, exponent))[0]


@jax.jit
def _det(a: Tensor) -> Tensor:
    """JAX's formula for 3 by 3 cancels. One step of elimination avoids that, and fits a kernel."""
    by_formula = jnp.linalg.det(a)
    if a.shape[-1] > 3:
        is_singular = by_formula == 0
        zero = lax.cond(is_singular.any(), _zero_det, lambda _: jnp.zeros_like(by_formula), a)
        return jnp.where(is_singular, zero, by_formula)
    if a.shape[-2:] != (3, 3):
        return by_formula
    top, middle, bottom = (a[..., row, :] for row in range(3))

    def larger_first(one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
        is_swapped = abs(other[..., :1]) > abs(one[..., :1])
        return jnp.where(is_swapped, other, one), jnp.where(is_swapped, -one, other)

    top, middle = larger_first(top, middle)
    top, bottom = larger_first(top, bottom)
    pivot = jnp.where(top[..., :1] == 0, 1, top[..., :1])
    middle, bottom = (row - row[..., :1] / pivot * top for row in (middle, bottom))
    minor = middle[..., 1] * bottom[..., 2] - middle[..., 2] * bottom[..., 1]
    return jnp.where(top[..., 0] == 0, by_formula, top[..., 0] * minor)


def _zero_det(a: Tensor) -> Tensor:
    """Zero, with the determinant's derivative, which JAX loses at most singular matrices.

    A determinant is linear along a step of rank one, so it is the mean of two regular ones. The
    step has the scale of each row and column, or it would round the small ones away.
    """
    at = jnp.arange(1, a.shape[-1] + 1, dtype=a.real.dtype)
    sizes = lax.stop_gradient(abs(a))
    rows = _largest(sizes, -1)
    step = rows * _largest(sizes / rows, -2) * jnp.outer(jnp.sin(at * at), jnp.cos(at * at))
    mean = jnp.linalg.det(jnp.stack([a + step, a - step])).mean(0)
    return jnp.where(jnp.isfinite(mean), mean - lax.stop_gradient(mean), 0)


def _largest(sizes: Tensor, axis: int) -> Tensor:
    """Of each row or column. One of zeros gets the least of the others, or 1."""
    largest = sizes.max(axis, keepdims=True)
    least = jnp.where(largest > 0, largest, jnp.inf).min((-2, -1), keepdims=True)
    return jnp.where(largest > 0, largest, jnp.where(least < jnp.inf, least, 1))


@jax.jit
def _interp(
    x: Tensor, xp: Tensor, fp: Tensor, left: Any = None, right: Any = None, period: Any = None
) -> Tensor:
    """An infinite height reaches no further than in NumPy."""
    if period is not None:
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = jnp.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp = jnp.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = jnp.concatenate([fp[-1:], fp, fp[:1]])
    after = jnp.clip(search(xp, x, "right"), 1, xp.shape[0] - 1)
    x0, x1, y0, y1 = xp[after - 1], xp[after], fp[after - 1], fp[after]
    slope = (y1 - y0) / jnp.where(x0 == x1, 1, x1 - x0)
    y = slope * (x - x0) + y0
    from_right = jnp.where(y0 == y1, y0, slope * (x - x1) + y1)
    exact = jnp.where(x == x0, y0, jnp.where(x == x1, y1, from_right))
    y = jnp.where(jnp.isnan(y) & (x == x), exact, y)
    y = jnp.where((x0 == x1) & ~(x < x1), y1, y)
    y = jnp.where(x < xp[0], fp[0] if left is None else left, y)
    return jnp.where(x > xp[-1], fp[-1] if right is None else right, y)


@jax.jit
def _remainder(x: Tensor, y: Tensor) -> Tensor:
    """A zero has the divisor's sign too."""
    if x.dtype.kind != "f":
        return jnp.remainder(x, y)
    sign = jnp.where(y < 0, -1, 1).astype(y.dtype)
    rest = jnp.fmod(x, y) * sign
    return (rest + jnp.where(rest < 0, y * sign, 0)) * sign


@jax.jit
def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """A zero has the sign of the quotient."""
    result = jnp.floor_divide(x, y)
    return jnp.where(result == 0, x * 0 * jnp.sign(y), result) if x.dtype.kind == "f" else result


def _sign(x: Tensor) -> Tensor:
    return jnp.where(x == 0, 0, jnp.sign(x)) if x.dtype.kind == "f" else jnp.sign(x)


def _digitize(x: Tensor, bins: Tensor, right: bool = False) -> Tensor:
    """A NaN is the largest of the bins."""
    side, (first, last) = "left" if right else "right", (bins[:1], bins[-1:])
    is_falling = jnp.any((last < first) | (first != first) & (last == last))
    found = search(jnp.where(is_falling, bins[::-1], bins), x, side)
    return jnp.where(is_falling, bins.shape[0] - found, found)


def _keeping_nan(name: str) -> Callable[..., Tensor]:
    """For the extremes of complex numbers."""

    def of_two(x: Tensor, y: Tensor) -> Tensor:
        found = _own(name)(x, y)
        return jnp.where(x != x, x, jnp.where(y != y, y, found)) if x.dtype.kind == "c" else found

    def of_many(a: Tensor, **options: Any) -> Tensor:
        found = _own(name)(a, **options)
        options.pop("initial", None)
        return (
            jnp.where(jnp.any(a != a, **options), np.nan, found) if a.dtype.kind == "c" else found
        )

    return of_two if name.endswith("imum") else of_many


def _betaln(a: Tensor, b: Tensor) -> Tensor:
    """JAX's series has six digits at 8, where it begins. Further out, these terms would cancel."""
    by_series, size = _own("scipy.special.betaln")(a, b), jnp.maximum(a, b)
    if by_series.dtype != np.float64:
        return by_series
    by_terms = lax.lgamma(a) + lax.lgamma(b) - lax.lgamma(a + b)
    return jnp.where((size >= 8) & (size < 2000), by_terms, by_series)


def _beta(a: Tensor, b: Tensor) -> Tensor:
    rough = _own("scipy.special.beta")(a, b)
    return jnp.where(jnp.isfinite(rough), jnp.sign(rough) * jnp.exp(_betaln(a, b)), rough)


def _wofz(z: Tensor) -> Tensor:
    return jnp.where(jnp.isinf(z) & (z == z) & (z.imag > -np.inf), 0, _own("scipy.special.wofz")(z))


#: Where JAX's function reads other parts of its input than NumPy's, or has other parameters.
_ADAPTED: dict[str, Callable[..., Any]] = {
    **{name: _through_lax(name) for name in _PRIMITIVES},
    **{name: function for name in routines.ELEMENTWISE if (function := routines.function(name))},
    **{name: _keeping_nan(name) for name in "amax amin max maximum min minimum ptp".split()},
    "linalg.cholesky": _cholesky,
    "linalg.det": _det,
    "linalg.eigh": _eigh,
    "linalg.eigvalsh": lambda a, UPLO="L": _eigh(a, UPLO)[0],
    "linalg.lstsq": _lstsq,
    "linalg.pinv": lambda a, rcond=1e-15, rtol=None, hermitian=False: jnp.linalg.pinv(
        a, rcond if rtol is None else rtol, hermitian
    ),
    "scipy.linalg.cho_factor": lambda a, lower=False: (_cholesky(a, not lower), lower),
    "scipy.linalg.cholesky": lambda a, lower=False: _cholesky(a, not lower),
    "scipy.linalg.det": _det,
    "scipy.linalg.eigh": _scipy_eigh,
    "scipy.linalg.polar": lambda a, side="right": _own("scipy.linalg.polar")(a, side, method="svd"),
    "scipy.linalg.solve": _scipy_solve,
    **{f"scipy.special.{name}": function for name, function in special.FUNCTIONS.items()},
    "scipy.special.beta": _beta,
    "scipy.special.betaln": _betaln,
    "scipy.special.wofz": _wofz,
    "digitize": _digitize,
    "floor_divide": _floor_divide,
    "interp": _interp,
    "power": _power,
    "remainder": _remainder,
    "searchsorted": search,
    "sign": _sign,
    "complex": lax.complex,
    "view": lambda array, dtype: jnp.asarray(array).view(dtype),
}


class JaxNumpy(NumpyLayer):
    delegated = frozenset("""
        all amax amin any argmax argmin around clip cumprod cumsum imag max mean min moveaxis prod
        real repeat reshape round squeeze std sum swapaxes transpose var
    """.split())  # fmt: skip

    has_subroutines, foreign = True, JaxForeign()

    def has_kernels(self) -> bool:
        return threads.runs_on_cpu()

    def function(self, name: str) -> Callable[..., Any] | None:
        return _function(name)

    def traced_apart(self, function: Callable[..., Any], types: Sequence[tuple[Any, Any]]) -> Any:
        return subroutines.traced(whole_calls.as_they_are()(function), types)

    def run_apart(
        self, program: Any, inputs: Sequence[Tensor], reason: str, where: Location | None
    ) -> Sequence[Tensor]:
        return subroutines.Subroutine(reason, where).bind(program, inputs)

    def hand_over(self, take: Callable[[NDArray[Any]], None], array: Tensor) -> None:
        printing.hand_over(take, array)

    def known(self, array: Tensor) -> NDArray[Any] | None:
        array = array.to_concrete_value() if isinstance(array, jax.core.Tracer) else array
        return None if array is None else np.asarray(array)

    def is_opaque(self, value: Any) -> bool:
        return not isinstance(value, jax.Array) or isinstance(value, jax.core.Tracer)

    def stored(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        narrowed: np.dtype[Any] = jax.dtypes.canonicalize_dtype(dtype)
        return narrowed

    def dtype_of(self, array: Tensor) -> np.dtype[Any]:
        dtype: np.dtype[Any] = array.dtype
        return dtype

    def constant(self, array: NDArray[Any]) -> Tensor:
        if array.size > 1 and not any(array.strides):
            return lax.full(array.shape, array.flat[0], array.dtype)
        return array if array.ndim else array[()]

    def imported(self, value: Any) -> Tensor:
        array = value if isinstance(value, jax.Array) else jnp.asarray(value)
        return lax.convert_element_type(array, array.dtype) if array.weak_type else array

    def exported(self, array: Tensor) -> Tensor:
        return array if isinstance(array, jax.Array) else jnp.asarray(array)

    def astype(self, array: Tensor, dtype: np.dtype[Any]) -> Tensor:
        if dtype.kind == "b":
            return jnp.not_equal(array, 0)
        if array.dtype.kind == "c" and dtype.kind != "c":
            array = lax.real(array)
        if array.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
            array = lax.convert_element_type(array, np.int32)  # NumPy wraps where XLA saturates.
        return lax.convert_element_type(array, dtype)

    def reshape(self, array: Tensor, shape: Sequence[int]) -> Tensor:
        return lax.reshape(array, shape)

    def transpose(self, array: Tensor, axes: Sequence[int]) -> Tensor:
        return lax.transpose(array, axes)

    def flip(self, array: Tensor, axes: Sequence[int]) -> Tensor:
        return lax.rev(array, axes)

    def broadcast_to(self, array: Tensor, shape: Sequence[int]) -> Tensor:
        return jnp.broadcast_to(array, shape)

    def gather(self, array: Tensor, positions: Sequence[Tensor]) -> Tensor:
        return jnp.asarray(array).at[tuple(positions)].get(mode="clip")

    def scatter(
        self, array: Tensor, positions: Sequence[Tensor], values: Tensor, combine: str | None = None
    ) -> Tensor:
        if combine not in _UPDATES:
            raise NotImplementedError(combine)
        return getattr(jnp.asarray(array).at[tuple(positions)], _UPDATES[combine])(values)

    def read_block(
        self, array: Tensor, starts: Sequence[Any], sizes: Sequence[int], steps: Sequence[int]
    ) -> Tensor:
        spans = [(size - 1) * step + 1 for size, step in zip(sizes, steps, strict=True)]
        strides = steps if spans != list(sizes) else None
        if all(map(dims.is_whole, starts)):
            stops = [start + span for start, span in zip(starts, spans, strict=True)]
            return lax.slice(array, starts, stops, strides)
        block = lax.dynamic_slice(array, _alike(starts), spans, allow_negative_indices=False)
        return block if strides is None else lax.slice(block, [0] * len(spans), spans, strides)

    def write_block(
        self, array: Tensor, starts: Sequence[Any], steps: Sequence[int], block: Tensor
    ) -> Tensor:
        if any(step != 1 for step in steps):
            spans = [(size - 1) * step + 1 for size, step in zip(block.shape, steps, strict=True)]
            around = jnp.asarray(self.read_block(array, starts, spans, [1] * len(spans)))
            block = around.at[tuple(slice(None, None, step) for step in steps)].set(block)
        return lax.dynamic_update_slice(array, block, _alike(starts), allow_negative_indices=False)

    def isolated(self, array: Tensor) -> Tensor:
        # XLA's CPU compiler updates a reshaped array in place even while the new block is being
        # read from it, which gives wrong values for `a[1:] += a[:-1]`.
        return lax.optimization_barrier(array)

    def wrapped(self, index: Tensor, size: Any) -> tuple[Tensor, Tensor]:
        if not dims.is_whole(size):
            return super().wrapped(index, size)
        signed, unsigned = index.dtype.type, np.dtype(f"u{index.dtype.itemsize}").type
        position = lax.select(
            lax.lt(index, signed(0)), lax.add(index, _scalar(size, signed)), index
        )
        return position, lax.ge(
            lax.convert_element_type(position, unsigned), _scalar(size, unsigned)
        )


def _alike(starts: Sequence[Any]) -> list[Any]:
    """`lax` wants one dtype for all the starts."""
    usual = np.dtype(np.int64 if Dim in map(type, starts) else np.int32)
    dtype = next((start.dtype for start in starts if not dims.is_whole(start)), usual)
    return [_scalar(start, dtype.type) if dims.is_whole(start) else start for start in starts]


def _scalar(size: Any, kind: Any) -> Any:
    return kind(size) if type(size) is int else lax.convert_element_type(size, kind)


def _own(name: str) -> Any:
    module, _, attribute = name.rpartition(".")
    return getattr(importlib.import_module(_MODULES[module]), attribute, None)


@functools.cache
def _function(name: str) -> Callable[..., Any] | None:
    found: Callable[..., Any] | None = _ADAPTED.get(name) or _own(name)
    if found is None or not is_product(name):
        return found

    @functools.wraps(found)
    def with_every_digit(*args: Any, **kwargs: Any) -> Any:
        with jax.default_matmul_precision("highest"):
            return found(*args, **kwargs)

    return with_every_digit
