"""SciPy's values at poles and infinities, where a framework's formula gives NaN."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.backends.numpy_layer import Tensor
from converter.runtime.values.numpy_array.framework import Framework

#: Those in which a framework differs from SciPy.
_MENDED = frozenset("""
    beta betaln boxcox boxcox1p digamma exp1 expi gamma gammainc gammaincc gammaln i0 i1 kl_div
    loggamma owens_t poch psi rel_entr spence
""".split())  # fmt: skip
#: SciPy has a limit for these where two poles meet.
_QUOTIENTS = frozenset("beta betaln poch".split())
#: Three members of each class of numbers, in the order of `_class_of`.
_MEMBERS = np.array([
    [np.nan] * 3, [-np.inf] * 3, [-0.3, -1.6, -4.2], [-1, -2, -5], [-0.0] * 3, [0.0] * 3,
    [0.2, 0.5, 0.9], [1] * 3, [1.4, 3, 6], [np.inf] * 3,
])  # fmt: skip


@functools.cache
def _values(ufunc: np.ufunc) -> NDArray[Any]:
    """A row for each choice of classes, with the function's values on their members."""
    grids = np.ix_(*[_MEMBERS.ravel()] * ufunc.nin)
    with np.errstate(all="ignore"):
        values = ufunc(*grids).reshape(_MEMBERS.shape * ufunc.nin)
    axes = [*range(0, values.ndim, 2), *range(1, values.ndim, 2)]
    rows: NDArray[Any] = values.transpose(axes).reshape(len(_MEMBERS) ** ufunc.nin, -1)
    return rows


def _class_of(framework: Framework, x: Tensor) -> Tensor:
    run = framework.call

    def test(name: str, other: float) -> Tensor:
        return run(name, x, framework.constant(other, framework.dtype_of(x)))

    steps = [
        run("equal", x, x),
        test("greater", -np.inf),
        run("logical_and", run("isfinite", x), run("equal", x, run("floor", x))),
        test("greater_equal", 0),
        run("logical_and", test("greater_equal", 0), run("logical_not", run("signbit", x))),
        test("greater", 0),
        test("greater_equal", 1),
        test("greater", 1),
        test("equal", np.inf),
    ]
    found = framework.constant(0, np.intp)
    for number, is_reached in enumerate(steps, 1):
        found = run("where", is_reached, framework.constant(number, np.intp), found)
    return found


def mended(framework: Framework, ufunc: np.ufunc, inputs: list[Tensor], result: Any) -> Any:
    is_real = all(framework.dtype_of(x).kind == "f" for x in inputs)
    if ufunc.__name__ not in _MENDED or not is_real:
        return result
    run, cell = framework.call, framework.constant(0, np.intp)
    for x in inputs:
        cell = run("multiply", cell, framework.constant(len(_MEMBERS), np.intp))
        cell = run("add", cell, _class_of(framework, x))
    values = _values(ufunc)
    are_alike = np.isclose(values, values[:, :1], 0, 0, equal_nan=True).all(axis=1)
    value = run("take", framework.constant(values[:, 0], framework.dtype_of(result)), cell)
    is_doubtful = ~run("isfinite", result)
    for x in inputs:
        is_doubtful = is_doubtful | ~run("isfinite", x)
    result = run(
        "where", run("take", framework.constant(are_alike), cell) & is_doubtful, value, result
    )
    if ufunc.__name__ in _QUOTIENTS:
        has_value = run("take", framework.constant(~np.isnan(values).all(axis=1)), cell)
        error = NotImplementedError(f"`scipy.special.{ufunc.__name__}` is not staged at this pole")
        framework.require(run("isnan", result) & has_value, error)
    return result
