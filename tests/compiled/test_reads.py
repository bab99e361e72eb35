"""However a function reads state, it sees a change, and is not traced again without one."""

import importlib
import linecache
import math
import os
import random
import socket
import sys
import time
import types
import uuid

import numpy as np
import pytest
from ways_to_read import WAYS

from converter import StagingError, do_not_convert, function


@pytest.mark.parametrize("way", WAYS)
def test_no_way_to_read_goes_stale(on_jax, way, monkeypatch, tmp_path):
    read, change = WAYS[way](monkeypatch, tmp_path)
    compiled, x = function(lambda x: x * read()), on_jax.array(2)
    assert (compiled(x), compiled(x), compiled.trace_count) == (2, 2, 1)
    change()
    assert compiled(x) == 10


def test_what_pytorch_keeps_beside_a_tensor_is_not_stale(on_torch):
    torch = on_torch.torch
    weight = torch.nn.Parameter(torch.tensor(1.0))
    weight.scale, weight.grad = 1, torch.tensor(1.0)
    optimizer = torch.optim.SGD([weight], lr=1.0)
    step = function(lambda x: x * weight.grad * weight.scale * optimizer.param_groups[0]["lr"])
    x = torch.tensor(1.0)
    assert step(x) == 1
    weight.grad = torch.tensor(2.0)
    assert step(x) == 2
    weight.scale = 3
    assert step(x) == 6
    optimizer.param_groups[0]["lr"] = 5.0
    assert step(x) == 30


def test_the_clock_and_fresh_seeds_are_read_on_every_call(on_jax):
    x = on_jax.array(0)
    for read in (
        lambda: time.perf_counter_ns(),
        lambda: np.random.default_rng().normal(),
        lambda: random.Random().random(),
        lambda: uuid.uuid4(),
    ):
        compiled = function(lambda x, read=read: str(read()))
        assert compiled(x) != compiled(x) and compiled.retraces[0].startswith("it calls")
    seeded = function(lambda x: x + np.random.default_rng(0).normal())
    assert seeded(x) == seeded(x) and seeded.trace_count == 1


def test_unconverted_code_reads_the_world_on_every_call(on_jax, tmp_path):
    x, path, (near, far) = on_jax.array(0), tmp_path / "rate", socket.socketpair()
    with near, far:
        for read in (
            lambda: time.perf_counter_ns(),
            lambda: np.random.default_rng().normal(),
            lambda: random.Random().random(),
            lambda: path.read_text(),
            lambda: near.recv(99),
        ):
            compiled, seen = function(lambda x, read=do_not_convert(read): str(read())), set()  # noqa: B008
            for text in "abc":
                path.write_text(text), far.send(text.encode())
                seen.add(compiled(x))
            assert len(seen) == 3 and sys.getprofile() is None
    seeded = do_not_convert(lambda: np.random.default_rng(0).normal() + random.Random(0).random())
    compiled = function(lambda x: x + seeded())
    assert compiled(x) == compiled(x) and compiled.trace_count == 1


def test_a_change_to_a_librarys_globals_is_made_by_each_call(on_jax, monkeypatch):
    for name, value in {"calls": [], "count": 0, "mode": "old"}.items():
        monkeypatch.setattr(math, name, value, raising=False)

    def count(x):
        math.count += 1

    def switch(x, mode="new"):
        math.mode = mode

    x, appends = on_jax.array(0), function(lambda x: math.calls.append(1))
    counts, switches = function(count), function(switch)
    for _ in range(3):
        math.mode = "old"
        appends(x), counts(x), switches(x), switches(x)
        assert math.mode == "new"
    assert (math.calls, math.count) == ([1, 1, 1], 3)
    with pytest.raises(StagingError, match="stores a traced value in `math`"):
        switches(x, x)
    assert math.mode == "new"


def test_the_clock_is_read_in_an_installed_package_but_not_for_a_progress_bar(on_jax, tmp_path):
    (path := tmp_path / "site-packages" / "timing.py").parent.mkdir()
    path.write_text("import time\ndef now(x):\n    return str(time.perf_counter_ns())\n")
    exec(compile(path.read_text(), path, "exec"), namespace := {"__name__": "timing"})
    compiled, x = function(namespace["now"]), on_jax.array(0)
    assert compiled(x) != compiled(x)
    tqdm = pytest.importorskip("tqdm").tqdm
    compiled = function(lambda x: x + sum(tqdm(range(3), file=sys.stderr)))
    assert [compiled(x) for _ in range(6)] == [3] * 6 and compiled.trace_count <= 3


def test_a_read_by_name_does_not_guard_what_was_not_read(on_jax, monkeypatch):
    class Model:
        pass

    model, x = Model(), on_jax.array(1)
    vars(model).update(w1=x, history=[])
    monkeypatch.setitem(globals(), "RATE_1", 1)
    monkeypatch.setenv("A_RATE", "1")

    @function
    def scaled(x, i=1):
        return x * getattr(model, f"w{i}") * globals()[f"RATE_{i}"] * int(os.environ["A_RATE"])

    for step in range(3):
        model.w1 = on_jax.array(step)
        model.history.append(step)
        monkeypatch.setitem(globals(), "STEP", step)
        monkeypatch.setenv("A_STEP", str(step))
        assert scaled(x) == step
    assert scaled.retraces == []
    monkeypatch.setenv("A_RATE", "2")
    assert scaled(x) == 4 and scaled.retraces == ["the environment variable A_RATE has changed"]


def test_a_write_that_only_the_log_finds_is_made_once_for_each_call(on_jax, monkeypatch):
    module = types.ModuleType("tallies")
    vars(module).update(__file__=__file__, calls=0)
    monkeypatch.setitem(sys.modules, "tallies", module)

    @function
    def note(x):
        tallies = importlib.import_module("tallies")
        tallies.calls += 1
        tallies.last = x * 2

    for value in (1, 2):
        note(on_jax.array(value))
        assert (module.calls, module.last) == (value, 2 * value)


def test_an_object_with_slots_whose_getattr_answers_for_any_name(xp):
    class Defaults:
        __slots__ = ("rate",)

        def __getattr__(self, name):
            return 3.0

    settings, x = Defaults(), xp.array(1)
    compiled = function(lambda x: x * settings.rate * settings.other)
    for settings.rate in (2.0, 4.0):
        assert compiled(x) == 3 * settings.rate


CELL = """
def relu(x):
    return x * RATE if x > 0 else 0 * x

def doubled(x):
    return 2 * relu(x)
"""


@do_not_convert
def run_cell(namespace, has_source=True):
    """As a notebook does: the same code, in a file of another name each time."""
    name = f"<cell {uuid.uuid4()}>" if has_source else "<string>"
    if has_source:
        linecache.cache[name] = len(CELL), None, CELL.splitlines(True), name
    exec(compile(CELL, name, "exec"), namespace)
    return namespace


def test_a_cell_that_is_run_again(xp):
    namespace, kept, x = {"RATE": 1}, [], xp.array(3)
    for rate in (1, 2, 3):
        kept.append(function(run_cell(namespace)["doubled"]))
        assert kept[-1](x) == 6 * namespace["RATE"]
        namespace["RATE"] = rate + 1
        assert kept[-1](x) == 6 * (rate + 1) and kept[-1].trace_count == 2


def test_a_function_that_each_call_compiles(on_jax):
    compiled = function(lambda x: run_cell({"RATE": 2})["doubled"](x))
    assert [compiled(on_jax.array(x)) for x in (3, -1)] == [12, 0]
    assert compiled.retraces[0].startswith("it compiles a new function")


def test_equal_code_is_converted_where_it_has_a_source(on_jax):
    hidden, shown = run_cell({"RATE": 1}, has_source=False), run_cell({"RATE": 2})
    compiled = function(lambda x: hidden["relu"](1) + shown["relu"](x))
    assert compiled(on_jax.array(3)) == 7
