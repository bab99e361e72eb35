import itertools

import pytest

from converter.tracing import TensorSpec
from converter.tracing.cache import TraceCache


def spec(*shape):
    return TensorSpec(shape, "float32")


@pytest.mark.parametrize("shapes", [*itertools.permutations([(2, 3), (None, 3), (None, None)])])
def test_the_most_specific_supertype_is_found(shapes):
    cache = TraceCache(8)
    for shape in shapes:
        cache.add(spec(*shape), shape)
    found = [cache.find(spec(*shape)) for shape in [(2, 3), (5, 3), (5, 5), (5,)]]
    assert found == [(2, 3), (None, 3), (None, None), None]


def test_the_entry_found_longest_ago_goes_first():
    cache = TraceCache(2)
    cache.add(spec(1), 1)
    cache.add(spec(2), 2)
    cache.find(spec(1))
    cache.add(spec(3), 3)
    assert list(cache) == [3, 1]
