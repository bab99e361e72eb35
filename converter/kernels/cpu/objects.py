"""What machine code takes from CPython and NumPy: the places of fields, and functions' addresses.

Only an object's class and the fields of an array are read in place. Calls do all the rest.
"""

from __future__ import annotations

import ctypes
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from converter.kernels.cpu import libraries, machine

#: Counted in words. The header is longer in a build without the GIL, and always ends in the class.
_HEADER = object.__basicsize__ // 8
CLASS = _HEADER - 1
DATA, RANK, SHAPE, STRIDES, _BASE, DTYPE, FLAGS = range(_HEADER, _HEADER + 7)
IS_ALIGNED, IS_WRITABLE = 0x100, 0x400
#: The places in NumPy's table of C functions, which all of 2.x shares.
_NUMPY = {
    "PyArray_Scalar": 60,
    "PyArray_ScalarAsCtype": 62,
    "PyArray_NewFromDescr": 94,
    "PyArray_EquivTypes": 182,
}
_NUMPY_ABI = 2
#: Before 3.13 the plain name takes the length of some bytes for an int.
CALL_FUNCTION = (
    "PyObject_CallFunction" if sys.version_info >= (3, 13) else "_PyObject_CallFunction_SizeT"
)
_METH_FASTCALL = 0x80


def _words(address: int, count: int) -> list[int]:
    return list((ctypes.c_int64 * count).from_address(address))


def _numpy_function(place: int) -> int:
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    return _words(libraries.address_in(capsule), place + 1)[place]


@functools.cache
def are_as_assumed() -> bool:
    array = np.zeros((3, 5), np.int16)[1:, ::2]
    words, half, both = _words(id(array), FLAGS + 1), 0xFFFFFFFF, IS_ALIGNED | IS_WRITABLE
    return (
        ctypes.PYFUNCTYPE(ctypes.c_uint)(_numpy_function(0))() >> 24 == _NUMPY_ABI
        and (words[CLASS], words[DTYPE]) == (id(np.ndarray), id(array.dtype))
        and (words[DATA], words[RANK] & half) == (array.ctypes.data, 2)
        and words[FLAGS] & half == array.flags.num == both
        and (*_words(words[SHAPE], 2), *_words(words[STRIDES], 2)) == array.shape + array.strides
    )


def define_function(name: str) -> None:
    """Lets machine code call one of Python's or NumPy's."""
    if name in _NUMPY:
        machine.define_symbol(name, _numpy_function(_NUMPY[name]))
    else:
        libraries.define_python_function(name)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def builtins_of(library: machine.Library, name: str) -> Callable[[object], Callable[..., Any]]:
    """For `ptr (ptr self, ptr arguments, i64 count)`: makes a built-in function for each `self`."""
    definition = _MethodDef(name.encode(), library.function(name), _METH_FASTCALL, None)
    libraries.keep_for_ever((library, definition))  # A function does not own them.
    pointer, held = ctypes.c_void_p, ctypes.py_object
    make: Any = libraries.python_function("PyCFunction_NewEx", held, pointer, held, pointer)
    address = ctypes.addressof(definition)
    return lambda own: make(address, own, None)
