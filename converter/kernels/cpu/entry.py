"""A built-in function that takes Python's values, runs a kernel on them, and gives its outputs.

It is compiled once for the process. A table of words tells it what one kind of call is like: a
`Header`, then a `Row` for each of the kernel's inputs and outputs, each followed by its shape and
its strides. It gives None, and does nothing, unless the arguments are just as the table says.
Scalars lie in a scratch area on the stack, whose first word says whether a check has failed.
"""

from __future__ import annotations

import array
import enum
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from converter.kernels.cpu import machine, objects
from converter.kernels.llvm.functions import INTERRUPTED
from converter.kernels.llvm.text import TRUE, Code, Module, Term, literal, word


class Kind(enum.IntEnum):
    #: NumPy's array, NumPy's scalar, and Python's numbers: as arguments or as results.
    ARRAY, SCALAR, BOOL, INT, FLOAT, COMPLEX = range(6)
    #: Inputs that are no arguments. `detail` is the array's id, or the int itself.
    KNOWN_ARRAY, KNOWN_INT = 6, 7
    #: An output that is the array argument at the position `detail`.
    ARGUMENT = 8
    #: An output that only `on_failure` is shown.
    HIDDEN = 9


class Header(NamedTuple):
    #: The address of the kernel.
    kernel: int
    #: The first `arguments` of the inputs are passed, and the first `results` of the outputs given.
    arguments: int
    inputs: int
    results: int
    outputs: int
    #: Bytes.
    scratch: int
    #: The id of what is called with the status and the scratch area, to raise.
    on_failure: int
    #: The address of the count of loops that were worth sharing, and the id of what readies the
    #: threads. That costs as much as a small call, so it is skipped after one with no such loop.
    demand: int = 0
    prepare: int = 0
    must_prepare: int = 0


class Row(NamedTuple):
    kind: int
    #: The ids of the value's class and dtype.
    type: int = 0
    dtype: int = 0
    #: Its place in the scratch area.
    offset: int = 0
    #: For an array argument, its flags. For an INT result, by how many bits it is narrower than 64.
    detail: int = 0
    rank: int = 0


_NULL = Term("ptr", "null")
_Cases = Mapping[Kind, Callable[[], Sequence[Term]]]


class _Entry(Code):
    own, arguments, count = Term("ptr", "%own"), Term("ptr", "%arguments"), Term("i64", "%count")

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        first = self.api("ptr", "PyTuple_GetItem", self.own, word(0))
        self.table = self.api("ptr", "PyByteArray_AsString", first)
        self.inputs, self.outputs = self.header("inputs"), self.header("outputs")
        self.scratch = self.let("ptr", f"alloca i8, {self.header('scratch')}, align 16")
        total = self.binary("add", self.inputs, self.outputs)
        self.addresses = self.let("ptr", f"alloca ptr, {total}")
        #: Each output as an object that this call owns, or null.
        self.made = self.let("ptr", f"alloca ptr, {self.outputs}")

    def api(self, kind: str, name: str, *arguments: Term) -> Term:
        objects.define_function(name)
        return self.external(kind, name, *arguments)

    def at(self, words: Term, place: int | Term) -> Term:
        return self.offset(words, "i64", word(place) if isinstance(place, int) else place)

    def get(self, words: Term, place: int | Term, kind: str = "i64") -> Term:
        return self.load(kind, self.at(words, place))

    def header(self, name: str, kind: str = "i64") -> Term:
        return self.get(self.table, Header._fields.index(name), kind)

    def field(self, row: Term, name: str, kind: str = "i64") -> Term:
        return self.get(row, Row._fields.index(name), kind)

    def differ(self, first: Term, second: Term | int) -> Term:
        return self.binary("icmp ne", first, second)

    def leave_if(self, test: Term, result: Callable[[], Term]) -> None:
        def leave() -> None:
            self.do(f"ret {result()}")
            self.begin(self.new_label())

        self.when(test, leave, is_rare=True)

    def owned(self, value: Term) -> Term:
        self.api("void", "Py_IncRef", value)
        return value

    def refuse_if(self, test: Term) -> None:
        self.leave_if(test, lambda: self.owned(Term("ptr", f"inttoptr (i64 {id(None)} to ptr)")))

    def fail_if_null(self, value: Term) -> None:
        self.leave_if(self.binary("icmp eq", value, _NULL), lambda: self.giving_up(_NULL))

    def giving_up(self, result: Term) -> Term:
        self.each(
            self.outputs, lambda i: self.api("void", "Py_DecRef", self.get(self.made, i, "ptr"))
        )
        return result

    def each_row(self, row: Term, count: Term, action: Callable[[Term, Term], object]) -> Term:
        """Gives the row after the last."""

        def body(state: list[Term], _: object) -> list[Term]:
            position, row = state
            action(position, row)
            size = self.binary(
                "add", self.binary("mul", self.field(row, "rank"), 2), len(Row._fields)
            )
            following = self.binary("add", position, 1)
            return [self.binary("icmp slt", following, count), following, self.at(row, size)]

        return self.repeat(self.binary("icmp sgt", count, 0), [word(0), row], body)[1]

    def by_kind(self, row: Term, cases: _Cases, otherwise: Callable[[], Sequence[Term]]) -> Term:
        kind = self.field(row, "kind")
        for case, action in reversed(list(cases.items())):
            test = self.binary("icmp eq", kind, int(case))
            otherwise = functools.partial(self.choose, test, action, otherwise)
        return otherwise()[0]

    def place_of(self, row: Term) -> Term:
        return self.offset(self.scratch, "i8", self.field(row, "offset"))

    def take(self, position: Term, row: Term) -> None:
        place, detail = self.place_of(row), self.at(row, Row._fields.index("detail"))

        def argument() -> list[Term]:
            value = self.get(self.arguments, position, "ptr")
            self.refuse_if(self.differ(self.get(value, objects.CLASS), self.field(row, "type")))
            return [self.unboxed(value, row, place)]

        known: _Cases = {
            Kind.KNOWN_ARRAY: lambda: [self.get(self.load("ptr", detail), objects.DATA, "ptr")],
            Kind.KNOWN_INT: lambda: [detail],
        }
        self.store(self.by_kind(row, known, argument), self.at(self.addresses, position))

    def unboxed(self, value: Term, row: Term, place: Term) -> Term:
        """Gives the address of its contents."""

        def stored(*parts: Term) -> list[Term]:
            for position, part in enumerate(parts):
                self.store(part, self.at(place, position))
            return [place]

        def integer() -> list[Term]:
            overflows = self.stack("i32", 4)
            number = self.api("i64", "PyLong_AsLongLongAndOverflow", value, overflows)
            self.refuse_if(self.differ(self.load("i32", overflows), 0))
            return stored(number)

        def scalar() -> list[Term]:
            self.api("void", "PyArray_ScalarAsCtype", value, place)
            return [place]

        parts = "PyComplex_RealAsDouble", "PyComplex_ImagAsDouble"
        cases: _Cases = {
            Kind.ARRAY: lambda: [self.data_of(value, row)],
            Kind.FLOAT: lambda: stored(self.api("double", "PyFloat_AsDouble", value)),
            Kind.COMPLEX: lambda: stored(*(self.api("double", part, value) for part in parts)),
            Kind.SCALAR: scalar,
        }
        return self.by_kind(row, cases, integer)

    def data_of(self, value: Term, row: Term) -> Term:
        rank, dtypes = self.field(row, "rank"), [self.field(row, "dtype", "ptr")]
        self.refuse_if(
            self.differ(self.get(value, objects.RANK, "i32"), self.cast("trunc", rank, "i32"))
        )
        flags = self.get(value, objects.FLAGS, "i32")
        flags = self.binary("and", flags, objects.IS_ALIGNED | objects.IS_WRITABLE)
        self.refuse_if(self.differ(flags, self.field(row, "detail", "i32")))
        dtypes.append(self.get(value, objects.DTYPE, "ptr"))
        # An array that was unpickled has a dtype of its own.
        (is_alike,) = self.choose(
            self.differ(*dtypes),
            lambda: [self.differ(self.api("i8", "PyArray_EquivTypes", *dtypes), 0)],
            lambda: [TRUE],
        )
        self.refuse_if(self.negated(is_alike))
        shape = self.at(row, len(Row._fields))

        def compare(axis: Term) -> None:
            for field, wanted in (objects.SHAPE, shape), (objects.STRIDES, self.at(shape, rank)):
                given = self.get(self.get(value, field, "ptr"), axis)
                self.refuse_if(self.differ(given, self.get(wanted, axis)))

        self.each(rank, compare)
        return self.get(value, objects.DATA, "ptr")

    def make_room(self, position: Term, row: Term) -> None:
        def held(value: Term) -> list[Term]:
            self.store(value, self.at(self.made, position))
            return [self.get(value, objects.DATA, "ptr")]

        def new() -> list[Term]:
            dtype = self.owned(self.field(row, "dtype", "ptr"))
            shape = self.field(row, "rank", "i32"), self.at(row, len(Row._fields))
            rest = _NULL, _NULL, literal(0, "i32"), _NULL
            kind = self.field(row, "type", "ptr")
            self.fail_if_null(
                made := self.api("ptr", "PyArray_NewFromDescr", kind, dtype, *shape, *rest)
            )
            return held(made)

        def argument() -> list[Term]:
            return held(self.owned(self.get(self.arguments, self.field(row, "detail"), "ptr")))

        cases = {Kind.ARRAY: new, Kind.ARGUMENT: argument}
        address = self.by_kind(row, cases, lambda: [self.place_of(row)])
        self.store(address, self.at(self.addresses, self.binary("add", self.inputs, position)))

    def run(self) -> Term:
        """Gives the kernel's status."""
        demand, flag = self.header("demand", "ptr"), Header._fields.index("must_prepare")

        def prepare() -> None:
            done = self.api("ptr", "PyObject_CallNoArgs", self.header("prepare", "ptr"))
            self.fail_if_null(done)
            self.api("void", "Py_DecRef", done)

        def loops() -> Term:
            def read() -> list[Term]:
                return [self.let("i64", f"load atomic i64, {demand} monotonic, align 8")]

            return self.choose(self.differ(demand, _NULL), read, lambda: [word(0)])[0]

        self.when(self.differ(self.header("must_prepare"), 0), prepare)
        self.store(word(0), self.scratch)
        kernel, before = self.header("kernel", "ptr"), loops()
        thread = self.api("ptr", "PyEval_SaveThread")
        status = self.let("i32", f"call i32 {kernel.name}({self.addresses})")
        self.api("void", "PyEval_RestoreThread", thread)
        self.store(self.binary("sub", loops(), before), self.at(self.table, flag))
        return self.cast("sext", status, "i64")

    def failure(self, status: Term) -> Term:
        self.module.add('@format = private constant [4 x i8] c"Ly#\\00"')
        name = objects.CALL_FUNCTION
        objects.define_function(name)
        self.module.add(f"declare ptr @{name}(ptr, ptr, ...)")
        callee, size = self.header("on_failure", "ptr"), self.header("scratch")
        arguments = f"{callee}, ptr @format, {status}, {self.scratch}, {size}"
        call = f"call ptr (ptr, ptr, ...) @{name}({arguments})"
        return self.giving_up(self.let("ptr", call))

    def box(self, position: Term, row: Term) -> None:
        place, made = self.place_of(row), self.at(self.made, position)

        def integer() -> list[Term]:
            spare = self.field(row, "detail")
            number = self.binary("ashr", self.binary("shl", self.get(place, 0), spare), spare)
            return [self.api("ptr", "PyLong_FromLongLong", number)]

        def part(position: int) -> Term:
            return self.get(place, position, "double")

        def flag() -> Term:
            return self.cast("zext", self.load("i8", place), "i64")

        dtype = self.field(row, "dtype", "ptr")
        cases: _Cases = {
            Kind.SCALAR: lambda: [self.api("ptr", "PyArray_Scalar", place, dtype, _NULL)],
            Kind.FLOAT: lambda: [self.api("ptr", "PyFloat_FromDouble", part(0))],
            Kind.INT: integer,
            Kind.BOOL: lambda: [self.api("ptr", "PyBool_FromLong", flag())],
            Kind.COMPLEX: lambda: [self.api("ptr", "PyComplex_FromDoubles", part(0), part(1))],
        }
        self.fail_if_null(value := self.by_kind(row, cases, lambda: [self.load("ptr", made)]))
        self.store(value, made)

    def write(self) -> None:
        self.refuse_if(self.differ(self.count, self.header("arguments")))
        rows = self.each_row(self.at(self.table, len(Header._fields)), self.inputs, self.take)
        self.each(self.outputs, lambda i: self.store(_NULL, self.at(self.made, i)))
        self.each_row(rows, self.outputs, self.make_room)
        status, count = self.run(), self.header("results")
        is_interrupted = self.binary("icmp eq", status, INTERRUPTED)  # The handler has raised.
        self.leave_if(is_interrupted, lambda: self.giving_up(_NULL))
        has_failed = self.differ(self.binary("or", status, self.get(self.scratch, 0)), 0)
        self.leave_if(has_failed, lambda: self.failure(status))
        self.each_row(rows, count, self.box)
        self.fail_if_null(results := self.api("ptr", "PyTuple_New", count))
        self.each(
            count,
            lambda i: self.api("i32", "PyTuple_SetItem", results, i, self.get(self.made, i, "ptr")),
        )
        self.do(f"ret {results}")
        self.define(f"ptr @kernel_call({self.own}, {self.arguments}, {self.count})")


@functools.cache
def _maker() -> Callable[[object], Callable[..., Any]]:
    _Entry(module := Module()).write()
    # Optimising it would add much more to a first call than it takes from a million others.
    return objects.builtins_of(machine.Library(str(module), level=0), "kernel_call")


def function_for(words: Sequence[int], kept: object) -> Callable[..., Any]:
    """`words` is a table. `kept` must hold all that it has the id or the address of."""
    return _maker()((bytearray(array.array("q", words)), kept))
