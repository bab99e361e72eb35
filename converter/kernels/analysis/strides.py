"""How each value of a loop's body differs between consecutive iterations."""

from __future__ import annotations

from converter.kernels.ir.graph import Block, Branch, Loop, Operation, Value, squeezed


class Strides:
    """A value is the same in each lane (0), moves by a constant, or varies (None)."""

    def __init__(self, loop: Loop) -> None:
        assert loop.counter is not None
        self._known: dict[Value, int | None] = {loop.counter: 1, **dict.fromkeys(loop.state)}
        self._depth = loop.body.depth
        self._block(loop.body)

    def of(self, value: Value) -> int | None:
        return self._known.get(value, 0)

    def is_private(self, buffer: Value) -> bool:
        """Whether each lane has a buffer of its own. Their items are interleaved."""
        return buffer.depth >= self._depth

    def of_place(self, access: Operation) -> int | None:
        """In items of the buffer."""
        total, buffer = 0, access.inputs[0]
        if buffer.strides:  # Only a step along the last axis may be known.
            *others, last = [self.of(at) for at in access.starts]
            is_known = type(buffer.strides[-1]) is int and access.params["shape"] == squeezed(
                buffer.shape
            )
            return last if all(x == 0 for x in others) and (is_known or last == 0) else None
        for at, size in zip(access.starts, access.params["shape"], strict=True):
            if (stride := self.of(at)) is None:
                return None
            total = total * size + stride
        return total

    def diverges(self, node: Loop | Branch) -> bool:
        """Whether the lanes may take different paths through it."""
        tests = node.inputs if isinstance(node, Branch) else [*node.inputs[:2], node.goes_on]
        return any(self.of(test) != 0 for test in tests)

    def _block(self, block: Block) -> None:
        for node in block.nodes:
            if isinstance(node, Operation):
                self._known.update(dict.fromkeys(node.outputs, self._operation(node)))
            elif isinstance(node, Loop):
                self._loop(node)
            elif isinstance(node, Branch):
                for side in node.blocks:
                    self._block(side)
                for slot, output in enumerate(node.outputs):
                    if self.diverges(node) or any(
                        self.of(s.results[slot]) != 0 for s in node.blocks
                    ):
                        self._known[output] = None

    def _loop(self, loop: Loop) -> None:
        varying = {slot for slot, value in enumerate(loop.initial) if self.of(value) != 0}
        while True:
            for slot in varying:
                self._known[loop.state[slot]] = self._known[loop.outputs[slot]] = None
            self._block(loop.body)
            pairs = enumerate(loop.following)
            found = {slot for slot, value in pairs if self.of(value) != 0 or self.diverges(loop)}
            if found <= varying:
                return
            varying |= found

    def _operation(self, node: Operation) -> int | None:
        strides = [self.of(value) for value in node.inputs]
        if node.name == "load" and self.is_private(node.inputs[0]):
            return None
        if all(stride == 0 for stride in strides):
            return 0
        first, last = strides[0], strides[-1]
        if first is None or last is None or not (node.outputs and node.output.is_index):
            return None
        x, y = node.inputs[0], node.inputs[-1]
        match node.name:
            case "add":
                return first + last
            case "sub":
                return first - last
            case "neg":
                return -first
            case "mul" if y.constant is not None:
                return first * y.low
            case "mul" if x.constant is not None:
                return last * x.low
            case "convert" if node.output.form == x.form:
                return first
        return None
