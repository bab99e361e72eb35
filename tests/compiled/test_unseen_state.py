"""A change to what an outside object keeps in C can be neither undone nor repeated."""

import collections
import csv
import ctypes
import hashlib
import itertools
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


def source():
    return open(__file__, "rb")


def element():
    return ElementTree.fromstring("<a><b/></a>")


def database():
    db = sqlite3.connect(":memory:")
    db.executescript("create table t(a); insert into t values (2)")
    return db


def first_line(file):
    for line in file:
        return line


def drop_child(parent):
    del parent[0]


def merge_variables(variables):
    variables |= {"CONVERTER_TEST_VARIABLE": "1"}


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
    "next": (source, lambda file: next(file)),
    "for": (source, first_line),
    "csv": (lambda: open(__file__), lambda file: next(csv.reader(file))),
    "csv's reader": (lambda: csv.reader(["a", "b"]), lambda rows: next(rows)),
    "islice": (source, lambda file: list(itertools.islice(file, 2))),
    "deque": (source, lambda file: collections.deque(file)),
    "sentinel": (source, lambda file: next(iter(file.readline, b""))),
    "read1": (source, lambda file: file.read1(1)),
    "fromfile": (source, lambda file: np.fromfile(file, np.uint8, 2)),
    "digest": (source, lambda file: hashlib.file_digest(file, "sha256")),
    "del": (element, drop_child),
    "SubElement": (element, lambda parent: ElementTree.SubElement(parent, "c")),
    "unbound": (queue.SimpleQueue, lambda items: queue.SimpleQueue.put(items, 1)),
    "|=": (lambda: os.environ, merge_variables),
    "setdefault": (lambda: os.environ, lambda x: x.setdefault("CONVERTER_TEST_VARIABLE", "1")),
    "new cursor": (database, lambda db: db.cursor().execute("delete from t")),
    "with": (database, lambda db: db.execute("with u(a) as (select 1) delete from t")),
    "pragma": (database, lambda db: db.execute("pragma user_version = 3")),
    "quoted pragma": (database, lambda db: db.execute("pragma user_version = '3'")),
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


@pytest.mark.parametrize("is_conditional", [False, True])
def test_a_call_may_read_the_rows_of_a_file_that_it_opens(is_conditional, tmp_path):
    (path := tmp_path / "rates.csv").write_text("rate\n2\n3\n")

    def scaled(x):
        if not is_conditional or x[0] > 0:
            with open(path) as file:
                rows = csv.reader(itertools.islice(file, 3))
                next(rows)
                for row in rows:
                    x = x * float(row[0])
            with open(path) as file:
                for record in csv.DictReader(file):
                    x = x + float(record["rate"])
        return x

    assert compiled(scaled)(np.ones(2)).tolist() == [11, 11]


def leave(file):
    with file:
        pass


@pytest.mark.parametrize("close", [lambda file: file.close(), leave])
def test_an_outside_file_stays_open_on_a_path_that_is_not_taken(close):
    with source() as file:
        with pytest.raises(StagingError, match="changes state that a program cannot hold"):
            compiled(lambda x: close(file) if x[0] > 0 else None)(-np.ones(2))
        assert not file.closed


def test_a_call_may_close_what_it_has_opened():
    db = database()

    def scaled(x):
        file = source()
        size = len(np.fromfile(file, np.uint8, 2))
        if x[0] < 0:
            cursor = db.cursor()
            cursor.close()
            return x
        file.close()
        return x * size

    assert [compiled(scaled)(np.full(1, x))[0] for x in (1.0, -1.0)] == [2, -1]


def test_a_new_object_and_a_query_are_free():
    db = sqlite3.connect(":memory:")

    def scaled(x):
        (factor := ctypes.c_int(1)).value += 1
        if x[0] > 0:
            (items := queue.SimpleQueue()).put(3)
            x = x * items.get() * db.execute("select 5").fetchone()[0]
        return x[0] * factor.value

    assert [compiled(scaled)(np.full(2, x)) for x in (1.0, -1.0)] == [30, -2]


@pytest.mark.parametrize(
    "query",
    [
        "with u(a) as (select 'update') select 2 from u",
        "-- all\n/* rows */ select a from t",
        "values (2)",
        "pragma table_info(t)",
    ],
)
def test_a_query_is_free(query):
    db = database()
    assert compiled(lambda x: x * len(db.execute(query).fetchall()))(np.ones(1)) == 1


def test_a_query_sees_a_later_change():
    db = database()
    scaled = compiled(lambda x: x * db.execute("select a from t").fetchone()[0])
    assert scaled(np.ones(1)) == 2
    db.execute("update t set a = 3")
    assert scaled(np.ones(1)) == 3


def test_a_default_for_a_variable_that_is_set_only_reads_it(monkeypatch):
    scaled = compiled(lambda x: x * int(os.environ.setdefault("CONVERTER_TEST_VARIABLE", "1")))
    for factor in (2, 3):
        monkeypatch.setenv("CONVERTER_TEST_VARIABLE", str(factor))
        assert scaled(np.ones(1)) == factor


class Pairs(ctypes.Structure):
    _fields_ = [("rows", ctypes.c_int * 2 * 2)]


def field_of_structure():
    pairs = Pairs()
    pairs.rows[1][0] = 3
    return pairs.rows[1][0]


def flags_of_array():
    array = np.full(1, 3)
    array.flags.writeable = False
    return array[0]


def child_of_element():
    child = ElementTree.SubElement(ElementTree.Element("a"), "b")
    child.text = "3"
    return int(child.text)


def line_of_file():
    with source() as file:
        return next(file).count(b'"""') + 1


def row_of_database():
    cursor = database().cursor()
    cursor.execute("update t set a = 3")
    return cursor.execute("select a from t").fetchone()[0]


@pytest.mark.parametrize(
    "three", [field_of_structure, flags_of_array, child_of_element, line_of_file, row_of_database]
)
def test_a_part_of_a_new_object_is_new(three):
    scaled = compiled(lambda x: x * three() if x[0] > 0 else x)
    assert [scaled(np.full(1, x))[0] for x in (1.0, -1.0)] == [3, -1]
