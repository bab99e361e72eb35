"""From `FILE[:QUALNAME]` and folders to the functions in them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from converter.cli.problems import WRONG_CALL, Problem, suggestion
from converter.pyct import parser
from converter.pyct.definition import Definition
from converter.pyct.errors import ConversionError

_LOCALS = "<locals>."


class Target(NamedTuple):
    path: str
    name: str = ""

    @classmethod
    def parse(cls, argument: str) -> Target:
        drive, rest = os.path.splitdrive(argument)
        path, _, name = rest.rpartition(":")
        return cls(drive + path, name) if path and not os.path.exists(argument) else cls(argument)

    def functions(self, nested: bool) -> list[Definition]:
        """The function with the name, the methods of the class with it, or else all in the file.

        `nested` adds the functions inside those. Raises a `Problem`.
        """
        everything = self._read()
        wanted = self.name.replace(_LOCALS, "")
        named = [found for found in everything if _is_within(found, wanted, nested)]
        if wanted and not named:
            near = suggestion(wanted, (found.qualname.replace(_LOCALS, "") for found in everything))
            raise Problem(self.path, f"It has no function `{self.name}`.{near}", status=WRONG_CALL)
        return named

    def _read(self) -> list[Definition]:
        try:
            return list(parser.definitions(self.path))
        except OSError as error:
            raise unreadable(self.path, error) from None
        except (SyntaxError, ValueError) as error:
            reason = getattr(error, "msg", str(error))
            if "null bytes" in reason:
                reason = "This is a binary or UTF-16 file, which Python cannot read as source."
                raise Problem(self.path, reason) from None
            line = max(getattr(error, "lineno", None) or 0, 0) or None
            raise Problem(self.path, f"{type(error).__name__}: {reason}", line) from None
        except ConversionError as error:
            raise Problem(self.path, str(error)) from None


def _is_within(definition: Definition, wanted: str, nested: bool) -> bool:
    name = definition.qualname.replace(_LOCALS, "")
    if wanted and not f"{name}.".startswith(f"{wanted}."):
        return False
    outer_function = definition.qualname.rpartition(f".{_LOCALS}")[0].replace(_LOCALS, "")
    return nested or not outer_function or len(outer_function) < len(wanted)


def unreadable(path: str, error: OSError) -> Problem:
    return Problem(path, f"{error.strerror}.", status=WRONG_CALL)


def expand(argument: str) -> Iterator[Target | Problem]:
    """The target itself, or the Python files in it if it is a folder."""
    if not os.path.isdir(argument):
        yield Target.parse(argument)
        return
    errors: list[OSError] = []
    paths: list[str] = []
    for folder, folders, files in os.walk(argument, onerror=errors.append):
        folders[:] = sorted(name for name in folders if _is_searched(folder, name))
        sources = (name for name in sorted(files) if name.endswith(".py") and name[0] != ".")
        paths += (os.path.join(folder, name) for name in sources)
    yield from (unreadable(error.filename, error) for error in errors)
    yield from map(Target, paths)
    if not paths and not errors:
        yield Problem(argument, "This folder holds no .py file.", status=WRONG_CALL)


def _is_searched(parent: str, name: str) -> bool:
    is_environment = os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
    return not (name.startswith(".") or name == "site-packages" or is_environment)
