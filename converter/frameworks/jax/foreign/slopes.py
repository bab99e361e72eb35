"""The derivatives of the functions of `scipy.special` whose values come from the host."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special
from numpy.typing import NDArray

from converter.backends.foreign import Routine
from converter.backends.values import Values
from converter.errors import Location
from converter.frameworks.jax.foreign import calls, derivatives
from converter.frameworks.jax.special import FUNCTIONS, digamma, exprel, log_ndtr, trigamma

#: Takes a function's value and then its arguments.
Slope = Callable[..., Any]
_PREFIX = "scipy.special."
#: JAX's are slower than SciPy's, up to 450 times, or fail at some points. They serve only where
#: the host cannot.
_SLOW = frozenset("betainc exp1 expi expn gamma gammainc gammaincc poch psi spence".split())
#: JAX's lose many digits for ordinary arguments.
_ROUGH = frozenset("hyp1f1 hyp2f1 owens_t".split())


def is_better_on_host(name: str) -> bool:
    return name.removeprefix(_PREFIX) in _SLOW | _ROUGH


def slopes_of(name: str) -> tuple[Slope | None, ...]:
    return _SLOPES.get(name.removeprefix(_PREFIX), ()) if name.startswith(_PREFIX) else ()


def call(routine: Routine, inputs: Values) -> Values:
    """Of any ufunc, on inputs of one shape."""
    short = routine.name.removeprefix(_PREFIX)
    is_real = all(dtype.kind == "f" for _, dtype in routine.types)
    if not (is_real and slopes_of(routine.name)):
        values = calls.call(routine, inputs)
        return [derivatives.without_gradient(value, inputs, routine) for value in values]
    if short in _SLOW:
        routine = dataclasses.replace(
            routine, portable=FUNCTIONS.get(short) or getattr(special, short)
        )

    def rule(value: Any, inputs: Values, tangents: Values) -> Any:
        def change(slope: Slope | None, x: Any, tangent: Any) -> Any:
            if slope is not None:
                return slope(value, *inputs) * tangent
            lacking = functools.partial(derivatives.without_gradient, value, routine=routine)
            return jax.jvp(lacking, ([x],), ([tangent],))[1]

        parts = zip(_SLOPES[short], inputs, tangents, strict=True)
        return sum(change(*part) for part in parts if part[2] is not None)

    return [derivatives.with_rule(calls.call(routine, inputs)[0], inputs, rule)]


def _scipys(name: str) -> Any:
    return getattr(importlib.import_module("scipy.special"), name)


def _routine(name: str, run: Callable[..., Any], like: Any, ufunc: Any = None) -> Routine:
    def quietly(*arrays: Any) -> list[Any]:
        with np.errstate(all="ignore"):
            return [run(*arrays)]

    return Routine(_PREFIX + name, Location.current(), quietly, [(like.shape, like.dtype)], ufunc)


def _of(name: str, *inputs: Any) -> Any:
    """Another of the functions, with its own slopes, so that higher derivatives are right too."""
    arrays = [x.astype(inputs[-1].dtype) for x in jnp.broadcast_arrays(*inputs)]
    return call(_routine(name, _scipys(name), arrays[-1], _scipys(name)), arrays)[0]


def _gamma_by_shape(_: Any, a: Any, x: Any) -> Any:
    """JAX has no second derivative, and its error would name its own operation."""
    slope = lax.igamma_grad_a(*lax.stop_gradient((a, x)))
    routine = _routine("gammainc's derivative", _scipys("gammainc"), slope)
    return derivatives.without_gradient(jnp.where(x == np.inf, 0, slope), [a, x], routine)


def _by_differences(name: str, at: int, tails: Callable[..., tuple[Any, Any]]) -> Slope:
    """Of a share by a shape parameter, which has no closed form. It has about ten digits.

    `tails` gives the share and the rest. The logarithm of the smaller is smooth and has all its
    digits, so that is what a central difference of order 6 is taken of.
    """

    def on_host(*given: NDArray[Any]) -> Any:
        inputs = [np.asarray(x, float) for x in given]
        (share, rest), shape = tails(*inputs), inputs[at]
        step, total = 0.01 * np.minimum(shape, np.sqrt(shape)), 0.0
        for steps, weight in (1, 45), (-1, -45), (2, -9), (-2, 9), (3, 1), (-3, -1):
            moved = tails(*inputs[:at], shape + steps * step, *inputs[at + 1 :])
            total += weight * np.log(np.where(share < rest, *moved))
        slope = np.where(share < rest, share, -rest) * total / (60 * step)
        return np.where((np.minimum(share, rest) < 1e-290) | (shape == np.inf), 0, slope)

    def slope(value: Any, *inputs: Any) -> Any:
        return call(_routine(f"{name}'s derivative", on_host, value), inputs)[0]

    return slope


def _negated(slopes: tuple[Slope, ...]) -> tuple[Slope, ...]:
    return tuple(functools.partial(lambda slope, *x: -slope(*x), slope) for slope in slopes)


def _inverted(slopes: tuple[Slope, ...]) -> tuple[Slope, ...]:
    """Those of the inverse in the last argument, by the inverse-function rule."""

    def slope(at: int, point: Any, *inputs: Any) -> Any:
        forward = inputs[-1], *inputs[:-1], point
        if at == len(slopes) - 1:
            return 1 / slopes[-1](*forward)
        is_at_end = (inputs[-1] == 0) | (inputs[-1] == 1)  # No shape moves the support.
        return jnp.where(is_at_end, 0, -slopes[at](*forward) / slopes[-1](*forward))

    return tuple(functools.partial(slope, at) for at in range(len(slopes)))


def _gamma_density(_: Any, a: Any, x: Any) -> Any:
    return jnp.exp(special.xlogy(a - 1, x) - x - lax.lgamma(a))


def _beta_density(_: Any, a: Any, b: Any, x: Any) -> Any:
    return jnp.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - _of("betaln", a, b))


def _t_density(_: Any, df: Any, t: Any) -> Any:
    df = jnp.minimum(df, 1e30)
    return jnp.exp(-(df + 1) / 2 * jnp.log1p(t * t / df) - _of("betaln", 0.5, df / 2)) / df**0.5


def _beta_tails(*inputs: Any) -> tuple[Any, Any]:
    return _scipys("betainc")(*inputs), _scipys("betaincc")(*inputs)


def _t_tails(df: Any, t: Any) -> tuple[Any, Any]:
    return _scipys("stdtr")(df, t), _scipys("stdtr")(df, -t)


def _bessel(name: str, before: float, after: float, own: Any = None) -> tuple[Slope | None, ...]:
    """From the neighbouring orders. `own` is the slope of the logarithm of a scaling."""

    def slope(value: Any, v: Any, x: Any) -> Any:
        unscaled = (before * _of(name, v - 1, x) + after * _of(name, v + 1, x)) / 2
        return unscaled if own is None else unscaled + own(x) * value

    return None, slope


def _by_divisor(value: Any, n: Any, k: Any) -> Any:
    """The slope of `binom` through its divisor `k!` alone. At a pole of that, `binom` is zero."""
    is_pole = (k < 0) & (k == jnp.floor(k))
    top, other, pole = (jnp.where(is_pole, x + 1, 0.5) for x in (n, n - k, k))
    size = jnp.exp(lax.lgamma(top) - lax.lgamma(other) + lax.lgamma(1 - pole))
    sign = jnp.where(size == 0, 0, special.gammasgn(top) * special.gammasgn(other))
    factor = jnp.cos(np.pi * pole) - jnp.sin(np.pi * pole) * digamma(1 - pole) / np.pi
    return jnp.where(is_pole, sign * size * factor, -value * digamma(jnp.where(is_pole, 1, k + 1)))


def _rgamma_slope(_: Any, x: Any) -> Any:
    """On the left by reflection, which has no poles."""
    right, angle = jnp.where(x > 0, x, 1 - x), np.pi * x
    psi, gamma = lax.digamma(right), jnp.exp(lax.lgamma(right))
    return jnp.where(x > 0, -psi / gamma, gamma * (jnp.cos(angle) - jnp.sin(angle) * psi / np.pi))


_GAMMA = _gamma_by_shape, _gamma_density
_BETA = (*(_by_differences("betainc", at, _beta_tails) for at in (0, 1)), _beta_density)
_T = _by_differences("stdtr", 0, _t_tails), _t_density
_CHI2 = tuple(functools.partial(lambda f, y, v, x: f(y, v / 2, x / 2) / 2, f) for f in _GAMMA)
#: For each argument. None is for one by which it has no gradient.
_SLOPES: dict[str, tuple[Slope | None, ...]] = {
    "gammainc": _GAMMA,
    "gammaincc": _negated(_GAMMA),
    "gammaincinv": _inverted(_GAMMA),
    "gammainccinv": _inverted(_negated(_GAMMA)),
    "betainc": _BETA,
    "betaincc": _negated(_BETA),
    "betaincinv": _inverted(_BETA),
    "betainccinv": _inverted(_negated(_BETA)),
    "stdtr": _T,
    "stdtrit": _inverted(_T),
    "chdtr": _CHI2,
    "chdtrc": _negated(_CHI2),
    "chdtri": _inverted(_negated(_CHI2)),
    "ndtri_exp": (lambda x, _: jnp.exp(log_ndtr(x) + x * x / 2) * (2 * np.pi) ** 0.5,),
    "owens_t": (
        lambda _, h, a: -jnp.exp(-h * h / 2) * lax.erf(a * h * 0.5**0.5) / (8 * np.pi) ** 0.5,
        lambda _, h, a: jnp.exp(-h * h * (1 + a * a) / 2) / (2 * np.pi * (1 + a * a)),
    ),
    "erfi": (lambda _, x: 2 / np.pi**0.5 * jnp.exp(x * x),),
    "gamma": (lambda y, x: y * digamma(x),),
    "poch": (
        lambda y, a, m: y * (digamma(a + m) - digamma(a)),
        lambda y, a, m: y * digamma(a + m),
    ),
    "psi": (lambda _, x: trigamma(x),),
    "spence": (lambda _, x: -1 / exprel(jnp.log(x)),),
    "rgamma": (_rgamma_slope,),
    "betaln": (
        lambda _, a, b: digamma(a) - digamma(a + b),
        lambda _, a, b: digamma(b) - digamma(a + b),
    ),
    "binom": (
        lambda y, n, k: y * digamma(n + 1) + _by_divisor(y, n, n - k),
        lambda y, n, k: _by_divisor(y, n, k) - _by_divisor(y, n, n - k),
    ),
    "exp1": (lambda _, x: -jnp.exp(-x) / x,),
    "expi": (lambda _, x: jnp.exp(x) / x,),
    "expn": (
        None,
        lambda _, n, x: (
            -jnp.where(
                n == 0, jnp.exp(-x) * (1 + x) / (x * x), _of("expn", jnp.maximum(n - 1, 0), x)
            )
        ),
    ),
    "hyp1f1": (
        None,
        None,
        lambda _, a, b, x: a / b * _of("hyp1f1", a + 1, b + 1, x),
    ),
    "hyp2f1": (
        *[None] * 3,
        lambda _, a, b, c, x: a * b / c * _of("hyp2f1", a + 1, b + 1, c + 1, x),
    ),
    "ellipk": (lambda _, m: np.pi / 8 * _of("hyp2f1", 1.5, 1.5, 2.0, m),),
    "ellipe": (lambda _, m: -np.pi / 8 * _of("hyp2f1", 0.5, 1.5, 2.0, m),),
    "jv": _bessel("jv", 1, -1),
    "yv": _bessel("yv", 1, -1),
    "iv": _bessel("iv", 1, 1),
    "kv": _bessel("kv", -1, -1),
    "ive": _bessel("ive", 1, 1, lambda x: -jnp.sign(x)),
    "kve": _bessel("kve", -1, -1, jnp.ones_like),
    "j0": (lambda _, x: -_of("j1", x),),
    "y0": (lambda _, x: -_of("y1", x),),
    "k0": (lambda _, x: -_of("k1", x),),
    "j1": (lambda _, x: (_of("j0", x) - _of("jv", 2.0, x)) / 2,),
    "y1": (lambda y, x: _of("y0", x) - y / x,),
    "k1": (lambda y, x: -_of("k0", x) - y / x,),
    "k0e": (lambda y, x: y - _of("k1e", x),),
    "k1e": (lambda y, x: y - _of("k0e", x) - y / x,),
}
