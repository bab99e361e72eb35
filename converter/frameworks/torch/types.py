"""PyTorch's values as `ArrayType`s, and the types that hold a value on each of several paths."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import sympy
import torch

from converter.backends.values import ArrayType
from converter.frameworks.torch import numbers, sizes, values
from converter.frameworks.torch.sizes import Growing, Int, Size, Varying


@dataclasses.dataclass(frozen=True)
class Counter(ArrayType):
    """An int that a loop carries, and that never falls below `lowest`."""

    lowest: int = 0


def type_of(value: Any) -> ArrayType:
    if isinstance(value, torch.Tensor):
        shape = tuple(map(sizes.described, value.shape))
        return ArrayType(shape, _name(value.dtype), values.is_number(value), str(value.device))
    if hasattr(value, "dtype"):
        return ArrayType(tuple(value.shape), str(value.dtype), detail="cpu")
    return ArrayType((), _name(numbers.dtype_of(value)), weak=True, detail="cpu")


def promote(first: ArrayType, second: ArrayType) -> ArrayType:
    if first.weak == second.weak:
        dtype = numbers.promoted(dtype_of(first), dtype_of(second))
    else:
        number, tensor = (first, second) if first.weak else (second, first)
        dtype = numbers.giving_way(dtype_of(number), dtype_of(tensor))
    device = second.detail if first.detail in (None, "cpu") else first.detail
    return ArrayType(first.shape, _name(dtype), first.weak and second.weak, device)


def is_number(kind: ArrayType) -> bool:
    return kind.weak and not kind.shape


def dtype_of(kind: ArrayType) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, kind.dtype)
    return dtype


def device_of(kind: ArrayType) -> str:
    return str(kind.detail or "cpu")


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


class Joiner:
    """Finds the types for one branch, or for one trace of a loop.

    A loop's are a guess from one iteration, which the next trace confirms or weakens.
    """

    def __init__(self, closed: Collection[sympy.Symbol], is_loop: bool) -> None:
        self._closed, self._is_loop = closed, is_loop
        self._groups: dict[Hashable, int] = {}

    def __call__(self, paths: Sequence[Any], kinds: Sequence[ArrayType | None]) -> ArrayType | None:
        real = [kind for kind in kinds if kind is not None]
        if all(is_number(kind) and kind.dtype == "int64" for kind in real):
            return self._counter(paths, kinds) if self._is_loop and len(paths) == 3 else None
        shapes = [kind.shape or () for kind in real]
        if len(set(map(len, shapes))) > 1 or any(map(sizes.is_loose, shapes)):
            return None
        by_path = [None if kind is None else kind.shape for kind in kinds]
        shape = tuple(
            self._size([None if s is None else sizes.first_size(s[axis]) for s in by_path])
            for axis in range(len(shapes[0]))
        )
        if None in shape:
            return None
        return functools.reduce(promote, [dataclasses.replace(k, shape=shape) for k in real])

    @staticmethod
    def _counter(paths: Sequence[Any], kinds: Sequence[ArrayType | None]) -> Counter | None:
        start = values.lowest(paths[0])
        if start is None or start < 0 or any(k and k.detail != "cpu" for k in kinds):
            return None
        for value in paths[1:]:
            if isinstance(value, (int, *values.TRACEABLE)):
                lowest = values.lowest(value)
                if lowest is None or lowest < start:
                    return None
        return Counter((), "int64", True, "cpu", start)

    def _size(self, paths: Sequence[Int | None]) -> int | Size | Varying | Growing | None:
        real = [size for size in paths if size is not None]
        if not self._is_inner(real[0]) and all(sizes.difference(n, real[0]) == 0 for n in real):
            return sizes.described(real[0])
        if self._is_loop and len(paths) == 3:
            before, entering, after = paths
            if before is not None and entering is not None and after is not None:
                if self._is_inner(entering) and not self._is_inner(after):
                    return None  # It is fixed after one iteration, which the runtime sets apart.
                if growing := self._growing(before, entering, after):
                    return growing
        key = tuple(None if size is None else sizes.expression(size) for size in paths)
        group = self._groups.setdefault(key, len(self._groups))
        return Varying(group, min(1, *map(sizes.lowest, real)))

    def _growing(self, before: Int, entering: Int, after: Int) -> Growing | None:
        step = sizes.difference(after, entering)
        if step is None or step <= 0:
            return None
        count = sympy.expand((sizes.expression(entering) - sizes.expression(before)) / step)
        is_guess = count == 0
        is_confirmed = count.is_Symbol and sizes.is_count(count, entering)
        return Growing(sizes.described(before), step) if is_guess or is_confirmed else None

    def _is_inner(self, size: Int) -> bool:
        return any(symbol in self._closed for symbol in sizes.expression(size).free_symbols)
