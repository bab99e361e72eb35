"""Variables that are None on some traced paths only."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core import checks, conditions
from converter.runtime.core.conditions import Implications, Refinement
from converter.state.walk import Record


@dataclass(frozen=True, eq=False)
class Optional(Record):
    """Lives only in variables whose every read `OptionalTransformer` has guarded."""

    is_none: Any
    value: Any
    backend: Backend
    name: str
    origin: Location
    #: It is None only if a loop ran no times, and that can be checked at run time.
    is_rarely_none: bool

    def test(self, expected: bool) -> Any:
        """`(self is None) == expected`. A branch on it sees None or the value."""
        found = Implications([Refinement(None, self, None)], [Refinement(None, self, self.value)])
        is_none = conditions.implying(self.backend.logical_and(self.is_none, self.is_none), found)
        return is_none if expected else conditions.negate(self.backend, is_none)

    def required(self) -> Any:
        """For a use that None would not survive in Python either."""
        if self.is_rarely_none:
            return self.present()
        message = f"TypeError: `{self.name}` is None"
        checks.fail_if(self.backend, self.is_none, message, Location.current() or self.origin)
        return self.value

    def present(self) -> Any:
        if not self.is_rarely_none:
            raise StagingError(
                f"`{self.name}` is None on some paths through line {self.origin.line} and not on "
                f"others, and the path is traced. Use it under `if {self.name} is not None:`, or "
                "start it with a number or an array instead of None."
            )
        message = f"`{self.name}` is still None, because this loop did not run"
        checks.fail_if(self.backend, self.is_none, message, self.origin)
        return self.value


def _on_present(update: Callable[[Any, Any], Any]) -> Callable[[Optional, Any], Any]:
    return lambda optional, other: update(optional.present(), other)


# `x += 1` reads `x` where no guard can be put.
for _name in "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split():
    setattr(Optional, f"__i{_name}__", _on_present(getattr(operator, f"i{_name}")))
