"""Traced tensors that no input decides, such as `torch.tensor(3).log2()`, and their contents.

They stay traced, so that a loop on one is staged. Their contents are computed only for code that
needs Python's values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from converter.frameworks.torch import internals, values
from converter.frameworks.torch.taping import effects

_MOST_ITEMS = 1 << 16
_LONGEST_RECIPE = 64


class _NoDraws(effects.Probe):
    def watch(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        super().watch(operator, args, kwargs)
        if self.is_random:
            raise RuntimeError("A draw is not the same on each run.")


@dataclass(eq=False)
class _Recipe:
    func: Callable[..., Any]
    arguments: tuple[Sequence[Any], Mapping[str, Any]]
    #: By `id`, for each tensor among the arguments.
    sources: dict[int, _Entry]
    length: int

    @functools.cached_property
    def results(self) -> list[torch.Tensor]:
        args, kwargs = values.map_leaves(self._real, self.arguments)
        return values.tensors(self.func(*args, **kwargs))

    def _real(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if values.is_constant(tensor) else self.sources[id(tensor)].contents()


@dataclass
class _Entry:
    tensor: torch.Tensor
    recipe: _Recipe
    position: int
    version: int | None
    loop: object

    def contents(self) -> torch.Tensor:
        return self.recipe.results[self.position]


class Known:
    def __init__(self, was_written: Callable[[torch.Tensor], bool]) -> None:
        self._entries: dict[int, _Entry] = {}
        self._was_written = was_written
        #: Stands for the innermost loop that is being recorded.
        self.loop: object = None

    def note(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> None:
        """A call that wrote nothing has given `result`."""
        sources = {}
        for leaf in values.leaves((args, kwargs)):
            if entry := self._entry(leaf):
                sources[id(leaf)] = entry
            elif not values.is_constant(leaf):
                return
        length = 1 + max((entry.recipe.length for entry in sources.values()), default=0)
        if length > _LONGEST_RECIPE or "empty" in getattr(func, "__name__", ""):
            return
        recipe = _Recipe(func, values.map_leaves(lambda x: x, (args, kwargs)), sources, length)
        for position, tensor in enumerate(values.tensors(result)):
            is_small = type(size := tensor.numel()) is int and size <= _MOST_ITEMS
            if is_small and not tensor.requires_grad and not tensor.is_meta:
                entry = _Entry(tensor, recipe, position, internals.version_of(tensor), self.loop)
                self._entries.setdefault(id(tensor), entry)

    def may_know(self, value: object) -> bool:
        return self._entry(value) is not None

    def contents(self, value: object) -> torch.Tensor | None:
        """The real tensor that `value` always holds."""
        if (entry := self._entry(value)) is None:
            return None
        try:
            with internals.tracer_suspended(), _NoDraws():
                return entry.contents()
        except (RuntimeError, IndexError):  # It is left to fail at run time.
            return None

    def _entry(self, value: object) -> _Entry | None:
        entry = self._entries.get(id(value))
        if entry is None or values.is_number(value):
            return entry
        # A loop may yet write to a tensor from before it, for the next iteration to read.
        is_as_made = entry.version == internals.version_of(entry.tensor) and entry.loop is self.loop
        return entry if is_as_made and not self._was_written(entry.tensor) else None
