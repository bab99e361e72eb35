"""Staged Python numbers behave as Python numbers do beside eager tensors."""

import math
import subprocess
import sys

import numpy as np
import pytest
from tensorflow_modes import assert_same, assert_stages, every_mode, staged, tf

from converter import StagingError


def mean_of_positive(xs):
    total = count = 0
    for x in xs:
        if x > 0:
            total += x
            count += 1
    return total / count, count, count * total, total < count, count - total


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32, np.int64])
def test_a_counter_takes_the_dtype_of_what_it_meets(dtype):
    assert_stages(mean_of_positive, np.array([1, -2, 4], dtype), np.array([3, 3, 3], dtype))


@every_mode
def test_a_float_does_not_pass_through_float32(mode):
    def decay(x, n):
        rate = 0.1
        for _ in range(n):
            rate *= 0.9
            x = x + rate
        return x, rate, 0.1 if n > 1 else x, x * (0.3 if n > 1 else 0.7)

    assert_stages(decay, (np.float64(1), 3), (np.float64(1), 0), mode=mode)


def test_arithmetic_is_pythons():
    def compute(n):
        i, flag = int(n), bool(n > 0)
        return [
            *(i / 2, i // 2, i % 3, -7 // i, 7.5 % i, i**2, i**-1, 2.0**i, i + 0.1, 2**40 * i),
            *(-i, +i, abs(i), ~i, i << 2, i >> 1, i & 6, i | 8, i ^ 5, i == 3.0, 2.5 < i),
            *(flag + flag, flag * 0.1, flag & True, flag ^ flag, np.float64(0.1) * i),
            *(np.array([0.1, 0.2]) * i, divmod(i, 2), divmod(7, i)),
        ]

    assert_stages(compute, 3, -5)


def test_math_functions():
    def compute(x):
        x = float(x)
        unary = math.cbrt, math.exp2, math.trunc, math.floor, math.atan, math.erf, math.isnan
        binary = math.copysign, math.fmod, math.atan2, math.hypot
        positive = math.log2, math.log10, math.sqrt, math.lgamma
        return (
            [f(x) for f in unary],
            [(f(x, -0.7), f(2, x)) for f in binary],
            [f(abs(x)) for f in positive],
        )

    assert_stages(compute, np.float64(2.6), np.float64(-8.1))


def test_tensorflow_takes_a_number_where_it_takes_pythons():
    @tf.function
    def scaled(x, factor):
        return x * factor

    def use(x, n):
        i, f = int(n), int(n) / 10
        wide = tf.cast(x, tf.float64)
        return [
            *(tf.zeros([i, 2]), tf.range(i), tf.fill([2], f), tf.sqrt(f) * x, tf.maximum(x, i)),
            *(tf.stack([i, 1]), tf.stack([wide, f]), tf.convert_to_tensor([[i, 0.5]])),
            *(tf.constant(f, tf.float64), tf.constant([i, 2]), tf.cast(i, tf.float32)),
            *(tf.where(i > 2, x, -x), tf.one_hot(i, 5), tf.reshape(tf.ones(6), [i, -1])),
            scaled(wide, f),
        ]

    assert_stages(use, (1.5, 3), (1.5, 2))


def test_a_list_of_numbers_stacks_as_it_does_eagerly():
    def positions(xs):
        found = []
        for i, x in enumerate(xs):
            found.append(i if x > 0 else -1)
        return tf.stack(found), xs[0] * found[-1]

    assert_stages(positions, [1.0, -1.0, 2.0])


def test_a_numpy_start_gives_way_to_tensors():
    def accumulate(xs):
        total = np.zeros(2)
        for x in xs:
            total = total + x
        return total

    assert_stages(accumulate, [[1.0, 2.0], [3.0, 4.0]])


def test_a_float_does_not_become_an_integer():
    def scale(n):
        return n * (0.5 if n > 0 else 1.5)

    with pytest.raises(TypeError):
        scale(tf.constant(1))
    with pytest.raises(TypeError):
        staged(scale, [tf.constant(1)])


@pytest.mark.parametrize("use", [lambda i: "ab" * i, chr])
def test_python_cannot_read_a_number(use):
    with pytest.raises((StagingError, TypeError)):
        staged(lambda n: use(int(n)), [tf.constant(1)])


WITH_NUMPY_BEHAVIOUR = """
import numpy as np, tensorflow as tf
tnp = tf.experimental.numpy
tnp.experimental_enable_numpy_behavior()
from tensorflow_modes import assert_stages

def mixed(xs, n):
    rate, hits = 0.1, 0
    for i in range(n):
        rate *= 0.5
        hits += xs[i] > rate
    return xs * rate, rate * xs, xs == rate, n * rate, tnp.sqrt(rate), xs[None][:, i], hits

assert_stages(mixed, (np.float32([1, 0, 2]), 3), (np.float32([1, 0, 2]), 1))
"""


def test_with_numpy_behaviour(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"import sys; sys.path[:] = {sys.path!r}\n{WITH_NUMPY_BEHAVIOUR}")
    run = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_functions_that_take_a_number_or_a_tensor_take_a_staged_number():
    def use(count, x):
        n = int(count)
        ragged = tf.RaggedTensor.from_row_lengths(x, [1, 1])
        return (
            tf.pad(x, [[n, 1]], constant_values=n / 10),
            tf.pad(x, [[1, 1]], constant_values=n),
            tf.eye(n),
            tf.maximum(n / 10, x),
            (n * ragged - n / 10).flat_values,
        )

    assert_stages(use, (1, np.array([0.15, 2.0])), (3, np.array([0.15, 2.0])))


def test_the_caller_gets_a_staged_number_as_a_tensor_of_64_bits():
    x = tf.constant(2.5)
    results = staged(lambda x: (int(x), float(x)), [x])(x)
    assert [(each.numpy(), each.dtype) for each in results] == [(2, tf.int64), (2.5, tf.float64)]


def test_a_length_and_an_index_have_64_bits():
    def scaled(xs):
        last = 0
        for i in range(tf.size(xs)):
            last = i * 2**40
        return last, len(xs) * 2**40

    assert_stages(scaled, [1.0, 2.0, 3.0], signature=[tf.TensorSpec([None])])


def test_a_cast_makes_an_integer_of_a_float():
    assert_stages(lambda n: n * tf.cast(2.5 if n > 0 else -1.5, tf.int32), 3, -3)


def test_lists_without_a_staged_number_are_left_to_tensorflow():
    def constants(x):
        assert tf.convert_to_tensor([1, 2**40]).op.type == "Const"
        return tf.convert_to_tensor([1, 2**40]), tf.convert_to_tensor((int(x), 2))

    x = tf.constant(3.0)
    assert_same(staged(constants, [x])(x), (tf.constant([1, 2**40]), tf.constant([3, 2])))
