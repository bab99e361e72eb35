"""Keras hangs a mask on a tensor, so a tensor that is merged from several paths needs one too."""

from __future__ import annotations

import functools
from typing import Any

from keras import ops

from converter.frameworks.keras import internals
from converter.runtime.core import precedence
from converter.runtime.values.kinds import Builder, Computed, Filled
from converter.runtime.values.merging.merge import Join
from converter.state.markers import UNNEEDED


@precedence.ATTACHMENTS.add("Keras's masks")
def attached_to(tensor: Any) -> list[Any]:
    mask = internals.mask_of(tensor)
    return [] if mask is None else [mask]


@precedence.MERGERS.add("Keras's masks")
def merged(join: Join, values: tuple[Any, ...], label: str) -> Builder | None:
    real = [value for value in values if value is not UNNEEDED]
    if not all(join.backend.owns(type(value)) for value in real):
        return None
    known = [mask for value in real for mask in attached_to(value)]
    if not known:
        return None
    others = (merge(join, values, label) for merge in precedence.MERGERS if merge is not merged)
    tensor = next(filter(None, others), None) or join.arrays(values, real, label)
    kind = functools.reduce(join.backend.promote, map(join.backend.type_of, known))
    if len(known) == len(real):
        masks = [v if v is UNNEEDED else internals.mask_of(v) for v in values]
        mask = join.part(masks, f"the mask of {label}")
    else:
        mask = join.slot([_mask_or_all(value, len(kind.shape or ())) for value in values], kind)

    def build(filled: Filled) -> Any:
        internals.set_mask(result := tensor(filled), mask(filled))
        return result

    return build


def _mask_or_all(value: Any, rank: int) -> Any:
    """Without a mask, every position counts."""
    if value is UNNEEDED:
        return value
    everywhere = Computed(lambda tensor: ops.ones(ops.shape(tensor)[:rank], "bool"), (value,))
    return next(iter(attached_to(value)), everywhere)
