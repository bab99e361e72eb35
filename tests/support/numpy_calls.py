"""A call of each staged function, as source text.

`v` and `w` are vectors of 4 items, `m` is 3 by 4, `s` is square and positive definite, `t` has
three axes, `e` is empty, `x` is a scalar and `i` holds indices below 3.
"""

import numpy as np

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
    *"""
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
    divmod(v, 2)
    """.replace("\n", "|").split("|"),
    *(f"scipy.special.{name}(m)" for name in ("softmax", "log_softmax", "logsumexp")),
    *(f"scipy.linalg.{name}(s)" for name in "cholesky det expm inv lu lu_factor polar".split()),
    *(f"scipy.linalg.{name}(v)" for name in "circulant fiedler hankel toeplitz".split()),
    *"""
    scipy.special.comb(i + 3, i) | scipy.special.factorial(i) | scipy.special.polygamma(1, s[0, 0])
    scipy.special.zeta(i + 2, 1) | scipy.special.multigammaln(i + 2.0, 2)
    scipy.linalg.solve(s, m) | scipy.linalg.solve_triangular(s, m, lower=True)
    scipy.linalg.cho_solve(scipy.linalg.cho_factor(s), m) | scipy.linalg.eigh(s)[0]
    scipy.linalg.lu_solve(scipy.linalg.lu_factor(s), m) | abs(scipy.linalg.qr(s)[1])
    scipy.linalg.svd(m)[1] | scipy.linalg.block_diag(s, m) | scipy.linalg.sqrtm(s).real
    scipy.linalg.expm_frechet(s / 50, s) | abs(scipy.linalg.hessenberg(s))
    scipy.linalg.leslie(v, w[:3])
    np.sort(np.diag(scipy.linalg.schur(s)[0])) | scipy.linalg.solve_sylvester(s, s, s)
    scipy.linalg.eigh_tridiagonal(v, w[:3], eigvals_only=True) | scipy.linalg.companion(s[0])
    scipy.linalg.convolution_matrix(v, 3) | scipy.linalg.fiedler_companion(s[0])
    """.replace("\n", "|").split("|"),
]
CALLS = [call.strip() for call in CALLS if call.strip()]
UFUNCS = sorted({f.__name__ for f in vars(np).values() if isinstance(f, np.ufunc)} - {"isnat"})
OPERANDS = {"matvec": "m, v", "vecmat": "v, m.T", 1: "v", 2: "v, w"}
UFUNC_CALLS = [
    f"np.{name}({OPERANDS.get(name) or OPERANDS[getattr(np, name).nin]})" for name in UFUNCS
]
SPECIAL_CALLS = [
    *(f"scipy.special.{name}(abs(v) / 5)" for name in """
        dawsn digamma entr erf erfc erfcx erfinv exp1 expi expit fresnel gamma gammaln gammasgn i0
        i0e i1 i1e log_ndtr loggamma logit ndtr ndtri sici spence wofz
    """.split()),
    *(f"scipy.special.{name}(abs(v) + 1, abs(w) + 1)" for name in """
        beta betaln boxcox boxcox1p gammainc gammaincc kl_div owens_t poch rel_entr xlog1py xlogy
    """.split()),
    "scipy.special.betainc(i + 1, 2, 0.3)",
    "scipy.special.expn(2, i + 1.0)",
    "scipy.special.hyp1f1(1, 2, i)",
    "scipy.special.hyp2f1(1, 2, 3, i / 4)",
]  # fmt: skip
NAMES = "v w m s t e x i".split()


def arguments(dtype, seed=0, has_nan=False):
    random, kind = np.random.default_rng(seed), np.dtype(dtype).kind

    def array(*shape):
        values = random.uniform(0 if kind in "ub" else -3, 4, shape)
        if kind == "c":
            values = values + 1j * random.uniform(-2, 2, shape)
        return (values > 1.5 if kind == "b" else values).astype(dtype)

    v, w, m = array(4), array(4), array(3, 4)
    if has_nan:
        v[1], v[2], w[2], w[3], m[1, 2] = np.nan, np.inf, -np.inf, 0, np.nan
    root = random.integers(0, 3, (3, 3))
    square = (np.eye(3) if kind == "b" else root @ root.T + 2 * np.eye(3)).astype(dtype)
    return v, w, m, square, array(2, 3, 2), array(0, 2), array(1)[0], random.integers(0, 3, 4)
