"""The trace cache, on each framework."""

import gc
import inspect
import threading
import warnings
import weakref

import numpy as np
import pytest
from frameworks_for_function import plain

from converter import function, is_converted
from converter.compiled import function as module
from converter.decorators import Decorator
from converter.tracing import TensorSpec


def magnitude(x, scale=1):
    if x[0] < 0:
        x = -x
    return x * scale


def test_one_trace_serves_both_branches(xp):
    compiled = function(magnitude)
    assert [plain(compiled(xp.array([v, 1]))) for v in (2, -3)] == [[2, 1], [3, -1]]
    assert (compiled.trace_count, compiled.retraces) == (1, [])


def test_each_retrace_names_its_argument_and_the_change(xp):
    compiled = function(magnitude)
    calls = [([1], "float32", 2), ([1, 2], "float32", 2), ([1, 2], "int32", 2), ([1], "float32", 3)]
    for values, dtype, scale in calls * 2:
        assert plain(compiled(xp.array(values, dtype), scale)) == [v * scale for v in values]
    assert plain(compiled(xp.array([1]), scale=3)) == [3]
    assert compiled.retraces == [
        "`x` was float32[1] and is float32[2]",
        "`x` was float32[2] and is int32[2]",
        "`scale` was 2 and is 3",
    ]


def test_equal_python_values_of_other_types_do_not_share_a_trace(on_jax):
    compiled = function(lambda x, value: repr(value))
    values = [1, True, 1.0, 0.0, -0.0, (1,), (True,), [1], {1: 0}, {True: 0}, [1] * 9, [True] * 9]
    with pytest.warns(RuntimeWarning):
        assert [compiled(on_jax.array(0), v) for v in values * 2] == [repr(v) for v in values * 2]
    assert compiled.trace_count == len(values)


def test_without_a_frameworks_arrays_it_runs_the_converted_function():
    compiled = function(magnitude)
    assert compiled(np.array([-2.0])).tolist() == [2] and compiled([1], 2) == [1, 1]
    assert compiled.trace_count == 0 and is_converted(compiled)


def test_one_function_serves_every_framework_but_one_call_does_not(on_jax, on_torch, on_tensorflow):
    compiled = function(magnitude)
    arrays = [framework.array([-1]) for framework in (on_jax, on_torch, on_tensorflow)]
    assert [type(compiled(x)) for x in arrays * 2] == [type(x) for x in arrays * 2]
    assert compiled.trace_count == 3
    with pytest.raises(TypeError, match="JAX and PyTorch"):
        compiled(*arrays[:2])


def test_six_lengths_cost_two_traces(xp):
    @function(reduce_retracing=True)
    def total(x):
        result = 0.0
        for value in x:
            if value > 1:
                result += value
        return result

    for length in (3, 5, 2, 7, 4, 6):
        assert plain(total(xp.array(list(range(length))))) == sum(range(2, length))
    assert total.trace_count == 2


def test_only_the_sizes_that_have_changed_are_relaxed(xp):
    compiled, counts = function(lambda x: x + 1, reduce_retracing=True), []
    for shape in [(2, 8), (3, 8), (4, 8), (4, 5), (6, 7), (2,)]:
        assert plain(compiled(xp.array(np.ones(shape).tolist()))) == np.full(shape, 2).tolist()
        counts.append(compiled.trace_count)
    assert counts == [1, 2, 2, 3, 3, 4]


SIZE_QUESTIONS = {
    "equal": lambda x: x * (10 if x.shape[0] == 4 else 1),
    "len": lambda x: x * (10 if len(x) == 4 else 1),
    "shape": lambda x: x * (10 if tuple(x.shape) == (4,) else 1),
    "member": lambda x: x * (10 if x.shape[0] in (1, 4) else 1),
    "odd": lambda x: x * (10 if x.shape[0] % 2 else 1),
    "key": lambda x: x * {4: 10}.get(x.shape[0], 1),
    "text": lambda x: x * len(f"{x.shape[0]}"),
    "type": lambda x: x * (10 if isinstance(x.shape[0], int) else 1),
    "class": lambda x: x * (10 if type(x.shape[0]) is int else 1),
    "list": lambda x: x * len([0 for _ in range(len(x))]),
}


@pytest.mark.parametrize("question", SIZE_QUESTIONS)
def test_relaxing_never_changes_a_result(xp, question):
    original = SIZE_QUESTIONS[question]
    compiled = function(original, reduce_retracing=True)
    for length in (2, 3, 4, 1):
        x = xp.array([1] * length)
        assert plain(compiled(x)) == plain(original(x))


def test_a_size_that_is_returned_stays_an_int(xp):
    compiled = function(lambda x: (x + 1, len(x)), reduce_retracing=True)
    sizes = [compiled(xp.array([1] * length))[1] for length in (2, 3, 4)]
    assert sizes == [2, 3, 4] and set(map(type, sizes)) == {int}


def test_sizes_that_were_equal_may_come_apart_and_be_empty(xp):
    compiled = function(lambda x, y: xp.sum(x + y), reduce_retracing=True)
    for first, second in [(2, 2), (3, 3), (4, 1), (0, 0), (5, 5)]:
        assert plain(compiled(xp.array([1] * first), xp.array([1] * second))) == 2 * first


def test_jax_compares_sizes_inside_its_own_functions(on_jax):
    equal = function(lambda x, y: on_jax.jax.numpy.array_equal(x, y), reduce_retracing=True)
    for first, second in [(2, 3), (4, 5), (7, 6), (6, 6)]:
        assert equal(on_jax.array([1] * first), on_jax.array([1] * second)) == (first == second)
    assert equal.trace_count == 3 and "compares a size" in equal.retraces[-1]


def test_an_input_signature_fixes_one_trace(xp):
    @function(input_signature=[{"x": TensorSpec([None], "float32")}, TensorSpec([], "float32")])
    def scaled(batch, scale):
        return magnitude(batch["x"], scale)

    for length in (2, 3, 5):
        assert plain(scaled({"x": xp.array([-1] * length)}, scale=xp.array(2))) == [2] * length
    assert scaled.trace_count == 1
    with pytest.raises(TypeError, match=r"`scale` of `scaled` is int32\[\], .* says float32\[\]"):
        scaled({"x": xp.array([1, 2])}, xp.array(2, "int32"))


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        (TensorSpec([], "float32"), "takes a list"),
        ([TensorSpec([], "float32")] * 3, "more types than `magnitude` has parameters"),
        (["float32"], "gives `x` no TensorSpec"),
    ],
)
def test_a_bad_input_signature_is_refused_at_once(signature, message):
    with pytest.raises(TypeError, match=message):
        function(magnitude, input_signature=signature)


def test_runaway_retracing_warns_once_and_the_cache_is_bounded(xp, monkeypatch):
    monkeypatch.setattr(module, "CAPACITY", 2)
    monkeypatch.setattr(module, "RUNAWAY", 3)
    compiled, x = function(lambda x, step: x + step), xp.array(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [plain(compiled(x, step)) for step in (1, 2, 1, 3, 1, 2)] == [1, 2, 1, 3, 1, 2]
    (warning,) = [w for w in caught if "has been traced" in str(w.message)]
    assert "3 times" in str(warning.message) and "`step` was" in str(warning.message)
    assert warning.filename == __file__
    assert compiled.trace_count == 4  # 2 was dropped, and 1 was not.


class Scaler:
    def __init__(self, scale):
        self.scale = scale

    def scaled(self, x):
        return magnitude(x, self.scale)


def test_a_method_shares_its_trace_and_keeps_no_instance_alive(xp):
    class Compiled(Scaler):
        scaled = function(Scaler.scaled, input_signature=[TensorSpec([1], "float32")])

    first, second = Compiled(xp.array(2)), Compiled(xp.array(3))
    assert [plain(each.scaled(xp.array([-1]))) for each in (first, second)] == [[2], [3]]
    assert Compiled.scaled.trace_count == 1
    alive = weakref.ref(first), weakref.ref(second)
    del first, second
    gc.collect()
    assert [reference() for reference in alive] == [None, None]


def test_it_is_a_decorator(on_jax):
    class Holder:
        factor = 2

        @function
        @classmethod
        def by_class(cls, x):
            return x * cls.factor

    compiled = function(magnitude)
    assert isinstance(compiled, Decorator) and inspect.unwrap(compiled) is magnitude
    assert inspect.signature(compiled) == inspect.signature(magnitude)
    assert Holder.by_class(on_jax.array(2)) == 4


def test_threads_share_one_trace(xp):
    compiled, start = function(Scaler.scaled), threading.Barrier(4, timeout=60)
    model, results = Scaler(xp.array(2)), {}

    def work(value):
        start.wait()
        results[value] = [plain(compiled(model, xp.array([-value]))) for _ in range(20)]

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {value: [[2 * value]] * 20 for value in range(4)}
    assert compiled.trace_count == 1


def test_it_nests_in_itself_and_in_the_frameworks_compiler(xp):
    inner = function(magnitude)
    outer = function(lambda x: inner(x, 2) + 1)
    for run in (outer, xp.outer_compiler(outer)):
        assert [plain(run(xp.array([value]))) for value in (-1, 2)] == [[3], [5]]
    assert inner.trace_count == 0


def test_a_nested_function_may_write_under_a_traced_condition(xp):
    model = Scaler(xp.array(1))

    @function
    def grow():
        model.scale = model.scale * 2

    @function
    def maybe_grow(x):
        if x > 0:
            grow()

    for value in (1, -1, 1):
        maybe_grow(xp.array(value))
    assert plain(model.scale) == 4


@pytest.mark.parametrize("reduce_retracing", [False, True])
def test_gradients(xp, reduce_retracing):
    loss = function(lambda x: xp.sum(magnitude(x) * x), reduce_retracing=reduce_retracing)
    for values in ([1, 2], [-1, 2, 3], [2, 1, 1, 1]):
        plain(loss(xp.array(values)))
        expected = [2 * value * np.sign(values[0]) for value in values]
        assert plain(xp.gradient(loss, xp.array(values))) == expected


def test_jax_transformations_and_settings(on_jax):
    jax, compiled = on_jax.jax, function(magnitude)
    assert plain(jax.vmap(compiled)(on_jax.array([[1], [-2]]))) == [[1], [2]]
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), "float32")
    assert plain(jax.export.export(jax.jit(compiled))(spec).call(on_jax.array([-2]))) == [2]
    widen = function(lambda x: x + jax.numpy.ones(()))
    x = on_jax.array(1)
    assert widen(x).dtype == "float32"
    with jax.enable_x64(True):
        assert widen(x).dtype == "float64"
    assert widen.trace_count == 2


def test_an_error_while_tracing_is_the_users_own_and_is_not_cached(xp):
    @function
    def picky(x):
        if len(x) > 1:
            raise KeyError("too long")
        return x + 1

    for _ in range(2):
        with pytest.raises(KeyError, match="too long"):
            picky(xp.array([1, 2]))
    assert plain(picky(xp.array([1]))) == [2] and picky.trace_count == 1


def test_a_check_fails_when_the_program_runs(xp):
    @function
    def positive(x):
        assert x > 0, "not positive"
        return x + 1

    assert plain(positive(xp.array(1))) == 2
    with pytest.raises(Exception, match="not positive"):
        plain(positive(xp.array(-1)))


def test_it_takes_the_options_of_convert(on_jax):
    assert function(lambda x: magnitude(x))(on_jax.array([-1])) == 1
    with pytest.raises(Exception, match="recursive=False"):
        function(lambda x: magnitude(x), recursive=False)(on_jax.array([-1]))


def test_on_jax_a_print_gives_each_size_its_own_trace_and_a_check_does_not(on_jax):
    def checked(x):
        assert x.sum() > 0

    for original, traces in (checked, 2), (lambda x: print(x.sum()), 3):
        compiled = function(original, reduce_retracing=True)
        for length in 2, 3, 4:
            compiled(on_jax.array([1] * length))
        assert compiled.trace_count == traces


def test_on_tensorflow_only_the_shape_attribute_fixes_a_size(on_tensorflow):
    tf, counts = on_tensorflow.tf, []
    for size_of in lambda x: x.shape[0], lambda x: len(x), lambda x: tf.shape(x)[0]:
        compiled = function(lambda x, size_of: x[size_of(x) - 1], reduce_retracing=True)
        for length in 2, 3, 4, 5:
            assert plain(compiled(on_tensorflow.array(range(length)), size_of)) == length - 1
        counts.append(compiled.trace_count)
    assert counts[0] >= 4 and counts[1:] == [2, 2]


def test_requires_grad_is_part_of_a_tensors_type(on_torch):
    compiled, x = function(lambda x: x * 2), on_torch.array([1])
    assert not compiled(x).requires_grad and compiled(x.requires_grad_()).requires_grad
    assert compiled.trace_count == 2
