"""A program that leaves Python fails where it should, or is refused. PYTEST_DONT_REWRITE"""

import io
import os

import numpy as np
import pytest
from targets import Compiled

from converter import StagingError, convert

GOOD, BAD = np.float32([1, 2, 3]), np.float32([-1, -2, -3])


def at_the_top(x):
    if x[0] < 0:
        raise ValueError("negative")
    return 2 * x


def returns_its_argument(x):
    assert x[0] > 0
    return x


def in_an_idle_branch(x):
    if x[1] != 0:
        if x[2] != 0:
            assert x[0] > 0
    return 2 * x


def in_an_endless_loop(x):
    while x[0] < 50:
        assert x[0] > 0
        x = x * 2
    return x


def in_a_lookup(x):
    return x * [10.0, 20.0][int(x[2] > 2) + 2 * int(x[2] != 3)]


PROGRAMS = [at_the_top, returns_its_argument, in_an_idle_branch, in_an_endless_loop, in_a_lookup]


def test_jax_export_refuses_a_check_of_the_converters():
    jax = pytest.importorskip("jax")
    with pytest.raises(StagingError, match=r"(?s)IndexError.*checks=False") as caught:
        jax.export.export(jax.jit(convert(in_a_lookup)))(GOOD)
    assert caught.value.location.function == "in_a_lookup"
    exported = jax.export.export(jax.jit(convert(in_a_lookup, checks=False)))(GOOD)
    assert exported.call(GOOD).tolist() == [20, 40, 60]


def test_a_rolled_loop_over_a_table_is_still_exported():
    jax = pytest.importorskip("jax")
    table = [1 / (1 + i) for i in range(100)]

    def f(x):
        for i in range(100):
            x = x + table[i] * x[i % 3] / (i + 1)
        return x

    got = jax.export.export(jax.jit(convert(f)))(GOOD).call(GOOD)
    np.testing.assert_allclose(got, f(GOOD), rtol=1e-5)


def test_a_pallas_kernel_keeps_its_checks():
    jax = pytest.importorskip("jax")
    from jax.experimental import pallas

    def kernel(source, target):
        target[...] = in_a_lookup(source[...])

    shape = jax.ShapeDtypeStruct((3,), "float32")
    run = pallas.pallas_call(convert(kernel), shape, interpret=True)
    assert run(GOOD).tolist() == [20, 40, 60]
    with pytest.raises(Exception, match="IndexError"):
        run(BAD).block_until_ready()


def test_xla_under_tensorflow_refuses_a_check_of_the_converters():
    tf = pytest.importorskip("tensorflow")
    with pytest.raises(StagingError, match=r"(?s)IndexError.*checks=False"):
        tf.function(convert(in_a_lookup), jit_compile=True)(GOOD)
    assert tf.function(convert(in_a_lookup, checks=False), jit_compile=True)(GOOD)[0] == 20


@pytest.mark.parametrize("function", PROGRAMS)
def test_tensorflow_lite_fails(function):
    tf = pytest.importorskip("tensorflow")
    compiled = tf.function(convert(function), autograph=False)
    concrete = compiled.get_concrete_function(tf.TensorSpec([3]))
    model = tf.lite.TFLiteConverter.from_concrete_functions([concrete], compiled).convert()
    lite = tf.lite.Interpreter(model_content=model)
    lite.allocate_tensors()
    (source,), (result,) = lite.get_input_details(), lite.get_output_details()
    lite.set_tensor(source["index"], GOOD)
    lite.invoke()
    assert lite.get_tensor(result["index"]).tolist() == function(GOOD).tolist()
    lite.set_tensor(source["index"], BAD)
    with pytest.raises(RuntimeError, match="out of bounds"):
        lite.invoke()


@pytest.mark.parametrize(
    ("function", "is_strict"), [*((each, False) for each in PROGRAMS), (in_an_idle_branch, True)]
)
def test_onnxruntime_fails(function, is_strict):
    torch, onnxruntime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
    converted = convert(function)

    class Model(torch.nn.Module):
        def forward(self, x):
            return converted(x)

    program = torch.export.export(Model().eval(), (torch.tensor(GOOD),), strict=is_strict)
    torch.export.save(program, saved := io.BytesIO())
    model = torch.onnx.export(torch.export.load(saved), verbose=False).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert session.run(None, {"x": GOOD})[0].tolist() == function(GOOD).tolist()
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"x": BAD})


@pytest.mark.parametrize("target", ["jax", "tensorflow", "torch-export"])
def test_a_message_may_hold_an_undecodable_name(target):
    name = os.fsdecode(b"caf\xe9.csv")

    def f(xp, x):
        if x > 0:
            raise ValueError("bad value in " + name)
        return x

    with pytest.raises(Exception, match=r"bad value in caf\\+udce9.csv"):
        Compiled(target, f, [1.0])(1.0)
