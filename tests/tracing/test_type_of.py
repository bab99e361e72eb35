import collections
import dataclasses
import enum
import gc
import pickle
import types
import weakref

import numpy as np
import pytest

from converter.tracing import TensorSpec, type_of

Pair = collections.namedtuple("Pair", "a b")
Mode = enum.Enum("Mode", "TRAIN TEST")


@dataclasses.dataclass
class Config:
    shape: object
    dtype: object = "float32"


class Layer:
    shape, dtype = (3,), "float32"

    def call(self): ...


def distinct_values():
    return [
        *(1, 1.0, True, 1 + 0j, 2, 0.0, -0.0, float("nan"), "1", b"1", None, ...),
        *(Mode.TRAIN, Mode.TEST, range(2), int, np.float32, Config, len, bytearray(b"1")),
        *((), [], {}, (1,), [1], [True], {1}, {True}, frozenset({1}), collections.deque([1])),
        *({"a": 1, "b": 1}, {"b": 1, "a": 1}, {1: 1}, {True: 1}, Pair(1, 1), (1, 1)),
        *(collections.defaultdict(int), collections.defaultdict(list), slice(1), slice(2)),
        *(Config((3,)), Config((4,)), np.zeros(3, "float32"), np.zeros(3, "int8"), np.float64(1)),
    ]


def test_values_have_the_same_type_only_when_alike():
    firsts, seconds = ([type_of(value) for value in distinct_values()] for _ in range(2))
    for i, a in enumerate(firsts):
        assert hash(a) == hash(seconds[i])
        for j, b in enumerate(seconds):
            joins = a.most_specific_common_supertype([b]) is not None
            assert (a == b) == a.is_subtype_of(b) == joins == (i == j), (a, b)


@pytest.mark.parametrize(
    "nest",
    [
        lambda x: [x, x, "tag"],
        lambda x: {"k": Pair(x, 1)},
        lambda x: Config((x,)),
        lambda x: types.MappingProxyType({"k": x}),
        lambda x: collections.namedtuple("Fresh", "a")(x),
    ],
)
def test_containers_are_covariant(nest):
    three, five = type_of(nest(np.zeros(3))), type_of(nest(np.ones(5)))
    either = type_of(nest(TensorSpec([None], "float64")))
    assert three == type_of(nest(np.ones(3))) != five
    assert three.most_specific_common_supertype([five]) == either
    assert three.is_subtype_of(either) and not either.is_subtype_of(three)


def test_a_type_is_a_snapshot():
    value = [{1}, bytearray(b"a"), Config(1)]
    before = type_of(value)
    value[0].add(2), value[1].append(0), value.pop()
    assert before == type_of([{1}, bytearray(b"a"), Config(1)])
    assert pickle.loads(pickle.dumps(before)) == before


def test_types_read_well():
    value = {"x": [np.zeros((2, 3), "int32"), Pair(1, None)], "y": ()}
    assert str(type_of(value)) == (
        "dict['x': list[int32[2, 3], Pair(a=Literal[1], b=Literal[None])], 'y': tuple[()]]"
    )


def test_an_object_may_declare_its_type():
    class Declared(Config):
        def __trace_type__(self):
            return self.shape

    spec = TensorSpec([None], "int32")
    assert type_of(Declared(spec)) is spec
    assert spec.is_compatible_with(Declared(TensorSpec([2], "int32")))
    with pytest.raises(TypeError, match=r"Declared.__trace_type__\(\) must return a TraceType"):
        type_of([Declared(3)])


def test_other_objects_go_by_identity_and_are_not_kept_alive():
    layer = Layer()
    known = type_of([layer, layer.call])
    assert known == type_of([layer, layer.call]) != type_of([Layer(), layer.call])
    alive, table = weakref.ref(layer), {known: 1}
    del layer
    gc.collect()
    assert alive() is None and known in table
    assert all(type_of([new, new.call]) != known for new in [Layer() for _ in range(10)])


def test_a_container_that_contains_itself_is_refused():
    value = []
    value.append({"self": value})
    with pytest.raises(ValueError, match="list that contains itself"):
        type_of(value)


def test_numpy_dtypes():
    dtypes = [np.float32, np.dtype(">f4"), np.bool_, np.longlong]
    assert [TensorSpec((), d).dtype for d in dtypes] == ["float32", "float32", "bool", "int64"]
    assert TensorSpec((), np.dtype("i4,i4")) != TensorSpec((), np.dtype("f4,f4"))


@pytest.mark.parametrize("name", ["bool", "int32", "bfloat16", "float32", "complex64"])
@pytest.mark.parametrize("framework", ["jax.numpy", "torch", "tensorflow"])
def test_frameworks_agree_on_dtypes(framework, name):
    module = pytest.importorskip(framework)
    array = module.zeros((2, 3), dtype=getattr(module, name))
    expected = TensorSpec((2, 3), name)
    assert type_of(array) == TensorSpec(array.shape, getattr(module, name)) == expected


def test_jax_tracers_keys_and_symbolic_sizes():
    jax = pytest.importorskip("jax")
    seen = []
    argument = jax.ShapeDtypeStruct(jax.export.symbolic_shape("2 * n, 3"), "float32")
    jax.eval_shape(lambda x: seen.append(type_of(x)), argument)
    assert seen == [TensorSpec((None, 3), "float32")]
    assert str(type_of(jax.random.key(0))) == "key<fry>[]"


def test_a_torch_symbolic_size_stays_symbolic():
    torch = pytest.importorskip("torch")
    seen = []

    class Model(torch.nn.Module):
        def forward(self, x):
            seen.append(type_of(x))
            return x + 1

    shapes = [{0: torch.export.Dim("n")}]  # The export fails if `n` gets fixed.
    torch.export.export(Model(), (torch.zeros(4, 3),), dynamic_shapes=shapes, strict=False)
    assert seen == [TensorSpec((None, 3), "float32")]


def test_tensorflow_variables_and_unknown_shapes():
    tf = pytest.importorskip("tensorflow")
    seen = []
    record = tf.function(lambda *xs: seen.extend(map(type_of, xs)), autograph=False)
    record.get_concrete_function(tf.TensorSpec([None, 3]), tf.TensorSpec(None, tf.string))
    assert seen == [TensorSpec((None, 3), "float32"), TensorSpec(None, "string")]
    assert type_of(tf.Variable([1, 2])) == TensorSpec([2], "int32")


def test_a_dtypes_name_is_compared_as_written():
    assert type_of(np.zeros(2, "f4")) == TensorSpec([2], "float32") != TensorSpec([2], "f4")


def test_a_spec_records_neither_device_nor_gradient():
    torch = pytest.importorskip("torch")
    assert type_of(torch.zeros(2, device="meta", requires_grad=True)) == type_of(torch.zeros(2))
