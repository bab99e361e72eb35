"""Copies blocks through a builder, with some of their values replaced."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Block, Branch, Check, Loop, Node, Operation, Value, prune


class Copier:
    """A value that has no replacement stands for itself."""

    def __init__(self, build: Builder, replaced: Mapping[Value, Value] | None = None) -> None:
        self.build = build
        self.replaced = dict(replaced or {})

    def get(self, value: Value) -> Value:
        return self.build.decided(self.replaced.get(value, value))

    def all(self, values: Sequence[Value]) -> list[Value]:
        return [self.get(value) for value in values]

    def block(self, block: Block) -> list[Value]:
        for node in block.nodes:
            self.build.origin = node.origin
            self.replaced.update(zip(node.outputs, self.node(node), strict=True))
        return self.all(block.results)

    def program(self, block: Block) -> Block:
        """A new graph, without what it no longer needs."""
        self.build.start_again()
        self.build.current.results = self.block(block)
        return prune(self.build.current)

    def node(self, node: Node) -> list[Value]:
        if isinstance(node, Loop):
            return self.loop(node)
        if isinstance(node, Branch):
            return self.branch(node)
        inputs = self.all(node.inputs)
        if isinstance(node, Check):
            self.build.check(inputs[0], node.places, lambda: self.block(node.blocks[0]))
            return []
        assert isinstance(node, Operation)
        if node.name == "store":
            store = self.build.add_to if node.params.get("adds") else self.build.store
            store(inputs[0], inputs[1], inputs[2:], node.params["shape"])
            return []
        if node.name in ("gemm", "host"):
            self.build.effect(node.name, inputs, node.params)
            return []
        if node.name != "opaque":
            return [self.operation(node, inputs)]
        outputs = [self.build.variable(value.shape, value.dtype) for value in node.outputs]
        return self.build.place(dataclasses.replace(node, inputs=inputs, outputs=outputs))

    def operation(self, node: Operation, inputs: list[Value]) -> Value:
        if node.name == "read":
            return self.build.read(inputs[0], inputs[1:], node.sizes)
        if node.name == "write":
            return self.build.write(inputs[0], inputs[1], inputs[2:], node.sizes)
        if node.name == "load":
            return self.build.load(inputs[0], inputs[1:], node.params["shape"], node.output.dtype)
        if node.name == "allocate":
            return self.build.allocate(node.output.shape, node.output.dtype)
        return self.build.like(node, inputs)

    def iteration(self, loop: Loop, counter: Value | None, state: Sequence[Value]) -> list[Value]:
        if loop.counter and counter:
            self.replaced[loop.counter] = counter
        self.replaced.update(zip(loop.state, state, strict=True))
        return self.block(loop.body)

    def loop(self, loop: Loop) -> list[Value]:
        trips, starts, *initial = self.all(loop.inputs)
        if starts.equals(False) or loop.counter and trips.high <= 0:
            return initial
        copy = self.build.loop(
            loop.counter and trips, starts, initial, lambda *given: self.iteration(loop, *given)
        )
        copy.is_rare = loop.is_rare
        return self.build.place(copy)

    def branch(self, branch: Branch) -> list[Value]:
        test = self.get(branch.inputs[0])
        if test.constant is not None:
            return self.block(branch.blocks[0 if test.constant else 1])
        then, otherwise = branch.blocks
        copy = self.build.branch(test, [lambda: self.block(then), lambda: self.block(otherwise)])
        pairs = zip(*(side.results for side in copy.blocks), self.joined(copy), strict=True)
        return [x if x is y and x.depth <= self.build.depth else output for x, y, output in pairs]

    def joined(self, branch: Branch) -> list[Value]:
        """Place a branch that has been copied."""
        return self.build.place(branch)
