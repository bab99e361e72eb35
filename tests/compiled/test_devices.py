"""Where `function(framework=...)` runs."""

import pickle

import numpy as np
import pytest

from converter import explain, function, verify

FRAMEWORKS = "jax", "torch", "tensorflow"
X = np.linspace(1, 9, 12)


def halve(x):
    steps = np.zeros(len(x))
    while x.max() > 1:
        x, steps = x / 2, steps + (x > 1)
    return steps


def spectrum(x):
    return np.abs(np.fft.rfft(halve(x)))


def has_gpu(name):
    framework = pytest.importorskip(name)
    if name == "torch":
        return framework.cuda.is_available()
    if name == "jax":
        return framework.default_backend() == "gpu"
    return bool(framework.config.list_logical_devices("GPU"))


@pytest.fixture(params=FRAMEWORKS)
def name(request):
    framework = pytest.importorskip(request.param)
    if request.param != "torch":
        yield request.param
        return
    before = framework.compiler.get_default_backend()
    framework.compiler.set_default_backend("aot_eager")
    yield request.param
    framework.compiler.set_default_backend(before)


def test_on_the_cpu(name):
    np.testing.assert_array_equal(function(halve, framework=name, device="cpu")(X), halve(X))


def test_on_a_gpu(name):
    if not has_gpu(name):
        pytest.skip("it needs a GPU")
    np.testing.assert_array_equal(function(halve, framework=name, device="gpu")(X), halve(X))


def test_a_gpu_that_is_absent(name):
    if has_gpu(name):
        pytest.skip("it needs a machine with no GPU")
    compiled = function(halve, framework=name, device="gpu")
    for each in compiled, pickle.loads(pickle.dumps(compiled)):
        with pytest.raises(RuntimeError, match="asks for a GPU, but .* finds no"):
            each(X)
    with pytest.raises(RuntimeError, match="asks for a GPU"):
        verify(compiled, [(X,)])
    assert "staged as a while loop" in explain(compiled, X).text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"framework": "jax", "device": "cuda"}, 'takes "cpu" or "gpu", not \'cuda\''),
        ({"device": "gpu"}, "needs a `framework`"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        function(halve, **options)


@pytest.mark.parametrize("target", [halve, spectrum])
def test_numpy_stays_on_the_cpu_where_jax_defaults_to_a_gpu(target):
    """With no GPU, whatever went to the default device would raise."""
    jax, compiled = pytest.importorskip("jax"), function(target, framework="jax")
    with jax.default_device("gpu"):
        for x in X, X, X[:7]:
            np.testing.assert_allclose(compiled(x), target(x), atol=1e-12)
        assert "^ kernel" in explain(compiled, X).text


@pytest.mark.parametrize("name", ["torch"], indirect=True)
def test_numpy_stays_on_the_cpu_where_pytorch_defaults_to_another_device(name):
    torch, compiled = pytest.importorskip(name), function(halve, framework=name)
    with torch.device("meta"):
        for _ in range(2):
            np.testing.assert_array_equal(compiled(X), halve(X))


def test_an_array_on_another_device_is_not_moved():
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="does not move an array that is on meta"):
        function(halve, framework="torch", device="cpu")(torch.ones(3, device="meta"))


def test_an_array_on_a_gpu_stays_there():
    if not has_gpu("jax"):
        pytest.skip("it needs a GPU")
    jax = pytest.importorskip("jax")
    compiled, x = function(halve, framework="jax"), jax.numpy.asarray(X)
    np.testing.assert_array_equal(compiled(x), halve(X))
    assert "GPU plan" in explain(compiled, x).text


def test_inside_other_compiled_code_the_device_is_the_callers():
    pytest.importorskip("jax")
    inner = function(halve, framework="jax", device="gpu")
    np.testing.assert_array_equal(function(lambda x: inner(x), framework="jax")(X), halve(X))
