"""Compiles LLVM IR for this processor. Nothing else here uses llvmlite."""

from __future__ import annotations

import collections
import contextlib
import functools
import importlib.util
import os
import platform
import sys
import threading
import weakref
from typing import Any, NamedTuple

ARCHITECTURE = {"x86_64": "x86", "aarch64": "arm", "arm64": "arm"}.get(platform.machine())


@functools.cache
def obstacle() -> str | None:
    """Why this machine cannot run kernels."""
    if importlib.util.find_spec("llvmlite") is None:
        return "llvmlite is not installed"
    if os.name != "posix" or ARCHITECTURE is None:
        return "kernels need Linux or macOS, on x86-64 or ARM64"
    return None


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


_is_torn = False


def _after_fork() -> None:
    """Another thread may have been inside LLVM, as for Numba."""
    global _is_torn
    lock = getattr(getattr(sys.modules.get("llvmlite.binding.ffi"), "lib", None), "_lock", None)
    if lock and lock._lock.acquire(blocking=False):
        lock._lock.release()
    elif lock:
        lock._lock, _is_torn = threading.RLock(), True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Processor(NamedTuple):
    name: str
    features: str
    vector_bytes: int
    has_fma: bool


@functools.cache
def processor() -> Processor:
    has = _llvm().get_host_cpu_features()
    width = 64 if has.get("avx512f") else 32 if has.get("avx2") else 16
    has_fma = ARCHITECTURE == "arm" or bool(has.get("fma"))
    return Processor(_llvm().get_host_cpu_name(), has.flatten(), width, has_fma)


def define_symbol(name: str, address: int) -> None:
    """So that code can call a function without holding its address, which changes between runs."""
    _llvm().add_symbol(name, address)


def _optimised(source: str, context: Any, level: int = 2) -> tuple[Any, Any]:
    llvm, own = _llvm(), processor()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(own.name, own.features, opt=level, jit=True)
    module = llvm.parse_assembly(source, context)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    # The kernel's schedule has done this already, and knew more.
    options.loop_vectorization = options.slp_vectorization = False
    options.loop_unrolling = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return module, machine


def assembly(source: str) -> str:
    with _llvm().create_context() as context:
        module, machine = _optimised(source, context)
        with module:
            return str(machine.emit_assembly(module))


#: What dead libraries have left. To free it in the collector's thread would race with a fork.
_unused: collections.deque[tuple[Any, ...]] = collections.deque()


def _free_unused() -> None:
    with contextlib.suppress(IndexError):
        while True:
            for part in _unused.popleft():
                part.close()


class Library:
    """Machine code, which stays in memory until this has died and another is made."""

    def __init__(self, source: str, level: int = 2, kept: object = None) -> None:
        """`level` is how hard LLVM tries to optimise it. It holds on to what is `kept`."""
        self._kept = kept
        if _is_torn:
            raise RuntimeError(
                "This process was forked while another thread was using LLVM, so it cannot "
                'compile. Start workers with `multiprocessing.get_context("spawn")`.'
            )
        _free_unused()
        context = _llvm().create_context()
        self._engine = _llvm().create_mcjit_compiler(*_optimised(source, context, level))
        # In this order, which the garbage collector would not keep.
        weakref.finalize(self, _unused.append, (self._engine, context)).atexit = False
        self._engine.finalize_object()

    def function(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def variable(self, name: str) -> int:
        return int(self._engine.get_global_value_address(name))
