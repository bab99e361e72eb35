"""XLA's threads: a kernel does not start them, and a forked process has lost them."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import importlib.util
import os
import threading
from pathlib import Path

import jax

from converter.frameworks.jax import versions
from converter.python import forks

_PLUGIN_VARIABLES = "PJRT_NAMES_AND_LIBRARY_PATHS", "TPU_LIBRARY_PATH"
#: Linux's flag of a process that was forked, and has run no other program since.
_IS_FORKED = 0x40


@functools.cache
def _may_have_accelerators() -> bool:
    return (
        any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
        or any(map(os.environ.get, _PLUGIN_VARIABLES))
        or bool(importlib.metadata.entry_points(group="jax_plugins"))
    )


def runs_on_cpu() -> bool:
    """To ask JAX starts XLA, after which no forked process can use it."""
    if chosen := getattr(jax.config, "jax_default_device", None):
        return bool(getattr(chosen, "platform", chosen) == "cpu")
    if not versions.has_started_xla() or _are_lost:
        platforms = getattr(jax.config, "jax_platforms", None)
        if platforms == "cpu" or not platforms and not _may_have_accelerators():
            return True
    return jax.default_backend() == "cpu"


def require() -> None:
    if _are_lost:
        raise RuntimeError(
            "This call needs XLA, whose threads did not survive when this process was forked, so "
            'it would hang. Start workers with `multiprocessing.get_context("spawn")`, or before '
            "JAX has run anything. NumPy code that is one kernel needs no XLA: see `explain`."
        )


def _were_lost_before_import() -> bool:
    with contextlib.suppress(OSError):
        flags = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[6])
        pythons = {str(thread.native_id) for thread in threading.enumerate()} | {str(os.getpid())}
        native = (path for path in Path("/proc/self/task").iterdir() if path.name not in pythons)
        names = ((path / "comm").read_bytes() for path in native)
        is_suspect = flags & _IS_FORKED and versions.has_started_xla()
        return bool(is_suspect) and not any(versions.IN_THREAD_NAMES in name for name in names)
    return False


def _note_fork() -> None:
    global _are_lost
    _are_lost = versions.has_started_xla()


_are_lost = _were_lost_before_import()
forks.in_child(_note_fork)
