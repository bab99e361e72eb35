"""Straight-line Python, written once for a trace, so that a cached call interprets nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


class Source:
    """No text of the user's goes into it: keys and names are constants like any other value."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._namespace: dict[str, Any] = {}

    def constant(self, value: Any) -> str:
        name = f"c{len(self._namespace)}"
        self._namespace[name] = value
        return name

    def function(self, parameters: str, lines: Iterable[str]) -> Callable[..., Any]:
        namespace = {**self._namespace, "__name__": __name__}
        text = "\n    ".join([f"def generated({parameters}):", *lines])
        exec(compile(text, "<converter.function>", "exec"), namespace)
        function: Callable[..., Any] = namespace.pop("generated")
        return function


def tuple_of(expressions: Iterable[str]) -> str:
    return f"({''.join(f'{expression}, ' for expression in expressions)})"
