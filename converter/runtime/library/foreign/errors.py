"""An error that a routine raises on the host becomes a check, or a jump to the user's handler."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.backends.failures import Check, copy_of
from converter.backends.protocol import Backend
from converter.errors import Location
from converter.runtime.core import checks, reports
from converter.runtime.library.foreign import held

_USUAL: tuple[Any, ...] = (
    np.linalg.LinAlgError, ValueError, ZeroDivisionError, OverflowError, FloatingPointError,
    IndexError, KeyError, TypeError, AssertionError, NotImplementedError, RuntimeError,
    RuntimeWarning, UserWarning, Warning, Exception,
)  # fmt: skip


class Errors:
    """The classes that a handler may tell apart. An error counts as the nearest of them."""

    def __init__(self, name: str, own: Sequence[Check]) -> None:
        self._name, module = name, sys.modules.get(name.rpartition(".")[0])
        members = vars(module).values() if module else ()
        kinds: list[Any] = [x for x in members if isinstance(x, type) and issubclass(x, Exception)]
        self._examples: dict[type, Exception] = {
            kind: kind.__new__(kind) for kind in (*_USUAL, *kinds)
        }
        self._examples |= {type(check.error): check.error for check in own if check.error}

    def numbers_of(self, error: Exception) -> tuple[int, int]:
        """On the host: its own number, and that of its class."""
        kinds = list(self._examples)
        nearest = next(kind for kind in type(error).__mro__ if kind in self._examples)
        return held.hold(error.with_traceback(None)), 1 + kinds.index(nearest)

    def stage(self, backend: Backend, serial: Any, kind: Any) -> None:
        for number, example in enumerate(self._examples.values(), 1):
            if checks.is_expected(example):
                error = copy_of(example)
                error.args = (held.HeldText.of(backend, serial),)
                checks.require(backend, kind == number, error)
        if where := Location.current():

            def complete(values: Sequence[Any]) -> Check:
                error = held.held(values[0])
                return Check(f"{reports.message_of(error)} ({where})", error)

            check = Check(f"`{self._name}` has raised ({where})", Exception(), False, 1, complete)
            checks.add(backend, kind != 0, check, [serial])
