"""Checks of values, and of argument lists, against annotated types.

PyTorch's tracer runs the `check` methods, so they keep to plain loops and tests.
"""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from types import NoneType

from converter.dispatch.registry import (
    ClassCache,
    is_dispatchable_by_value,
    is_dispatchable_type,
    looks_at_instances,
    register_dispatchable_type,
)


class Match(enum.IntEnum):
    """How a value fits a type; a better fit is greater."""

    NO_MATCH = 0
    MATCH = 1
    MATCH_DISPATCHABLE = 2


_NO_MATCH, _MATCH, _DISPATCHABLE = Match  # A global is read faster than a member.


class TypeChecker(ABC):
    """Checks one value. `cost` estimates the work, and `repr` reads like the annotation."""

    cost: int

    @abstractmethod
    def check(self, value: object) -> Match: ...


class InstanceChecker(TypeChecker):
    """Matches instances of any of the given classes."""

    def __init__(self, *types: type) -> None:
        if not types:
            raise TypeError("InstanceChecker needs at least one class")
        for cls in types:
            if not isinstance(cls, type):
                raise TypeError(f"InstanceChecker takes classes, not {cls!r}")
            isinstance(None, cls)  # Some classes, such as `Any`, refuse: better now than in a call.
        self._types = types
        self._by_class = tuple(cls for cls in types if not looks_at_instances(cls))
        self._by_value = tuple(cls for cls in types if looks_at_instances(cls))
        self._cache: ClassCache[Match] = ClassCache()
        self.cost = len(types)

    @property
    def cache_size(self) -> int:
        """The number of classes whose answer is remembered."""
        return len(self._cache)

    def check(self, value: object) -> Match:
        match = self._cache.get(type(value), self._check_class)
        if match is _NO_MATCH and self._by_value and isinstance(value, self._by_value):
            match = _DISPATCHABLE if is_dispatchable_type(type(value)) else _MATCH
        if match is _MATCH and is_dispatchable_by_value(value):
            return _DISPATCHABLE
        return match

    def _check_class(self, cls: type) -> Match:
        if not issubclass(cls, self._by_class):
            return _NO_MATCH
        return _DISPATCHABLE if is_dispatchable_type(cls) else _MATCH

    def __repr__(self) -> str:
        return " | ".join("None" if cls is NoneType else cls.__name__ for cls in self._types)

    def __getstate__(self) -> tuple[Sequence[type], Sequence[type]]:
        # A class that cloudpickle sends by value is not registered again by an import.
        return self._types, [cls for cls in self._types if is_dispatchable_type(cls)]

    def __setstate__(self, state: tuple[Sequence[type], Sequence[type]]) -> None:
        types, dispatchable = state
        InstanceChecker.__init__(self, *types)
        for cls in dispatchable:
            register_dispatchable_type(cls)


class UnionChecker(TypeChecker):
    """Gives the best match of any of the given checkers."""

    def __init__(self, checkers: Iterable[TypeChecker]) -> None:
        self._checkers = tuple(map(_require_checker, checkers))
        if not self._checkers:
            raise TypeError("UnionChecker needs at least one checker")
        self.cost = 1 + sum(checker.cost for checker in self._checkers)

    def check(self, value: object) -> Match:
        best = _NO_MATCH
        for checker in self._checkers:
            match = checker.check(value)
            if match is _DISPATCHABLE:
                return match
            if match is _MATCH:
                best = match
        return best

    def __repr__(self) -> str:
        return " | ".join(map(repr, self._checkers))


class ListChecker(TypeChecker):
    """Matches a list or tuple whose elements all match; dispatchable if any of them is."""

    def __init__(self, checker: TypeChecker) -> None:
        self._element = _require_checker(checker)
        self.cost = 10 * checker.cost

    def check(self, value: object) -> Match:
        if not isinstance(value, (list, tuple)):
            return _NO_MATCH
        best = _MATCH
        for element in value:
            match = self._element.check(element)
            if match is _NO_MATCH:
                return match
            if match is _DISPATCHABLE:
                best = match
        return best

    def __repr__(self) -> str:
        return f"list[{self._element!r}]"


class SignatureChecker:
    """Checks the arguments at the given positions, the cheapest check first."""

    def __init__(self, checkers: Iterable[tuple[int, TypeChecker]]) -> None:
        pairs = [(index, _require_checker(checker)) for index, checker in checkers]
        for index, _ in pairs:
            if not isinstance(index, int) or index < 0:
                raise ValueError(f"an argument's position is an int from 0 up, not {index!r}")
        self._checkers = tuple(sorted(pairs, key=lambda pair: pair[1].cost))
        self._arity = max((index + 1 for index, _ in pairs), default=0)

    def check(self, args: Sequence[object]) -> bool:
        """Whether every checked argument matches, and at least one is dispatchable."""
        if len(args) < self._arity:
            return False
        dispatchable = False
        for index, checker in self._checkers:
            match = checker.check(args[index])
            if match is _NO_MATCH:
                return False
            if match is _DISPATCHABLE:
                dispatchable = True
        return dispatchable

    def _describe(self, names: Sequence[str]) -> str:
        pairs = sorted(self._checkers, key=lambda pair: pair[0])
        return ", ".join(f"{names[index]}: {checker!r}" for index, checker in pairs)

    def __repr__(self) -> str:
        return f"SignatureChecker({self._describe([f'args[{i}]' for i in range(self._arity)])})"


def _require_checker(checker: TypeChecker) -> TypeChecker:
    if not isinstance(checker, TypeChecker):
        raise TypeError(f"expected a checker, not {checker!r}: make one with make_type_checker")
    return checker
