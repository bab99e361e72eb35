"""How much memory there is. Where the system does not say, there is no limit."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

#: A container's limit and its statistics, in both versions of Linux's control groups.
_GROUPS = (
    ("/sys/fs/cgroup", "memory.max", "anon"),
    ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
)


@functools.cache
def total() -> float:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError, OSError):
        return math.inf


def free() -> float:
    """The bytes that this process could still take."""
    return max(min([total(), *_limits()]), 0)


def _number(path: str, label: str = "") -> int:
    found = re.search(rf"^{label}:?\s*(\d+)", Path(path).read_text(), re.MULTILINE)
    if found is None:
        raise OSError(path)
    return int(found[1])


def _limits() -> Iterator[int]:
    with contextlib.suppress(OSError):
        yield 1024 * _number("/proc/meminfo", "MemAvailable")
    for folder, limit, used in _GROUPS:
        with contextlib.suppress(OSError):
            yield _number(f"{folder}/{limit}") - _number(f"{folder}/memory.stat", used)
    for limit, used in ("Max address space", "VmSize"), ("Max data size", "VmData"):
        with contextlib.suppress(OSError):
            yield _number("/proc/self/limits", limit) - 1024 * _number("/proc/self/status", used)
