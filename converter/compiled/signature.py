"""`input_signature`: checks the arguments, and says which of their sizes may vary."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from typing import Any

from converter.compiled.reach import Reach
from converter.compiled.reader import Args, Kwargs
from converter.tracing import TensorSpec, TraceType, type_of
from converter.tracing.values import ContainerType, contents_of

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Parameters:
    def __init__(self, name: str, signature: inspect.Signature | None, types: Any) -> None:
        self._name = name
        parameters = signature.parameters.values() if signature else ()
        self._positional = [p.name for p in parameters if p.kind in _POSITIONAL]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._types: dict[str, TraceType] = {}
        if types is None:
            return
        if not isinstance(types, list | tuple):
            raise TypeError(f"`input_signature` takes a list of types, not {types!r}.")
        skipped = self._positional[:1] in (["self"], ["cls"])
        labels = self.labels(len(types) + skipped)[skipped:]
        has_rest = any(p.kind is p.VAR_POSITIONAL for p in parameters)
        if len(types) + skipped > len(self._positional) and signature and not has_rest:
            raise TypeError(f"`input_signature` has more types than `{name}` has parameters.")
        self._types = dict(zip(labels, map(type_of, types), strict=True))
        for label, kind in self._types.items():
            if not isinstance(kind, TensorSpec | ContainerType) and kind not in types:
                raise TypeError(
                    f"`input_signature` gives `{label}` no TensorSpec of converter.tracing: {kind}."
                )

    def labels(self, count: int) -> list[str]:
        """What the function calls its first `count` arguments."""
        extra = range(count - len(self._positional))
        return [*self._positional[:count], *(f"{self._rest}[{index}]" for index in extra)]

    def _typed(self, args: Args, kwargs: Kwargs) -> Iterator[tuple[str, Any, Any]]:
        given = (
            dict(zip(self.labels(len(args)), args, strict=True), **kwargs) if self._types else {}
        )
        return ((name, given[name], kind) for name, kind in self._types.items() if name in given)

    def check(self, args: Args, kwargs: Kwargs, is_traced: bool = False) -> None:
        for name, value, expected in self._typed(args, kwargs):
            actual = type_of(value)
            if not (actual._overlaps(expected) if is_traced else actual.is_subtype_of(expected)):
                raise TypeError(
                    f"Argument `{name}` of `{self._name}` is {actual}, but its "
                    f"`input_signature` says {expected}."
                )

    def specs(self, reach: Reach) -> dict[int, TensorSpec]:
        """The declared type of each input that has one, by its node's index."""
        declared = {
            (name, id(array)): spec
            for name, value, kind in self._typed(reach.args, reach.kwargs)
            for array, spec in _arrays(value, kind)
        }
        keys = {node.index: (node.parameter, id(node.value)) for node in reach.inputs}
        return {index: declared[key] for index, key in keys.items() if key in declared}


def _arrays(value: Any, kind: TraceType) -> Iterable[tuple[Any, TensorSpec]]:
    if isinstance(kind, TensorSpec) and hasattr(value, "shape"):
        any_size = [None] * len(value.shape)  # A trace has one rank.
        yield value, TensorSpec(any_size if kind.shape is None else kind.shape, kind.dtype)
    elif isinstance(kind, ContainerType) and (contents := contents_of(value)):
        for item, item_type in zip(contents[1], kind.items, strict=True):
            yield from _arrays(item, item_type)
