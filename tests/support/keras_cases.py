"""Keras programs, compiled and converted against eager. A process has one Keras back end, so
`test_keras_back_ends.py` runs this file once for each."""

import functools
import sys
import tempfile
import traceback
import warnings

import keras
import numpy as np
from keras import ops
from numpy.testing import assert_allclose

from converter import convert

BATCHES = np.float32([[3, 1, 2], [-1, -2, -1], [0.5, 4, 1], [-3, 0, 1]])


class SameShape(keras.layers.Layer):
    def compute_output_shape(self, shape):
        return shape


class Gate(SameShape):
    def call(self, x):
        while ops.sum(x) > 2:
            x = x / 2
        return x if ops.sum(x) > 0 else ops.zeros_like(x)


class Stateful(SameShape):
    """Dropout, batch statistics, noise and a counter, each under a traced test."""

    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(3)
        self.dropout = keras.layers.Dropout(0.5, seed=1)
        self.norm = keras.layers.BatchNormalization(momentum=0.5)
        self.seeds = keras.random.SeedGenerator(2)
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)

    def build(self, shape):
        self.dense.build(shape)
        self.norm.build(shape)

    def call(self, x, training=False):
        if ops.sum(x) > 0:
            y = self.dropout(self.dense(x), training=training) + self.norm(x, training=training)
        else:
            self.count.assign_sub(1)
            y = self.dense(x)
        left = ops.sum(ops.abs(x))
        while left > 3:
            y = y + keras.random.normal((3,), seed=self.seeds)
            self.count.assign_add(10)
            left = left - 1
        return y


def compiled_and_eager(make):
    for is_eager in (False, True):
        keras.utils.set_random_seed(0)
        # On JAX even eager training begins with a trace, which the original could not pass.
        model = make() if is_eager and keras.backend.backend() != "jax" else convert(make())
        jit = not is_eager and keras.backend.backend() == "torch"
        options = {"jit_compile": True} if jit else {"run_eagerly": is_eager}
        model.compile(keras.optimizers.SGD(0.1), "mse", **options)
        yield model


def assert_all_close(got, want):
    for got_part, want_part in zip(got, want, strict=True):
        assert_allclose(got_part, want_part, rtol=1e-4, atol=1e-5)


def case_sublayers_of_sequential_functional_and_lambda():
    def flip(x):
        return x if ops.sum(x) > 1 else -x

    def make():
        inputs = keras.Input([3])
        inner = keras.Sequential([Gate(), keras.layers.Lambda(flip, output_shape=(3,))])
        return keras.Model(inputs, keras.layers.Dense(2)(inner(inputs)))

    assert_all_close(*(m.predict(BATCHES, 1, verbose=0) for m in compiled_and_eager(make)))


def case_fit_updates_state_on_the_paths_taken():
    def trained(model):
        history = model.fit(BATCHES, BATCHES, 1, shuffle=False, verbose=0).history
        return [history["loss"], *map(ops.convert_to_numpy, model.variables)]

    def make():
        return keras.Sequential([keras.Input([3]), Stateful()])

    assert_all_close(*map(trained, compiled_and_eager(make)))


def case_a_model_builds_itself_in_a_branch():
    class Either(keras.Model):
        def __init__(self):
            super().__init__()
            self.first = keras.layers.Dense(2, kernel_initializer="ones")
            self.second = keras.layers.Dense(2, kernel_initializer="zeros", bias_initializer="ones")
            self.dropout = keras.layers.Dropout(0.5, seed=1)

        def call(self, x):
            if ops.sum(x) > 0:
                return self.dropout(self.first(x), training=True)
            return self.second(x)

    compiled, eager = compiled_and_eager(Either)
    eager.first.build((1, 3)), eager.second.build((1, 3))
    eager.built = True
    assert_all_close(*(m.predict(BATCHES[1:2], 1, verbose=0) for m in (compiled, eager)))
    assert len(compiled.trainable_weights) == 4 or keras.backend.backend() == "torch"


def case_a_models_own_loss_is_converted():
    class Clipped(keras.Sequential):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            loss = ops.mean((y - y_pred) ** 2)
            return loss if loss < 2 else ops.sqrt(loss)

    class ByHand(keras.Sequential):
        def compute_loss(self, x=None, y=None, y_pred=None, sample_weight=None, training=True):
            loss = ops.mean((y - y_pred) ** 2)
            return ops.where(loss < 2, loss, ops.sqrt(loss))

    def make():
        return next(kinds)([keras.Input([3]), keras.layers.Dense(3)])

    def trained(model):
        model.fit(BATCHES, BATCHES, 1, shuffle=False, verbose=0)
        return model.get_weights()

    kinds = iter([Clipped, ByHand])
    assert_all_close(*map(trained, compiled_and_eager(make)))


def case_a_mask_passes_through_a_branch():
    class Pooled(keras.Model):
        def __init__(self):
            super().__init__()
            self.embed = keras.layers.Embedding(5, 2, mask_zero=True)
            self.dense = keras.layers.Dense(2)
            self.pool = keras.layers.GlobalAveragePooling1D()
            self.embed.build((1, 3)), self.dense.build((1, 3, 2))
            self.built = True

        def call(self, tokens):
            x = self.embed(tokens)
            if ops.sum(tokens) > 3:
                x = self.dense(x)
            for _ in range(ops.max(tokens)):
                x = self.dense(x)
            return self.pool(x)

    tokens = np.int32([[1, 0, 0], [4, 2, 0]])
    assert_all_close(*(m.predict(tokens, 1, verbose=0) for m in compiled_and_eager(Pooled)))


def case_a_loss_under_a_traced_test():
    class Penalised(SameShape):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(3, activity_regularizer="l2")
            self.dense.build((1, 3))

        def call(self, x):
            if ops.sum(x) > 0:
                x = self.dense(x)
            return x

    def make():
        return keras.Sequential([keras.Input([3]), Penalised()])

    assert_all_close(
        *([m.evaluate(BATCHES, BATCHES, 1, verbose=0)] for m in compiled_and_eager(make))
    )


def case_a_converted_model_is_saved_as_the_original():
    model = keras.Sequential([keras.Input([3]), Gate(), keras.layers.Dense(2)])
    with tempfile.TemporaryDirectory() as folder:
        convert(model).save(f"{folder}/model.keras")
        loaded = keras.saving.load_model(f"{folder}/model.keras", {"Gate": Gate})
    assert type(loaded) is keras.Sequential
    assert_all_close(loaded.get_weights(), model.get_weights())


def case_pytorch_runs_plain_python_without_jit_compile():
    if keras.backend.backend() != "torch":
        return

    class Noting(SameShape):
        def call(self, x):
            if ops.sum(x) > 0:
                notes.append(x.tolist()[0])
            return x

    notes = []
    convert(keras.Sequential([keras.Input([3]), Noting()])).predict(BATCHES, 1, verbose=0)
    assert notes == BATCHES[::2].tolist()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if torch := sys.modules.get("torch"):  # The same graphs, without the wait for a C++ compiler.
        torch.compile = functools.partial(torch.compile, backend="aot_eager")
    for name, case in list(globals().items()):
        if name.startswith("case_") and all(part in name for part in sys.argv[1:]):
            try:
                case()
                print("passed", name)
            except Exception:
                print("failed", name, traceback.format_exc(-4))
