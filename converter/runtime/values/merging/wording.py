"""Says why paths cannot be merged, and what to write instead."""

from __future__ import annotations

import enum
import reprlib
from typing import Any

from converter.backends.protocol import Backend
from converter.runtime.values.kinds import Typed, is_staged
from converter.runtime.values.merging.merge import RETURN_VALUE, Mismatch
from converter.runtime.values.number.numbers import PYTHON_NUMBERS, is_numeric
from converter.runtime.values.one_of import MOST_ALTERNATIVES, MOST_IN_A_LOOP, OneOf
from converter.state.markers import UNBOUND


def describe(value: Any, backend: Backend) -> str:
    kind = type(value)
    if value is UNBOUND:
        return "unassigned"
    if value is None:
        return "None"
    if kind is OneOf:
        cases = [describe(case, backend) for case in list(value.alternatives.values())[:4]]
        return " or ".join(cases) + (" or others" if len(value.alternatives) > 4 else "")
    if is_staged(value):
        return f"a {value.python_type.__name__}"
    if kind in PYTHON_NUMBERS or kind in (str, bytes):
        return f"the {kind.__name__} {reprlib.repr(value)}"
    if isinstance(value, enum.Enum):
        return f"`{kind.__name__}.{value.name}`"
    if is_numeric(value, backend):
        return str((value.type if kind is Typed else backend.type_of(value)).spec)
    if isinstance(value, dict):
        return f"a {kind.__name__} with the keys {reprlib.repr(list(value))}"
    if isinstance(value, list | tuple | set):
        return f"a {kind.__name__} of length {len(value)}"
    return f"`{value.__qualname__}`" if hasattr(value, "__qualname__") else f"a {kind.__name__}"


def _subject(label: str) -> str:
    return label.capitalize() if label.startswith("the ") else f"`{label}`"


def branch_mismatch(mismatch: Mismatch, backend: Backend, after_jump: bool) -> str:
    first, second = describe(mismatch.first, backend), describe(mismatch.second, backend)
    if after_jump:
        found = f"is {first} if a jump has skipped this line, and {second} if not. The jump is"
    else:
        found = f"is {first} when this test is true, and {second} when it is false. The test is"
    return f"{_subject(mismatch.label)} {found} traced, so {_remedy(mismatch, 'the branch')}"


def raise_mismatch(mismatch: Mismatch, backend: Backend) -> str:
    first, second = describe(mismatch.first, backend), describe(mismatch.second, backend)
    return (
        f"{_subject(mismatch.label)} is {first} if this raises, and {second} if not. That is "
        f"traced, and a handler would catch it, so {_remedy(mismatch, 'the `try`')}"
    )


def call_mismatch(mismatch: Mismatch, backend: Backend) -> str:
    first, second = describe(mismatch.first, backend), describe(mismatch.second, backend)
    what = "The result" if mismatch.label.startswith(RETURN_VALUE) else "An argument"
    return (
        f"{what} of this recursive function holds {first} at one level, and {second} at another. "
        "The recursion is staged, so they must have one structure and shape. Pass positions in a "
        "whole array, and not its parts."
    )


def loop_mismatch(mismatch: Mismatch, backend: Backend) -> str:
    first, second = describe(mismatch.first, backend), describe(mismatch.second, backend)
    return (
        f"{_subject(mismatch.label)} is {first} before an iteration of this loop, and {second} "
        f"after it. The loop is staged, so {_remedy(mismatch, 'the loop')}"
    )


def _remedy(mismatch: Mismatch, construct: str) -> str:
    label, values = mismatch.label, (mismatch.first, mismatch.second)
    if mismatch.problem == "count":
        return (
            f"it would be one of too many Python objects: the most is {MOST_IN_A_LOOP} in a loop, "
            f"and {MOST_ALTERNATIVES} elsewhere. Use a number to stand for each case."
        )
    if label.startswith(RETURN_VALUE):
        return (
            "every path must return the same structure and shapes. Return a stand-in, such as "
            "-1 or zeros, and a flag beside it if need be."
        )
    if mismatch.problem == "shape":
        return (
            "it must keep one shape. Give it its final shape from the start, padded if need be, "
            "and write into that."
        )
    if mismatch.problem == "size":
        return (
            "its size would be traced. Make an array of the largest size before "
            f"{construct}, write into that, and count the items."
        )
    if any(value is UNBOUND for value in values):
        return (
            f"it needs a value on every path. Assign it before {construct}, with the shape that "
            f"it will have: {label} = zeros_like(...)"
        )
    return (
        "it can differ only in its numbers and arrays. Use a number to stand for each case, or "
        f"move the code that uses it into {construct}."
    )
