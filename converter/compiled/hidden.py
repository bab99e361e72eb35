"""Refuses a trace that changes state which a compiled program could not change again."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any, NoReturn

from converter.compiled.feedback import Retrace
from converter.compiled.reach import Reach
from converter.errors import Location, StagingError
from converter.guards.paths import Node
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.state import opaque
from converter.state.log import Journal
from converter.state.places import Owner


class HiddenState:
    def __init__(self, reach: Reach, handed: set[int], where: Location | None) -> None:
        self._reach, self._handed, self._where = reach, handed, where
        self._states = [(label, owner, owner.read()) for label, owner in reach.walk.hidden]
        self._shared = {id(owner.target) for owner in opaque.global_generators().values()}

    def check(self, journal: Journal, may_have_drawn: bool) -> str | None:
        """Raises, or says why the trace should not be kept.

        Unless the call `may_have_drawn` unseen, a draw was another thread's, such as a server's.
        """
        if written := self.written_arrays():
            self._make_inputs(written)
        reason = None
        for label, owner, before in self._states:
            if owner.differs(before, owner.read()):
                is_input = id(owner.target) in state.session.lent
                if is_input and (may_have_drawn or self._is_ours(owner, journal)):
                    raise StagingError(opaque.MIXED_DRAWS.format(f"`{label}`"), self._where)
                if self._is_ours(owner, journal):
                    self._refuse(label, opaque.is_generator(owner.target))
                if may_have_drawn or id(owner.target) in self._reach.seen:
                    reason = f"something drew from `{label}` while it was traced"
        return reason

    def written_arrays(self) -> list[Node]:
        return [node for node, old in self._reach.walk.constants if _is_written(node.value, old)]

    def _is_ours(self, owner: Owner, journal: Journal) -> bool:
        """Any thread may draw from a global generator."""
        is_used = id(owner.target) in self._handed or owner.identity in journal.saved
        return is_used or id(owner.target) not in self._shared

    def _make_inputs(self, arrays: list[Node]) -> NoReturn:
        feedback = self._reach.feedback
        for node in arrays:
            is_out_of_reach = node.is_fixed or node.parameter or node.label in feedback.written
            if self._reach.framework.host is None or is_out_of_reach:
                self._refuse(node.label)
        labels = feedback.written | {node.label for node in arrays}
        raise Retrace(dataclasses.replace(feedback, written=labels))

    def _refuse(self, label: str, is_generator: bool = False) -> NoReturn:
        if is_generator:
            problem = (
                f"This function draws from `{label}`, and its Python runs only while it is traced."
            )
            raise StagingError(f"{problem} {opaque.WHEN_DRAWS_ARE_STAGED}", self._where)
        raise StagingError(
            f"This function changes the state of `{label}`, which is not one of the "
            "framework's values. Its Python runs once, while it is traced, so later calls "
            "would not. Use the framework's arrays, or pass values in.",
            self._where,
        )

    def undo(self, journal: Journal) -> None:
        for _, owner, before in self._states:
            if self._is_ours(owner, journal):
                owner.restore(before)
        for node, old in self._reach.walk.constants:
            array = opaque.memory_of(node.value)
            if array.tobytes() != old and array.flags.writeable:
                array[...] = sys.modules["numpy"].frombuffer(old, array.dtype).reshape(array.shape)


def _is_written(array: Any, contents: bytes) -> bool:
    return kinds.current(array) is not array or opaque.memory_of(array).tobytes() != contents
