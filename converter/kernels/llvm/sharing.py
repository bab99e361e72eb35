"""The loops that a kernel shares among threads."""

from __future__ import annotations

from collections.abc import Sequence

from converter.kernels.analysis.schedule import Way, has_checks, may_not_end
from converter.kernels.analysis.undoing import Rows
from converter.kernels.ir.graph import Check, Loop, Value
from converter.kernels.llvm import groups
from converter.kernels.llvm.functions import (
    DONE,
    FAILED,
    INTERRUPTED,
    IS_INTERRUPTED,
    Function,
    status_term,
)
from converter.kernels.llvm.scalars import Target
from converter.kernels.llvm.text import FALSE, TRUE, Code, Term, word

#: `void (ptr task, ptr context, i64 chunks)` calls `task(context, chunk)` for each chunk. While its
#: caller waits for the other threads, it calls `task(context, WAITING)` now and then.
SHARE_OUT = "converter_share_out"
#: The number of chunks depends on the size alone, so a sum does not depend on the threads.
_MOST_CHUNKS = 256
WAITING = -1
#: Later than any chunk.
_NO_CHUNK = 2**62


class Outermost(Function):
    """It runs on the caller's thread."""

    def shares_out(self, way: Way) -> bool:
        return bool(way.grain)

    def iterations(self, loop: Loop) -> list[Term]:
        way = self.target.ways.get(loop)
        return _on_threads(self, loop, way) if way and way.grain else super().iterations(loop)


class _Chunk(Function):
    """Some consecutive iterations of a loop. Of those that fail, the earliest chunk reports."""

    #: `%failure` points to the number of that chunk, or to a negated status, and then to a lock.
    EXTRA = Term("ptr", "%failure"), Term("i64", "%chunk")

    def __init__(self, target: Target, parameters: Sequence[Value], may_fail: bool) -> None:
        super().__init__(target, parameters)
        self._may_fail = may_fail

    def _is_too_late(self) -> Term:
        earliest = self.code.let("i64", "load atomic i64, ptr %failure monotonic, align 8")
        return self.code.binary("icmp slt", earliest, Term("i64", "%chunk"))

    def give_up_if_too_late(self, is_at_start: bool = False) -> None:
        if self._may_fail or is_at_start:
            self.leave_if(self._is_too_late(), lambda: status_term(DONE))

    def before_iteration(self, loop: Loop) -> None:
        if may_not_end(loop):  # Python would never have reached it.
            self.give_up_if_too_late()
        super().before_iteration(loop)

    def poll(self) -> None:
        self.leave_if(self._is_too_late(), lambda: status_term(DONE))
        super().poll()

    def report(self, check: Check) -> None:
        code = self.code
        lock = code.offset(Term("ptr", "%failure"), "i64", word(1))

        def take(*_: object) -> list[Term]:
            return [
                code.binary("icmp ne", code.let("i64", f"atomicrmw xchg {lock}, i64 1 acquire"), 0)
            ]

        def write() -> list[Term]:
            code.let("i64", "atomicrmw min ptr %failure, i64 %chunk monotonic")
            return self.block(check.blocks[0])

        code.repeat(TRUE, [], take)
        code.choose(self._is_too_late(), list, write)
        code.do(f"store atomic i64 0, {lock} release, align 8")


class _Saved:
    """A copy of the rows that so many iterations may write."""

    def __init__(self, caller: Function, rows: Rows, trips: Term) -> None:
        code, self._first = caller.code, word(rows.first.constant)
        for unknown, factor in rows.first.terms:
            assert isinstance(unknown, Value)
            term = code.binary("mul", caller.wide(unknown), factor)
            self._first = code.binary("add", self._first, term)
        self._code, self._buffer = code, caller.get(rows.buffer)
        self._count, self._width = caller.size(rows.count), caller.size(rows.bytes_each)
        self._start, self._end = self._place(word(0)), self._place(trips)
        size = code.binary("sub", self._end, self._start)
        self._memory = caller.reserve(rows.buffer, code.binary("add", size, 1))
        self._copy(self._memory, code.offset(self._buffer, "i8", self._start), size)

    def _place(self, iteration: Term) -> Term:
        code = self._code
        row = code.intrinsic("smax", code.intrinsic("sadd.sat", self._first, iteration), word(0))
        return code.binary("mul", code.intrinsic("smin", row, self._count), self._width)

    def _copy(self, target: Term, source: Term, size: Term) -> None:
        self._code.external("void", "llvm.memcpy.p0.p0.i64", target, source, size, FALSE)

    def put_back_after(self, iterations: Term) -> None:
        code = self._code
        start = code.intrinsic("smin", self._place(iterations), self._end)
        source = code.offset(self._memory, "i8", code.binary("sub", start, self._start))
        self._copy(
            code.offset(self._buffer, "i8", start), source, code.binary("sub", self._end, start)
        )


def _on_threads(caller: Function, loop: Loop, way: Way) -> list[Term]:
    code, found, count = caller.code, way.independence, len(loop.state)
    shared = [value for value in loop.uses() if value.constant is None and value.dim is None]
    trips = code.select(caller.get(loop.starts), caller.wide(loop.trips), word(0))
    trips = code.intrinsic("smax", trips, word(0))
    threshold, grain = _portions(caller, way)
    size = code.binary(
        "add", code.binary("udiv", trips, code.binary("mul", grain, _MOST_CHUNKS)), 1
    )
    is_small = code.binary("icmp slt", trips, threshold)
    size = code.select(is_small, threshold, code.binary("mul", size, grain))
    chunks = code.binary("udiv", code.binary("add", trips, code.binary("sub", size, 1)), size)
    failure, results = code.stack("[2 x i64]"), code.stack(f"[{_MOST_CHUNKS * count} x i64]")
    code.store(word(_NO_CHUNK), failure)
    code.store(word(0), code.offset(failure, "i64", word(1)))
    fields = [trips, size, results, failure, *caller.all(shared), *caller.sizes.values()]
    context = code.row_of(fields)
    task = _task(caller.target, loop, way, shared, [field.type for field in fields])
    saved = [_Saved(caller, rows, code.select(is_small, word(0), trips)) for rows in way.saved]
    code.external("void", SHARE_OUT, Term("ptr", f"@{task}"), context, chunks)
    earliest = code.load("i64", failure)
    status = code.cast("trunc", code.binary("sub", word(0), earliest), "i32")
    status = code.select(code.binary("icmp slt", earliest, 0), status, status_term(FAILED))

    def undo() -> Term:
        done = code.binary(
            "mul", code.binary("add", code.intrinsic("smax", earliest, word(0)), 1), size
        )
        for each in saved:
            each.put_back_after(done)
        return status

    caller.leave_if(code.binary("icmp ne", earliest, _NO_CHUNK), undo)
    for rows in way.saved:
        caller.release(rows.buffer)

    def merge(given: list[Term], _: object) -> list[Term]:
        chunk, *state = given
        places = _places_of(code, results, chunk, count)
        later = [code.load(x.type, place) for x, place in zip(state, places, strict=True)]
        chunk = code.binary("add", chunk, 1)
        state = groups.merged(code, loop, found, state, later)
        return [code.binary("icmp slt", chunk, chunks), chunk, *state]

    starts = code.binary("icmp sgt", chunks, 0) if count else FALSE
    return code.repeat(starts, [word(0), *caller.all(loop.initial)], merge)[1:]


def _portions(caller: Function, way: Way) -> tuple[Term, Term]:
    """The fewest iterations that are shared out, and the fewest in a chunk, at the call's sizes."""
    code, scale = caller.code, caller.code.intrinsic("smax", caller.size(way.scale), word(1))
    threshold, grain = (code.binary("udiv", word(x - 1), scale) for x in (way.threshold, way.grain))
    vectors = code.binary("add", code.binary("udiv", grain, way.lanes), 1)
    threshold = code.intrinsic("smax", code.binary("add", threshold, 1), word(2 * way.lanes))
    return threshold, code.binary("mul", vectors, way.lanes)


def _places_of(code: Code, results: Term, chunk: Term, count: int) -> list[Term]:
    row = code.offset(results, f"[{count} x i64]", chunk)
    return [code.offset(row, "i64", word(slot)) for slot in range(count)]


def _task(target: Target, loop: Loop, way: Way, shared: list[Value], types: list[str]) -> str:
    part = _Chunk(target, shared, has_checks(loop.body))
    first, stop, results = Term("i64", "%first"), Term("i64", "%stop"), Term("ptr", "%results")
    part.give_up_if_too_late(is_at_start=True)
    part.allocate([loop])
    state = groups.state_of_group(loop, way.independence, part.all(loop.initial))
    state = part.span(loop, first, stop, state)
    places = _places_of(part.code, results, _Chunk.EXTRA[1], len(state))
    for value, place in zip(state, places, strict=True):
        part.code.store(value, place)
    function = part.define(first, stop, results, *_Chunk.EXTRA)

    code, context, chunk = Code(target.module), Term("ptr", "%context"), Term("i64", "%chunk")
    trips, size, results, failure, *values = (
        code.load(kind, code.offset(context, "i64", word(at))) for at, kind in enumerate(types)
    )
    first = code.binary("mul", chunk, size)
    stop = code.binary("add", first, code.intrinsic("smin", size, code.binary("sub", trips, first)))

    def work() -> Term:
        return code.call("i32", function, *values, first, stop, results, failure, chunk)

    def poll() -> None:
        stops = code.external("i1", IS_INTERRUPTED)
        stop_all(code.select(stops, status_term(INTERRUPTED), status_term(DONE)))

    def stop_all(status: Term) -> None:
        negated = code.binary("sub", word(0), code.cast("zext", status, "i64"))
        is_fatal = code.binary("icmp sgt", status, FAILED)
        code.when(
            is_fatal, lambda: code.let("i64", f"atomicrmw min {failure}, {negated} monotonic")
        )

    code.when(code.binary("icmp ne", chunk, WAITING), lambda: stop_all(work()))
    if target.is_direct:  # Its chunks may each be too short to poll, or it may have none.
        earliest = code.let("i64", f"load atomic i64, {failure} monotonic, align 8")
        is_due = code.binary("icmp eq", code.binary("and", code.binary("add", chunk, 1), 15), 0)
        code.when(code.binary("and", is_due, code.binary("icmp sge", earliest, 0)), poll)
    code.do("ret void")
    name = target.module.fresh("task")
    code.define(f"internal void @{name}({context}, {chunk})")
    return name
