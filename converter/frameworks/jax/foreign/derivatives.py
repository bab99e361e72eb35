"""The derivative of a solver's result comes from the equation that it solves.

Each rule uses the result with that same rule again, so higher derivatives are right too.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend import core
from jax.flatten_util import ravel_pytree
from jax.interpreters import ad, batching

from converter.backends.foreign import Routine, Search, Solver
from converter.backends.values import Values
from converter.errors import StagingError
from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.foreign import calls, jumps
from converter.frameworks.jax.foreign.callbacks import JaxCallback

#: Takes its constants, and then its arguments.
Function = Callable[..., Any]
_NEGLIGIBLE = 1e-100
#: A step of Newton's method moves a root by less than this share.
_NEAR = 0.01
#: It changes the slopes by less than this share.
_STEADY = 0.25


def with_rule(value: Any, inputs: Values, rule: Callable[[Any, Values, Values], Any]) -> Any:
    """`rule` takes the value, the inputs and their tangents, of which None is zero."""

    @jax.custom_jvp
    def same(value: Any, *_: Any) -> Any:
        return value

    def jvp(primals: Values, tangents: Values) -> tuple[Any, Any]:
        value, pairs = same(*primals), zip(primals[1:], tangents[1:], strict=True)
        moves = [None if type(t) is SymbolicZero or not jaxprs.is_float(x) else t for x, t in pairs]
        if all(move is None for move in moves):
            return value, jnp.zeros_like(value)
        return value, rule(value, primals[1:], moves).astype(value.dtype)

    same.defjvp(jvp, symbolic_zeros=True)
    return same(jax.lax.stop_gradient(value), *inputs)


class _Moving:
    """The inputs that have a tangent, as one vector."""

    def __init__(self, inputs: Values, tangents: Values) -> None:
        self._places = [at for at, tangent in enumerate(tangents) if tangent is not None]
        self.tangent = ravel_pytree(self._among(tangents))[0]

    def _among(self, inputs: Values) -> list[Any]:
        return [inputs[at] for at in self._places]

    def _replaced(self, inputs: Values, parts: Values) -> Values:
        moved = dict(zip(self._places, parts, strict=True))
        return [moved.get(at, x) for at, x in enumerate(inputs)]

    def scales(self, inputs: Values) -> Any:
        """The slope by a large input is small, and would be lost in an absolute tolerance."""
        vector = ravel_pytree(self._among(inputs))[0]
        return jax.lax.stop_gradient(jnp.clip(jnp.nan_to_num(jnp.abs(vector)), 1, 1e30))

    def nudged(self, inputs: Values, amount: Any) -> Values:
        vector, parts_of = ravel_pytree(self._among(inputs))
        return self._replaced(inputs, parts_of(jumps.nudge(vector, amount).astype(vector.dtype)))

    def jacobian(self, function: Function, inputs: Values) -> Any:
        """Of `function(inputs)`, with the vector's axis last."""
        vector, parts_of = ravel_pytree(self._among(inputs))

        def of_vector(vector: Any) -> Any:
            return function(self._replaced(inputs, parts_of(vector)))

        shape = jax.eval_shape(function, inputs).shape
        if not vector.size:
            return jnp.zeros((*shape, 0))
        return (jax.jacfwd if vector.size <= 4 * np.prod(shape) else jax.jacrev)(of_vector)(vector)

    def change(self, function: Function, inputs: Values, tangents: Values) -> Any:
        def of_moving(*parts: Any) -> Any:
            return function(self._replaced(inputs, parts))

        return jax.jvp(of_moving, self._among(inputs), self._among(tangents))[1]


def like(value: Any, function: Function, constants: Values, at: Any, least: Search | None) -> Any:
    def rule(value: Any, inputs: Values, tangents: Values) -> Any:
        (has_run, *inputs), tangents, zero = inputs, tangents[1:], 0.0
        if least:  # The point's move adds nothing, and along a flat valley it has none.
            tangents = [*tangents[:-1], None]
            slope = functools.partial(jax.grad(function, 1), inputs[:-1])
            zero = _at_root(slope, inputs[-1], least._replace(has_run=has_run))[1]
        moving = _Moving(inputs, tangents)
        change = moving.change(lambda x: function(x[:-1], x[-1]), inputs, tangents)
        return change.reshape(value.shape) + zero * moving.tangent.sum()

    return with_rule(value, [least.has_run if least else np.True_, *constants, at], rule)


def root(value: Any, residual: Function, constants: Values, search: Search) -> Any:
    count = len(constants)

    def equation(inputs: Values, root: Any) -> Any:
        """The guess is an input too. It moves only a root that is not alone, which is an error."""
        return residual(inputs[:count], root)

    def rule(root: Any, inputs: Values, tangents: Values) -> Any:
        (has_run, *inputs), tangents = inputs, tangents[1:]
        here, at_inputs = search._replace(has_run=has_run), functools.partial(equation, inputs)
        slopes, zero = _at_root(at_inputs, root, here, needs_slope=True)
        inverse = jnp.linalg.inv(slopes)
        if root.size > 1:  # One unknown has no line of roots, though its slope may fade, as x**3's.
            zero += _if_alone(at_inputs, root, slopes, inverse, here, zero)
        # Where the solver has raised, there is no root, and its slopes must not give NaN.
        tangents = [None if move is None else jnp.where(has_run, move, 0) for move in tangents]
        moving = _Moving(inputs, tangents)
        push = moving.change(lambda x: equation(x, root), inputs, tangents)
        change = jnp.where(has_run, inverse @ push.ravel(), 0)
        return zero * moving.tangent.sum() - change.reshape(root.shape)

    guesses = [] if search.guess is None else [search.guess]
    return with_rule(value, [search.has_run, *constants, *guesses], rule)


def _if_alone(
    residual: Function, root: Any, slopes: Any, inverse: Any, search: Search, after: Any
) -> Any:
    """A zero that the program gets only if no line of other roots passes through this one.

    On such a line the slopes are singular. Just beside it they are not, but one step of Newton's
    method then changes their inverse a lot.
    """
    step = jnp.nan_to_num(inverse @ residual(root).ravel(), posinf=0, neginf=0)
    onward = jax.lax.stop_gradient(root - step.reshape(root.shape))
    later = jax.jacfwd(residual)(onward).reshape(slopes.shape)

    def run(has_run: Any, slopes: Any, later: Any, _: Any) -> list[Any]:
        if has_run and np.isfinite(slopes).all() and np.isfinite(later).all():
            if _is_singular(slopes) or _radius(np.linalg.solve(slopes, later - slopes)) > _STEADY:
                raise _not_fixed(search)
        return [np.zeros((), slopes.dtype)]

    routine = Routine(search.name, search.where, run, [((), slopes.dtype)])
    given = search.has_run, slopes, later, after
    return calls.call(routine, list(map(jax.lax.stop_gradient, given)))[0]


def _not_fixed(search: Search) -> RuntimeError:
    return RuntimeError(
        f"`{search.name}` has found a point that its equation does not fix, as on a flat valley, "
        f"so it has no gradient. Remove the free parameter. ({search.where})"
    )


def _is_singular(matrix: Any) -> bool:
    """Whatever the units of its rows and columns."""
    for axis in (0, 1) * 4:
        largest = np.abs(matrix).max(axis, keepdims=True, initial=0)
        matrix = matrix / np.sqrt(np.where(largest > 0, largest, 1))
    return bool(np.linalg.matrix_rank(matrix) < len(matrix))


def _radius(matrix: Any) -> Any:
    return np.abs(np.linalg.eigvals(matrix)).max(initial=0)


def _at_root(
    residual: Function, root: Any, search: Search, needs_slope: bool = False
) -> tuple[Any, Any]:
    """The residual's slopes, and a zero that the program gets only if the equation holds."""
    slopes = jax.jacfwd(residual)(root).reshape(root.size, root.size)
    name, where = search.name, search.where

    def run(has_run: Any, slopes: Any, error: Any, root: Any) -> list[Any]:
        if has_run and np.isfinite(slopes).all() and np.isfinite(error).all():
            step = np.linalg.lstsq(slopes, error)[0]
            is_far = np.abs(step) > _NEAR * np.maximum(np.abs(root), 1)
            rest = np.abs(error - slopes @ step)
            if is_far.any() or (rest > _NEAR * max(np.abs(slopes).max(initial=0), 0.1)).any():
                raise RuntimeError(
                    f"`{name}` has not converged, or has stopped at a kink or a jump, so its "
                    f"equation gives no gradient. Tighten it, or smooth the function. ({where})"
                )
            if needs_slope and slopes.size and not slopes.any():
                raise _not_fixed(search)
        return [np.zeros((), slopes.dtype)]

    given = search.has_run, slopes, residual(root).ravel(), root.ravel()
    routine = Routine(name, where, run, [((), slopes.dtype)])
    return slopes, calls.call(routine, list(map(jax.lax.stop_gradient, given)))[0]


class _Watched(NamedTuple):
    """A function that may jump. It takes a nudge, and a point of this size."""

    callback: JaxCallback
    size: int


def _watched(
    function: Function, constants: Values, moves: Values, given: Values
) -> _Watched | None:
    if not jumps.may_have(function, constants, moves, given):
        return None
    moving, size = _Moving(constants, moves), sum(map(jnp.size, given))

    def nudged(amount: Any, point: Any) -> Values:
        return [function(moving.nudged(constants, amount), *[point[0], point[1:]][: len(given)])]

    dtype = given[0].dtype
    return _Watched(JaxCallback(nudged, [((), dtype), ((size,), dtype)]), size)


def _solved(
    solver: Solver,
    function: Function,
    types: Any,
    constants: Values,
    given: Values,
    shape: Any,
    watched: _Watched | None,
) -> Any:
    """`solver`'s result for a function of arguments of these types."""
    callback = JaxCallback(lambda *x: [function(constants, *x)], types)
    given, solve = [*given, *solver.options], solver.routine.run

    end = len(given) + len(callback.constants)

    def run(*arrays: Any) -> list[Any]:
        compiled, points = callback.bound(arrays[len(given) : end]), list[jumps.Point]()
        if watched is None:
            return [solve(lambda *x: compiled(*x)[0], *arrays[: len(given)])]

        def noting(*x: Any) -> Any:
            points.append(np.hstack(x)[: watched.size])
            return compiled(*x)[0]

        result = solve(noting, *arrays[: len(given)])
        nudged = watched.callback.bound(arrays[end:])
        jumps.require_none(lambda *x: nudged(*x)[0], points, solver.routine)
        return [result]

    routine = dataclasses.replace(solver.routine, run=run, types=[(shape, np.dtype(float))])
    more = watched.callback.constants if watched else []
    return calls.call(routine, [*given, *callback.constants, *more])[0]


def integral(
    value: Any, integrand: Function, constants: Values, limits: Values, solver: Solver
) -> Any:
    end = 2 + len(constants)

    def rule(value: Any, inputs: Values, tangents: Values) -> Any:
        limits, constants, moving = inputs[:2], inputs[2:end], _Moving(inputs[2:], tangents[2:end])
        terms, here = [], solver._replace(options=inputs[end:])
        for sign, limit, move in zip((-1, 1), limits, tangents, strict=False):
            if move is not None:
                height = integrand(constants, jnp.where(jnp.isinf(limit), 0, limit))
                terms.append(jnp.where(jnp.isinf(limit), 0, sign * height) * move)
        if size := moving.tangent.size:
            watched = _watched(integrand, constants, tangents[2:end], limits[:1])

            def slopes(constants: Values, at: Any) -> Any:
                found = moving.jacobian(lambda x: integrand(x, at), constants)
                # Far out in a tail such as `1 / (exp(x) + 1)`, the slope is `inf / inf`.
                is_nothing = jnp.abs(integrand(constants, at))[..., None] < _NEGLIGIBLE
                return jnp.where(is_nothing & ~jnp.isfinite(found), 0, found)

            types, shape = [((), limits[0].dtype)], (*value.shape, size)
            whole = _solved(here, slopes, types, constants, limits, shape, watched)
            terms.append(integral(whole, slopes, constants, limits, here) @ moving.tangent)
        return sum(terms, jnp.zeros_like(value))

    return with_rule(value, [*limits, *constants, *solver.options], rule)


def flow(
    value: Any, slope: Function, constants: Values, start: Any, times: Any, solver: Solver
) -> Any:
    """The sensitivities solve an equation of their own, beside the state."""
    end = 2 + len(constants)

    def rule(rows: Any, inputs: Values, tangents: Values) -> Any:
        (start, times, *constants), (shift, delays, *moves) = inputs[:end], tangents[:end]
        here = solver._replace(options=inputs[end:])
        moving, size, change = _Moving(constants, moves), len(start), jnp.zeros_like(rows)
        watched = _watched(slope, constants, moves, [times[0], start])
        if delays is not None:
            slopes = jax.vmap(functools.partial(slope, constants))(times, rows)
            change = slopes * delays[:, None]
            shift = -change[0] if shift is None else shift - change[0]
        own = 0 if shift is None else size
        first = jnp.eye(size, own + moving.tangent.size, dtype=start.dtype) * bool(own)

        def joint(constants: Values, time: Any, both: Any) -> Any:
            state, columns = both[:size], both[size:].reshape(first.shape)
            pushes = moving.jacobian(lambda x: slope(x, time, state), constants)
            pushes = pushes * moving.scales(constants)
            rates = jax.jacfwd(functools.partial(slope, constants, time))(
                state
            ) @ columns + jnp.pad(pushes, ((0, 0), (own, 0)))
            return jnp.concatenate([slope(constants, time, state), rates.ravel()])

        both = jnp.concatenate([start, first.ravel()])
        types, shape = [((), times.dtype), (both.shape, both.dtype)], (len(times), len(both))
        whole = _solved(here, joint, types, constants, [both, times], shape, watched)
        columns = flow(whole, joint, constants, both, times, here)[:, size:]
        causes = jnp.concatenate(
            [*([shift] if own else []), moving.tangent / moving.scales(constants)]
        )
        return change + columns.reshape(len(times), *first.shape) @ causes

    return with_rule(value, [start, times, *constants, *solver.options], rule)


#: A tangent that does not exist. It is an error only if a result depends on it.
_MISSING = core.Primitive("missing_derivative")


def _refuse(*_: Any, routine: Routine) -> Any:
    raise StagingError(
        f"`{routine.name}` runs on the host, and this result of it has no gradient. Write the "
        "step with functions that are staged, or keep its arguments out of what is "
        "differentiated, as with `jax.lax.stop_gradient`.",
        routine.where,
    )


def _transpose(cotangent: Any, _: Any, routine: Routine) -> Any:
    return [None] if type(cotangent) is ad.Zero else _refuse(routine=routine)


_MISSING.def_impl(lambda tangent, routine: tangent * np.nan)
_MISSING.def_abstract_eval(lambda tangent, routine: tangent)
ad.deflinear2(_MISSING, _transpose)
batching.defvectorized(_MISSING)
versions.lower_each_time(_MISSING, _refuse)


def without_gradient(value: Any, inputs: Values, routine: Routine) -> Any:
    def rule(value: Any, _: Values, tangents: Values) -> Any:
        total = sum(jnp.sum(tangent).real for tangent in tangents if tangent is not None)
        return jnp.broadcast_to(_MISSING.bind(total, routine=routine), value.shape)

    moving = list(filter(jaxprs.has_gradient, inputs))
    return with_rule(value, moving, rule) if moving and jaxprs.is_float(value) else value
