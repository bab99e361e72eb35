"""Structured arrays under `framework=`, against the same function on NumPy."""

import copy

import numpy as np
import pytest

from converter import StagingError, function

pytestmark = pytest.mark.usefixtures("on_jax")
jit = function(framework="jax")
BODY = np.dtype([("type", "i4"), ("x", "f8"), ("v", "f8", (2,)), ("at", [("i", "i2"), ("j", "?")])])
PAIR = np.dtype([("key", "i8"), ("length", "f4")])


def bodies():
    made = np.zeros(5, BODY)
    made["type"], made["x"], made["v"] = [3, 1, 2, 1, 0], np.arange(5) / 2, [1, -2]
    return made


def pairs():
    return np.array([(2, 0.5), (1, 3), (2, 0.25), (0, 1)], PAIR)


def same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, tuple | list):
        for pair in zip(ours, theirs, strict=True):
            same(*pair)
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


def move(a, n):
    for i in range(len(a)):
        a[i]["x"] += n * a[i]["v"][1]
        a["at"]["i"][i] = i
    for body in a:
        if body["type"] > n:
            body["v"] *= 2
    a["x"][n:] += 1
    return a["x"].sum()


def attributes(a, n):
    a = a.view(np.recarray)
    a.key += n
    a[n].length = a.length[0] + getattr(a[1], "key", 7)
    return a, a[n], hasattr(a, "length"), isinstance(a, np.ndarray)


def whole_records(a, n):
    kept = a[n].copy()
    a[n], a[0] = a[3], (7, n)
    a[3] = kept
    a[1:3][a["key"][1:3] > n] = 0
    key, length = kept
    return kept, key, length, a[1].item(), a[["length"]][n]["length"]


def best(a, n):
    chosen = a[0]
    for body in a[1:]:
        if abs(body["x"] - n) < abs(chosen["x"] - n):
            chosen = body
    chosen["type"] = 9
    return chosen


def made(a, n):
    out, other = np.zeros(3, BODY), np.ones_like(a)
    for i in range(n):
        out[i] = a[i + 1]
        out, other = out, other.copy()
    grid = np.recarray((2, 2), PAIR)
    grid[...] = (1, 2)
    grid[n, 1].key = 5
    return out, other, grid, np.array([(n, 1), (2, n / 2)], dtype=PAIR), np.concatenate([a, out])


def gathered(a, n):
    found = [(pair["key"], 1.5) for pair in a if pair["key"] > n]
    return np.array(found, PAIR), a[a["key"] > n], a[[n, 0]], np.sort(a, order="key")


def of_traced_size(a, n):
    out = np.zeros(a["key"][n] + 1, PAIR)
    for i in range(len(out)):
        out[i] = i, n
    for pair in out:
        pair["key"] += 1
    return out, out[0]


@pytest.mark.parametrize(
    ("original", "make"),
    [
        (move, bodies),
        (move, lambda: bodies()[::-2]),
        (attributes, pairs),
        (whole_records, pairs),
        (best, bodies),
        (made, bodies),
        (gathered, pairs),
        (of_traced_size, pairs),
    ],
)
def test_results_and_writes_are_numpys(original, make):
    compiled = jit(original)
    for n in (0, 1):
        ours, theirs = make(), make()
        same((compiled(ours, n), ours), (original(theirs, n), theirs))
    assert compiled.trace_count == 1, compiled.retraces


def test_views_and_records_are_the_callers():
    @jit
    def parts(a, b, n):
        new = np.zeros(2, BODY)
        return a if n else b, a[n], a[n:], a["v"][n], new, new[n], new["x"]

    a, b = bodies(), bodies()
    chosen, record, rest, v, new, of_new, x = parts(a, b, 1)
    record["x"], rest[1]["type"], v[0], of_new["type"], x[0] = 7, 8, 9, 3, 4
    assert chosen is a and parts(a, b, 0)[0] is b
    assert (a[1]["x"], a[2]["type"], a[1]["v"][0]) == (7, 8, 9)
    assert new.flags.owndata and (new[1]["type"], new[0]["x"]) == (3, 4)


def test_a_record_and_a_global_are_written_in_place():
    table, a = pairs(), bodies()

    @jit
    def step(body, i):
        body["x"] += table[i]["length"]
        table["key"][i] = 6

    step(a[1], 1), step(a[2], 3)
    assert a["x"][1:3].tolist() == [3.5, 2] and table["key"].tolist() == [2, 6, 2, 6]
    assert step.trace_count == 1


def test_a_field_that_is_also_an_argument_is_one_memory():
    def bump(a, x):
        x += 1
        return a["x"].sum()

    a = bodies()
    assert jit(bump)(a, a["x"]) == 10


def test_a_field_of_text_is_left_alone():
    a = np.array([("sun", 1.0), ("moon", 2.0)], [("name", "U4"), ("mass", "f8")])
    assert jit(lambda a, i: a[i])(a, 1)["name"] == "moon"
    assert jit(lambda a: a["name"][0] + str(a["mass"][0]))(a) == "sun1.0"
    with pytest.raises(StagingError, match="field `name` is <U4"):
        jit(lambda a, i: a.__setitem__(0, a[i[0]]))(copy.copy(a), np.ones(1, int))


def test_what_is_not_staged_is_refused_by_name():
    with pytest.raises(StagingError, match="`unique` is not staged for a structured array"):
        jit(lambda x: np.unique(np.array([(1, x[0])], PAIR)))(np.ones(1))


@pytest.mark.parametrize("of", [lambda a: a, lambda a: a["key"]], ids=["records", "strided"])
def test_one_trace_serves_every_length(of):
    def count(a):
        keys = a["key"] if a.dtype.names else a
        for i in range(len(a)):
            keys[i] += i
        return a[1:], np.zeros_like(a)

    compiled = jit(count)
    for n in (6, 9):
        ours, theirs = np.ones(n, PAIR), np.ones(n, PAIR)
        same((compiled(of(ours)), ours), (count(of(theirs)), theirs))
    assert compiled.trace_count == 1


def test_uses_of_a_whole_array():
    def whole(a):
        out = np.empty(4, PAIR)
        out[:] = a
        return out.reshape(2, 2), np.argsort(a, order="length"), a.tolist()

    compiled = jit(whole)
    for a in pairs(), pairs()[::-1].copy():
        same(compiled(a), whole(a))
    assert compiled.trace_count == 1


def test_an_outside_array_is_a_constant_for_a_use_that_is_not_staged():
    compiled = jit(lambda a: np.unique(a))
    for a in pairs(), pairs()[[0, 0, 1, 1]]:
        same(compiled(a), np.unique(a))
