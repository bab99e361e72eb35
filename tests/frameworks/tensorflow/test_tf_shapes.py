"""Tensors whose shapes differ between paths, and ragged and sparse ones."""

import pytest
from tensorflow_modes import assert_same, assert_stages, staged, tf

from converter import StagingError, convert, set_loop_options, to_python


def test_a_tensor_grows_in_a_loop():
    def squares(n):
        seen = tf.zeros([0, 2], tf.int32)
        for k in tf.range(n):
            if k % 3 != 1:
                seen = tf.concat([seen, [[k, k * k]]], 0)
        return seen

    assert_stages(squares, 0, 1, 5)
    assert staged(squares, [tf.constant(1)]).structured_outputs.shape.as_list() == [None, 2]


def test_shapes_and_ranks_differ_between_branches():
    def trim(x):
        y = x[1:] if x[0] == 0 else x
        z = y[None] if x[1] == 0 else y
        return y, z, tf.reduce_sum(z, -1)

    assert_stages(trim, [0, 1, 2], [1, 0, 2], [0, 0, 2], [1, 1, 1])


def test_a_rank_grows_in_a_loop():
    def nest(n):
        x = tf.ones([2])
        for _ in range(n):
            x = tf.stack([x, x])
        return x, x.ndim

    def read_shape(n):
        return nest(n)[0].shape[0]

    assert_stages(nest, 0, 3)
    with pytest.raises(StagingError, match="tf.shape"):
        staged(read_shape, [tf.constant(1)])


def test_a_size_that_was_forgotten_is_read_as_it_is_eagerly():
    def pad(n):
        x = tf.ones([1, 2])
        while x.shape[0] < n:
            x = tf.concat([x, x * x.shape[0]], 0)
        if n > 2:
            x = x + 1
        rows, columns = (2 * x).shape
        y = tf.zeros(x.shape) + tf.reshape(x, [rows, columns])
        y.set_shape(x.shape)
        is_square = 1 if x.shape == [2, 2] else 0
        return tf.ensure_shape(y, [rows, 2]), rows, x.shape.as_list()[0], is_square, [0] * columns

    assert_stages(pad, 0, 2, 5)


def test_a_size_that_the_signature_leaves_out_is_still_none():
    def grow(x, n):
        y = tf.ones([1])
        for _ in range(n):
            y = tf.concat([y, y], 0)
        assert x.shape[0] is None
        return y

    signature = [tf.TensorSpec([None]), tf.TensorSpec((), tf.int32)]
    assert staged(grow, signature)(tf.ones(3), tf.constant(2)).shape == [4]


def reverse(xs):
    out = xs[:0]
    for x in xs:
        out = tf.concat([[x], out], 0)
    return out


def test_a_loop_of_known_length_keeps_shapes_known():
    assert staged(reverse, [tf.range(3)]).structured_outputs.shape == [3]
    assert_stages(reverse, list(range(1500)))


def test_xla_refuses_a_tensor_that_grows_without_a_bound():
    def double(n):
        x = tf.ones([1])
        for _ in range(n):
            x = tf.concat([x, x], 0)
        return x

    with pytest.raises(StagingError, match="`x`"):
        staged(double, [tf.constant(1)], "xla")


def test_gradients_pass_through_a_tensor_that_grows():
    def slope(x, n):
        with tf.GradientTape() as tape:
            tape.watch(x)
            powers = x[None]
            for _ in range(n):
                powers = tf.concat([powers, powers[-1:] * x], 0)
            total = tf.reduce_sum(powers)
        return tape.gradient(total, x)

    assert_stages(slope, (2.0, 0), (2.0, 3))


def same_on_all(function, *inputs, signature=None):
    compiled = tf.function(convert(function), signature, autograph=False)
    for arguments in inputs:
        got, want = compiled(*arguments), function(*arguments)
        assert_same(*(tf.nest.flatten(each, expand_composites=True) for each in (got, want)))


RAGGED = tf.ragged.constant([[1], [], [2, 3]])


@pytest.mark.parametrize("rows", [3, None])
def test_loops_over_ragged_rows(rows):
    def weigh(ragged, weights):
        total = 0
        for i, (row, weight, j) in enumerate(zip(ragged, weights, range(9))):  # noqa: B905
            for x in row:
                total += x * weight + i * j
        return total

    signature = [tf.RaggedTensorSpec([rows, None], tf.int32), tf.TensorSpec([None], tf.int32)]
    same_on_all(weigh, (RAGGED, tf.range(3)), (RAGGED, tf.range(1, 2)), signature=signature)


def test_ragged_rows_are_unpacked_and_nested():
    def sums(ragged, deep):
        first, _, last = ragged
        total = tf.constant(0)
        for block in deep:
            for row in block:
                total = 2 * total + tf.reduce_sum(row)
        return first, last, [tf.size(row) for row in ragged], total

    same_on_all(sums, (RAGGED, tf.ragged.constant([[[1, 2], [3]], [], [[4]]])))


def test_ragged_and_sparse_tensors_change_shape():
    def grow(ragged, n):
        sparse = tf.sparse.eye(2)
        for k in tf.range(n):
            ragged = tf.concat([ragged, tf.RaggedTensor.from_tensor([tf.range(k)])], 0)
            sparse = tf.sparse.concat(0, [sparse, sparse])
        if n > 1:
            ragged, sparse = ragged[1:, :1], tf.sparse.expand_dims(sparse)
        return ragged, sparse

    same_on_all(grow, *((RAGGED, tf.constant(n)) for n in (0, 1, 3)))


def test_a_loop_that_is_not_unrolled_forgets_the_size():
    def reverse(xs):
        out = xs[:0]
        for x in xs:
            set_loop_options(unroll=False)
            out = tf.concat([[x], out], 0)
        return out

    assert staged(reverse, [tf.range(3)]).structured_outputs.shape.as_list() == [None]
    assert_stages(reverse, [1, 2, 3])


def test_a_zero_that_may_become_a_tensor_of_unknown_size_has_size_one():
    def f(xs):
        return xs * 2 if xs[0] > 0 else 0

    compiled = staged(f, [tf.TensorSpec([None])])
    assert compiled(tf.ones(3)).numpy().tolist() == [2, 2, 2]
    assert compiled(-tf.ones(3)).numpy().tolist() == [0]


def test_xla_stages_what_follows_a_branch_once_for_each_shape():
    def trim(x):
        y = x[1:] if x[0] == 0 else x
        return y * 2, tf.reduce_mean(y)

    compiled = staged(trim, [tf.ones(3)], "xla")
    for x in tf.constant([[0.0, 2, 3], [1, 2, 3]]):
        assert_same(to_python(compiled(x)), trim(x))


@pytest.mark.parametrize(("count", "size"), [(1000, 1001), (1001, None)])
def test_a_loop_that_changes_a_shape_is_unrolled_up_to_a_thousand_iterations(count, size):
    def grow(xs):
        out = one = tf.ones(1)
        for _ in xs:
            out = tf.concat([out, one], 0)
        return out

    assert staged(grow, [tf.ones(count)]).structured_outputs.shape.as_list() == [size]


def test_xla_takes_a_tensor_that_grows_in_a_loop_of_known_length():
    assert_stages(reverse, [1, 2, 3], mode="xla")


def test_list_and_sum_take_a_known_number_of_ragged_rows():
    same_on_all(lambda rows: (list(rows), sum(rows[::2, :1])), (RAGGED,))
