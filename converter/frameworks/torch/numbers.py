"""Python numbers that a staged block carries, as 64-bit scalar tensors that behave like them.

They are never written in place, and they give way in promotion.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from converter.frameworks.torch import internals, values
from converter.frameworks.torch.taping.session import Session

_BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()
_OPERATORS: dict[str, Callable[..., Any]] = {
    name: getattr(operator, f"__{name}__")
    for name in [*_BINARY, *"neg pos abs invert eq ne lt le gt ge".split()]
}
# What PyTorch calls them by the time that a mode sees them.
_SYNONYMS = {
    "div": "truediv",
    "true_divide": "truediv",
    "floor_divide": "floordiv",
    "remainder": "mod",
    "positive": "pos",
    "bitwise_not": "invert",
    "bitwise_and": "and",
    "bitwise_or": "or",
    "bitwise_xor": "xor",
}
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "minimum": torch.sym_min,
    "maximum": torch.sym_max,
    **{name: _OPERATORS[name] for name in "add sub mul neg floordiv mod".split()},
}
_KEEP_BOOLS = frozenset("and or xor eq ne lt le gt ge".split())
_PROMOTING = frozenset("where clamp clamp_min clamp_max clip minimum maximum".split())
_FACTORIES = frozenset("arange zeros ones empty eye rand randn randint linspace".split())
_TAKE_TENSORS = frozenset("stack isin searchsorted bucketize index_put masked_fill fill".split())


def dtype_of(number: Any) -> torch.dtype:
    """The dtype that holds a Python or symbolic number."""
    if isinstance(number, torch.Tensor):
        return number.dtype
    if isinstance(number, (bool, torch.SymBool)):
        return torch.bool
    if isinstance(number, (int, torch.SymInt)):
        return torch.int64
    return torch.complex128 if isinstance(number, complex) else torch.float64


@functools.cache
def promoted(first: torch.dtype, second: torch.dtype) -> torch.dtype:
    with internals.tracer_suspended():  # It would be a node of the graph.
        return torch.promote_types(first, second)


def giving_way(number: torch.dtype, tensor: torch.dtype) -> torch.dtype:
    """The dtype of an operation between a Python number and a tensor."""
    if _kind(number) <= _kind(tensor):
        return tensor
    if _kind(number) == 1:
        return torch.int64
    real = tensor if tensor.is_floating_point else torch.get_default_dtype()
    return promoted(real, torch.complex32) if number.is_complex else real


def _kind(dtype: torch.dtype) -> int:
    return 3 if dtype.is_complex else 2 if dtype.is_floating_point else int(dtype != torch.bool)


def call(session: Session, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`func(*args, **kwargs)`, where some argument stands for a Python number."""
    name, reflected, in_place = _operator_of(func)
    others = [t for t in values.tensors((args, kwargs)) if not values.is_number(t)]
    if name in _OPERATORS and not kwargs:
        if not others:
            return _between_numbers(session, name, args[::-1] if reflected else args)
        if in_place and values.is_number(args[0]):
            func = _OPERATORS[name]
    elif in_place and values.is_number(args[0]):
        args = (session.run(torch.clone, args[0]), *args[1:])
    if name not in _OPERATORS and name not in _PROMOTING | _TAKE_TENSORS:
        # It may be a size or an option, which cannot be a tensor. A method's tensor stays one.
        kept = 0 if name in _FACTORIES or not args or isinstance(args[0], tuple | list) else 1
        rest, kwargs = values.map_leaves(
            functools.partial(_if_known, session), (args[kept:], kwargs)
        )
        args = (*args[:kept], *rest)
    promotes = name in _OPERATORS or name in _PROMOTING

    device = next((t.device for t in others if t.device.type != "cpu"), None)

    def placed(value: Any) -> Any:
        """Only the operators take a scalar from the CPU beside a tensor on another device."""
        is_operand = name in _PROMOTING | _TAKE_TENSORS or values.is_differentiable(value)
        if not values.is_number(value) or not is_operand or value.device == device:
            return adapted(value)
        return session.run(torch.Tensor.to, adapted(value), device)

    def adapted(value: Any) -> Any:
        if not values.is_number(value) or not (promotes or values.is_differentiable(value)):
            return value
        if name == "where" and value is args[0]:
            return value
        partners = [t for t in others if _kind(t.dtype) >= _kind(value.dtype)]
        if promotes and partners and all(t.dim() for t in partners):
            return value  # A scalar tensor gives way here already, and keeps its precision.
        common = functools.reduce(promoted, [t.dtype for t in partners], torch.bool)
        dtype = giving_way(value.dtype, common)
        return value if dtype == value.dtype else session.run(torch.Tensor.to, value, dtype)

    # With a dtype of its own to go to, a float should not pass through the default one.
    if "dtype" not in kwargs and name not in ("to", "double", "item", "_to_list"):
        args, kwargs = values.map_leaves(
            adapted if device is None or name in _OPERATORS else placed, (args, kwargs)
        )
    return session.run(func, *args, **kwargs)


def follow_size(session: Session, name: str, args: Sequence[Any], result: torch.Tensor) -> None:
    found = list(map(session.size_of, args))
    if name in _ON_SIZES and all(size is not None for size in found):
        with internals.tracer_suspended():
            session.note_size(result, _ON_SIZES[name](*found))


def _if_known(session: Session, value: Any) -> Any:
    if (size := session.size_of(value)) is not None:
        return size
    if not values.is_number(value) or (contents := session.known.contents(value)) is None:
        return value
    with internals.tracer_suspended():
        return contents.item()


def _between_numbers(session: Session, name: str, args: tuple[Any, ...]) -> Any:
    dtype = functools.reduce(promoted, map(dtype_of, args))
    negative_power = name == "pow" and isinstance(args[1], int) and args[1] < 0
    if name == "truediv" or negative_power:
        dtype = promoted(dtype, torch.float64)
    elif dtype == torch.bool and name not in _KEEP_BOOLS:
        dtype = torch.int64
    operands = [
        session.run(converted, value, (), dtype, "cpu")
        if dtype_of(value) != dtype
        and not (type(value) is int and name != "truediv")
        or isinstance(value, values.SYMBOLIC)
        else value
        for value in args
    ]
    result = values.mark_number(session.run(_OPERATORS[name], *operands))
    if name not in ("floordiv", "mod") or type(args[1]) is int and args[1] > 0:
        follow_size(session, name, args, result)
    return values.mark_lowest(result, _lowest(name, args) if dtype == torch.int64 else None)


def _lowest(name: str, args: tuple[Any, ...]) -> int | None:
    first, second = values.lowest(args[0]), values.lowest(args[-1])
    if first is None or second is None:
        return None
    if name == "add":
        return first + second
    if name == "sub" and type(args[1]) is int:
        return first - second
    return first * second if name == "mul" and min(first, second) >= 0 else None


@functools.cache
def _operator_of(func: Any) -> tuple[str, bool, bool]:
    """The operator that `func` implements, and whether it is reflected or in place."""
    name = getattr(func, "__name__", "")
    if not name.startswith("__"):
        return _SYNONYMS.get(name.rstrip("_"), name.rstrip("_")), False, name.endswith("_")
    name = name.strip("_")
    tail = _SYNONYMS.get(name[1:], name[1:])
    if name[0] in "ri" and tail in _BINARY:
        return tail, name[0] == "r", name[0] == "i"
    return _SYNONYMS.get(name, name), False, False


def converted(value: Any, shape: Any, dtype: torch.dtype, device: Any) -> torch.Tensor:
    """A new tensor of this type from a tensor or a number."""
    if not isinstance(value, torch.Tensor):
        return torch.full(shape, value, dtype=dtype, device=device)
    if value.dim() != len(shape):
        value = value.expand(shape)
    tensor: torch.Tensor = value
    if tensor.dtype == dtype and tensor.device == torch.device(device):
        return tensor.clone(memory_format=torch.contiguous_format)  # Export checks each `to`.
    return tensor.to(device, dtype, copy=True, memory_format=torch.contiguous_format)


def cbrt(value: torch.Tensor) -> torch.Tensor:
    return value.sign() * value.abs() ** (1 / 3)
