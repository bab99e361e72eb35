import numpy as np
import pytest
from tensorflow_modes import staged, tf

from converter import StagingError, convert

GRID = np.arange(24.0).reshape(2, 3, 4)
INDICES = {
    "position": lambda i: i,
    "from the end": lambda i: (-i, i - 2),
    "column": lambda i: (slice(None), i),
    "slice": lambda i: (0, slice(i, None), slice(None, None, -2)),
    "ellipsis": lambda i: (..., i, None),
    "list": lambda i: (slice(None), [i, -1]),
    "two lists": lambda i: ([0, i], [i, -1]),
    "position and list": lambda i: (i, [0, 2]),
}


@pytest.mark.parametrize("name", INDICES)
def test_an_item_write_follows_numpy(name):
    def write(grid, i):
        grid[INDICES[name](i)] = 0.1
        grid[i, -1] += 1
        return grid

    want, grid, one = write(GRID.copy(), 1), tf.constant(GRID), tf.constant(1)
    np.testing.assert_array_equal(staged(write, [grid, one])(grid, one), want)
    np.testing.assert_array_equal(convert(write)(grid, 1), want)
    np.testing.assert_array_equal(grid, GRID)


def test_masks_rows_and_dtypes():
    def write(grid, counts):
        grid[grid > 20] = -1
        grid[grid[:, 0, 0] > 0] = [0.1, 2, 3, 4]
        grid[0][1] = grid[1, 2]
        counts[0], counts[1:] = 2.9, grid[0, 0, 1:3]
        return grid, counts

    want = write(GRID.copy(), np.zeros(3, np.int32))
    arguments = tf.constant(GRID), tf.zeros(3, tf.int32)
    for run in (convert(write), staged(write, arguments)):
        for got, expected in zip(run(*arguments), want, strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)


def test_writes_compile_with_xla():
    def sort(a):
        for i in range(1, len(a)):
            j = i
            while j > 0 and a[j - 1] > a[j]:
                a[j - 1], a[j] = a[j], a[j - 1]
                j -= 1
        a[:2] = 0
        return a

    a = tf.constant([3.0, 1, 4, 2])
    assert list(staged(sort, [a], "xla")(a)) == [0, 0, 3, 4]


def test_bad_writes_are_errors():
    def write(a, i):
        a[i] = 1
        return a

    def through_a_view(a):
        head = a[:2]
        a[0] = 1
        return head

    a = tf.zeros(3)
    with pytest.raises(IndexError, match="out of bounds"):
        convert(write)(a, -4)
    with pytest.raises(IndexError, match="integers or bools"):
        convert(write)(a, tf.constant(0.0))
    with pytest.raises(StagingError, match="two rows"):
        convert(write)(tf.zeros([2, 2]), [0, 1])
    compiled = staged(write, [a, tf.constant(0)])
    for index in (3, -4):
        with pytest.raises(tf.errors.InvalidArgumentError):
            compiled(a, tf.constant(index))
    with pytest.raises(StagingError, match="head"):
        convert(through_a_view)(a)


def test_numpy_indexing_waits_for_the_check_of_its_index():
    @convert(numpy=True)
    def move(a, i):
        a[i] = a[i + 1]
        return a

    traced = tf.function(move, autograph=False).get_concrete_function(tf.zeros(3), tf.constant(0))
    kinds = "GatherNd", "TensorScatterUpdate"
    indexing = [op for op in traced.graph.get_operations() if op.type in kinds]
    assert len(indexing) == 2
    assert all("Assert" in {first.type for first in op.control_inputs} for op in indexing)


def test_xla_clamps_a_read_and_drops_a_write_that_is_out_of_range():
    def f(a, n):
        total = 0.0
        for i in range(n):
            total += a[i]
        a[n] = 9
        return total, a

    arguments = tf.constant([1.0, 2, 3]), tf.constant(5)
    total, a = staged(f, arguments, "xla")(*arguments)
    assert (total, list(a)) == (1 + 2 + 3 + 3 + 3, [1, 2, 3])


def test_a_write_to_an_eager_tensor_reaches_all_its_names_in_converted_code():
    @convert
    def write(a):
        other, box = a, {"a": a}
        a[0] = 1
        return other[0], box["a"][0]

    callers = tf.zeros(2)
    assert write(callers) == (1, 1) and callers[0] == 0
