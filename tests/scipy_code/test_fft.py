"""`scipy.fft`."""

import pytest

np = pytest.importorskip("numpy")
pytest.importorskip("jax")
fft = pytest.importorskip("scipy.fft")

from scipy_calls import assert_gradient, assert_staged, normal  # noqa: E402


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_fourier_transforms(dtype):
    def calls(x):
        return [
            [each(x, 5, 0, "ortho") for each in (fft.fft, fft.ifft, fft.rfft, fft.ihfft)],
            [each(x) for each in (fft.irfft, fft.hfft, fft.fft2, fft.rfftn, fft.ihfft2)],
            [each(x * 1j + 1, (-1, 8)) for each in (fft.ifftn, fft.irfft2, fft.hfftn)],
            fft.fftn(x, 4, workers=2),
            fft.fftshift(x),
            [each(x) for each in (fft.ifft2, fft.rfft2, fft.irfftn, fft.hfft2, fft.ihfftn)],
            [each(x) for each in (fft.dstn, fft.idctn)],
        ]

    assert_staged(calls, ((normal(4, 6) * 3).astype(dtype),))


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
def test_cosines_and_sines(kind):
    def calls(x):
        return [
            [each(x, kind, norm="ortho") for each in (fft.dct, fft.dst, fft.idct, fft.idst)],
            fft.dctn(x.astype(np.float32), kind),
            fft.idstn(x, kind, (2, 8)),
            fft.idct(x, kind, axis=0, norm="forward", orthogonalize=True),
            fft.dst(x * (1 + 2j), kind),
        ]

    assert_staged(calls, (normal(5, 6),))


def test_gradients():
    assert_gradient(lambda x: (abs(fft.rfft(x)), fft.dct(x), fft.idst(x)), normal(7))


def test_overwriting():
    def calls(x):
        kept, real, both = x.copy(), x.copy(), x * 1j
        fft.fft(kept, overwrite_x=True)
        fft.dct(real, overwrite_x=True)
        fft.fft(both, overwrite_x=True)
        return kept, real, both, fft.dct(x * 1j)

    assert_staged(calls, (normal(6),))
