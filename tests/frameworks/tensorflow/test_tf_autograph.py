"""Code that was written for AutoGraph or for sessions."""

import logging

import pytest
from tensorflow_modes import assert_same, assert_stages, staged, tf

from converter import StagingError, convert, current_scope

set_loop_options = tf.autograph.experimental.set_loop_options
do_not_convert = tf.autograph.experimental.do_not_convert


def assert_as_autograph(function, *inputs, mode="plain"):
    tensors = [[tf.constant(value) for value in arguments] for arguments in inputs]
    ours = staged(function, tensors[0], mode)
    for arguments in tensors:
        assert_same(ours(*arguments), tf.function(function)(*arguments))


def test_shape_invariants():
    def collect(xs):
        seen = tf.constant([7])
        for x in xs:
            set_loop_options(shape_invariants=[(seen, tf.TensorShape([None]))], swap_memory=True)
            seen = tf.concat([seen, [x]], 0)
        return seen

    assert_as_autograph(collect, ([1, 2, 3],))
    assert staged(collect, [tf.range(3)]).structured_outputs.shape.as_list() == [None]


def test_maximum_iterations_ends_a_loop():
    def count(x, limit):
        while x < 100:
            set_loop_options(maximum_iterations=3, parallel_iterations=1)
            x += 1
        for k in tf.constant([10, 20, 30]):
            set_loop_options(maximum_iterations=limit)
            x += k
        return x

    assert_as_autograph(count, (0, 0), (99, 2), (0, 5))


def test_a_loop_that_maximum_iterations_ends_keeps_what_it_appends():
    def collect(xs, limit):
        first, second = [], []
        for x in xs:
            set_loop_options(maximum_iterations=2)
            first.append(x)
        for x in xs:
            set_loop_options(maximum_iterations=limit)
            second.append(x)
        return tf.stack(first), tf.stack(second)

    arguments = [tf.constant([1, 2, 3]), tf.constant(1)]
    got = staged(collect, arguments)(*arguments)
    assert [part.numpy().tolist() for part in got] == [[1, 2], [1]]


def test_maximum_iterations_gives_xla_a_gradient():
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(y := x)
            while y > 1:
                set_loop_options(maximum_iterations=10)
                y /= 2
        return tape.gradient(y, x)

    assert_stages(slope, 5.0, 0.5, mode="xla")


@do_not_convert
def scope_of_exempt():
    return current_scope()


class Exempt:
    @do_not_convert()
    def scope(self):
        return current_scope()


def test_do_not_convert():
    def outer():
        @do_not_convert
        def nested():
            return current_scope()

        return current_scope(), scope_of_exempt(), Exempt().scope(), nested()

    assert len(set(convert(outer)()[:3])) == 1
    assert len({scope.numpy() for scope in staged(outer, [])()}) == 1


def test_a_dropped_write_changes_a_tensor_array():
    def put(array, k, value):
        array.write(k, value).write(k + 3, -value)

    def labels(xs):
        out, other = tf.TensorArray(tf.int32, 6), tf.TensorArray(tf.int32, 6)
        out.unstack(tf.range(6))
        other = other.unstack(tf.ones(6, tf.int32))
        for k in tf.range(3):
            if xs[k] > 1:
                put(out, k, xs[k])
            other = other.write(k, xs[k] + out.size())
        if xs[0] > 1:
            out.write(5, 50)
            chosen = out
        else:
            chosen = other
        return chosen.stack()

    assert_stages(labels, [1, 2, 3], [5, 0, 7])


def in_session(function, *values):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, ())
        result = convert(function)(x)
        return [session.run(result, {x: value}) for value in values]


def test_a_session_runs_checks_and_prints(capsys):
    def checked(x):
        y = 2 * x
        print("first", x)
        if x < 5:
            print("second", x)
            assert y > 0, "not positive"
        return {"y": y, "x": x}

    assert in_session(checked, 1.0, 7.0) == [{"y": 2, "x": 1}, {"y": 14, "x": 7}]
    assert capsys.readouterr().out == "first 1.0\nsecond 1.0\nfirst 7.0\n"
    with pytest.raises(tf.errors.InvalidArgumentError, match="not positive"):
        in_session(checked, -1.0)


def test_a_check_that_no_session_would_run_is_refused():
    def validate(x):
        assert x > 0

    with pytest.raises(StagingError, match="Session"):
        in_session(validate, 1.0)


def test_a_dropped_scatter_or_split_changes_a_tensor_array():
    def fill(xs):
        scattered, pieces = tf.TensorArray(tf.int32, 2), tf.TensorArray(tf.int32, 2)
        scattered.scatter([1, 0], xs)
        pieces.split(xs, [1, 1])
        return scattered.stack(), pieces.stack()

    assert_stages(fill, [4, 5])


def test_autograph_warns_of_a_function_that_converted_code_defined(caplog, monkeypatch):
    @convert
    def make():
        def magnitude(x):
            return x if x > 0 else -x

        return magnitude

    monkeypatch.setattr(tf.get_logger(), "handlers", [caplog.handler])
    for autograph in (False, True):
        assert tf.function(make(), autograph=autograph)(tf.constant(-2)) == 2
        assert ("closure mismatch" in caplog.text) == autograph


def test_autograph_replaces_a_staging_error_with_its_own():
    mixed = convert(lambda x: tf.constant("a") if x > 0 else x)

    def caller(x):
        return mixed(x)

    with pytest.raises(Exception, match="string on one traced path") as caught:
        tf.function(caller)(tf.constant(1.0))
    assert caught.type.__name__ == "StagingError" and not isinstance(caught.value, StagingError)


def test_a_function_passed_to_tf_function_loses_its_conversion():
    def magnitude(x):
        return x if x > 0 else -x

    def apply(function, x):
        return function(x)

    converted, x = convert(magnitude), tf.constant(-2)
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
        tf.function(apply, autograph=False)(converted, x)
    assert tf.function(lambda x: apply(converted, x), autograph=False)(x) == 2
    assert tf.function(convert(apply), autograph=False)(converted, x) == 2


def length(n):
    items = []
    for i in tf.range(n):
        items.append(i)
    return len(items)  # AutoGraph says 1.


def test_autograph_does_not_run_the_original_source(caplog, monkeypatch):
    def handed_over(n):
        return tf.function(lambda n: length(n))(n)

    def decorated(n):
        @tf.function
        def inner(n):
            return length(n)

        return inner(n)

    converted = convert(length)
    logger = tf.get_logger()
    monkeypatch.setattr(logger, "handlers", [caplog.handler])
    for function in (converted, lambda n: converted(n), convert(handed_over), convert(decorated)):
        assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
        assert tf.function(function)(tf.constant(3)) == 3


def test_a_callee_with_its_own_tf_function_is_left_to_autograph():
    def through(callee):
        return tf.function(convert(lambda n: callee(n)))(tf.constant(3))

    assert through(tf.function(length)) == 1
    assert through(convert(tf.function(length))) == through(tf.function(convert(length))) == 3
