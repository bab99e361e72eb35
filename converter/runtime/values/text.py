"""The Text kind: a string that is made from traced values. It can be printed or raised."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from typing import Any, NoReturn

from converter.backends.protocol import Backend
from converter.backends.values import Field
from converter.errors import StagingError
from converter.runtime.core.reports import PLACEHOLDER
from converter.runtime.values.kinds import Staged
from converter.runtime.values.number.numbers import as_number


class Text(Staged):
    python_type = str
    is_mergeable = True

    def __init__(self, backend: Backend, parts: Iterable[str | Field]) -> None:
        self.backend, self.parts = backend, tuple(parts)

    def refuse(self, use: str) -> NoReturn:
        raise StagingError(
            f"The text {str(self)!r} is made from a traced value, so it is not known until the "
            f"program runs, and {use} cannot be staged. It can be printed, or be an error's "
            "message. Use the number itself, or make it static."
        )

    def truth(self) -> bool:
        return True

    def merge_family(self) -> Hashable:
        return Text, tuple(part if isinstance(part, str) else part[1:] for part in self.parts)

    def exported(self) -> str:
        self.refuse("returning it")

    def __add__(self, other: Any) -> Any:
        return joined([self, other]) if isinstance(other, str | Text) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return joined([other, self]) if isinstance(other, str) else NotImplemented

    def __str__(self) -> str:
        """For an error's message and for logging, which are written while tracing."""
        return "".join(part if isinstance(part, str) else PLACEHOLDER for part in self.parts)

    def __repr__(self) -> str:
        return repr(str(self))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(str, name):
            raise AttributeError(name)
        self.refuse(f"`{name}`")

    def __hash__(self) -> NoReturn:
        self.refuse("using it as a key")

    def _compare(self, other: Any) -> Any:
        return self.refuse("comparing it") if isinstance(other, str | Text) else NotImplemented

    def _look_inside(self, *_: Any) -> NoReturn:
        self.refuse("looking at its characters")

    def __eq__(self, other: Any) -> Any:
        """Text around one integer, such as a layer's name, equals a str if the integer does."""
        fields = [part for part in self.parts if not isinstance(part, str)]
        if type(other) is not str or len(fields) != 1 or not self._is_bare_integer(fields[0]):
            return self._compare(other)
        before, _, after = str(self).partition(PLACEHOLDER)
        found = re.fullmatch(f"{re.escape(before)}(0|-?[1-9][0-9]{{0,8}}){re.escape(after)}", other)
        if found is None:
            return self._compare(other) if re.search("[0-9]{10}", other) else False
        return as_number(self.backend, fields[0].value == int(found[1]))

    def __ne__(self, other: Any) -> Any:
        is_equal = self.__eq__(other)
        if is_equal is NotImplemented or is_equal is False:
            return True if is_equal is False else is_equal
        return as_number(self.backend, self.backend.logical_not(is_equal))

    def _is_bare_integer(self, field: Field) -> bool:
        if not self.backend.owns(type(field.value)):
            return False
        kind = self.backend.type_of(field.value)
        # `str` of an array may name its class. `format` gives only the digits.
        templates = ("{}", "{:}", "{:d}", "%d", *(("{!s:}", "{!r:}", "%s") * field.is_number))
        return field.template in templates and kind.shape == () and kind.dtype in ("int32", "int64")

    __lt__ = __le__ = __gt__ = __ge__ = _compare
    __len__ = __iter__ = __getitem__ = __mod__ = __mul__ = __rmul__ = __fspath__ = _look_inside


def joined(pieces: Iterable[str | Text]) -> str | Text:
    pieces = list(pieces)
    texts = [piece for piece in pieces if isinstance(piece, Text)]
    if not texts:
        return "".join(map(str.__str__, pieces))
    parts = [part for p in pieces for part in (p.parts if isinstance(p, Text) else [p])]
    return Text(texts[0].backend, parts)
