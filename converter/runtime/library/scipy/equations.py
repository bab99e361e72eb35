"""The equation behind each solver, in the one form that its derivative needs."""

from __future__ import annotations

from typing import Any

import numpy as np

IS_CONVERTED = True


def number(function: Any, args: tuple[Any, ...], has_more: bool, x: Any) -> Any:
    """With `has_more`, the function gives its derivative too."""
    value = function(x, *args)
    return np.asarray(value[0] if has_more else value, float).reshape(())


def vector(function: Any, args: tuple[Any, ...], has_more: bool, x: Any) -> Any:
    value = function(x, *args)
    return np.asarray(value[0] if has_more else value, float).ravel()


def slope(function: Any, args: tuple[Any, ...], is_time_first: bool, t: Any, y: Any) -> Any:
    value = function(t, y, *args) if is_time_first else function(y, t, *args)
    return np.broadcast_to(np.asarray(value, float).ravel(), y.shape)


def squares(residual: Any, x: Any) -> Any:
    return np.sum(residual(x) ** 2)


def misfit(model: Any, xdata: Any, ydata: Any, sigma: Any, parameters: Any) -> Any:
    xdata = np.asarray(xdata, float) if isinstance(xdata, (list, tuple, np.ndarray)) else xdata
    errors = model(xdata, *parameters) - np.asarray(ydata, float)
    return errors if sigma is None else errors / np.asarray(sigma)
