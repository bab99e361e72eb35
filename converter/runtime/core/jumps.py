"""Jumps that a staged block has taken, perhaps under a traced condition."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.pyct.liveness import Names
from converter.state.markers import UNNEEDED, Record
from converter.transformers.analysis.usage import Live


@dataclass(frozen=True, eq=False)
class Jump(Record):
    #: For "break", "continue", "return" and "done": True, or a traced bool.
    flags: dict[str, Any]
    value: Any = UNNEEDED
    #: One of the flags is sure to be set, even if it is not known which.
    is_certain: bool = False

    @staticmethod
    def of(flags: dict[str, Any], value: Any, is_certain: bool) -> Jump | None:
        flags = {kind: flag for kind, flag in flags.items() if flag is not False}
        if is_certain and len(flags) == 1:
            flags = dict.fromkeys(flags, True)
        is_certain = is_certain or any(flag is True for flag in flags.values())
        return Jump(flags, value, is_certain) if flags else None

    def backend(self, backends: Backends) -> Backend:
        return next(filter(None, map(backends.owner, self.flags.values())))

    def taken(self, backend: Backend) -> Any:
        return self.is_certain or functools.reduce(backend.logical_or, self.flags.values())


def without(jump: Jump | None, kind: str) -> Jump | None:
    """What is left once the jumps of this kind have landed."""
    if jump is None or kind not in jump.flags:
        return jump
    return Jump.of({**jump.flags, kind: False}, jump.value, is_certain=False)


def live_after(jump: Jump | None, live: Live) -> Names:
    if jump is None:
        return live.onward
    onward = frozenset() if jump.is_certain else live.onward
    return onward.union(*(live.on_jump[kind] for kind in jump.flags))
