"""The linear filters of `scipy.ndimage`."""

import pytest

np = pytest.importorskip("numpy")
jax = pytest.importorskip("jax")
ndimage = pytest.importorskip("scipy.ndimage")
with_64_bits = pytest.importorskip("converter.frameworks.jax.versions").with_64_bits

from scipy_calls import assert_close, assert_gradient, assert_staged, normal  # noqa: E402

from converter import convert, function  # noqa: E402

MODES = "reflect", "constant", "nearest", "mirror", "wrap"


def test_modes_and_origins():
    def calls(x, w):
        return [
            [ndimage.correlate1d(x, w, 0, mode=mode, cval=2.0, origin=1) for mode in MODES],
            [ndimage.convolve1d(x[0, :2], w, mode=mode, origin=-2) for mode in MODES],
            ndimage.correlate(x, w.reshape(2, 3), mode="grid-wrap", origin=(-1, 1)),
            ndimage.convolve(x, w.reshape(3, 2), mode="mirror"),
            ndimage.convolve(x * 1j + 1, w.reshape(3, 2) + 1j),
            ndimage.correlate1d(x, w + 1j),
        ]

    assert_staged(calls, (normal(7, 5), normal(6)))


def test_named_filters():
    def calls(x):
        return [
            ndimage.gaussian_filter(x, (0.6, 5.0), order=(1, 0), mode=["wrap", "nearest"]),
            ndimage.gaussian_filter(x.astype(np.float32), (0, 0.5)),
            ndimage.gaussian_filter1d(x, 1.5, 0, order=3, radius=2),
            ndimage.uniform_filter(x, (4, 3), origin=(1, 0)),
            ndimage.laplace(x.astype(np.float32)),
            ndimage.sobel(x, 0),
            ndimage.prewitt(x, mode="constant", cval=1.0),
        ]

    assert_staged(calls, (normal(21, 30),))


def test_a_traced_width():
    def calls(x, sigma):
        edged = ndimage.gaussian_filter1d(x, sigma + 0.1, 0, 1, mode="constant", cval=2.0)
        return ndimage.gaussian_filter(x, sigma), edged

    assert_staged(calls, *[(normal(6, 7), np.float64(sigma)) for sigma in (0.8, 0, 20)])


def test_a_traced_size():
    """SciPy's private C would crash on the sizes that a trial makes up."""

    def calls(x, size):
        return ndimage.uniform_filter(x, size), ndimage.minimum_filter(x, size)

    x = normal(5, 4)
    assert_close(function(calls, framework="jax")(x, 3), calls(x, 3))
    with with_64_bits():
        found = jax.jit(convert(calls, numpy=True))(x, 3)
    assert_close(list(map(np.asarray, found)), calls(x, 3))


def test_integers_wrap_and_truncate():
    def calls(x):
        return (
            ndimage.sobel(x),
            ndimage.uniform_filter(x),
            ndimage.gaussian_filter(x, 0.5, output=float),
        )

    assert_staged(calls, ((normal(6, 7) * 100).astype(int).astype(np.uint8),))


def test_output_and_nan():
    def calls(x, w):
        out, same = np.zeros(x.shape, np.float32), x.copy()
        assert ndimage.correlate(x, w, out) is out
        ndimage.gaussian_filter1d(same, 0.3, output=same)
        cross = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
        return out, same, ndimage.convolve(x, cross), ndimage.uniform_filter1d(x, 3)

    x = normal(6, 7)
    x[2, 2] = np.nan
    assert_staged(calls, (x, np.eye(3)))


def test_gradients():
    def calls(x, w, sigma):
        smooth = ndimage.gaussian_filter(x, sigma)
        return smooth, ndimage.convolve(x, w), ndimage.uniform_filter(x), ndimage.laplace(x)

    assert_gradient(calls, normal(6, 7), np.eye(3), np.float64(0.8))
