"""Attention whose mask and keys have sizes that only the running program can compare."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F

from converter.frameworks.torch import sizes, values
from converter.frameworks.torch.control import resizing, verdicts
from converter.frameworks.torch.taping.blocks import busy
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
    if min(query.dim(), key.dim(), value.dim()) >= 2 and not (query.is_nested or key.is_nested):
        value = _fitted(value, -2, key.shape[-2], may_broadcast=False)
        if attn_mask is not None:
            wanted = [*query.shape[:-1], key.shape[-2]]
            for axis in range(-min(attn_mask.dim(), len(wanted)), 0):
                attn_mask = _fitted(attn_mask, axis, wanted[axis], may_broadcast=True)

    def given(is_causal: bool) -> Tensor:
        operands = query, key, value, attn_mask
        return F.scaled_dot_product_attention(*operands, dropout_p, is_causal, **options)

    if not isinstance(is_causal, values.TRACEABLE) or torch.jit.is_tracing():
        return given(is_causal)
    if (backend := state.session.backends.tracer(is_causal)) is None:
        return given(bool(is_causal))
    return choose(backend, is_causal, lambda: given(True), lambda: given(False))


def _fitted(tensor: Tensor, axis: int, wanted: sizes.Int, may_broadcast: bool) -> Tensor:
    size = tensor.shape[axis]
    if not sizes.depends_on_data(size, wanted) or sizes.difference(size, wanted) is not None:
        return tensor
    if sizes.difference(size, 1) == 0 and may_broadcast:
        return tensor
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
