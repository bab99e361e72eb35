"""Converted programs against the same written with `tf.while_loop`."""

import time

import numpy as np
import programs
import tensorflow as tf
from measuring import ratio, row

import converter


def collatz_steps(n):
    def step(n, steps):
        return tf.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), steps + 1

    return tf.while_loop(lambda n, _: n != 1, step, (n, 0))[1]


def gated_average(readings):
    def step(index, mean):
        reading = readings[index]
        updated = mean + 0.1 * (reading - mean)
        return index + 1, tf.where(abs(reading - mean) > 2, mean, updated)

    return tf.while_loop(lambda index, _: index < readings.shape[0], step, (0, 0.0))[1]


def compiled(function, argument):
    concrete = tf.function(function, autograph=False).get_concrete_function(argument)
    return lambda: concrete(argument).numpy()


def main():
    readings = np.random.default_rng(0).standard_normal(1000, np.float32)
    runs = {}
    for by_hand, value in {collatz_steps: 77031, gated_average: readings}.items():
        ours = compiled(converter.convert(getattr(programs, by_hand.__name__)), tf.constant(value))
        theirs = compiled(by_hand, tf.constant(value))
        np.testing.assert_allclose(ours(), theirs(), rtol=1e-4)
        runs[by_hand.__name__] = ratio(ours, theirs, clock=time.perf_counter)
    row("TensorFlow: run time over hand-written", runs)


if __name__ == "__main__":
    main()
