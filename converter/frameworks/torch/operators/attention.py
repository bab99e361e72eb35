"""Attention whose mask and keys have sizes that only the running program can compare."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from converter.frameworks.torch import internals, sizes, values
from converter.frameworks.torch.control import resizing, verdicts
from converter.frameworks.torch.taping.blocks import busy
from converter.frameworks.torch.taping.session import THREAD
from converter.frameworks.torch.taping.tape import Role
from converter.runtime.control.branching.branches import choose
from converter.runtime.core.session import state

Tensor = torch.Tensor


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: Any = False,
    **options: Any,
) -> Any:
    count, may_fail = None, THREAD.session is None or THREAD.session.would_rather_guard
    if not may_fail and all(x.dim() >= 2 and not x.is_nested for x in (query, key, value)):
        wanted = [*query.shape[:-1], key.shape[-2]]
        value = _fitted(value, -2, wanted[-1], may_broadcast=False)
        axes = range(0 if attn_mask is None else -min(attn_mask.dim(), len(wanted)), 0)
        for axis in axes:
            assert attn_mask is not None
            attn_mask = _fitted(attn_mask, axis, wanted[axis], may_broadcast=True)
        if _may_be_empty(wanted[-2]):
            count = wanted[-2]
            query, attn_mask = _with_a_row([(query, -2), (attn_mask, -2)])
        if _may_be_empty(wanted[-1]):  # A value of zeros gives what no value does.
            key, value, attn_mask = _with_a_row([(key, -2), (value, -2), (attn_mask, -1)])

    def given(is_causal: bool) -> Tensor:
        operands = query, key, value, attn_mask
        result = F.scaled_dot_product_attention(*operands, dropout_p, is_causal, **options)
        return result if count is None else result.narrow(-2, 0, count)

    if not isinstance(is_causal, values.TRACEABLE) or internals.is_jit_tracing():
        return given(is_causal)
    if (backend := state.session.backends.tracer(is_causal)) is None:
        return given(bool(is_causal))
    return choose(backend, is_causal, lambda: given(True), lambda: given(False))


def _fitted(tensor: Tensor, axis: int, wanted: sizes.Int, may_broadcast: bool) -> Tensor:
    size = tensor.shape[axis]
    if not sizes.depends_on_data(size, wanted) or sizes.difference(size, wanted) is not None:
        return tensor
    if sizes.difference(size, 1) == 0 and may_broadcast:  # PyTorch would ask if `wanted` is 1.
        return tensor.expand([wanted if at == axis else -1 for at in range(-tensor.dim(), 0)])
    with busy() as session:
        session.run(_require_fit, size, wanted, may_broadcast, role=Role.EFFECT)
        return session.run(_stretched, tensor, axis, wanted)  # type: ignore[no-any-return]


def _require_fit(size: sizes.Int, wanted: sizes.Int, may_broadcast: bool) -> None:
    fits = resizing.as_scalar(size - wanted) == 0
    if may_broadcast:
        fits = fits | (resizing.as_scalar(size) == 1)
    what = "mask does not match its queries and keys" if may_broadcast else "values and keys differ"
    verdicts.require(fits, f"The size of the attention's {what}")


def _stretched(tensor: Tensor, axis: int, size: sizes.Int) -> Tensor:
    is_whole = resizing.as_scalar(tensor.shape[axis]) != 1
    return tensor.index_select(axis, torch.arange(size, device=tensor.device) * is_whole)  # type: ignore[arg-type]


def _may_be_empty(size: sizes.Int) -> bool:
    return sizes.depends_on_data(size) and not sizes.lowest(size)


def _with_a_row(parts: list[tuple[Any, int]]) -> list[Any]:
    """Each tensor, with zeros if its axis is empty, since PyTorch would ask whether that is so."""
    with busy() as session:
        size = session.run(_at_least_one, parts[0][0].shape[parts[0][1]])
        return [
            x if x is None or x.dim() < -axis else session.run(_extended, x, axis, size)
            for x, axis in parts
        ]


def _at_least_one(size: sizes.Int) -> sizes.Int:
    return resizing.as_size(resizing.as_scalar(size).clamp(min=1), 1)


def _extended(tensor: Tensor, axis: int, size: sizes.Int) -> Tensor:
    longer = F.pad(tensor, (0, 0) * (-axis - 1) + (0, 1)).narrow(axis, 0, size)
    return resizing.resized(longer, [*longer.shape[:axis], size])
