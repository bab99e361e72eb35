"""The methods of `np.random.Generator`."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.runtime.library.random.draws import arrangements, continuous, integers, vectors
from converter.runtime.library.random.draws.common import each, shape_of
from converter.runtime.library.random.draws.distributions import NumpysDraws
from converter.runtime.library.random.draws.parameters import not_negative
from converter.runtime.library.random.draws.sources import Modern, Single, inverted_exponential

IS_CONVERTED = True


class GeneratorDraws(NumpysDraws):
    def _basics(self) -> Modern:
        return Modern(self.bits)

    def _filled(
        self, name: str, sampler: Any, size: Any, dtype: Any, out: Any, *parameters: Any
    ) -> Any:
        """For the draws that take `dtype` and `out`."""
        dtype = np.dtype(dtype)
        if dtype not in (np.float64, np.float32):
            raise TypeError(f"Unsupported dtype {dtype!r} for {name}")
        source = Modern(self.bits) if dtype == np.float64 else Single(self.bits)
        if dtype == np.float32:
            parameters = tuple([np.asarray(parameter, dtype)[()] for parameter in parameters])
        if out is None:
            shape = shape_of(size, *parameters)
            drawn = each(sampler, shape, dtype, (source,), *parameters)
            return float(drawn) if shape is None else drawn
        in_memory = out.T if np.isfortran(out) and not parameters else out
        if not in_memory.flags.c_contiguous:
            raise ValueError("Supplied output array must be contiguous")
        if out.dtype != dtype:
            raise TypeError(
                f"Supplied output array has the wrong type. Expected {dtype}, got {out.dtype}"
            )
        if size is not None and shape_of(size) != out.shape:
            raise ValueError("size must match out.shape when used together")
        shape = shape_of(in_memory.shape, *parameters)
        in_memory[...] = each(sampler, shape, dtype, (source,), *parameters)
        return out

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._filled("random", continuous.uniform, size, dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        return self._filled("standard_normal", continuous.normal, size, dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> Any:
        sampler = continuous.exponential if method == "zig" else inverted_exponential
        return self._filled("standard_exponential", sampler, size, dtype, out)

    def standard_gamma(
        self, shape: Any, size: Any = None, dtype: Any = np.float64, out: Any = None
    ) -> Any:
        shape = not_negative(shape, "shape")
        return self._filled("standard_gamma", continuous.gamma, size, dtype, out, shape)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: Any = False,
    ) -> Any:
        return integers.between(
            self.bits, low, high, size, dtype, is_closed=endpoint, is_masked=False
        )

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: Any = True,
        p: Any = None,
        axis: Any = 0,
        shuffle: Any = True,
    ) -> Any:
        return arrangements.choice(self._basics(), a, size, replace, p, axis, shuffle)

    def shuffle(self, x: Any, axis: Any = 0) -> None:
        arrangements.shuffle(self.bits, x, axis)

    def permutation(self, x: Any, axis: Any = 0) -> Any:
        return arrangements.permutation(self._basics(), x, axis)

    def permuted(self, x: Any, *, axis: Any = None, out: Any = None) -> Any:
        return arrangements.permuted(self.bits, x, axis, out)

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        if not np.ndim(pvals) or np.shape(pvals)[-1] == 0:
            raise ValueError("pvals must have at least 1 dimension, whose length is not 0")
        return vectors.multinomial(self.bits, n, pvals, size, is_modern=True)

    def multivariate_normal(
        self,
        mean: Any,
        cov: Any,
        size: Any = None,
        check_valid: str = "warn",
        tol: Any = 1e-8,
        *,
        method: str = "svd",
    ) -> Any:
        source = self._basics()
        return vectors.multivariate_normal(source, mean, cov, size, check_valid, tol, method)
