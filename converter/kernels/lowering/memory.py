"""Which buffers a block may overwrite, and which arrays are still to be read from them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from converter.kernels.analysis.schedule import has_checks
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Block, Branch, Loop, Node, Operation, Value
from converter.kernels.lowering import loops
from converter.kernels.lowering.arrays import Array, Stored
from converter.sizes import dims

_IN_PLACE = frozenset({"write", "reshape", "trim"})
#: Arrays of fewer items are copied, and so are those in a cycle of more buffers.
_FEWEST_ROTATED, _LONGEST_CYCLE = 64, 4


def earlier_version(node: Node, slot: int) -> Value | None:
    """The array that this output is an update of."""
    if isinstance(node, Loop):
        return node.initial[slot]
    if isinstance(node, Branch):
        firsts = [first_version(side, side.results[slot]) for side in node.blocks]
        outer = [value for value in firsts if value.depth < node.blocks[0].depth]
        return next((value for value in outer if not value.made_by("broadcast")), None)
    assert isinstance(node, Operation)
    is_update = node.name in _IN_PLACE or node.name.startswith("scatter")
    return node.inputs[0] if is_update else None


def versions(block: Block, value: Value) -> list[Value]:
    """An array, and those in the block that it is an update of, newest first."""
    found = [value]
    for node in reversed(block.nodes):
        if found[-1] in node.outputs:
            earlier = earlier_version(node, node.outputs.index(found[-1]))
            if earlier is None:
                break
            found.append(earlier)
    return found


def first_version(block: Block, value: Value) -> Value:
    return versions(block, value)[-1]


def allocated(build: Builder, like: Value | Array) -> Stored:
    return Stored(build, build.allocate(like.shape or (1,), like.dtype), like.shape)


class Memory:
    def __init__(
        self,
        build: Builder,
        block: Block,
        arrays: Mapping[Value, Array],
        homes: dict[int, Value],
        is_final: bool,
    ) -> None:
        """`homes` has the buffer in which each of the block's results must end.

        Unless it `is_final`, it will be transposed, so each buffer holds the versions of one array.
        """
        self._build, self.is_final = build, is_final
        self.arrays = dict(arrays)
        self._homes = set(homes.values())
        may_fail = any(x.is_callers for x in self._homes) and has_checks(block)
        #: Those that no other can stand for.
        self._fixed = {x for x in self._homes if x.strides or x.is_callers and may_fail}
        self._own: list[Value] = []
        #: Those of its own that a loop carries on to its next iteration.
        self._lent: set[Value] = set()
        self._bound_for = {
            version: home
            for slot, home in homes.items()
            for version in versions(block, block.results[slot])
        }
        self._last_use: dict[Value, Node | None] = {
            value: node for node in block.nodes for value in node.uses() if value.size > 1
        }
        self._last_use.update(dict.fromkeys(v for v in block.results if v.size > 1))
        #: The arrays that the current node or a later one uses.
        self._live = {value: None for value in self._last_use if value in arrays}
        #: The buffers that the current node has taken.
        self._taken: set[Value] = set()

    def finish(self, node: Node, outputs: Sequence[Array]) -> None:
        for value in self.ending_at(node):
            del self._live[value]
        self.arrays.update(zip(node.outputs, outputs, strict=True))
        self._live.update(dict.fromkeys(v for v in node.outputs if v in self._last_use))
        self._taken.clear()

    def ending_at(self, node: Node) -> set[Value]:
        return {value for value in self._live if self._last_use[value] is node}

    def _readers(self, buffer: Value, ignored: Collection[Value] = ()) -> list[Value]:
        live = (value for value in self._live if value not in ignored)
        return [value for value in live if buffer in self.arrays[value].buffers]

    def is_own(self, buffer: Value) -> bool:
        return buffer in self._own

    def room_for(self, array: Array, value: Value | None, done: Collection[Value] = ()) -> Stored:
        """A buffer to fill with `array`. Those who are `done` need theirs only for that."""
        build, home = self._build, self._bound_for.get(value) if value else None
        fitting = [
            buffer
            for buffer in [*([home] if home else []), *(self._own[::-1] if self.is_final else [])]
            if (buffer.size, buffer.dtype) == (array.size, array.dtype)
            and buffer not in self._taken
            and not self._readers(buffer, done if buffer in array.buffers else ())
        ]
        for buffer in fitting:
            target = Stored(build, buffer, array.shape)
            if not _whole(build, target, array).reads_what_it_writes():
                break
        else:
            target = allocated(build, array)
            self._own.append(target.buffer)
        self._taken.add(target.buffer)
        return target

    def empty(self, like: Value, is_dense: bool = False) -> Stored:
        has_gaps = like in self._bound_for and self._bound_for[like].strides
        return self.room_for(Array(like.shape, like.dtype), None if is_dense and has_gaps else like)

    def _copied(self, array: Array, value: Value | None, done: Collection[Value] = ()) -> Stored:
        loops.fill(self._build, target := self.room_for(array, value, done), array)
        return target

    def stored(self, array: Array) -> Stored:
        is_dense = isinstance(array, Stored) and not array.buffer.strides
        return array if isinstance(array, Stored) and is_dense else self._copied(array, None)

    def kept(self, array: Array, value: Value | None, done: Collection[Value] = ()) -> Array:
        """The same items, from a buffer of their own."""
        return loops.keep(self._build, self.room_for(array, value, done), array)

    def taken_over(self, value: Value, output: Value, done: Collection[Value]) -> Stored | None:
        """The array's own buffer, made free to overwrite, if it can be."""
        array = self.arrays[value]
        if not isinstance(array, Stored) or array.buffer in self._taken:
            return None
        if array.buffer not in self._homes and not self.is_own(array.buffer):
            return None
        readers = self._readers(array.buffer, done)
        # The caller's array is updated where it lies, and whoever needs its past gets the copy.
        is_shared = any(isinstance(self.arrays[reader], Stored) for reader in readers)
        if is_shared and not (
            array.buffer.is_callers and self._bound_for.get(output) is array.buffer
        ):
            return None
        self._taken.add(array.buffer)
        for reader in readers:
            self.arrays[reader] = self.kept(self.arrays[reader], reader)
        return Stored(self._build, array.buffer, array.shape)  # Its padding may now be written.

    def writable(self, value: Value, output: Value, done: Collection[Value]) -> Stored:
        """The array in a buffer that may be overwritten, to become `output`."""
        own = self.taken_over(value, output, done)
        return own or self._copied(self.arrays[value], output, {value} & set(done))

    def write(self, target: Stored, starts: Sequence[Value], update: Array) -> None:
        window = loops.Window(self._build, target, starts, update)
        if window.reads_what_it_writes():
            window.write_through(self.room_for(Array(update.shape, update.dtype), None).buffer)
        else:
            window.write()

    def send_home(
        self, results: dict[Value, Array], rotates: bool = False, kept: Collection[Value] = ()
    ) -> dict[Value, Value]:
        """Put each array into its buffer, as if all at once.

        If it `rotates`, large arrays stay where they are: it gives their buffers, by home.
        """
        build = self._build
        pending = {home: x for home, x in results.items() if getattr(x, "buffer", None) is not home}
        self._taken.update(kept, *(array.buffers for array in results.values()))
        self._live.clear()
        moves: dict[Value, Value] = {}
        while pending:
            if rotates and (cycle := self._cycle(pending)):
                moves |= cycle
                pending = {home: x for home, x in pending.items() if home not in cycle}
                continue
            for home, array in pending.items():
                if not any(home in x.buffers for other, x in pending.items() if other is not home):
                    window = _whole(build, Stored(build, home, array.shape), array)
                    if not window.reads_what_it_writes():
                        window.write()
                        del pending[home]
                        break
            else:
                lazy = [home for home, x in pending.items() if not x.buffers.isdisjoint(pending)]
                home = min(lazy, key=lambda home: isinstance(pending[home], Stored))
                pending[home] = self._copied(pending[home], None)
        return moves

    def _cycle(self, pending: dict[Value, Array]) -> dict[Value, Value]:
        """Homes that can each take the next one's buffer. The last takes a spare or the first's."""
        for first in pending:
            chain, home = dict[Value, Value](), first
            while (
                home in pending and home not in chain and dims.usual(home.size) >= _FEWEST_ROTATED
            ):
                array = pending[home]
                if (
                    not isinstance(array, Stored)
                    or home in self._fixed
                    or array.buffer in self._fixed
                ):
                    break
                chain[home], home = array.buffer, array.buffer
            is_closed = home is first or self.is_own(home) and home not in self._lent
            is_wanted = any(
                isinstance(x, Stored) and x.buffer is first and other not in chain
                for other, x in pending.items()
            )
            if chain and is_closed and not is_wanted and len(chain) < _LONGEST_CYCLE:
                self._lent.add(home)
                return chain
        return {}


def _whole(build: Builder, target: Stored, array: Array) -> loops.Window:
    return loops.Window(build, target, [build.index(0)] * len(array.shape), array)
