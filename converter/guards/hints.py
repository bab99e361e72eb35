"""What a trace has shown a call to read, though its source does not say so."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from typing import NamedTuple, Self

from converter.python.names import Definition


class Root(NamedTuple):
    """A value that the code gets from a library, as it does a module from `import_module`."""

    label: str
    fetch: Callable[..., object]
    args: tuple[Hashable, ...] = ()


@dataclasses.dataclass(frozen=True)
class Hints:
    #: Attributes that were read, though the code does not spell them.
    names: frozenset[str] = frozenset()
    roots: tuple[Root, ...] = ()
    #: The modules whose whole namespace was read.
    whole_modules: frozenset[str] = frozenset()
    #: The attributes of modules that were assigned, each with its module's name.
    stored: frozenset[tuple[str, str]] = frozenset()
    #: The functions that have run.
    started: frozenset[Definition] = frozenset()
    #: The labels of the functions that were asked for their names, or for an attribute they lack.
    inspected: frozenset[str] = frozenset()
    #: The labels of the random generators that it draws from.
    drawn: frozenset[str] = frozenset()
    #: Some of the user's code has run unconverted, so the log does not show what it reads.
    has_blind_code: bool = False

    def __or__(self, other: Hints) -> Self:
        return dataclasses.replace(
            self,
            names=self.names | other.names,
            roots=tuple(dict.fromkeys([*self.roots, *other.roots])),
            whole_modules=self.whole_modules | other.whole_modules,
            stored=self.stored | other.stored,
            started=self.started | other.started,
            inspected=self.inspected | other.inspected,
            drawn=self.drawn | other.drawn,
            has_blind_code=self.has_blind_code or other.has_blind_code,
        )
