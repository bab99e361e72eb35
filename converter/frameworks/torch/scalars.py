"""`item()`, kept out of the graph where a tensor will do.

A data-dependent symbol breaks the backward pass of a block, and the export to ONNX of any branch
or loop with a gradient that comes after it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import sympy
import torch

from converter.frameworks.torch import internals, numbers, values
from converter.frameworks.torch.control import resizing
from converter.frameworks.torch.taping.session import Session

#: The name of the factor by which each operator scales its second argument.
_FACTORS = {"add": "alpha", "sub": "alpha", "addcmul": "value", "addcdiv": "value"}
_PLAIN_TERMS = (sympy.Symbol, sympy.Number, sympy.Add, sympy.Mul, sympy.core.relational.Relational)


def item(session: Session, tensor: torch.Tensor) -> object:
    if (size := session.size_of(tensor)) is not None:
        return size if session.depth else values.admit(size)
    if session.depth and tensor.is_floating_point():
        return _as_number(session, tensor)
    if (lowest := values.lowest(tensor)) is not None and lowest >= 0:
        return session.run(resizing.as_size, tensor, lowest)
    result = session.run(torch.Tensor.item, tensor)
    if not session.depth and internals.has_symbols(result):
        for symbol in internals.expression_of(result).free_symbols:
            session.items[symbol] = tensor, internals.version_of(tensor)
    return result


def as_tensor_test(session: Session, test: torch.SymBool) -> torch.Tensor | torch.SymBool:
    """A comparison of items, made again on their tensors if those still hold them."""
    expression = internals.simplified(test)
    sources = {symbol: session.items.get(symbol) for symbol in expression.free_symbols}
    tensors = {
        symbol: source[0]
        for symbol, source in sources.items()
        if source and source[1] is not None and internals.version_of(source[0]) == source[1]
    }
    is_plain = all(isinstance(x, _PLAIN_TERMS) for x in sympy.preorder_traversal(expression))
    if session.depth or not tensors or len(tensors) < len(sources) or not is_plain:
        return test
    scalars = {symbol: _as_number(session, tensor) for symbol, tensor in tensors.items()}
    return values.mark_number(internals.evaluate(expression, scalars))


def with_factor_folded(
    func: Callable[..., Any], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Callable[[], Any] | None:
    """For a call whose `alpha` or `value` is a tensor, as an optimizer's is: one with no `item`."""
    operator = name.removeprefix("_foreach_").removesuffix("_")
    if operator not in _FACTORS:
        return None
    keyword, options = _FACTORS[operator], dict(kwargs)
    factor = options.pop(keyword, args[3] if keyword == "value" and len(args) == 4 else None)
    if not isinstance(factor, torch.Tensor) or len(args) < 2:
        return None

    def call() -> Any:
        operands = list(args[:3])
        scaled = operands[1]
        if isinstance(scaled, list | tuple):
            factors = factor.unbind() if factor.dim() else [factor] * len(scaled)
            operands[1] = [x * f for x, f in zip(scaled, factors, strict=True)]
        else:
            operands[1] = scaled * factor.reshape(())
        return func(*operands, **options)

    return call


def _as_number(session: Session, tensor: torch.Tensor) -> torch.Tensor:
    return values.mark_number(session.run(_widened, tensor))


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    dtype = torch.float64 if tensor.is_floating_point() else torch.int64
    return numbers.converted(tensor.detach().reshape(()), (), dtype, "cpu")
