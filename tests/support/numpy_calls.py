"""A call of each staged function, as source text.

`v` and `w` are vectors of 4 items, `m` is 3 by 4, `s` is square and positive definite, `t` has
three axes, `e` is empty, `x` is a scalar and `i` holds indices below 3.
"""

import numpy as np


def split(text):
    return [call.strip() for call in text.replace("\n", "|").split("|") if call.strip()]


REDUCTIONS = """
    all amax amin any argmax argmin average count_nonzero max mean median min nanmax nanmean
    nanmedian nanmin nanprod nanstd nansum nanvar prod ptp std sum var
""".split()
ALONG_AN_AXIS = "cumprod cumsum nancumprod nancumsum sort flip diff linalg.norm".split()
OF_A_MATRIX = """
    angle around array asanyarray asarray ascontiguousarray asfortranarray atleast_1d atleast_2d
    atleast_3d copy diag diagflat diagonal ediff1d fix fliplr flipud gradient i0 imag iscomplex
    iscomplexobj isneginf isposinf isreal isrealobj isscalar matrix_transpose nan_to_num ndim
    ones_like permute_dims ravel real rot90 round shape sinc size squeeze trace transpose trapezoid
    tril triu unstack unwrap zeros_like fft.fft fft.fft2 fft.fftn fft.fftshift fft.hfft fft.ifft
    fft.ifft2 fft.ifftn fft.ifftshift fft.ihfft fft.irfft fft.irfft2 fft.irfftn fft.rfft fft.rfft2
    fft.rfftn linalg.diagonal linalg.matrix_norm linalg.matrix_transpose linalg.trace
    linalg.vector_norm cov isfortran iterable
""".split()
OF_TWO_VECTORS = """
    allclose append array_equal array_equiv broadcast_arrays convolve correlate cov dot inner
    isclose isin kron meshgrid outer polyadd polysub polyval trapezoid vdot linalg.outer
    linalg.vecdot linalg.matmul
""".split()
JOINING = "column_stack concat concatenate dstack hstack stack vstack block".split()
OF_A_SQUARE = "cholesky cond det eigvalsh inv matrix_rank pinv slogdet svdvals".split()

CALLS = [
    *(f"np.{name}({args})" for name in REDUCTIONS for args in ("m", "t, axis=1, keepdims=True")),
    *(f"np.{name}(m, axis={axis})" for name in ALONG_AN_AXIS for axis in (0, -1)),
    *(f"np.{name}(m)" for name in OF_A_MATRIX),
    *(f"np.{name}(v, w)" for name in OF_TWO_VECTORS),
    *(f"np.{name}([v, w, [1, x, 3, 4]])" for name in JOINING),
    *(f"np.linalg.{name}(s)" for name in OF_A_SQUARE),
    *split("""
    np.sum(e) | np.prod(e, axis=0) | np.any(e) | np.all(e) | np.cumsum(e) | np.sort(e) | e.T @ e
    np.sum(m, 0, np.float32) | np.sum(t, axis=(0, 2)) | np.sum(m, where=m > 1) | np.sum([x, 1.5])
    np.max(m, initial=2) | np.std(m, ddof=1) | np.mean(m, dtype=np.float32) | np.cumsum(m)
    np.average(v, weights=[1, 2, 3, 4]) | np.quantile(m, [0.25, 0.5]) | np.percentile(m, 30, axis=1)
    np.nanquantile(m, 0.5) | np.nanpercentile(m, 50) | np.nanargmax(m) | np.nanargmin(m, axis=1)
    np.cumulative_sum(v) | np.cumulative_prod(v) | np.corrcoef(s) | np.argsort(m, kind="stable")
    np.partition(v, 2)[2] | v[np.argpartition(v, 2)[2]] | np.lexsort((v, w))
    np.searchsorted(np.sort(v), w) | np.searchsorted([0, 1, 2], x, side="right")
    np.digitize(v, [0, 1, 2]) | np.interp(v, [0, 1, 5], w[:3]) | np.histogram(m, 3)
    np.histogram(v, [0, 1, 2.5, 9], weights=w) | np.histogram(m, 3, (0, 4), True)
    np.histogram_bin_edges(m, 3) | np.histogram2d(v, w, 2) | np.histogramdd(m.T, 2)[0]
    np.clip(m, 1, 2) | np.clip(m, None, 1.5) | np.clip(2, v, w) | m.clip(max=x)
    np.where(v > 1, v, 0) | np.where(v > 1, 1.5, m) | np.where(x, 1, 2)
    np.select([v > 2, v > 1], [v, w], 7) | np.choose(i, [v, w, v]) | np.round(m, 1)
    np.take(m, i, axis=1) | np.take(m, [[0, -1]]) | np.take(v, i + 3, mode="wrap")
    np.take_along_axis(m, i[None], 0) | np.compress([1, 0, 1], m, 0) | np.extract([1, 0, 1, 1], v)
    np.delete(m, 1, 0) | np.insert(v, 1, x) | np.repeat(m, 2, axis=0) | np.repeat(v, [1, 0, 2, 1])
    np.tile(v, (2, 2)) | np.roll(m, 1, axis=1) | np.roll(v, i[0]) | np.resize(v, (2, 3))
    np.pad(m, 1) | np.pad(v, (1, 2), mode="reflect") | np.pad(v, 1, constant_values=1)
    np.diag(v, 1) | np.vander(v, 3) | np.diff(v, prepend=0) | np.gradient(v, 0.5)
    np.dot(m, v) | np.dot(x, v) | np.dot(v, 2.0) | np.tensordot(m, m, 2) | np.cross(v[:3], w[:3])
    np.linalg.cross(v[:3], w[:3]) | np.linalg.tensordot(m, m.T, axes=1)
    np.einsum("ij,j->i", m, v) | np.einsum(m, [0, 1], [1]) | np.linalg.multi_dot([s, m, v])
    np.linalg.matrix_power(s, 2) | np.linalg.solve(s, v[:3]) | np.linalg.lstsq(s, v[:3])
    np.linalg.eigh(s)[0] | abs(np.linalg.qr(s)[1]) | np.linalg.svd(m)[1] | np.linalg.norm(v, 1)
    np.sort(np.linalg.eigvals(s).real) | np.sort(np.linalg.eig(s)[0].real)
    np.linalg.tensorinv(s, 1) | np.linalg.tensorsolve(s, v[:3]) | np.fft.fft(v, 6, norm="ortho")
    np.polyder(v) | np.polyint(v) | np.polyfit([0, 1, 2, 3], v, 1)
    np.linspace(0, x, 4) | np.linspace(v, w, 3, endpoint=False) | np.logspace(0, x, 3)
    np.geomspace(1, abs(x) + 1, 3) | np.full((2, 2), x) | np.full_like(m, x)
    np.empty_like(m).shape
    np.array([[x, 0], [1, x]]) | np.array(v, np.float32, ndmin=2) | np.asarray_chkfinite(i)
    np.astype(m, np.int32) | np.fromiter([x, x], float)
    np.reshape(m, (2, -1)) | np.reshape(m.T, -1) | m.reshape(2, 6, order="F") | m.flatten("F")
    np.moveaxis(t, 0, -1) | np.rollaxis(t, 2) | np.swapaxes(t, 0, 1) | np.expand_dims(v, (0, 2))
    np.broadcast_to(v, (2, 4)) | np.split(m, 2, 1) | np.array_split(v, 3) | np.hsplit(m, [1])
    np.vsplit(m, 3) | np.dsplit(t, 2) | np.lib.stride_tricks.sliding_window_view(v, 2)
    np.unravel_index(i, (2, 2)) | np.ravel_multi_index((i, i), (3, 3)) | m[np.ix_(i, i)]
    np.bincount(i, minlength=3) | np.bincount(i, abs(v), 4) | np.packbits(v > 1)
    np.unpackbits(i.astype(np.uint8)) | np.shares_memory(m[0], m.T) | np.may_share_memory(v, w)
    np.result_type(v, 1.0).itemsize | np.can_cast(v, np.float32) | np.finfo(x * 1.0).bits
    np.iinfo(i[0]).bits | np.common_type(v)(1) | np.diag_indices_from(s) | np.tril_indices_from(s)
    np.triu_indices_from(s) | v.item(1) | m.tolist() | m.flat[[1, 7]] | m.T.flat[i] | m.conj()
    np.add.reduce(m) | np.maximum.reduce(m, 1) | np.logical_xor.reduce(m > 1, None)
    np.subtract.reduce(m, 1) | np.hypot.reduce(v) | np.add.accumulate(m)
    np.minimum.accumulate(m, 1)
    np.subtract.accumulate(v) | np.add.reduceat(v, [0, 2, 1]) | np.multiply.outer(v, m)
    np.add(v, w, dtype=np.complex128) | v ** 2 | v ** 0.5 | 2 ** abs(v) | v // 0 | v < 1000
    v == -1
    v + 1 | v * 0.5 | v + np.float64(1) | v + 1j | [1, 2, 3, 4] - v | np.arange(4) * v
    divmod(v, 2) | (m + 1j).real | (m + 1j).imag.ravel()
    """),
    *(f"scipy.special.{name}(m)" for name in ("softmax", "log_softmax", "logsumexp")),
    *(f"scipy.linalg.{name}(s)" for name in "cholesky det expm inv lu lu_factor polar".split()),
    *(f"scipy.linalg.{name}(v)" for name in "circulant fiedler hankel toeplitz".split()),
    *split("""
    scipy.special.comb(i + 3, i) | scipy.special.factorial(i) | scipy.special.polygamma(1, s[0, 0])
    scipy.special.zeta(i + 2, 1) | scipy.special.multigammaln(i + 2.0, 2)
    scipy.linalg.solve(s, m) | scipy.linalg.solve_triangular(s, m, lower=True)
    scipy.linalg.cho_solve(scipy.linalg.cho_factor(s), m) | scipy.linalg.eigh(s)[0]
    scipy.linalg.lu_solve(scipy.linalg.lu_factor(s), m) | abs(scipy.linalg.qr(s)[1])
    scipy.linalg.svd(m)[1] | scipy.linalg.block_diag(s, m) | scipy.linalg.sqrtm(s) + 0j
    scipy.linalg.expm_frechet(s / 50, s)[1].copy() | abs(scipy.linalg.hessenberg(s))
    scipy.linalg.leslie(v, w[:3])
    np.sort(np.diag(scipy.linalg.schur(s)[0])) | scipy.linalg.solve_sylvester(s, s, s)
    scipy.linalg.eigh_tridiagonal(v, w[:3], eigvals_only=True) | scipy.linalg.companion(s[0] * 1)
    scipy.linalg.convolution_matrix(v, 3) | scipy.linalg.fiedler_companion(s[0])
    """),
]
#: Options, and arguments at the edge of what NumPy takes.
CALLS += [
    *(
        f"np.quantile(v, [0, 0.3, 0.5, 0.5 + 1 / 3, 1], method={method!r})"
        for method in """
            lower higher nearest midpoint inverted_cdf averaged_inverted_cdf closest_observation
            interpolated_inverted_cdf hazen weibull median_unbiased normal_unbiased
        """.split()
    ),
    *(f"np.pad(v, (5, 2), {mode!r})" for mode in """
        edge linear_ramp maximum mean median minimum symmetric wrap
    """.split()),
    *(f"np.linalg.norm({args})" for args in """
        v,0 v,-1 v,3 v,np.inf v,-np.inf m,1 m,2 m,-np.inf m,'nuc' t
    """.split()),
    *split("""
    np.quantile(v, x / 4) | np.percentile(m * 1, i * 40, 1, keepdims=True)
    np.nanquantile(v, w / 4)
    np.nanpercentile(m, 50, 0, method="nearest") | np.median(t, (0, 2)) | np.median(v[:3])
    np.std(v, ddof=5) | np.var(v, ddof=4) | np.nanvar(v, ddof=3) | np.var(v, ddof=i[0])
    np.mean(v, where=w > 1) | np.std(v, where=w > 1) | np.min(v, initial=x, where=w > 1)
    np.sum(v, initial=x) | np.sum(v, dtype=np.int8) | np.mean(v, dtype=int) | np.nanmax(m, 0)
    np.average(m, 1, w.clip(max=9), True) | np.average(v, weights=i)
    np.average(v, returned=True)
    np.cumulative_sum(v, include_initial=True) | np.argmax(m, 0) | np.argmin(v) | np.sum(x, 0)
    np.sort(m, None) | np.argsort(v, stable=True) | np.partition(v, [0, 3])[::3]
    np.partition(v, 0)[0] | np.partition(m, -1, 0)[-1] | v[np.argpartition(v, 0)[0]]
    np.searchsorted(v, w, "right", np.argsort(v)) | np.searchsorted(v, w, sorter=i + 9)
    np.digitize(v, w) | np.digitize(v, np.sort(w)[::-1], True) | np.digitize(v, np.sort(w))
    np.interp(v, np.sort(w), m[0]) | np.interp(x, [0, 1, 2, 3], v, -1, 9)
    np.interp(v, [0, 1, 2, 2.5], w, period=3) | np.interp(v, [1], w[:1])
    np.histogram(v, w) | np.histogram(v, 2, w[:2] * 1) | np.histogram(i / 10, 3, (0, 0.3))
    np.histogram(v, 2, weights=i) | np.histogram(v, [0, 1, 2], density=True)
    np.histogram_bin_edges(v, w) | np.histogram2d(v, w, [2, 3], [[0, 2], [-1, 2]])
    np.insert(v, i[0] * 2, 7) | np.insert(v, i, w) | np.insert(m, [1, 1], 5, 1)
    np.insert(i, 1, x) | np.insert(m, 1, v, 0) | np.insert(v, slice(1, 3), 0)
    np.delete(v, [0, 0, -1]) | np.delete(v, i[0]) | np.delete(v, i) | np.delete(v, w > 1)
    np.delete(m, slice(0, 3, 2), 1) | np.append(v, 1.5) | np.append(m, m, 0) | np.append(i, [])
    np.concatenate([m, m], None) | np.concatenate([v, i], dtype=np.float32) | np.stack([m, m], -1)
    np.concatenate([m.T, m.T]) | np.pad(i, 1, constant_values=x) | np.pad(m.T, 1) | np.tile(m, 1)
    np.diff(v, 0) | np.diff(v, 2) | np.diff(v, 5) | np.ediff1d(v, 1, [2, 3]) | np.gradient(v, w)
    np.gradient(m, axis=1, edge_order=2) | np.trapezoid(m, dx=x, axis=0) | np.unwrap(i, period=2)
    np.round(v) | np.round(v / 2) | np.round(v, -1) | np.round(i * 5, -1) | np.round(v, 20)
    np.round(v, i[0]) | np.round(v * 0.005, 2) | np.nan_to_num(v, nan=x, posinf=9)
    np.clip(v, w, 1) | np.clip(v, -1, 300) | np.clip(m.T, 0, 1) | np.clip(v, None, None)
    np.where(m.T > 1, m.T, 0) | np.where(v) | np.nonzero(m) | np.argwhere(m) | np.flatnonzero(v)
    np.argwhere(m).copy() | np.argwhere(v) | np.gcd.reduce(v[:1]) | np.convolve(v[:2], w, "same")
    np.correlate(v, w[:2], "same") | np.convolve(v[:3], w, "valid") | v // 0.1 | v % 0.1
    np.unique(m, True, True, True) | np.unique(v, equal_nan=False) | np.isin(v, w, invert=True)
    np.isclose(v, w, 0.5, x) | np.isclose(v, v, equal_nan=True) | np.array_equal(v, v)
    np.einsum("ij->ji", m) | np.einsum("ii->i", s) | np.einsum("ii", s) | np.einsum("ij,kj", m, m)
    np.convolve(v, w[:2], "same") | np.correlate(v[:2], w, "full") | np.correlate(v[:2], w, "same")
    np.cov(m, ddof=0, fweights=i) | np.cov(m, aweights=v.clip(max=9)) | np.cov(m, rowvar=False)
    np.trace(t, 1, 1, 2) | np.triu(v, 1) | np.vander(v, increasing=True) | np.polyval([], v)
    np.polyder(v, 5) | np.polyint(v, 2, x) | np.angle(v, True) | np.count_nonzero(m, 0)
    np.linspace(x, v[0], 1) | np.linspace(x, v[0], 5, retstep=True) | np.linspace(0, x, 0)
    np.linspace(x, 9, 4, dtype=int) | np.geomspace(x, v[0], 3) | np.logspace(0, 1, 3, base=x)
    np.arange(i[0], 3, i[1]) | np.arange(0, 1, (i[0] % 4 + 1) / 10) | np.zeros(i[0])
    np.repeat(v, 0) | np.resize(v, 0) | np.roll(m, (1, -5), (0, 1)) | np.roll(m.T, 1, 0)
    np.linalg.matrix_power(s, -1) | np.linalg.matrix_power(s, 0) | np.linalg.matrix_power(s, 1)
    np.linalg.det(m[:, :3]) | np.linalg.det(m[:2, :2]) | np.linalg.slogdet(m[:, :3])
    np.linalg.inv(m[:2, :2]) | np.linalg.cholesky(m[:2, :2]) | np.linalg.solve(m[:2, :2], v[:2])
    np.linalg.matrix_rank(m) | np.linalg.matrix_rank(m, 1.5) | np.linalg.pinv(m)
    np.linalg.cond(s, 1) | np.linalg.lstsq(m.T, v) | np.linalg.lstsq(m.T[:, [0, 0]], v)
    np.linalg.svd(m).S | np.linalg.eigh(s).eigenvalues | abs(np.linalg.qr(s, "r"))
    np.fft.irfft(v, 5) | np.fft.fftn(m, (2, 5), (0, 1)) | np.fft.fft(m.T, axis=0)
    np.take(v, i, mode="clip") | np.take(v, w) | np.take(m.T, i, 0) | np.take(v, i > 0)
    np.take_along_axis(m, i[None, :1], 1) | np.choose(i, [1, x], mode="wrap")
    np.choose(i, [v, w], mode="clip") | np.compress(i, v[:3]) | np.select([v > 1], [1.5], x)
    np.bincount(i) | np.bincount(i, v) | np.bincount(i, minlength=2) | np.bincount(v > 1)
    np.unravel_index(i[0], (2, 2), "F") | np.ravel_multi_index((i, 1), (2, 3), "wrap", "F")
    np.zeros_like(t.transpose(1, 0, 2)) | np.full_like(i, x) | np.array([v, w], order="F")
    np.meshgrid(v, w, sparse=True) | m.T.astype(np.float32) | m.T + 1 | m.T * m.T[:, :1]
    m.T + np.ones((3, 4)).T | -t.transpose(2, 0, 1) | t.T.sum(1) | m.T.cumsum(0) | np.sort(m.T)
    m.T.round() | m.T.conj() | m.ravel("K") | m.T.copy() | m.trace() | m.dot(v) | v.repeat(2)
    v.item(i[0]) | v.searchsorted(x) > 9 | v.nonzero() | m.diagonal(1) | m.squeeze() | x.sum()
    np.fmax.reduce(v) | np.gcd.reduce(i) | np.bitwise_and.reduce(v) | np.logaddexp.accumulate(v)
    np.add.reduce(v, initial=None) | np.divide.reduce(v) | np.logical_or.accumulate(v)
    np.hypot.reduce(v[:1]) | np.subtract.reduce(v, initial=x) | np.maximum.reduceat(v, [1, 3])
    v ** -1 | v ** 3 | v ** -0.5 | v ** x | v ** 0 | 0 ** v | v % 0 | v % -2 | v // -1 | v << 70
    np.power(v, 0.5) | np.ldexp(v, i * 600) | v + 300 | v < 2**70 | v == np.uint64(2**63)
    i.astype(np.uint64) > w | round(x) | round(x, 1) | v[v > 0] - v[v == v.max()] | v[i[0] :][:2]
    """),
]  # fmt: skip
#: NumPy raises for these, whatever the arrays hold.
BAD_CALLS = [
    *(f"np.{name}(m, axis={axis})" for name in REDUCTIONS + ALONG_AN_AXIS for axis in (2, 0.5)),
    *(f"np.{name}(e)" for name in "max argmin nanmax nanargmax ptp gradient fft.fft2".split()),
    *(f"np.linalg.{name}(v)" for name in OF_A_SQUARE if name != "matrix_rank"),
    *(f"np.{name}([v, m[:, :2]])" for name in JOINING),
    *split("""
    np.quantile(v, 50) | np.percentile(v, -1) | np.quantile(v, 0.5, method="best")
    np.sort(v, kind="best") | np.sort(v, order="a") | np.partition(v, 4) | np.insert(v, 7, 0)
    np.delete(v, 4) | np.repeat(v, -1) | np.tile(v, -1) | np.pad(v, -1) | np.diff(v, -1)
    np.digitize(v, [1, 3, 2]) | np.histogram(v, 0) | np.histogram(v, [2, 1]) | np.vander(m)
    np.histogram(v, 2, (1, 0)) | np.histogram(v, 2.5) | np.histogram(v, 2, weights=m)
    np.interp(v, [], []) | np.interp(v, w, w[:2]) | np.interp(v, w, w, period=0)
    np.searchsorted(m, x) | np.searchsorted(v, x, "middle") | np.convolve(v, []) | np.cross(v, w)
    np.linspace(0, x, -1) | np.geomspace(0, x) | np.average(v, weights=[1, -1, 0, 0])
    np.take(v, [0.5]) | np.take(v, 1, mode="best") | np.take(e, [0], 0, mode="wrap")
    np.take_along_axis(v, w > 0, 0) | np.choose(v / 2, [v, w]) | np.compress(m, v)
    np.select([i], [v]) | np.select([], []) | np.bincount(i, minlength=-1) | np.bincount(i[None])
    np.bincount(i, v[:1]) | np.unravel_index(v / 2, (9, 9)) | np.ravel_multi_index((v / 2,), (9,))
    np.unique(v, axis=1) | np.ix_(m) | np.array(v, order="Z") | np.full(-1, x) | np.size(v, 1)
    np.asarray(v, order="Z") | np.reshape(m, -1, order="k")
    np.full(2, x, order="K") | np.zeros_like(v, order="Z") | v.copy("Z") | v.flatten("Z")
    np.concatenate([v / 2, w], dtype=int) | np.sum(m, out=np.zeros(3)) | np.sum(v, where=i)
    np.cumsum(v, out=np.zeros((2, 4))) | np.dot(m, v, out=np.zeros(3, np.int8))
    np.add(v, w, where=i, out=v + w) | np.add(v, w, order="Z") | np.add(v, w, axis=0)
    np.subtract.reduce(m, None) | np.add.accumulate(m, None) | np.maximum.reduce(v, where=w > 0)
    np.gcd.accumulate(i[0]) | np.vecdot(v, w[:1]) | np.matvec(m, v[:1]) | np.inner(v, w[:1])
    np.vdot(v, m) | np.einsum("i,i", v, w[:2]) | np.linalg.norm(v, "fro") | np.fft.fft(v, 0)
    np.fft.fft(v, norm="best") | np.linalg.matrix_power(s, 0.5) | np.linalg.solve(m, v)
    np.round(v, 0.5) | np.roll(v, 1, 1) | np.packbits(v / 2) | np.polyfit(v, w, -1)
    np.fill_diagonal(v, 0) | np.putmask(v, i[:2], 0) | np.place(v, [1, 1, 1, 1], [])
    np.copyto(v, w, where=i) | v.fill(w) | v.item(4) | m.item(1, 2, 3) | v.clip(0, 1, mode=1)
    """),
]
UFUNCS = sorted({f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc)} - {"isnat"})
OPERANDS = {"matvec": "m, v", "vecmat": "v, m.T", 1: "v", 2: "v, w"}
UFUNC_CALLS = [
    f"np.{name}({OPERANDS.get(name) or OPERANDS[getattr(np, name).nin]})" for name in UFUNCS
]
SPECIAL_CALLS = [
    *(f"scipy.special.{name}({args})" for args in ("abs(v) / 5", "v") for name in """
        dawsn digamma entr erf erfc erfcx erfinv exp1 expi expit fresnel gamma gammaln gammasgn i0
        i0e i1 i1e log_ndtr loggamma logit ndtr ndtri sici spence wofz
    """.split()),
    *(f"scipy.special.{name}({args})" for args in ("abs(v) + 1, abs(w)", "v, w") for name in """
        beta betaln boxcox boxcox1p gammainc gammaincc kl_div owens_t poch rel_entr xlog1py xlogy
    """.split()),
    "scipy.special.betainc(i + 1, 2, 0.3)",
    "scipy.special.expn(2, i + 1.0)",
    "scipy.special.hyp1f1(1, 2, i)",
    "scipy.special.hyp2f1(1, 2, 3, i / 4)",
]  # fmt: skip
#: For the listed functions that no call above starts with, or none that runs on `arguments`.
OTHER_CALLS = split("""
    np.empty(i.shape).shape | np.eye(len(v)) | np.identity(len(v)) | np.zeros(len(v[v > 0])).sum()
    np.ones(len(v[v > 0])).sum() | np.arange(len(v[v > 0])).sum()
    np.argwhere(m).sum(0) | np.block([v, w]) | np.ix_(i, i) | np.unique_values(i).sum()
    np.lib.stride_tricks.as_strided(v, (2, 2), (8, 8)) | np.apply_along_axis(np.sum, 0, m)
    np.fromfunction(lambda a, b: a * x + b, (2, 2)) | np.vectorize(lambda a: max(a, 0.5))(v)
    [a * at[0] for at, a in np.ndenumerate(v)] | [m[at] for at in np.ndindex(m.shape)]
    (np.put(c := v.copy(), i[:1], x), c)[1] | (np.copyto(c := v.copy(), w, where=w > 1), c)[1]
    (np.putmask(c := v.copy(), w > 1, w), c)[1] | (np.place(c := v.copy(), w > 1, w), c)[1]
    (np.fill_diagonal(c := s.copy(), x), c)[1]
    (np.put_along_axis(c := m.copy(), i[None], x, 0), c)[1]
    scipy.linalg.solve_triangular(s, m, lower=True).copy()
""")
#: By framework and dtype: calls that the framework's own function gets wrong.
MENDED = {
    ("jax", "float64"): """
        np.histogram2d(v, w, 2) | np.histogram(v, w) | np.histogram_bin_edges(v, w) | v ** x
        np.linalg.solve(s, v[:3]) | np.digitize(v, np.sort(w)) | np.pad(i, 1, constant_values=x)
        scipy.linalg.polar(s) | scipy.special.polygamma(1, s[0, 0]) | scipy.special.wofz(v)
        scipy.special.gammaln(v) | np.nanquantile(v, w / 4) | np.geomspace(x, v[0], 3)
        np.argwhere(v) | np.asarray(m, order="f") | np.full_like(m, m, order="f") | np.ix_(i, [])
        np.full((3, 4), x, order="f") | np.unravel_index(i, (2, 3), "c") | m.T.copy(None)
        np.ravel_multi_index((i, 1), (3, 4), order=None) | np.std(v, ddof=i[0]) | round(x)
    """,
    ("jax", "float32"): "np.convolve(v, w) | scipy.linalg.expm(s)",
    ("jax", "uint8"): """
        scipy.special.beta(v, w) | scipy.special.betaln(v, w) | scipy.linalg.schur(s)[0].trace()
    """,
    ("jax", "bool"): """
        v ** 2 | np.clip(v, None, None) | scipy.linalg.eigh_tridiagonal(v, w[:3], eigvals_only=True)
    """,
    ("jax", "complex128"): """
        np.max(m, initial=2) | np.clip(m, 1, 2) | np.vander(v, 3) | np.sign(v) | np.exp2(v)
    """,
    ("jax", "empty"): "np.linalg.eigvals(s) | np.histogram2d(v, w, 2) | np.bincount(i, v)",
    ("jax", "int64"): """
        np.convolve(v, w) | np.correlate(v[:2], w, "same") | np.polyder(v) | np.round(v, -1)
        scipy.special.softmax(m) | np.average(m, 1, w, True) | np.linalg.matrix_power(s, -1)
        np.hypot.reduce(v[:1]) | v < 2**70 | v == np.uint64(2**63) | np.gcd(v, w) | np.lcm(v, w)
    """,
    ("torch", "float64"): """
        np.angle(m) | np.convolve(v, w) | np.linalg.cholesky(s) | np.linalg.tensorinv(s, 1)
        np.linalg.tensorsolve(s, v[:3]) | np.searchsorted(np.sort(v), w) | np.pad(m.T, 1)
        np.remainder(v, w) | np.cbrt(v) | np.median(m)
    """,
    ("torch", "int64"): """
        np.linalg.matrix_power(s, 2) | np.round(i * 5, -1) | np.gcd(v, w) | np.square(v)
        np.ldexp(v, w)
    """,
    ("torch", "uint8"): "np.cumsum(m)",
    ("tensorflow", "float64"): """
        np.linalg.inv(s) | np.divmod(v, w) | v // 0.1 | v ** -0.5 | np.cbrt(v)
        scipy.special.erf(v)
    """,
    ("tensorflow", "int64"): """
        np.round(v) | v ** x | np.left_shift(v, w) | np.right_shift(v, w) | np.gcd(v, w)
        np.reciprocal(v)
    """,
    ("tensorflow", "uint8"): "np.dot(m, v) | np.rint(v)",
    ("tensorflow", "complex128"): "np.linalg.inv(s) | v ** 0",
}
#: On JAX and integers, these have no staged form, or none for some values.
REFUSED = """
    np.mean(v, dtype=int) | np.pad(v, 2, "linear_ramp") | np.argwhere(m).ravel("K")
    scipy.linalg.expm(s) | scipy.linalg.solve_sylvester(s, s, s)
"""
NAMES = "v w m s t e x i".split()


def arguments(dtype, seed=0):
    random, kind = np.random.default_rng(seed), np.dtype(dtype).kind

    def array(*shape):
        values = random.uniform(0 if kind in "ub" else -3, 4, shape)
        if kind == "c":
            values = values + 1j * random.uniform(-2, 2, shape)
        return (values > 1.5 if kind == "b" else values).astype(dtype)

    v, w, m = array(4), array(4), array(3, 4)
    root = random.integers(0, 3, (3, 3))
    square = (np.eye(3) if kind == "b" else root @ root.T + 2 * np.eye(3)).astype(dtype)
    return v, w, m, square, array(2, 3, 2), array(0, 2), array(1)[0], random.integers(0, 3, 4)


def awkward_arguments(dtype, seed):
    """Values that NumPy treats with care. By turns: ties, then specials, then the dtype's ends."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    pool = [0, 1, 1, 2, 3] + [-1, -2] * (dtype.kind in "ifc") + [-0.0, 0.5] * (dtype.kind in "fc")
    if dtype.kind in "fc" and seed % 3:
        pool += [np.nan] if seed % 6 == 1 else [np.inf, -np.inf, np.nan][: 2 + seed % 2]
    elif dtype.kind in "iu" and seed % 3:
        pool += [np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize]
    pool = np.array(pool, dtype)
    v, w, m, s, t, e, x, i = arguments(dtype, seed)
    v, w, m, t, x = (random.choice(pool, np.shape(a)) for a in (v, w, m, t, x))
    if seed % 4 == 3:
        i, s = random.integers(-2, 6, 4), s * (random.random(s.shape) < 0.5)
        s = np.diag(random.choice(pool, 3)) if seed % 8 == 3 else np.triu(s)
    return v, w, m, s, t, e, dtype.type(x), i


def without_items(args):
    v, w, m, s, t, e, x, i = args
    return v[:0], w[:0], m[:, :0], s[:0, :0], t[:, :0], e, x, i[:0]


def with_memory(result, args):
    """A result, and for each array in it how it lies in memory and which arguments it views."""
    if isinstance(result, list | tuple):
        return [with_memory(part, args) for part in result]
    if not isinstance(result, np.ndarray):
        return {"value": result, "memory": "scalar"}
    flags = result.flags
    arrays = [(n, arg) for n, arg in zip(NAMES, args, strict=True) if isinstance(arg, np.ndarray)]
    facts = [f"view of {name}" for name, arg in arrays if np.shares_memory(result, arg)]
    facts += [order for order in "CF" if result.ndim > 1 and flags[order]]
    return {"value": result, "memory": ", ".join(facts + ["read-only"] * (not flags.writeable))}
