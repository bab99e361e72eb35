"""A cached `converter.function` call of a tiny function, over the framework's own and Numba's."""

import time

import jax
import numba
import numpy as np
import tensorflow as tf
import torch
from measuring import ratio, row

import converter

#: Keeps the call of the lambda out of the figure.
REPEATS = range(100)


def affine(x, y):
    return x * 2 + y


def item(a, i):
    return a[i] + 1


def put(a, i):
    a[i] = 1.0


def beside_numba():
    a, b = np.ones(8), np.ones(8)
    calls = {"numbers": (affine, 1.0, 2.0), "an item": (item, a, 1), "a write": (put, a, 1)}
    calls["a new array"] = affine, a, b
    ratios = {}
    for name, (target, x, y) in calls.items():
        pair = converter.function(target, framework="jax"), numba.njit(target)
        ratios[name] = ratio(*(lambda f=f, x=x, y=y: [f(x, y) for _ in REPEATS] for f in pair))
    row("A cached call of tiny NumPy code over Numba's", ratios)


def main():
    frameworks = {
        "JAX": (jax.jit, jax.numpy.ones(8)),
        "PyTorch": (torch.compile, torch.ones(8)),
        "TensorFlow": (tf.function, tf.ones(8)),
    }
    ratios = {}
    for name, (compile_it, x) in frameworks.items():
        ours, theirs = converter.function(affine), compile_it(affine)
        calls = (lambda f=f, x=x: f(x, x) for f in (ours, theirs))
        ratios[name] = ratio(*calls, clock=time.perf_counter)
    row("A cached `function` call over the framework's own", ratios)
    beside_numba()


if __name__ == "__main__":
    main()
