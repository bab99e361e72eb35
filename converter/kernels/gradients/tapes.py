"""The buffers in which the forward sweep leaves values. Each iteration has a row of its own."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence

from converter.kernels.gradients.keeping import Undo
from converter.kernels.gradients.plans import Plan
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Block, DType, Loop, Operation, Shape, Value
from converter.kernels.lowering import loops
from converter.kernels.lowering.arrays import Index, Stored

Get = Callable[[Value], Value]


def new_array(build: Builder, shape: Shape, dtype: DType) -> Stored:
    return Stored(build, build.allocate(shape or (1,), dtype), shape)


def copy_row(build: Builder, source: Stored, at: Index, target: Stored, to: Index) -> None:
    """Each array has one axis more than its index."""
    origin, build.origin = build.origin, None
    size = source.shape[-1:]
    loops.each(build, size, lambda item: target.set([*to, *item], source.item([*at, *item])))
    build.origin = origin


class Tapes:
    def __init__(self, build: Builder, plan: Plan) -> None:
        self._build, self._plan, kept = build, plan, plan.kept
        #: The row of the block that is being written.
        self.row: Index = ()
        self._tapes: dict[Hashable, Stored] = {
            x: new_array(build, plan.rows[kept.homes[x]], x.dtype) for x in kept.taped
        }
        for undo in (x for x in kept.undone if x not in plan.twins):
            rows, node = plan.rows[kept.home_of(undo)], undo.node
            if isinstance(node, Operation) and node.name == "store":
                self._tapes[undo] = new_array(build, rows, node.inputs[1].dtype)
            else:
                self._tapes[undo] = new_array(build, (*rows, undo.size), undo.buffer.dtype)
        self._heights = {loop: new_array(build, (), build.index_dtype) for loop in plan.stacks}
        self.empty_stacks(kept.root)

    @contextlib.contextmanager
    def at(self, row: Index) -> Iterator[None]:
        outer, self.row = self.row, row
        yield
        self.row = outer

    def holds(self, key: Hashable) -> bool:
        return key in self._tapes

    def put(self, key: Hashable, value: Value) -> None:
        self._tapes[key].set(self.row, value)

    def get(self, key: Hashable) -> Value:
        return self._tapes[key].item(self.row)

    def save(self, undo: Undo, get: Get) -> None:
        node, build = undo.node, self._build
        if isinstance(node, Operation) and node.name == "store":
            if undo in self._tapes:
                place = [*map(get, node.starts)], node.params["shape"]
                self.put(undo, build.load(get(undo.buffer), *place, node.inputs[1].dtype))
        else:
            copy_row(build, *self._window(undo, get), self._tapes[undo], self.row)

    def restore(self, undo: Undo, get: Get) -> None:
        node, build = undo.node, self._build
        if isinstance(node, Operation) and node.name == "store":
            old = self.get(self._plan.twins.get(undo, undo))
            build.store(get(undo.buffer), old, [*map(get, node.starts)], node.params["shape"])
        else:
            copy_row(build, self._tapes[undo], self.row, *self._window(undo, get))

    def _window(self, undo: Undo, get: Get) -> tuple[Stored, Index]:
        shape = undo.buffer.size // undo.size, undo.size
        is_product = isinstance(undo.node, Operation)
        number = get(undo.node.inputs[-1]) if is_product else self._build.index(0)
        return Stored(self._build, get(undo.buffer), shape), [number]

    # Stacks

    def stacks_in(self, block: Block) -> Sequence[Loop]:
        return [x for x in block.walk() if isinstance(x, Loop) and x in self._heights]

    def empty_stacks(self, block: Block) -> None:
        for loop in self.stacks_in(block):
            self.set_height(loop, self._build.index(0))

    def height(self, loop: Loop) -> Value:
        return self._heights[loop].item([])

    def set_height(self, loop: Loop, height: Value) -> None:
        self._heights[loop].set([], height)

    def stacked_bytes(self, block: Block) -> Value:
        build, each = self._build, self._plan.bytes_each
        parts = [build.times(self.height(x), each(x.body)) for x in self.stacks_in(block)]
        return functools.reduce(functools.partial(build.apply, "add"), parts, build.index(0))
