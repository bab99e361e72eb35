"""A packed result in a saved program, which no class of ours may be needed to load.

It is a dict of two entries: the tag or the length, and the arrays. The second key has an *outline*,
JSON that says how to make the value. Saved programs hold it, so each later release must read it.
"""

from __future__ import annotations

import ast
import collections
import json
import math
from collections.abc import Sequence
from typing import Any, cast

from converter.errors import StagingError

#: A list, whose first item is one of the words in `_read`.
Outline = list[Any]
_PREFIX = "converter 1 "
_CONTAINERS: dict[str, type] = {"list": list, "tuple": tuple, "deque": collections.deque}


def keys(first: str, outline: Outline) -> list[str]:
    return [first, _PREFIX + json.dumps(outline, separators=(",", ":"))]


def unsavable(what: str) -> StagingError:
    return StagingError(
        f"A result whose kind or length is traced holds {what}, so the program cannot be saved. "
        "Such a result may hold tensors, numbers, strings and None, in lists, tuples and dicts."
    )


def of_constant(value: object) -> Outline:
    if type(value) is float and not math.isfinite(value):  # It has no literal.
        return ["float", repr(value)]
    if type(value) in (list, tuple):
        return of_record(value, list(map(of_constant, cast(Sequence[object], value))))
    if type(value) is dict:
        return of_record(value, list(map(of_constant, value.values())))
    try:
        if type(ast.literal_eval(text := repr(value))) is type(value):
            return ["constant", text]
    except (ValueError, SyntaxError):
        pass
    raise unsavable(f"a {type(value).__name__}")


def of_record(model: object, fields: list[Outline]) -> Outline:
    """`model` is a container of the same type, and with the same keys."""
    if type(model) is dict:
        return ["dict", list(map(of_constant, model)), fields]
    return ["record", name_of(model), fields]


def name_of(container: object) -> str:
    kind = type(container)
    if kind not in _CONTAINERS.values() or getattr(container, "maxlen", None):
        raise unsavable(f"a {kind.__name__}")
    return kind.__name__


def is_saved(value: object) -> bool:
    if type(value) is not dict or len(value) != 2:
        return False
    return type(key := [*value][1]) is str and key.startswith(_PREFIX)


def to_python(saved: dict[str, Any]) -> Any:
    (_, key), (first, arrays) = saved, saved.values()
    return _read(json.loads(key.removeprefix(_PREFIX)), [first, *arrays])


def _read(outline: Outline, arrays: Sequence[Any]) -> Any:
    """The ints in an outline are positions in `arrays`."""
    match outline:
        case ["constant", text]:
            return ast.literal_eval(text)
        case ["float", text]:
            return float(text)
        case ["array", at]:
            return arrays[at]
        case ["number", at]:
            return arrays[at].item()
        case ["numpy", at]:
            return arrays[at].detach().cpu().numpy().copy()[()]
        case ["cut", whole, lengths]:
            return _read(whole, arrays)[tuple(slice(_read(n, arrays)) for n in lengths)]
        case ["record", kind, fields]:
            return _CONTAINERS[kind](_read(field, arrays) for field in fields)
        case ["dict", names, fields]:
            pairs = zip(names, fields, strict=True)
            return {_read(name, arrays): _read(field, arrays) for name, field in pairs}
        case ["choice", at, alternatives]:
            return _read(alternatives[str(int(arrays[at]))], arrays)
        case ["rows", kind, length, start, stop, item]:
            rows = ([x[n] for x in arrays[start:stop]] for n in range(int(arrays[length])))
            return _CONTAINERS[kind](_read(item, row) for row in rows)
        case ["within", start, inner]:
            return _read(inner, arrays[start:])
    raise ValueError("This result is from a program that a later version of converter saved.")
