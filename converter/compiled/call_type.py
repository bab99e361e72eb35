"""The type of a whole call: one trace type for each thing that it can read."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, Self

from converter.tracing import TensorSpec, TraceType, TypeSpec


class CallType(TypeSpec):
    def __init__(self, labels: Iterable[str], types: Iterable[TraceType], inputs: Iterable[int]):
        self.labels, self.types = tuple(labels), tuple(types)
        #: The positions of the arrays that are passed to the compiled program.
        self.inputs = tuple(inputs)

    def serialize(self) -> tuple[Any, ...]:
        return self.labels, self.types, self.inputs

    def _split(self) -> tuple[Hashable, Sequence[TraceType]]:
        return (self.labels, self.inputs), self.types

    def _with_types(self, types: Sequence[TraceType]) -> Self:
        return type(self)(self.labels, types, self.inputs)

    @property
    def shapes(self) -> list[Any]:
        specs: list[Any] = [self.types[position] for position in self.inputs]
        return [spec.shape if isinstance(spec, TensorSpec) else () for spec in specs]

    def widened(self, specs: dict[int, TensorSpec]) -> CallType:
        return self._with_types([specs.get(i, kind) for i, kind in enumerate(self.types)])

    def relaxed(self, seen: Iterable[CallType]) -> CallType:
        """The join with those of `seen` that have one. A framework must know each rank."""
        joined = self
        for other in seen:
            wider = joined.most_specific_common_supertype([other])
            if wider is not None and None not in wider.shapes:
                joined = wider
        return joined

    def differences(self, before: CallType) -> Iterator[str]:
        """What makes this call unlike `before`, as far as the two can be laid side by side."""
        rows = zip(self.labels, self.types, before.labels, before.types, strict=False)
        has_differed = False
        for label, now, old_label, was in rows:
            if label != old_label:
                if not has_differed:
                    yield f"it reads `{label}` where it read `{old_label}`"
                return
            if not now.is_subtype_of(was):
                has_differed = True
                if str(now) == str(was):
                    yield f"`{label}` is another {now}"
                else:
                    yield f"`{label}` was {was} and is {now}"
