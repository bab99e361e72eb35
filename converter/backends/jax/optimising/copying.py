"""Copies blocks through a builder, with some of their values replaced."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

from converter.backends.jax.optimising.builder import Builder
from converter.backends.jax.optimising.graph import Block, Branch, Loop, Node, Operation, Value


class Copier:
    """A value that has no replacement stands for itself."""

    def __init__(self, build: Builder, replaced: Mapping[Value, Value] | None = None) -> None:
        self.build = build
        self.replaced = dict(replaced or {})

    def get(self, value: Value) -> Value:
        return self.replaced.get(value, value)

    def all(self, values: Sequence[Value]) -> list[Value]:
        return [self.get(value) for value in values]

    def block(self, block: Block) -> list[Value]:
        for node in block.nodes:
            self.build.origin = node.origin
            self.replaced.update(zip(node.outputs, self.node(node), strict=True))
        return self.all(block.results)

    def node(self, node: Node) -> list[Value]:
        if isinstance(node, Loop):
            return self.loop(node)
        if isinstance(node, Branch):
            return self.branch(node)
        assert isinstance(node, Operation)
        inputs = self.all(node.inputs)
        if node.name != "opaque":
            return [self.operation(node, inputs)]
        outputs = [self.build.variable(value.shape, value.dtype) for value in node.outputs]
        return self.build.place(dataclasses.replace(node, inputs=inputs, outputs=outputs))

    def operation(self, node: Operation, inputs: list[Value]) -> Value:
        if node.name == "read":
            return self.build.read(inputs[0], inputs[1:], node.sizes)
        if node.name == "write":
            return self.build.write(inputs[0], inputs[1], inputs[2:], node.sizes)
        return self.build.like(node, inputs)

    def iteration(self, loop: Loop, counter: Value | None, state: Sequence[Value]) -> list[Value]:
        if loop.counter and counter:
            self.replaced[loop.counter] = counter
        self.replaced.update(zip(loop.state, state, strict=True))
        return self.block(loop.body)

    def loop(self, loop: Loop) -> list[Value]:
        trips, starts, *initial = self.all(loop.inputs)
        copy = self.build.loop(
            loop.counter and trips, starts, initial, lambda *given: self.iteration(loop, *given)
        )
        return self.build.place(copy)

    def branch(self, branch: Branch) -> list[Value]:
        test = self.get(branch.inputs[0])
        if test.constant is not None:
            return self.block(branch.blocks[0 if test.constant else 1])
        then, otherwise = branch.blocks
        copy = self.build.branch(test, [lambda: self.block(then), lambda: self.block(otherwise)])
        return self.joined(copy)

    def joined(self, branch: Branch) -> list[Value]:
        """Place a branch that has been copied."""
        return self.build.place(branch)
