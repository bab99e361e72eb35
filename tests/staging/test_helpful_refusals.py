"""A refusal names the user's line and the library's, in the user's words. Python's errors stay."""

import collections
import datetime
import decimal
import fractions
import hashlib
import importlib
import json
import pickle
import re
import struct
import sys
import zlib

import numpy as np
import pytest

from converter import StagingError, convert, do_not_convert, function

jax = pytest.importorskip("jax")
ARGUMENTS = 1.5, 2, np.array([1.0, -2.0, 3.0])
INTERNAL = re.compile(r"OneOf|Padded|'Text'|Numpy[A-Z]|Growing|Tracer|converter[/.]runtime")
LIBRARY = """
import hashlib


def digest(values):
    return _hashed(values * 2)


def _hashed(values):
    return hashlib.md5(values).hexdigest()


def wander(x):
    while x < 10:
        x = [x, x]
        x = x[0] + len(f"{x[1]}")
    return x
"""


@pytest.fixture(autouse=True)
def in_64_bits():
    with jax.enable_x64():
        yield


def under_jit(target):
    return jax.jit(convert(target, numpy=True, capacity=8))


def under_function(target):
    return function(target, framework="jax")


both_ways = pytest.mark.parametrize("way", [under_jit, under_function])


@do_not_convert
def only_numbers(x):
    if not isinstance(x, int | float):
        raise TypeError(f"expected a number, got {type(x).__name__}")


@do_not_convert
def only_arrays(v):
    if type(v) is not np.ndarray:
        raise ValueError(f"no array: {v!r}")


@do_not_convert
def only_pairs(v):
    if v.shape != (2,):
        raise ValueError("no pair")


@do_not_convert
def shout(words):
    return words[0].upper()


@do_not_convert
def misspelt(v):
    return v.shap


def positive(v):
    kept = []
    for item in v:
        if item > 0:
            kept.append(item)
    return kept


#: `function` would make these numbers static.
OF_NUMBERS = {
    "pack": lambda x, n, v: struct.pack("d", x),
    "dumps": lambda x, n, v: json.dumps({"a": x}),
    "Decimal": lambda x, n, v: decimal.Decimal(x),
    "Fraction": lambda x, n, v: fractions.Fraction(n, 3),
    "timedelta": lambda x, n, v: datetime.timedelta(days=x),
    "date": lambda x, n, v: datetime.date(2020, 1, n),
    "deque": lambda x, n, v: collections.deque([1], maxlen=n),
    ".hex": lambda x, n, v: x.hex(),
    "only_numbers": lambda x, n, v: only_numbers(x),
}
OF_ARRAYS = {
    "md5": lambda x, n, v: hashlib.md5(v),
    "crc32": lambda x, n, v: zlib.crc32(v[v > 0]),
    "memoryview": lambda x, n, v: memoryview(v),
    "dumps": lambda x, n, v: pickle.dumps(v),
    "only_arrays": lambda x, n, v: only_arrays(v[v > 0]),
    "shout": lambda x, n, v: shout(["a" if v[0] > 0 else "b"]),
}
PYTHONS = [
    lambda x, n, v: x.absent,
    lambda x, n, v: positive(v).absent,
    lambda x, n, v: misspelt(v),
    lambda x, n, v: x + "a",
    lambda x, n, v: f"{x}" + 1,
    lambda x, n, v: positive(v) + 1,
    lambda x, n, v: v + None,
    lambda x, n, v: v(),
    lambda x, n, v: round(x, 1.5),
    lambda x, n, v: float(v[0])[0],
    lambda x, n, v: only_pairs(v),
    lambda x, n, v: only_pairs(v, v),
    lambda x, n, v: zlib.crc32(v, 1, 2),
    lambda x, n, v: struct.pack("d", "a"),
    lambda x, n, v: v.reshape(7),
]


def refusal_of(compiled, *args):
    with pytest.raises(StagingError) as caught:
        compiled(*args)
    assert not INTERNAL.search(str(caught.value)), str(caught.value)
    assert caught.value.location.filename == __file__
    return caught.value


def assert_is_refused(way, name, target):
    target(*ARGUMENTS)
    error = refusal_of(way(target), *ARGUMENTS)
    assert error.location.line == target.__code__.co_firstlineno
    assert f"{name}`" in error.reason and re.search("compiled function|Convert it", error.reason)


@pytest.mark.parametrize("name", OF_NUMBERS)
def test_a_number_that_is_turned_down(name):
    assert_is_refused(under_jit, name, OF_NUMBERS[name])


@both_ways
@pytest.mark.parametrize("name", OF_ARRAYS)
def test_an_array_that_is_turned_down(way, name):
    assert_is_refused(way, name, OF_ARRAYS[name])


@both_ways
@pytest.mark.parametrize("target", PYTHONS)
def test_pythons_errors_stay(way, target):
    with pytest.raises(Exception) as pythons:
        target(*ARGUMENTS)
    with pytest.raises(pythons.type) as ours:
        way(target)(*ARGUMENTS)
    assert not INTERNAL.search(str(ours.value))


@both_ways
def test_a_broad_handler_cannot_swallow_it(way):
    def checksum(v):
        try:
            return zlib.crc32(v)
        except Exception:
            return 0

    refusal_of(way(checksum), ARGUMENTS[2])


@pytest.fixture(params=["site-packages", "target"])
def library(request, tmp_path, monkeypatch):
    root = tmp_path / request.param
    (root / "digests-1.0.dist-info").mkdir(parents=True)
    (root / "digests").mkdir()
    (root / "digests" / "__init__.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(root)
    yield importlib.import_module("digests")
    del sys.modules["digests"]


@both_ways
def test_both_lines_are_named(way, library):
    def model(v):
        if v[0] > 0:
            library.digest(v)

    error = refusal_of(way(model), ARGUMENTS[2])
    assert error.location.line == model.__code__.co_firstlineno + 2
    assert error.library_location.function == "_hashed"
    assert re.search(
        r"(?s)library\.digest\(v\).*hashlib\.md5.*cannot change the library", str(error)
    )


def test_both_lines_are_named_from_a_loop(library):
    error = refusal_of(under_jit(lambda x: library.wander(x)), 1.0)
    assert (error.location.function, error.library_location.function) == ("<lambda>", "wander")
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


def test_a_librarys_own_function_names_its_caller(library):
    error = refusal_of(under_function(library.digest), ARGUMENTS[2])
    assert (error.location.function, error.library_location.function) == ("refusal_of", "_hashed")


def test_a_library_that_is_not_converted_has_its_line():
    error = refusal_of(under_jit(lambda n: fractions.Fraction(n, 3)), 2)
    assert error.library_location.filename == fractions.__file__


@both_ways
def test_a_handler_cannot_swallow_a_test_of_the_class_in_unconverted_code(way):
    @do_not_convert
    def first(v):
        if type(v) is not np.ndarray:
            raise TypeError("not an array")
        return v[0]

    def guarded(v):
        try:
            return first(v)
        except TypeError:
            return 0

    refusal_of(way(guarded), ARGUMENTS[2])
