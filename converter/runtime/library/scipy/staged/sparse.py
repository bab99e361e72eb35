"""Products of a sparse matrix with a dense vector or matrix."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from converter.runtime.control.looping.loop_options import set_loop_options
from converter.runtime.library.scipy.definitions import replaces
from converter.runtime.library.scipy.staged import known
from converter.runtime.library.scipy.staged.along import require
from converter.runtime.library.scipy.staged.pieces import beside

IS_CONVERTED = True
_MOST_DIAGONALS = 32


def _by_rows(matrix: Any, x: Any, result: Any) -> None:
    data, columns, starts = matrix.data, matrix.indices, matrix.indptr
    for row in range(len(result)):
        set_loop_options(unroll=False)
        total = result[row].copy()
        for at in range(starts[row], starts[row + 1]):
            total = total + data[at] * x[columns[at]]
        result[row] = total


def _by_columns(matrix: Any, x: Any, result: Any) -> None:
    data, rows, starts = matrix.data, matrix.indices, matrix.indptr
    for column in range(len(x)):
        set_loop_options(unroll=False)
        for at in range(starts[column], starts[column + 1]):
            result[rows[at]] += data[at] * x[column]


def _by_entries(data: Any, rows: Any, columns: Any, x: Any, result: Any) -> None:
    for at in range(len(data)):
        set_loop_options(unroll=False)
        result[rows[at]] += data[at] * x[columns[at]]


def _by_diagonals(matrix: Any, x: Any, result: Any, is_transposed: bool, has_gaps: bool) -> None:
    """A zero that fills a gap in a diagonal must not be multiplied by a NaN."""
    (height, width), data = matrix.shape, matrix.data
    for at, offset in enumerate(matrix.offsets.tolist()):
        start, stop = max(0, offset), min(height + offset, width, data.shape[1])
        if start < stop:
            columns, rows = slice(start, stop), slice(start - offset, stop - offset)
            written, read = (columns, rows) if is_transposed else (rows, columns)
            entries = beside(data[at, columns], x.ndim - 1)
            terms = entries * x[read]
            result[written] += (
                np.where(entries, terms, 0) if has_gaps and not entries.all() else terms
            )


def _as_diagonals(matrix: Any) -> Any:
    """For a constant matrix on a few full diagonals, whose product needs no indices. Else None."""
    if matrix.format == "dia" or not known.is_constant(matrix.data):
        return None
    entries = matrix.tocoo(copy=True)
    entries.sum_duplicates()
    count = len(np.unique(entries.col - entries.row))
    is_full = count <= _MOST_DIAGONALS and count * matrix.shape[1] <= 1.5 * entries.nnz
    return entries.todia() if is_full and entries.data.all() else None


def _product(matrix: Any, x: Any, is_transposed: bool) -> Any:
    require(matrix.ndim == 2 and x.ndim in (1, 2))
    height, width = matrix.shape[::-1] if is_transposed else matrix.shape
    dtype = np.result_type(matrix.dtype, x.dtype)
    require(len(x) == width and dtype.kind in "iufc" and dtype != np.float16)
    require(matrix.format != "coo" or x.ndim == 2 or height != 1)  # SciPy may give a scalar.
    x, result = x.astype(dtype), np.zeros((height, *x.shape[1:]), dtype)
    matrix = matrix if matrix.format in ("csr", "csc", "coo", "dia") else matrix.tocsr()
    if not matrix.data.size:
        return result
    if (diagonals := _as_diagonals(matrix)) is not None:
        _by_diagonals(diagonals, x, result, is_transposed, True)
    elif matrix.format == "dia":
        _by_diagonals(matrix, x, result, is_transposed, False)
    elif matrix.format == "coo":
        rows, columns = matrix.coords[::-1] if is_transposed else matrix.coords
        _by_entries(matrix.data, rows, columns, x, result)
    elif (matrix.format == "csr") != is_transposed:
        _by_rows(matrix, x, result)
    else:
        _by_columns(matrix, x, result)
    return result


@replaces("scipy.sparse.csr_array.__matmul__")
def times(self: Any, other: Any) -> Any:
    require(not sparse.issparse(other))
    return _product(self, np.asarray(other), False)


@replaces("scipy.sparse.csr_array.__rmatmul__")
def reflected_times(self: Any, other: Any) -> Any:
    require(not sparse.issparse(other))
    return _product(self, np.asarray(other).T, True).T


@replaces("scipy.sparse.csr_array.dot", "scipy.sparse.csr_matrix.__mul__")
def dot(self: Any, other: Any) -> Any:
    return times(self, other)


@replaces("scipy.sparse.csr_matrix.__rmul__")
def reflected_dot(self: Any, other: Any) -> Any:
    return reflected_times(self, other)
