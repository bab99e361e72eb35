"""What `converter.function` asks of a framework."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any

from converter.backends.hosting import Flat as Flat
from converter.backends.hosting import Host, Writes
from converter.sizes.calls import CallSizes
from converter.sizes.memory import in_memory_order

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

    def settings(self) -> Hashable:
        """The global settings that a trace depends on, or None inside another trace."""
        return ""

    def type_attributes(self, array: Any) -> Sequence[str]:
        """The quickest way to the shape and dtype of arrays of this class."""
        return "shape", "dtype"

    def is_input(self, value: Any) -> bool:
        """Whether one of the back end's values is passed in. Others are known by identity."""
        return True

    def can_compile(self, arrays: Sequence[Any]) -> bool:
        """False if the call belongs to a trace that is under way."""
        return True

    def is_reference(self, value: Any) -> bool:
        """Whether a program may write to it in place, unseen by the back end's `watch_writes`."""
        return False

    def is_model(self, value: Any) -> bool:
        """Whether the attributes of one of the framework's objects are state, as a user's are."""
        return False

    def is_bookkeeping(self, value: Any, name: str, inherited: Container[str]) -> bool:
        """Whether an attribute is the framework's own note. Its methods name the `inherited`."""
        return False

    def parts_of(self, value: Any) -> Sequence[str]:
        """For one of the framework's wrappers, the attributes that hold what it wraps."""
        return ()

    def is_trace_marker(self, value: Any) -> bool:
        """Whether `value` records the trace that it was made in. Its class makes a new one."""
        return False

    def while_tracing(self, value: Any) -> dict[str, Any]:
        """Attributes that a model is given for as long as a call is traced."""
        return {}

    def compile(self, flat: Flat, shapes: Shapes, examples: Sequence[Any]) -> Flat:
        """`flat`, compiled. It may be traced now, or in any call, and then again."""
        raise NotImplementedError

    def host(self, device: str | None = None) -> Host | None:
        """How its arrays pass to and from NumPy."""
        return None

    def checkpoint(self, run: Flat, arrays: Sequence[Any]) -> Callable[[], None] | None:
        """What undoes the writes in place of the next `run(*arrays)`, if it can make any."""
        return None


class CompilerHost(Host):
    """Runs NumPy's arrays through a compiler for the framework's own."""

    def __init__(self, compiler: Compiler, device: str | None) -> None:
        super().__init__(device)
        self._compiler = compiler

    def at(self, place: Any) -> AbstractContextManager[Any]:
        """In it, new arrays are made at a place that `place_for` gave."""
        raise NotImplementedError

    def compile(
        self, flat: Flat, examples: Sequence[Any], writes: Writes, sizes: CallSizes
    ) -> Flat:
        with self.at(place := self.place_for(examples)):
            arrays = self._arrays(examples, place)
            compiled = self._compiler.compile(flat, [tuple(x.shape) for x in arrays], arrays)

        def run(*values: Any) -> dict[str, Sequence[Any]]:
            with self.at(place):
                name, outputs = compiled(*self._arrays(values, place)).popitem()
            return {name: list(map(self.to_numpy, outputs))}

        return run

    def _arrays(self, values: Sequence[Any], place: Any) -> list[Any]:
        return [self.from_numpy(in_memory_order(value)) for value in values]
