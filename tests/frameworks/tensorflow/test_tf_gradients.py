import numpy as np
import pytest
from tensorflow_modes import MODES, assert_same, every_mode, tf

from converter import StagingError, convert, set_loop_options

WEIGHT = tf.Variable(0.7)


def branch(xs):
    return tf.sqrt(xs[0]) * WEIGHT if xs[0] > 0 else xs[1] * WEIGHT**2


def scan(xs):
    hidden, outputs = 0, []
    for x in xs:
        hidden = tf.tanh(hidden * WEIGHT + x)
        if hidden > 0.5:
            hidden = hidden / 2
        outputs.append(hidden)
    return tf.reduce_sum(tf.stack(outputs) ** 2)


def with_break(xs):
    total = 0.0
    for i in range(3):
        total += xs[i] * WEIGHT * (i + 1)
        if total > 1:
            break
    return total


def bounded_while(xs):
    x = xs[0] * WEIGHT
    while x > 1:
        set_loop_options(maximum_iterations=8)
        for y in xs[1:]:
            x = x * WEIGHT + y / 100
    return x


def unbounded_while(xs):
    x = xs[0] * WEIGHT
    while x > 1:
        x = x * WEIGHT
    return x


def gradients(function):
    def run(xs):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            result = function(xs)
        return result, tape.gradient(result, [xs, WEIGHT], unconnected_gradients="zero")

    return run


def assert_gradients(function, compiled):
    for xs in (tf.constant([4.0, 0.3, 2.0]), tf.constant([-1.0, 0.5, 0.1])):
        assert_same(compiled(xs), gradients(function)(xs))


@pytest.mark.parametrize("mode", ["plain", "xla"])
@pytest.mark.parametrize("function", [branch, scan, with_break, bounded_while])
def test_a_tape_inside_the_graph(function, mode):
    converted = convert(function, checks=mode != "xla")
    assert_gradients(function, tf.function(gradients(converted), **MODES[mode]))


@every_mode
def test_a_tape_outside_the_graph(mode):
    function = branch if mode == "xla" else scan  # No loop's tape can leave XLA.
    assert_gradients(function, gradients(tf.function(convert(function), **MODES[mode])))


def test_an_unbounded_loop_has_a_gradient_except_with_xla():
    run = gradients(convert(unbounded_while))
    assert_gradients(unbounded_while, tf.function(run, autograph=False))
    with pytest.raises(StagingError, match=r"(?s)while x > 1.*maximum_iterations"):
        tf.function(run, autograph=False, jit_compile=True)(tf.ones(3))


def test_item_writes_and_tensor_arrays():
    def collected(xs):
        powers = tf.TensorArray(tf.float32, 3, element_shape=[], clear_after_read=False)
        for i in range(3 if xs[0] > 0 else 2):
            powers = powers.write(i, xs[i] ** 2 * WEIGHT)
        return tf.reduce_sum(powers.stack())

    def written(xs):
        xs = xs * 1
        for i in range(1, 3 if xs[0] > 0 else 2):
            xs[i] = xs[i - 1] * xs[i] * WEIGHT
        return tf.reduce_sum(xs)

    def by_hand(xs):
        second = xs[0] * xs[1] * WEIGHT
        return xs[0] + second + (second * xs[2] * WEIGHT if xs[0] > 0 else xs[2])

    assert_gradients(collected, tf.function(gradients(convert(collected)), autograph=False))
    assert_gradients(by_hand, tf.function(gradients(convert(written)), autograph=False))


def test_a_custom_gradient_in_a_block():
    @tf.custom_gradient
    def doubled_backwards(x):
        return x * 1, lambda gradient: 2 * gradient * x

    def function(xs):
        return doubled_backwards(xs[0]) if xs[0] > 0 else xs[0]

    assert_gradients(function, tf.function(gradients(convert(function)), autograph=False))


def test_a_second_derivative():
    def second(x):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = x
                while y < 10:
                    y = y * x if y > 0 else y + 1
            slope = inner.gradient(y, x)
        return outer.gradient(slope, x)

    assert tf.function(convert(second))(tf.constant(2.0)) == second(tf.constant(2.0)) == 48


def test_a_training_loop_over_a_dataset():
    data = tf.data.Dataset.from_tensor_slices([1.0, 2.0, 3.0])

    def train(weight):
        for x in data:
            with tf.GradientTape() as tape:
                error = weight * x - 2 * x
                loss = error**2 if abs(error) < 2 else abs(error)
            weight.assign_sub(0.1 * tape.gradient(loss, weight))

    def loss_over_data(xs):
        total = 0.0
        for x in data:
            total += x * xs[0] * WEIGHT
        return total

    eager, graph = tf.Variable(0.5), tf.Variable(0.5)
    train(eager)
    tf.function(convert(train))(graph)
    np.testing.assert_allclose(graph, eager, rtol=1e-6)
    assert_gradients(loss_over_data, tf.function(gradients(convert(loss_over_data))))


def test_an_input_of_the_path_not_taken_gets_zeros():
    def slope(x, y):
        with tf.GradientTape() as tape:
            tape.watch([x, y])
            result = x * x if x > 0 else y * y
        return tape.gradient(result, y)

    x, y = tf.constant(1.0), tf.constant(2.0)
    assert slope(x, y) is None and tf.function(convert(slope))(x, y) == 0


def test_a_tape_outside_xla_cannot_take_a_loop():
    run = gradients(tf.function(convert(bounded_while, checks=False), jit_compile=True))
    with pytest.raises(tf.errors.OpError, match="TensorList crossing the XLA/TF boundary"):
        run(tf.constant([4.0, 0.3, 2.0]))


def test_xla_refuses_the_check_of_maximum_iterations():
    with pytest.raises(StagingError, match=r"(?s)maximum_iterations.*checks=False"):
        tf.function(convert(bounded_while), jit_compile=True)(tf.ones(3))


def test_a_tape_outside_the_graph_takes_an_unbounded_loop():
    assert_gradients(unbounded_while, gradients(tf.function(convert(unbounded_while))))
