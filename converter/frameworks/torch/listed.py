"""What `tolist()` gives for a tensor whose length depends on data: a list that can be read."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import torch

from converter.backends.protocol import Backend
from converter.frameworks.torch import sizes
from converter.frameworks.torch.operators import pieces
from converter.runtime.library.calling.framework_calls import as_list, unadapted
from converter.runtime.values import kinds, sequences
from converter.runtime.values.kinds import Staged
from converter.runtime.values.number import numbers
from converter.state import log


def is_wanted(method: object) -> bool:
    tensor = getattr(method, "__self__", None)
    is_tolist = isinstance(tensor, torch.Tensor) and getattr(method, "__name__", "") == "tolist"
    return is_tolist and tensor is not None and sizes.depends_on_data(*tensor.shape)


def of(backend: Backend, tensor: torch.Tensor) -> Any:
    if not sizes.depends_on_data(*tensor.shape):
        return as_list(backend, tensor)
    if sizes.depends_on_data(tensor.shape[0]):
        return Listed(backend, tensor)
    return log.made([of(backend, tensor[at]) for at in range(len(tensor))])


class Listed(Staged):
    python_type = list
    is_mergeable = has_traced_length = True

    def __init__(self, backend: Backend, tensor: torch.Tensor) -> None:
        self.backend, self.tensor = backend, tensor.detach().clone()

    def length(self) -> Any:
        return self.backend.length(self.tensor)

    def rows(self) -> _Items:
        return _Items(self.backend, self.tensor, self.length())

    def contains(self, item: Any) -> Any:
        if self.tensor.dim() > 1 or not numbers.is_numeric(item, self.backend):
            self.refuse("searching it for this")
        return self.backend.truth((self.tensor == item).any())

    def __getitem__(self, index: Any) -> Any:
        part = self.backend.get_item(self.tensor, index)
        return Listed(self.backend, part) if type(index) is slice else of(self.backend, part)

    def passed_to(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if (use := pieces.on_stacked(unadapted(callee))) is None:
            return NotImplemented
        args, kwargs = kinds.replaced_in((args, kwargs), lambda value: value.exported())
        return use.function(*args, **kwargs)

    def exported(self) -> torch.Tensor:
        return self.tensor.clone()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(list, name):
            raise AttributeError(name)
        self.refuse(f"`{name}`")

    def _in_another_way(self, *_: object) -> NoReturn:
        self.refuse("any use but a loop, an index, `len` or `in`")

    __iter__ = __len__ = __setitem__ = __delitem__ = __add__ = __radd__ = _in_another_way
    __eq__ = __ne__ = __lt__ = __gt__ = __mul__ = __hash__ = _in_another_way


@dataclass(eq=False)
class _Items(sequences.Array):
    def assemble(self, values: Iterator[Any]) -> Any:
        return of(self.backend, next(values))

    def without_first(self, count: int) -> _Items:
        rest = super().without_first(count)
        return _Items(self.backend, rest.array, rest.length)

    def reversed(self) -> _Items:
        return _Items(self.backend, self.array.flip(0), self.length)
