"""The "one of several" kind: a few alternatives, and a traced tag that says which it is.

An operation runs on each alternative as a branch, which `splitting.py` does. The alternatives
are held by reference, so `is` and writes are right.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core import checks, conditions
from converter.runtime.core.conditions import Implications, Narrowing
from converter.runtime.core.session import state
from converter.runtime.values.kinds import Staged
from converter.runtime.values.number import numbers
from converter.state.markers import UNBOUND

#: A merge that would have more alternatives is refused. A loop is traced once more for each.
MOST_ALTERNATIVES = 64
MOST_IN_A_LOOP = 16


class OneOf(Staged):
    def __init__(
        self,
        backend: Backend,
        tag: Any,
        alternatives: Mapping[int, Any],
        label: str,
        origin: Location | None,
        may_be_completed: bool = False,
    ) -> None:
        """`alternatives` are by the value of the tag. `label` and `origin` are for messages.

        may_be_completed: a later statement may have assigned it wherever it was unassigned.
        """
        self.backend, self.tag, self.may_be_completed = backend, tag, may_be_completed
        self.alternatives, self.label, self.origin = dict(alternatives), label, origin

    def given(self, narrowed: Mapping[int, frozenset[int]]) -> Any:
        """What it is on a path that knows this about the tags."""
        possible = narrowed.get(id(self.tag))
        if possible is None or possible >= self.alternatives.keys():
            return self
        left = {index: value for index, value in self.alternatives.items() if index in possible}
        if len(left) > 1:
            return OneOf(
                self.backend, self.tag, left, self.label, self.origin, self.may_be_completed
            )
        # With none left the path is never taken, and any will do.
        return next(iter((left or self.alternatives).values()))

    def current(self) -> Any:
        return self.given(conditions.narrowed())

    @property
    def may_be_missing(self) -> bool:
        return any(value is UNBOUND for value in self.alternatives.values())

    def without_missing(self) -> Any:
        present = frozenset(i for i, value in self.alternatives.items() if value is not UNBOUND)
        return self.given({id(self.tag): present})

    def present(self, error: Exception) -> Any:
        """What a variable, attribute or key holds, after a check that it holds anything."""
        if not (state.session.options.checks or checks.is_expected(error)):
            raise StagingError(
                f"`{self.label}` is unassigned on some traced paths, and with checks off its use "
                "there cannot be reported. Assign it on every path."
            )
        missing = frozenset(i for i, value in self.alternatives.items() if value is UNBOUND)
        checks.require(self.backend, self.is_among(missing), error)
        return self.without_missing()

    def is_among(self, chosen: frozenset[int]) -> Any:
        """Whether the tag is one of these. A branch on that knows which are left."""
        others = frozenset(self.alternatives.keys() - chosen)
        if not (chosen and others):
            return not others
        fewer = min(chosen, others, key=len)
        test: Any = False
        for index in sorted(fewer):
            test = conditions.either(self.backend, test, self.backend.truth(self.tag == index))
        test = test if fewer is chosen else self.backend.logical_not(test)
        found = Implications([Narrowing(self.tag, chosen)], [Narrowing(self.tag, others)])
        return conditions.implying(numbers.standing_for_python(test), found)

    def refuse(self, use: str) -> NoReturn:
        line = f" on line {self.origin.line}" if self.origin else ""
        raise StagingError(
            f"What `{self.label}` is depends on a traced value{line}, and {use} cannot be staged. "
            "Test it with `if`, and use it in each branch."
        )

    def _in_unconverted_code(self, *_: Any) -> NoReturn:
        self.refuse("its use by code that is not converted")

    __bool__ = __iter__ = __len__ = __index__ = __float__ = __call__ = _in_unconverted_code
    __eq__ = __lt__ = __gt__ = __hash__ = __getitem__ = __array__ = _in_unconverted_code

    def __repr__(self) -> str:
        return "<traced value>"
