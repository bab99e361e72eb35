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


def define_python_function(name: str) -> None:
    machine.define_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0)


def keep_for_ever(value: object) -> None:
    """Also while the interpreter clears its modules."""
    python_function("Py_IncRef", None, ctypes.py_object)(value)


def address_in(capsule: object) -> int:
    held, text = ctypes.py_object, ctypes.c_char_p
    name = python_function("PyCapsule_GetName", text, held)(capsule)
    return python_function("PyCapsule_GetPointer", ctypes.c_void_p, held, text)(capsule, name)


@functools.cache
def load_blas() -> None:
    """From the table that SciPy publishes for compiled code."""
    capsules = importlib.import_module("scipy.linalg.cython_blas").__pyx_capi__
    for routine in blas.ROUTINES.values():
        machine.define_symbol(blas.symbol(routine), address_in(capsules[routine]))
