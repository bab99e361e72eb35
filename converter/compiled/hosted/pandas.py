"""A Series as the input of its values, and as itself again among the results."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.backends.compiler import NeedsEagerRun
from converter.backends.protocol import Backend
from converter.guards.framework import is_stageable
from converter.guards.paths import Fact, Node
from converter.guards.source import Source
from converter.runtime.library.tabular import columnar
from converter.runtime.library.tabular.series import Index, Series, Untaken
from converter.tracing.components import split


@dataclasses.dataclass(frozen=True)
class PandasPacking:
    #: What it is, if it is not taken.
    untaken: str | None
    is_positions: bool = False
    name: Hashable = dataclasses.field(default=None, compare=False)
    #: Unlike the name itself, it tells 1 from True.
    name_key: Hashable = None
    classes: Sequence[Any] = ()

    @staticmethod
    def of(value: Any) -> PandasPacking | None:
        pandas, kind = sys.modules.get("pandas"), type(value)
        if not hasattr(pandas, "DataFrame") or pandas is None:
            return None
        if kind is not pandas.Series:
            tables = (
                pandas.Series,
                pandas.DataFrame,
                pandas.Index,
                pandas.api.extensions.ExtensionArray,
            )
            return PandasPacking(f"a pandas {kind.__name__}") if issubclass(kind, tables) else None
        if not isinstance(value.dtype, np.dtype) or not is_stageable(value.values):
            return PandasPacking(f"a pandas Series of {value.dtype}")
        index = value.index
        is_positions = type(index) is pandas.RangeIndex and (index.start, index.step) == (0, 1)
        return PandasPacking(None, is_positions, name := value.name, split(name, None))

    @property
    def fact(self) -> Fact:
        index = "the default index" if self.is_positions else "its own index"
        return Fact(self.untaken or f"a Series named {self.name!r} with {index}", self)

    @property
    def suffixes(self) -> Sequence[str]:
        return [] if self.untaken else [".values"]

    def columns(self, value: Any) -> tuple[NDArray[Any], ...]:
        if PandasPacking.of(value) != self:
            raise TypeError
        return () if self.untaken else (value.values,)

    def stand_in(self, backend: Backend, node: Node, columns: Sequence[Any]) -> Untaken:
        columnar.follow(kind := type(node.value))
        if self.untaken:
            return Untaken(backend, kind, f"`{node.label}`, {self.untaken}")
        return Series(columns[0], Index(kind, node, self.is_positions), self.name)


def like(model: Any, values: NDArray[Any], name: Hashable) -> Any:
    """Without a model it has the default index."""
    index = None if model is None else model.index
    return sys.modules["pandas"].Series(values, index, name=name, copy=not values.flags.writeable)


def table(*columns: Any) -> Any:
    return sys.modules["pandas"].DataFrame({x.name: x.values for x in columns}, columns[0].index)


def add_tests(source: Source, stand_ins: Mapping[Node, Any]) -> None:
    """Lines that raise `NeedsEagerRun` if two series that the code combines have other labels."""
    for node, series in stand_ins.items():
        for index in dict.fromkeys(series.labels.equals) if type(series) is Series else ():
            other = index.source
            reason = source.constant(f"`{node.label}` and `{other.label}` have different indexes")
            given = f"values[{node.index}], values[{other.index}], {reason}"
            source.lines.append(f"{source.constant(_require_one_index)}({given})")


def _require_one_index(first: Any, second: Any, reason: str) -> None:
    """pandas would align them by their labels."""
    if first.index is not second.index and not first.index.identical(second.index):
        raise NeedsEagerRun(reason)
