"""A kernel's functions: its memory, its ways out, and the loops that it shares among threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from converter.kernels.analysis.schedule import Way, has_checks, may_not_end
from converter.kernels.analysis.undoing import Rows
from converter.kernels.ir.graph import Block, Check, Loop, Node, Operation, Value
from converter.kernels.llvm import groups, hosts
from converter.kernels.llvm.scalars import ScalarWriter, Target, held_type
from converter.kernels.llvm.text import FALSE, TRUE, Code, Term, literal, word

#: What a kernel returns. To the last it adds the number of the call of Python that has raised.
DONE, FAILED, OUT_OF_MEMORY, INTERRUPTED, RAISED = range(5)
#: `i1 ()` may run Python's signal handlers, and says whether one has raised.
IS_INTERRUPTED = "converter_is_interrupted"
#: `ptr (i64 size)` and `void (ptr, i64 size)`, in place of `malloc` and `free`.
TAKE, GIVE_BACK = "converter_take", "converter_give_back"
#: So many iterations pass between two calls of `IS_INTERRUPTED`.
_BETWEEN_POLLS = 1 << 18
#: `void (ptr task, ptr context, i64 chunks)` calls `task(context, chunk)` for each chunk. While its
#: caller waits for the other threads, it calls `task(context, WAITING)` now and then.
SHARE_OUT = "converter_share_out"
#: The number of chunks depends on the size alone, so a sum does not depend on the threads.
_MOST_CHUNKS = 256
WAITING = -1
#: Bytes: the largest buffer on the stack, and the most that all take.
_SMALL, _STACK = 2048, 32768
#: The iterations of a loop this short are not counted towards a poll.
_SHORT = 64
#: Later than any chunk, and more bytes than any machine has.
_NO_CHUNK = _TOO_LARGE = 2**62


def _status(number: int) -> Term:
    return literal(number, "i32")


class _Function(ScalarWriter):
    """It takes buffers that do not overlap, and scalars, and returns a status."""

    def __init__(self, target: Target, parameters: Sequence[Value]) -> None:
        super().__init__(target)
        self._parameters = [Term(held_type(x), f"%p{at}") for at, x in enumerate(parameters)]
        self.terms.update(zip(parameters, self._parameters, strict=True))
        #: The address and the size of each buffer that is in use.
        self._allocated: dict[Value, tuple[Term, Term]] = {}
        #: By the buffers in use: the block that frees them, and returns the stored status.
        self._exits: dict[tuple[tuple[Term, Term], ...], str] = {}
        self._stack, self._status = 0, self.code.stack("i32", 4)
        self._until_poll = self.code.stack("i64", 8)
        self.code.store(word(_BETWEEN_POLLS), self._until_poll)

    def define(self, *more: Term) -> str:
        self.leave(_status(DONE))
        buffers = [f"ptr noalias {x.name}" if x.type == "ptr" else str(x) for x in self._parameters]
        name, rest = self.target.module.fresh("part"), [*self.sizes.values(), *more]
        self.code.define(f"internal i32 @{name}({', '.join([*buffers, *map(str, rest)])}) noinline")
        return name

    def leave(self, status: Term) -> None:
        """Exits share the code that frees their buffers, or it would grow as their square."""
        code, held = self.code, tuple(self._allocated.values())
        if held:
            code.store(status, self._status)
            for count in range(len(held), 0, -1):
                if label := self._exits.get(held[:count]):
                    code.jump(label)
                    return
                code.jump(label := self._exits.setdefault(held[:count], code.new_label()))
                code.begin(label)
                code.external("void", GIVE_BACK, *held[count - 1])
            status = code.load("i32", self._status)
        code.do(f"ret {status}")

    def leave_if(self, test: Term, action: Callable[[], Term]) -> None:
        """`action` gives the status."""

        def leave() -> None:
            self.leave(action())
            self.code.begin(self.code.new_label())

        self.code.when(test, leave, is_rare=True)

    def before_iteration(self, loop: Loop) -> None:
        if may_not_end(loop):
            self._count(word(1))

    def after_loop(self, loop: Loop, count: Term) -> None:
        """One that only goes through an array soon ends, and is not slowed by counting."""
        if not may_not_end(loop) and loop.trips.high > _SHORT:
            self._count(count)

    def _count(self, iterations: Term) -> None:
        if self.target.is_direct:
            code = self.code
            left = code.binary("sub", code.load("i64", self._until_poll), iterations)
            code.store(left, self._until_poll)
            code.when(code.binary("icmp slt", left, 0), self.poll, is_rare=True)

    def poll(self) -> None:
        self.code.store(word(_BETWEEN_POLLS), self._until_poll)
        self.leave_if(self.code.external("i1", IS_INTERRUPTED), lambda: _status(INTERRUPTED))

    def run(self, block: Block) -> None:
        last_use = {value: node for node in block.nodes for value in node.uses() if value.shape}
        for node in block.nodes:
            self.allocate([node])
            self.node(node)
            for buffer in [x for x in self._allocated if last_use.get(x, node) is node]:
                self.release(buffer)

    def reserve(self, owner: Value, size: Term) -> Term:
        self.target.module.add(f"declare noalias align 64 ptr @{TAKE}(i64)")
        memory = self.code.call("ptr", TAKE, size)
        is_null = self.code.binary("icmp eq", memory, Term("ptr", "null"))
        self.leave_if(is_null, lambda: _status(OUT_OF_MEMORY))
        self._allocated[owner] = memory, size
        return memory

    def release(self, owner: Value) -> None:
        self.code.external("void", GIVE_BACK, *self._allocated.pop(owner))

    def allocate(self, nodes: Sequence[Node]) -> None:
        """Once for all the iterations of the loops in these nodes."""
        code = self.code
        for buffer, copies in self._buffers_in(nodes, 1):
            size = max(buffer.bytes * copies, 1)
            if type(size) is int and size <= _SMALL and self._stack + size <= _STACK:
                self.terms[buffer], self._stack = code.stack(f"[{size} x i8]"), self._stack + size
                continue
            self.terms[buffer] = self.reserve(buffer, self.size(min(size, _TOO_LARGE)))

    def _buffers_in(self, nodes: Sequence[Node], copies: int) -> Iterator[tuple[Value, int]]:
        for node in nodes:
            way = self.target.ways.get(node) if isinstance(node, Loop) else None
            if isinstance(node, Operation) and node.name == "allocate":
                if node.output not in self.terms:
                    yield node.output, copies
            elif not (way and self.shares_out(way)):
                for block in node.blocks:
                    yield from self._buffers_in(block.nodes, copies * (way.lanes if way else 1))

    def shares_out(self, way: Way) -> bool:
        return bool(way.grain)

    def check(self, check: Check) -> None:
        def report() -> Term:
            if check.places:
                self.report(check)
            return _status(FAILED if check.places else OUT_OF_MEMORY)

        self.leave_if(self.get(check.inputs[0]), report)

    def report(self, check: Check) -> None:
        self.block(check.blocks[0])

    def call_host(self, node: Operation) -> None:
        if loop := node.params.get("loop"):
            count, steps = self.size(node.inputs[0].size), [x.dtype.itemsize for x in node.inputs]
            return hosts.call_loop(self.code, loop[0], loop[1], self.all(node.inputs), count, steps)
        sizes = [self.size(size) for shape in node.params["shapes"] for size in shape]
        status = hosts.call(self.code, node.params["host"], self.all(node.inputs), sizes)
        self.leave_if(self.code.binary("icmp ne", status, DONE), lambda: status)

    def loop(self, loop: Loop) -> list[Term]:
        way = self.target.ways.get(loop)
        if way and self.shares_out(way):
            results = _on_threads(self, loop, way)
        else:
            results = self.span(loop, word(0), self.wide(loop.trips), self.all(loop.initial))
        self.after_loop(loop, self.code.intrinsic("smax", self.wide(loop.trips), word(0)))
        return results

    def span(self, loop: Loop, first: Term, stop: Term, state: Sequence[Term]) -> list[Term]:
        way = self.target.ways.get(loop)
        if way and way.lanes > 1:
            return groups.in_lanes(self, loop, way, first, stop, state)
        return self.one_by_one(loop, first, stop, state)


class _Chunk(_Function):
    """Some consecutive iterations of a loop. Of those that fail, the earliest chunk reports."""

    #: `%failure` points to the number of that chunk, or to a negated status, and then to a lock.
    EXTRA = Term("ptr", "%failure"), Term("i64", "%chunk")

    def __init__(self, target: Target, parameters: Sequence[Value], may_fail: bool) -> None:
        super().__init__(target, parameters)
        self._may_fail = may_fail

    def shares_out(self, way: Way) -> bool:
        return False

    def _is_too_late(self) -> Term:
        earliest = self.code.let("i64", "load atomic i64, ptr %failure monotonic, align 8")
        return self.code.binary("icmp slt", earliest, Term("i64", "%chunk"))

    def give_up_if_too_late(self, is_at_start: bool = False) -> None:
        if self._may_fail or is_at_start:
            self.leave_if(self._is_too_late(), lambda: _status(DONE))

    def before_iteration(self, loop: Loop) -> None:
        if may_not_end(loop):  # Python would never have reached it.
            self.give_up_if_too_late()
        super().before_iteration(loop)

    def poll(self) -> None:
        self.leave_if(self._is_too_late(), lambda: _status(DONE))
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

    def __init__(self, caller: _Function, rows: Rows, trips: Term) -> None:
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


def _on_threads(caller: _Function, loop: Loop, way: Way) -> list[Term]:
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
    status = code.select(code.binary("icmp slt", earliest, 0), status, _status(FAILED))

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


def _portions(caller: _Function, way: Way) -> tuple[Term, Term]:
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
        stop_all(code.select(stops, _status(INTERRUPTED), _status(DONE)))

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


def define_kernel(target: Target, name: str, inputs: Sequence[Value], block: Block) -> None:
    """`i32 name(ptr)` takes the addresses of the inputs, of the sizes, and then of the outputs."""
    positions = {buffer: position for position, buffer in enumerate(inputs)}
    first = len(inputs) + len(target.sizes)
    positions |= {buffer: position for position, buffer in enumerate(block.results, first)}
    body = _Function(target, list(positions))
    body.run(block)
    function, entry, addresses = body.define(), ScalarWriter(target), Term("ptr", "%addresses")
    code = entry.code

    def address(position: int) -> Term:
        return code.load("ptr", code.offset(addresses, "ptr", word(position)))

    pointers = {buffer: address(position) for buffer, position in positions.items()}
    entry.sizes = {
        x: code.load("i64", address(at)) for at, x in enumerate(entry.sizes, len(inputs))
    }
    status = code.call("i32", function, *pointers.values(), *entry.sizes.values())
    checks = [node for node in block.walk() if isinstance(node, Check)]
    shown = {block.results[place] for check in checks for place in check.places}

    def clear() -> None:
        """A program runs on after a failed check, and must not meet stale memory."""
        for output in block.results:
            if output not in shown and output not in inputs:
                size = entry.size(output.bytes)
                code.external(
                    "void", "llvm.memset.p0.i64", pointers[output], literal(0, "i8"), size, FALSE
                )

    if checks and not target.is_direct:
        code.when(code.binary("icmp eq", status, FAILED), clear, is_rare=True)
    code.do(f"ret {status}")
    code.define(f"i32 @{name}({addresses})")
