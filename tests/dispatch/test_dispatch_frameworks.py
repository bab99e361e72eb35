import operator
from collections.abc import Sized
from types import ModuleType

import pytest

from converter.dispatch import (
    InstanceChecker,
    Match,
    dispatchable,
    is_dispatchable_type,
    make_type_checker,
    overload,
    register_dispatchable_type,
)


@register_dispatchable_type
class Masked:
    def __init__(self, values, mask):
        self.values, self.mask = values, mask


@dispatchable
def total(x, scale=1.0, *, shift=0):
    return (sum(x) if isinstance(x, list) else x).sum() * scale + shift


@overload(total)
def masked_total(x: Masked, scale: float | int = 1.0, *, shift=0):
    return (x.values * x.mask).sum() * scale + shift


@overload(total)
def listed_total(x: list[Masked | None], scale=1.0, *, shift=0):
    return sum(total(item, scale) for item in x if item is not None) + shift


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_dynamo_follows_the_dispatch_and_compiles_once(torch):
    def model(x, outer):
        masked = Masked(x, x > 1)
        return [
            total(x),
            total([x, x], 2.0),
            total(masked, shift=1),
            total(x=outer, scale=3),
            total([masked, None, outer]),
        ]

    x = torch.arange(4.0)
    outer = Masked(x.clone(), x < 2)
    compiled = torch.compile(model, fullgraph=True, backend="eager")
    assert compiled(x, outer) == [6, 24, 6, 3, 6]
    assert model(x, outer) == [6, 24, 6, 3, 6]  # Fills the caches, which must not be guarded on.
    with torch.compiler.set_stance("fail_on_recompile"):
        assert compiled(x + 1, outer) == [10, 40, 10, 3, 10]


def test_compiled_code_sees_a_later_overload_and_a_later_registration(torch):
    class Boxed:
        def __init__(self, value):
            self.value = value

    @dispatchable
    def read(box):
        return box.value + 1

    compiled = torch.compile(lambda x: read(Boxed(x)), fullgraph=True, backend="eager")
    assert compiled(torch.tensor(1)) == 2

    @overload(read)
    def _(box: Boxed):
        return box.value + 10

    assert compiled(torch.tensor(1)) == 2
    register_dispatchable_type(Boxed)
    assert compiled(torch.tensor(1)) == 11


def test_more_dispatchable_functions_compile_than_one_code_object_may(torch):
    for step in range(10):
        add = dispatchable(lambda x, step=step: x + step)
        assert torch.compile(add, fullgraph=True, backend="eager")(torch.tensor(1)) == 1 + step


def test_dynamo_follows_variadics_methods_and_abstract_classes(torch):
    class Layer(torch.nn.Module):
        @dispatchable
        def forward(self, *xs, **named):
            return sum(xs)

        @overload(forward)
        def _(self, *xs: Masked | torch.Tensor, **named: Sized):
            return xs[0].values * len(named["names"])

    def model(x):
        return layer(x, x), layer(Masked(x, x), x, names="abc")

    layer = Layer()
    assert torch.compile(model, fullgraph=True, backend="eager")(torch.tensor(1)) == (2, 3)


def test_dynamo_follows_an_operation(torch, monkeypatch):
    from converter.dispatch import operations

    table = {}
    monkeypatch.setattr(operations, "OVERLOADED", table)
    monkeypatch.setattr(operations, "REPLACED", set())
    monkeypatch.setattr(operations, "INTACT", ModuleType("builtins"))

    @overload(operator.getitem)
    def _(x: Masked, index: int):
        return x.values[index] * x.mask[index]

    def model(x):
        getitem = table[operator.getitem]
        assert getitem.dispatch((x, 0), {}) is NotImplemented
        assert is_dispatchable_type(Masked) and not is_dispatchable_type(type(x))
        return getitem.dispatch((Masked(x, x), 3), {})

    assert torch.compile(model, fullgraph=True, backend="eager")(torch.arange(4)) == 9


def test_a_jax_tracer_matches_jax_array():
    jax = pytest.importorskip("jax")

    @dispatchable
    def scale(x, factor):
        return "default"

    @overload(scale)
    def _(x: Masked, factor: jax.Array):
        return x.values * factor

    assert jax.jit(lambda factor: scale(Masked(2, 1), factor))(3) == 6


def test_a_registered_jax_array_is_dispatchable_while_tracing(monkeypatch):
    jax = pytest.importorskip("jax")
    monkeypatch.setattr("converter.dispatch.registry._registered", ())
    monkeypatch.setattr("converter.dispatch.registry._registered_by_value", ())
    register_dispatchable_type(jax.Array)
    checker, seen = InstanceChecker(jax.Array), []
    seen.append(checker.check(jax.numpy.ones(2)))
    jax.jit(lambda x: seen.append(checker.check(x)))(1.0)
    assert seen == [Match.MATCH_DISPATCHABLE] * 2


def test_an_array_is_not_a_list(torch):
    import numpy

    for array in numpy.ones(2), torch.ones(2):
        assert make_type_checker(list[object]).check(array) is Match.NO_MATCH
