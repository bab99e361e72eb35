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
    #: The real tensors from outside the call that it reads, which export makes constants of.
    outside: list[torch.Tensor]

    @functools.cached_property
    def results(self) -> list[torch.Tensor]:
        args, kwargs = values.map_leaves(self._real, self.arguments)
        return values.tensors(self.func(*args, **kwargs))

    def _real(self, tensor: torch.Tensor) -> torch.Tensor:
        return self.sources[id(tensor)].contents() if id(tensor) in self.sources else tensor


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
        #: A real tensor is no input, as under export.
        self.takes_real_tensors = torch.compiler.is_exporting() and internals.has_tracer()

    def note(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> None:
        """A call that wrote nothing has given `result`."""
        sources, outside = {}, []
        for leaf in values.leaves((args, kwargs)):
            if entry := self._entry(leaf, from_outside=True):
                sources[id(leaf)] = entry
                outside += entry.recipe.outside
            elif self._is_outside(leaf):
                outside.append(leaf)
            elif not values.is_constant(leaf):
                return
        length = 1 + max((entry.recipe.length for entry in sources.values()), default=0)
        if length > _LONGEST_RECIPE or "empty" in getattr(func, "__name__", ""):
            return
        arguments = values.map_leaves(lambda x: x, (args, kwargs))
        recipe = _Recipe(func, arguments, sources, length, [*{id(x): x for x in outside}.values()])
        for position, tensor in enumerate(values.tensors(result)):
            is_small = type(size := tensor.numel()) is int and size <= _MOST_ITEMS
            if is_small and not tensor.requires_grad and not tensor.is_meta:
                entry = _Entry(tensor, recipe, position, internals.version_of(tensor), self.loop)
                self._entries.setdefault(id(tensor), entry)

    def may_know(self, value: object) -> bool:
        return self._entry(value) is not None

    def contents(self, value: object) -> torch.Tensor | None:
        """The real tensor that `value` always holds."""
        entry = self._entry(value)
        return None if entry is None else self._computed(entry)

    def contents_and_sources(self, tensor: torch.Tensor) -> tuple[Any, list[torch.Tensor]] | None:
        """As `contents`, if real tensors are constants too, with the tensors that must stay so."""
        if self._is_outside(tensor):
            return tensor, [tensor]
        entry = self._entry(tensor, from_outside=True)
        if entry is None or any(map(self._was_written, entry.recipe.outside)):
            return None
        found = self._computed(entry)
        return None if found is None else (found, [tensor, *entry.recipe.outside])

    def _is_outside(self, value: object) -> bool:
        if type(value) is not torch.Tensor or not self.takes_real_tensors or self.loop is not None:
            return False
        return not (values.is_constant(value) or self._was_written(value))

    @staticmethod
    def _computed(entry: _Entry) -> torch.Tensor | None:
        try:
            with internals.tracer_suspended(), _NoDraws():
                return entry.contents()
        except (RuntimeError, IndexError):  # It is left to fail at run time.
            return None

    def _entry(self, value: object, from_outside: bool = False) -> _Entry | None:
        entry = self._entries.get(id(value))
        if entry is not None and entry.recipe.outside and not from_outside:
            return None
        if entry is None or values.is_number(value):
            return entry
        # A loop may yet write to a tensor from before it, for the next iteration to read.
        is_as_made = entry.version == internals.version_of(entry.tensor) and entry.loop is self.loop
        return entry if is_as_made and not self._was_written(entry.tensor) else None
