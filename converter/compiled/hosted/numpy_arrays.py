"""How arrays enter and leave a trace under `framework=`: as NumPy's, and as Python's numbers."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from converter.backends.hosting import Form
from converter.compiled.arrays import Arrays, Objection
from converter.compiled.hosted import lists, overlaps, pandas, streams
from converter.compiled.hosted.lending import Lending
from converter.compiled.hosted.results import Results
from converter.compiled.reach import Reach
from converter.errors import Location, StagingError
from converter.guards.paths import Node
from converter.guards.source import Source
from converter.runtime.library.numpy import real_arrays
from converter.runtime.library.random import generators
from converter.runtime.library.random.generators import StagedGenerator
from converter.runtime.library.tabular import (
    columnar,
    record_functions,  # noqa: F401  # It fills the tables.
)
from converter.runtime.library.tabular.records import Records
from converter.runtime.library.tabular.series import Frame, Series
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.numpy_array.arrays import NumpyArray, NumpyValue, adopt
from converter.runtime.values.numpy_array.operands import as_staged, operand_of
from converter.sizes import dims
from converter.sizes.calls import CallSizes
from converter.sizes.dims import Dim


class NumpyArrays(Arrays):
    def __init__(
        self, reach: Reach, stand_ins: Sequence[Any], sizes: CallSizes, where: Location | None
    ) -> None:
        super().__init__(reach.framework.backend, stand_ins)
        self._reach, self._sizes, self._where = reach, sizes, where
        self.stand_ins = list(map(self._adopted, reach.inputs, stand_ins))
        for position in sizes.counts:
            self.stand_ins[position] = sized.for_user(sizes.shapes[position][0])
        self._results = Results(self, where)
        #: By its position: the stand-in of each array input.
        self._inputs = {
            position: array
            for position, array in enumerate(self.stand_ins)
            if isinstance(array, NumpyArray)
        }
        for position, array in self._inputs.items():
            if isinstance(reach.inputs[position].value, np.ndarray):
                self._results.add_input(reach.inputs[position], array)
        for node, _ in reach.walk.constants:
            self._results.add_constant(node)
        columnar.use().is_allowed = True
        self._lending = Lending(reach, super().substitutes(reach.inputs))

    def substitutes(self, inputs: Sequence[Node]) -> dict[Node, Any]:
        every = super().substitutes(inputs) | self.lent()
        return {node: v for node, v in every.items() if node.parameter or node not in self.lent()}

    def lent(self) -> dict[Node, Any]:
        return self._lending.stand_ins

    def changed_lists(self) -> Sequence[tuple[Node, Any]]:
        return self._lending.changed_lists()

    def exported(self, staged: Any) -> Any:
        return lists.exported(staged)

    def _adopted(self, node: Node, traced: Any) -> Any:
        if isinstance(node.value, np.ndarray | np.generic):
            return adopt(self.backend, traced, node.value)
        if type(node.value) in numbers.PYTHON_NUMBERS:
            return numbers.as_number(self.backend, traced)
        return adopt(self.backend, traced) if _is_plain_argument(node) else traced

    def part(self, value: Any) -> str:
        return self.output(value, Form.ARRAY)

    def expression(self, value: Any) -> str | None:
        constant = self.source.constant
        if dims.has_room(size := sized.known(value)):
            return self.output(size.dimension_as_value(), Form.NUMBER)
        if type(size) is Dim:
            names = [f"values[{node.index}]" for node in self._reach.inputs]
            return f"({self._sizes.source_of(size, names.__getitem__)})"
        if isinstance(value, NumpyArray):
            return self._results.name(value)
        if type(value := generators.leaving(value)) is StagedGenerator:
            layer = real_arrays.tracing()
            assert layer is not None
            number = self.output(
                operand_of(layer, value.number).lowered(np.dtype(int)), Form.NUMBER
            )
            parts = (self.part(as_staged(layer, x).exported()) for x in value.parts)
            make = constant(streams.maker_of(value))
            return f"{make}(values, {number}, {', '.join(parts)})"
        if type(value) is Records:
            known = [f"values[{n.index}]" for n, v in self.lent().items() if type(v) is Records]
            return self._results.of_records(value, known)
        if type(value) is Series:
            model = value.labels.source and f"values[{value.labels.source.index}]"
            given = f"{self._results.name(value.values)}, {constant(value.name)}"
            return f"{constant(pandas.like)}({model}, {given})"
        if type(value) is Frame:
            columns = (str(self.expression(x)) for x in value.series.values())
            return f"{constant(pandas.table)}({', '.join(columns)})"
        if type(value) is np.ndarray:
            return self._results.of_real(value)
        if isinstance(value, NumpyValue) and value.is_scalar:
            return self._in_form(value, self.output(value.exported(), Form.SCALAR))
        if not self.backend.owns(type(value)) or self.backend.is_variable(value):
            return None
        if numbers.python_type(value):
            return self._in_form(value, self.output(value, Form.NUMBER))
        is_scalar = self.backend.type_of(value).shape == ()
        return self.output(value, Form.SCALAR) if is_scalar else self.part(value)

    def _in_form(self, scalar: Any, stored: str) -> str:
        """A picked Python number keeps its type. Other flags may have to pass through loops."""
        known = numbers.known_of(scalar)
        for form, flag in known.forms.items() if known.is_picked else ():
            if form.dtype is None and flag is not True:
                test = self.output(flag, Form.NUMBER)
                stored = (
                    f"{self.source.constant(_narrowed)}({stored}, {form.kind.__name__}, {test})"
                )
        return stored

    def first_lines(self) -> list[str]:
        for position, array in self._inputs.items():
            if array.buffer.is_written or array.buffer.outdated:
                node = self._reach.inputs[position]
                if not isinstance(node.value, np.ndarray):
                    raise StagingError(
                        f"This function writes to `{node.label}`, which is an array of "
                        f"{self.backend.name}. Only NumPy's arrays are written in place: pass one.",
                        self._where,
                    )
                self.written[position] = len(self.outputs)
                self.output(array.framework.layer.exported(array.buffer.value))
        return self._results.lines()

    def written_so_far(self) -> dict[int, Any]:
        written = {at: array for at, array in self._inputs.items() if array.buffer.is_written}
        return {at: array.buffer.cell.contents.value for at, array in written.items()}

    def has_written(self) -> bool:
        return bool(self.written_so_far() or self._lending.changed())

    def objection(self) -> Objection | None:
        reach, source = self._reach, Source()
        for node in dict.fromkeys(self._results.pinned):
            reason = source.constant(f"`{node.label}` is another array")
            same = f"{source.constant(weakref.ref(node.value))}()"
            source.lines.append(f"if values[{node.index}] is not {same}: return {reason}")
        for at, array in self._inputs.items():
            if array.buffer.is_base_read and isinstance(reach.inputs[at].value, np.ndarray):
                node, has_base = reach.inputs[at], array.buffer.has_base
                reason = f"`{node.label}` {'owns its data' if has_base else 'is a view'}"
                test = f"(values[{node.index}].base is None) is {has_base}"
                source.lines.append(f"if {test}: return {source.constant(reason)}")
        pandas.add_tests(source, self.lent())
        arrays = [node for node in reach.inputs if isinstance(node.value, np.ndarray)]
        arrays += [node for node, _ in reach.walk.constants]
        written = [reach.inputs[position] for position in self.written]
        compared = [reach.inputs[at] for at, a in self._inputs.items() if a.buffer.is_compared]
        overlaps.add_tests(source, arrays, written, [node for node in compared if node in arrays])
        return source.function("values", source.lines) if source.lines else None


def _is_plain_argument(node: Node) -> bool:
    """A model's own arrays keep the framework's meaning."""
    while node.parent is not None and isinstance(node.parent.value, tuple | list | dict):
        node = node.parent
    return node.parent is None


def _narrowed(stored: Any, kind: type, flag: Any) -> Any:
    """In a run that is itself traced, it keeps the wider type."""
    return kind(np.real(stored)) if flag is True else stored
