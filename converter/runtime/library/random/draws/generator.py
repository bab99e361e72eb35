"""The methods of `np.random.Generator`."""

from __future__ import annotations

from typing import Any

import numpy as np

from converter.runtime.library.random.draws.common import Draws, each, shape_of, unit

IS_CONVERTED = True


class GeneratorDraws(Draws):
    def random(self, size: Any = None) -> Any:
        return each(unit, shape_of(size), np.float64, (self.bits,))
