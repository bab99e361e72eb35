"""A cached `converter.function` call over the framework's own compiled call, on a tiny function."""

import time

import jax
import tensorflow as tf
import torch
from measuring import ratio, row

import converter


def affine(x, y):
    return x * 2 + y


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


if __name__ == "__main__":
    main()
