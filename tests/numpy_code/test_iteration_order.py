"""Going through dicts, deques and iterators whose order or size is traced."""

import collections
import copy

import numpy as np
import pytest
from numpy_code import FRAMEWORKS, assert_agrees, compiled

from converter import StagingError, function

V = np.array([3, 1, 4])


def either(x):
    return {"a": x[0], "b": x[1]} if x[0] > 0 else {"b": 10 * x[1], "a": 10 * x[0]}


def difference(a, b):
    return a - b


def changed(x):
    d = either(x)
    d["c"] = x[2]
    d.update(a=x[2] + 1)
    return list(d.copy().values())


def nested(x):
    d = either(x) if x[2] > 0 else {"a": x[2], "b": x[2] + 1}
    return list(d.values())


def in_a_loop(x):
    d, total = {"a": x[0], "b": x[1]}, 0
    for _ in range(x[0]):
        total = 2 * total + list(d.values())[0]
        d = {"b": d["a"] + 1, "a": d["b"]}
    return total, list(d.values())


def by_keys(x):
    d, total = either(x), 0
    for key in d:
        total = 2 * total + d[key]
    return total


def ordered(x):
    make = collections.OrderedDict
    d = make(a=x[0], b=x[1]) if x[0] > 0 else make(b=x[2], a=x[0])
    return list(d.values()), d["a"]


DICTS = {
    "values": lambda x: list(either(x).values()),
    "items": lambda x: [v * (k == "a") for k, v in either(x).items()],
    "lookup": lambda x: (either(x)["a"], len(either(x)), "b" in either(x)),
    "keywords": lambda x: difference(**either(x)),
    "copy": lambda x: list(dict(either(x)).values()),
    "display": lambda x: list({"z": x[0], **either(x), "c": x[2]}.values()),
    "union": lambda x: list((either(x) | {"c": x[2]}).values()),
    "comprehension": lambda x: {k: 2 * v for k, v in either(x).items()}["a"],
    "sorted": lambda x: [v for _, v in sorted(either(x).items())],
    "equal": lambda x: (d := {"a": 1, "b": 2} if x[0] > 0 else {"b": 2, "a": 1}) == dict(d),
    "collected": lambda x: (lambda **named: list(named.values()))(c=x[2], **either(x)),
    "deep copy": lambda x: list(copy.deepcopy(either(x)).values()),
    **{case.__name__: case for case in (by_keys, changed, in_a_loop, nested, ordered)},
}


@pytest.mark.parametrize("name", DICTS)
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_merged_dict_has_the_order_of_its_path(framework, name):
    assert_agrees(framework, DICTS[name], (V,), (-V,), (V * [-1, 1, 1],))


def test_a_merged_dict_is_returned_in_its_order():
    pytest.importorskip("jax")
    for x in V, -V:
        assert list(function(either, framework="jax")(x).items()) == list(either(x).items())
        assert compiled("jax", either, (x,))(x) == either(x)


def removed_meanwhile(x):
    items = [int(v) for v in x if v > 1]
    for v in items:
        if v % 2 == 0:
            items.remove(v)
    return items


def sorted_by_name(x):
    return sorted({"b": x, "a": 2 * x}.items())[0][1], ("a", x) < ("b", x)


def updated_meanwhile(x):
    counts, queue = collections.Counter(x), collections.deque(v for v in x if v > 0)
    for key in counts:
        counts[key] += 1
    for at, v in enumerate(queue):
        queue[at] = v + 1
    for v in queue:
        if v > 2:
            queue.append(v)
            break
    return counts[3], list(queue)


def mapped_in_a_zip(x):
    calls = [0]

    def counted(v):
        calls[0] += 1
        return v

    for _ in zip(map(counted, [v for v in x if v > 0]), range(x[1]), strict=False):
        pass
    return calls[0]


def mapped_generator(x):
    scale = 2
    return sum(map(abs, (v * scale for v in x[x > 1])))


@pytest.mark.parametrize(
    "case",
    [mapped_generator, mapped_in_a_zip, removed_meanwhile, sorted_by_name, updated_meanwhile],
)
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_loops_agree_with_python(framework, case):
    assert_agrees(framework, case, (V,), (np.array([2, 4, 6]),), capacity=8)


def test_a_comprehension_can_lose_items_under_function():
    pytest.importorskip("jax")
    assert function(removed_meanwhile, framework="jax")(V) == [3]


def deque_grows(x):
    queue = collections.deque(v for v in x if v > 0)
    for v in queue:
        if v == x[1] + 3:
            queue.append(queue.pop())
    return len(queue)


def dict_grows(x):
    counts = collections.Counter(x)
    for _, key in enumerate(counts):
        if key == x[1] + 3:
            counts[-1] = 1
    return len(counts)


@pytest.mark.parametrize("case", [deque_grows, dict_grows])
def test_a_change_during_iteration_raises_as_in_python(case):
    pytest.importorskip("jax")
    run = function(case, framework="jax")
    assert run(np.array([3, 2, 4])) == 3
    for x in V, np.array([4, 1, 3]):
        with pytest.raises(RuntimeError, match="during iteration"):
            run(x)


def test_a_generator_under_map_must_not_depend_on_when_it_runs():
    pytest.importorskip("jax")

    def rescaled(x):
        scale = total = 1
        for v in map(abs, (v * scale for v in x[x > 1])):
            scale, total = scale + 1, total + v
        return total

    def appended(x):
        items = [v for v in x if v > 1]
        for v in map(abs, (v - 3 for v in items)):
            items[-1] = v
        return items

    for case in rescaled, appended:
        with pytest.raises(StagingError, match="cannot pause"):
            function(case, framework="jax")(V)
