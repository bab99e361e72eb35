"""Random nests give Python's results, however their iterations are shared out."""

import in_kernels
import numpy as np
import pytest
import random_loops
from sources import define

from converter import set_loop_options
from converter.kernels.analysis import independence


def check(seed):
    source = random_loops.source(seed, has_slices=seed % 2 == 1)
    nest = define(source, np=np, set_loop_options=set_loop_options)
    in_kernels.assert_like_python(nest, *random_loops.arguments(seed))


@pytest.mark.parametrize("seed", range(16))
def test_as_they_are_scheduled(seed):
    check(seed)


@pytest.mark.parametrize("seed", range(16, 64))
def test_with_vectors_and_threads_wherever_allowed(seed, monkeypatch):
    in_kernels.use_vectors_and_threads_wherever_allowed(monkeypatch)
    check(seed)


def test_they_notice_when_the_dependence_test_is_taken_out(monkeypatch):
    in_kernels.use_vectors_and_threads_wherever_allowed(monkeypatch)
    monkeypatch.setattr(independence, "_never_meet", lambda *_: True)
    with pytest.raises(AssertionError, match="not equal"):
        for seed in range(16, 64):
            check(seed)


@pytest.mark.parametrize("seed", range(3))
def test_the_first_best_value_of_a_nest_wins(seed, monkeypatch):
    def closest(x):
        best, first, second = 99, -1, -1
        for i in range(len(x)):
            for j in range(i):
                if abs(x[i] - x[j]) < best:
                    best, first, second = abs(x[i] - x[j]), i, j
        return best, first, second

    in_kernels.use_vectors_and_threads_wherever_allowed(monkeypatch)
    x = np.random.default_rng(seed).integers(0, 3000, 300)
    in_kernels.assert_like_python(closest, x)
    assert "uses a value from the one before" not in in_kernels.marks(closest, x)
