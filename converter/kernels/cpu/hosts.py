"""Python's side of a kernel's call to it."""

from __future__ import annotations

import ctypes
import functools
import math
import threading
from typing import Any

import numpy as np

from converter.kernels.cpu import libraries, machine
from converter.kernels.llvm.functions import RAISED
from converter.kernels.llvm.hosts import CALL_HOST, HostCall

#: `ptr (i32 status)` gives the text of the error behind a status from `RAISED` up, for XLA.
MESSAGE_OF = "converter_message_of"
_Words = ctypes.POINTER(ctypes.c_int64)
_LONGEST_MESSAGE = 4095
#: By thread. A `threading.local` would not outlive a callback on one of XLA's.
_messages: dict[int, Any] = {}


def _call(number: int, buffers: Any, sizes: Any) -> int:
    host = HostCall.every[number]
    try:
        arrays, first = [], 0
        for position, (dtype, rank) in enumerate(zip(host.dtypes, host.ranks, strict=True)):
            shape, first = sizes[first : first + rank], first + rank
            kind: Any = ctypes.c_char * (math.prod(shape) * dtype.itemsize)
            arrays.append(np.ndarray(shape, dtype, kind.from_address(buffers[position])))
        host.function(*arrays)
    except BaseException as error:  # ctypes would only print it.
        host.errors[threading.get_ident()] = error
        return RAISED + number
    return 0


def error_of(status: int) -> BaseException:
    return HostCall.every[status - RAISED].errors.pop(threading.get_ident())


def _message_of(status: int) -> int:
    error = error_of(status)
    text = f"{type(error).__name__}: {error}".encode()[:_LONGEST_MESSAGE]
    message = _messages[threading.get_ident()] = ctypes.create_string_buffer(text)
    return ctypes.addressof(message)


@functools.cache
def load() -> None:
    """Call it before a kernel that calls Python is loaded."""
    for name, callback in (
        (CALL_HOST, ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64, _Words, _Words)(_call)),
        (MESSAGE_OF, ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_int32)(_message_of)),
    ):
        libraries.keep_for_ever(callback)
        machine.define_symbol(name, ctypes.cast(callback, ctypes.c_void_p).value or 0)
