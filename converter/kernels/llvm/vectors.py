"""Writes a loop's body for several iterations at once. A mask switches lanes off a path."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from converter.kernels.analysis.schedule import Way
from converter.kernels.ir.graph import INT64, Block, Branch, Check, Loop, Operation, Value
from converter.kernels.llvm import arithmetic
from converter.kernels.llvm.scalars import ScalarWriter, held_type, stored_type
from converter.kernels.llvm.text import Code, Term, literal, split_type, suffix, vector_of, word

#: None has every lane on.
Mask = Term | None
#: The widest gap between lanes' items at which it is quicker to load all that lies between.
_WIDEST_INTERLEAVING = 4


def steps(kind: str, stride: int, lanes: int) -> Term:
    items = ", ".join(str(literal(lane * stride, kind)) for lane in range(lanes))
    return Term(vector_of(kind, lanes), f"<{items}>")


def _masked_load(code: Code, kind: str, pointer: Term, mask: Term) -> Term:
    name = f"llvm.masked.load.{suffix(kind)}.p0"
    return code.external(kind, name, pointer, Term("i32", "1"), mask, literal(0, kind))


def put_vector(scalars: ScalarWriter, store: Operation, items: Term, at: Term, mask: Mask) -> None:
    code = scalars.code
    if mask is None:
        return scalars.put(store, items, at)
    if store.params.get("adds"):
        items = code.binary("fadd", _masked_load(code, items.type, at, mask), items)
    name = f"llvm.masked.store.{suffix(items.type)}.p0"
    code.external("void", name, items, at, Term("i32", "1"), mask)


class VectorWriter:
    """A value that does not vary, or that moves by a constant, is held as the first lane's."""

    def __init__(
        self, scalars: ScalarWriter, way: Way, leave_if: Callable[[Term], None], saved: Term
    ) -> None:
        """`saved` points to the cycles that the way's wagers have won."""
        assert way.strides is not None
        self._scalars, self._code, self._terms = scalars, scalars.code, scalars.terms
        self._strides, self._lanes, self._leave_if = way.strides, way.lanes, leave_if
        self._wagers, self._saved = way.wagers, saved
        #: The stores that its caller makes.
        self.left_out: set[Operation] = set()

    def vector(self, value: Value) -> Term:
        term, stride = self._scalars.get(value), self._strides.of(value)
        if stride is None:
            return term
        same = self._code.splat(term, self._lanes)
        return (
            self._code.binary("add", same, steps(term.type, stride, self._lanes))
            if stride
            else same
        )

    def _as(self, values: Sequence[Value], likes: Sequence[Value]) -> list[Term]:
        return [
            self.vector(value) if self._strides.of(like) is None else self._scalars.get(value)
            for value, like in zip(values, likes, strict=True)
        ]

    def _both(self, mask: Mask, test: Term) -> Term:
        return test if mask is None else self._code.select(mask, test, literal(0, test.type))

    def leave_unless(self, test: Value, outcome: bool, mask: Mask) -> None:
        flags = self.vector(test)
        flags = self._code.negated(flags) if outcome else flags
        self._leave_if(self._code.any(self._both(mask, flags)))

    def block(self, block: Block, mask: Mask) -> None:
        """At least one lane is on, so what does not vary is as in a real iteration."""
        for node in block.nodes:
            if isinstance(node, Operation):
                self._operation(node, mask)
            elif isinstance(node, Check):
                self.leave_unless(node.inputs[0], False, mask)
            elif isinstance(node, Branch):
                self._terms.update(zip(node.outputs, self._branch(node, mask), strict=True))
            elif isinstance(node, Loop):
                self._terms.update(zip(node.outputs, self._loop(node, mask), strict=True))

    def _operation(self, node: Operation, mask: Mask) -> None:
        code, strides = self._code, self._strides
        if node.name == "store":
            if node not in self.left_out:
                self._store(node, mask)
        elif strides.of(node.output) is not None:
            self._scalars.operation(node)
        elif node.name == "load":
            items = self._load(node, mask)
            is_flag = node.output.dtype.kind == "b"
            self._terms[node.output] = code.binary("icmp ne", items, 0) if is_flag else items
        else:
            operands = [self.vector(value) for value in node.inputs]
            has_fma = self._scalars.target.has_fma
            self._terms[node.output] = arithmetic.operation(code, node, operands, has_fma)

    # Memory

    def _first_place(self, access: Operation, kind: str) -> tuple[Term, int] | None:
        """The first lane's address, and the items from it to the next lane's."""
        stride, buffer = self._strides.of_place(access), access.inputs[0]
        is_private = self._strides.is_private(buffer)
        if stride is None or is_private and stride:
            return None
        if buffer.strides:
            return self._scalars.pointer(access, access.inputs[0]), stride
        position = self._scalars.flat_position(access, self._scalars.get)
        if is_private:
            position, stride = self._code.binary("mul", position, self._lanes), 1
        return self._code.offset(self._terms[buffer], kind, position), stride

    def _places(self, access: Operation, kind: str, mask: Mask) -> Term:
        """The lanes that are off point to the buffer's first item."""
        code, buffer, lanes = self._code, access.inputs[0], self._lanes
        if buffer.strides:
            positions, kind = self._scalars.distance(access, self.vector), "i8"
        else:
            positions = (
                self._scalars.flat_position(access, self.vector)
                if access.starts
                else steps("i64", 0, lanes)
            )
        if self._strides.is_private(buffer):
            positions = code.binary(
                "add", code.binary("mul", positions, lanes), steps("i64", 1, lanes)
            )
        if mask is not None:
            positions = code.select(mask, positions, literal(0, positions.type))
        return code.offset(self._terms[buffer], kind, positions)

    def _apart(self, first: Term, kind: str, stride: int) -> list[Term]:
        code, step = self._code, self._scalars.size(stride)
        return [code.offset(first, kind, code.binary("mul", step, at)) for at in range(self._lanes)]

    def _backwards(self, vector: Term) -> Term:
        return self._code.shuffled(vector, range(self._lanes)[::-1])

    def _load(self, node: Operation, mask: Mask) -> Term:
        code, lanes, item = self._code, self._lanes, stored_type(node.output)
        kind = vector_of(item, lanes)
        pointer, stride = self._first_place(node, item) or (word(0), 0)
        if abs(stride) == 1:
            if stride < 0:
                pointer = code.offset(pointer, item, word(1 - lanes))
                mask = mask and self._backwards(mask)
            items = _masked_load(code, kind, pointer, mask) if mask else code.load(kind, pointer)
            return items if stride > 0 else self._backwards(items)
        if mask is None and stride in range(2, _WIDEST_INTERLEAVING + 1):
            span = code.load(vector_of(item, (lanes - 1) * stride + 1), pointer)
            return code.shuffled(span, range(0, lanes * stride, stride))
        if mask is None and stride:
            places = self._apart(pointer, item, stride)
        else:
            pointers = self._places(node, item, mask)
            places = [code.lane(pointers, word(lane)) for lane in range(lanes)]
        return code.assembled(kind, (code.load(item, place) for place in places))

    def _store(self, node: Operation, mask: Mask) -> None:
        code, lanes, item = self._code, self._lanes, stored_type(node.inputs[1])
        items = code.cast("zext", self.vector(node.inputs[1]), vector_of(item, lanes))
        put = self._scalars.put
        pointer, stride = self._first_place(node, item) or (word(0), 0)
        if stride == -1:
            pointer, items = code.offset(pointer, item, word(1 - lanes)), self._backwards(items)
            mask = mask and self._backwards(mask)
        if abs(stride) == 1:
            put_vector(self._scalars, node, items, pointer, mask)
        elif mask is None and stride:
            for lane, place in enumerate(self._apart(pointer, item, stride)):
                put(node, code.lane(items, word(lane)), place)
        elif node.params.get("adds"):
            self._add(node, items, mask)
        else:
            places = self._places(node, item, None)
            name = f"llvm.masked.scatter.{suffix(items.type)}.{suffix(places.type)}"
            flags = mask or literal(1, vector_of("i1", lanes))
            code.external("void", name, items, places, Term("i32", "1"), flags)

    def _add(self, node: Operation, items: Term, mask: Mask) -> None:
        """For lanes that may meet at an item."""
        code, scalars, item = self._code, self._scalars, stored_type(node.inputs[1])
        if self._strides.of_place(node) == 0:
            items = code.select(mask, items, literal(-0.0, items.type)) if mask else items
            while split_type(items.type)[1] > 1:
                items = code.binary("fadd", *code.halves(items))
            scalars.put(node, items, scalars.pointer(node, node.inputs[1]))
            return
        places = self._places(node, item, None)
        if mask:
            code.store(literal(0, item), spare := code.stack(item))
            places = code.select(mask, places, code.splat(spare, self._lanes))
        for lane in map(word, range(self._lanes)):
            scalars.put(node, code.lane(items, lane), code.lane(places, lane))

    # Control flow

    def _results(self, block: Block, mask: Mask, likes: Sequence[Value]) -> list[Term]:
        self.block(block, mask)
        return self._as(block.results, likes)

    def _branch(self, branch: Branch, mask: Mask) -> list[Term]:
        code, (test,), outputs = self._code, branch.inputs, branch.outputs
        if not self._strides.diverges(branch):
            sides = (functools.partial(self._results, x, mask, outputs) for x in branch.blocks)
            return code.choose(self._scalars.get(test), next(sides), next(sides))
        flags, found = self.vector(test), []
        idle = [literal(0, vector_of(held_type(output), self._lanes)) for output in outputs]
        for side, taken in zip(branch.blocks, (flags, code.negated(flags)), strict=True):
            own = self._both(mask, taken)
            run = functools.partial(self._results, side, own, outputs)
            found.append(code.choose(code.any(own), run, idle.copy) if side.nodes else run())
        return [code.select(flags, *pair) for pair in zip(*found, strict=True)]

    def _settle(self, on: Term, of_scalar: int, of_vector: int) -> None:
        code = self._code
        busy = code.cast("zext", code.cast("bitcast", on, f"i{self._lanes}"), "i64")
        won = code.binary(
            "sub", code.binary("mul", code.intrinsic("ctpop", busy), of_scalar), of_vector
        )
        code.store(code.binary("add", code.load("i64", self._saved), won), self._saved)

    def _loop(self, loop: Loop, mask: Mask) -> list[Term]:
        code, diverges = self._code, self._strides.diverges(loop)
        get = self.vector if diverges else self._scalars.get
        trips = arithmetic.converted(code, get(loop.trips), loop.trips.dtype, INT64)

        def runs(test: Value, number: Term, on: Mask) -> Term:
            flags = get(test)
            if loop.counter:
                numbers = code.splat(number, self._lanes) if diverges else number
                flags = code.binary("and", flags, code.binary("icmp slt", numbers, trips))
            return self._both(on, flags) if diverges else flags

        def in_any(flags: Term) -> Term:
            return code.any(flags) if split_type(flags.type)[1] > 1 else flags

        def body(given: list[Term], _: object) -> list[Term]:
            number, on, *state = given
            self._scalars.before_iteration(loop)
            self._terms.update(zip(loop.state, state, strict=True))
            if loop.counter:
                self._terms[loop.counter] = code.cast("trunc", number, held_type(loop.counter))
            self.block(loop.body, on if diverges else mask)
            if loop in self._wagers:
                self._settle(on, *self._wagers[loop])
            following = self._as(loop.following, loop.state)
            if diverges:
                following = [code.select(on, *x) for x in zip(following, state, strict=True)]
            number = code.binary("add", number, 1)
            on = runs(loop.goes_on, number, on)
            return [in_any(on), number, on, *following]

        first = runs(loop.starts, word(0), mask)
        initial = self._as(loop.initial, loop.state)
        count, _, *results = code.repeat(in_any(first), [word(0), first, *initial], body)
        self._scalars.after_loop(loop, count)
        return results
