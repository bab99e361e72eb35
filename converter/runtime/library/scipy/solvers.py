"""SciPy's routines that call back. They run on the host, and their equations give derivatives."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from converter.backends.foreign import Callback, Routine, Search, Solver
from converter.errors import Location
from converter.runtime.core import capacity
from converter.runtime.core.context import Runtime
from converter.runtime.library.foreign import callbacks, calls, forms
from converter.runtime.library.foreign.arguments import Arguments, Given, reaches_traced
from converter.runtime.library.foreign.forms import Form
from converter.runtime.library.foreign.results import Ragged
from converter.runtime.library.scipy import equations
from converter.runtime.values.numpy_array.operands import framework_among, operand_of

#: Their work is in C or Fortran, so conversion would get nowhere.
COMPILED = frozenset("""
    bisect brenth brentq curve_fit dblquad fsolve leastsq nquad odeint quad ridder root tplquad
""".split())  # fmt: skip
#: These convert slowly, if at all. That is tried first only if `include` names them.
LONG = frozenset("""
    fmin fmin_bfgs fmin_l_bfgs_b fmin_powell fminbound least_squares linprog lsq_linear minimize
    minimize_scalar newton_krylov nnls quad_vec root_scalar solve_bvp toms748
""".split())  # fmt: skip
#: Whether their coefficients are real is a test on the data, whose outcome is always the same.
DESIGNS = frozenset("bessel butter cheby1 cheby2 ellip iirfilter".split())
_FLOAT = np.dtype(float)
_SCALAR = Form(float, (), _FLOAT)
#: For a derivative, in place of a tolerance that is traced.
_TIGHT = 1e-10


def parameters_of(function: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    bound = (signature := inspect.signature(function)).bind(*args, **kwargs)
    bound.apply_defaults()
    given = dict(bound.arguments)
    for name, parameter in signature.parameters.items():
        given.update(given.pop(name) if parameter.kind is parameter.VAR_KEYWORD else {})
    return given


def has_plain_steps(given: dict[str, Any]) -> bool:
    """For `solve_ivp`, whose Python converts well in this case."""
    is_plain = given["t_eval"] is None and given["events"] is None and not given["dense_output"]
    return is_plain and given["method"] in ("RK23", "RK45", "DOP853")


def call(runtime: Runtime, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return calls.on_each_path(functools.partial(_call, runtime, name, function), args, kwargs)


def _call(runtime: Runtime, name: str, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    rule, adjust = RULES.get(name), _WITH_FLOATS.get(name, lambda result: result)
    if rule is None:
        return calls.made(runtime, name, function, args, kwargs, adjust).result
    given = parameters_of(function, args, kwargs)
    adjust = functools.partial(_with_lengths, given) if rule is _solve_ivp else adjust
    made = calls.made(runtime, name, function, args, kwargs, adjust)
    guess = given.get("x0", given.get("p0"))
    return rule(_Call(runtime, name, function, made, guess), **given)


class _Call:
    def __init__(
        self, runtime: Runtime, name: str, function: Any, made: calls.Made, guess: Any
    ) -> None:
        framework = calls.tracing()
        assert framework is not None and framework.layer.foreign is not None
        self._runtime, self._name, self.function = runtime, name, function
        self.framework, self.foreign = framework, framework.layer.foreign
        self.result, self.bare = made.result, made.bare
        guess = self.floats(guess) if reaches_traced([guess]) else None
        self._search = Search(name, Location.current(), made.has_run, guess)

    def traced(self, equation: Callable[..., Any], *given: Form) -> Callback:
        return callbacks.traced(self._runtime, self.framework, equation, given, self._name).callback

    def floats(self, value: Any) -> Any:
        return operand_of(self.framework, value).lowered(_FLOAT)

    def solver(self, run: Callable[..., Any], options: dict[str, Any]) -> Solver:
        """`run` takes SciPy's routine first. The options may be traced."""
        arguments = Arguments(self._runtime, self.framework, self._name, options)
        build, solve = arguments.build, self.function

        def with_options(*given: Any) -> Any:
            return run(solve, *given[:3], **build(Given(given[3:], ())))

        routine = Routine(self._name, Location.current(), with_options, [])
        return Solver(routine, [each.tensor for each in arguments.inputs])

    def changed(self, value: Any, rule: Callable[[Any], Any]) -> Any:
        form, tensor = forms.lowered(self.framework, value)
        return form.staged(self.framework, rule(tensor))

    def as_root(self, value: Any, equation: Callable[..., Any], is_minimum: bool = False) -> Any:
        callback = self.traced(equation, forms.lowered(self.framework, value)[0])
        return self.changed(
            value, lambda x: self.foreign.root(x, callback, is_minimum, self._search)
        )

    def as_value(
        self, value: Any, equation: Callable[..., Any], at: Any, is_least: bool = False
    ) -> Any:
        form, tensor = forms.lowered(self.framework, at)
        callback = self.traced(equation, form)
        least = self._search if is_least else None
        return self.changed(value, lambda x: self.foreign.like(x, callback, tensor, least))

    def with_first(self, change: Callable[[Any], Any]) -> Any:
        """For a result that may be the first of a tuple."""
        if type(self.result) is tuple:
            return change(self.bare()[0]), *self.result[1:]
        return change(self.bare())

    def flow(self, rows: Any, slope: Any, start: Any, times: Any, solver: Solver) -> Any:
        start = self.floats(start).ravel()
        callback = self.traced(slope, _SCALAR, Form(np.ndarray, start.shape, _FLOAT))
        return self.foreign.flow(rows, callback, start, times, solver)


def _more(args: Any) -> tuple[Any, ...]:
    return () if args is None else args if isinstance(args, tuple) else (args,)


def _tolerances(given: dict[str, Any], *names: str) -> dict[str, Any]:
    chosen = _hints(given, *names)
    return {name: _TIGHT if framework_among([x]) else np.min(x) for name, x in chosen.items()}


def _hints(given: dict[str, Any], *names: str) -> dict[str, Any]:
    """What keeps a solver from stepping over a peak. The derivative has that peak too."""
    return {name: given[name] for name in names if given.get(name) is not None}


def _each_integral(quad: Any, function: Any, a: Any, b: Any, *, epsrel: float, **hints: Any) -> Any:
    """Each item has a scale of its own, so no absolute tolerance serves. They share most points."""
    a, b, cached = float(a), float(b), functools.cache(lambda x: np.array(function(x)))
    seen: list[Any] = []

    def flat(x: float) -> float:
        seen.append(x)
        return 0.0

    quad(flat, a, b, **hints)  # For a point at which the function is defined.
    areas = np.zeros(cached(seen[0] if seen else a).shape)
    options = {"epsabs": 0, "epsrel": max(epsrel, 1e-13), "full_output": True, **hints}
    options["limit"] = 4 * options["limit"]
    for at in np.ndindex(areas.shape) if seen else ():
        areas[at] = quad(lambda x, at: cached(x)[at], a, b, (at,), **options)[0]
    return areas


def _quad(call: _Call, func: Any, a: Any, b: Any, args: Any, **given: Any) -> Any:
    if given["weight"] is not None or given["complex_func"] or not callable(func):
        return call.result
    options = _tolerances(given, "epsrel") | _hints(given, "points", "limit")
    solver = call.solver(_each_integral, options)
    integrand = call.traced(functools.partial(equations.number, func, _more(args), False), _SCALAR)
    limits = call.floats(a), call.floats(b)
    return call.with_first(
        lambda area: call.changed(
            area, lambda x: call.foreign.integral(x, integrand, limits, solver)
        )
    )


def _odeint_rows(odeint: Any, slope: Any, start: Any, times: Any, **options: Any) -> Any:
    options["mxstep"] = max(10 * options["mxstep"], 100_000)
    rows, report = odeint(slope, start, times, tfirst=True, full_output=True, **options)
    # What a failure leaves is not initialised. An error here would not be a check.
    return rows if report["message"].startswith(("Integration succ", "Nothing")) else rows * np.nan


def _odeint(call: _Call, func: Any, y0: Any, t: Any, args: Any, **given: Any) -> Any:
    hints = _hints(given, "tcrit", "h0", "hmax", "mxstep")
    solver = call.solver(_odeint_rows, _tolerances(given, "rtol", "atol") | hints)
    slope = functools.partial(equations.slope, func, _more(args), given["tfirst"])
    return call.with_first(
        lambda rows: call.changed(rows, lambda x: call.flow(x, slope, y0, call.floats(t), solver))
    )


def _with_lengths(given: dict[str, Any], result: Any) -> Any:
    """How many steps and events there are depends on the data, whatever a trial shows."""
    size, dtype, events = len(result.y), np.asarray(result.y).dtype, given["events"]
    if events is not None or given["t_eval"] is None:
        is_listed = given["t_eval"] is not None
        most = len(given["t_eval"]) if is_listed else capacity.given("the solution", is_static=True)
        result.t = Ragged((int(most),), _FLOAT, 0)
        result.y = Ragged((size, int(most)), dtype, 1)
    if events is not None:
        counts = [
            int(getattr(event, "terminal", 0) or capacity.given("the events", is_static=True))
            for event in ([events] if callable(events) else events)
        ]
        result.t_events = [Ragged((count,), _FLOAT, 0) for count in counts]
        result.y_events = [Ragged((count, size), dtype, 0) for count in counts]
    return result


def _solve_ivp(call: _Call, fun: Any, t_span: Any, y0: Any, t_eval: Any, **given: Any) -> Any:
    result, framework = call.result, call.framework
    if t_eval is None or given["events"] is not None or given["vectorized"]:
        return result
    if result.y.dtype.kind == "c":
        return result
    options = _tolerances(given, "rtol", "atol") | _hints(given, "method", "first_step", "max_step")

    def run(solve: Any, slope: Any, start: Any, times: Any, **options: Any) -> Any:
        if "first_step" in options:  # The span ends at the last time that is asked for.
            options["first_step"] = min(options["first_step"], abs(times[-1] - times[0]))
        if times[0] == times[-1]:
            return np.tile(start, (len(times), 1))
        found = solve(slope, times[[0, -1]], start, t_eval=times[1:], **options)
        if not found.success:
            raise RuntimeError(f"The derivative of `solve_ivp` failed: {found.message}")
        return np.vstack([start, found.y.T])

    def columns(y: Any) -> Any:
        rows = framework.call("concatenate", [call.floats(y0)[None], y.T])
        times = framework.call("concatenate", [call.floats(t_span)[:1], call.floats(t_eval)])
        return call.flow(rows, slope, y0, times, call.solver(run, options))[1:].T

    slope = functools.partial(equations.slope, fun, tuple(given["args"] or ()), True)
    result.y = call.changed(call.bare().y, columns)
    result.t = call.changed(result.t, lambda _: call.floats(t_eval))
    return result


def _fsolve(call: _Call, func: Any, args: Any, **_: Any) -> Any:
    residual = functools.partial(equations.vector, func, _more(args), False)
    return call.with_first(lambda x: call.as_root(x, residual))


def _bracketed(call: _Call, f: Any, args: Any, **_: Any) -> Any:
    return _fsolve(call, f, args)


def _root(call: _Call, fun: Any, args: Any, jac: Any, method: Any, **_: Any) -> Any:
    result, residual = (
        call.result,
        functools.partial(equations.vector, fun, _more(args), jac is True),
    )
    if result.x.dtype.kind == "f":
        is_fit = method == "lm"
        equation = functools.partial(equations.squares, residual) if is_fit else residual
        result.x = call.as_root(call.bare().x, equation, is_fit)
        result.fun = call.as_value(call.bare().fun, residual, result.x)
    return result


def _as_floats(result: Any) -> Any:
    if type(result) is tuple:
        return tuple(map(_as_floats, result))
    if isinstance(result, dict) and "root" in result:
        result["root"] = _as_floats(result["root"])
    return result * 1.0 if isinstance(result, int | np.integer) else result


def _with_float(result: Any) -> Any:
    result.x = result.x * np.float64(1)
    return result


def _with_float_curvature(result: Any) -> Any:
    def floats(part: Any) -> Any:
        is_identity = type(part) is np.ndarray and part.ndim == 2 and part.dtype.kind == "i"
        return part * 1.0 if is_identity else part

    if isinstance(result, dict) and "hess_inv" in result:
        result["hess_inv"] = floats(result["hess_inv"])
    return tuple(map(floats, result)) if type(result) is tuple else result


#: A trial of one of these may give ints: an error of 0, an end of the bracket, or the identity
#: matrix with which BFGS starts.
_WITH_FLOATS: dict[str, Callable[[Any], Any]] = {
    **{f"scipy.integrate.{name}": _as_floats for name in ("dblquad", "nquad", "tplquad")},
    **{f"scipy.optimize.{name}": _as_floats for name in ("root_scalar", "toms748")},
    "scipy.optimize.minimize_scalar": _with_float,
    "scipy.optimize.minimize": _with_float_curvature,
    "scipy.optimize.fmin_bfgs": _with_float_curvature,
}


def _minimize(call: _Call, fun: Any, args: Any, **given: Any) -> Any:
    result, is_free = call.result, given["bounds"] is None and not given.get("constraints")
    if is_free:  # At a bound the slope need not be zero.
        height = functools.partial(equations.number, fun, _more(args), given.get("jac") is True)
        result.x = call.as_root(call.bare().x, height, is_minimum=True)
        result.fun = call.as_value(call.bare().fun, height, result.x, is_least=True)
    return result


def _is_plain_fit(given: dict[str, Any]) -> bool:
    bounds = given["bounds"]
    is_free = type(bounds) is tuple and all(type(x) is float and np.isinf(x) for x in bounds)
    return is_free and given.get("loss", "linear") == "linear"


def _curve_fit(call: _Call, f: Any, xdata: Any, ydata: Any, sigma: Any, **given: Any) -> Any:
    if not _is_plain_fit(given) or given["nan_policy"] == "omit" or np.ndim(sigma) > 1:
        return call.result
    misfit = functools.partial(equations.misfit, f, xdata, ydata, sigma)
    return call.with_first(
        lambda x: call.as_root(x, functools.partial(equations.squares, misfit), is_minimum=True)
    )


def _least_squares(call: _Call, fun: Any, args: Any, **given: Any) -> Any:
    result, residual = call.result, functools.partial(equations.vector, fun, tuple(args), False)
    if _is_plain_fit(given) and not given["kwargs"]:
        result.x = call.as_root(call.bare().x, functools.partial(equations.squares, residual), True)
        result.fun = call.as_value(call.bare().fun, residual, result.x)
    return result


RULES: dict[str, Callable[..., Any]] = {
    "scipy.integrate.quad": _quad,
    "scipy.integrate.odeint": _odeint,
    "scipy.integrate.solve_ivp": _solve_ivp,
    "scipy.optimize.fsolve": _fsolve,
    "scipy.optimize.root": _root,
    **{f"scipy.optimize.{name}": _bracketed for name in "bisect brenth brentq ridder".split()},
    "scipy.optimize.minimize": _minimize,
    "scipy.optimize.minimize_scalar": _minimize,
    "scipy.optimize.curve_fit": _curve_fit,
    "scipy.optimize.least_squares": _least_squares,
}
