"""Integers that NumPy has in 64 bits, where the framework has 32.

Both widths then look alike. So once a traced call may hold a narrowed integer, all its integers of
that dtype are checked for overflow.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.runtime.core.session import state

UPGRADE = 'jax.config.update("jax_enable_x64", True)'


def _narrowed() -> set[np.dtype[Any]]:
    return state.session.table(_narrowed, set)


def note(dtype: np.dtype[Any]) -> None:
    """An array of this dtype may stand for a wider one."""
    if dtype.kind in "iu" and dtype.itemsize == 4:
        _narrowed().add(dtype)


def is_checked(dtype: np.dtype[Any]) -> bool:
    return bool(state.session.options.checks) and dtype in _narrowed()


def overflow(operation: str, dtype: np.dtype[Any]) -> OverflowError:
    return OverflowError(
        f"The result of {operation} does not fit {dtype}, and NumPy may have 64 bits for it. "
        f"Turn on 64-bit types: {UPGRADE}"
    )
