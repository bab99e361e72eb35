"""Runs a jaxpr with symbolic dimensions on padded arrays, by a rule for each primitive.

Padding holds anything, NaN included, and so does its gradient. A rule never lets either cross
into a real position. It masks with a select, because a select also cuts off the gradient.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from converter.frameworks.jax import jaxprs, versions
from converter.frameworks.jax.growing.dimensions import Dimensions, Unsupported, resized
from converter.frameworks.jax.growing.trims import trimmed


@dataclass
class PaddedEquation:
    """One equation, and the padded values of its operands."""

    equation: Any
    operands: list[Any]
    sizes: Dimensions

    @property
    def name(self) -> str:
        return str(self.equation.primitive.name)

    @property
    def params(self) -> dict[str, Any]:
        return dict(self.equation.params)

    @property
    def shapes(self) -> list[tuple[Any, ...]]:
        """The operands' shapes, with symbolic dimensions."""
        return [variable.aval.shape for variable in self.equation.invars]

    @property
    def result_shape(self) -> tuple[Any, ...]:
        return tuple(self.equation.outvars[0].aval.shape)

    def masked(self, number: int, fill: Any = 0) -> Any:
        return self.sizes.masked(self.operands[number], self.shapes[number], fill)

    def bind(self, *operands: Any, **changes: Any) -> Any:
        """The primitive itself, with a capacity in place of each symbolic size."""

        def padded(value: Any) -> Any:
            return tuple(map(padded, value)) if type(value) is tuple else self.sizes.capacity(value)

        primitive = self.equation.primitive
        params = {name: padded(value) for name, value in self.params.items()} | changes
        with self.equation.ctx.manager:
            return versions.bind(primitive, operands, params)

    def unsupported(self) -> Unsupported:
        return Unsupported(f"the primitive `{self.name}`")


Rule = Callable[[PaddedEquation], Any]
#: By a primitive's name: its rule, and whether the rule may copy real items into the padding.
_RULES: dict[str, tuple[Rule, bool]] = {}


def rule(names: str, spreads: bool = True) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names.split(), (function, spreads)))
        return function

    return register


def run(jaxpr: Any, sizes: Dimensions, *arguments: Any) -> list[Any]:
    given, apply = [*getattr(jaxpr, "consts", ()), *arguments], functools.partial(_results, sizes)
    return jaxprs.interpret(getattr(jaxpr, "jaxpr", jaxpr), given, apply, lambda atom: atom.val)


def _results(sizes: Dimensions, equation: Any, operands: list[Any]) -> Sequence[Any]:
    step = PaddedEquation(equation, operands, sizes)
    are_several = equation.primitive.multiple_results
    if not any(sizes.is_own(size) for each in jaxprs.walk(equation) for size in _sizes_in(each)):
        result = step.bind(*step.operands)
        return list(result) if are_several else [result]
    if step.name not in _RULES:
        raise step.unsupported()
    function, spreads = _RULES[step.name]
    result, fitted = function(step), []
    for value, variable in zip(result if are_several else [result], equation.outvars, strict=True):
        shape = variable.aval.shape
        value = resized(value, sizes.padded_shape(shape)) if shape else value
        value = sizes.masked(value, shape) if spreads and jaxprs.has_gradient(value) else value
        fitted.append(trimmed(value, sizes.lengths_of(shape)))
    return fitted


def _sizes_in(equation: Any) -> Iterator[Any]:
    """Everything in an equation that may be a symbolic dimension."""
    for variable in [*equation.invars, *equation.outvars]:
        yield from getattr(variable.aval, "shape", ())
    pending = list(equation.params.values())
    while pending:
        value = pending.pop()
        if type(value) is tuple:
            pending += value
        else:
            yield value
