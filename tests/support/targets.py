"""The ways of compiling a function, behind one interface, for tests that run on all of them."""

import functools
import types

import numpy as np
import pytest

from converter import convert, to_python

_FUNCTIONS = "abs argmax exp isfinite log ones_like sqrt stack tanh where zeros_like".split()


def _namespace(module, **overrides):
    """The few array functions that the shared programs use. A module, as the real ones are."""
    xp = types.ModuleType("xp")
    vars(xp).update({name: getattr(module, name, None) for name in _FUNCTIONS}, **overrides)
    return xp


NUMPY = _namespace(
    np,
    zeros=lambda shape: np.zeros(shape, np.float32),
    int_zeros=lambda shape: np.zeros(shape, np.int64),
    sum=np.sum,
    copy=np.copy,
)


def as_numpy(argument):
    array = np.array(argument)
    return (array.astype(np.float32) if array.dtype.kind == "f" else array)[()]


class Jax:
    def __init__(self):
        self.jax = jax = pytest.importorskip("jax")
        jnp = jax.numpy
        self.tensor = jnp.asarray
        int_zeros = functools.partial(jnp.zeros, dtype=int)
        self.xp = _namespace(jnp, zeros=jnp.zeros, int_zeros=int_zeros, sum=jnp.sum, copy=jnp.copy)

    def stage(self, function, example):
        lowered = self.jax.jit(functools.partial(function, self.xp)).lower(*example)
        # Each program runs a few times only, so LLVM's optimiser would be most of a test.
        return lowered.compile({"xla_backend_optimization_level": 0})


class TensorFlow:
    def __init__(self):
        self.tf = tf = pytest.importorskip("tensorflow")
        self.tensor = tf.constant
        self.xp = _namespace(
            tf,
            zeros=lambda shape: tf.zeros(np.atleast_1d(shape)),
            int_zeros=lambda shape: tf.zeros(np.atleast_1d(shape), tf.int64),
            sum=tf.reduce_sum,
            copy=tf.identity,
            log=tf.math.log,
            isfinite=tf.math.is_finite,
        )

    def stage(self, function, example):
        compiled = self.tf.function(functools.partial(function, self.xp), autograph=False)
        return compiled.get_concrete_function(*example)


class TorchExport:
    def __init__(self):
        self.torch = torch = pytest.importorskip("torch")
        # As JAX does. The default device stays the CPU, so a constant on the wrong one shows.
        device = "cuda" if torch.cuda.is_available() else "cpu"
        self.tensor = functools.partial(torch.tensor, device=device)
        zeros = functools.partial(torch.zeros, device=device)
        int_zeros = functools.partial(zeros, dtype=torch.int64)
        self.xp = _namespace(
            torch, zeros=zeros, int_zeros=int_zeros, sum=torch.sum, copy=torch.clone
        )

    def stage(self, function, example):
        xp = self.xp

        class Program(self.torch.nn.Module):
            def forward(self, *args):
                return function(xp, *args)

        return self.torch.export.export(Program(), tuple(example)).module()


class TorchCompile(TorchExport):
    def stage(self, function, example):
        torch = self.torch
        torch.compiler.reset()
        compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
        compiled(self.xp, *example)

        def run(*args):
            with torch.compiler.set_stance("fail_on_recompile"):
                return compiled(self.xp, *args)

        return run


TARGETS = {
    "jax": Jax,
    "tensorflow": TensorFlow,
    "torch-export": TorchExport,
    "torch-compile": TorchCompile,
}


@functools.cache
def target_named(name):
    return TARGETS[name]()


def plain(result):
    if result is None or type(result) in (str, bool, int, float, complex):
        return result
    if isinstance(result, dict):
        return {key: plain(value) for key, value in result.items()}
    if isinstance(result, tuple | list):
        return [plain(value) for value in result]
    return np.asarray(result.detach().cpu() if hasattr(result, "detach") else result)


def _rank(dtype):
    return "bifc".index(dtype.kind.replace("u", "i").replace("V", "f"))


def assert_same(got, want):
    """Widths are each framework's own, so dtypes agree in kind, and floats to the narrower's."""
    if isinstance(want, dict):
        assert got.keys() == want.keys()
        got, want = [got[key] for key in want], list(want.values())
    if isinstance(want, list):
        assert isinstance(got, list) and len(got) == len(want), (got, want)
        for got_part, want_part in zip(got, want, strict=True):
            assert_same(got_part, want_part)
    elif want is None or isinstance(want, str):
        assert got == want
    else:
        got, want = np.asarray(got), np.asarray(want)
        assert got.shape == want.shape, (got, want)
        # A scalar leaves in the widest type that it has on any path.
        ranks = _rank(got.dtype), _rank(want.dtype)
        assert ranks[0] == ranks[1] or ranks[0] > ranks[1] and not want.ndim, (got, want)
        if want.dtype.kind in "fc":
            precision = max(np.finfo(each.dtype).eps for each in (got, want))
            np.testing.assert_allclose(got, want, precision**0.6, 10 * precision)
        else:
            assert got.tolist() == want.tolist()


class Compiled:
    """`function(xp, *args)` converted and compiled. It cannot be traced again."""

    def __init__(self, target_name, function, example, **options):
        self._target, self._function = target_named(target_name), function
        self._run = self._target.stage(convert(function, **options), self._tensors(example))

    def _tensors(self, arguments):
        return [self._target.tensor(as_numpy(argument)) for argument in arguments]

    def __call__(self, *arguments):
        self._given = self._tensors(arguments)
        return plain(to_python(self._run(*self._given)))

    def assert_agrees(self, arguments):
        """With plain Python: in its result and written arrays, or in the class of its error."""
        arrays = [as_numpy(argument) for argument in arguments]
        try:
            want = plain(self._function(NUMPY, *arrays))
        except Exception as error:
            with pytest.raises(Exception, match=type(error).__name__):
                self(*arguments)
            return
        assert_same(self(*arguments), want)
        if isinstance(self._target, TorchExport):  # The others' arrays are immutable.
            for tensor, array in zip(self._given, arrays, strict=True):
                if array.ndim:
                    assert_same(plain(tensor), array)


def assert_stages(target_name, function, inputs, **options):
    """Compiled for the first input, it agrees with plain Python on all of them."""
    compiled = Compiled(target_name, function, inputs[0], **options)
    for arguments in inputs:
        compiled.assert_agrees(arguments)
