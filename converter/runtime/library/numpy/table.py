"""The functions that a framework's NumPy layer computes, and the dtypes that NumPy gives them.

Ufuncs need no entry. Nor do the functions in `HANDLERS`, which are about memory, not arithmetic.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from converter.runtime.values.numpy_array.framework import public_name

Rule = Callable[[np.dtype[Any]], np.dtype[Any]]
HandlerT = TypeVar("HandlerT", bound=Callable[..., Any])


class Listed(NamedTuple):
    name: str
    #: The parameters that are promoted together: so many leading ones, and these others.
    leading: int
    others: tuple[str, ...]
    #: The dtype to compute in, from theirs.
    rule: Rule
    #: Results have that dtype. Otherwise they have its precision, and a kind of their own.
    keeps_dtype: bool


def _unchanged(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype


def _accumulator(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype({"b": np.int_, "i": np.int_, "u": np.uint}.get(dtype.kind, dtype))


def _inexact(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float64) if dtype.kind in "biu" else dtype


def _single_or_more(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(_inexact(dtype), np.float32)


def _at_least(least: type) -> Rule:
    return lambda dtype: np.promote_types(dtype, least)


def _entries(rule: Rule, keeps_dtype: bool, text: str, module: str = "") -> dict[str, Listed]:
    """`dot:2` promotes two leading parameters, and `cov+y` the first one and `y`."""
    entries = {}
    for word in text.split():
        head, *others = word.split("+")
        name, _, leading = (module + head).partition(":")
        entries[name] = Listed(name, int(leading or 1), tuple(others), rule, keeps_dtype)
    return entries


# fmt: off
TABLE = {
    **_entries(_unchanged, True, """
        amax amin append:2 around block column_stack concat concatenate convolve:2 correlate:2
        cross:2 delete diagflat diff+prepend+append dot:2 dstack ediff1d einsum hstack inner:2
        insert kron:2 max min nan_to_num nanmax nanmin outer:2 pad partition polyadd:2
        polysub:2 polyval:2 ptp repeat resize roll round sort stack tensordot:2 tile tril triu
        unpackbits vdot:2 vstack fft.fftshift fft.ifftshift linalg.cross:2 linalg.matmul:2
        linalg.matrix_power linalg.multi_dot linalg.outer:2 linalg.tensordot:2 linalg.vecdot:2
    """),
    **_entries(_accumulator, True, """
        cumprod cumsum cumulative_prod cumulative_sum nancumprod nancumsum nanprod nansum prod sum
        trace linalg.trace
    """),
    **_entries(_at_least(np.int_), True, "polyder vander"),
    **_entries(_unchanged, False, """
        all any argmax argmin argpartition argsort count_nonzero digitize:2 iscomplex isin:2
        isneginf isposinf isreal lexsort nanargmax nanargmin packbits searchsorted:2
    """),
    **_entries(_inexact, False, """
        average+weights geomspace:2 gradient histogram_bin_edges i0 linspace:2 logspace:2 mean
        median nanmean nanmedian nanpercentile nanquantile nanstd nanvar percentile
        quantile sinc std trapezoid unwrap var linalg.matrix_norm linalg.norm
        linalg.vector_norm
    """),
    **_entries(_at_least(np.float16), False, "angle"),
    **_entries(_at_least(float), False, """
        corrcoef+y cov+y histogram histogram2d:2 histogramdd interp:3+left+right+period polyfit:2
        polyint
    """),
    **_entries(_single_or_more, False, """
        cholesky cond det eig eigh eigvals eigvalsh inv lstsq:2 matrix_rank pinv qr slogdet solve:2
        svd svdvals tensorinv tensorsolve:2
    """, "linalg."),
    **_entries(_single_or_more, False, """
        fft fft2 fftn hfft ifft ifft2 ifftn ihfft irfft irfft2 irfftn rfft rfft2 rfftn
    """, "fft."),
    **_entries(_inexact, False, "logsumexp+b multigammaln", "scipy.special."),
    **_entries(_at_least(np.float16), False, "log_softmax softmax", "scipy.special."),
    **_entries(_at_least(float), False, "comb:2 factorial polygamma:0+x zeta+q", "scipy.special."),
    **_entries(_at_least(np.float32), False, """
        cho_factor cho_solve:0+b cholesky eigh eigh_tridiagonal:2 hessenberg inv lu lu_factor
        lu_solve:0+b polar qr solve_triangular:2 svd
    """, "scipy.linalg."),
    **_entries(_single_or_more, False, "schur solve:2 solve_sylvester:3 sqrtm", "scipy.linalg."),
    **_entries(_at_least(float), False, "det expm expm_frechet:2", "scipy.linalg."),
    **_entries(_unchanged, True, """
        block_diag circulant convolution_matrix hankel+r leslie:2 toeplitz+r
    """, "scipy.linalg."),
    **_entries(_unchanged, False, "fiedler", "scipy.linalg."),
    **_entries(_inexact, False, "companion fiedler_companion", "scipy.linalg."),
}

#: Their first parameter is a sequence of arrays.
JOINING = frozenset("""
    block column_stack concat concatenate dstack hstack lexsort stack vstack linalg.multi_dot
""".split())
#: Frameworks lack these on bools. Computed on integers, they give zero where NumPy gives False.
COUNTING = frozenset("""
    argsort dot einsum inner kron polyadd searchsorted sort tensordot
    tril triu vdot linalg.matmul linalg.multi_dot linalg.tensordot
""".split())
#: Whether their results are complex depends on the values.
PERHAPS_REAL = frozenset("linalg.eig linalg.eigvals scipy.linalg.sqrtm".split())
#: `np.errstate` governs these as it does their ufuncs.
ARITHMETIC = frozenset("cumprod cumsum diff dot mean nanprod nansum prod ptp std sum var".split())
#: These raise LinAlgError where a framework gives NaN or infinity.
MAY_FAIL = {
    **dict.fromkeys("""
        linalg.inv linalg.solve scipy.linalg.inv scipy.linalg.solve scipy.linalg.solve_triangular
    """.split(), "Singular matrix"),
    **dict.fromkeys(
        ["linalg.cholesky", "scipy.linalg.cholesky", "scipy.linalg.cho_factor"],
        "Matrix is not positive definite",
    ),
}
#: A framework gives NaN for some matrices on which SciPy has an answer.
MAY_GIVE_UP = frozenset(
    f"scipy.linalg.{name}" for name in "expm expm_frechet solve_sylvester sqrtm".split()
)
# fmt: on

#: Functions with code of their own, by name. Each takes the framework and the call's arguments.
HANDLERS: dict[str, Callable[..., Any]] = {}
#: The handlers that leave it to a rehearsal to find fault with their arguments.
REHEARSED: set[str] = set()
#: Functions of the table that are written with others, and what each needs of a layer. They take
#: the framework and the call's arguments by name. NotImplemented leaves a call to the layer.
DEFINED: dict[str, tuple[Callable[..., Any], str]] = {}
#: The parameter that each of these writes to, which is their first.
WRITERS: dict[str, str] = {}


def handles(
    names: str, writes: str | None = None, is_rehearsed: bool = False
) -> Callable[[HandlerT], HandlerT]:
    def register(handler: HandlerT) -> HandlerT:
        for name in names.split():
            HANDLERS[name] = handler
            if is_rehearsed:
                REHEARSED.add(name)
            if writes is not None:
                WRITERS[name] = writes
        return handler

    return register


def defines(name: str, needs: str | None = None) -> Callable[[HandlerT], HandlerT]:
    def register(function: HandlerT) -> HandlerT:
        DEFINED[name] = function, needs or name
        return function

    return register


def real_function(name: str) -> Any:
    module, _, attribute = public_name(name).replace("np.", "numpy.", 1).rpartition(".")
    return getattr(importlib.import_module(module), attribute, None)
