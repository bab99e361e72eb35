"""The little that the tests of `function` need of each framework."""

import contextlib

import pytest


class Jax:
    def __init__(self):
        self.jax = pytest.importorskip("jax")
        self.array = lambda values, dtype="float32": self.jax.numpy.array(values, dtype)
        self.sum = self.jax.numpy.sum
        self.outer_compiler = self.jax.jit

    def gradient(self, function, x):
        return self.jax.grad(function)(x)

    def quickly(self):
        return contextlib.nullcontext()


class Torch:
    def __init__(self):
        self.torch = torch = pytest.importorskip("torch")
        self.array = lambda values, dtype="float32": torch.tensor(
            values, dtype=getattr(torch, dtype)
        )
        self.sum = torch.sum
        self.outer_compiler = lambda f: torch.compile(
            lambda x: f(x), fullgraph=True, backend="eager"
        )

    def gradient(self, function, x):
        x = x.clone().requires_grad_()
        return self.torch.autograd.grad(function(x), x)[0]

    @contextlib.contextmanager
    def quickly(self):
        """Inductor takes seconds for each graph."""
        before = self.torch.compiler.get_default_backend()
        self.torch.compiler.set_default_backend("aot_eager")
        try:
            yield
        finally:
            self.torch.compiler.set_default_backend(before)


class TensorFlow:
    def __init__(self):
        self.tf = tf = pytest.importorskip("tensorflow")
        self.array = lambda values, dtype="float32": tf.constant(values, dtype)
        self.sum = tf.reduce_sum
        self.outer_compiler = lambda f: tf.function(lambda x: f(x), autograph=False)

    def gradient(self, function, x):
        with self.tf.GradientTape() as tape:
            tape.watch(x)
            result = function(x)
        return tape.gradient(result, x)

    def quickly(self):
        return contextlib.nullcontext()


def plain(array):
    return (array if hasattr(array, "tolist") else array.numpy()).tolist()
