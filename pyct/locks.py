"""Locks that a forked process can still take, though the thread that held one is not there."""

import functools
import os
import sys
import threading
import weakref
from typing import TYPE_CHECKING, Any

_locks: weakref.WeakSet[Any] = weakref.WeakSet()


def lock() -> threading.RLock:
    made = threading.RLock()
    _locks.add(made)
    return made


if TYPE_CHECKING or sys.version_info >= (3, 12):
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock that Python 3.11 shares among all the instances of a class."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


def _free_all() -> None:
    for each in _locks:
        if each.acquire(blocking=False):  # It is free, or the forking thread will release it.
            each.release()
        else:
            each._at_fork_reinit()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_free_all)
