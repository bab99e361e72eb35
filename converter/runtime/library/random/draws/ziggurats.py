"""The tables of NumPy's ziggurats, which are measured from the installed NumPy at first use.

A ziggurat covers a density with 256 layers of equal area. One word picks a layer, and a position
along it. The lowest layer, number 0, also stands for the tail.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Layout(NamedTuple):
    """How one of `Generator`'s methods reads a word."""

    method: str
    dtype: Any
    #: The lowest bit of the layer's number, and of the position.
    layer_at: int
    position_at: int
    position_bits: int


NORMAL = Layout("standard_normal", np.float64, 0, 9, 52)
NORMAL_32 = Layout("standard_normal", np.float32, 0, 9, 23)
EXPONENTIAL = Layout("standard_exponential", np.float64, 3, 11, 53)
EXPONENTIAL_32 = Layout("standard_exponential", np.float32, 1, 9, 23)


class Ziggurat(NamedTuple):
    #: For each layer, the length of one step of the position.
    steps: NDArray[Any]
    #: The first position that is not under the layer above.
    overhangs: NDArray[Any]
    #: The density at the layer's far end. Item 0 is the peak.
    heights: NDArray[Any]
    #: Where the tail starts.
    edge: Any


@functools.cache
def measured(layout: Layout) -> Ziggurat:
    probe, positions = _prober(layout), 2**layout.position_bits
    steps = [probe(layer, 1)[0] for layer in range(256)]
    overhangs = []
    for layer, step in enumerate(steps):
        # The top layer has none above it. Rounding leaves the others a few positions in doubt.
        position = 0 if layer == 1 else round(steps[layer - 1] / step * positions)
        while not probe(layer, position)[1]:
            position += 1
        while position and probe(layer, position - 1)[1]:
            position -= 1
        overhangs.append(position)
    edge = layout.dtype(steps[-1] * positions)
    return Ziggurat(np.array(steps, layout.dtype), np.array(overhangs), _heights(layout), edge)


def _heights(layout: Layout) -> NDArray[Any]:
    """A float64 may be 3 ULP from NumPy's, which decides about one draw in 10**16."""
    is_normal = layout.method == NORMAL.method
    double = NORMAL if is_normal else EXPONENTIAL
    probe = _prober(double)
    ends = [probe(layer, 1)[0] * 2**double.position_bits for layer in range(1, 256)]
    heights = [1.0, *(math.exp(-0.5 * end * end if is_normal else -end) for end in ends)]
    if layout is EXPONENTIAL_32:
        heights = [float(f"{height:.9g}") for height in heights]  # NumPy's are rounded twice.
    return np.array(heights, layout.dtype)


def _prober(layout: Layout) -> Callable[[int, int], tuple[float, bool]]:
    """Gives the draw for a layer and a position, and whether it took more than one word."""
    source = np.random.SFC64(0)
    draw, start = getattr(np.random.Generator(source), layout.method), source.state
    start["state"]["state"][:] = 0

    def probe(layer: int, position: int) -> tuple[float, bool]:
        # From this state comes the first word, and then a uniform draw of 0, which rejects nothing.
        word = layer << layout.layer_at | position << layout.position_at
        start["state"]["state"][0] = word
        source.state = start
        drawn, end = draw(dtype=layout.dtype), source.state
        words = int(end["state"]["state"][3])
        return drawn, words > 1 or layout.dtype is np.float32 and not end["has_uint32"]

    return probe
