"""A check that the compiled program makes, and the exception that reports its failure."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from converter.python.origins import HEAP_TYPE

ErrorT = TypeVar("ErrorT", bound=BaseException)


@dataclass(frozen=True, eq=False, repr=False)
class Check:
    #: Says what failed, and at which line.
    message: str
    #: What Python would raise. It holds no traceback and no traced value.
    error: Exception | None = None
    #: The user asked for it. Any other check is left out where the target cannot raise.
    is_users: bool = True
    #: How many traced values the error shows, and what makes the check again from their contents.
    value_count: int = 0
    with_values: Callable[[Sequence[Any]], Check] | None = None

    def __repr__(self) -> str:
        return repr(self.message)

    def exception(self, base: type[Exception]) -> Exception:
        """An instance of both the class that Python would raise and the framework's `base`."""
        if self.error is None:
            return base(self.message)
        try:
            error = copy_of(self.error, _subclass_of_both(type(self.error), base))
        except TypeError:  # The two classes cannot be combined.
            return base(self.message)
        with contextlib.suppress(TypeError):  # What the methods of `base` expect to find.
            vars(error).update(vars(base(self.message)) | vars(error))
        vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), self.message]
        return error


def copy_of(error: BaseException, kind: type[ErrorT]) -> ErrorT:
    """`error` as an instance of `kind`, without its traceback. No `__init__` of the user's runs."""
    built_in: Any = next(base for base in type(error).__mro__ if not base.__flags__ & HEAP_TYPE)
    arguments = built_in.__reduce__(error)[1]
    copy: ErrorT = built_in.__new__(kind, *arguments)
    built_in.__init__(copy, *arguments)
    vars(copy).update(vars(error))
    return copy


_subclasses: weakref.WeakValueDictionary[tuple[type, type], type] = weakref.WeakValueDictionary()


def _subclass_of_both(own: type[Exception], base: type[Exception]) -> type[Exception]:
    if issubclass(own, base):
        return own
    found = _subclasses.get((own, base))
    if found is None:
        members = {
            "__module__": own.__module__,
            "__qualname__": own.__qualname__,
            "__str__": own.__str__,
            # This class has no name to be found by, so a pickle holds the user's.
            "__reduce__": lambda self: copy_of(self, own).__reduce__(),
        }
        bases = (base,) if issubclass(base, own) else (own, base)
        found = _subclasses[own, base] = type(own.__name__, bases, members)
    return found
