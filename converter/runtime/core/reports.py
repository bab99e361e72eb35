"""Describes an exception to a back end, which raises it when the traced values in it are known."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from converter.backends.failures import Check, copy_of
from converter.backends.protocol import Backend
from converter.backends.values import Field
from converter.errors import NOWHERE, Location
from converter.state import tree

PLACEHOLDER = "<traced value>"


@dataclass(frozen=True)
class _Gap:
    """Stands for a traced value, or for a text that has some. Its fields hold no values."""

    parts: tuple[str | Field, ...]
    is_text: bool


def message_of(error: Exception) -> str:
    name = type(error).__name__
    notes = "".join(f", as {note}" for note in getattr(error, "__notes__", ()))
    return (f"{name}: {error}" if str(error) else name) + notes


def check_for(
    backend: Backend, error: Exception, where: Location, is_users: bool
) -> tuple[Check, list[Any]]:
    """The check that raises `error`, and the traced values that the error holds."""
    values: list[Any] = []

    def without_value(field: Field) -> Field:
        values.append(field.value)
        return field._replace(value=None)

    def gap_for(value: object) -> Any:
        if getattr(type(value), "python_type", None) is str and hasattr(value, "parts"):
            parts = (p if isinstance(p, str) else without_value(p) for p in value.parts)
            return _Gap(tuple(parts), is_text=True)
        if backend.owns(type(value)) and backend.is_traced(value):
            return _Gap((without_value(Field(value)),), is_text=False)
        return PLACEHOLDER if hasattr(type(value), "exported") else value

    template = _changed(error, gap_for)
    complete = functools.partial(_completed, template, where, is_users)
    unknown = complete(None)
    if not values:
        return unknown, values
    return Check(unknown.message, unknown.error, is_users, len(values), complete), values


def forget_values(backend: Backend, error: Exception) -> None:
    """Put placeholders where `error` holds traced values."""
    without = check_for(backend, error, NOWHERE, False)[0].error
    assert without is not None
    error.args = without.args
    vars(error).update(vars(without))


def _completed(
    template: Exception, where: Location, is_users: bool, contents: Sequence[Any] | None
) -> Check:
    remaining: Iterator[Any] = iter(contents or ())

    def written(field: Field) -> str:
        return PLACEHOLDER if contents is None else field.written(next(remaining))

    def filled(value: object) -> Any:
        if type(value) is not _Gap:
            return value
        if value.is_text or contents is None:
            return "".join(p if isinstance(p, str) else written(p) for p in value.parts)
        array = next(remaining)
        return array if array.ndim else array.item()

    error = _changed(template, filled)
    try:
        message = message_of(error)
    except Exception:  # Its `__str__` needs a number where it has the placeholder.
        message = type(error).__name__
    return Check(f"{message} ({where})", error, is_users)


def _changed(error: Exception, change: Callable[[Any], Any]) -> Exception:
    """A copy of `error`, with `change` applied to what its arguments and attributes hold."""
    copy = copy_of(error)
    copy.args, attributes = tree.mapped(change, (copy.args, vars(copy)), copying=tree.Copying.ALL)
    vars(copy).update(attributes)
    return copy
