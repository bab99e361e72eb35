import math

import numpy as np
import pytest
from tensorflow_modes import tf

from converter import convert


def decay(x):
    rate, elapsed, steps = 0.1, 0.0, 0
    while x > 1 and elapsed < 2.5:
        x /= 2
        rate *= 0.9
        elapsed += 0.5 if x > 4 else 0.25
        steps += 1
    rate = max(math.sqrt(abs(-rate)), 0.01)
    if elapsed:
        rate += steps / 4
    return x * rate + abs(steps - 9) // 2


def on_lite(function, *example, wrap=convert):
    compiled = tf.function(wrap(function), autograph=False)
    concrete = compiled.get_concrete_function(*example)
    model = tf.lite.TFLiteConverter.from_concrete_functions([concrete], compiled).convert()
    interpreter = tf.lite.Interpreter(model_content=model)
    interpreter.allocate_tensors()

    def run(*arguments):
        for details, argument in zip(interpreter.get_input_details(), arguments, strict=True):
            interpreter.set_tensor(details["index"], argument)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    return run


def test_staged_numbers_run_on_lite():
    run = on_lite(decay, tf.constant(5.0))
    for x in np.float32([0.5, 5, 1000]):
        assert run(x) == pytest.approx(decay(tf.constant(x)).numpy(), rel=1e-5)


def test_floor_division_of_ints_is_exact_on_lite():
    def divide(pair):
        return int(pair[0]) // int(pair[1])

    run, random = on_lite(divide, tf.constant([1, 1], tf.int64)), np.random.default_rng(0)
    pairs = random.integers(-(2**62), 2**62, (500, 2)) >> random.integers(0, 62, (500, 2))
    for pair in [*pairs, np.array([2**63 - 1, 1]), np.array([-(2**63), 1])]:
        if pair[1]:
            assert run(pair) == divide(pair)


def power(n):
    rate = 1.0
    for _ in range(n):
        rate *= 0.9
    return rate


def test_tensorflow_keeps_64_bits_also_in_a_saved_model(tmp_path):
    module = tf.Module()
    module.power = tf.function(convert(power), [tf.TensorSpec((), tf.int32)])
    tf.saved_model.save(module, tmp_path)
    assert module.power(20).numpy() == tf.saved_model.load(tmp_path).power(20).numpy() == power(20)


def test_a_dataset_with_staged_floats_can_be_saved(tmp_path):
    rates = iter(tf.data.Dataset.range(3).map(convert(power)))
    tf.train.Checkpoint(rates=rates).save(tmp_path / "rates")
    assert [rate.numpy() for rate in rates] == [power(n) for n in range(3)]


def test_staged_floats_are_vectorised():
    def scale(x):
        return x * ((0.5 if x > 0 else 0.25) * 3)

    def mapped(xs):
        return tf.vectorized_map(convert(scale), xs, fallback_to_while_loop=False)

    assert list(tf.function(mapped, autograph=False)(tf.constant([2.0, -4.0]))) == [3, -3]


@pytest.mark.parametrize(
    "operation",
    [lambda n: n**3, lambda n: n & 6, lambda n: n | 8, lambda n: n << 2, lambda n: n >> 1],
)
def test_operators_that_lite_lacks_for_staged_ints(operation):
    with pytest.raises(Exception, match="neither a custom op nor a flex op"):
        on_lite(lambda n: operation(int(n)), tf.constant(3))(np.int32(3))


def test_lite_has_the_power_of_an_int32_tensor():
    assert on_lite(lambda n: n**3, tf.constant(1))(np.int32(3)) == 27


def test_an_int_that_does_not_fit_int32_wraps_on_lite_and_xla():
    def narrow(n):
        return tf.identity(int(n))

    n = tf.constant(2**32 + 5)
    assert on_lite(narrow, n)(n.numpy()) == 5
    assert tf.function(convert(narrow), jit_compile=True)(n) == 5


def test_a_tensor_inside_the_result_carries_a_check():
    def f(x):
        assert x > 0
        return {"doubled": [2 * x]}

    run = on_lite(f, tf.constant(1.0))
    assert run(np.float32(3)) == 6
    with pytest.raises(RuntimeError, match="gather index out of bounds"):
        run(np.float32(-3))


def test_a_staged_float_has_32_bits_on_lite():
    def gain(x):
        return (float(x) + 1e-10) - 1.0

    one = tf.constant(1.0)
    assert tf.function(convert(gain))(one).numpy() == gain(one) > 0
    assert on_lite(gain, one)(np.float32(1)) == 0


def test_a_check_on_lite_needs_the_result_that_was_computed_last():
    @convert
    def both(x):
        assert x > 0
        early = 2 * x
        return 3 * x, early

    def using(position):
        return on_lite(lambda x: both(x)[position], tf.constant(1.0), wrap=lambda model: model)

    with pytest.raises(RuntimeError, match="gather index out of bounds"):
        using(0)(np.float32(-1))
    assert using(1)(np.float32(-1)) == -2
