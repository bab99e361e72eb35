"""A program that is all kernel needs no XLA: it is called on NumPy's arrays where they lie."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np

from converter.frameworks.jax.checks.reporting import raise_now
from converter.frameworks.jax.optimising.graphs import Source
from converter.frameworks.jax.optimising.nests import is_plain, obstacle_on_this_machine
from converter.frameworks.jax.optimising.policy import Policy
from converter.kernels.cpu import objects
from converter.kernels.cpu.calling import BoundCall, Loaded, Report, Type
from converter.kernels.kernel import Kernel
from converter.kernels.lowering.blocks import can_hold


def call_of(source: Source, written: Mapping[int, int]) -> BoundCall | None:
    """`written` gives, for some inputs, the output that is to replace each."""
    if obstacle_on_this_machine() or not objects.are_as_assumed() or not is_plain(source.program):
        return None
    report = source.report
    graph = source.graph(Policy(is_cpu=True, is_final=True, makes_kernels=True, is_exact=True))
    inputs = [*graph.inputs, *graph.constants]
    if not graph.is_whole or not all(can_hold(x.dtype) for x in (*inputs, *graph.block.results)):
        return None
    # A failure that is only a value would come after the writes, and could not hold them back.
    may_fail_late = report is not None and not graph.block.results[report.position].equals(0)
    replaces = {
        slot: position
        for position, slot in written.items()
        if inputs[position].size > 1 and not may_fail_late
    }
    return BoundCall(
        Loaded(Kernel(graph.block, inputs, replaces)),
        [Type(value.shape, value.dtype) for value in graph.inputs],
        [np.array(constant, order="C") for constant in graph.constants.values()],
        [Type(value.shape, value.dtype) for value in graph.block.results],
        report and Report(report.position, functools.partial(raise_now, checks=report.checks)),
    )
