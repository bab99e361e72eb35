"""The Text kind: a string that is made from traced values. It can be printed or raised."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NoReturn

from converter.backends.protocol import Backend, Field
from converter.errors import StagingError
from converter.runtime.values.kinds import Staged

PLACEHOLDER = "<traced value>"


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

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _compare
    __len__ = __iter__ = __getitem__ = __mod__ = __mul__ = __rmul__ = __fspath__ = _look_inside


def joined(pieces: Iterable[str | Text]) -> str | Text:
    pieces = list(pieces)
    texts = [piece for piece in pieces if isinstance(piece, Text)]
    if not texts:
        return "".join(map(str.__str__, pieces))
    parts = [part for p in pieces for part in (p.parts if isinstance(p, Text) else [p])]
    return Text(texts[0].backend, parts)
