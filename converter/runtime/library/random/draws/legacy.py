"""The methods of `np.random.RandomState`, and so of `np.random`."""

from __future__ import annotations

from typing import Any

from converter.runtime.library.random.draws.common import Draws, unit

IS_CONVERTED = True


class LegacyDraws(Draws):
    def random(self) -> Any:
        return unit(self.bits)
