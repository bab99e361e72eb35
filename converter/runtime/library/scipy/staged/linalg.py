"""The banded and triangular solvers of `scipy.linalg`, as loops that a kernel can hold."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.scipy.definitions import replaces
from converter.runtime.library.scipy.staged import along, known
from converter.runtime.library.scipy.staged.along import require

IS_CONVERTED = True
#: With more rows and several right-hand sides, the framework's blocked solver is faster.
_MOST_ROWS_FOR_MANY = 32


def _operands(matrix: Any, b: Any, check_finite: bool) -> tuple[Any, Any]:
    """Copies, in the type that LAPACK would be given."""
    matrix, b = np.asarray(matrix), np.asarray(b)
    require(matrix.ndim == 2 and b.ndim in (1, 2) and matrix.shape[1] == len(b) and b.size)
    # The solvers differ in what they make of a narrow integer.
    require(all(each.dtype.kind in "fc" or each.dtype.itemsize >= 4 for each in (matrix, b)))
    dtype = np.result_type(matrix.dtype, b.dtype, np.float32)
    require(along.is_inexact(dtype))
    if check_finite:
        along.require_finite(matrix, b)
    return matrix.astype(dtype), b.astype(dtype)


def _delivered(x: Any, b: Any, overwrite_b: bool) -> Any:
    """LAPACK solves in place if it may, and if `b` needs no copy. Some callers count on that."""
    if overwrite_b and isinstance(b, np.ndarray) and b.dtype == x.dtype and b.flags.f_contiguous:
        b[...] = x
        return b
    return np.asfortranarray(x) if x.ndim > 1 else x


def _size(item: Any) -> Any:
    """What LAPACK chooses a pivot by."""
    return abs(item.real) + abs(item.imag) if np.iscomplexobj(item) else abs(item)


def _require_pivot(pivot: Any) -> None:
    if pivot == 0:
        raise np.linalg.LinAlgError("singular matrix")


def _solve_tridiagonal(band: Any, x: Any) -> None:
    """The row that is being eliminated stays in variables."""
    n, zero = len(x), band.dtype.type(0)
    upper = np.empty((n, 3), band.dtype)
    diagonal, beside = band[1, 0], band[0, 1]
    for at in range(n - 1):
        set_loop_options(unroll=False)
        beyond = band[0, min(at + 2, n - 1)] if at + 2 < n else zero
        top, bottom = (diagonal, beside, zero), (band[2, at], band[1, at + 1], beyond)
        first, second = x[at].copy(), x[at + 1].copy()
        if _size(diagonal) < _size(bottom[0]):
            top, bottom, first, second = bottom, top, second, first
        _require_pivot(top[0])
        factor = bottom[0] / top[0]
        diagonal, beside = bottom[1] - factor * top[1], bottom[2] - factor * top[2]
        # Dividing here takes it out of the chain of dependent steps on the way back.
        upper[at, 1], upper[at, 2] = top[1] / top[0], top[2] / top[0]
        x[at], x[at + 1] = first / top[0], second - factor * first
    _require_pivot(diagonal)
    x[n - 1] = x[n - 1] / diagonal
    x[n - 2] = x[n - 2] - upper[n - 2, 1] * x[n - 1]
    for at in range(n - 3, -1, -1):
        set_loop_options(unroll=False)
        x[at] = x[at] - upper[at, 2] * x[at + 2] - upper[at, 1] * x[at + 1]


def _solve_with_pivots(below: int, above: int, band: Any, x: Any) -> None:
    n, reach = len(x), below + above
    # Exchanged rows widen the upper band. Item (i, j) of the matrix is at [j, reach + i - j].
    columns = np.zeros((n, reach + below + 1), band.dtype)
    columns[:, below:] = band.T
    for at in range(n):
        set_loop_options(unroll=False)
        depth, best = min(below, n - 1 - at), 0
        for down in range(1, depth + 1):
            set_loop_options(unroll=False, maximum_iterations=below)
            if _size(columns[at, reach + down]) > _size(columns[at, reach + best]):
                best = down
        pivot = columns[at, reach + best]
        _require_pivot(pivot)
        columns[at, reach + best] = columns[at, reach]
        # In LAPACK's order, so that a pivot cancels to zero where it does there.
        leading, inverse = x[at + best].copy(), 1 / pivot
        x[at + best] = x[at]
        x[at] = leading * inverse
        for down in range(1, depth + 1):
            set_loop_options(unroll=False, maximum_iterations=below)
            columns[at, reach + down] *= inverse
            x[at + down] -= columns[at, reach + down] * leading
        for right in range(1, min(reach, n - 1 - at) + 1):
            set_loop_options(unroll=False, maximum_iterations=reach)
            column, top = columns[at + right], reach - right
            item = column[top + best]
            column[top + best] = column[top]
            column[top] = item * inverse
            for down in range(1, depth + 1):
                set_loop_options(unroll=False, maximum_iterations=below)
                column[top + down] -= columns[at, reach + down] * item
    for at in range(n - 1, 0, -1):
        set_loop_options(unroll=False)
        for up in range(1, min(reach, at) + 1):
            set_loop_options(unroll=False, maximum_iterations=reach)
            x[at - up] -= columns[at, reach - up] * x[at]


@replaces("scipy.linalg.solve_banded")
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    (below, above), (band, x) = known.fixed(*l_and_u), _operands(ab, b, check_finite)
    require(below >= 0 and above >= 0 and len(band) == below + above + 1 and len(x) > 1)
    if below == above == 1:
        _solve_tridiagonal(band, x)
    else:
        _solve_with_pivots(below, above, band, x)
    return _delivered(x, b, overwrite_b)


@replaces("scipy.linalg.solveh_banded")
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    band, x = _operands(ab, b, check_finite)
    n, reach = len(x), known.fixed(len(band))[0] - 1
    require(n > 1 and reach >= 0)
    # The lower half, which becomes L and D of L D L*. Item (i, j) is at [j, i - j].
    columns = np.zeros((n, reach + 1), band.dtype)
    for down in range(min(reach + 1, n)):
        given = band[down, : n - down] if lower else band[reach - down, down:].conj()
        columns[: n - down, down] = given
    for at in range(n):
        set_loop_options(unroll=False)
        pivot, depth = columns[at, 0].real, min(reach, n - 1 - at)
        if pivot <= 0:
            raise np.linalg.LinAlgError(f"{at + 1}th leading minor not positive definite")
        for right in range(1, depth + 1):
            set_loop_options(unroll=False, maximum_iterations=reach)
            factor = columns[at, right] / pivot
            for down in range(depth - right + 1):
                set_loop_options(unroll=False, maximum_iterations=reach)
                columns[at + right, down] -= columns[at, right + down] * np.conj(factor)
            columns[at, right] = factor
            x[at + right] -= factor * x[at]
        x[at] /= pivot
    for at in range(n - 2, -1, -1):
        set_loop_options(unroll=False)
        for down in range(1, min(reach, n - 1 - at) + 1):
            set_loop_options(unroll=False, maximum_iterations=reach)
            x[at] -= np.conj(columns[at, down]) * x[at + down]
    return _delivered(x, b, overwrite_b)


@replaces("scipy.linalg.solve_triangular")
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    require(known.has_kernels(a, b) and known.are_options(trans, lower, unit_diagonal))
    matrix, x = _operands(a, b, check_finite)
    n, trans = len(x), {"N": 0, "T": 1, "C": 2}.get(trans, trans)
    require(len(matrix) == n and trans in (0, 1, 2) and (x.ndim == 1 or n <= _MOST_ROWS_FOR_MANY))
    if not unit_diagonal and (matrix.diagonal() == 0).any():
        place = np.argmax(matrix.diagonal() == 0)
        raise np.linalg.LinAlgError(f"singular matrix: resolution failed at diagonal {place}")
    matrix = matrix.conj() if trans == 2 else matrix
    # Either way the matrix is read row by row, as it lies in memory.
    for step in range(n):
        set_loop_options(unroll=False)
        at = step if bool(lower) != bool(trans) else n - 1 - step
        start, stop = (0, at) if lower else (at + 1, n)
        found = x[at].copy()
        if not trans:
            for other in range(start, stop):
                set_loop_options(unroll=False)
                found = found - matrix[at, other] * x[other]
        x[at] = found = found if unit_diagonal else found / matrix[at, at]
        if trans:
            for other in range(start, stop):
                set_loop_options(unroll=False)
                x[other] -= matrix[at, other] * found
    return _delivered(x, b, overwrite_b)
