"""All that one call can read: as its type, and as a quick test that another call is alike."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType, ModuleType
from typing import Any

from converter.compiled.call_type import CallType
from converter.compiled.feedback import Feedback, Retrace
from converter.compiled.reader import Args, Kwargs, Reader
from converter.guards.as_python import WIDEST, PythonPrinter
from converter.guards.bundles import Packing
from converter.guards.framework import (
    Framework,
    is_numpy,
    is_numpy_number,
    is_numpy_subclass,
    is_stageable,
)
from converter.guards.paths import Fact, Node, Path, Via
from converter.guards.walk import Walk
from converter.sizes.memory import arrangement_of
from converter.state.markers import ATOMS
from converter.state.places import Global, Owner
from converter.tracing import TensorSpec, TraceType

#: Assuming that a function runs saves a second trace. Past this many, it costs more than that.
_ASSUMED_TO_RUN = 100


class Reach:
    #: What its type leaves out, so that the copies of a function may share traces.
    identities: object = None

    def __init__(
        self,
        function: Callable[..., Any],
        labels: Sequence[str],
        args: Args,
        kwargs: Kwargs,
        framework: Framework,
        feedback: Feedback,
    ) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.framework, self.feedback = framework, feedback
        self._printer = printer = PythonPrinter()
        #: The large arrays outside the arguments that are inputs, and stay in their places.
        self.tables: list[Node] = []
        self.walk = walk = Walk(
            framework, printer, self._is_input, _ASSUMED_TO_RUN, self._packing_of
        )
        graph, constant = walk.graph, printer.source.constant
        printer.require(f"len(args) == {len(args)}")
        printer.require(f"tuple(kwargs) == {constant(tuple(kwargs))}" if kwargs else "not kwargs")
        for position, (label, value) in enumerate(zip(labels, args, strict=True)):
            path = Path(Via.GIVEN, f"args[{position}]")
            graph.add(None, value, path, label, key=position).parameter = label
        for name, value in kwargs.items():
            path = Path(Via.GIVEN, f"kwargs[{constant(name)}]")
            graph.add(None, value, path, name, key=name).parameter = name
        walk.start(function, feedback)
        walk.run()
        self.root, self.nodes, self.seen = graph.root, graph.nodes, graph.seen
        self.inputs = walk.inputs
        self.tables = [node for node in self.tables if node in self.inputs]
        #: The positions of the ints among them whose values the code needs.
        self.counts = [
            at
            for at, node in enumerate(self.inputs)
            if node.label in feedback.static and type(node.value) is int
        ]

    def _is_input(self, node: Node) -> bool:
        value, framework = node.value, self.framework
        if framework.owns(type(value)):
            return framework.compiler.is_input(value)
        if not is_numpy(value):
            return framework.host is not None and self._is_traced_number(node)
        if self._is_table(node):
            self.tables.append(node)
            return True
        if value.dtype.kind not in "biufc" or node.is_fixed or is_numpy_subclass(value):
            return False
        if framework.host is None:
            return node.parameter is not None and framework.compiler.takes_numpy
        is_wanted = node.parameter is not None or node.label in self.feedback.written
        return is_wanted and is_stageable(value)

    def _is_table(self, node: Node) -> bool:
        is_settled = node.label in self.feedback.static or node.label in self.feedback.written
        return bool(self.framework.host and not is_settled and _packings().is_table(node))

    def _packing_of(self, node: Node) -> Packing | None:
        return _packings().packing_of(node, self.feedback) if self.framework.host else None

    def _is_traced_number(self, node: Node) -> bool:
        value = node.value
        is_count = type(value) is int and self.framework.host and self.framework.host.takes_any_size
        if (
            node.parameter is None
            or node.is_fixed
            or node.label in self.feedback.static
            and not is_count
        ):
            return False
        if type(value) is int:
            is_number = -WIDEST <= value < WIDEST
        else:
            is_number = type(value) in (bool, float, complex) or is_numpy_number(value)
        holder = node.parent
        while is_number and holder is not None:
            is_number, holder = self.framework.holds_data(holder.value), holder.parent
        return is_number

    @property
    def numbers(self) -> list[Node]:
        """The inputs that are numbers."""
        return [
            n
            for n in self.inputs
            if (type(n.value) in ATOMS or is_numpy_number(n.value))
            and n.label not in self.feedback.static
        ]

    @property
    def optional(self) -> list[Node]:
        """The tables and the bundles that are constants if the code needs their contents."""
        nodes = (bundle.node for bundle in self.walk.bundles)
        return self.tables + [n for n in nodes if type(n.value) is list or is_numpy(n.value)]

    @property
    def streams(self) -> list[int]:
        """The positions of the inputs that hold the state of a random generator."""
        drawn = (each for each in self.walk.bundles if each.node.label in self.feedback.drawn)
        return [self.inputs.index(column) for each in drawn for column in each.columns]

    def make_constant(self, nodes: list[Node]) -> None:
        """Raises `Retrace`, if there are any."""
        if nodes:
            static = self.feedback.static | {node.label for node in nodes}
            raise Retrace(dataclasses.replace(self.feedback, static=static))

    @property
    def size(self) -> int:
        """It grows with each value or place that is followed."""
        return len(self._printer.source.lines)

    def again(self, feedback: Feedback) -> Reach:
        labels = [node.label for node in self.nodes[: len(self.args)]]
        return Reach(self.function, labels, self.args, self.kwargs, self.framework, feedback)

    def is_current(self) -> bool:
        """Whether a walk would find now what this one did."""
        if found := self.reader.read(self.args, self.kwargs):
            inputs = list(found[1])
        else:  # The reader also minds the order of an object's attributes.
            again = self.again(self.feedback)
            if again.call_type(None) != self.call_type(None):
                return False
            inputs = [node.value for node in again.inputs]
        return self.has_inputs(inputs)

    def has_inputs(self, inputs: Sequence[Any]) -> bool:
        """Whether a reader has picked out this call's."""
        return len(inputs) == len(self.inputs) and all(
            now is node.value or node.is_column and is_numpy(now) and now.dtype == node.value.dtype
            for now, node in zip(inputs, self.inputs, strict=True)
        )

    def call_type(self, settings: Hashable, has_sizes: bool = True) -> CallType:
        facts = [(n.label, n.fact or _input_type(n.value, has_sizes)) for n in self.nodes]
        for node in [self.inputs[position] for position in self.counts if has_sizes]:
            facts[node.index] = node.label, Fact(str(node.value))
        for node in self.inputs:
            value = node.value
            if self.framework.owns(type(value)):
                names = self.framework.array_attributes
                facts += [(f"{node.label}.{n}", Fact(str(getattr(value, n)))) for n in names]
            elif self.framework.host and is_numpy(value):
                facts.append((node.label, memory_of(value)))
        facts.append(("the framework", Fact(f"{self.framework.backend.name} {settings or ''}")))
        labels, types = zip(*facts, strict=True)
        return CallType(labels, types, [node.index for node in self.inputs])

    def claims(self) -> set[Hashable]:
        """Identifies the places that a trace of this call may put traced values in."""
        holders = (n.value for n in self.nodes if n.holders and not _is_code(n.value))
        data = (node for node in self.nodes if not _is_code(node.value))
        owners = (node.owner for node in data if node.owner and node.parent is self.root)
        return {*map(id, holders), *map(claim_of, owners)}

    @functools.cached_property
    def reader(self) -> Reader:
        return Reader(self._printer, self.framework, self.inputs, self.nodes, self.counts)


@functools.cache
def _packings() -> Any:
    from converter.compiled.hosted import packings  # It needs NumPy.

    return packings


def _input_type(value: Any, has_sizes: bool) -> TraceType:
    if type(value) in ATOMS:
        return Fact(f"a traced {type(value).__name__}")
    is_scalar = type(value) is value.dtype.type if hasattr(value.dtype, "type") else False
    # Only the sizes of NumPy's arrays stand for others.
    shape = [None] * len(value.shape) if is_numpy(value) and not has_sizes else value.shape
    return Fact(f"a NumPy {value.dtype}") if is_scalar else TensorSpec(shape, value.dtype)


def memory_of(array: Any) -> Fact:
    """It decides whether `reshape` gives a view, and whether a write is an error."""
    return Fact(f"{'writable' if array.flags.writeable else 'read-only'} {arrangement_of(array)}")


def claim_of(owner: Owner) -> Hashable:
    """A module's globals are claimed one by one."""
    return owner.identity if type(owner) is Global else id(owner.target)


def _is_code(value: Any) -> bool:
    return issubclass(type(value), type | ModuleType | FunctionType)
