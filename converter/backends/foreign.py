"""What a back end needs to run code on the host that it cannot stage, and to differentiate that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from converter.backends.failures import Check
from converter.backends.values import Values
from converter.errors import Location

#: A shape and a NumPy dtype.
Type = tuple[tuple[Any, ...], Any]


@dataclass(frozen=True, eq=False, repr=False)
class Routine:
    """A pure function of NumPy's arrays, which gives arrays of known types."""

    name: str
    where: Location | None
    run: Callable[..., Sequence[Any]]
    types: Sequence[Type]
    #: If it only applies this to inputs of one shape, which a kernel may do with no Python.
    ufunc: Any = None
    #: The framework's own version of that ufunc, for where the host is out of reach.
    portable: Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return self.name


class Solver(NamedTuple):
    """What solves the equation of a derivative."""

    routine: Routine
    #: The traced values among its options. The routine takes them last.
    options: Values


class Search(NamedTuple):
    """The call that has looked for a root or a minimum."""

    name: str
    where: Location | None
    #: Traced. On another path its result is zeros.
    has_run: Any
    #: Where it began, if that is traced.
    guess: Any = None


class Callback:
    """One of the user's functions, traced for one type of call."""

    #: The traced values that it reads, besides its arguments.
    constants: Values
    checks: Sequence[Check]

    def bound(self, constants: Values) -> Callable[..., Sequence[Any]]:
        """On the host: the compiled function, given the contents of `constants`."""
        raise NotImplementedError


class Foreign:
    def call(self, routine: Routine, inputs: Values) -> Values:
        """No gradient flows through it."""
        raise NotImplementedError

    def call_ufunc(self, routine: Routine, inputs: Values) -> Values:
        """With a gradient, if the ufunc's derivative is known."""
        raise NotImplementedError

    def is_better_on_host(self, name: str) -> bool:
        """Whether the framework's counterpart of this ufunc is much slower, or less exact."""
        return False

    def callback(self, function: Callable[..., Values], types: Sequence[Type]) -> Callback:
        raise NotImplementedError

    # Each of these gives its first argument back, with a derivative.

    def without_gradient(self, value: Any, inputs: Values, routine: Routine) -> Any:
        """A gradient that needs that of `value` by `inputs` is refused."""
        raise NotImplementedError

    def like(self, value: Any, function: Callback, at: Any, least: Search | None) -> Any:
        """It equals `function(at)`, which may be the least that the function gives."""
        raise NotImplementedError

    def root(self, value: Any, function: Callback, is_minimum: bool, search: Search) -> Any:
        """`function(value)` is zero there, or else least."""
        raise NotImplementedError

    def integral(self, value: Any, function: Callback, limits: Values, solver: Solver) -> Any:
        """`solver` integrates a function that gives a vector, between two limits."""
        raise NotImplementedError

    def flow(self, value: Any, slope: Callback, start: Any, times: Any, solver: Solver) -> Any:
        """Its rows solve `y' = slope(t, y)` at `times`. `solver` takes those three."""
        raise NotImplementedError
