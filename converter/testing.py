"""Runs passes on their own, for their tests."""

from __future__ import annotations

from typing import TypeVar

from converter import api
from converter.options import Options
from converter.transformers.base import Base

__all__ = ["apply_passes", "source_after"]

T = TypeVar("T")


def _only(passes: tuple[type[Base], ...]) -> Options:
    return Options(passes=Options.checked(passes=passes).passes, built_in=())


def apply_passes(function: T, *passes: type[Base]) -> T:
    """`function` as a live function after these passes and no others."""
    converted: T = api.convert_with(function, _only(passes))
    return converted


def source_after(function: object, *passes: type[Base]) -> str:
    """The source of `function` after these passes and no others."""
    return api.source_with(function, _only(passes))
