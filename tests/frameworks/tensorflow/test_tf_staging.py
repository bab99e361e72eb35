import contextlib
import io
import logging
import sys
import warnings

import numpy as np
import pytest
from scripts import output_of
from tensorflow_modes import assert_same, assert_stages, every_mode, staged, tf

from converter import StagingError, convert, function_scope, is_converted, set_loop_options

VECTOR, MATRIX = tf.TensorSpec([None]), tf.TensorSpec([None, None])


def collatz(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def first_above(xs, limit):
    for i, x in enumerate(xs):
        if x < 0:
            continue
        if x > limit:
            return i, x * i
    return -1, 0.0 * limit


def running_sums(xs):
    total, sums = 0, []
    for x in xs:
        total += x if x > 0 else -x
        sums.append(total)
    return tf.stack(sums)


@every_mode
def test_control_flow(mode):
    assert_stages(collatz, 6, 1, 27, mode=mode)
    assert_stages(first_above, ([1.0, -9.0, 5.0], 2.0), ([1.0, -9.0, 5.0], 7.0), mode=mode)
    assert_stages(running_sums, [1.0, -2.0, 3.0], [-1.0, 0.0, 1.0], mode=mode)


def test_convert_above_tf_function():
    original = tf.function(collatz, autograph=False)
    converted = convert(original)
    assert converted(tf.constant(6)) == 8
    assert is_converted(converted) and not is_converted(original)
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        original(tf.constant(6))


def test_a_function_handed_to_tensorflow_is_converted():
    def each(ns):
        return tf.map_fn(lambda n: tf.cast(collatz(n), tf.int32), ns)

    def at_once(xs):
        return tf.vectorized_map(lambda x: x * 2 if x > 0 else -x, xs)

    assert_same(staged(each, [tf.constant([6, 1])])(tf.constant([6, 1])), [np.array([8, 0])])
    assert_same(convert(at_once)(tf.constant([1.0, -3.0])), [np.array([2.0, 3.0])])


# Variables


@every_mode
def test_a_variable_is_a_condition(mode):
    enabled, left = tf.Variable(True), tf.Variable(3.0)

    def drain(x):
        while left:
            left.assign_sub(1.0)
            if enabled:
                x = x * 2
        return x

    compiled = staged(drain, [tf.constant(1.0)], mode)
    assert (compiled(tf.constant(1.0)), left.numpy()) == (8.0, 0)
    enabled.assign(False), left.assign(2.0)
    assert (compiled(tf.constant(1.0)), left.numpy()) == (1.0, 0)


def test_assignments_keep_their_order_and_their_conditions():
    total, hits = tf.Variable(0.0), tf.Variable([0, 0, 0])

    def record(xs):
        before = total + 0
        for i, x in enumerate(xs):
            if x > 0:
                total.assign_add(x)
                hits[i] += 1
            else:
                hits[i].assign(-1)
        return before, total * 1, total if xs[0] > 0 else 0.0

    xs = tf.constant([1.0, -2.0, 3.0])
    compiled = staged(record, [xs])
    assert total.numpy() == 0
    assert_same(compiled(xs), (0.0, 4.0, 4.0))
    assert hits.numpy().tolist() == [1, -1, 1]
    assert_same(compiled(-xs), (4.0, 6.0, 0.0))


def test_a_merged_variable_is_not_left_behind_by_an_assignment():
    first, second = tf.Variable(1.0), tf.Variable(2.0)

    def in_a_branch(n):
        chosen = first if n > 0 else second
        first.assign(10.0)
        return chosen + 0

    def in_a_loop(n):
        latest, total = first, 0
        for _ in range(n):
            first.assign_add(1.0)
            total += latest
            latest = first
        return total

    def written_back(n):
        value = first
        for _ in range(n):
            value = value * 2
        first.assign(value)
        return value

    for function, name in (in_a_branch, "chosen"), (in_a_loop, "latest"):
        with pytest.raises(StagingError, match=f"`{name}` would not see the change"):
            staged(function, [tf.constant(1)])
    assert staged(written_back, [tf.constant(1)])(tf.constant(3)) == first.numpy() == 8


def test_the_lists_and_dicts_of_a_module_are_state(tmp_path):
    def update(xs):
        module = tf.Module()
        module.totals, module.counts, module.last = [0, 0], {"seen": 0}, [0.0]
        for x in xs:
            if x > 0:
                module.totals[0] += x
                module.counts["seen"] += 1
                module.last = [x]
        module.totals[1], module.counts["more"] = 5, 6
        return [*module.totals, *module.counts.values(), *module.last]

    assert_stages(update, [1.0, -2.0, 3.0], [-1.0, -1.0, -1.0])

    module = tf.Module()
    module.weights = [tf.Variable(1.0)]
    staged(lambda x: module.weights[0] * x if x > 0 else x, [tf.constant(1.0)])
    module.weights.append(tf.Variable(2.0))
    path = tf.train.Checkpoint(module).save(tmp_path / "saved")
    assert sum("weights" in name for name, _ in tf.train.list_variables(path)) == 2


def test_blocks_draw_different_random_numbers_under_a_global_seed():
    def draws(flag):
        return [tf.random.uniform([]), *(tf.random.uniform([]) if flag else 0.0 for _ in "ab")]

    tf.random.set_seed(1)
    try:
        assert len(set(map(float, staged(draws, [tf.constant(True)])(tf.constant(True))))) == 3
    finally:
        tf.random.set_seed(None)


# Shapes and types


def test_unknown_dimensions():
    def mean_row(rows):
        total = 0
        for row in rows:
            if tf.reduce_sum(row) > 0:
                total += row
        return total / len(rows)

    def backwards(xs):
        result = tf.zeros_like(xs)
        for i in range(len(xs)):
            result[i] = xs[-1 - i]
        return result

    assert_stages(mean_row, [[1.0, 2.0]], [[1.0, 2, 3], [-9, 0, 0], [1, 1, 1]], signature=[MATRIX])
    assert list(staged(backwards, [VECTOR])(tf.constant([1.0, 2, 3]))) == [3, 2, 1]


def test_a_carried_dimension_that_is_unknown_may_change():
    def shrink(xs):
        while len(xs) > 1:
            xs = xs[::2] + 1
        return xs

    def keep_positive(xs):
        kept = tf.zeros([0])
        for i in range(len(xs)):
            if xs[i] > 0:
                kept = tf.concat([kept, xs[i : i + 1]], 0)
        return kept

    def either(xs, ys):
        return xs if len(xs) > len(ys) else ys

    assert_stages(shrink, [1.0, 2, 3, 4, 5], [1.0], signature=[VECTOR])
    assert_stages(keep_positive, [1.0, -2, 3], [-1.0], signature=[VECTOR])
    assert_stages(either, ([1.0], [2.0, 3]), ([1.0, 2, 3], [4.0]), signature=[VECTOR, VECTOR])


def test_xla_and_a_scalar_that_takes_an_unknown_shape():
    def total(rows):
        result = 0
        for row in rows:
            result += row
        return result

    assert_stages(total, [[1.0, 2], [3, 4]], signature=[tf.TensorSpec([2, None])], mode="xla")
    with pytest.raises(StagingError, match="zeros_like"):
        staged(total, [MATRIX], "xla")


def test_unknown_rank():
    def halve(x):
        while tf.reduce_max(x) > 1:
            x = x / 2
        return -x if tf.reduce_sum(x) else x

    assert_stages(halve, 5.0, [[1.0, 9.0]], signature=[tf.TensorSpec(None)])


def test_strings_and_composite_tensors_are_carried():
    def label(n):
        text = tf.constant("")
        for i in range(n):
            text += tf.constant("a") if i % 2 else tf.constant("b")
        return text if text else tf.constant("none")

    def ragged(n):
        rows = tf.ragged.constant([[1, 2], [3]])
        for _ in range(n):
            rows = rows * 2
        return rows.flat_values, rows.row_splits

    def code(word):
        match word:
            case "a" | b"b":
                return 1
        return 2 if word in ("c", "d") else 3

    assert_stages(label, 3, 0)
    assert_stages(code, "a", "b", "d", "e")
    assert_stages(ragged, 3, 0)


@pytest.mark.parametrize("rows", [[[1.0, 2.0], [], [3.0]], [[[1.0], [2.0, 4.0]], [[3.0]]], []])
def test_a_loop_over_an_unknown_number_of_ragged_rows(rows):
    def weighted(ragged):
        total = 0.0
        for weight, row in enumerate(ragged, 1):
            total += weight * tf.reduce_sum(row * row)
        return total

    def with_gradient(function, ragged):
        with tf.GradientTape() as tape:
            tape.watch(ragged.flat_values)
            total = function(ragged) + tf.reduce_sum(ragged)
        return float(total), tf.convert_to_tensor(
            tape.gradient(total, ragged.flat_values)
        ).numpy().tolist()

    ragged = tf.ragged.constant(rows, tf.float32, ragged_rank=None if rows else 1)
    signature = [tf.RaggedTensorSpec([None] * ragged.shape.rank)]
    staged = tf.function(convert(weighted), input_signature=signature)
    assert with_gradient(staged, ragged) == with_gradient(weighted, ragged)
    with pytest.raises(StagingError, match="only a `for`"):
        tf.function(convert(lambda ragged: list(ragged)), input_signature=signature)(ragged)


def test_a_tensor_array_collects_a_traced_number_of_items():
    def evens(n):
        found = tf.TensorArray(tf.int32, 0, dynamic_size=True, element_shape=[])
        for i in range(n):
            if i % 2 == 0:
                found = found.write(found.size(), i)
        return found.stack()

    assert_stages(evens, 5, 2)


def test_types_that_cannot_meet_are_refused():
    def mixed(x):
        return tf.constant("a") if x > 0 else x

    def vector_test(x):
        return 1 if x > 0 else 0

    def needs_contents(x):
        return x.numpy() if x > 0 else x

    with pytest.raises(StagingError, match="string on one traced path and float32"):
        staged(mixed, [tf.constant(1.0)])
    with pytest.raises(ValueError, match="ambiguous"):
        staged(vector_test, [tf.ones(2)])
    with pytest.raises(StagingError, match="needs the contents"):
        staged(needs_contents, [tf.constant(1.0)])


# Checks, printing and names


def positive(x):
    assert x > 0, "x must be positive"
    return x


def test_a_failed_check_stops_what_follows():
    calls = tf.Variable(0)

    def spend(x):
        if tf.reduce_sum(tf.ones([300, 300]) @ tf.fill([300, 300], x)) <= 0:
            raise ValueError("nothing to spend")
        calls.assign_add(1)
        while x != 1:
            x -= 1
        return x

    compiled = staged(spend, [tf.constant(1.0)])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"nothing to spend .*line \d+"):
        compiled(tf.constant(-1.0))
    assert calls.numpy() == 0
    assert compiled(tf.constant(3.0)) == 1 and calls.numpy() == 1


def test_xla_does_not_drop_a_check():
    one = tf.constant(1.0)
    with pytest.raises(StagingError, match=r"(?s)x must be positive.*checks=False"):
        staged(positive, [one], "xla")
    assert staged(positive, [one], "xla", checks=False)(-one) == -1
    traced_earlier = staged(positive, [one])
    with pytest.raises(tf.errors.OpError):
        tf.function(lambda x: traced_earlier(x), jit_compile=True)(-one)


def test_reaching_maximum_iterations_is_an_error():
    def halve(x):
        while x > 1:
            set_loop_options(maximum_iterations=3)
            x /= 2
        return x

    compiled = staged(halve, [tf.constant(1.0)])
    assert compiled(tf.constant(8.0)) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match="maximum_iterations=3"):
        compiled(tf.constant(9.0))


def test_print_happens_when_the_graph_runs():
    def report(xs):
        for i, x in enumerate(xs):
            if x > 0:
                print(i, x, xs, sep="|")
            else:
                print("skipped")

    xs, output = tf.constant([1.5, -1.0, 2.0]), io.StringIO()
    with contextlib.redirect_stdout(output):
        compiled = staged(report, [xs])
        assert not output.getvalue()
        compiled(xs)
    assert output.getvalue() == f"0|1.5|{xs.numpy()}\nskipped\n2|2.0|{xs.numpy()}\n"
    with pytest.raises(StagingError, match="cannot print"):
        staged(report, [xs], "xla")


def test_any_name_becomes_a_name_scope():
    def größe(x):
        with function_scope("<two words>"), function_scope(""):
            return x + 1

    def __(x):
        return größe(x) if x > 0 else x

    graph = staged(__, [tf.constant(1.0)]).graph.as_graph_def()
    names = [node.name for function in graph.library.function for node in function.node_def]
    assert [node.name for node in graph.node if "If" in node.op] == ["fn__/cond"]
    assert "fn__/gru00f6u00dfe/twou0020words/fn/add" in names


def test_a_saved_model_keeps_its_control_flow_and_checks(tmp_path):
    module = tf.Module()
    module.steps = tf.function(
        convert(lambda n: collatz(positive(n))), input_signature=[tf.TensorSpec([], tf.int32)]
    )
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert loaded.steps(27) == 111
    with pytest.raises(tf.errors.InvalidArgumentError, match="x must be positive"):
        loaded.steps(0)


def assert_saved_without_python(f, tmp_path):
    module = tf.Module()
    module.f = tf.function(convert(f), [tf.TensorSpec([])])
    tf.saved_model.save(module, str(tmp_path))
    assert b"PyFunc" not in (tmp_path / "saved_model.pb").read_bytes()
    assert b"PyFunc" in staged(f, [tf.TensorSpec([])]).graph.as_graph_def().SerializeToString()


def test_a_saved_model_leaves_out_a_log_record(tmp_path):
    def f(x):
        if x < 0:
            logging.getLogger("solver").error("negative")
        return x + 1

    assert_saved_without_python(f, tmp_path)
    assert tf.saved_model.load(str(tmp_path)).f(-1.0) == 0


@pytest.mark.filterwarnings("default:negative")
def test_a_saved_model_leaves_out_a_warning(tmp_path):
    def f(x):
        if x < 0:
            warnings.warn("negative", stacklevel=1)
        return x + 1

    assert_saved_without_python(f, tmp_path)


LOAD_AND_PRINT = """
import sys, tensorflow as tf
loaded = tf.saved_model.load(sys.argv[1])
loaded.by_tensorflow(2)
try:
    loaded.by_python(3)
except tf.errors.OpError as error:
    print(error.message)
"""


def test_only_the_process_that_saved_a_print_can_run_it(tmp_path, capsys):
    def by_python(n):
        if n > 0:
            print("got", n)

    def by_tensorflow(n):
        if n > 0:
            tf.print("got", n, output_stream=sys.stdout)

    module, signature = tf.Module(), [tf.TensorSpec([], tf.int32)]
    module.by_python = tf.function(convert(by_python), signature)
    module.by_tensorflow = tf.function(convert(by_tensorflow), signature)
    tf.saved_model.save(module, folder := str(tmp_path / "model"))
    tf.saved_model.load(folder).by_python(1)
    assert capsys.readouterr().out == "got 1\n"
    output = output_of(LOAD_AND_PRINT, tmp_path, folder)
    assert "got 2" in output and "got 3" not in output and "PyFunc" in output
