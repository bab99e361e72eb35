"""`torch.manual_seed` in traced code. A graph cannot seed, so the draws after it are constants."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from converter.errors import StagingError
from converter.frameworks.torch import internals, values
from converter.frameworks.torch.taping import effects
from converter.frameworks.torch.taping.session import Session


def manual_seed(session: Session, seed: Any) -> torch.Generator:
    if isinstance(seed, values.TRACEABLE):
        raise StagingError(
            "`torch.manual_seed` cannot take a traced seed. Seed before calling the compiled code."
        )
    session.seeded_in = (session.recorder,)
    session.is_idle = False
    with internals.tracer_suspended():
        return torch.manual_seed(seed)


def draw(session: Session, func: Callable[..., Any], args: Any, kwargs: Any) -> torch.Tensor | None:
    """The constant that a call draws. None if it draws nothing."""
    with session.recording() as recorder:
        stand_ins = recorder.stand_ins((args, kwargs))
        with recorder.faking(), effects.Probe() as probe:
            func(*stand_ins[0], **stand_ins[1])
    if not probe.is_random:
        return None
    if session.seeded_in != (session.recorder,) or list(values.leaves((args, kwargs))):
        name = getattr(func, "__name__", "This")
        raise StagingError(
            f"`{name}` draws random numbers after `torch.manual_seed`, which compiled code would "
            "not call again, and traced values decide what it draws. Seed before calling the "
            "compiled code."
        )
    result: torch.Tensor = session.run(torch.clone, values.constant(func, *args, **kwargs))
    return result
