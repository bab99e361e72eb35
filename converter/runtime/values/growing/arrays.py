"""An array with an axis of traced length, such as `a[:n]`, where every shape must be static."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from converter.backends.growth import Padding
from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.runtime.core import checks, frames
from converter.runtime.core.session import state
from converter.runtime.values.growing import lengths
from converter.runtime.values.growing.lengths import Size
from converter.runtime.values.growing.positions import Positions
from converter.runtime.values.kinds import Staged
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.sequences import Cursor
from converter.sizes import dims
from converter.state import tree

OUT_OF_BOUNDS = "index is out of bounds"
DIFFERENT_LENGTHS = "the lengths of these arrays differ"


class Padded(Staged):
    """The first `lengths[axis]` items along each axis of `values`. None means the whole axis.

    The padding holds anything, and no gradient flows from it.
    """

    __array_ufunc__ = None
    #: Reads one row without making the others.
    row_at: Callable[[Any], Any] | None = None
    #: Set on the array that a loop hands to an iteration.
    carried: object = None

    def __init__(
        self, backend: Backend, values: Any, lengths: Sequence[Any], is_window: bool = False
    ) -> None:
        self.backend, self.values, self.lengths = backend, values, tuple(lengths)
        #: It is short only at the end of an array, so code that needs a static shape may take it
        #: to be full, under a check.
        self.is_window = is_window

    @property
    def shape(self) -> tuple[Any, ...]:
        pairs = zip(self.lengths, self.values.shape, strict=True)
        return tuple(size if length is None else length for length, size in pairs)

    @property
    def sizes(self) -> list[Size]:
        """One for each axis of traced length."""
        pairs = zip(self.lengths, self.values.shape, strict=True)
        return [Size(length, size) for length, size in pairs if length is not None]

    @property
    def ndim(self) -> int:
        return len(self.lengths)

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def size(self) -> Any:
        total = functools.reduce(operator.mul, self.shape)
        return lengths.noted(self.backend, total, self.values.size)

    @property
    def at(self) -> Any:
        return padding_of(self.backend).updater(self)

    def __getitem__(self, index: Any) -> Any:
        return padding_of(self.backend).read(self, index)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("values", "lengths", "backend"):
            raise AttributeError(name)
        if not callable(getattr(self.values, name)):
            return call(_named(name, lambda array: getattr(array, name)), self)
        method = _named(name, lambda array, *args, **kw: getattr(array, name)(*args, **kw))
        return functools.partial(call, method, self)

    def passed_to(self, callee: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        return padding_of(self.backend).call(callee, args, kwargs)

    def rows(self) -> Positions:
        return Positions.up_to(self.backend, sized.for_user(self.shape[0]), self._row)

    def _row(self, position: Any) -> Any:
        if self.row_at is not None:
            return self.row_at(position)
        is_window = self.is_window and self.lengths[0] is None
        return of(self.backend, self.values[position], self.lengths[1:], is_window)

    def tolist(self) -> Any:
        rows = Positions.up_to(self.backend, self.shape[0], lambda at: _as_python(self._row(at)))
        return frames.current_runtime().call(list)(Cursor(rows, self.backend))

    def item(self) -> Any:
        return numbers.as_number(self.backend, self.scalar())

    def nonzero(self) -> Any:
        return padding_of(self.backend).nonzero(self)

    def length(self) -> Any:
        return self.shape[0]

    def truth(self) -> Any:
        error = ValueError("The truth value of an array that is not of size 1 is ambiguous")
        checks.require(self.backend, self.size != 1, error)
        return self.backend.truth(self._first())

    def scalar(self) -> Any:
        error = TypeError("only an array of size 1 can be converted to a Python scalar")
        checks.require(self.backend, self.size != 1, error)
        return self._first()

    def _first(self) -> Any:
        return padding_of(self.backend).resized(self.values, [1] * self.ndim).reshape(())

    def contains(self, item: Any) -> Any:
        return (self == item).any()

    def full(self) -> Any:
        """The array with a static shape, which is checked when the program runs."""
        for length, most in self.sizes:
            checks.require(self.backend, length != most, not_full(most))
        return self.values

    @property
    def python_type(self) -> type:  # type: ignore[override]
        return type(self.values)

    def exported(self) -> Any:
        # `function` exports its results outside any line, and can return them at their length.
        if self.is_window and Location.current():
            return self.full()
        return Padded(self.backend, padding_of(self.backend).padded(*parts_of(self)), self.lengths)

    def to_python(self) -> Any:
        """The array at its true length. After `vmap`, a list of them."""
        own = [length for length in self.lengths if length is not None]
        if getattr(own[0], "ndim", 0):
            return [
                Padded(
                    self.backend, row, [n if n is None else n[at] for n in self.lengths]
                ).to_python()
                for at, row in enumerate(self.values)
            ]
        return self.values[tuple(slice(n if n is None else int(n)) for n in self.lengths)]

    def __repr__(self) -> str:
        shape = ["?" if n is not None else s for n, s in zip(self.lengths, self.shape, strict=True)]
        return f"<{self.dtype}[{', '.join(map(str, shape))}] of traced length>"


class ByFormula(Padded):
    """A vector with a formula for each item. A loop over it needs no capacity."""

    def __init__(
        self, backend: Backend, length: Any, row_at: Callable[[Any], Any], what: str
    ) -> None:
        self.backend, self.lengths, self.is_window = backend, (length,), False
        self.row_at, self._what = row_at, what

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.lengths

    def made(self) -> Padded:
        assert self.row_at is not None
        length, most = lengths.sized(self.backend, self.lengths[0], self._what)
        values = self.row_at(self.backend.apply("arange", most))
        return Padded(self.backend, padding_of(self.backend).padded(values, [length]), [length])

    @property
    def values(self) -> Any:
        return self.made().values


def _as_python(array: Any) -> Any:
    return frames.current_runtime().call(array.tolist)()


def _named(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    function.__name__ = name
    return function


def _define_operators() -> None:
    def define(name: str, function: Callable[..., Any], order: int = 1) -> None:
        setattr(Padded, f"__{name}__", lambda *operands: call(function, *operands[::order]))

    def refuse(use: str) -> Callable[..., Any]:
        def method(*_: Any, **__: Any) -> Any:
            raise refusal(use)

        return method

    for name in "abs neg pos invert eq ne lt le gt ge".split():
        define(name, getattr(operator, name))
    for name in "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift".split():
        define(name, getattr(operator, f"__{name}__"))
        define(f"r{name}", getattr(operator, f"__{name}__"), -1)
    for name in "bool len array format".split():
        setattr(Padded, f"__{name}__", refuse(f"`{name}` in code that is not converted"))


_define_operators()


def padding_of(backend: Backend) -> Padding:
    padding = backend.padding()
    assert padding is not None
    return padding


def of(backend: Backend, values: Any, own: Sequence[Any], is_window: bool = False) -> Any:
    """`values` with these lengths, each traced, static or None. A plain array if none is traced."""
    if any(map(dims.is_whole, own)):
        shape = [n if dims.is_whole(n) else size for n, size in zip(own, values.shape, strict=True)]
        values = padding_of(backend).resized(values, shape)
    traced = [
        None if length is None or dims.is_whole(length) else lengths.noted(backend, length, most)
        for length, most in zip(own, values.shape, strict=True)
    ]
    is_static = all(length is None for length in traced)
    return values if is_static else Padded(backend, values, traced, is_window)


def parts_of(array: Any) -> tuple[Any, tuple[Any, ...]]:
    """The values and the lengths of an array, padded or not."""
    if isinstance(array, Padded):
        made = operand(array)
        return made.values, made.lengths
    return array, (None,) * getattr(array, "ndim", 0)


def operand(value: Any) -> Any:
    """`value` as the back end's functions on padded arrays take it."""
    if isinstance(value, Padded):
        return value.made() if isinstance(value, ByFormula) else value
    return value.exported() if isinstance(value, Staged) else value


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A function of the framework's arrays, on arguments that may be padded or a traced `size`."""
    for leaf in tree.leaves((args, kwargs)):
        if isinstance(leaf, Padded | Size):
            owner = state.session.backends.owner
            backend = leaf.backend if isinstance(leaf, Padded) else owner(leaf.length)
            assert backend is not None
            return padding_of(backend).call(function, args, kwargs)
    return function(*args, **kwargs)


def size(backend: Backend, count: Any, what: str = "this array") -> Any:
    """A size that may be traced, as an argument of `call`."""
    count = sized.known(count.scalar() if isinstance(count, Staged) else count)
    if not (backend.owns(type(count)) and backend.is_traced(count) and hasattr(count, "dtype")):
        return count
    if not lengths.is_known(count):
        checks.require(backend, count < 0, ValueError("negative dimensions are not allowed"))
    return lengths.sized(backend, count, what)


def not_full(size: int) -> ValueError:
    return ValueError(
        f"This needs a static shape, and a slice that reaches outside its array has fewer than "
        f"{size if type(size) is int else 'its'} items"
    )


def not_of_length(size: int) -> ValueError:
    return ValueError(
        DIFFERENT_LENGTHS + (f": this needs a length of {size}" if type(size) is int else "")
    )


def refusal(use: str, obstacle: str = "") -> StagingError:
    because = f", because of {obstacle}" if obstacle else ""
    return StagingError(
        f"This array has a traced length, and {use} needs a static one{because}. Use the whole "
        "array instead and choose its items with `where`, or make the length static."
    )
