"""A change to what an outside object keeps in C can be neither undone nor repeated."""

import ctypes
import mmap
import multiprocessing
import os
import queue
import sqlite3
import zlib
from xml.etree import ElementTree

import pytest

from converter import StagingError, function

np = pytest.importorskip("numpy")
pytest.importorskip("jax")
compiled = function(framework="jax")


def count(cell):
    cell.value += 1


def store(items):
    items[0] = 1


def set_variable(variables):
    variables["CONVERTER_TEST_VARIABLE"] = "1"


CHANGES = {
    "queue": (queue.SimpleQueue, lambda items: items.put(1)),
    "database": (lambda: sqlite3.connect(":memory:"), lambda db: db.execute("create table t(a)")),
    "mapped memory": (lambda: mmap.mmap(-1, 8), store),
    "C number": (ctypes.c_int, count),
    "C array": (ctypes.c_int * 2, store),
    "shared number": (lambda: multiprocessing.Value("i"), count),
    "compressor": (zlib.compressobj, lambda stream: stream.compress(b"a")),
    "element": (lambda: ElementTree.Element("a"), lambda element: element.set("b", "c")),
    "flags": (lambda: np.ones(1).flags, lambda flags: setattr(flags, "writeable", False)),
    "file": (lambda: open(__file__), lambda file: file.readline()),
}


@pytest.mark.parametrize("is_conditional", [False, True])
@pytest.mark.parametrize("name", CHANGES)
def test_it_is_refused(name, is_conditional):
    make, change = CHANGES[name]
    outside = make()

    def changes_outside(x):
        if not is_conditional or x[0] > 0:
            change(outside)
        return x

    with pytest.raises(StagingError, match="changes state that a program cannot hold"):
        compiled(changes_outside)(-np.ones(2))


def test_an_environment_variable_is_not_set_on_a_path_that_is_not_taken():
    with pytest.raises(StagingError, match="changes state that a program cannot hold"):
        compiled(lambda x: set_variable(os.environ) if x[0] > 0 else None)(-np.ones(2))
    assert "CONVERTER_TEST_VARIABLE" not in os.environ


def test_a_new_object_and_a_query_are_free():
    db = sqlite3.connect(":memory:")

    def scaled(x):
        (factor := ctypes.c_int(1)).value += 1
        if x[0] > 0:
            (items := queue.SimpleQueue()).put(3)
            x = x * items.get() * db.execute("select 5").fetchone()[0]
        return x[0] * factor.value

    assert [compiled(scaled)(np.full(2, x)) for x in (1.0, -1.0)] == [30, -2]
