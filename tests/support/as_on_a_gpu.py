"""Runs each kernel by its plan for a GPU, on the CPU. A launch's lanes run in a random order."""

import ctypes
import random

from converter.frameworks.jax.optimising import direct
from converter.kernels import kernel
from converter.kernels.analysis.independence import Independence
from converter.kernels.analysis.schedule import Way
from converter.kernels.cpu import machine
from converter.kernels.gpu import dividing, launches, plan
from converter.kernels.llvm import sharing
from converter.kernels.llvm.text import word

_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
#: The number of lanes in each launch so far.
launched = []


@ctypes.CFUNCTYPE(None, _TASK, ctypes.c_void_p, ctypes.c_int64)
def _launch(task, context, lanes):
    launched.append(lanes)
    for lane in random.Random(lanes).sample(range(lanes), lanes):
        task(context, lane)


def _schedule(program, vector_bytes):
    made = launches.launches_of(plan.planned(program))
    program.nodes, program.results = made.program.nodes, made.program.results
    return {launch: Way(Independence(), grain=1) for launch in made.sums}


def use_the_plan(monkeypatch):
    """A chunk of a loop on threads is then one lane."""
    launched.clear()
    machine.define_symbol("launch_on_the_cpu", ctypes.cast(_launch, ctypes.c_void_p).value)
    monkeypatch.setattr(sharing, "SHARE_OUT", "launch_on_the_cpu")
    monkeypatch.setattr(sharing, "_MOST_CHUNKS", 2**40)
    monkeypatch.setattr(sharing, "_portions", lambda *_: (word(1), word(1)))
    monkeypatch.setattr(kernel, "schedule", _schedule)
    monkeypatch.setattr(direct, "call_of", lambda *_: None)


def launch_wherever_allowed(monkeypatch):
    monkeypatch.setattr(plan, "LAUNCH", 1e-9)
    monkeypatch.setattr(dividing, "_WIDE", 2)


def have_few_lanes(monkeypatch):
    """Each lane takes several iterations, and the tree has several levels."""
    for name, value in ("MOST_LANES", 13), ("MOST_RESULTS", 11), ("FAN", 3):
        monkeypatch.setattr(launches, name, value)
