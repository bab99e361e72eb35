import inspect

import pytest
from tensorflow_modes import assert_same, assert_stages, staged, tf

from converter import StagingError, convert

Dataset = tf.data.Dataset


def test_for_with_jumps_and_else():
    def search(limit):
        total = 0
        for i, x in enumerate(Dataset.range(8), start=1):
            if x % 2:
                continue
            if x > limit:
                break
            total += x * i
        else:
            return -total
        return total

    assert_stages(search, tf.constant(4, tf.int64), tf.constant(9, tf.int64))


def test_break_leaves_an_endless_dataset_and_return_an_empty_one():
    def count_to(limit):
        total = 0.0
        for x in Dataset.from_tensors(1.5).repeat():
            total += x
            if total > limit:
                break
        return total

    def first(n):
        for x in Dataset.range(5, n):
            return x
        return -n

    assert_stages(count_to, 4.0, 0.0)
    assert_stages(first, tf.constant(7, tf.int64), tf.constant(0, tf.int64))


def test_structured_items_zip_and_uneven_batches():
    pairs = Dataset.from_tensor_slices(({"x": [1.0, 2.0, 3.0]}, [1, 0, 1])).batch(2)

    def total(data):
        result, rows = 0, 0
        for (features, labels), weight in zip(data, Dataset.range(1, 9), strict=False):
            rows += len(labels)
            for x, label in zip(features["x"], labels, strict=True):
                if label:
                    result += x * float(weight)
        return result / rows, len(data)

    assert_same(tf.function(convert(total))(pairs), total(pairs))
    assert_same(convert(total)(pairs), total(pairs))


def test_an_iterator_is_advanced_no_further_than_python_would():
    def until(iterator, limit):
        last = next(iterator)
        for x in iterator:
            last = x
            if x >= limit:
                break
        return last

    iterator = iter(Dataset.range(9))
    assert tf.function(convert(until))(iterator, tf.constant(3, tf.int64)) == 3
    assert next(iterator) == 4


def test_a_dataset_may_depend_on_a_traced_condition():
    def total(flag):
        data = Dataset.range(4)
        if flag:
            data = data.map(lambda x: x * 10 if x > 1 else x)
        result = tf.constant(0, tf.int64)
        for x in data:
            result += x
        return result

    compiled = staged(total, [tf.constant(True)])
    assert (compiled(tf.constant(True)), compiled(tf.constant(False))) == (51, 6)


@pytest.mark.parametrize(
    "use",
    [list, sum, lambda data: [x for x in data], lambda data: zip(data, [1], strict=False)],  # noqa: C416
)
def test_python_cannot_run_over_a_dataset_in_a_graph(use):
    with pytest.raises(StagingError, match="only a `for` statement"):
        staged(lambda: use(Dataset.range(3)), [])


def test_a_distributed_dataset_and_its_step():
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    data = strategy.experimental_distribute_dataset(Dataset.range(-2, 4).batch(2))

    def step(batch):
        return batch[0] if batch[0] > 0 else -3 * batch[0]

    def sum_over(data):
        total = 0
        for batch in data:
            total += strategy.reduce("SUM", strategy.run(step, [batch]), axis=None)
        return total

    assert tf.function(convert(sum_over), autograph=False)(data) == sum_over(data) == 8


def digits(n):
    assert n != 77, "unlucky"
    count = 1
    while n >= 10:
        n //= 10
        count += 1
    return count


def test_map():
    data = Dataset.from_tensor_slices([5, 12345, 40, 77]).map(convert(digits))
    iterator = data.as_numpy_iterator()
    assert [next(iterator) for _ in range(3)] == [1, 5, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match="unlucky"):
        next(iterator)


def test_converted_code_converts_what_it_hands_to_a_dataset():
    @convert
    def pipeline():
        data = Dataset.range(8, 13).filter(lambda n: 8 < n < 12 and n != 10)
        return [int(count) for count in data.map(digits)]

    assert pipeline() == [1, 2]


def test_a_pipeline_that_asks_locals_for_its_label():
    def decode(x):
        return tf.cast(x, tf.float32)

    def label(x):
        return x, 1 if x > 2 else 0

    def augment(x, y):
        return (x * 2 if y else x), y

    def run(steps):
        def process(x):
            for step in steps:
                if "y" in inspect.signature(step).parameters and "y" in locals():
                    result = step(x, locals()["y"])
                else:
                    result = step(x)
                if isinstance(result, tuple):
                    x, y = result
                else:
                    x = result
            return (x, y) if "y" in locals() else x

        return list(Dataset.range(2, 4).map(convert(process)).as_numpy_iterator())

    assert run([decode]) == [2.0, 3.0]
    assert run([decode, label, augment]) == [(2.0, 0), (6.0, 1)]


def test_zip_of_a_dataset_a_tensor_and_a_range():
    def weigh(weights):
        total = 0
        for x, weight, i in zip(Dataset.from_tensor_slices([1, 2, 3]), weights, range(5, 9)):  # noqa: B905
            total += x * weight + i
        return total

    assert_stages(weigh, [10, 20])


def source_of(kind):
    data = Dataset.from_tensor_slices([1.0, 2.0, 3.0, 4.0]).batch(1)
    if "distributed" in kind:
        data = tf.distribute.MirroredStrategy(["CPU:0"]).experimental_distribute_dataset(data)
    return iter(data) if "iterator" in kind else data


@pytest.mark.parametrize("kind", ["iterator", "distributed", "distributed iterator"])
def test_other_sources_have_gradients_and_need_a_for_statement(kind):
    def slope(data, weight):
        with tf.GradientTape() as tape:
            tape.watch(weight)
            total = 0.0
            for i, batch in enumerate(data):
                total += batch[0] * weight**2 * float(i)
                if total > 20:
                    break
        return tape.gradient(total, weight)

    assert tf.function(convert(slope))(source_of(kind), tf.constant(2.0)) == (2 + 3 * 2) * 4
    with pytest.raises(StagingError, match="only a `for` statement"):
        tf.function(convert(lambda data: list(data)))(source_of(kind))
