"""Short descriptions of arguments and carried values, such as `(float32[3], int32[])`."""

from __future__ import annotations

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from converter.backends.registry import Backends
from converter.runtime.values.kinds import is_staged
from converter.runtime.values.one_of import OneOf
from converter.state import tree
from converter.state.markers import UNBOUND

_MOST_PARTS, _DEEPEST = 6, 3
_LITERALS = (bool, int, float, complex, str, bytes, range, type(None))
_BRACKETS: dict[type, tuple[str, str]] = {tuple: ("(", ")"), list: ("[", "]"), dict: ("{", "}")}


def flatten(value: object, backends: Backends) -> tree.Node | None:
    if backends.owner(value):
        return None
    return tree.flatten(value, lambda other: tree.registered(other, backends.all()))


def describe(value: Any, backends: Backends, depth: int = 0) -> str:
    kind = type(value)
    if kind in _LITERALS:
        return reprlib.repr(value)
    if value is UNBOUND:
        return "unassigned"
    if kind is OneOf:
        cases = sorted(value.alternatives.values(), key=lambda case: case is not None)
        return " or ".join(describe(case, backends, depth) for case in cases)
    if is_staged(value):
        shape = getattr(value, "shape", None)
        return value.python_type.__name__ if shape is None else f"{value.dtype}{list(shape)}"
    if owner := backends.owner(value):
        return kind.__name__ if owner.is_stream(value) else str(owner.type_of(value).spec)
    if kind.__module__ == "numpy" and hasattr(value, "__array__"):
        return f"{value.dtype}[{', '.join(map(str, value.shape))}]"
    node = flatten(value, backends) if depth < _DEEPEST else None
    if node is None:
        return kind.__name__
    children = node[0]
    shown = [describe(child, backends, depth + 1) for child in children[:_MOST_PARTS]]
    if isinstance(value, dict):
        shown = [f"{reprlib.repr(key)}: {text}" for key, text in zip(value, shown, strict=False)]
    if len(children) > _MOST_PARTS:
        shown.append(f"and {len(children) - _MOST_PARTS} more")
    opening, closing = _BRACKETS.get(kind) or (f"{kind.__name__}(", ")")
    return f"{opening}{', '.join(shown)}{closing}"


def arguments(args: Sequence[Any], kwargs: Mapping[str, Any], backends: Backends) -> str:
    named = (f"{name}={describe(value, backends)}" for name, value in kwargs.items())
    return f"({', '.join([*(describe(value, backends) for value in args), *named])})"
