"""Finds the routines outside the C library that a kernel calls."""

from __future__ import annotations

import ctypes
import functools
import importlib

from converter.kernels.cpu import machine
from converter.kernels.llvm import blas


@functools.cache
def load_blas() -> None:
    """From the table that SciPy publishes for compiled code. JAX depends on SciPy."""
    capsules = importlib.import_module("scipy.linalg.cython_blas").__pyx_capi__
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    for routine in blas.ROUTINES.values():
        capsule = capsules[routine]
        machine.define_symbol(blas.symbol(routine), address_of(capsule, name_of(capsule)))
