"""A program that is all kernel needs no XLA: it is called on NumPy's arrays where they lie."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.backends.hosting import Writes
from converter.frameworks.jax.checks.reporting import raise_now
from converter.frameworks.jax.optimising.graphs import Graph, Source
from converter.frameworks.jax.optimising.nests import is_plain, obstacle_on_this_machine
from converter.frameworks.jax.optimising.policy import Policy
from converter.kernels.cpu import objects
from converter.kernels.cpu.calling import BoundCall, Loaded, Report, Type
from converter.kernels.ir.graph import Value
from converter.kernels.kernel import Kernel
from converter.kernels.lowering.blocks import can_hold
from converter.sizes.calls import CallSizes
from converter.sizes.memory import Arrangement
from converter.sizes.polynomials import Atom

#: So many items still come from the heap, with no call of the system.
_FIRST_ROOM = 4096


class Call:
    """A kernel, which is bound to the shapes of each call."""

    def __init__(
        self, kernel: Kernel, graph: Graph, sizes: CallSizes, report: Report | None
    ) -> None:
        self._loaded, self._report, self._count = Loaded(kernel), report, len(graph.inputs)
        self._constants = [np.array(constant, order="C") for constant in graph.constants.values()]
        values = [*graph.inputs, *graph.block.results]
        self._dtypes = [value.dtype for value in values]
        sizes.bytes, sizes.is_room_free = kernel.bytes, not kernel.touches_spare_room
        if sizes.is_room_free:
            sizes.capacity = max(sizes.capacity, _FIRST_ROOM)
        self._shapes_in = sizes.function_for([value.shape for value in values])
        self._sizes, self.is_in_place = len(kernel.sizes), self._loaded.is_in_place
        self._latest: tuple[object, BoundCall] | None = None

    def bound(self, inputs: Sequence[Any]) -> BoundCall:
        shapes, latest = self._shapes_in(inputs), self._latest
        if latest is None or latest[0] != shapes:
            types, count = list(map(Type, shapes, self._dtypes)), self._count
            constants = [*self._constants, *shapes[-1][: self._sizes]]
            call = BoundCall(self._loaded, types[:count], constants, types[count:], self._report)
            latest = self._latest = shapes, call
        return latest[1]

    def __call__(self, inputs: Sequence[Any]) -> Sequence[Any]:
        return self.bound(inputs)(inputs)


def _strides_of(value: Value, lies: Arrangement) -> tuple[Atom | int, ...]:
    if lies.is_aligned and not any(lies.gaps):
        return ()
    *others, last = [has_gap for has_gap, n in zip(lies.gaps, value.shape, strict=True) if n != 1]
    return *(Atom(0, 0, 0) for _ in others), Atom(0, 0, 0) if last else value.dtype.itemsize


def call_of(source: Source, writes: Writes, sizes: CallSizes) -> Call | None:
    if obstacle_on_this_machine() or not objects.are_as_assumed() or not is_plain(source.program):
        return None
    report, kinds = source.report, source.program.in_avals
    slots = {position: slot for position, slot in writes.slots.items() if kinds[position].size}
    source = dataclasses.replace(source, written={} if writes.must_be_whole else slots)
    graph = source.graph(Policy.for_kernels(is_exact=True))
    inputs = [*graph.inputs, *graph.constants]
    if not graph.is_whole or not all(can_hold(x.dtype) for x in (*inputs, *graph.block.results)):
        return None
    # A failure that is only a value would come after the writes, and could not hold them back.
    may_fail_late = report is not None and not graph.block.results[report.position].equals(0)
    for position, (value, lies) in enumerate(zip(inputs, sizes.arrangements, strict=False)):
        value.is_callers = position in source.written and not may_fail_late
        if lies and value.size > 1 and (value.is_callers or position not in slots):
            value.strides = _strides_of(value, lies)
    return Call(
        Kernel(graph.block, inputs, {slot: at for at, slot in slots.items()}, is_direct=True),
        graph,
        sizes,
        report and Report(report.position, functools.partial(raise_now, checks=report.checks)),
    )
