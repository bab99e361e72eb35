"""The order in which rules are asked. A rule joins when its module loads, which may be never."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class InOrder(list[Callable[..., Any]]):
    def __init__(self, *names: str) -> None:
        self._names, self._joined = names, dict[int, Callable[..., Any]]()

    def add(self, name: str) -> Callable[[F], F]:
        def register(rule: F) -> F:
            self._joined[self._names.index(name)] = rule
            self[:] = [self._joined[place] for place in sorted(self._joined)]
            return rule

        return register


#: Each takes the runtime, a function of the `operator` module, and its operands. NotImplemented
#: leaves the operation to the next. Those before the comparison of sequences mostly watch.
OPERATORS = InOrder(
    "widened values",
    "Numba",
    "structured arrays and series",
    "updates that look like NumPy's",
    "unreduced ints",
    "rolled loops",
    "all checks",
    "comparing sequences",
    "formatting with %",
    "numbers",
    "growing containers",
    "JAX's `at` of traced length",
    "PyTorch's sizes",
    "TensorFlow's ragged tensors",
    "SciPy's sparse matrices",
    "real NumPy arrays",
)

#: Each takes a `Join`, one value from each path and a label. None leaves them to the next.
MERGERS = InOrder(
    "Keras's masks",
    "random generators",
    "NumPy values",
    "growing containers",
    "dicts in several orders",
    "arrays of different lengths",
    "TensorFlow's relaxed shapes",
    "TensorFlow's tensor arrays",
)

#: Each gives the arrays that a library has hung on an array.
ATTACHMENTS = InOrder("Keras's masks")

#: Each gives an overload or None, for callees that are too many to list.
FAMILIES = InOrder("structured arrays and series", "NumPy")

#: Each takes the runtime and a callee, and gives what to call, or None. They come before overloads.
CALLEES = InOrder("Numba", "random generators", "SciPy")

#: Each takes the runtime, an object, a name and, for a write, the value. NotImplemented leaves the
#: attribute to Python's rules.
ATTRIBUTES = InOrder("Numba", "random generators", "subclasses of ndarray")
