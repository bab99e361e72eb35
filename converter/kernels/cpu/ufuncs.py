"""The address of a ufunc's inner loop. The layout is that of `PyUFuncObject`, in NumPy's C API."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np

from converter.kernels.cpu import libraries, machine
from converter.kernels.ir.graph import DType

_Addresses = ctypes.POINTER(ctypes.c_void_p)


class _Ufunc(ctypes.Structure):
    _fields_ = [
        ("head", ctypes.c_byte * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", _Addresses),
        ("data", _Addresses),
        ("ntypes", ctypes.c_int),
    ]


def symbols_of(
    ufunc: np.ufunc, name: str, dtypes: Sequence[DType]
) -> tuple[str, str | None] | None:
    """Those of the loop for these inputs and one output, and of the data that it takes."""
    *inputs, output = (dtype.char for dtype in dtypes)
    signature, fields = f"{''.join(inputs)}->{output}", _Ufunc.from_address(id(ufunc))
    is_as_assumed = [*fields.counts[:2], fields.ntypes] == [ufunc.nin, 1, ufunc.ntypes]
    # Another library's loop may use Python, which a kernel has let go of.
    if not (is_as_assumed and name.startswith("scipy.") and signature in ufunc.types):
        return None
    position = ufunc.types.index(signature)
    if not (fields.functions and (loop := fields.functions[position])):
        return None
    libraries.keep_for_ever(ufunc)
    symbol, data = f"converter_{name}_{''.join(inputs)}", fields.data and fields.data[position]
    machine.define_symbol(symbol, loop)
    if data:
        machine.define_symbol(f"{symbol}_data", data)
    return symbol, f"{symbol}_data" if data else None
