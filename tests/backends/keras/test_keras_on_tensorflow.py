import numpy as np
import pytest
from tensorflow_modes import MODES, assert_same, every_mode, tf

from converter import StagingError, convert, is_converted, to_code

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

    class Penalised(keras.layers.Layer):
        def call(self, x):
            if x > 0:
                self.add_loss(x)
            return x

    counter = Counter()

    def count(x):
        if x > 0:
            counter(x)
        return counter.calls

    compiled = tf.function(convert(count))
    assert (compiled(tf.constant(1.0)), compiled(tf.constant(-1.0))) == (1, 0)
    with pytest.raises(StagingError, match="_losses"):
        tf.function(convert(Penalised()), autograph=False)(tf.constant(1.0))
