"""Finds, in one trace, the number arguments of a `function` whose values its code needs.

An operation that refuses a traced number is tried again with the value that the number has in this
call. If that works, the arguments that it came from are needed, and the trace goes on to find the
others. Such a trace is thrown away.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

from converter.errors import StagingError, clear_pending_error
from converter.state import tree
from converter.state.markers import ATOMS

#: How Python, NumPy and the frameworks refuse a traced value in place of a number.
REFUSALS = (StagingError, TypeError, ValueError, AttributeError)
_ARITHMETIC = ("_operator", "builtins", "math")
_MOST_OPERATIONS = 64


class _Origin(NamedTuple):
    """Of a traced number. It is kept beside the number, which is the framework's own object."""

    number: object
    labels: frozenset[str]
    #: Lazy, since a path that this call does not take may divide by zero.
    value: Callable[[], object]
    operations: int = 0


class NumberArguments:
    def __init__(self) -> None:
        self._origins: dict[int, _Origin] = {}
        self.needed: frozenset[str] = frozenset()
        self._is_retrying = False

    def add(self, number: object, value: object, *labels: str) -> None:
        """An argument's stand-in, or with no label a size, which may take part in arithmetic."""
        self._origins[id(number)] = _Origin(number, frozenset(labels), lambda: value)

    def note(self, function: Any, operands: Sequence[object], result: object) -> None:
        """`result` comes from the arguments if it is arithmetic on them and on constants."""
        origins = [self._origins.get(id(each)) for each in operands if type(each) not in ATOMS]
        known = list(filter(None, origins))
        if not known or len(known) < len(origins) or type(result) in (*ATOMS, list, dict, set):
            return
        operations = 1 + sum(origin.operations for origin in known)
        if getattr(function, "__module__", None) in _ARITHMETIC and operations <= _MOST_OPERATIONS:
            labels = frozenset[str]().union(*(origin.labels for origin in known))

            def value() -> object:
                return function(*self._with_values(tuple(operands), labels))

            self._origins.setdefault(id(result), _Origin(result, labels, value, operations))

    def retry(
        self, error: Exception, run: Callable[[Any, Any], Any], args: Any, kwargs: Mapping[str, Any]
    ) -> Any:
        """`run(args, kwargs)` with the fewest values that make it work. Else raises `error`."""

        def attempt(labels: Set[str]) -> list[Any]:
            self._is_retrying = True
            try:
                return [run(*self._with_values((args, kwargs), labels))]
            except (*REFUSALS, ArithmeticError, LookupError) as other:
                other.__traceback__ = None  # It need not get out of the traced call.
                return []
            finally:
                self._is_retrying = False

        if self._is_retrying or not isinstance(error, REFUSALS):
            raise error
        labels = frozenset(self._labels_in((args, kwargs)))
        if not labels or not (result := attempt(labels)):
            raise error
        for label in sorted(labels - self.needed):
            if len(labels) > 1 and (other := attempt(labels - {label})):
                labels, result = labels - {label}, other
        self.needed |= labels
        clear_pending_error()
        return result[0]

    def _labels_in(self, nest: object) -> Iterator[str]:
        for leaf in tree.leaves(nest):
            yield from origin.labels if (origin := self._origins.get(id(leaf))) else ()

    def _with_values(self, nest: Any, labels: Set[str]) -> Any:
        def known(leaf: object) -> object:
            origin = self._origins.get(id(leaf))
            return origin.value() if origin and origin.labels <= labels else leaf

        return tree.mapped(known, nest)
