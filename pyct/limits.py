"""Room on the stack for walking deep trees, such as a long `elif` or operator chain."""

import gc
import os
import sys
from types import TracebackType
from typing import ClassVar

from converter.pyct import locks
from converter.pyct.errors import ConversionError

__all__ = ["deep_trees", "headroom"]

# On Python 3.11 the recursion limit also guards the C stack, so this cannot be arbitrarily large.
_EXTRA_FRAMES = 12_000


class headroom:
    """A context manager that raises the recursion limit, and pauses the garbage collector.

    Trees have no cycles, and scanning them again and again as they grow doubles the time for a
    large function. Both settings belong to the whole interpreter: the first thread in changes
    them, and the last one out restores them. Entering takes a single frame, so that it works on a
    nearly full stack.
    """

    _explains = False
    _lock = locks.lock()
    _users: ClassVar[int] = 0
    _raised_to: ClassVar[int | None] = None
    _was_collecting: ClassVar[bool] = False

    def __enter__(self) -> None:
        with headroom._lock:
            limit = sys.getrecursionlimit()
            if limit != headroom._raised_to:
                sys.setrecursionlimit(limit)  # Fails now if restoring it at this depth would.
                headroom._raised_to = min(limit + _EXTRA_FRAMES, 2**31 - 1)
                sys.setrecursionlimit(headroom._raised_to)
            if not headroom._users:
                headroom._was_collecting = gc.isenabled()
                gc.disable()
            headroom._users += 1

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with headroom._lock:
            headroom._users -= 1
            if not headroom._users:
                if headroom._was_collecting:
                    gc.enable()
                try:
                    # A limit that the program has set meanwhile stays.
                    if (limit := sys.getrecursionlimit()) == headroom._raised_to:
                        sys.setrecursionlimit(limit - _EXTRA_FRAMES)
                    headroom._raised_to = None
                except RecursionError:
                    pass  # This thread went deep on another's headroom. The next exit restores it.
        if self._explains and isinstance(error, RecursionError | MemoryError):
            # The traceback has thousands of frames that say nothing more.
            raise ConversionError(
                "The code is nested too deeply to convert: it exceeds the nesting limit of "
                f"Python's compiler, or the recursion limit of {_EXTRA_FRAMES:,} extra frames "
                f"({str(error) or 'out of memory'}). Each `elif` arm and each operator in a chain "
                "is one level. Split the chain, or mark the function with do_not_convert."
            ) from error.with_traceback(None)


def _forget_users() -> None:
    """Their threads are not in a forked process, and so would never restore the settings."""
    while headroom._users:
        headroom().__exit__(None, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_users)


class deep_trees(headroom):
    """As `headroom`, and reports a tree that is still too deep as a `ConversionError`."""

    _explains = True
