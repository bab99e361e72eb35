"""What a command has to complain of, one line each."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from converter.printable import printable
from converter.pyct.definition import Definition
from converter.pyct.errors import ConversionError

OK, FINDING, WRONG_CALL = 0, 1, 2


@dataclass
class Problem(Exception):
    file: str
    reason: str
    line: int | None = None
    function: str | None = None
    status: int = FINDING

    @classmethod
    def in_converting(cls, definition: Definition, error: Exception) -> Problem:
        reason, line = str(error), definition.node.lineno
        place = rf"{re.escape(definition.filename)}, line (\d+)(, in \S+)?: "
        if not isinstance(error, ConversionError):
            reason = f"This is a bug in converter: {type(error).__name__}: {reason}"
        elif located := re.match(place, reason):
            reason, line = reason[located.end() :], int(located[1])
        return cls(definition.filename, reason, line, definition.qualname)

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        function = f"in {self.function}: " if self.function else ""
        return printable(f"{place}: {function}{self.reason}")


def suggestion(typed: str, names: Iterable[str]) -> str:
    """A sentence with the nearest names, or "". The last part of a dotted name may be enough."""
    spellings: dict[str, list[str]] = {}
    for name in names:
        for spelling in (name, name.rpartition(".")[2]):
            spellings.setdefault(spelling.lower(), []).append(name)
    close = difflib.get_close_matches(typed.lower(), spellings)
    near = list(dict.fromkeys(name for spelling in close for name in spellings[spelling]))
    return f" Did you mean {' or '.join(near[:3])}?" if near else ""
