"""Reverse mode and `vmap` of NumPy code, each as one kernel, beside plain Python."""

import heapq
import math
import re

import numpy as np
import pytest
from in_kernels import use_vectors_and_threads_wherever_allowed
from scripts import output_of

from converter import convert

jax = pytest.importorskip("jax")
pytest.importorskip("llvmlite")

from converter.frameworks.jax import versions  # noqa: E402
from converter.frameworks.jax.optimising import pullbacks  # noqa: E402
from converter.kernels.cpu import machine  # noqa: E402
from converter.kernels.llvm.functions import GIVE_BACK, TAKE  # noqa: E402

RANDOM = np.random.default_rng(0)
X = RANDOM.random(144) + 0.1


@pytest.fixture(autouse=True)
def _in_64_bits():
    with versions.with_64_bits():
        yield


def recurrence(x):
    level, flow = np.zeros(len(x) + 1), np.zeros(len(x))
    for day in range(len(x)):
        if level[day] > 2 * x[0]:
            level[day] = 2 * x[0]
        flow[day] = 0.3 * x[1] * level[day]
        level[day + 1] = level[day] + x[day] - flow[day]
    return flow


def elimination(x):
    a = x.reshape(12, 12) + 3 * np.eye(12)
    for k in range(12):
        for i in range(k + 1, 12):
            a[i, k] /= a[k, k]
            a[i, k + 1 :] -= a[i, k] * a[k, k + 1 :]
    return a


def swapped_grids(x):
    old = np.outer(x[:40], x[40:90])
    new = old.copy()
    for _ in range(9 + int(x[0] > 0)):
        for i in range(1, 39):
            for j in range(1, 49):
                new[i, j] = np.sin(old[i - 1, j] + old[i, j + 1] * old[i, j - 1] - old[i + 1, j])
        old, new = new, old
    return old


def three_levels(x):
    before, now = x.copy(), x * 0.9
    for _ in range(20):
        after = np.tanh(now - 0.3 * before + np.roll(now, 1) * 0.2)
        before, now = now, after
    return now + before


def shifted_slices(x):
    u = x.copy()
    for _ in range(30):
        u[2:-2] += 0.05 * u[2:-2] * (u[4:] - u[1:-3]) + 0.1 * np.cos(u[:-4])
    return u


def newton_in_each_item(x):
    roots = np.zeros(len(x))
    for i in range(len(x)):
        root = 1.0 + x[i]
        while abs(root**3 - x[i]) > 1e-13:
            root -= (root**3 - x[i]) / (3 * root**2)
        roots[i] = root
    return roots


def adaptive_steps(x):
    y, t = x[:8].copy(), 0.0
    while t < 3:
        step = 0.02 / (1 + np.sum(y * y))
        y[int(t * 2)] *= 1 - step * x[9]
        y, t = y - step * np.sin(y) * x[10], t + step
    return y


def stages(x):
    y = x[0]
    for stage in range(9):
        while y < 3 * (stage + 1):
            y += 0.02 * (1.5 + np.sin(y * x[stage]))
    return y


def insertion_sort(x):
    a = x.copy()
    for i in range(1, len(a)):
        j = i
        while j > 0 and a[j - 1] > a[j]:
            a[j - 1], a[j] = a[j], a[j - 1] * (1 + 1e-3 * a[j])
            j -= 1
    return a


def sparse_rows(x):
    starts, y = np.cumsum((x[:30] * 3).astype(np.int64)), x.copy()
    for _ in range(100):
        for row in range(29):
            for k in range(starts[row], starts[row + 1]):
                y[row] = np.cos(y[row] * y[7 * k % 144])
    return y


def masks_and_windows(x):
    out = np.zeros(40)
    for i in range(40):
        part = x[i : 3 * i + 2] - 0.5
        out[i] = np.sqrt(part[part > 0]).sum() * out[: i + 1].mean() / 50 + part.max()
    return out


def growing(x):
    kept, heap = [], [0.0]
    for value in x:
        if value > 0.5:
            kept.append(value * (kept[-1] if kept else 1.0) + 0.1)
            heapq.heappush(heap, -np.log(value))
        elif len(heap) > 1:
            kept.append(heapq.heappop(heap) ** 2)
    return np.sum(np.log(np.array(kept) + 1e-3)) + heap[0]


def recursion(x):
    def spread(low, high):
        if high - low < 2:
            return x[low]
        middle = (low + high) // 2
        return np.hypot(spread(low, middle), spread(middle, high) * x[middle])

    return spread(0, 100 + int(x[0] > 0))


def pairs(x):
    points, pull = x.reshape(72, 2).copy(), np.zeros((72, 2))
    for _ in range(8):
        for i in range(72):
            for j in range(72):
                gap = points[j] - points[i]
                pull[i] += gap / (gap @ gap + 1)
        points += 1e-3 * pull
    return points


def products(x):
    w = np.sin(np.outer(x[:24], x[24:56])) / 8
    h = np.cos(np.outer(x[:28], x[60:84]))
    for step in range(10):
        h = np.tanh((h @ w) @ w.T + (w @ (w.T @ h.T)).T)
        h[step] *= 0.5
    return h


def complex_numbers(x):
    z = x[:72] + 1j * x[72:]
    for i in range(1, 72):
        z[i] = z[i] * np.exp(1j * z[i - 1].real) / (2 + z[i - 1].conjugate())
    return abs(z)


def best_so_far(x):
    best, last, order = -1.0, 0.0, np.sort(x)
    for i in range(len(x)):
        last = x[i] * order[i]
        if last > best:
            best = last
        if x[i] > 1.09:
            break
    return best * last + np.prod(x[:20]) + np.cumsum(x)[50]


def appended(x):
    y = x[:2].copy()
    path, energies = [y], []
    for t in range(len(x)):
        y = y + 0.1 * np.array([y[1], x[t] - np.sin(y[0])])
        path.append(y)
        energies.append(y @ y)
    return np.stack(path)[1:, 0] * np.array(energies) + np.vstack(path[::-1])[1:, 1]


def filtered(x):
    spread, states = np.eye(3), np.zeros((48, 3))
    for t in range(1, 48):
        seen = spread + np.outer(x[t : t + 3], x[t : t + 3])
        gain = spread @ np.linalg.inv(seen)
        states[t] = np.linalg.solve(seen[::-1], x[3 * t : 3 * t + 3] - states[t - 1] / 4)
        spread = np.linalg.cholesky(seen) @ np.linalg.cholesky(seen).T / 3 + gain @ gain.T / 9
        states[t, 0] += (
            np.log(np.linalg.det(seen)) + np.linalg.slogdet(np.kron(seen[1:, 1:], seen))[1]
        )
    return states


def what_did_not_run(x):
    out, shifted = np.zeros(len(x)), x - 0.6
    for i in range(len(x)):
        if shifted[i] > 0:
            out[i] = np.sqrt(shifted[i])
        try:
            out[i] += math.log(shifted[i])
        except ValueError:
            out[i] += shifted[i]
    gaps = np.floor(2 * x) * x
    skipped = np.divide(x, gaps, out=np.zeros(len(x)), where=gaps != 0)
    return out + skipped + np.maximum(shifted, 0) ** 0.5 + np.where(gaps > 0, np.log(gaps), 0)


PROGRAMS = [
    *(recurrence, elimination, swapped_grids, three_levels, shifted_slices, newton_in_each_item),
    *(adaptive_steps, stages, insertion_sort, sparse_rows, masks_and_windows, growing, recursion),
    *(pairs, products, complex_numbers, best_so_far, appended, filtered, what_did_not_run),
]


def loss_of(program):
    def loss(x):
        result = np.ravel(program(x))
        return np.sum(result * np.cos(np.arange(result.size)))

    return loss


def staged(program):
    return convert(loss_of(program), numpy=True, capacity=200)


def slope(function, x, direction, step=1e-7):
    with np.errstate(all="ignore"):
        return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def in_kernels(function, *args):
    """Its result, which needs none of XLA's loops."""
    lowered = jax.jit(function).lower(*args)
    assert not re.search(r"stablehlo\.(while|dynamic_update_slice|scatter)", lowered.as_text())
    return np.asarray(lowered.compile()(*args))


def assert_is_gradient(gradient, program, x=X):
    for direction in np.random.default_rng(1).normal(size=(2, len(x))):
        wanted = slope(loss_of(program), x, direction)
        np.testing.assert_allclose(gradient @ direction, wanted, rtol=2e-5, atol=1e-6)


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_gradient_is_one_kernel(program):
    assert_is_gradient(in_kernels(jax.grad(staged(program)), X), program)


@pytest.mark.parametrize("program", PROGRAMS)
def test_from_checkpoints_in_vectors_and_threads(program, monkeypatch):
    monkeypatch.setattr(pullbacks, "TAPE_BYTES", 256)
    use_vectors_and_threads_wherever_allowed(monkeypatch)
    assert_is_gradient(in_kernels(jax.grad(staged(program)), X), program)


LANES = X * np.linspace(0.7, 1.05, 19)[:, None]
DIVERGING = [recurrence, adaptive_steps, insertion_sort, growing, recursion, what_did_not_run]


@pytest.mark.parametrize("program", DIVERGING)
def test_each_lane_takes_its_own_path(program):
    with np.errstate(all="ignore"):
        wanted = [loss_of(program)(x) for x in LANES]
    np.testing.assert_allclose(in_kernels(jax.vmap(staged(program)), LANES), wanted, rtol=1e-9)


@pytest.mark.parametrize("program", [recurrence, adaptive_steps, three_levels])
def test_vmap_and_grad_in_either_order(program):
    each = in_kernels(jax.vmap(jax.grad(staged(program))), LANES)
    total = in_kernels(jax.grad(lambda x: jax.vmap(staged(program))(x).sum()), LANES)
    np.testing.assert_allclose(each, total, rtol=1e-9, atol=1e-12)
    for lane in 0, 18:
        assert_is_gradient(each[lane], program, LANES[lane])


def test_the_code_that_frees_a_lanes_buffers_grows_with_their_number(monkeypatch):
    def program(x):
        for _ in range(6):
            x = shifted_slices(np.sort(x))
        return x

    sources, make = [], machine.Library
    monkeypatch.setattr(
        machine, "Library", lambda text, **more: sources.append(text) or make(text, **more)
    )
    in_kernels(jax.vmap(jax.grad(staged(program))), LANES)
    taken, freed = (max(x.count(f"@{name}(") for x in sources) for name in (TAKE, GIVE_BACK))
    assert taken > 10 and freed < 4 * taken


def test_lanes_share_a_parameter_and_a_batch_may_be_batched():
    def loss(shared, own):
        return recurrence(shared * own).sum()

    def total(shared):
        each = jax.vmap(jax.vmap(convert(loss, numpy=True), (None, 0)), (None, 0))
        return each(shared, LANES[:18].reshape(3, 6, -1)).sum()

    wanted = slope(lambda x: sum(loss(x, own) for own in LANES[:18]), X, X)
    np.testing.assert_allclose(in_kernels(jax.grad(total), X) @ X, wanted, rtol=1e-6)


def test_a_lane_fails_only_if_it_takes_the_path():
    def picked(x):
        total = 0.0
        for value in x:
            total += x[int(value * 100)]
        return total

    def guarded(x):
        return jax.lax.cond(x.max() < 1.4, convert(picked, numpy=True), lambda x: x[0], x)

    lanes = np.stack([X, 2 * X, X / 2])
    wanted = picked(X), 2 * X[0], picked(X / 2)
    np.testing.assert_allclose(jax.jit(jax.vmap(convert(guarded)))(lanes), wanted)
    with pytest.raises(Exception, match="IndexError"):
        jax.jit(jax.vmap(convert(picked, numpy=True)))(lanes).block_until_ready()


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_second_derivatives(outer, inner):
    def program(x):
        return adaptive_steps(np.concatenate([x, X]))[:2] * recurrence(x * X[:12])[-1]

    x, direction = X[:12], np.cos(np.arange(12))
    jacobian = jax.jit(inner(convert(program, numpy=True)))
    np.testing.assert_allclose(jacobian(x) @ direction, slope(program, x, direction), rtol=1e-5)
    second = in_kernels(outer(inner(convert(program, numpy=True))), x)
    np.testing.assert_allclose(second @ direction, slope(jacobian, x, direction), rtol=1e-4)


@pytest.mark.parametrize("exponent", [2.0, 3.0])
def test_second_derivatives_of_a_power_at_zero(exponent):
    def program(x, exponent):
        total = 0.0
        for value in x:
            total += value**exponent
        return total

    x, hessian = np.arange(-20.0, 20), jax.jit(jax.hessian(convert(program, numpy=True)))
    wanted = np.diag(exponent * (exponent - 1) * x ** max(exponent - 2, 0))
    np.testing.assert_allclose(hessian(x, exponent), wanted)
    np.testing.assert_allclose(jax.export.export(hessian)(x, exponent).call(x, exponent), wanted)
    lanes = jax.jit(jax.vmap(hessian, (None, 0)))(x, np.full(2, exponent))
    np.testing.assert_allclose(lanes[1], wanted)


def test_with_no_lanes_what_they_would_share_is_computed():
    def walked(x):
        at, total = 0, 0.0
        while x[at] < 1:
            at, total = at + 1, total + x[at]
        return total

    both = convert(lambda own, shared: (walked(own), walked(shared)), numpy=True)
    none, shared = jax.jit(jax.vmap(both, (0, None), (0, None)))(LANES[:0], X)
    assert none.shape == (0,) and shared == walked(X)


def test_a_pullback_is_linear():
    pull_back = jax.jit(lambda end: jax.vjp(convert(recurrence, numpy=True), X)[1](end)[0])
    (forward,) = jax.linear_transpose(pull_back, X)(X)
    np.testing.assert_allclose(forward, slope(recurrence, X, X), rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(jax.jvp(pull_back, (X,), (2 * X,))[1], 2 * pull_back(X))


def test_a_slope_that_is_truly_undefined_stays_so():
    def program(x):
        out = np.zeros(len(x))
        for i in range(len(x)):
            out[i] = np.cbrt(x[i])
        return np.sum(out**3)

    gradient = jax.jit(jax.grad(convert(program, numpy=True)))(np.arange(40.0))
    assert np.isnan(gradient[0]) and np.allclose(gradient[1:], 1)


@jax.custom_vjp
def clipped(x):
    return x


clipped.defvjp(lambda x: (x, None), lambda _, end: (jax.numpy.clip(end, -0.5, 0.5),))


def test_a_users_rule_holds_in_a_loop():
    def program(x):
        for i in range(1, len(x)):
            x = x.at[i].add(clipped(x[i - 1]) * x[i])
        return x.sum()

    x = jax.numpy.asarray(X[:40] / 2)
    np.testing.assert_allclose(jax.jit(jax.grad(convert(program)))(x), jax.grad(program)(x))


def test_what_no_kernel_holds_is_differentiated_around():
    def program(x):
        guarded = what_did_not_run(x)
        return recurrence(np.linalg.solve(x.reshape(12, 12) + 4 * np.eye(12), guarded[:12]))

    assert_is_gradient(jax.jit(jax.grad(staged(program)))(X), program)


def test_an_exported_gradient_of_a_batch_holds_no_kernel():
    exported = jax.export.export(jax.jit(jax.vmap(jax.grad(staged(recurrence)))))(LANES)
    assert "converter_kernel" not in exported.mlir_module()
    assert_is_gradient(exported.call(LANES)[3], recurrence, LANES[3])


LONG_RUN = """
import re
import jax, numpy as np
from converter import convert

jax.config.update("jax_enable_x64", True)

def kilobytes(label):
    return int(re.search(label + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

def decay(x, steps):
    while steps > 0:
        x, steps = x - 1e-6 * x * x, steps - 1
    return x.sum()

gradient, x = jax.jit(jax.grad(convert(decay, numpy=True))), np.ones(1000)
gradient(x, 1).block_until_ready()
before = kilobytes("VmRSS")
print(gradient(x, 10**6)[0], kilobytes("VmHWM") - before >> 10)
"""


@pytest.mark.skipif("sys.platform != 'linux'", reason="It reads Linux's figures.")
def test_a_tape_of_gigabytes_gives_way_to_checkpoints(tmp_path):
    gradient, megabytes = map(float, output_of(LONG_RUN, tmp_path).split())
    assert gradient == pytest.approx(0.25, rel=1e-5) and 32 < megabytes < 150


OTHER_BUDGETS = """
import re
import jax, numpy as np
from converter import convert

jax.config.update("jax_enable_x64", True)

def kilobytes(label):
    return int(re.search(label + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

def decay(x, steps):
    for _ in range(steps):
        x = x - x * x / steps
    return x.sum()

def measure(gradient, x, steps):
    compiled = jax.jit(gradient).lower(x, steps).compile()
    before = kilobytes("VmRSS")
    print(np.asarray(compiled(x, steps)).flat[0], kilobytes("VmHWM") - before >> 10)

gradient = jax.grad(convert(decay, numpy=True))
measure(jax.vmap(gradient, (0, None)), np.ones((2, 1000)), 30_000)
measure(gradient, np.ones(4 << 20), 40)
"""


@pytest.mark.skipif("sys.platform != 'linux'", reason="It reads Linux's figures.")
def test_a_lane_has_a_smaller_budget_and_a_large_state_a_larger_one(tmp_path):
    """The whole tapes would have 460 MiB and 1,280 MiB. The second state has 32 MiB."""
    slope, of_lanes, other_slope, of_large = map(float, output_of(OTHER_BUDGETS, tmp_path).split())
    assert slope == pytest.approx(0.25, rel=1e-3) and other_slope == pytest.approx(0.25, rel=0.1)
    assert 2 < of_lanes < 32 and (4 + 2) * 32 < of_large < 600


def test_an_inner_loop_is_taped_whole_up_to_a_third_of_the_free_memory(monkeypatch):
    def program(x, steps):
        for _ in range(100):
            left, steps = steps, 1
            while left > 0:
                x, left = x - 1e-6 * x * x, left - 1
        return x.sum()

    monkeypatch.setattr(pullbacks.memory, "free", lambda: 3 * 8 << 20)
    gradient, x = jax.jit(jax.grad(convert(program, numpy=True))), np.ones(1024)  # 8 KiB a step
    assert gradient(x, 900)[0] == pytest.approx(1 / 1.000999**2)
    with pytest.raises(Exception, match="no memory for a kernel"):
        gradient(x, 1100).block_until_ready()


def guarded_write(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        if x[i] > 0.6:
            out[i] = np.sqrt(x[i] - 0.6)
    return out


def caught_errors(x):
    results = []
    for compute in math.log, lambda y: math.exp(-5000 * y), lambda y: (1e-200 - y) ** -2.0:
        try:
            results.append(compute(float(np.minimum(x[1], 0))))
        except (ValueError, OverflowError):
            results.append(x[0])
    try:
        return math.sqrt(-x[2]) + sum(results)
    except ValueError:
        return x[2] + sum(results)


def skipped_items(x):
    gaps = np.floor(2 * x) * x
    return np.divide(x, gaps, out=x.copy(), where=gaps != 0)


@pytest.mark.parametrize("program", [guarded_write, caught_errors, skipped_items])
def test_on_xla_too_what_did_not_run_adds_nothing(program):
    loss = convert(loss_of(program), numpy=True, checks=False)
    assert_is_gradient(jax.export.export(jax.jit(jax.grad(loss)))(X).call(X), program)


def test_a_prange_that_reads_what_it_writes_keeps_its_order():
    prange = pytest.importorskip("numba").prange

    def program(x):
        out, bins = np.ones(2), (x > 0.5).astype(int)
        for i in prange(40):
            out[bins[i]] = out[bins[i]] * 0.9 + x[i]
        return out

    both = jax.jit(jax.value_and_grad(convert(loss_of(program), numpy=True, checks=False)))
    for value, gradient in both(X), jax.export.export(both)(X).call(X):
        np.testing.assert_allclose(value, loss_of(program)(X))
        assert_is_gradient(gradient, program)


@pytest.mark.parametrize("turns", [False, True])
def test_the_unused_rows_of_a_large_product_add_nothing(turns):
    def program(x):
        rows, weights = np.outer(x[:40] - 0.5, x[40:72]), np.cos(np.outer(x[72:104], x[104:128]))
        product = (weights.T @ np.sqrt(rows).T).T if turns else np.sqrt(rows) @ weights
        return np.where(rows[:, :1] > 0, product, 0)

    assert_is_gradient(in_kernels(jax.grad(staged(program)), X), program)


def test_a_power_that_underflows_keeps_its_slope():
    def program(x):
        return sum(value ** np.float32(1.7) for value in x)

    gradient = jax.jit(jax.grad(convert(program, numpy=True)))(np.full(40, 1e-30, np.float32))
    np.testing.assert_allclose(gradient, 1.7e-21, rtol=1e-4)


def gradient_of(program, x):
    return np.asarray(jax.jit(jax.grad(convert(program, numpy=True)))(np.array(x, float)))


def test_tied_items_share_a_gradient():
    assert gradient_of(lambda x: np.max(x), [1, 3, 3]).tolist() == [0, 0.5, 0.5]
    assert gradient_of(lambda x: np.maximum(x[0], x[1]), [3, 3]).tolist() == [0.5, 0.5]


def test_a_product_at_indices_that_may_repeat_has_no_gradient():
    def program(x):
        np.multiply.at(out := np.ones(2), (x > 1).astype(int), x)
        return out.sum()

    with pytest.raises(NotImplementedError):
        gradient_of(program, [2, 3, 0.5])


@pytest.mark.parametrize(
    "step",
    [
        lambda y: np.fft.fft(y).real / 2,
        lambda y: print(y[0]) or y * 2,
        lambda y: (y.astype(np.float16) * 2).astype(float),
    ],
    ids=["fft", "print", "float16"],
)
def test_jax_differentiates_a_loop_that_no_kernel_can(step):
    def program(x):
        while x[0] < 9:
            x = step(x) + 1
        return x.sum()

    x = np.array([1.0, 2, 2, 1])
    wanted = [slope(program, x, direction, 1 / 16) for direction in np.eye(4)]
    np.testing.assert_allclose(gradient_of(program, x), wanted)
