"""`torch.manual_seed` in traced code. A graph cannot seed, so the draws after it are constants.

A compiled call ends by leaving the generators as the seed and those draws did.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from converter.errors import Location, StagingError
from converter.frameworks.torch import internals, printing, values
from converter.frameworks.torch.taping import effects
from converter.frameworks.torch.taping.session import Session
from converter.frameworks.torch.taping.tape import Role
from converter.runtime.core.session import state
from converter.state import log


def manual_seed(session: Session, seed: Any) -> torch.Generator:
    if isinstance(seed, values.TRACEABLE):
        raise StagingError(
            "`torch.manual_seed` cannot take a traced seed. Seed before calling the compiled code."
        )
    session.seeded_in = (session.recorder,)
    session.is_idle = False
    with internals.tracer_suspended():
        generator = torch.manual_seed(seed)
    is_compiled = session.is_handed_over and not torch.compiler.is_exporting()
    if is_compiled and not (seeded := _seeded()):
        state.session.on_exit.append(functools.partial(_leave_seeded, session, seeded))
    _seeded().append(_Generators(seed))
    return generator


class _Generators:
    """Their state now. It is a staged print's file, and a write puts that state back."""

    def __init__(self, seed: int) -> None:
        self.seed, self.where = seed, Location.current()
        self.is_conditional = log.block() is not None
        with internals.tracer_suspended():
            self._cpu = torch.get_rng_state()
            self._cuda = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []

    def are_unchanged(self) -> bool:
        with internals.tracer_suspended():
            return torch.equal(self._cpu, torch.get_rng_state())

    def write(self, _: str) -> None:
        torch.manual_seed(self.seed)
        torch.set_rng_state(self._cpu)
        torch.cuda.set_rng_state_all(self._cuda)


def _seeded() -> list[_Generators]:
    """After each seed, and each draw that follows one."""
    return state.session.table(_seeded, list)


def _leave_seeded(session: Session, seeded: list[_Generators]) -> None:
    with session.being_busy():
        if not (last := seeded[-1]).are_unchanged():  # As `fork_rng` has put them back.
            return
        if last.is_conditional:
            raise StagingError(
                "Whether `torch.manual_seed` is called depends on a traced value. Seed before the "
                "traced test or loop, or inside `torch.random.fork_rng()`.",
                last.where,
            )
        session.run(printing.emit, [], printing.layout_of([], last), role=Role.EFFECT)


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
    if seeded := _seeded():
        seeded.append(_Generators(seeded[-1].seed))
    return result
