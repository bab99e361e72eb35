"""An array of traced length, such as `a[:n]` or `a[mask]`, where every shape must be static."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core import checks
from converter.runtime.values import aliases, positions, scalars
from converter.runtime.values.sequences import Array, Cursor
from converter.state.markers import Record

_ELEMENTWISE = frozenset("""
    abs absolute add arccos arcsin arctan arctan2 astype ceil clip copy cos cosh divide exp expm1
    floor isfinite isinf isnan log log10 log1p log2 logical_and logical_not logical_or maximum
    minimum multiply ones_like power round sign sin sinh sqrt square subtract tan tanh where
    zeros_like
""".split())  # fmt: skip
_MASKED_REDUCTIONS = frozenset("all any mean prod std sum var".split())
#: The padding repeats the first row, which changes none of these.
_EXTREMES = frozenset("amax amin argmax argmin max min".split())
FUNCTIONS = _ELEMENTWISE | _MASKED_REDUCTIONS | _EXTREMES | {"dot", "matmul", "norm"}


class Padded(Record):
    """The first `length` rows of `values`."""

    __array_priority__ = 1000  # So that an array on the left leaves the operator to this.
    is_mergeable = True

    def __init__(self, backend: Backend, values: Any, length: Any, has_checks: bool) -> None:
        self._backend, self._values, self._has_checks = backend, values, has_checks
        self._length = length

    @property
    def shape(self) -> tuple[Any, ...]:
        return self._length, *self._values.shape[1:]

    @property
    def size(self) -> Any:
        return functools.reduce(operator.mul, self.shape)

    def __iter__(self) -> Iterator[Any]:
        return Cursor(Array(self._backend, self._values, self._length), self._backend)

    def __reversed__(self) -> Iterator[Any]:
        backwards: Iterator[Any] = iter(self[::-1])
        return backwards

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if type(index) is tuple else [index]
        if type(first) is slice and all(
            part is None or type(part) in (int, slice) for part in rest
        ):
            return aliases.is_view(self._sliced(first, rest), self)
        if not rest and type(first) is Padded and first.ndim == 1 and first.dtype == "bool":
            self.fail_if(first._length != self._length, DIFFERENT_LENGTHS)
            size = min(len(self._values), len(first._values))
            rows, mask = self._values[:size], (first._values & first._is_real())[:size]
            return self._like(*positions.under_mask(self._backend, rows, mask))
        if not rest and hasattr(first, "__index__") and not getattr(first, "shape", ()):
            self.fail_if((first >= self._length) | (first < -self._length), _OUT_OF_BOUNDS)
            row = self._values[first + self._length * (first < 0)]
            return aliases.may_be(self._backend, row, [self._values])
        return refuse("this subscript")

    def __getattr__(self, name: str) -> Any:
        if name in ("dtype", "ndim"):
            return getattr(self._values, name)
        if name.startswith("_"):
            raise AttributeError(name)
        if name in FUNCTIONS:
            method = lambda array, *args, **kw: getattr(array, name)(*args, **kw)  # noqa: E731
            return functools.partial(call, name, method, self)
        return refuse("this use of it")

    def __matmul__(self, other: Any) -> Any:
        if type(other) is not Padded:
            return self._like(self._values @ other) if self.ndim == 2 else refuse("this `@`")
        if self.ndim != 1 or other.ndim != 1:
            refuse("this `@`")
        return _elementwise(operator.mul, self, other).sum()

    def with_fields(self, values: Iterable[Any]) -> Any:
        made = super().with_fields(values)
        return aliases.is_view(made, made._values)

    def fail_if(self, failed: Any, message: str) -> None:
        if self._has_checks and (where := Location.current()):
            checks.fail_if(self._backend, failed, message, where)

    def _like(self, values: Any, length: Any = None) -> Padded:
        length = self._length if length is None else length
        return Padded(self._backend, values, length, self._has_checks)

    def _sliced(self, part: slice, rest: list[Any]) -> Padded:
        rows = self._values[:, *rest]
        if part.start is None and part.stop is None and part.step is None:
            return self._like(rows)
        picked = positions.range_of(self._backend, part, self._length, self.fail_if)
        return self._like(*positions.in_range(self._backend, rows, *picked))

    def _is_real(self) -> Any:
        ranks = self._backend.apply("arange", len(self._values))
        return (ranks < self._length).reshape(-1, *[1] * (self.ndim - 1))


_OUT_OF_BOUNDS = "IndexError: index is out of bounds"
DIFFERENT_LENGTHS = "ValueError: the lengths of these arrays differ"


def refuse(use: str) -> NoReturn:
    raise StagingError(
        f"A traced slice or mask made an array of traced length, and {use} needs a static one. "
        "Such an array allows arithmetic, reductions, slices, `for`, and assignment to a slice or "
        "a mask. It cannot be returned. Keep the whole array instead, and choose its items with "
        "`where`."
    )


def values_of(padded: Padded) -> Any:
    return padded._values


def call(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The framework's function of this name, on arguments that may be padded."""
    if Padded not in map(type, [*args, *kwargs.values()]):
        return function(*args, **kwargs)
    first = args[0] if args else None
    kwargs = {key: value for key, value in kwargs.items() if value is not None}
    if name in _ELEMENTWISE and not kwargs and (name != "where" or len(args) == 3):
        return _elementwise(function, *args)
    if type(first) is Padded:
        if name in ("dot", "matmul") and len(args) == 2:
            return first @ args[1]
        if name == "norm" and len(args) == 1 and not kwargs:
            return function(first._backend.apply("where", first._is_real(), first._values, 0))
        if name in _MASKED_REDUCTIONS | _EXTREMES and kwargs.keys() <= {"axis", "ddof"}:
            return _reduce(name, function, *args, **kwargs)
    return refuse(f"`{name}`")


def _reduce(name: str, function: Any, padded: Padded, /, axis: Any = None, **kwargs: Any) -> Any:
    if axis is not None and type(axis) is not int:
        refuse("a tuple of axes")
    if axis is not None and axis % padded.ndim:
        return padded._like(function(padded._values, axis=axis, **kwargs))
    if name in _MASKED_REDUCTIONS:
        return function(padded._values, axis=axis, where=padded._is_real(), **kwargs)
    padded.fail_if(padded._length == 0, f"ValueError: {name} of an empty array")
    return function(padded._values, axis=axis)


def _elementwise(function: Callable[..., Any], *args: Any) -> Padded:
    first, *others = padded = [arg for arg in args if type(arg) is Padded]
    for arg in args:
        rank = getattr(arg, "ndim", 0)
        is_array = type(rank) is int and rank >= first.ndim or type(arg) in (list, tuple)
        if rank != first.ndim if type(arg) is Padded else is_array:
            refuse("combining it with this other array")
    for other in others:
        if other._length is not first._length:
            first.fail_if(other._length != first._length, DIFFERENT_LENGTHS)
    rows = min(len(arg._values) for arg in padded)
    return first._like(function(*(a._values[:rows] if type(a) is Padded else a for a in args)))


def _define_operators() -> None:
    def define(name: str, function: Any, order: int = 1) -> None:
        setattr(Padded, f"__{name}__", lambda *args: _elementwise(function, *args[::order]))

    for name in "abs neg invert eq ne lt le gt ge".split():
        define(name, getattr(operator, name))
    for name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():
        define(name, getattr(operator, f"__{name}__"))
        define(f"r{name}", getattr(operator, f"__{name}__"), -1)
    for name in "bool len array setitem rmatmul str format".split():
        setattr(Padded, f"__{name}__", lambda *_, **__: refuse("this use of it"))


_define_operators()


def length_of(padded: Padded) -> Any:
    return scalars.to_int(padded._backend, padded._length)
