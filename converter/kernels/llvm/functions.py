"""A kernel's functions: their memory, their loops and their ways out."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from converter.kernels.analysis.schedule import Way, may_not_end
from converter.kernels.ir.graph import Block, Check, Loop, Node, Operation, Value
from converter.kernels.llvm import groups, hosts
from converter.kernels.llvm.scalars import ScalarWriter, Target, held_type
from converter.kernels.llvm.text import Term, literal, word

#: What a kernel returns. To the last it adds the number of the call of Python that has raised.
DONE, FAILED, OUT_OF_MEMORY, INTERRUPTED, RAISED = range(5)
#: `i1 ()` may run Python's signal handlers, and says whether one has raised.
IS_INTERRUPTED = "converter_is_interrupted"
#: `ptr (i64 size)` and `void (ptr, i64 size)`, in place of `malloc` and `free`.
TAKE, GIVE_BACK = "converter_take", "converter_give_back"
#: So many iterations pass between two calls of `IS_INTERRUPTED`.
_BETWEEN_POLLS = 1 << 18
#: Bytes: the largest buffer on the stack, and the most that all take.
_SMALL, _STACK = 2048, 32768
#: The iterations of a loop this short are not counted towards a poll.
_SHORT = 64
#: More bytes than any machine has.
_TOO_LARGE = 2**62


def status_term(number: int) -> Term:
    return literal(number, "i32")


class Function(ScalarWriter):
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
        self.leave(status_term(DONE))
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
        self.leave_if(self.code.external("i1", IS_INTERRUPTED), lambda: status_term(INTERRUPTED))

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
        self.leave_if(is_null, lambda: status_term(OUT_OF_MEMORY))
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
        """Whether such a loop runs in other functions, which allocate for it."""
        return False

    def check(self, check: Check) -> None:
        def report() -> Term:
            if check.places:
                self.report(check)
            return status_term(FAILED if check.places else OUT_OF_MEMORY)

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
        results = self.iterations(loop)
        self.after_loop(loop, self.code.intrinsic("smax", self.wide(loop.trips), word(0)))
        return results

    def iterations(self, loop: Loop) -> list[Term]:
        return self.span(loop, word(0), self.wide(loop.trips), self.all(loop.initial))

    def span(self, loop: Loop, first: Term, stop: Term, state: Sequence[Term]) -> list[Term]:
        way = self.target.ways.get(loop)
        if way and way.lanes > 1:
            return groups.in_lanes(self, loop, way, first, stop, state)
        return self.one_by_one(loop, first, stop, state)
