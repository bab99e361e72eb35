"""Finds the routines outside the C library that a kernel calls."""

from __future__ import annotations

import ctypes
import functools
import importlib
from collections.abc import Callable

from converter.kernels.cpu import machine
from converter.kernels.llvm import blas


def python_function(name: str, result: type | None, *parameters: type) -> Callable[..., int]:
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


@functools.cache
def load_blas() -> None:
    """From the table that SciPy publishes for compiled code."""
    capsules = importlib.import_module("scipy.linalg.cython_blas").__pyx_capi__
    capsule_type, text = ctypes.py_object, ctypes.c_char_p
    name_of = python_function("PyCapsule_GetName", text, capsule_type)
    address_of = python_function("PyCapsule_GetPointer", ctypes.c_void_p, capsule_type, text)
    for routine in blas.ROUTINES.values():
        capsule = capsules[routine]
        machine.define_symbol(blas.symbol(routine), address_of(capsule, name_of(capsule)))
