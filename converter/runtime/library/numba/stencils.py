"""A call of a `stencil`, as a nest of loops over the items that have a whole neighbourhood."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.runtime.core.context import Runtime
from converter.runtime.library.numba import dtypes, internals, loops, meaning, values
from converter.runtime.values import kinds


class _Relative(kinds.Staged):
    """An array whose subscripts count from one position."""

    python_type = np.ndarray

    def __init__(self, runtime: Runtime, array: Any, centre: Sequence[Any]) -> None:
        self.backend, self._runtime = runtime.backends.tracing()[0], runtime
        self._array, self._centre = array, centre
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, index: Any) -> Any:
        add = self._runtime.callback(operator.add)

        def moved(at: Any, by: Any) -> Any:
            return slice(add(at, by.start), add(at, by.stop)) if type(by) is slice else add(at, by)

        parts = zip(self._centre, index if type(index) is tuple else (index,), strict=True)
        return self._runtime.call(operator.getitem)(self._array, tuple(moved(*p) for p in parts))

    def refuse(self, use: str) -> Any:
        return super().refuse(f"{use} in a `stencil`, other than by a relative index,")


def call(stencil: Any, runtime: Runtime, /, *args: Any, out: Any = None) -> Any:
    kernel, options = internals.kernel_of(stencil), stencil.options
    given = inspect.signature(kernel).bind(*map(kinds.current, args)).arguments
    absolute, first = options.get("standard_indexing", ()), args[0]
    relative = [name for name in given if dtypes.is_array(given[name]) and name not in absolute]
    reach = options.get("neighborhood") or _reach(stencil, relative, first.ndim)
    if len(reach) != first.ndim:
        raise ValueError(f"{len(reach)} dimensional neighborhood for a {first.ndim}-d array")
    if out is None:
        dtype = values.dtype_of(internals.item_type_of(stencil, [*map(values.type_of, args)]))
        out = runtime.call(np.full)(first.shape, options.get("cval", 0), dtype)
    elif "cval" in options:
        runtime.call(operator.setitem)(out, ..., options["cval"])

    def body(*centre: Any) -> None:
        seen = (_Relative(runtime, v, centre) if k in relative else v for k, v in given.items())
        runtime.call(operator.setitem)(out, centre, runtime.call(kernel)(*seen))

    less = runtime.callback(operator.sub)
    pairs = zip(reach, first.shape, strict=True)
    bounds = [(-min(low, 0), less(size, max(high, 0))) for (low, high), size in pairs]
    with meaning.numbas({}):
        loops.nest(runtime, bounds, body)
    return out


def _reach(stencil: Any, arrays: Sequence[str], rank: int) -> list[tuple[int, int]]:
    """The lowest and the highest offset along each axis."""
    found = [x if type(x) is tuple else (x,) for x in internals.constant_offsets(stencil, arrays)]
    if not found or not all(len(x) == rank and {*map(type, x)} == {int} for x in found):
        raise ValueError("A stencil whose indices are not all constants needs `neighborhood`")
    return [(min(offsets), max(offsets)) for offsets in zip(*found, strict=True)]
