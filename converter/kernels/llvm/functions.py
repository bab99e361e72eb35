"""A kernel's functions: its memory, its ways out, and the loops that it shares among threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from converter.kernels.analysis.schedule import Way, has_checks, may_not_end
from converter.kernels.ir.graph import Block, Check, Loop, Node, Operation, Value
from converter.kernels.llvm import groups
from converter.kernels.llvm.scalars import ScalarWriter, Target, held_type
from converter.kernels.llvm.text import FALSE, TRUE, Code, Term, literal, word

#: What a kernel returns.
DONE, FAILED, OUT_OF_MEMORY = 0, 1, 2
#: `void (ptr task, ptr context, i64 chunks)` calls `task(context, chunk)` for each chunk.
SHARE_OUT = "converter_share_out"
#: The number of chunks depends on the size alone, so a sum does not depend on the threads.
_MOST_CHUNKS = 256
#: Bytes: the largest buffer on the stack, and the most that all take.
_SMALL, _STACK = 2048, 32768
_ALIGNMENT = 64
_NO_CHUNK = 2**62


def _status(number: int) -> Term:
    return literal(number, "i32")


class _Function(ScalarWriter):
    """It takes buffers that do not overlap, and scalars, and returns a status."""

    def __init__(self, target: Target, parameters: Sequence[Value]) -> None:
        super().__init__(target)
        self._parameters = [Term(held_type(x), f"%p{at}") for at, x in enumerate(parameters)]
        self.terms.update(zip(parameters, self._parameters, strict=True))
        #: What `malloc` gave, for each buffer that is in use.
        self._allocated: dict[Value, Term] = {}
        self._stack = 0

    def define(self, *more: Term) -> str:
        self.leave(_status(DONE))
        buffers = [f"ptr noalias {x.name}" if x.type == "ptr" else str(x) for x in self._parameters]
        name, rest = self.target.module.fresh("part"), [*self.sizes.values(), *more]
        self.code.define(f"internal i32 @{name}({', '.join([*buffers, *map(str, rest)])}) noinline")
        return name

    def leave(self, status: Term) -> None:
        for memory in self._allocated.values():
            self.code.external("void", "free", memory)
        self.code.do(f"ret {status}")

    def leave_if(self, test: Term, action: Callable[[], Term]) -> None:
        """`action` gives the status."""

        def leave() -> None:
            self.leave(action())
            self.code.begin(self.code.new_label())

        self.code.when(test, leave, is_rare=True)

    def run(self, block: Block) -> None:
        last_use = {value: node for node in block.nodes for value in node.uses() if value.shape}
        for node in block.nodes:
            self.allocate([node])
            self.node(node)
            for buffer in [x for x in self._allocated if last_use.get(x, node) is node]:
                self.code.external("void", "free", self._allocated.pop(buffer))

    def allocate(self, nodes: Sequence[Node]) -> None:
        """Once for all the iterations of the loops in these nodes."""
        code = self.code
        for buffer, copies in self._buffers_in(nodes, 1):
            size = max(buffer.size * buffer.dtype.itemsize * copies, 1)
            if type(size) is int and size <= _SMALL and self._stack + size <= _STACK:
                self.terms[buffer], self._stack = code.stack(f"[{size} x i8]"), self._stack + size
                continue
            memory = code.external("ptr", "malloc", self.size(min(size + _ALIGNMENT, _NO_CHUNK)))
            is_null = code.binary("icmp eq", memory, Term("ptr", "null"))
            self.leave_if(is_null, lambda: _status(OUT_OF_MEMORY))
            self._allocated[buffer] = memory
            address = code.binary("sub", word(0), code.cast("ptrtoint", memory, "i64"))
            self.terms[buffer] = code.offset(
                memory, "i8", code.binary("and", address, _ALIGNMENT - 1)
            )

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
            self.report(check)
            return _status(FAILED)

        self.leave_if(self.get(check.inputs[0]), report)

    def report(self, check: Check) -> None:
        self.block(check.blocks[0])

    def loop(self, loop: Loop) -> list[Term]:
        way = self.target.ways.get(loop)
        if way and self.shares_out(way):
            return _on_threads(self, loop, way)
        return self.span(loop, word(0), self.wide(loop.trips), self.all(loop.initial))

    def span(self, loop: Loop, first: Term, stop: Term, state: Sequence[Term]) -> list[Term]:
        way = self.target.ways.get(loop)
        if way and way.lanes > 1:
            return groups.in_lanes(self, loop, way, first, stop, state)
        return self.one_by_one(loop, first, stop, state)


class _Chunk(_Function):
    """Some consecutive iterations of a loop. Of those that fail, the earliest chunk reports."""

    #: `%failure` points to the number of that chunk, and then to a lock.
    EXTRA = Term("ptr", "%failure"), Term("i64", "%chunk")

    def __init__(self, target: Target, parameters: Sequence[Value], may_fail: bool) -> None:
        super().__init__(target, parameters)
        self._may_fail = may_fail

    def shares_out(self, way: Way) -> bool:
        return False

    def _is_too_late(self) -> Term:
        earliest = self.code.let("i64", "load atomic i64, ptr %failure monotonic, align 8")
        return self.code.binary("icmp slt", earliest, Term("i64", "%chunk"))

    def give_up_if_too_late(self) -> None:
        if self._may_fail:
            self.leave_if(self._is_too_late(), lambda: _status(DONE))

    def before_iteration(self, loop: Loop) -> None:
        if may_not_end(loop):  # Python would never have reached it.
            self.give_up_if_too_late()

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
    context = code.stack(f"[{len(fields)} x i64]")
    for position, field in enumerate(fields):
        code.store(field, code.offset(context, "i64", word(position)))
    task = _task(caller.target, loop, way, shared, [field.type for field in fields])
    code.external("void", SHARE_OUT, Term("ptr", f"@{task}"), context, chunks)
    earliest = code.load("i64", failure)
    status = code.select(
        code.binary("icmp slt", earliest, 0), _status(OUT_OF_MEMORY), _status(FAILED)
    )
    caller.leave_if(code.binary("icmp ne", earliest, _NO_CHUNK), lambda: status)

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
    part.give_up_if_too_late()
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
    status = code.call("i32", function, *values, first, stop, results, failure, chunk)
    is_out = code.binary("icmp eq", status, OUT_OF_MEMORY)
    code.when(is_out, lambda: code.do(f"store atomic i64 -1, {failure} monotonic, align 8"))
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
                size = entry.size(output.size * output.dtype.itemsize)
                code.external(
                    "void", "llvm.memset.p0.i64", pointers[output], literal(0, "i8"), size, FALSE
                )

    if checks:
        code.when(code.binary("icmp eq", status, FAILED), clear, is_rare=True)
    code.do(f"ret {status}")
    code.define(f"i32 @{name}({addresses})")
