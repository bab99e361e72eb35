"""What `converter.function` asks of a framework."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

#: Takes arrays. Returns a dict of one item: a name for this run of the Python, and its arrays.
Flat = Callable[..., dict[str, Sequence[Any]]]
#: For each input, its sizes. None is any size.
Shapes = Sequence[tuple[int | None, ...]]


class Unfit(Exception):
    """A trace for any size cannot serve these arrays. Nothing has run."""


class NeedsStaticSizes(Unfit):
    """The code cannot be traced for any size."""


class NeedsEagerRun(BaseException):
    """This call does what no trace can hold. Not an Exception, which user code might catch."""


class Compiler:
    #: Attributes of an array, other than its shape and dtype, that a trace depends on.
    array_attributes: tuple[str, ...] = ()
    #: A NumPy array among the arguments is an input, not a constant.
    takes_numpy = True
    #: Returns the settings that a trace depends on, or None inside another trace.
    settings: Callable[[], Hashable] | None = None

    def is_input(self, value: Any) -> bool:
        """Whether one of the back end's values is passed in. Others are known by identity."""
        return True

    def can_compile(self, arrays: Sequence[Any]) -> bool:
        """False if the call belongs to a trace that is under way."""
        return True

    def attribute_filter(self, value: Any) -> Callable[[str], bool] | None:
        """For one of the framework's models: which attributes the framework itself may read."""
        return None

    def is_bookkeeping(self, value: Any, name: str) -> bool:
        """Whether an attribute of a model is the framework's own note, to be left alone."""
        return False

    def is_trace_marker(self, value: Any) -> bool:
        """Whether `value` records the trace that it was made in. Its class makes a new one."""
        return False

    def compile(self, flat: Flat, shapes: Shapes, examples: Sequence[Any]) -> Flat:
        """`flat`, compiled. It may be traced now, or in any call, and then again."""
        raise NotImplementedError
