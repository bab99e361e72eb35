"""What the draws do outside converted code: look at how a value is traced, or call real NumPy."""

from __future__ import annotations

import functools
import operator
from typing import Any, NoReturn

import numpy as np

from converter.backends.foreign import Routine
from converter.errors import Location, StagingError
from converter.runtime.library.random import subroutines
from converter.runtime.values.number import numbers
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyScalar
from converter.runtime.values.numpy_array.operands import framework_among, operand_of
from converter.sizes.dims import Dim


def is_constant(value: Any) -> bool:
    return framework_among([value]) is None


def is_decided(value: Any) -> bool:
    """Whether it is an integer whose comparisons are decided while tracing."""
    return type(value) in (int, Dim) or issubclass(type(value), np.integer)


def are_alike_numbers(items: tuple[Any, ...]) -> bool:
    """Whether an array of them gives them back, as Python's numbers."""
    kinds = {numbers.python_type(item) or type(item) for item in items}
    fits = all(abs(item) < 2**63 for item in items if type(item) is int)
    return fits and kinds in ({int}, {float}, {bool})


def refuse(what: str, advice: str = "Make this draw outside the compiled function.") -> NoReturn:
    draw = "".join(subroutines.draws_under_way()[:1])
    raise StagingError(f"{what} cannot be staged in a draw from `{draw}`. {advice}")


def principal_axes(cov: Any, tol: Any, method: str, takes_right: bool) -> tuple[Any, Any]:
    """A covariance's axes as rows, and a flaw: 1 if it is not semidefinite, -1 if LAPACK gave up.

    NumPy itself finds them, if need be when the program runs. Another routine would choose other
    signs, and other axes where variances are equal.
    """
    if not is_constant(tol):
        refuse("A traced `tol`")
    find = functools.partial(_principal_axes, float(tol), method, takes_right)
    if (framework := framework_among([cov])) is None:
        return find(cov)
    double, shape = np.dtype(np.float64), tuple(map(operator.index, cov.shape))
    given = operand_of(framework, cov).lowered(double).reshape(shape)
    routine = Routine(
        "multivariate_normal", Location.current(), find, [(shape, double), ((), double)]
    )
    foreign = framework.layer.foreign
    assert foreign is not None
    axes, flaw = foreign.call(routine, [given])
    axes = foreign.without_gradient(axes, [given], routine)
    return NumpyArray.holding(framework, axes), NumpyScalar(framework, flaw)


def _principal_axes(tol: float, method: str, takes_right: bool, cov: Any) -> tuple[Any, Any]:
    try:
        if method == "svd":
            left, variances, right = np.linalg.svd(cov)
            is_valid = np.allclose(np.dot(right.T * variances, right), cov, rtol=tol, atol=tol)
        else:
            variances, left = np.linalg.eigh(cov)
            is_valid = not np.any(variances < -tol)
    except np.linalg.LinAlgError:
        return np.zeros(cov.shape), np.float64(-1)
    axes = right if takes_right else left.T
    return np.sqrt(abs(variances))[:, None] * axes, np.float64(not is_valid)
