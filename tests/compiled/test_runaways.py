"""A call that would never end raises what Python does, and does not take the machine."""

import sys

import pytest
from in_kernels import compiled
from scripts import output_of

from converter import function

SCRIPT = """
import resource
import numpy as np

resource.setrlimit(resource.RLIMIT_CPU, (100, 100))
import jax, jax.numpy as jnp
from converter import function

jax.devices()
size = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (size + (700 << 20),) * 2)

def depth(n):
    return 0 if n < 0 else depth(n + 1) + 1

def tail(n):
    return 0 if n < 0 else tail(n + 1)

def both(n):
    return 0 if n < 0 else both(n + both(-1))

def no_base(n):
    return no_base(n + 1) + 1

def counts(ids):
    return np.zeros(ids.max() + 1)

def rows(x, step):
    kept = []
    while step > 0:
        kept.append(x * step)
    return len(kept)

def outcome(run, *args):
    try:
        return run(*args)
    except Exception as error:
        return type(error).__name__

for target in depth, tail, both, no_base:
    print(outcome(function(target, framework="jax"), 1))
print(outcome(function(depth), jnp.int32(1)))
print(outcome(function(counts, framework="jax"), np.array([3, 10**13])))
print(outcome(function(lambda n: np.zeros(n), framework="jax"), 10**13))
print(outcome(run := function(rows, framework="jax"), np.ones(4000), 1), run(np.ones(4000), 0))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It needs Linux's limits.")
def test_runaway_calls_end_within_a_cap_on_memory_and_time(tmp_path):
    pytest.importorskip("jax")
    expected = ["RecursionError"] * 5 + ["MemoryError"] * 3 + ["0"]
    assert output_of(SCRIPT, tmp_path).split() == expected


@pytest.fixture
def set_limit():
    before = sys.getrecursionlimit()
    yield sys.setrecursionlimit
    sys.setrecursionlimit(before)


def height(n):
    return 0 if n == 0 else height(n - 1) + 1


def count_up(n, total):
    return total if n == 0 else count_up(n - 1, total + 1)


@pytest.mark.parametrize(
    ("target", "args", "refused"), [(height, (), 2000), (count_up, (0,), 2**21)]
)
def test_a_recursion_goes_as_deep_as_pythons_limit(set_limit, target, args, refused):
    run = compiled(target)
    set_limit(1000)
    assert run(990, *args) == run(990, *args) == 990
    with pytest.raises(RecursionError):
        run(refused, *args)
    set_limit(refused + 100)
    assert run(refused, *args) == refused


def test_a_size_that_one_run_has_shown_is_given_at_once():
    jnp = pytest.importorskip("jax.numpy")
    run = function(lambda ids: jnp.ones(ids.max()).sum())
    assert run(jnp.array([3, 10**6])) == 10**6
    assert run._traces.feedback.capacity < 1.2e6
