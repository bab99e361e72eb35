"""Tensors are mutable: every alias sees a staged write as it does eagerly, or we refuse."""

import pytest
import torch
from torch_tracers import assert_stages, exported

from converter import StagingError, convert

X = torch.tensor([1.0, 2.0, 3.0])


def writes_to_an_alias_and_a_view(x):
    y = x * 1
    alias, view = y, y[1:]
    if x.sum() > 0:
        y += 10
    while y[0] < 15:
        y.add_(2)
        y[2] = 0
    return alias, view


def writes_to_the_argument(x):
    while x.sum() < 20:
        x += 2
    return x * 1


def writes_to_a_carried_tensor(x):
    y = x * 1
    while y.sum() < 20:
        y += 8
        y = y * 2
    return y


def writes_through_a_traced_index(x):
    table = torch.outer(x, x)
    row = table[x.argmax()]
    row += 1
    element = table[x.argmin(), 0]
    table *= 2
    return table, row + element


@pytest.mark.parametrize(
    "function",
    [
        writes_to_an_alias_and_a_view,
        writes_to_the_argument,
        writes_to_a_carried_tensor,
        writes_through_a_traced_index,
    ],
)
def test_writes_reach_every_alias(tracer, function):
    assert_stages(tracer, function, X, -X, X * 9)


def writes_to_one_of_two(x):
    a, b = x * 1, x * 2
    chosen = a if x.sum() > 0 else b
    chosen += 1
    return a + b


def returns_the_other_name(x):
    a = x * 1
    chosen = a if x.sum() > 0 else x * 2
    chosen += 1
    return a


def may_write_to_the_argument(x):
    if x.sum() > 0:
        x = x * 2
    x += 1
    return x


def carries_a_second_name(x):
    residual = x * 1
    direction = residual
    while residual.sum() > 1:
        residual -= 0.5 * direction
        direction = residual + 0.1 * direction
    return residual


def gains_a_second_name_in_the_loop(x):
    y, best = x * 1, x * 0
    while y.sum() < 20:
        y += 1
        if y[0] < 3:
            best = y
    return best * 1


def uses_an_earlier_view(x):
    y = x * 1
    first = y[0]
    while first < 5:
        y += 1
    return y


@pytest.mark.parametrize(
    "function",
    [
        writes_to_one_of_two,
        returns_the_other_name,
        may_write_to_the_argument,
        carries_a_second_name,
        gains_a_second_name_in_the_loop,
        uses_an_earlier_view,
    ],
)
def test_a_write_that_an_alias_would_miss_is_refused(tracer, function):
    with pytest.raises(StagingError, match=r"\.clone\(\)"):
        tracer(convert(function), X)


def test_a_change_of_shape_in_place_is_refused(tracer):
    def f(x):
        y = x * 1
        if x.sum() > 0:
            y.unsqueeze_(0)
        return y

    with pytest.raises(StagingError, match="shape of a tensor in place"):
        tracer(convert(f), X)


def find(parent, i):
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


def overwrite(parent, i):
    parent[:] = 7


@pytest.mark.parametrize(
    "write", [overwrite, lambda parent, i: parent.add_(1), lambda parent, i: i.add_(1)]
)
def test_a_write_that_is_sure_to_reach_an_integer_element_is_refused(write):
    def root(parent, i):
        i = find(parent, i * 1)
        write(parent, i)
        return i + parent

    with pytest.raises(StagingError, match="would not see the write"):
        exported(convert(root), torch.tensor([0, 0, 1]), torch.tensor(2))


def test_union_find():
    def components(edges):
        parent, size = torch.arange(6), torch.ones(6, dtype=torch.long)
        for edge in edges:
            a, b = find(parent, edge[0]), find(parent, edge[1])
            if a != b:
                parent[a] = b
                size[b] += size[a]
        return torch.stack([parent, size])

    edges = torch.tensor([[0, 1], [0, 2], [3, 4], [3, 0]])
    assert torch.equal(exported(convert(components), edges)(edges), components(edges))


def test_an_integer_element_that_a_block_rebinds_is_a_copy_as_in_numpy():
    def root(parent, i):
        while parent[i] != i:
            i = parent[i]
        parent[1] = 7
        return i * 1

    parent, start = torch.tensor([0, 0, 1]), torch.tensor(2)
    run = exported(convert(root), parent, start)
    assert run(parent.clone(), start) == root(parent.numpy().copy(), 2) == 0
    assert root(parent.clone(), start) == 7  # Eagerly, `i` is a view of `parent[1]`.
