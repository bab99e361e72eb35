"""No input makes a kernel read or write outside an array."""

import gc
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from in_kernels import assert_like_python, compiled
from scripts import output_of

from converter import StagingError

pytest.importorskip("jax")
pytest.importorskip("llvmlite")


def at_page_edges(*arguments):
    script = Path(__file__).parents[1] / "support" / "at_page_edges.py"
    return subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)


def test_wild_indices_touch_no_protected_page():
    done = at_page_edges()
    assert done.returncode == 0, done.stderr
    assert int(done.stdout.split()[0]) > 1000


@pytest.mark.parametrize("safeguard", ["checks", "clamps"])
def test_that_notices_when_a_safeguard_is_taken_out(safeguard):
    assert -at_page_edges(safeguard).returncode in (signal.SIGSEGV, signal.SIGBUS)


def smooth(a, b):
    for i in range(1, len(a)):
        a[i] = a[i - 1] / 2 + b[i] + b[i - 1]
    return a.sum() + b.max(initial=0)


def unaligned(memory):
    return memory.view(np.uint8)[1:801].view(np.int64)


VIEWS = {
    "every third": lambda m: (m[:300:3], m[300::3]),
    "backwards": lambda m: (m[99::-1], m[:-101:-1]),
    "a column": lambda m: (m.reshape(100, 6)[:, 1], np.ones(100)),
    "one item, repeated": lambda m: (m[:100], np.broadcast_to(2.0, 100)),
    "unaligned": lambda m: (np.zeros(100), unaligned(m)),
    "empty": lambda m: (m[:0], m[:0].copy()),
    "one item": lambda m: (m[:1], m[1:2]),
    "the same": lambda m: (same := m[:100], same),
}


@pytest.mark.parametrize("name", VIEWS)
def test_arguments_as_they_lie_in_memory(name):
    ours, theirs = np.arange(600.0), np.arange(600.0)
    got, want = compiled(smooth)(*VIEWS[name](ours)), smooth(*VIEWS[name](theirs))
    np.testing.assert_allclose(got, want, rtol=1e-14)
    np.testing.assert_array_equal(ours, theirs)


def test_an_unaligned_argument_is_written():
    def double(a):
        for i in range(len(a)):
            a[i] *= 2

    ours, theirs = np.arange(600.0), np.arange(600.0)
    compiled(double)(unaligned(ours)), double(unaligned(theirs))
    assert ours.tobytes() == theirs.tobytes()


@pytest.mark.parametrize("shift", [1, 50])
def test_arguments_that_overlap_are_right_or_refused(shift):
    ours, theirs = np.arange(600.0), np.arange(600.0)
    try:
        compiled(smooth)(ours[shift : shift + 100], ours[:100])
    except StagingError as error:
        assert "memory" in str(error)
    else:
        smooth(theirs[shift : shift + 100], theirs[:100])
    np.testing.assert_array_equal(ours, theirs)


def test_an_index_into_an_empty_array_raises():
    def first(a, n):
        total = 0.0
        for i in range(n):
            total += a[i]
        return total

    assert_like_python(first, np.zeros(0), np.int64(3))
    assert_like_python(first, np.zeros(0), np.int64(0))


def test_machine_code_can_be_collected_in_any_order():
    for size in range(40, 44):
        run = compiled(smooth)
        assert run(np.zeros(size), np.ones(size)) == smooth(np.zeros(size), np.ones(size))
        del run
        gc.collect()


def test_without_checks_an_index_stays_inside_its_array():
    def poke(a, i):
        a[i] = -1
        return a[i + 1]

    memory = np.arange(60.0)
    assert compiled(poke, checks=False)(memory[:20], 30) in memory[:20]
    assert memory[20:].tolist() == list(range(20, 60))


TEMPORARIES = """
import re
import numpy as np
from converter import function

def megabytes(label):
    return int(re.search(label + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10

@function(framework="jax")
def chase(x, at):
    total, arrays = 0.0, [np.cumsum(x + k) for k in (1, 2, 3, 4, 5, 6)]
    for array in arrays:
        total += array[at]
    return total

large = np.ones(60 << 17)
chase(large[:100], 1), chase(large[:200], 1)
before = megabytes("VmRSS")
for x in large[: 15 << 17], large:
    chase(x, 1)
    print(megabytes("VmRSS") - before, megabytes("VmHWM") - before)
"""


@pytest.mark.skipif("sys.platform != 'linux'", reason="It reads Linux's figures.")
def test_temporary_memory_is_kept_between_calls_up_to_a_limit(tmp_path):
    """There are six arrays, of 15 MiB and then of 60 MiB."""
    kept, _, kept_of_more, peak = map(int, output_of(TEMPORARIES, tmp_path).split())
    assert kept >= 80 and kept_of_more < 256 + 16 and peak > 6 * 60
