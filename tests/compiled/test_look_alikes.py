"""Two things that look alike to a guard, and that a call can tell apart, share no trace."""

import functools
import glob

import numpy as np
import pytest

from converter import convert, do_not_convert, function


@pytest.mark.parametrize("which", [0, 1])
def test_two_caches_of_one_name_are_both_guarded(on_jax, which):
    rates = [1, 1]
    caches = functools.cache(lambda _: rates[0]), functools.cache(lambda _: rates[1])
    rate = do_not_convert(lambda: caches[0](0) * caches[1](0))
    compiled, x = function(lambda x: x * rate()), on_jax.array(2)
    assert (compiled(x), compiled(x)) == (2, 2)
    rates[which] = 5
    caches[which].cache_clear()
    assert compiled(x) == 10


def test_two_listings_that_differ_in_a_keyword_are_both_guarded(on_jax, tmp_path):
    pattern = str(tmp_path / "*")

    def counted(x):
        shown = glob.glob(pattern, recursive=True)
        return x + len(shown) + len(glob.glob(pattern, include_hidden=True))

    compiled, x = function(counted), on_jax.array(2)
    assert (compiled(x), compiled(x), compiled.trace_count) == (2, 2, 1)
    (tmp_path / ".hidden").touch()
    assert compiled(x) == 3


def closure(**attributes):
    def same(value):
        return value

    for name, value in attributes.items():
        setattr(same, name, value)
    return same


READERS = {
    "__name__": (lambda f, x: x * len(f.__name__), "longer"),
    "__qualname__": (lambda f, x: x * len(f.__qualname__), "short"),
    "__module__": (lambda f, x: x * len(f.__module__), "short"),
    "__doc__": (lambda f, x: x * len(f.__doc__ or "-"), "Some words."),
    "__defaults__": (lambda f, x: x + len(f.__defaults__ or ()), (1,)),
    "scale": (lambda f, x: x * getattr(f, "scale", 1), 5),
    "is_twice": (lambda f, x: 2 * x if hasattr(f, "is_twice") else x, True),
}


@pytest.mark.parametrize("name", READERS)
def test_closures_of_one_code_differ_in_what_is_read_of_them(on_jax, name):
    (original, value), x = READERS[name], on_jax.array(2)
    compiled = function(original)
    for attributes in [{}, {}, {name: value}] * 2:
        assert compiled(closure(**attributes), x) == original(closure(**attributes), x)
    assert compiled.trace_count == 2


def test_closures_of_one_code_differ_under_torch_compile(on_torch):
    def scaled(f, x):
        if x > 0:  # With nothing to stage, dynamo would compile and guard it alone.
            x = x * getattr(f, "scale", 1)
        return x + len(f.__name__)

    torch = on_torch.torch
    compiled, x = torch.compile(convert(scaled), backend="eager", fullgraph=True), torch.tensor(2)
    for attributes in {}, {"scale": 5}, {"__name__": "longer"}, {}:
        assert compiled(closure(**attributes), x) == scaled(closure(**attributes), x)


def test_a_trace_for_any_size_has_one_type_of_each_jax_array(on_jax):
    def shifted(own, other):
        return own.sum() + other * 2

    compiled, full = function(shifted, framework="jax"), on_jax.jax.numpy.full
    whole = full(2, 1, "int32")
    others = whole, whole, full(2, 0.25, "float32"), full(3, 1, "int32"), whole
    for size, other in enumerate(others, 10):
        expected = shifted(np.ones(size), np.asarray(other))
        np.testing.assert_array_equal(compiled(np.ones(size), other), expected)
    assert compiled.trace_count == 3


def test_series_whose_names_are_equal_keep_their_own(on_jax):
    pd = pytest.importorskip("pandas")
    compiled = function(lambda series: series * 2, framework="jax")
    for name in 1, True, 1.0:
        assert repr(compiled(pd.Series([1.0, 2.0], name=name)).name) == repr(name)


def test_an_attribute_that_a_tensor_gains_is_noticed(on_torch):
    compiled, weight = function(lambda w: w * getattr(w, "scale", 1)), on_torch.array(2)
    assert compiled(weight) == 2
    weight.scale = 3
    assert compiled(weight) == 6


def test_a_private_attribute_of_a_tensor_is_noticed(on_torch):
    compiled, weight = function(lambda w: w * getattr(w, "_scale", 1)), on_torch.array(2)
    assert compiled(weight) == 2
    for weight._scale in 3, 4:
        assert compiled(weight) == 2 * weight._scale


def test_a_constant_that_becomes_read_only_is_noticed(on_jax):
    table = np.ones(3)
    compiled = function(lambda x: x * (2 if table.flags.writeable else 3))
    assert compiled(on_jax.array(1)) == 2
    table.flags.writeable = False
    assert compiled(on_jax.array(1)) == 3
