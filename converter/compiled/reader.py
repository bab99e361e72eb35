"""The generated Python that tests a call's guards, and picks out its arrays."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

from converter.backends.compiler import Compiler
from converter.guards.as_python import MISSES, PythonPrinter, variable_of
from converter.guards.framework import Framework, is_numpy
from converter.guards.paths import Node
from converter.guards.source import tuple_of

Args = Sequence[Any]
Kwargs = Mapping[str, Any]
#: The arrays' types, the arrays, and every node's value.
Found = tuple[tuple[Hashable, ...], tuple[Any, ...], tuple[Any, ...]]


class Reader:
    """It keeps none of the call's values alive."""

    def __init__(
        self,
        printer: PythonPrinter,
        framework: Framework,
        inputs: Sequence[Node],
        nodes: Sequence[Node],
        counts: Sequence[int],
    ) -> None:
        self.source, self._guards = printer.source, printer.lines()
        key = _key_for(framework, (node for node in inputs if framework.owns(type(node.value))))
        self.counts = tuple_of(variable_of(inputs[position]) for position in counts)
        self.has_settings = type(framework.compiler).settings is not Compiler.settings
        if self.has_settings:
            settings = framework.settings if framework.host else framework.compiler.settings
            key.append(f"{self.source.constant(settings)}()")
        elif framework.host:
            self._guards.append(
                f"if {self.source.constant(framework.backend.is_tracing)}(): return"
            )
        #: So many parts at the start of a key must be equal even in a trace for any size.
        self.exact_parts = len(key)
        key += _key_for(framework, (n for n in inputs if not framework.owns(type(n.value))))
        key += [self.counts] * bool(counts)
        #: Expressions for what `read` gives.
        self.key = tuple_of(key)
        self.arrays, self.values = (tuple_of(map(variable_of, each)) for each in (inputs, nodes))
        found = f"return {self.key}, {self.arrays}, {self.values}"
        self.read: Callable[[Args, Kwargs], Found | None] = self.function([found], [])

    def function(self, guarded: Sequence[str], after: Sequence[str]) -> Callable[..., Any]:
        """It gives None if a guard fails. If none does, it runs these lines."""
        body = ["try:", *(f"    {line}" for line in (*self._guards, *guarded))]
        return self.source.function("args, kwargs", [*body, f"except {MISSES}: return", *after])


def _key_for(framework: Framework, inputs: Iterable[Node]) -> list[str]:
    return [
        f"{variable_of(node)}.{name}"
        for node in inputs
        for name in _key_attributes(framework, node.value)
    ]


def _key_attributes(framework: Framework, value: Any) -> Sequence[str]:
    """What an input's type depends on, other than its class."""
    compiler = framework.compiler
    if framework.host is None or framework.owns(type(value)):
        return (*compiler.type_attributes(value), *framework.array_attributes)
    names = "shape", "dtype", "strides", "flags.writeable", "flags.aligned"
    return names if is_numpy(value) else ()
