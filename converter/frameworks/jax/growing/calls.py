"""Calls a JAX function on padded arrays.

The function is traced with a symbolic dimension for each traced length, so JAX itself works out
what it means at every length. `equations.run` then runs that jaxpr at the capacities.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import gc
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from converter.backends.protocol import Backend
from converter.frameworks.jax import jaxprs, types, versions
from converter.frameworks.jax.growing import equations
from converter.frameworks.jax.growing.dimensions import (
    Dimensions,
    Unsupported,
    is_symbolic,
    resized,
)
from converter.frameworks.jax.growing.trims import trimmed
from converter.python.context import setting
from converter.runtime.core import checks
from converter.runtime.values.growing import arrays, lengths
from converter.runtime.values.growing.arrays import Padded
from converter.runtime.values.growing.lengths import Size
from converter.runtime.values.kinds import Staged
from converter.sizes import dims
from converter.sizes.dims import Dim

#: Up to this capacity, a function that has no rule is traced once for each length.
_MOST_VARIANTS = 16
_MOST_GROUPED = 4
#: What JAX raises when it needs a size that is static, or larger, or equal to another.
_SHAPE_ERRORS = (
    versions.InconclusiveDimensionOperation,
    TypeError,
    ValueError,
    IndexError,
    NotImplementedError,
)


#: How many calls are being traced around this one.
_depth = contextvars.ContextVar("depth", default=0)


class _Failure(NamedTuple):
    when: Any
    error: Exception


@dataclass
class _Result:
    value: Any
    failures: list[_Failure] = field(default_factory=list)


@dataclass
class _Group:
    """Traced lengths that are taken to be equal."""

    members: list[Any]
    most: int

    @property
    def length(self) -> Any:
        return self.members[0]

    @property
    def distinct(self) -> list[Any]:
        """One of each set of members that are known to be equal."""
        return [*{lengths.origin_of(member): member for member in self.members}.values()]

    def __contains__(self, value: Any) -> bool:
        return any(value is member for member in self.members)


def _is_leaf(value: Any) -> bool:
    return isinstance(value, Staged | Size)


def call(
    backend: Backend,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    leaves, tree = jax.tree.flatten((tuple(args), dict(kwargs)), is_leaf=_is_leaf)

    def flat(*given: Any) -> Any:
        positional, named = jax.tree.unflatten(tree, given)
        return function(*positional, **named)

    try:
        result = _Call(backend, flat, [*map(arrays.operand, leaves)]).result()
    except Unsupported as obstacle:
        name = str(getattr(function, "__name__", type(function).__name__)).strip("_")
        raise arrays.refusal(f"`{name}`", str(obstacle)) from None
    for when, error in result.failures:
        checks.require(backend, when, error)
    return result.value


def _hides_tracers(leaf: Any) -> bool:
    """Whether this is an object that JAX cannot open, around arrays of the symbolic trace."""
    held = [*getattr(leaf, "__dict__", {}).values(), *gc.get_referents(leaf)]
    return any(isinstance(value, jax.core.Tracer) for value in held)


def _partitions(groups: list[_Group]) -> Iterator[list[_Group]]:
    if not groups:
        yield []
        return
    first = groups[0]
    for rest in _partitions(groups[1:]):
        yield [first, *rest]
        for at, other in enumerate(rest):
            yield [_joined([first, other]), *rest[:at], *rest[at + 1 :]]


def _joined(groups: Sequence[_Group]) -> _Group:
    members = [member for group in groups for member in group.members]
    return _Group(members, dims.least(group.most for group in groups))


class _Call:
    def __init__(self, backend: Backend, function: Callable[..., Any], leaves: list[Any]) -> None:
        self._backend, self._function, self._leaves = backend, function, leaves
        self._padded = [leaf for leaf in leaves if isinstance(leaf, Padded)]
        self._sizes = [leaf for leaf in leaves if type(leaf) is Size]
        found: dict[object, list[_Group]] = {}
        for length, most in [
            *(size for array in self._padded for size in array.sizes),
            *self._sizes,
        ]:
            found.setdefault(lengths.origin_of(length), []).append(_Group([length], most))
        self._groups = [*map(_joined, found.values())]
        self._are_windows = not self._sizes and all(array.is_window for array in self._padded)

    def result(self) -> _Result:
        if not self._groups:
            return _Result(self._function(*self._leaves))
        try:
            return self._at_every_length()
        except Exception as obstacle:
            if self._are_windows:
                return self._pinned([(group, group.most) for group in self._groups])
            if not isinstance(obstacle, (Unsupported, *_SHAPE_ERRORS)):
                raise
            return self._at_some_lengths(obstacle)

    def _at_every_length(self) -> _Result:
        """With as few of the lengths taken to be equal as the function allows."""
        groups, errors = self._groups, []
        few = len(groups) <= _MOST_GROUPED
        choices = sorted(_partitions(groups), key=len)[::-1] if few else [groups, [_joined(groups)]]
        for chosen in choices:
            for least in range(min(2, *(group.most for group in chosen)) + 1):
                try:
                    traced = self._traced(chosen, least)
                except _SHAPE_ERRORS as error:
                    errors.append(error)
                    if least and not isinstance(error, versions.InconclusiveDimensionOperation):
                        break
                else:
                    return self._with_short_lengths(traced(), chosen, least)
        raise errors[-1]

    def _at_some_lengths(self, obstacle: Exception) -> _Result:
        """For a function that takes only the size of another argument, or needs a static one."""
        sizes = {n for leaf in self._leaves for n in _static_sizes(leaf) if n != 1}
        subsets = [[group] for group in self._groups] + [self._groups] * (len(self._groups) > 1)
        for size, subset in itertools.product(sorted(sizes), subsets):
            if all(size <= group.most for group in subset) and self._takes_only(subset, size):
                with contextlib.suppress(Unsupported, *_SHAPE_ERRORS):
                    return self._pinned([(group, size) for group in subset])
        group = _joined(self._groups)
        if len(self._groups) == 1 and group.most <= _MOST_VARIANTS:
            return self._with_short_lengths(None, [group], group.most + 1)
        # A mistake that has nothing to do with the lengths is raised as it is.
        self._fixed([(group, group.most)], True).result()
        raise obstacle if isinstance(obstacle, Unsupported) else Unsupported("")

    def _takes_only(self, groups: list[_Group], size: int) -> bool:
        """Whether the function rejects lengths that are a little different from `size`."""
        try:
            self._fixed([(group, size + 1) for group in groups], True).result()
        except _SHAPE_ERRORS:
            return True
        except Unsupported:
            pass
        return False

    # Symbolic lengths

    def _traced(self, groups: list[_Group], least: int) -> Callable[[], _Result]:
        given = [n for leaf in self._leaves for n in getattr(leaf, "shape", ()) if is_symbolic(n)]
        sizes = Dimensions(
            [group.length for group in groups],
            [group.most for group in groups],
            least,
            _depth.get(),
            given[0].scope if given else None,
        )
        symbols = {id(n): s for g, s in zip(groups, sizes.symbols, strict=True) for n in g.members}
        arrays_given = [leaf for leaf in self._leaves if _has_symbols(leaf)]

        def symbol_for(size: Any) -> Any:
            return symbols[id(size)] if id(size) in symbols else sizes.symbol_for(size)

        shapes = [tuple(map(symbol_for, array.shape)) for array in arrays_given]
        contents = [arrays.parts_of(array)[0] for array in arrays_given]
        outputs: list[Any] = []

        def symbolic(*placeholders: Any) -> list[Any]:
            remaining = iter(placeholders)

            def argument(leaf: Any) -> Any:
                if _has_symbols(leaf):
                    return next(remaining)
                return symbol_for(leaf.length if type(leaf) is Size else leaf)

            outputs.extend(jax.tree.flatten(self._function(*map(argument, self._leaves))))
            return [leaf for leaf in outputs[0] if isinstance(leaf, jax.core.Tracer)]

        abstract = [
            jax.ShapeDtypeStruct(shape, array.dtype, weak_type=jax.typeof(array).weak_type)
            for array, shape in zip(contents, shapes, strict=True)
        ]
        with setting(_depth, _depth.get() + 1), jax.check_tracer_leaks(False):
            jaxpr = jax.make_jaxpr(symbolic)(*abstract)

        def run() -> _Result:
            if least and jaxpr.effects:
                raise Unsupported("its prints or checks")
            pairs = zip(contents, shapes, strict=True)
            values = [resized(array, sizes.padded_shape(shape)) for array, shape in pairs]
            results = zip(equations.run(jaxpr, sizes, *values), jaxpr.out_avals, strict=True)
            return _Result(
                outputs[1].unflatten(self._outputs(outputs[0], results, sizes, groups)),
                [
                    _Failure(other != group.length, ValueError(arrays.DIFFERENT_LENGTHS))
                    for group in groups
                    for other in group.distinct[1:]
                ],
            )

        return run

    def _outputs(
        self,
        leaves: list[Any],
        results: Iterator[tuple[Any, Any]],
        sizes: Dimensions,
        groups: list[_Group],
    ) -> Iterator[Any]:
        known = {str(s): group.length for s, group in zip(sizes.symbols, groups, strict=True)}

        def length_of(size: Any) -> Any:
            if str(size) not in known:
                inputs = [str(size), str(sizes.symbols), *sizes.lengths]
                length = lengths.noted(
                    self._backend, sizes.value(size), sizes.capacity(size), *inputs
                )
                known[str(size)] = length
            return known[str(size)]

        for leaf in leaves:
            if not isinstance(leaf, jax.core.Tracer):
                if _hides_tracers(leaf):
                    raise Unsupported(f"its result, a {type(leaf).__name__}")
                yield length_of(leaf) if sizes.are_in(leaf) else sizes.value(leaf)
                continue
            values, kind = next(results)
            traced = [*filter(sizes.are_in, kind.shape)]
            is_window = self._are_windows and all(
                sizes.when_full(size) == sizes.capacity(size) for size in traced
            )
            own = [length_of(size) if sizes.are_in(size) else None for size in kind.shape]
            yield arrays.of(self._backend, values, own, is_window)

    # Static lengths

    def _fixed(self, choices: Sequence[tuple[_Group, int]], is_taken: Any) -> _Call:
        """The same call with these static lengths. No gradient flows unless it `is_taken`."""

        def size_of(length: Any) -> int | None:
            return next((size for group, size in choices if length in group), None)

        def guarded(value: Any) -> Any:
            if is_taken is True or not jaxprs.has_gradient(value):
                return value
            return lax.select(is_taken, value, lax.stop_gradient(value))

        def fixed(leaf: Any) -> Any:
            if not isinstance(leaf, Padded):
                size = size_of(leaf.length if type(leaf) is Size else leaf)
                return guarded(leaf) if size is None else size
            sizes = [*map(size_of, leaf.lengths)]
            shape = [n if s is None else s for n, s in zip(leaf.values.shape, sizes, strict=True)]
            rest = [n if s is None else None for n, s in zip(leaf.lengths, sizes, strict=True)]
            values = guarded(resized(leaf.values, shape))
            return arrays.of(self._backend, values, rest, leaf.is_window)

        return _Call(self._backend, self._function, [*map(fixed, self._leaves)])

    def _pinned(self, choices: Sequence[tuple[_Group, int]]) -> _Result:
        result = self._fixed(choices, True).result()
        for group, size in choices:
            error = arrays.not_full(size) if self._are_windows else arrays.not_of_length(size)
            result.failures[:0] = [_Failure(n != size, error) for n in group.distinct]
        return result

    def _with_short_lengths(
        self, general: _Result | None, groups: list[_Group], least: int
    ) -> _Result:
        """`general`, which holds for lengths of `least` or more, beside a call for each other."""
        if not least and general:
            return general
        value, is_first = general and general.value, general is None
        failures = general.failures if general else []
        for group, size in itertools.product(groups, range(least)):
            is_taken = group.length == size
            try:
                result = self._fixed([(group, size)], is_taken).result()
            except (ArithmeticError, *_SHAPE_ERRORS) as error:
                failures.append(_Failure(is_taken, error))
                continue
            failures += [_Failure(when & is_taken, error) for when, error in result.failures]
            chosen = functools.partial(self._chosen, is_taken, group.length, size)
            try:
                value = (
                    result.value
                    if is_first
                    else jax.tree.map(chosen, result.value, value, is_leaf=_is_leaf)
                )
            except ValueError:
                raise Unsupported("the form of its result") from None
            is_first = False
        if is_first:
            raise failures[-1].error
        return _Result(value, failures)

    def _chosen(self, test: Any, length: Any, size: int, first: Any, second: Any) -> Any:
        """`first if test else second`, where `test` means that `length` is `size`."""
        if first is second:
            return first
        if not all(isinstance(v, Padded | jax.Array | int | float) for v in (first, second)):
            if first == second:
                return first
            raise Unsupported("the form of its result")
        sides = [v.values if isinstance(v, Padded) else jnp.asarray(v) for v in (first, second)]
        if sides[0].ndim != sides[1].ndim:
            raise Unsupported("the rank of its result")
        shape = [*map(max, sides[0].shape, sides[1].shape)]

        def length_of(one: Any, other: Any, most: int) -> Any:
            if one is other or dims.is_whole(one) and dims.is_whole(other) and one == other:
                return None if dims.is_whole(one) else one
            if other is length and type(one) is int and one == size:
                return length
            return lengths.noted(self._backend, jnp.where(test, one, other), most)

        own = [*map(length_of, *(getattr(v, "shape", ()) for v in (first, second)), shape)]
        kind = types.promote(*(types.type_of(resized(side, shape)) for side in sides))
        values = lax.select(test, *(types.cast(resized(side, shape), kind) for side in sides))
        is_window = getattr(second, "is_window", False)
        return arrays.of(self._backend, trimmed(values, own), own, is_window)


def _static_sizes(leaf: Any) -> list[int]:
    return [size for size in getattr(leaf, "shape", ()) if dims.is_whole(size)]


def _has_symbols(leaf: Any) -> bool:
    is_traced = isinstance(leaf, jax.core.Tracer)
    return isinstance(leaf, Padded) or is_traced and Dim in map(type, leaf.shape)
