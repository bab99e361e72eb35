"""Puts a kernel's schedule into words."""

from __future__ import annotations

import dataclasses
from typing import Any

from converter.kernels.analysis.schedule import Way
from converter.kernels.cpu import threads
from converter.kernels.ir.graph import Loop
from converter.kernels.kernel import Kernel
from converter.sizes import dims


def descriptions(kernel: Kernel) -> list[tuple[Any, str]]:
    """For each place in the framework's program, how the loops that it became are run."""
    groups: dict[int, tuple[Any, list[Way]]] = {}
    for loop, way in kernel.ways.items():
        if loop.origin is not None:
            way = _in_this_call(loop, way)
            groups.setdefault(id(loop.origin.place), (loop.origin.place, []))[1].append(way)
    return [(place, _in_words(ways)) for place, ways in groups.values()]


def _in_this_call(loop: Loop, way: Way) -> Way:
    trips = loop.trips.form.in_sizes()
    if way.grain and trips is not None and dims.example(trips * way.scale) < way.threshold:
        return dataclasses.replace(way, grain=0, no_threads="it is too little work")
    return way


def _in_words(ways: list[Way]) -> str:
    """An operation on a matrix is a nest, in which one loop may have lanes and another threads."""
    main, lanes = max(ways, key=lambda way: way.cycles), max(way.lanes for way in ways)
    no_lanes = main.no_lanes if lanes == 1 else None
    no_threads = None if any(way.grain for way in ways) else main.no_threads
    if not no_threads and threads.count() == 1:
        no_threads = "this process has one core"
    if no_lanes and no_lanes == no_threads:
        return f"no vectors or threads, because {no_lanes}"
    return "; ".join(
        [
            f"no vectors, because {no_lanes}" if no_lanes else f"vectors of {lanes}",
            f"no threads, because {no_threads}" if no_threads else f"{threads.count()} threads",
        ]
    )
