"""The methods of `random.Random`, and so of `random`."""

from __future__ import annotations

from typing import Any

from converter.runtime.library.random.draws.common import Draws, unit

IS_CONVERTED = True


class PythonDraws(Draws):
    def random(self) -> Any:
        return unit(self.bits)
