"""Calls a kernel on NumPy's arrays, with no framework between."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.kernels.cpu import threads
from converter.kernels.kernel import ENTRY, Kernel
from converter.kernels.llvm.functions import OUT_OF_MEMORY


class DirectCall:
    def __init__(self, kernel: Kernel) -> None:
        self._library, self._has_threads = kernel.loaded(), kernel.has_threads
        self._inputs = [(value.shape, value.dtype) for value in kernel.inputs]
        self._outputs = [
            (value.shape, value.dtype, kernel.replaces.get(slot))
            for slot, value in enumerate(kernel.outputs)
        ]
        self._written = list(kernel.replaces.values())
        # A call that fails has no effect, so that it can be tried again with more room.
        self._is_in_place = not kernel.has_checks
        self._addresses = ctypes.c_void_p * (len(kernel.inputs) + len(kernel.outputs))
        # ctypes releases the GIL.
        self._entry = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(self._library.function(ENTRY))

    def __call__(self, values: Sequence[Any]) -> list[NDArray[Any]]:
        """An output that replaces an input may be that very array."""
        arrays = []
        for value, (shape, dtype) in zip(values, self._inputs, strict=True):
            array = np.asarray(value, dtype, "C")
            if array.shape != shape:
                raise ValueError(f"The kernel takes an array of shape {shape}, not {array.shape}.")
            arrays.append(array if array.flags.aligned else array.copy())
        for position in self._written:
            array = arrays[position]
            if (
                not array.flags.writeable
                or not self._is_in_place
                and np.may_share_memory(array, values[position])
            ):
                arrays[position] = array.copy()
        outputs = [
            np.empty(shape, dtype) if position is None else arrays[position]
            for shape, dtype, position in self._outputs
        ]
        if self._has_threads:
            threads.prepare()
        addresses = self._addresses(*[array.ctypes.data for array in (*arrays, *outputs)])
        if self._entry(addresses) == OUT_OF_MEMORY:
            raise MemoryError("There is no memory for a kernel's temporary arrays.")
        return outputs
