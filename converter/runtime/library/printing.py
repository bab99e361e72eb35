"""`print`, when the compiled program runs."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from converter.runtime.core import conditions
from converter.runtime.core.session import state

if TYPE_CHECKING:
    from converter.runtime.namespace import Runtime

_BRACKETS: dict[type, tuple[str, str]] = {list: ("[", "]"), tuple: ("(", ")"), dict: ("{", "}")}
_FIELD = re.compile("\0([0-9]+)\0")


class Placeholder:
    """A traced value in an f-string. `print` shows it at run time, without its format."""

    def __init__(self, value: Any, is_printed: bool) -> None:
        self._text = f"\0{len(state.printed)}\0" if is_printed else "<traced value>"
        state.printed.append(value)

    def __format__(self, spec: str) -> str:
        return self._text

    def __repr__(self) -> str:
        return self._text


def _text_parts(text: str) -> list[Any]:
    pieces = _FIELD.split(text) if state.printed else [text]
    return [state.printed[int(piece)] if at % 2 else piece for at, piece in enumerate(pieces)]


def print_(runtime: Runtime, /, *values: Any, **options: Any) -> None:
    sep, end = options.get("sep"), options.get("end")
    parts: list[Any] = []
    for position, value in enumerate(values):
        parts += [" " if sep is None else sep] if position else []
        parts += (
            _parts(runtime, value) if _holds_traced(runtime, value) else _text_parts(str(value))
        )
    backend = next(filter(None, map(runtime.backends.tracer, parts)), None)
    if backend is None and state.recordings:  # Whether it prints is traced, though what is not.
        backend = next(iter(runtime.backends.tracing()), None)
    backend = backend or next(
        (b for b in runtime.backends.tracing() if state.is_compiling or b.stages_every_print()),
        None,
    )
    if backend is None:
        return print(*values, **options)
    parts.append("\n" if end is None else end)
    backend.print(parts, options.get("file"), conditions.on_this_path(backend, True))


def _holds_traced(runtime: Runtime, value: Any, depth: int = 0) -> bool:
    if type(value) in _BRACKETS and depth < 8:  # Deeper than that, it may hold itself.
        items = value.values() if type(value) is dict else value
        return any(_holds_traced(runtime, item, depth + 1) for item in items)
    return runtime.backends.tracer(value) is not None


def _parts(runtime: Runtime, value: Any) -> list[Any]:
    if type(value) not in _BRACKETS:
        return [value]
    opening, closing = _BRACKETS[type(value)]
    parts = [opening]
    for position, item in enumerate(value):
        parts += [", "] if position else []
        if type(value) is dict:
            parts.append(f"{item!r}: ")
            item = value[item]
        parts += _parts(runtime, item) if _holds_traced(runtime, item) else [repr(item)]
    return [*parts, ",)" if type(value) is tuple and len(value) == 1 else closing]
