"""What the runtime and a back end hand to each other."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from converter.backends.failures import Check
from converter.tracing import TensorSpec

Values = Sequence[Any]


@dataclass(frozen=True)
class ArrayType:
    """The type of one staged value.

    A `weak` value stands for a Python number, and gives way in promotion. `detail` is the back
    end's own: anything else that two values must agree on, such as a device.
    """

    shape: tuple[Any, ...] | None
    dtype: str
    weak: bool = False
    detail: Hashable = None

    @property
    def spec(self) -> TensorSpec:
        if self.shape is None:
            return TensorSpec(None, self.dtype)
        return TensorSpec([n if type(n) is int else None for n in self.shape], self.dtype)


@dataclass(frozen=True)
class Trace:
    """A recorded block. `replay(*inputs)` emits it again and returns its outputs.

    The runtime may leave out a `pure` trace whose outputs it does not need.
    """

    replay: Callable[..., Values]
    pure: bool = False
    #: Given a flag for each input: which outputs depend on one that is set, or on a value of the
    #: framework's from outside the block. Without it, rolling may set an iteration apart.
    reaches: Callable[[Sequence[bool]], Sequence[bool]] | None = None


class Field(NamedTuple):
    """A traced value in a text, and how to write it once it is known."""

    value: Any
    #: Such as "{!r:>8}" for `str.format`, or "%5d" for `%`.
    template: str = "{}"
    #: It stands for a Python number, and not for an array.
    is_number: bool = False

    def written(self, contents: Any) -> str:
        if self.is_number:  # The digits that a narrow float has, and not those of its widening.
            is_narrow = str(contents.dtype) == "float32"
            contents = float(str(contents)) if is_narrow else contents.item()
        is_old_style = self.template.startswith("%")
        return self.template % (contents,) if is_old_style else self.template.format(contents)


def text_of(parts: Iterable[str | Field], contents: Iterable[Any]) -> str:
    """The text, given the contents of its fields in order."""
    remaining = iter(contents)
    return "".join(x if isinstance(x, str) else x.written(next(remaining)) for x in parts)


def without_values(parts: Iterable[str | Field]) -> list[str | Field]:
    """For a program to keep, after the trace that the values belong to."""
    return [part if isinstance(part, str) else part._replace(value=None) for part in parts]


class Line(list[Any]):
    """Strings and traced values. `formatted` has each value with its format."""

    def __init__(self, formatted: Sequence[str | Field]) -> None:
        super().__init__(part if isinstance(part, str) else part.value for part in formatted)
        self.formatted = formatted


class Message(str):
    """What a failed check says. A back end may raise Python's own error, which shows `values`."""

    check: Check
    values: Values

    def __new__(cls, check: Check, values: Values = ()) -> Message:
        message = super().__new__(cls, check.message)
        message.check, message.values = check, values
        return message


#: Given each path's value and its type, which is None where the path needs no value.
Joiner = Callable[[Values, Sequence[ArrayType | None]], ArrayType | None]
