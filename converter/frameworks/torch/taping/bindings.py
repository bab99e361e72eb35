"""What a tape's tensors and symbols are in one run of it."""

from __future__ import annotations

from typing import Any

import sympy
import torch

from converter.errors import StagingError
from converter.frameworks.torch import internals, values
from converter.state import tree


class Bindings:
    def __init__(self) -> None:
        self._tensors: dict[int, torch.Tensor] = {}
        self._expressions: dict[sympy.Expr, Any] = {}

    def bind(self, recorded: Any, actual: Any, sizes: bool = False) -> None:
        if isinstance(recorded, torch.Tensor):
            self._tensors.setdefault(id(recorded), actual)
            for axis, size in enumerate(recorded.shape if sizes else ()):
                if isinstance(size, torch.SymInt):
                    self.bind(size, actual.shape[axis])
        elif isinstance(recorded, values.SYMBOLIC):
            self._expressions.setdefault(internals.expression_of(recorded), actual)
        elif (old := tree.flatten(recorded)) and (new := tree.flatten(actual)):
            for pair in zip(old[0], new[0], strict=True):
                self.bind(*pair, sizes=sizes)

    def value_of(self, recorded: Any) -> Any:
        if isinstance(recorded, torch.Tensor):
            return self._tensors[id(recorded)]
        if not isinstance(recorded, values.SYMBOLIC):
            return recorded
        for expression in (internals.expression_of(recorded), internals.simplified(recorded)):
            if (value := self.evaluate(expression)) is not None:
                return value
        raise StagingError(
            f"The symbolic number {recorded} is used where the tracer cannot tell what it "
            "came from. Keep it in a tensor, or pass the tensor whose size it is."
        )

    def evaluate(self, expression: sympy.Expr) -> Any:
        """None if one of its symbols is unknown."""
        if expression in self._expressions:
            return self._expressions[expression]
        for symbol in expression.free_symbols - self._expressions.keys():
            if (value := self._solve(symbol)) is None:
                return None
            self._expressions[symbol] = value
        return internals.evaluate(expression, self._expressions)

    def _solve(self, symbol: sympy.Symbol) -> Any:
        for bound, value in self._expressions.items():
            if symbol not in bound.free_symbols:
                continue
            if bound.is_Equality and bound.args == (symbol, 1):  # `item()` of a Boolean tensor.
                return torch.sym_ite(value, 1, 0)
            if bound.is_Add or bound.is_Mul:
                rest, term = bound.as_independent(symbol, as_Add=True)
                factor, unknown = term.as_coeff_Mul()
                is_linear = unknown == symbol and factor.is_Integer and symbol.is_integer
                if is_linear and rest.free_symbols <= self._expressions.keys():
                    value = value - internals.evaluate(rest, self._expressions) if rest else value
                    return value if factor == 1 else value // int(factor)
        return None
