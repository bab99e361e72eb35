"""A loop that prints or logs is still a kernel, which calls Python on the path that does."""

import logging
import re

import numpy as np
import pytest
from in_kernels import compiled, marks

from converter import convert

jax = pytest.importorskip("jax")
with_64_bits = pytest.importorskip("converter.frameworks.jax.versions").with_64_bits


def progress(x, limit):
    print("start", len(x))
    for at in range(len(x)):
        x[at] = x[at - 1] + 1.5
        if x[at] > limit and at % 40 == 0:
            print(f"{at}: {x[at]:.1f}", x[:2], at > 100)
    print("end")
    return x.sum()


def around_a_transform(x, limit):
    total = progress(x, limit)
    print(round(float(np.fft.rfft(x)[1].real)))
    return progress(x, limit) + total


def under_jit(original):
    def run(*args):
        with with_64_bits():
            result = jax.jit(convert(original, numpy=True))(*args)
        jax.effects_barrier()
        return result

    return run


@pytest.mark.parametrize("compile_", [compiled, under_jit])
@pytest.mark.parametrize("original", [progress, around_a_transform])
def test_lines_come_in_pythons_order(original, compile_, capsys):
    texts = []
    for run in original, compile_(original):
        results = [float(run(np.zeros(size), 70.0)) for size in (200, 300)]
        texts.append((results, capsys.readouterr().out))
    assert texts[0] == texts[1]


def test_the_loop_stays_in_one_kernel():
    words = marks(progress, np.zeros(200), 70.0)
    assert "kernel" in words and "XLA" not in words


def test_each_lane_of_a_batch_prints_its_own_lines(capsys):
    limits = np.array([70.0, 200.0, 1e9])
    for limit in limits:
        progress(np.zeros(200), limit)
    want = re.findall(r"\d+: .*", capsys.readouterr().out)
    with with_64_bits():
        jax.jit(jax.vmap(convert(progress, numpy=True)))(np.zeros((3, 200)), limits)
    jax.effects_barrier()
    assert sorted(re.findall(r"\d+: .*", capsys.readouterr().out)) == sorted(want)


@pytest.mark.parametrize(("compile_", "kind"), [(compiled, OSError), (under_jit, Exception)])
def test_an_error_of_the_output_stops_the_kernel(compile_, kind):
    class Full(logging.Handler):
        def emit(self, record):
            raise OSError("the disk is full")

    logger = logging.Logger("full")
    logger.addHandler(Full())

    def endless(x):
        while x > 0:
            logger.warning("at %s", x)
        return x

    with pytest.raises(kind, match="the disk is full"):
        float(compile_(endless)(1.0))
