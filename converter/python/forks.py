"""Makes a fork wait for what other threads are tracing or compiling.

Only the forking thread lives on in the child. One that was tracing would leave behind the locks of
Python, LLVM and the framework, and traced values in the user's objects.
"""

from __future__ import annotations

import collections
import os
import threading
from collections.abc import Callable

from converter.pyct import locks

#: Seconds. The other thread may itself be waiting for the one that forks.
PATIENCE = 30.0

_changed = threading.Condition(locks.lock())
#: By thread, how many times it has begun and not ended.
_builders = collections.Counter[int]()
_waiting_forks: set[int] = set()
_is_torn = False


def begin_building() -> None:
    thread = threading.get_ident()
    with _changed:
        if _is_torn:
            raise RuntimeError(
                "This process was forked while another thread was tracing or compiling, so it "
                "cannot do either. Fork when no other thread is in a first call, or start workers "
                'with `multiprocessing.get_context("spawn")`.'
            )
        _changed.wait_for(lambda: thread in _builders or not _waiting_forks)
        _builders[thread] += 1


def end_building() -> None:
    with _changed:
        _builders.subtract([thread := threading.get_ident()])
        if not _builders[thread]:
            del _builders[thread]
            _changed.notify_all()


def in_child(action: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def _is_alone() -> bool:
    return _builders.keys() <= {threading.get_ident()}


def _before() -> None:
    with _changed:
        _waiting_forks.add(thread := threading.get_ident())
        if thread not in _builders:  # Others may be waiting for what it holds.
            _changed.wait_for(_is_alone, PATIENCE)


def _after() -> None:
    with _changed:
        _waiting_forks.discard(threading.get_ident())
        _changed.notify_all()


def _start_afresh() -> None:
    global _is_torn
    _is_torn |= not _is_alone()
    _waiting_forks.clear()
    for thread in _builders.keys() - {threading.get_ident()}:
        del _builders[thread]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_after, after_in_child=_start_afresh)
