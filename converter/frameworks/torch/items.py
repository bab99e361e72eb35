"""`x[i]` and `x[i] = v` with traced parts, without asking for the value of `i`.

Eagerly `x[i]` is a view. Staged it is a copy, a `Pick`: a write to it is put back, and it is
read again after a write to `x`.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any

import torch

from converter.frameworks.torch import internals, numbers, sizes, values
from converter.frameworks.torch.control import resizing
from converter.frameworks.torch.taping.session import Pick, Session
from converter.frameworks.torch.taping.tape import Role
from converter.runtime.values.sequences import Range


def get(session: Session, whole: torch.Tensor, index: Any) -> Any:
    whole, parts = _prepared(session, whole, index)
    if not any(map(_is_position, parts)):
        return _with_plain_sizes(session, session.run(torch.Tensor.__getitem__, whole, parts))
    if any(isinstance(part, torch.Tensor) and not _is_position(part) for part in parts):
        return session.run(_read, whole, parts)  # A copy in eager code too.
    # The pick must stay at this position if the index is later written in place.
    parts = tuple(
        session.run(torch.clone, part)
        if _is_position(part) and not values.is_number(part)
        else part
        for part in parts
    )
    return _pick(session, whole, parts)


def put(session: Session, whole: torch.Tensor, index: Any, value: Any) -> None:
    whole, parts = _prepared(session, whole, index, is_write=True)
    if not isinstance(value, torch.Tensor) or values.is_number(value):
        value = session.run(numbers.converted, value, (), whole.dtype, whole.device)
    if any(map(_is_position, parts)):
        session.run(_write, whole, parts, value)
    else:
        session.run(torch.Tensor.__setitem__, whole, parts, value)


def up_to_date(session: Session, value: Any) -> Any:
    """`value`, or a new pick if it is one whose whole has been written since."""
    if not session.picks or not isinstance(value, torch.Tensor):
        return value
    pick = session.picks.get(session.storage_of(value))
    if pick is None or pick.tensor is not value:
        return value
    whole = up_to_date(session, pick.whole)
    if whole is pick.whole and session.written_at.get(session.storage_of(whole), -1) < pick.time:
        return value
    return _pick(session, whole, pick.index)


def put_back(session: Session) -> None:
    """Pass the last step's writes to picks on to their wholes."""
    for tensor in session.last_written:
        pick = session.picks.get(session.storage_of(tensor))
        if pick is not None:
            session.run(_write, pick.whole, pick.index, pick.tensor, role=Role.PUT_BACK)
            put_back(session)
            pick.time = next(session.clock)


def _with_plain_sizes(session: Session, tensor: torch.Tensor) -> Any:
    """A slice's size is a formula of minima, which would slow the tracing of all that follows."""
    for axis, size in enumerate(tensor.shape if session.depth else ()):
        if sizes.depends_on_data(size) and sizes.is_clamped(size):
            name = session.named_sizes.get(formula := sizes.expression(size))
            if name is None or internals.expression_of(name) in session.closed_symbols:
                name = session.named_sizes[formula] = session.run(resizing.renamed, size)
            tensor = session.run(torch.narrow, tensor, axis, 0, name)
    return tensor


def _pick(session: Session, whole: torch.Tensor, parts: tuple[Any, ...]) -> Any:
    tensor = session.run(_read, whole, parts, role=Role.PICK)
    session.picks[session.storage_of(tensor)] = Pick(tensor, whole, parts, next(session.clock))
    return tensor


def _is_position(part: Any) -> bool:
    return (
        isinstance(part, torch.Tensor)
        and part.dim() == 0
        and part.dtype not in (torch.bool, torch.uint8)
        and not values.is_differentiable(part)
    )


def _prepared(
    session: Session, whole: torch.Tensor, index: Any, is_write: bool = False
) -> tuple[Any, tuple[Any, ...]]:
    """The same subscript, in a form that asks for no traced value."""
    parts = _parts(session, index, is_write or session.depth > 0)
    if len(parts) == 1 and _is_mask(parts[0]) and parts[0].dim() == 0:
        return session.run(torch.unsqueeze, whole, 0), (session.run(torch.unsqueeze, parts[0], 0),)
    varies = session.depth and sizes.depends_on_data(*whole.shape)
    if not any(isinstance(part, slice) and (varies or list(values.leaves(part))) for part in parts):
        return whole, parts
    return whole, tuple(
        _slice(session, part, whole.shape[axis]) if isinstance(part, slice) else part
        for part, axis in zip(parts, _axes(whole, parts), strict=True)
    )


def _slice(session: Session, part: slice, size: sizes.Int) -> slice:
    step = session.run(resizing.as_size, part.step, 1) if _is_position(part.step) else part.step
    return slice(_bound(session, part.start, size), _bound(session, part.stop, size), step)


def _bound(session: Session, bound: Any, size: sizes.Int) -> Any:
    """A bound that is known not to be negative. Inductor cannot take one that might be."""
    if (known := session.size_of(bound)) is not None:
        bound = known
    if type(bound) is int and sizes.depends_on_data(size) and -sizes.lowest(size) <= bound < 0:
        return size + bound
    lowest = values.lowest(bound)
    has_sign = lowest is not None and lowest >= 0
    if isinstance(bound, torch.SymInt):
        if has_sign or not session.depth or not sizes.depends_on_data(bound):
            return bound
        if sizes.bounds(bound)[1] < 0:
            return bound
    elif not _is_position(bound):
        return bound
    identity = str(bound) if isinstance(bound, torch.SymInt) else id(bound)
    is_fixed = isinstance(bound, torch.SymInt) or values.is_number(bound)
    written = None if is_fixed else session.written_at.get(session.storage_of(bound))
    key = session.recorder, identity, written, has_sign or str(size)
    if key not in session.slice_bounds:
        scalar = bound if has_sign else session.run(_from_start, bound, size)
        found = session.run(resizing.as_size, scalar, lowest if has_sign else 0)
        session.slice_bounds[key] = bound, found
    return session.slice_bounds[key][1]


def _from_start(bound: Any, size: sizes.Int) -> torch.Tensor:
    bound = bound.to(torch.int64) if isinstance(bound, torch.Tensor) else resizing.as_scalar(bound)
    return torch.where(bound < 0, (bound + size).clamp(min=0), bound)


def _parts(session: Session, index: Any, would_fix_sizes: bool) -> tuple[Any, ...]:
    """PyTorch takes a size that is an index for a constant, but where export sees it read."""

    def prepared(part: Any) -> Any:
        if isinstance(part, torch.SymInt) and (would_fix_sizes or not internals.has_hint(part)):
            return values.mark_number(session.run(numbers.converted, part, (), torch.int64, "cpu"))
        if isinstance(part, Range):
            length = part.length if (size := session.size_of(part.length)) is None else size
            return session.run(_counted, part.start, part.step, length)
        if isinstance(part, (list, range)) or type(part).__name__ == "ndarray":
            return literal(session, part, dtype=None if len(part) else torch.int64)
        return part

    return tuple(map(prepared, index if isinstance(index, tuple) else (index,)))


def _counted(start: Any, step: Any, length: Any) -> torch.Tensor:
    count = resizing.as_size(length) if isinstance(length, torch.Tensor) else length
    return torch.arange(count).mul(step).add(start)  # type: ignore[arg-type]


def literal(session: Session, data: Any, **options: Any) -> Any:
    """`torch.tensor(data, **options)`, where `data` may hold traced scalars."""
    if next(values.leaves(data), None) is None:
        return session.run(torch.clone, values.constant(torch.tensor, data, **options))
    return session.run(_stacked, data, options.get("dtype") or _dtype(data), options.get("device"))


def _dtype(data: Any) -> torch.dtype:
    if isinstance(data, (list, tuple)):
        return functools.reduce(numbers.promoted, map(_dtype, data), torch.bool)
    if values.is_users_tensor(data):
        return numbers.dtype_of(data)
    return numbers.giving_way(numbers.dtype_of(data), torch.bool)


def _stacked(data: Any, dtype: torch.dtype, device: Any) -> torch.Tensor:
    if isinstance(data, (list, tuple)):
        return torch.stack([_stacked(item, dtype, device) for item in data])
    scalar = data.detach().reshape(()) if isinstance(data, torch.Tensor) else data
    return numbers.converted(scalar, (), dtype, device or torch.get_default_device())


def _is_mask(part: Any) -> bool:
    return isinstance(part, torch.Tensor) and part.dtype in (torch.bool, torch.uint8)


def _axes(whole: torch.Tensor, parts: tuple[Any, ...]) -> list[int]:
    """The first axis that each part applies to."""

    def width(part: Any) -> int:
        if part is None or part is Ellipsis or isinstance(part, bool):
            return 0
        return int(part.dim()) if _is_mask(part) else 1

    spare = whole.dim() - sum(map(width, parts))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {whole.dim()}")
    widths = [spare if part is Ellipsis else width(part) for part in parts]
    return [0, *itertools.accumulate(widths)][:-1]


def _split(whole: torch.Tensor, parts: tuple[Any, ...]) -> tuple[Any, list[Any], tuple[Any, ...]]:
    """`whole` with the axes of traced positions first, those positions, and the other parts."""
    axes = [at for at, part in zip(_axes(whole, parts), parts, strict=True) if _is_position(part)]
    if axes != list(range(len(axes))):
        whole = whole.permute([*axes, *(n for n in range(whole.dim()) if n not in axes)])
    positions = [part.to(torch.int64).unsqueeze(0) for part in parts if _is_position(part)]
    return whole, positions, tuple(part for part in parts if not _is_position(part))


def _read(whole: torch.Tensor, parts: tuple[Any, ...]) -> torch.Tensor:
    moved, positions, rest = _split(whole, parts)
    block: torch.Tensor = internals.aten.index.Tensor(moved, positions).squeeze(0)
    return (block[rest] if rest else block).contiguous()


def _write(whole: torch.Tensor, parts: tuple[Any, ...], value: torch.Tensor) -> None:
    moved, positions, rest = _split(whole, parts)
    if rest:
        block = internals.aten.index.Tensor(moved, positions)
        block.squeeze(0)[rest] = value
    else:
        # A copy, since `value` may be a view of `whole`.
        block = value.to(whole.device, whole.dtype, copy=True)
    moved.index_put_(positions, block)
