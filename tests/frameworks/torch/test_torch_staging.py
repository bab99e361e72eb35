"""Control flow, numbers, items and checks, against eager runs.

PYTEST_DONT_REWRITE: a rewritten `assert` in a staged block formats its tensors while it is traced.
"""

import io
import math

import pytest
import torch
from torch.export import Dim
from torch_tracers import (
    as_module,
    assert_same,
    assert_stages,
    compiled,
    exported,
    fx_traced,
    operators,
)

from converter import StagingError, convert

X = torch.tensor([1.0, 2.0, 3.0])
MATRIX = torch.arange(12.0).reshape(3, 4)
OFFSET = torch.tensor([0.5, 0.25, 0.125])


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def test_eager_tensors_stay_python():
    steps = convert(collatz)(torch.tensor(6))
    assert type(steps) is int and steps == 8


def strictly_exported(function, *example):
    return exported(function, *example, strict=True)


def compiled_without_aot(function, *example):
    return compiled(function, *example, backend="eager")


@pytest.mark.parametrize(
    "tracer", [exported, compiled, fx_traced, strictly_exported, compiled_without_aot]
)
def test_a_branch_in_a_loop(tracer):
    assert_stages(tracer, collatz, *map(torch.tensor, (6, 1, 27)))


def test_jumps(tracer):
    def f(x, limit):
        total = 0
        for value in x:
            if value < 0:
                continue
            if value > limit:
                break
            total += value
            if total > 4:
                return -total
        return total

    assert_stages(tracer, f, *[(x, torch.tensor(n)) for x, n in [(X, 9), (X, 2), (X - 2, 9)]])


def test_globals_and_literals_in_a_block_survive_decomposition():
    def f(x):
        y = x.clone()
        if x.sum() > 0:
            y[0] = 5.0
            y = y[[2, 1, 0]] * torch.tensor([1.0, 2.0, 3.0]) + OFFSET
        return y

    run = torch.export.export(as_module(convert(f)), (X,)).run_decompositions().module()
    assert_same([run(X), run(-X)], [f(X), f(-X)])


def test_carried_numbers_promote_and_stay_unchanged_as_python_numbers_do(tracer):
    def f(x, double, small):
        count, rate = 0, 0.1
        while x.sum() > count:
            before = count
            count += 1
            rate *= 0.1 * (count - before)
        return x[0] * rate, double * rate, small + count, small * rate, count / 7, count > 2

    assert_stages(tracer, f, (X, X.double(), torch.tensor(3, dtype=torch.int8)))


def test_builtins(tracer):
    def f(x):
        top = max(x[0], x[1])
        return top, int(x[2]) + 1, float(x[1]) / 3, math.sqrt(abs(x[0])), any(x > 2), sum(x)

    staged = tracer(convert(f), X)
    for x in (X, -X):
        assert [float(v) for v in staged(x)] == pytest.approx([float(v) for v in f(x)])


def test_min_and_max_keep_pythons_meaning_under_export():
    def f(x):
        return max(x[0], x[1]), min(x), max(x, key=abs)

    nan = torch.tensor([1.0, math.nan, -3.0])
    assert_same(exported(convert(f), X)(nan), f(nan))


def test_items_with_traced_indices(tracer):
    def f(matrix, i, j):
        table = matrix.clone()
        table[i, j] = -1
        table[:, j] += 10
        table[i][0] = 7
        table[..., i] = table[i, 1:].sum()
        return table, table[j - 1], table[None, :, i], table[i, torch.tensor([0, 2])]

    cases = [(MATRIX, torch.tensor(i), torch.tensor(j)) for i, j in [(0, 1), (2, 3), (-1, -2)]]
    assert_stages(tracer, f, *cases)


def test_an_index_out_of_range_raises(tracer):
    run = tracer(convert(lambda x, i: x[i]), X, torch.tensor(0))
    with pytest.raises(IndexError):
        run(X, torch.tensor(3))


def test_item_and_data_dependent_sizes_in_blocks(tracer):
    def f(x):
        outer = x.argmax().item()
        y = x
        if outer > 0:
            inner = x.argmin().item()
            y = x * (outer + inner) + x[x > 1].sum()
        return y

    assert_stages(tracer, f, X, -X, torch.tensor([2.0, 5.0, 0.0]))


def test_symbolic_sizes():
    def f(x):
        total = torch.zeros(())
        for i in range(x.shape[0]):
            total = total + x[i] * i
        for value in x:
            total = total + value / len(x)
        if x.shape[0] > 4:
            x = x + torch.arange(x.shape[0]).flip(0)
        return total, x

    run = exported(convert(f), X, dynamic_shapes=(({0: Dim("n")},),))
    for size in (2, 3, 7):
        x = torch.arange(float(size))
        assert_same(run(x), f(x))


def checked(x):
    if x.sum() > 0:
        unused = x.cumsum(0)
        assert unused[-1] < 10, "too large"
    i = 0
    while i < x[0]:
        assert i != x[1], "met the second"
        i += 1
    return x + 1


def decomposed(function, *example):
    return torch.export.export(as_module(function), example).run_decompositions().module()


@pytest.mark.parametrize("tracer", [exported, compiled, decomposed])
@pytest.mark.parametrize("gradient", [False, True])
def test_an_assert_is_not_dropped_with_an_unused_block(tracer, gradient):
    def tensor(*numbers):
        return torch.tensor(numbers, requires_grad=gradient)

    run = tracer(convert(checked), tensor(1.0, 2.0, 3.0))
    assert_same(run(tensor(1.0, 2.0, -30.0)), torch.tensor([2.0, 3.0, -29.0]))
    with pytest.raises(RuntimeError, match="too large"):
        run(tensor(1.0, 2.0, 30.0))
    with pytest.raises(RuntimeError, match="met the second"):
        run(tensor(3.0, 2.0, -30.0))


def test_torch_check_in_a_block_is_kept(tracer):
    def f(x):
        if x.sum() > 0:
            torch._check(x.argmax().item() > 0)
        return x + 1

    run = tracer(convert(f), X)
    assert_same(run(-X), 1 - X)
    with pytest.raises(RuntimeError):
        run(X.flip(0))


def test_print_happens_at_run_time(tracer, capsys):
    def f(x):
        i = 0
        while i < x[0]:
            print("step", i, x)
            i += 1
        return x + 1

    run = tracer(convert(f), X)
    capsys.readouterr()
    run(X * 2)
    assert capsys.readouterr().out == "".join(f"step {i} {X * 2}\n" for i in range(2))


def test_small_branches_need_no_cond_and_those_that_can_fail_keep_it():
    def small(x):
        if x.sum() > 0:
            x = x * 2 + 1
        return x

    def dividing(n):
        if n != 0:
            n = 12 // n
        return n

    assert "cond" not in operators(exported(convert(small), X))
    run = exported(convert(dividing), torch.tensor(3))
    assert "cond" in operators(run) and run(torch.tensor(0)) == 0


def test_autocast_in_a_block(tracer):
    def f(matrix):
        y = matrix @ matrix.T
        if matrix.sum() > 0:
            with torch.autocast("cpu", torch.bfloat16):
                y = (matrix @ matrix.T / 7).float()
        return y

    assert_stages(tracer, f, MATRIX, -MATRIX)


def test_what_the_tracer_cannot_follow_is_a_staging_error_at_the_line(tracer):
    def f(x):
        if x.sum() > 0:
            x = torch.from_numpy(x.numpy() + 1)
        return x

    with pytest.raises(StagingError, match=r"x\.numpy\(\) \+ 1"):
        tracer(convert(f), X)


def test_function_scopes_annotate_the_graph():
    def inner(x):
        return x.sin()

    def outer(x):
        return inner(x).cos()

    with torch.fx.traceback.preserve_node_meta():
        graph = exported(convert(outer), X).graph
    scopes = {n.name: n.meta["custom"]["scope"] for n in graph.nodes if n.name in ("sin", "cos")}
    assert scopes == {"sin": "outer/inner", "cos": "outer"}


def test_an_exported_program_survives_save_and_load():
    saved = io.BytesIO()
    torch.export.save(torch.export.export(as_module(convert(checked)), (X,)), saved)
    run = torch.export.load(saved).module()
    assert_same(run(X), X + 1)
    with pytest.raises(RuntimeError, match="too large"):
        run(X * 2)


def test_the_caller_gets_a_staged_number_as_a_tensor_of_64_bits():
    results = exported(convert(lambda x: (collatz(x[2].int()), float(x[0]))), X)(X)
    assert [(x.item(), x.dtype) for x in results] == [(7, torch.int64), (1, torch.float64)]
