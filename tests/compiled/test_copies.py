"""A `function` goes to other processes, and its copies there share traces but not state."""

import copy
import pickle

import cloudpickle
import numpy as np
import pytest
from in_kernels import compiled
from scripts import output_of

SCALE, CALLS = 2.0, 0

SENDER = """
import dataclasses, os, pickle, subprocess, sys
import cloudpickle, numpy as np
from converter import function

ours = function(framework="jax")
TABLE = np.arange(4.0)

def clipped(x):
    return x if x < 3 else 3

@ours
def look_up(i, scale=2):
    return TABLE[clipped(i)] * scale

@ours
def is_even(n):
    return True if n == 0 else not is_even(n - 1)

def adder(k):
    @ours
    def add(x):
        return look_up(x) + k
    return add

class Spring:
    def __init__(self, k):
        self.k = k

    @ours
    def force(self, x):
        return -self.k * x if x > 0 else 0.0

    @ours
    @classmethod
    def twice(cls, x):
        return cls(2.0).k * x

assert pickle.loads(pickle.dumps(look_up)) is look_up
sent = cloudpickle.dumps([look_up, is_even, adder(1), Spring(3.0).force, Spring(0).twice])
os.remove(__file__)  # As on another machine.
worker = "import pickle, sys; print(*(f(5) for f in pickle.load(sys.stdin.buffer)))"
subprocess.run([sys.executable, "-W", "error::UserWarning", "-Pc", worker], input=sent, check=True)
"""

WITH_JOBLIB = """
import joblib, numpy as np
from converter import function

def halved(x):
    return x / 2

@function(framework="jax")
def halvings(x):
    steps = 0
    while x > 1:
        x, steps = halved(x), steps + 1
    return steps

def task(x):
    return halvings(x), halvings.trace_count

tasks = (joblib.delayed(task)(2.0**n) for n in range(12))
steps, traces = zip(*joblib.Parallel(2, batch_size=1)(tasks))
assert steps == tuple(range(12)) and 1 <= sum(traces) <= 2, (steps, traces)
"""


def test_a_scripts_functions_run_in_a_worker_that_lacks_the_script(tmp_path):
    pytest.importorskip("jax")
    assert output_of(SENDER, tmp_path) == "6.0 False 7.0 -15.0 10.0\n"


def test_each_of_joblibs_workers_traces_once(tmp_path):
    pytest.importorskip("jax"), pytest.importorskip("joblib")
    output_of(WITH_JOBLIB, tmp_path)


def sent(value):
    return pickle.loads(cloudpickle.dumps(value))


def test_copies_share_a_trace_only_where_they_read_the_same(monkeypatch):
    inner, x = compiled(lambda x: x * SCALE), np.ones(2)
    run = compiled(lambda x: inner(x) + offsets[0])
    offsets = [0.0]
    first, (second, its_offsets) = sent(run), sent((run, offsets))
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    third = sent(run)
    for _ in range(3):
        assert [each(x)[0] for each in (first, second, third)] == [2, 2, 3]
    assert [each.trace_count for each in (first, second, third)] == [1, 0, 1]
    its_offsets[0] = 5.0
    assert (first(x)[0], second(x)[0]) == (2, 7)


def test_each_copy_writes_to_its_own_globals():
    def count(x):
        global CALLS
        CALLS += 1
        return x + CALLS

    first, second = sent(run := compiled(count)), sent(run)
    assert [each(0) for each in (first, second, second, first, first)] == [1, 1, 2, 2, 3]


def test_each_copy_reads_its_own_globals_by_a_computed_name(monkeypatch):
    pair = compiled(lambda x: x * globals()["SCA" + "LE"]), lambda: SCALE
    first, _ = sent(pair)
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    second, _ = sent(pair)
    assert (first(1.0), second(1.0)) == (2, 3)


def double(x):
    return 2 * x


def test_plain_pickles_of_an_importable_target_share_their_traces():
    copies = [pickle.loads(pickle.dumps(compiled(double))), copy.deepcopy(compiled(double))]
    assert [(each(2), each.trace_count) for each in copies] == [(4, 1), (4, 0)]
