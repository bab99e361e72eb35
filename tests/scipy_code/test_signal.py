"""The filters and convolutions of `scipy.signal`."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("jax")
signal = pytest.importorskip("scipy.signal")

from scipy_calls import assert_gradient, assert_raises_alike, assert_staged, normal  # noqa: E402

from converter import function  # noqa: E402

B, A = signal.butter(3, 0.3)
SOS = signal.butter(3, 0.3, output="sos")
MODES = "full", "same", "valid"


def test_recursive_filters():
    long = np.r_[1, normal(30) / 50]

    def calls(x, b, zi):
        return [
            signal.lfilter(B, A, x),
            signal.lfilter(b, [2, 0.5], x, 0, zi),
            signal.lfilter(b, 2, x, 0, zi),
            signal.lfilter(b * 1j, long, x[0]),
            signal.lfilter(np.float32([1]), np.float32([1, 0.5]), x[0].astype(np.float32)),
            signal.sosfilt(SOS, x, 0, np.stack([zi, -zi])),
        ]

    assert_staged(calls, (normal(9, 40), normal(3), normal(2, 40)))


def test_forwards_and_backwards():
    def calls(x, b, sos):
        return [
            [signal.filtfilt(B, A, x[0], padtype=kind) for kind in ("even", "constant", None)],
            signal.filtfilt(b, A, x.T, 0),
            signal.sosfiltfilt(SOS, x),
            signal.sosfiltfilt(sos, x[0]),
        ]

    assert_staged(calls, (normal(2, 30), B, SOS))


def test_faulty_coefficients():
    assert_raises_alike(lambda a: signal.lfilter(B, a, np.ones(5)), (A,), (A * 0,))
    assert_raises_alike(lambda sos: signal.sosfilt(sos, np.ones(5)), (SOS,), (SOS * 2,))


@pytest.mark.parametrize("name", ["correlate", "fftconvolve"])
def test_convolutions(name):
    convolve = getattr(signal, name)

    def calls(x, w):
        pairs = (x[0], w[0]), (w[0], x[0] * 1j), (x, w), (w, x)
        return [convolve(*pair, mode) for pair in pairs for mode in MODES]

    assert_staged(calls, (normal(5, 7), normal(2, 4)))


@pytest.mark.filterwarnings("ignore")
def test_the_method_is_scipys_choice():
    image = normal(90, 90)
    image[2, 2] = np.nan
    assert_staged(lambda x: signal.convolve(x, normal(9, 9)), (image,))


def test_methods_axes_and_types():
    def calls(x, w):
        whole = (x[:9] * 9).astype(np.int32)
        return [
            signal.convolve(x, w, "same"),
            signal.oaconvolve(np.tile(x, 15), w, "same"),
            signal.convolve(whole, whole[:3]),
            signal.correlate(whole, whole[:3], method="fft"),
            signal.oaconvolve(x.reshape(5, -1), w[None, :4], "valid", axes=1),
            signal.fftconvolve(x.reshape(5, -1), w.reshape(5, -1), "same", axes=-1),
            signal.fftconvolve(x.astype(np.float32), np.float32([1, 2])),
        ]

    assert_staged(calls, (normal(600), normal(500)))


@pytest.mark.filterwarnings("ignore")
def test_how_far_a_nan_reaches():
    def calls(x, w):
        return signal.convolve(x, w), signal.fftconvolve(x, w), signal.lfilter(w, 1, [x, x])

    spoilt = np.array([1, np.nan, 2])
    assert_staged(calls, (np.r_[spoilt, normal(6)], normal(3)), (normal(9), spoilt))


@pytest.mark.parametrize("name", ["convolve2d", "correlate2d"])
def test_in_a_plane(name):
    convolve = getattr(signal, name)

    def calls(x, w):
        return [
            convolve(x, w, "full", "symm"),
            convolve(x, w * 1j, "same", "wrap"),
            convolve(w, x, "same", fillvalue=2),
            convolve(w, x, "valid"),
            convolve(x.astype(np.int16), np.int16([[1, -2]])),
        ]

    assert_staged(calls, (normal(5, 6) * 3, normal(2, 3)))


def test_smoothing_and_trends():
    def calls(x):
        return [
            signal.savgol_filter(x, 5, 2),
            signal.savgol_filter(x, 6, 3, deriv=1, delta=0.5, axis=0),
            signal.savgol_filter(x.astype(np.float32), 5, 2, mode="wrap"),
            signal.detrend(x),
            signal.detrend(x, 0, bp=[3, 4]),
            signal.detrend(x, type="constant"),
        ]

    assert_staged(calls, (normal(8, 20),))


def test_gradients():
    def calls(x, b, a):
        return [
            signal.filtfilt(b, a, x),
            signal.sosfilt(SOS, x),
            signal.convolve(x, b),
            signal.fftconvolve(x, a),
            signal.detrend(signal.savgol_filter(x, 5, 2)),
        ]

    assert_gradient(calls, normal(20), B, A)


def test_initial_conditions_of_sections():
    assert_staged(lambda sos: signal.sosfilt_zi(sos), (signal.butter(3, 0.2, output="sos"),))


def test_initial_conditions_need_a_first_coefficient():
    compiled = function(lambda a: signal.lfilter_zi([1.0, 0.5], a), framework="jax")
    with pytest.raises(ValueError):
        compiled(np.array([0, 1, 0.5]))
