"""The state that a function reaches by itself, saved so that each run starts from the same."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from converter.compiled.reach import Reach
from converter.state import opaque
from converter.state.markers import UNBOUND
from converter.verification.snapshots import GeneratorState, Inspector, Other, Snapshot


class Change(NamedTuple):
    before: Snapshot
    after: Snapshot


class Surroundings:
    def __init__(self, reach: Reach, inspector: Inspector) -> None:
        self._inspector = inspector
        compiler = reach.framework.compiler
        self._holders = [
            (node.label, owner, owner.read())
            for node in reach.nodes
            for owner in node.holders
            if not compiler.while_tracing(node.value)  # Building a layer cannot be undone.
        ]
        self._hidden = [(label, owner, owner.read()) for label, owner in reach.walk.hidden]
        self._arrays = [
            (node.label, node.value, saved)
            for node in reach.nodes
            if (saved := self._copy(node.value)) is not node.value
        ]
        outside = (n for n in reach.nodes if not n.parameter and inspector.is_frameworks(n.value))
        trained = {id(n.value): n for n in outside if inspector.host.is_trained(n.value)}
        #: A model's parameters, by label.
        self.trained = {node.label: node.value for node in trained.values()}

    def _copy(self, value: object) -> Any:
        if isinstance(value, np.ndarray) and value.flags.writeable:
            return value.copy()
        return self._inspector.host.copy(value) if self._inspector.is_frameworks(value) else value

    def changes(self) -> dict[str, Change]:
        snapshot, found = self._inspector.snapshot, {}
        for label, owner, before in self._holders:
            now = owner.read()
            for key in owner.differs(before, now):
                old, new = before.get(key, UNBOUND), now.get(key, UNBOUND)
                found[owner.label(label, key)] = Change(snapshot(old), snapshot(new))
        for label, owner, before in self._hidden:
            if opaque.is_generator(owner.target) and owner.differs(before, owner.read()):
                found[label] = Change(Other(GeneratorState(before[None])), snapshot(owner.target))
        for label, array, saved in self._arrays:
            if self._bytes(array) != self._bytes(saved):
                found[label] = Change(snapshot(saved), snapshot(array))
        return found

    def _bytes(self, array: Any) -> bytes:
        is_numpy = isinstance(array, np.ndarray)
        contents: bytes = (array if is_numpy else self._inspector.host.to_numpy(array)).tobytes()
        return contents

    def restore(self) -> None:
        for _, owner, before in self._holders + self._hidden:
            owner.restore(before)
        for _, array, saved in self._arrays:
            if self._bytes(array) == self._bytes(saved):
                continue
            if isinstance(array, np.ndarray):
                array[...] = saved
            else:
                self._inspector.host.assign(array, saved)
