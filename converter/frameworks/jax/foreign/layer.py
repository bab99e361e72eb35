"""What the runtime asks of JAX for code that runs on the host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax

from converter.backends.foreign import Callback, Foreign, Search, Solver, Type
from converter.backends.values import Values
from converter.frameworks.jax.foreign import calls, derivatives, slopes
from converter.frameworks.jax.foreign.callbacks import JaxCallback


def _single(callback: Callback) -> derivatives.Function:
    assert isinstance(callback, JaxCallback)
    return lambda constants, *inputs: callback.staged(constants, *inputs)[0]


class JaxForeign(Foreign):
    call = staticmethod(calls.call)
    call_ufunc = staticmethod(slopes.call)
    is_better_on_host = staticmethod(slopes.is_better_on_host)
    without_gradient = staticmethod(derivatives.without_gradient)

    def callback(self, function: Callable[..., Values], types: Sequence[Type]) -> Callback:
        return JaxCallback(function, types)

    def like(self, value: Any, function: Callback, at: Any, least: Search | None) -> Any:
        return derivatives.like(value, _single(function), function.constants, at, least)

    def root(self, value: Any, function: Callback, is_minimum: bool, search: Search) -> Any:
        residual = jax.grad(_single(function), 1) if is_minimum else _single(function)
        return derivatives.root(value, residual, function.constants, search)

    def integral(self, value: Any, function: Callback, limits: Values, solver: Solver) -> Any:
        return derivatives.integral(value, _single(function), function.constants, limits, solver)

    def flow(self, value: Any, slope: Callback, start: Any, times: Any, solver: Solver) -> Any:
        return derivatives.flow(value, _single(slope), slope.constants, start, times, solver)
