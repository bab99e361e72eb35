from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tensorflow_modes import MODES, assert_same, every_mode, tf

from converter import convert, do_not_convert, is_converted, to_code

keras = pytest.importorskip("keras")
INPUTS = [tf.constant([[9.0, 4.0]]), tf.constant([[-0.1, -0.2]])]


class Halver(keras.layers.Layer):
    """Builds itself when it is first called."""

    def build(self, shape):
        self.size = shape[-1]
        self.scale = self.add_weight(shape=(self.size,), initializer="ones")

    def call(self, x, training=False):
        for _ in range(6):
            if tf.norm(x) < 1:
                break
            x = x * self.scale / self.size
        return -x if training else x


class Gate(keras.Model):
    def __init__(self):
        super().__init__()
        self.halver = Halver()
        self.stack = keras.Sequential([keras.layers.Dense(2), Halver()])
        self.bias = self.add_weight(shape=(1, 2), initializer="ones")

    def call(self, x):
        if tf.reduce_sum(x) > 0:
            return self.halver(x)
        return self.stack(x) if tf.reduce_min(x) > -5 else self.bias


class ConvertedGate(Gate):
    call = convert(Gate.call)


@every_mode
def test_a_converted_call_converts_sublayers_and_builds_them_in_a_branch(mode):
    model = ConvertedGate()
    compiled = tf.function(lambda x: model(x, training=True), **MODES[mode])
    inputs = [*INPUTS, tf.constant([[-9.0, 0.0]])]
    results = [compiled(x) for x in inputs]
    assert len(model.trainable_weights) == 5
    assert_same(results, [tf.convert_to_tensor(model(x, training=True)) for x in inputs])
    assert "call" not in vars(model.halver)


def test_convert_keeps_a_models_weights_and_leaves_the_original_alone():
    model = keras.Sequential([keras.Input([2]), keras.layers.Dense(2)])
    model.add(convert(Halver()))
    layer = Halver()
    layer.build((1, 2))
    for original in (layer, keras.Sequential([layer]), model):
        converted = convert(original)
        assert is_converted(converted) and not is_converted(original)
        assert isinstance(converted, type(original))
        compiled = tf.function(converted, autograph=False)
        assert_same([compiled(x) for x in INPUTS], [original(x) for x in INPUTS])
        assert list(map(id, converted.weights)) == list(map(id, original.weights))
    assert "tf.norm(x) < 1" in to_code(layer)


def test_fit_matches_eager_training():
    def trained(**options):
        keras.utils.set_random_seed(0)
        inputs = keras.Input([2])
        model = keras.Model(inputs, ConvertedGate()(inputs))
        model.compile(keras.optimizers.SGD(0.1), "mse", **options)
        model.fit(np.concatenate(INPUTS), np.ones((2, 2)), batch_size=1, shuffle=False, verbose=0)
        return model.get_weights()

    assert_same(trained(), trained(run_eagerly=True))


def test_a_layers_own_attributes_are_state():
    class Counter(keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.calls = 0

        def call(self, x):
            self.calls += 1
            return x

    counter = Counter()

    def count(x):
        if x > 0:
            counter(x)
        return counter.calls

    compiled = tf.function(convert(count))
    assert (compiled(tf.constant(1.0)), compiled(tf.constant(-1.0))) == (1, 0)


def test_losses_are_those_of_the_last_call_on_the_path_taken():
    class Penalised(keras.layers.Layer):
        def call(self, x):
            self.add_loss(x)
            for _ in range(x):
                self.add_loss(10 * x)
            return x

    layer = Penalised()

    def total(x):
        layer(x + 1)
        if x > 1:
            layer(x)
        return sum(layer.losses)

    compiled = tf.function(convert(total), autograph=False)
    for x in map(tf.constant, (0, 1, 3)):
        assert compiled(x) == total(x)


def test_keras_is_as_it_was_after_a_trace():
    def members():
        return [dict(vars(kind)) for kind in (keras.Variable, keras.Layer, keras.StatelessScope)]

    before = members()
    tf.function(convert(Halver()), autograph=False)(INPUTS[0])
    assert members() == before


def test_lambda_layers_and_a_converted_model_inside_another():
    flip = keras.layers.Lambda(lambda x: x if tf.reduce_sum(x) > 0 else -2 * x)
    inner = convert(keras.Sequential([Halver(), keras.layers.Lambda(tf.square)]))
    inputs = keras.Input([2])
    model = keras.Model(inputs, inner(convert(flip)(inputs)))
    compiled = tf.function(model, autograph=False)
    assert_same([compiled(x) for x in INPUTS], [model(x) for x in INPUTS])


def test_the_cell_of_an_rnn_is_converted():
    class Cell(keras.layers.Layer):
        state_size = 2

        def call(self, x, states):
            total = states[0] + x if tf.reduce_sum(x) > 0 else states[0]
            return total, [total]

    layer, steps = keras.layers.RNN(Cell()), tf.stack([*INPUTS, *INPUTS], 1)
    assert_same(tf.function(convert(layer), autograph=False)(steps), tf.constant([[18.0, 8.0]]))


def test_a_models_own_train_step_may_skip_its_optimizer():
    class Skipping(keras.Sequential):
        def train_step(self, x):
            if tf.reduce_sum(x) > 0:
                self.optimizer.apply([tf.transpose(x)], self.trainable_weights)
            return {}

    def trained(wrap, **options):
        dense = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
        model = wrap(Skipping([keras.Input([2]), dense]))
        model.compile(keras.optimizers.SGD(0.1), **options)
        model.fit(np.concatenate(INPUTS), batch_size=1, shuffle=False, verbose=0)
        return model.get_weights(), model.optimizer.iterations.numpy()

    assert_same(trained(convert), trained(lambda model: model, run_eagerly=True))


def test_on_a_path_with_no_mask_every_position_counts():
    masking, pool = keras.layers.Masking(), keras.layers.GlobalAveragePooling1D()

    def mean(x):
        return pool(masking(x) if tf.reduce_sum(x) > 0 else x)

    compiled, x = tf.function(convert(mean), autograph=False), tf.constant([[[4.0], [0.0]]])
    assert_same([compiled(x), compiled(-x)], [mean(x), mean(-x)])
    assert (mean(x), mean(-x)) == (4, -2)


def test_a_functional_model_needs_a_layer_converted_before_it_is_connected():
    class Flip(keras.layers.Layer):
        def call(self, x):
            return x if tf.reduce_sum(x) > 0 else -x

    assert convert(Flip())(keras.Input([2])).shape == (None, 2)
    with pytest.raises(Exception, match="compute_output_spec"):
        Flip()(keras.Input([2]))


def test_a_models_other_steps_are_converted():
    def magnitude(x):
        return x[0, 0] if x[0, 0] > 0 else -x[0, 0]

    class Steps(keras.Sequential):
        def predict_step(self, x):
            return magnitude(x)[None]

        def test_step(self, x):
            return {"size": magnitude(x)}

    class Metrics(keras.Sequential):
        def compute_metrics(self, x, y, y_pred, sample_weight=None):
            return {"size": magnitude(x)}

    # Keras leaves AutoGraph on, and that would stage these steps too.
    def sizes(kind, step):
        model = convert(kind([keras.Input([2]), keras.layers.Identity()]))
        model.compile(loss="mse")
        run = tf.function(lambda x: step(model, x), autograph=False)
        return [run(x) for x in INPUTS]

    wanted = [tf.constant(9.0), tf.constant(0.1)]
    assert_same(sizes(Steps, lambda model, x: model.predict_step(x)[0]), wanted)
    assert_same(sizes(Steps, lambda model, x: model.test_step(x)), wanted)
    assert_same(sizes(Metrics, lambda model, x: model.test_step((x, x))), wanted)


def test_a_converted_layer_shares_its_settings():
    original = keras.layers.Dropout(0.5)
    converted = convert(original)
    original.rate, converted.trainable = 0.25, False
    assert (converted.rate, original.trainable) == (0.25, False)


def test_a_stateless_scope_takes_an_assignment_only_on_its_path():
    count = keras.Variable(1.0)

    def counted(x):
        with keras.StatelessScope([(count, tf.constant(5.0))]) as scope:
            if tf.reduce_sum(x) > 0:
                count.assign_add(1.0)
        return scope.get_current_value(count)

    compiled = tf.function(convert(counted), autograph=False)
    assert [compiled(x) for x in INPUTS] == [6, 5] and count.numpy() == 1


def test_another_thread_sees_no_change_during_a_trace():
    layer, count, seen = keras.layers.Identity(), keras.Variable(1.0), []
    assign = keras.Variable.assign

    def use():
        with keras.StatelessScope() as scope:
            count.assign(7.0)
        count.assign(2.0), layer.add_loss(tf.constant(3.0)), layer.add_loss(tf.constant(4.0))
        seen.extend([keras.Variable.assign is not assign, scope.get_current_value(count)])

    with ThreadPoolExecutor(1) as pool:
        meanwhile = do_not_convert(lambda: pool.submit(use).result())

        def f(x):
            if tf.reduce_sum(x) > 0:
                meanwhile()
            return x

        tf.function(convert(f), autograph=False)(INPUTS[1])
    assert seen == [True, 7] and count.numpy() == 2 and layer.losses == [3, 4]


def test_training_under_xla_needs_a_bound_for_a_loop():
    class Shrink(keras.layers.Layer):
        def call(self, x):
            while tf.reduce_max(x) > 1:
                x = x / 2
            return x

    model = convert(keras.Sequential([keras.layers.Dense(2), Shrink()]))
    model.compile("sgd", "mse", jit_compile=True)
    with pytest.raises(Exception, match="set_loop_options"):
        model.train_on_batch(INPUTS[0], INPUTS[0])
