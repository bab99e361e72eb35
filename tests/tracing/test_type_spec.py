import collections
import dataclasses
import pickle
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from converter.tracing import TensorSpec, TraceType, TypeSpec, type_of


class Spec(TypeSpec):
    def __init__(self, *components):
        self.components = components

    def serialize(self):
        return self.components


class SubSpec(Spec):
    pass


@dataclasses.dataclass
class Options:
    rate: object


Pair = collections.namedtuple("Pair", "a b")


def f32(*shape):
    return TensorSpec(shape, "float32")


def join(first, *others):
    return first.most_specific_common_supertype(others)


def test_the_interfaces_are_abstract():
    methods = {"is_subtype_of", "most_specific_common_supertype", "__eq__", "__hash__"}
    assert TraceType.__abstractmethods__ == methods
    assert TypeSpec.__abstractmethods__ == {"serialize"}


@pytest.mark.parametrize(
    "nest",
    [
        lambda t: t,
        lambda t: (1, [t]),
        lambda t: {"k": [Pair(t, "b")], "z": None},
        lambda t: collections.OrderedDict(k=t),
        lambda t: collections.defaultdict(list, k=t),
        lambda t: [Spec(SubSpec((t, t)))],
    ],
)
def test_covariant_at_any_depth(nest):
    three, five, either = (Spec(nest(f32(8, size)), "tag") for size in (3, 5, None))
    assert three.is_subtype_of(either)
    assert not either.is_subtype_of(three) and not three.is_subtype_of(five)
    assert three.most_specific_common_supertype(iter([five])) == either
    assert repr(join(three, five)) == repr(either)
    assert three == Spec(nest(f32(8, 3)), "tag") != five  # The join changed no input.
    assert join(three, Spec(nest(TensorSpec((8, 3), "int32")), "tag")) is None


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, 2),
        (1, True),
        ([(1,)], [(1.0,)]),
        (0.0, -0.0),
        (0j, complex(0, -0.0)),
        (np.float32(0.0), np.float32(-0.0)),
        (Decimal("1.0"), Decimal("1.00")),
        ({1}, {True}),
        ({1: "a"}, {True: "a"}),
        (Options(1), Options(True)),
        (slice(1), slice(True)),
        (range(0), range(1, 1)),
        (bytearray(b"a"), bytearray(b"b")),
        (np.zeros(2), np.ones(2)),
        (np.zeros(2), np.zeros(2, "int32")),
        (np.zeros((0, 1)), np.zeros((0, 2))),
        ([1], (1,)),
        ([1], [1, 1]),
        ([f32(), 1], [1, f32()]),
        (f32(), None),
        ({f32(1): 0}, {f32(None): 0}),
        ({"a": 1, "b": 1}, {"b": 1, "a": 1}),
        ({"a": 1}, collections.OrderedDict(a=1)),
        (Pair(1, 2), (1, 2)),
        (Pair(1, 2), collections.namedtuple("Other", "a b")(1, 2)),
        (Pair(1, 2), collections.namedtuple("Pair", "a c")(1, 2)),
        (Spec(1), SubSpec(1)),
    ],
)
def test_invariant_in_everything_else(a, b):
    for one, other in (Spec(a), Spec(b)), (Spec(b), Spec(a)):
        assert one != other and join(one, other) is None
        assert not one.is_subtype_of(other) and not one.is_compatible_with(other)


@pytest.mark.parametrize(
    "make",
    [
        lambda: float("nan"),
        lambda: {complex("nan"): Decimal("nan")},
        lambda: np.array([1, np.nan]),
        lambda: [{1, 2}, bytearray(b"a"), Options([float("nan")])],
        lambda: collections.namedtuple("Pair", "a b")(f32(1), 2),
    ],
)
def test_equal_components_make_equal_specs(make):
    a, b = Spec(make()), Spec(make())
    assert a == b and hash(a) == hash(b) and a.is_subtype_of(b) and join(a, b) == a


def test_compatibility():
    assert f32(8, None).is_compatible_with(f32(None, 3))
    assert Spec([f32(8, None)]).is_compatible_with(Spec([TensorSpec(None, "float32")]))
    assert f32(None).is_compatible_with(np.zeros(3, "float32"))
    for other in f32(8, 3), TensorSpec([3], "int32"), np.zeros(3), 1.0, [f32(3)], object():
        assert not f32(None).is_compatible_with(other)
    assert not f32(3).is_compatible_with(f32(4))


def test_serialize_must_return_arguments():
    spec = Spec()
    spec.components = "ab"
    with pytest.raises(TypeError, match=r"Spec.serialize\(\) must return a tuple"):
        hash(spec)


def test_tensor_joins():
    assert join(f32(8, 3), f32(8, 5)) == f32(8, None)
    assert join(f32(8, 3), f32(8, 3), f32(7, 3)) == f32(None, 3)
    assert join(f32(8), f32(8, 5)).shape is None
    assert join(f32(8), TensorSpec([8], "int32")) is None
    assert join(f32(8)) == f32(8)


def test_tensor_spec_as_a_value():
    spec = TensorSpec([np.int64(3), None], "float32")
    assert (spec.shape, spec.dtype) == spec.serialize() == ((3, None), "float32")
    assert repr(spec) == "TensorSpec((3, None), 'float32')"
    texts = [str(s) for s in (spec, TensorSpec((), "int32"), TensorSpec(None, bool))]
    assert texts == ["float32[3, None]", "int32[]", "bool[...]"]
    assert pickle.loads(pickle.dumps(spec)) in {spec}
    with pytest.raises(AttributeError):
        spec.shape = ()


def test_a_tensor_spec_subclass_keeps_its_own_components():
    class Placed(TensorSpec):
        def __init__(self, shape, dtype, device):
            super().__init__(shape, dtype)
            self.device = device

        def serialize(self):
            return *super().serialize(), self.device

    cpu = Placed([1], "float32", "cpu")
    assert join(cpu, Placed([2], "float32", "cpu")) == Placed([None], "float32", "cpu")
    assert join(cpu, Placed([1], "float32", "gpu")) is None
    assert not cpu.is_subtype_of(f32(1)) and not f32(1).is_subtype_of(cpu)


@pytest.mark.parametrize("shape", [3, "ab", {1}, [1.0], [True], ["n"], [[1]], [-1], [np.ones(2)]])
def test_bad_shapes(shape):
    with pytest.raises((TypeError, ValueError), match="a shape is|a size"):
        TensorSpec(shape, "float32")


@pytest.mark.parametrize("dtype", [None, "", 3, float, np.zeros(1)])
def test_bad_dtypes(dtype):
    with pytest.raises(TypeError, match="a dtype is"):
        TensorSpec((), dtype)


shapes = st.none() | st.lists(st.sampled_from([None, 1, 2]), min_size=1, max_size=2)
tensors = st.builds(TensorSpec, shapes, st.sampled_from(["float32"] * 9 + ["int32"]))
literals = st.sampled_from([1] * 9 + [True, 1.0, float("nan")])
# One layout is filled several times: unrelated types would satisfy the laws vacuously.
layouts = st.recursive(
    st.sampled_from([tensors, tensors, literals]),
    lambda inner: st.one_of(
        st.builds(st.tuples, inner, inner),
        inner.map(lambda item: st.fixed_dictionaries({"k": item})),
        inner.map(lambda item: st.builds(Options, item.map(type_of))),
        inner.map(lambda item: st.builds(Spec, item)),
    ),
    max_leaves=3,
)
families = layouts.flatmap(lambda layout: st.lists(layout.map(type_of), min_size=4, max_size=4))


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(families)
def test_the_laws(family):
    types = family + [j for a in family for b in family if (j := join(a, b)) is not None]
    types = list(dict.fromkeys(types))
    above = {a: {b for b in types if a.is_subtype_of(b)} for a in types}
    for a in types:
        assert a in above[a]
        assert all(above[b] <= above[a] for b in above[a])
        for b in types:
            assert (a == b) == (b in above[a] and a in above[b])
            joined = join(a, b)
            assert joined == join(b, a) and hash(joined) == hash(join(b, a))
            if joined is None:
                assert not above[a] & above[b]
            else:
                assert a.is_subtype_of(joined) and b.is_subtype_of(joined)
                assert all(joined.is_subtype_of(bound) for bound in above[a] & above[b])
                assert join(a, b, family[0]) == join(joined, family[0])
