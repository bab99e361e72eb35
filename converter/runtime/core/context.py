"""What all parts of the runtime may ask of the conversion that they serve."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any, Protocol

from converter.backends.registry import Backends
from converter.options import Options
from converter.runtime.core.program import Program


class Callees(Protocol):
    """Decides what converted code calls instead of each callee."""

    options: Options
    backends: Backends

    @classmethod
    def of(cls, options: Options) -> Callees:
        """Those of another conversion."""

    def resolve(self, callee: Any, runtime: Runtime) -> Any:
        """What to call, once, instead of `callee`."""

    def callback(self, callee: Any, runtime: Runtime) -> Any:
        """What to call, any number of times, instead of `callee`."""

    def own(self, function: Any) -> FunctionType:
        """One of the runtime's own functions, converted."""

    def quick_call(self, runtime: Runtime) -> Callable[[Any], Any]:
        """`resolve`, for use while nothing is being traced."""

    def converts(self, function: Any, runtime: Runtime) -> bool:
        """Whether calling `function` from converted code runs converted code."""


class Runtime:
    """The base of `ag__`. Each converted definition has one for each of its forms."""

    #: Gives what to call instead of a callee. The call itself is made in the user's frame.
    call: Callable[[Any], Any]

    def __init__(self, program: Program, callees: Callees) -> None:
        self.program, self.callees = program, callees
        self.backends, self.checks = callees.backends, bool(callees.options.checks)
        self.helpers = program.ctx.helpers

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.program, self.callees)

    def callback(self, function: Any) -> Any:
        """`function`, converted, for a library to call any number of times."""
        return self.callees.callback(function, self)

    def truth(self, value: Any) -> Any:
        """`bool(value)`: True, False, or a traced scalar."""
        return bool(value)

    def elements(self, iterable: Any, layout: tuple[Any, ...] = ()) -> Any:
        """`iterable`, in a form that Python can iterate over, and unpack as `layout` says."""
        return iterable
