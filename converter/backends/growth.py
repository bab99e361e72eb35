"""What a back end can offer for values whose size is traced."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

#: The type of one item of a list.
Item = TypeVar("Item", contravariant=True)


class OnStacked(NamedTuple):
    """What to call in place of a function when its lists of arrays have been stacked."""

    function: Callable[..., Any]
    #: Its first argument is a list that must not be empty.
    joins: bool = False
    #: The items of that list may differ in size.
    concatenates: bool = False


class Padding(Protocol):
    """Operations on padded arrays, for a framework in which every shape is static."""

    def call(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """Call one of the framework's functions as if the padding were not there."""

    def read(self, array: Any, index: Any) -> Any:
        """`array[index]`, where either has a traced size."""

    def written(self, array: Any, index: Any, value: Any) -> Any:
        """A copy of `array` after `array[index] = value`, where any has a traced size."""

    def padded(self, values: Any, lengths: Sequence[Any]) -> Any:
        """The leading part of `values`. The rest is zeroed, and gets no gradient."""

    def trimmed(self, values: Any, count: Any) -> Any:
        """`values`, of which the rows past `count` may be anything."""

    def resized(self, values: Any, shape: Sequence[int]) -> Any:
        """`values`, cut off or extended with zeros at the end of each axis."""

    def nonzero(self, array: Any) -> tuple[Any, ...]: ...

    def updater(self, array: Any) -> Any:
        """`array.at`."""


class Lists(Protocol[Item]):
    """A framework's own lists of arrays, which need no capacity."""

    def are_available(self) -> bool:
        """Whether the program that is being traced can hold them."""

    def empty(self, item: Item) -> Any: ...

    def of_rows(self, array: Any, item: Item) -> Any: ...

    def get(self, items: Any, position: Any, item: Item) -> Any: ...

    def set(self, items: Any, position: Any, value: Any) -> Any:
        """A copy with this item. `position` may be one past the end."""

    def stack(self, items: Any, start: Any, length: Any, item: Item) -> Any:
        """These items as one array."""
