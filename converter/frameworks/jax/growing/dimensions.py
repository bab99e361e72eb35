"""Symbolic dimensions that stand for traced lengths, with their values and their upper bounds."""

from __future__ import annotations

import dataclasses
import functools
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from converter.frameworks.jax import types
from converter.sizes import polynomials
from converter.sizes.dims import Dim
from converter.sizes.polynomials import Atom

_SCOPE = jax.export.SymbolicScope()


class Unsupported(Exception):
    """Padding would change this operation, and there is no rule to mask it."""


@dataclass(frozen=True)
class _Interval:
    low: int
    high: int

    def combine(self, function: Callable[[int, int], int], other: _Interval | int) -> _Interval:
        """For a function that is monotonic in each argument."""
        ends = _interval(other)
        results = [function(a, b) for a in (self.low, self.high) for b in (ends.low, ends.high)]
        return _Interval(min(results), max(results))

    def __add__(self, other: _Interval | int) -> _Interval:
        return self.combine(operator.add, other)

    def __mul__(self, other: _Interval | int) -> _Interval:
        return self.combine(operator.mul, other)

    def __neg__(self) -> _Interval:
        return self * -1

    def __sub__(self, other: _Interval | int) -> _Interval:
        return self + -other

    def __rsub__(self, other: int) -> _Interval:
        return -self + other

    def __pow__(self, exponent: int) -> _Interval:
        return functools.reduce(operator.mul, [self] * exponent)

    __radd__, __rmul__ = __add__, __mul__


def _interval(value: _Interval | int) -> _Interval:
    return value if isinstance(value, _Interval) else _Interval(value, value)


def _quotient(dividend: _Interval | int, divisor: _Interval | int) -> _Interval:
    ends = _interval(divisor)
    if ends.low <= 0 <= ends.high:
        ends = _Interval(1, max(ends.high, 1))
    return _interval(dividend).combine(operator.floordiv, ends)


_ON_INTERVALS: dict[str, Any] = {
    "floordiv": _quotient,
    "mod": lambda _, divisor: _Interval(0, _interval(divisor).high - 1),
    "max": lambda a, b: _interval(a).combine(max, b),
    "min": lambda a, b: _interval(a).combine(min, b),
}
_ON_INTS: dict[str, Any] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": max,
    "min": min,
}
_ON_ARRAYS = {**_ON_INTS, "max": jnp.maximum, "min": jnp.minimum}


@functools.lru_cache(maxsize=1024)
def _compiled(expression: str) -> CodeType:
    # A dimension prints in the language that `jax.export.symbolic_shape` reads.
    return compile(expression.replace("^", "**").strip(), "<dimension>", "eval")


def _evaluate(dimension: Any, names: Mapping[str, Any]) -> Any:
    try:
        return eval(_compiled(str(dimension)), {"__builtins__": {}}, names)
    except NameError:
        raise Unsupported("a size that is both traced and symbolic") from None


def is_symbolic(size: object) -> bool:
    return types.is_dimension_type(type(size))


class Dimensions:
    """One symbolic dimension for each traced length, which is `least` or more."""

    def __init__(
        self,
        lengths: Sequence[Any],
        capacities: Sequence[int],
        least: int,
        depth: int,
        scope: Any = None,
    ) -> None:
        """`depth` keeps the names apart from those of a call that is still being traced."""
        self._pattern = re.compile(rf"\blength{depth}_\d")
        self._names = [f"length{depth}_{number}" for number in range(len(lengths))]
        self.lengths, self._capacities, self._least = lengths, capacities, least
        self._scope, self._prefix = scope or _SCOPE, f"whole{depth}_"
        #: JAX cannot mix its sizes with ours, so it gets a variable for each of a call's.
        self._wholes: dict[str, Any] = {}
        variables = jax.export.symbolic_shape(",".join(self._names), scope=self._scope)
        # JAX takes each variable to be 1 or more.
        self.symbols = [variable + (least - 1) for variable in variables]

    def are_in(self, size: object) -> bool:
        return is_symbolic(size) and bool(self._pattern.search(str(size)))

    def is_own(self, size: object) -> bool:
        return self.are_in(size) or is_symbolic(size) and self._prefix in str(size)

    def symbol_for(self, size: Any) -> Any:
        if type(size) is not Dim:
            return size

        def of_variable(atom: Atom) -> Any:
            name = f"{self._prefix}{size.region.variables.index(atom)}_{atom.low}"
            self._wholes[name] = Dim(size.region, polynomials.of_atom(atom)) - (atom.low - 1)
            return jax.export.symbolic_shape(name, scope=self._scope)[0] + (atom.low - 1)

        return polynomials.evaluated(size.terms, of_variable)

    def _variables(self, lengths: Sequence[Any]) -> dict[str, Any]:
        pairs = zip(self._names, lengths, strict=True)
        return self._wholes | {name: n + (1 - self._least) for name, n in pairs}

    def _whole(self, size: Any) -> Any:
        return _evaluate(size, _ON_INTS | self._wholes) if self.is_own(size) else size

    def value(self, size: Any) -> Any:
        """What `size` is when the program runs."""
        if not self.are_in(size):
            return self._whole(size)
        lengths = [jnp.maximum(n, self._least) if self._least else n for n in self.lengths]
        for symbol, length in zip(self.symbols, lengths, strict=True):
            if size == symbol:
                return length
        return _evaluate(size, {**_ON_ARRAYS, **self._variables(lengths)})

    def capacity(self, size: Any) -> Any:
        if not self.are_in(size):
            return self._whole(size)
        ranges = [_Interval(self._least, capacity) for capacity in self._capacities]
        return max(_interval(_evaluate(size, {**_ON_INTERVALS, **self._variables(ranges)})).high, 0)

    def when_full(self, size: Any) -> Any:
        """What `size` is when every length is at its capacity."""
        return _evaluate(size, {**_ON_INTS, **self._variables(self._capacities)})

    def padded_shape(self, shape: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(map(self.capacity, shape))

    def lengths_of(self, shape: Sequence[Any]) -> list[Any]:
        return [self.value(size) if self.are_in(size) else None for size in shape]

    def masked(self, values: Any, shape: Sequence[Any], fill: Any = 0) -> Any:
        return masked(values, self.lengths_of(shape), fill)


def is_real(shape: Sequence[Any], lengths: Sequence[Any]) -> Any:
    """For each position in an array of this shape, whether it is outside the padding."""
    tests = [
        lax.broadcasted_iota(jnp.result_type(int), tuple(shape), axis) < length
        for axis, length in enumerate(lengths)
        if length is not None
    ]
    return functools.reduce(operator.and_, tests)


def masked(values: Any, lengths: Sequence[Any], fill: Any = 0) -> Any:
    """`values` with `fill` in the padding, where no gradient can flow."""
    if all(length is None for length in lengths):
        return values
    values = types.unsharded(values)  # Explicit sharding would need a mask that is split alike.
    return lax.select(is_real(values.shape, lengths), values, lax.full_like(values, fill))


def resized(values: Any, shape: Sequence[Any]) -> Any:
    if values.shape == tuple(shape):
        return values
    if jax.dtypes.issubdtype(values.dtype, jax.dtypes.prng_key):
        data = jax.random.key_data(values)
        data = resized(data, (*shape, *data.shape[len(shape) :]))
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(values))
    widths = [(0, new - old, 0) for old, new in zip(values.shape, shape, strict=True)]
    return lax.pad(values, lax.full_like(values, 0, shape=()), widths)


def taken(values: Any, positions: Any, axis: int) -> Any:
    """The rows at these positions along an axis. One outside the array gives any row."""
    if values.shape[axis] == 0:
        values = resized(values, [1 if at == axis else n for at, n in enumerate(values.shape)])
    rows = jnp.take(values, positions, axis=axis, mode="clip")
    return types.cast(rows, dataclasses.replace(types.type_of(values), shape=rows.shape))
