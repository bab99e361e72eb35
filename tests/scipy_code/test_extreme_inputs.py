"""NaN, infinities, overflow and tiny weights, where the result depends on how SciPy computes."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("jax")
pytest.importorskip("scipy")

from scipy import ndimage, signal, stats  # noqa: E402
from scipy_calls import assert_gradient, assert_staged, normal  # noqa: E402

from converter import function  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")


def with_nan(array, *index):
    array = array.copy()
    array[index] = np.nan
    return array


@pytest.mark.parametrize(
    ("first", "second", "mode", "axes"),
    [
        ((300,), (5,), "full", None),
        ((7,), (200,), "valid", None),
        ((20,), (12,), "same", None),
        ((9000,), (450,), "same", None),
        ((60, 3), (4, 50), "full", None),
        ((3, 90), (1, 4), "same", 1),
        ((1, 90), (3, 4), "same", 1),
    ],
)
def test_a_nan_spoils_the_blocks_that_it_does_in_oaconvolve(first, second, mode, axes):
    x, w = normal(*first), normal(*second)
    middles = [[n // 2 for n in shape] for shape in (first, second)]
    assert_staged(
        lambda x, w: signal.oaconvolve(x, w, mode, axes),
        (x, w),
        (with_nan(x, *middles[0]), w),
        (with_nan(x, *[-1] * x.ndim), w),
        (x, with_nan(w, *middles[1])),
    )


def test_oaconvolve_has_a_gradient():
    assert_gradient(lambda x, w: [signal.oaconvolve(x, w)], normal(60), normal(4))


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64])
def test_a_filters_sum_that_c_cannot_convert_raises(dtype):
    def filtered(x):
        return ndimage.correlate1d(x, [2**20, 3, 1])

    assert_staged(filtered, (np.arange(5, dtype=dtype),))
    with pytest.raises(NotImplementedError, match="wider `output`"):
        function(filtered, framework="jax")(np.full(5, np.iinfo(dtype).max, dtype))


def test_weights_that_scipy_takes_for_symmetric():
    def calls(x, w):
        both = ndimage.correlate1d(x, w), ndimage.convolve1d(x, w + 2j * w[::-1])
        return [each * 1e17 for each in (*both, ndimage.correlate1d(x, [1e-17, 0, 3e-17]))]

    weights = [1e-17, 0, 3e-17], [2e-16, 1e-17, -1e-16], [1, 2, np.nan], [1, 2, 3]
    assert_staged(calls, *[(normal(6), np.array(w, float)) for w in weights])


def test_each_of_two_equal_weights_has_its_own_gradient():
    assert_gradient(lambda x, w: [ndimage.correlate1d(x, w)], normal(6), np.array([1.0, 2.0, 1.0]))


@pytest.mark.parametrize(
    ("family", "methods", "others"),
    [
        (stats.chi2, "pdf logpdf", ()),
        (stats.weibull_min, "pdf logpdf", ()),
        (stats.poisson, "pmf logpmf", ()),
        (stats.binom, "pmf cdf sf", (0.5,)),
        (stats.nbinom, "cdf logcdf sf", (0.5,)),
    ],
)
def test_an_infinite_shape(family, methods, others):
    def calls(x, shape):
        return [getattr(family, name)(x, shape, *others) for name in methods.split()]

    x = np.array([-1, 0, 0.5, 1, 2])
    assert_staged(calls, (x, np.float64(3)), (x, np.float64(np.inf)))
