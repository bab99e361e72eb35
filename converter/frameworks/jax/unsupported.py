"""Stands in for the back end under a JAX that it cannot work with. It imports nothing of JAX's."""

from __future__ import annotations

import re
import sys
from typing import Any, NoReturn

from converter.backends.protocol import ArrayType, Backend
from converter.errors import StagingError

OLDEST = (0, 6, 2)
NEWEST_TESTED = (0, 12, 2)


def is_too_old(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST


class UnsupportedJax(Backend):
    """Leaves plain Python and concrete arrays alone, and says what a traced value needs."""

    name = "JAX"

    def __init__(self, version: str, problem: str = "") -> None:
        self._version, self._problem = version, problem
        self._core = sys.modules.get("jax._src.core") or sys.modules.get("jax.core")

    def owns(self, kind: type) -> bool:
        return issubclass(kind, getattr(self._core, "Tracer", ()))

    def is_traced(self, value: Any) -> bool:
        try:
            bool((value == value).all())
        except Exception:
            return True
        return False

    def is_tracing(self) -> bool:
        return not getattr(self._core, "trace_state_clean", lambda: True)()

    def type_of(self, value: Any) -> ArrayType:
        self.unsupported("type_of")

    def unsupported(self, primitive: str) -> NoReturn:
        oldest, newest = (".".join(map(str, version)) for version in (OLDEST, NEWEST_TESTED))
        raise StagingError(
            f"This value is traced by JAX {self._version}, which converter cannot stage on"
            f"{self._problem and f' ({self._problem})'}. Install a JAX from {oldest} to {newest}: "
            f"pip install 'jax>={oldest},<={newest}'"
        )
