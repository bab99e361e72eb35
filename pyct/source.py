"""Finds the texts that a code object may have been compiled from."""

import linecache
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.util import decode_source
from io import FileIO
from os.path import basename, isfile
from types import CodeType
from typing import Any

Text = str | bytes  # `compile` itself reads a BOM, a coding line and line ends.
_remembered: dict[str, dict[Text, None]] = {}


def module_loader(namespace: Mapping[str, Any]) -> Any:
    return getattr(namespace.get("__spec__"), "loader", None) or namespace.get("__loader__")


def module_name(namespace: Mapping[str, Any]) -> Any:
    return getattr(namespace.get("__spec__"), "name", None) or namespace.get("__name__")


def remember(filename: str, text: Text) -> None:
    """Offers the text of a file, for code that has come from another process."""
    _remembered.setdefault(filename, {})[text] = None
    if not isfile(filename) and not filename.endswith(("<string>", "<stdin>")):
        # For tracebacks and errors. An entry with no time is kept.
        lines = (decode_source(text) if isinstance(text, bytes) else text).splitlines(keepends=True)
        linecache.cache.setdefault(filename, (len(text), None, lines, filename))


def candidate_texts(code: CodeType, namespace: dict[str, Any]) -> Iterator[Text]:
    """Yields the likeliest text first. None is trusted: the caller compiles it and compares."""
    yield from _local_texts(code, namespace)
    yield from reversed([*_remembered.get(code.co_filename, ())])


def _local_texts(code: CodeType, namespace: dict[str, Any]) -> Iterator[Text]:
    filename = code.co_filename
    paths = [filename]
    module_file = namespace.get("__file__")
    if filename.startswith("<frozen "):
        frozen = sys.modules.get(filename.removeprefix("<frozen ").removesuffix(">"))
        paths = [module_file or getattr(frozen, "__file__", "")]
    elif isinstance(module_file, str) and module_file != filename:
        # The folder was moved, or the name is relative to an earlier working directory.
        if basename(module_file) == basename(filename):
            paths.append(module_file)

    files = [path for path in paths if isfile(path)]
    for path in files:
        with suppress(OSError):
            with FileIO(path) as file:  # Not `open`, which the user's test may have replaced.
                text = file.read()
            yield text
    if files:
        return

    if module_file in paths:  # A zip file, or another store that only the loader can read.
        loader = module_loader(namespace)
        for method, key in ("get_data", module_file), ("get_source", module_name(namespace)):
            with suppress(AttributeError, ImportError, OSError, ValueError):
                if stored := getattr(loader, method)(key):
                    yield stored
    # IPython, doctest and the REPL keep their text in linecache.
    if lines := linecache.getlines(filename):
        yield "".join(lines)
    if lines := _interactive_lines(code):
        yield "".join(lines)


def _interactive_lines(code: CodeType) -> list[str]:
    """Returns the input to the REPL or to `python -c`, which later Pythons keep apart."""
    lookup = getattr(linecache, "_getlines_from_code", None)
    return lookup(code) if lookup else []
