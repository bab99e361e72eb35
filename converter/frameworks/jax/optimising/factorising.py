"""Factorisations of small matrices, written with the primitives that a kernel has.

A call of LAPACK would take a loop around it out of the kernel, and its gradient too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from converter.backends.values import Values
from converter.frameworks.jax.jaxprs import Equation, Function

_LARGEST = 8


def _lu(_: dict[str, Any], a: Any) -> Values:
    order, pivots = jnp.arange(len(a), dtype=np.int32), []
    for k in range(len(a) - 1):
        pivots.append(row := k + lax.argmax(abs(a[k:, k]), 0, np.int32))
        a, order = _swapped(a, k, row), _swapped(order, k, row)
        # As LAPACK scales it, so that the same matrices come out as singular.
        column, pivot = a[k + 1 :, k : k + 1], jnp.where(a[k, k] == 0, 1, a[k, k])
        column = jnp.where(
            abs(pivot) < np.finfo(a.dtype).tiny, column / pivot, column * (1 / pivot)
        )
        rest = a[k + 1 :, k + 1 :] - column * a[k : k + 1, k + 1 :]
        a = lax.dynamic_update_slice(a, lax.concatenate([column, rest], 1), (k + 1, k))
    return [a, jnp.array([*pivots, len(a) - 1], np.int32), order]


def _swapped(array: Any, first: int, second: Any) -> Any:
    rows = array[first], lax.dynamic_index_in_dim(array, second, keepdims=False)
    array = lax.dynamic_update_index_in_dim(array, rows[0], second, 0)
    return lax.dynamic_update_index_in_dim(array, rows[1], first, 0)


def _cholesky(_: dict[str, Any], a: Any) -> Values:
    columns, is_definite = [], np.True_
    for k in range(len(a)):
        is_definite &= ~(a[0, 0] <= 0)  # As OpenBLAS has it, NaN spreads and is no error.
        column = jnp.where(np.arange(len(a)) == 0, root := jnp.sqrt(a[0, 0]), a[:, 0] / root)
        columns.append(jnp.pad(column, (k, 0)))
        a = a[1:, 1:] - jnp.outer(column[1:], column[1:])
    return [jnp.where(is_definite, jnp.stack(columns, 1), np.nan)]


def _triangular_solve(params: dict[str, Any], a: Any, b: Any) -> Values:
    is_turned = params["transpose_a"] == params["left_side"]
    a, b = a.T if is_turned else a, b if params["left_side"] else b.T
    rows: dict[int, Any] = {}
    for i in range(len(a))[:: 1 if params["lower"] != is_turned else -1]:
        rest = functools.reduce(jnp.subtract, (a[i, j] * row for j, row in rows.items()), b[i])
        rows[i] = rest if params["unit_diagonal"] else rest / a[i, i]
    return [jnp.stack([rows[i] for i in range(len(a))], 0 if params["left_side"] else 1)]


_RULES: dict[str, Callable[..., Values]] = {
    "lu": _lu,
    "cholesky": _cholesky,
    "triangular_solve": _triangular_solve,
}


def _for_each(rule: Function, *stacks: Any) -> Values:
    if stacks[0].ndim == 2:
        return rule(*stacks)
    results: Values = lax.map(lambda matrices: _for_each(rule, *matrices), stacks)
    return results


def expansion_of(equation: Equation) -> Function | None:
    if (rule := _RULES.get(equation.primitive.name)) is None:
        return None
    kinds: list[Any] = [variable.aval for variable in equation.invars]
    rows, columns = kinds[0].shape[-2:]
    is_small = type(rows) is type(columns) is int and rows == columns <= _LARGEST
    is_plain = all(x.size and x.dtype in (np.float32, np.float64) for x in kinds)
    if not (is_small and is_plain and kinds[0].ndim == kinds[-1].ndim >= 2):
        return None
    return functools.partial(_for_each, functools.partial(rule, equation.params))
