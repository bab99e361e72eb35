"""Short functions of `scipy.special` that JAX lacks, or gives with fewer digits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

from converter.backends.numpy_layer import Tensor

_LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))


@jax.jit
def log_ndtr(x: Tensor) -> Tensor:
    """JAX's takes the logarithm of a number near 1, and its series for the left tail is short."""
    is_far = x < (-30 if x.dtype == np.float64 else -10)
    near, far = jnp.where(is_far, 0, x), jnp.where(is_far, x, -30)
    tail = 0.5 * lax.erfc(jnp.where(near < 0, -near, near) * 0.5**0.5)
    by_tail = jnp.where(near < 0, jnp.log(jnp.where(near < 0, tail, 1)), jnp.log1p(-tail))
    r = 1 / (far * far)
    series = r * (-1 + r * (3 + r * (-15 + r * (105 + r * (-945 + r * 10395)))))
    by_series = jnp.log1p(series) - jnp.log(-far) - _LOG_ROOT_TWO_PI - 0.5 * far * far
    return jnp.where(is_far, by_series, by_tail)


@jax.jit
def _log_expit(x: Tensor) -> Tensor:
    return jnp.where(x < 0, x, 0) - jnp.log1p(jnp.exp(jnp.where(x < 0, x, -x)))


@jax.jit
def exprel(x: Tensor) -> Tensor:
    """Near zero the quotient's slope would cancel."""
    is_small = abs(x) < 1e-2
    small, other = jnp.where(is_small, x, 0), jnp.where(is_small | (x == np.inf), 1, x)
    series = jnp.ones_like(x)
    for divisor in range(8, 1, -1):
        series = 1 + series * small / divisor
    return jnp.where(is_small, series, jnp.where(x == np.inf, x, jnp.expm1(other) / other))


@jax.jit
def _huber(delta: Tensor, r: Tensor) -> Tensor:
    loss = jnp.where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta))
    return jnp.where(delta < 0, np.inf, loss)


def _boxcox(log: Tensor, power: Tensor) -> Tensor:
    """JAX's treats a power of zero apart, which leaves it no slope there."""
    is_finite = jnp.isfinite(log)
    inner, other = jnp.where(is_finite, log, 0), jnp.where(is_finite | (power == 0), 1, power)
    is_bounded = power * log == -np.inf
    at_ends = jnp.where(is_bounded, -1 / other, jnp.where(power == power, log, power))
    return jnp.where(is_finite, inner * exprel(power * inner), at_ends)


@jax.custom_jvp
def digamma(x: Tensor) -> Tensor:
    return lax.digamma(x)


def trigamma(x: Tensor) -> Tensor:
    """By reflection on the left, where JAX's is wrong beyond the first few poles."""
    is_left = x < 0
    right = lax.polygamma(jnp.ones_like(x), jnp.where(is_left, 1 - x, x))
    poles = (np.pi / jnp.sin(np.pi * jnp.where(is_left, x - jnp.round(x), 0.5))) ** 2
    return jnp.where(is_left, poles - right, right)


digamma.defjvps(lambda tangent, _, x: tangent * trigamma(x))


@jax.custom_jvp
def _gammaln(x: Tensor) -> Tensor:
    return lax.lgamma(x)


_gammaln.defjvps(lambda tangent, _, x: tangent * digamma(x))


@jax.jit
def _zeta(x: Tensor, q: Tensor) -> Tensor:
    """JAX's sums only nine terms before its series, so the negative ones are summed apart."""
    is_left = (q < 0) & (q != jnp.floor(q)) & (x == jnp.floor(x)) & (x > 1)
    left, power = jnp.where(is_left, q, -0.5), jnp.where(is_left, x, 2)
    first = left - jnp.floor(left)
    rest = special.zeta(x, jnp.where(is_left, first, q))

    def with_negatives() -> Tensor:
        terms = special.zeta(power, 1 - first) - special.zeta(power, 1 - left)
        return rest + jnp.where(is_left, jnp.where(power % 2 == 0, terms, -terms), 0)

    total = lax.cond(jnp.any(is_left), with_negatives, lambda: rest)
    total = jnp.where((q <= 0) & (q == jnp.floor(q)), np.inf, jnp.where(q == np.inf, 0, total))
    return jnp.where(x > 1, total, jnp.where(x == 1, np.inf, np.nan))


def _polygamma(n: Tensor, x: Tensor) -> Tensor:
    order = jnp.maximum(n, 1).astype(x.dtype)
    factor = jnp.where(order % 2 == 0, -1, 1) * jnp.exp(lax.lgamma(order + 1))
    higher = factor * _zeta(order + 1, x)
    return jnp.where(n == 0, digamma(x), jnp.where(n > 0, higher, np.nan))


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "boxcox": jax.jit(lambda x, power: _boxcox(jnp.log(x), power)),
    "boxcox1p": jax.jit(lambda x, power: _boxcox(jnp.log1p(x), power)),
    "cbrt": jnp.cbrt,
    "digamma": digamma,
    "erfcinv": lambda y: -special.ndtri(0.5 * y) * 0.5**0.5,
    "exp10": lambda x: jnp.power(10, x),
    "expm1": jnp.expm1,
    "exprel": exprel,
    "gammaln": _gammaln,
    "huber": _huber,
    "log1p": jnp.log1p,
    "log_expit": _log_expit,
    "log_ndtr": log_ndtr,
    "polygamma": _polygamma,
    "psi": digamma,
    "zeta": _zeta,
}
