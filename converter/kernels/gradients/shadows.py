"""For each buffer of tangents, one of adjoints. A load becomes an addition, and a store a load."""

from __future__ import annotations

from collections.abc import Sequence

from converter.kernels.analysis.reductions import reduction_of
from converter.kernels.gradients import adjoints, products
from converter.kernels.gradients.adjoints import Adjoint
from converter.kernels.gradients.linearity import Linear
from converter.kernels.gradients.order import Order
from converter.kernels.gradients.tapes import Get
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Block, Node, Operation, Value
from converter.kernels.lowering import items, loops
from converter.kernels.lowering.arrays import Index, Stored
from converter.kernels.passes.dead_work import visits_each_item


class Shadows:
    def __init__(
        self,
        build: Builder,
        linear: Linear,
        block: Block,
        tangents: Sequence[Value],
        weights: Sequence[Value],
    ) -> None:
        """`weights` are the adjoints of the block's results."""
        self._build, self._linear, self._order = build, linear, Order(block)
        self._given, self._weights = set(tangents), dict(zip(block.results, weights, strict=True))
        self._shadows: dict[Value, Value] = {}
        #: The loads and the stores of `a[i] += x`, which leave the item's adjoint as it is.
        self._passing: set[Node] = set()
        #: Loads whose shadow has not been filled, since they reach each item first.
        self._first: set[Node] = set()
        self._find_additions(block)

    def _find_additions(self, block: Block) -> None:
        for node in filter(self._linear.nodes.__contains__, block.nodes):
            for inner in node.blocks:
                self._find_additions(inner)
            if isinstance(node, Operation) and node.name == "store":
                for load in self._order.loads_replaced_by(node):
                    if reduction_of(block, load.output, node.inputs[1], node) == "add":
                        self._passing |= {load, node}
                        break

    def _is_cleared(self, write: Operation) -> bool:
        """Whether it may hide an earlier tangent."""
        buffer, order = write.inputs[0], self._order
        return write not in self._passing and any(
            order.may_follow(earlier, write, buffer.depth)
            for earlier in order.writes[buffer]
            if not self._linear.values.isdisjoint(earlier.inputs[1:])
        )

    def of(self, buffer: Value, user: Node | None = None) -> Value:
        """It is made for the buffer's last `user`."""
        if buffer in self._shadows:
            return self._shadows[buffer]
        build, order, weights = self._build, self._order, self._weights.get(buffer)
        reads, writes = order.reads[buffer], order.writes[buffer]
        if weights and set(reads) <= self._passing and not any(map(self._is_cleared, writes)):
            return self._shadows.setdefault(buffer, weights)
        shadow = self._shadows[buffer] = build.allocate(buffer.shape, buffer.dtype)
        own = [x for x in (*reads, *writes) if user and order.is_in(x, user)]
        if not weights and len(own) == 1 and own[0].name == "load" and self._covers(own[0], user):
            self._first.add(own[0])
        else:
            self._fill(buffer, shadow, weights)
        return shadow

    def _covers(self, load: Operation, user: Node | None) -> bool:
        around = [*self._order.around[load], load]
        return user is not None and visits_each_item(load, around[around.index(user) : -1])

    def _fill(self, buffer: Value, shadow: Value, weights: Value | None) -> None:
        build, shape, parts = self._build, (buffer.size,), items.real_parts(buffer.dtype)
        zeros = [build.constant(0.0 if buffer in self._given else -0.0, x) for x in parts]

        def fill(at: Index) -> None:
            reals = zeros
            if weights:
                given = items.parts([Stored(build, weights, shape).item(at)])
                reals = [adjoints.as_item(build, adjoints.of_weight(build, x)) for x in given]
            Stored(build, shadow, shape).set(at, *items.joined(build, reals, [buffer.dtype]))

        origin, build.origin = build.origin, None
        loops.each(build, shape, fill)
        build.origin = origin

    def add(self, load: Operation, adjoint: Adjoint | None, get: Get) -> None:
        build, buffer, dtype = self._build, load.inputs[0], load.output.dtype
        if load in self._passing or adjoint is None and load not in self._first:
            return
        adjoint = adjoint or adjoints.nothing(build, dtype)
        place = [*map(get, load.starts)], load.params["shape"]
        if buffer not in self._given:
            item = adjoints.as_item(build, adjoint)
        elif load in self._first:
            item = build.apply("add", adjoints.number(build, adjoint), build.constant(0, dtype))
        else:
            item = adjoints.number(build, adjoint)
        (build.store if load in self._first else build.add_to)(self.of(buffer), item, *place)

    def take(self, store: Operation, get: Get) -> Adjoint:
        build, (buffer, item) = self._build, store.inputs[:2]
        shadow, place = self.of(buffer), ([*map(get, store.starts)], store.params["shape"])
        found = build.load(shadow, *place, item.dtype)
        if shadow is self._weights.get(buffer):
            return adjoints.of_weight(build, found)
        if self._is_cleared(store):
            build.store(shadow, adjoints.nothing(build, item.dtype).value, *place)
        return adjoints.of_item(build, found)

    def multiply(self, product: Operation, get: Get) -> None:
        build, linear = self._build, self._linear.values
        matrices = products.matrices_of(product, get(product.inputs[-1]))
        weights, left, right = (
            x._replace(buffer=self.of(x.buffer) if x.buffer in linear else get(x.buffer))
            for x in matrices
        )
        if product.inputs[1] in linear:
            products.add_product(build, left, weights, right.transposed(), 1)
        elif product.inputs[2] in linear:
            products.add_product(build, right, left.transposed(), weights, 0)
        for buffer, shadow in zip(product.inputs[1:3], (left, right), strict=True):
            if buffer in linear and buffer not in self._given:
                products.forget(build, shadow, only_zeros=True)
        if self._is_cleared(product):
            products.forget(build, weights, only_zeros=False)
