"""One map serves every nest: it keeps classes and sharing, at any depth and through cycles."""

from collections import Counter, OrderedDict, defaultdict, deque, namedtuple

import pytest

from converter.state import rebuilding, tree

OLD, NEW = object(), object()
Pair = namedtuple("Pair", "left right")


class Settings(dict):
    def __init__(self, required, /, **items):
        super().__init__(items)
        self.__dict__ = self


def renewed(nest, **options):
    return tree.mapped(lambda leaf: NEW if leaf is OLD else leaf, nest, **options)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: (1, x),
        lambda x: [x],
        lambda x: {"a": x},
        lambda x: slice(x, 2),
        lambda x: Pair(x, 2),
        lambda x: OrderedDict(b=1, a=x),
        lambda x: defaultdict(list, a=x),
        lambda x: deque([x], 3),
        lambda x: Counter({"a": x}),
        lambda x: Settings(0, a=x),
    ],
)
def test_a_container_keeps_its_class(make):
    nest = make(OLD)
    assert list(tree.leaves(nest)) == [OLD]
    assert type(renewed(nest)) is type(nest) and repr(renewed(nest)) == repr(make(NEW))
    assert repr(nest) == repr(make(OLD))
    assert renewed(same := make(NEW)) is same
    assert renewed(same, copying=tree.Copying.ALL) is not same


def test_a_dict_that_is_its_own_namespace_stays_so():
    twin = rebuilding.copy(Settings(0, a=1))
    twin.b = 2
    assert twin == {"a": 1, "b": 2}


def test_what_was_shared_stays_shared():
    shared, untouched = [OLD], [1]
    first, second, third = renewed([shared, shared, untouched])
    assert first is second and first == [NEW] and third is untouched


@pytest.mark.parametrize("copying", tree.Copying)
def test_a_nest_that_holds_itself(copying):
    nest = ([], OLD)
    nest[0].append({"root": nest, "list": nest[0]})
    assert list(tree.leaves(nest)) == [OLD]
    made = renewed(nest, copying=copying)
    assert made[1] is NEW and made[0][0]["root"] is made and made[0][0]["list"] is made[0]
    assert (made[0] is nest[0]) == (copying is tree.Copying.IMMUTABLE)
    assert renewed(made) is made


def test_a_nest_deeper_than_the_stack():
    nest = OLD
    for _ in range(5000):
        nest = (0, nest)
    assert list(tree.leaves(renewed(nest))) == [NEW]
