"""Writes the nodes of a lowered block, one iteration at a time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from converter.kernels.analysis.schedule import Way
from converter.kernels.ir.graph import (
    INT64,
    Block,
    Branch,
    Check,
    Loop,
    Node,
    Operation,
    Value,
    squeezed,
)
from converter.kernels.llvm import arithmetic, blas
from converter.kernels.llvm.text import Code, Module, Term, literal, split_type, type_of, word
from converter.sizes.dims import Dim
from converter.sizes.polynomials import Atom, Polynomial


@dataclass
class Target:
    """What all the functions of a kernel share."""

    module: Module
    ways: Mapping[Loop, Way]
    has_fma: bool
    #: The sizes and strides of the call. Each function takes them, after its own parameters.
    sizes: Sequence[Atom]
    #: Python calls it, so it lets signal handlers run, and nothing reads its outputs if it fails.
    is_direct: bool


def held_type(value: Value) -> str:
    return "ptr" if value.shape else type_of(value.dtype)


def stored_type(item: Value) -> str:
    return "i8" if item.dtype.kind == "b" else type_of(item.dtype)


class ScalarWriter:
    def __init__(self, target: Target) -> None:
        self.target, self.code = target, Code(target.module)
        self.terms: dict[Value, Term] = {}
        self.sizes = {atom: Term("i64", f"%n{at}") for at, atom in enumerate(target.sizes)}

    def size(self, size: Dim | int) -> Term:
        return self._sum(size.terms) if isinstance(size, Dim) else word(size)

    def _sum(self, polynomial: Polynomial) -> Term:
        code, total = self.code, word(0)
        for atoms, factor in polynomial:
            term = word(factor)
            for atom in atoms:
                own = atom.parts and code.binary("udiv", *map(self._sum, atom.parts))
                term = code.binary("mul", term, own or self.sizes[atom])
            total = code.binary("add", total, term)
        return total

    def get(self, value: Value) -> Term:
        if value.dim is not None:
            return self.size(value.dim)
        if value.constant is None:
            return self.terms[value]
        return literal(value.constant, type_of(value.dtype))

    def all(self, values: Sequence[Value]) -> list[Term]:
        return [self.get(value) for value in values]

    def wide(self, value: Value) -> Term:
        return arithmetic.converted(self.code, self.get(value), value.dtype, INT64)

    def block(self, block: Block) -> list[Term]:
        for node in block.nodes:
            self.node(node)
        return self.all(block.results)

    def node(self, node: Node) -> None:
        if isinstance(node, Operation):
            self.operation(node)
        elif isinstance(node, Check):
            self.check(node)
        elif isinstance(node, Branch):
            then, otherwise = node.blocks
            test = self.get(node.inputs[0])
            outputs = self.code.choose(
                test, lambda: self.block(then), lambda: self.block(otherwise)
            )
            self.terms.update(zip(node.outputs, outputs, strict=True))
        else:
            assert isinstance(node, Loop)
            self.terms.update(zip(node.outputs, self.loop(node), strict=True))

    def check(self, check: Check) -> None:
        raise NotImplementedError

    def call_host(self, node: Operation) -> None:
        raise NotImplementedError

    def loop(self, loop: Loop) -> list[Term]:
        raise NotImplementedError

    def before_iteration(self, loop: Loop) -> None:
        raise NotImplementedError

    def after_loop(self, loop: Loop, count: Term) -> None:
        raise NotImplementedError

    def operation(self, node: Operation) -> None:
        code, name = self.code, node.name
        if name == "load":
            pointer = self.pointer(node, node.output)
            item = code.load(stored_type(node.output), pointer)
            is_flag = node.output.dtype.kind == "b"
            self.terms[node.output] = code.binary("icmp ne", item, 0) if is_flag else item
        elif name == "store":
            item = code.cast("zext", self.get(node.inputs[1]), stored_type(node.inputs[1]))
            self.put(node, item, self.pointer(node, node.inputs[1]))
        elif name == "gemm":
            blas.multiply(code, node, self.all(node.inputs), [*map(self.size, node.sizes)])
        elif name == "host":
            self.call_host(node)
        elif name != "allocate":
            operands = self.all(node.inputs)
            self.terms[node.output] = arithmetic.operation(
                code, node, operands, self.target.has_fma
            )

    def put(self, store: Operation, item: Term, pointer: Term) -> None:
        if store.params.get("adds"):
            item = arithmetic.combined(
                self.code, "add", store.inputs[1].dtype, self.code.load(item.type, pointer), item
            )
        self.code.store(item, pointer)

    def pointer(self, access: Operation, item: Value) -> Term:
        buffer = self.get(access.inputs[0])
        if access.inputs[0].strides:
            return self.code.offset(buffer, "i8", self.distance(access, self.get))
        return self.code.offset(buffer, stored_type(item), self.flat_position(access, self.get))

    def distance(self, access: Operation, get: Callable[[Value], Term]) -> Term:
        """In bytes, in a buffer with gaps."""
        code, buffer, index = self.code, access.inputs[0], [*map(get, access.starts)]
        shape, lanes = squeezed(buffer.shape), split_type(index[0].type)[1]
        steps = [word(x) if isinstance(x, int) else self.sizes[x] for x in buffer.strides]
        if buffer.dtype.kind == "c":
            shape, steps = (*shape, 2), [*steps, word(buffer.dtype.itemsize // 2)]
        if access.params["shape"] != shape:
            position, index = self.flat_position(access, get), []
            for width in [self._in_lanes(self.size(size), lanes) for size in shape[:0:-1]]:
                index.insert(0, code.binary("urem", position, width))
                position = code.binary("udiv", position, width)
            index.insert(0, position)
        pairs = zip(index, steps, strict=True)
        moves = [code.binary("mul", at, self._in_lanes(step, lanes)) for at, step in pairs]
        return functools.reduce(functools.partial(code.binary, "add"), moves)

    def _in_lanes(self, term: Term, lanes: int) -> Term:
        return term if lanes == 1 else self.code.splat(term, lanes)

    def flat_position(self, access: Operation, get: Callable[[Value], Term]) -> Term:
        if not access.starts:
            return word(0)
        code, position = self.code, get(access.starts[0])
        lanes = split_type(position.type)[1]
        for at, size in zip(access.starts[1:], access.params["shape"][1:], strict=True):
            width = self._in_lanes(self.size(size), lanes)
            position = code.binary("add", code.binary("mul", position, width), get(at))
        return position

    def one_by_one(self, loop: Loop, first: Term, stop: Term, state: Sequence[Term]) -> list[Term]:
        code = self.code

        def body(given: list[Term], _: object) -> list[Term]:
            number = given[0]
            self.before_iteration(loop)
            self.terms.update(zip(loop.state, given[1:], strict=True))
            if loop.counter:
                self.terms[loop.counter] = code.cast("trunc", number, held_type(loop.counter))
            goes_on, *following = self.block(loop.body)
            number = code.binary("add nsw", number, 1)
            if loop.counter:
                goes_on = code.binary("and", goes_on, code.binary("icmp slt", number, stop))
            return [goes_on, number, *following]

        starts = self.get(loop.starts)
        if loop.counter:
            starts = code.binary("and", starts, code.binary("icmp slt", first, stop))
        return code.repeat(starts, [first, *state], body)[1:]
