"""Lets Python's signal handlers run while a kernel does, so that Ctrl-C stops it."""

from __future__ import annotations

import ctypes
import functools
import os
import threading
import time

from converter.kernels.cpu import libraries, machine
from converter.kernels.llvm.functions import IS_INTERRUPTED
from converter.kernels.llvm.text import FALSE, Code, Module, Term, literal, word

#: Nanoseconds. Taking the GIL from a busy thread may take 5 ms.
_PERIOD = 100_000_000
_API = "PyThread_get_thread_ident", "PyGILState_Ensure", "PyErr_CheckSignals", "PyGILState_Release"


def _define(module: Module) -> None:
    code, last = Code(module), Term("ptr", "@last")

    def handle() -> list[Term]:
        state = code.external("i32", "PyGILState_Ensure")
        status = code.external("i32", "PyErr_CheckSignals")
        code.external("void", "PyGILState_Release", state)
        return [code.binary("icmp ne", status, 0)]

    def if_due() -> list[Term]:
        moment = code.stack("[2 x i64]")
        code.external("i32", "clock_gettime", literal(time.CLOCK_MONOTONIC, "i32"), moment)
        seconds, rest = (code.load("i64", code.offset(moment, "i64", word(i))) for i in (0, 1))
        now = code.binary("add", code.binary("mul", seconds, 10**9), rest)
        is_due = code.binary("icmp sgt", code.binary("sub", now, code.load("i64", last)), _PERIOD)
        code.when(is_due, lambda: code.store(now, last))
        return code.choose(is_due, handle, lambda: [FALSE])

    thread = code.external("i64", "PyThread_get_thread_ident")
    is_main = code.binary("icmp eq", thread, code.load("i64", Term("ptr", "@main_thread")))
    code.do(f"ret {code.choose(is_main, if_due, lambda: [FALSE])[0]}")
    code.define("i1 @is_interrupted()")
    module.add("@last = global i64 0", "@main_thread = global i64 0")


@functools.cache
def load() -> machine.Library:
    """Call it before a kernel that asks is loaded. Only the main thread runs handlers."""
    for name in _API:
        libraries.define_python_function(name)
    _define(module := Module())
    library = machine.Library(str(module), level=0)
    machine.define_symbol(IS_INTERRUPTED, library.function("is_interrupted"))
    main = ctypes.c_uint64.from_address(library.variable("main_thread"))
    main.value = threading.main_thread().ident or 0
    os.register_at_fork(after_in_child=lambda: setattr(main, "value", threading.get_ident()))
    return library
