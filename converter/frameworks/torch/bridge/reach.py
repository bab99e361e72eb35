"""Walks all that a call can read, so that compiled code is never used once any of it changes.

A graph can gain inputs while it is traced. So nothing is assumed to run: the walk goes on as each
piece of code starts, and as the log shows a read.
"""

from __future__ import annotations

import contextlib
import sys
import types
from collections.abc import Container, Iterator
from typing import Any

import torch

from converter.backends.compiler import Compiler
from converter.backends.registry import built_in
from converter.errors import StagingError, is_generated
from converter.frameworks.torch import internals
from converter.frameworks.torch.bridge import dynamo
from converter.frameworks.torch.bridge.as_sources import DynamoPrinter
from converter.frameworks.torch.bridge.holders import Holder
from converter.frameworks.torch.bridge.materialising import Materialiser
from converter.guards.framework import Framework, is_numpy
from converter.guards.hints import Hints
from converter.guards.reads import Outer, Reads
from converter.guards.walk import Walk
from converter.python import starts
from converter.python.names import definition_of, names_in
from converter.runtime.core.session import state
from converter.state import opaque

#: PyTorch and the converter run on these, whatever the call does.
_DEPENDENCIES = frozenset("sympy mpmath gast optree typing_extensions".split())
#: Guards that no value of the call leads to hang on this.
_ANCHOR = types.SimpleNamespace


class _Models(Compiler):
    def is_model(self, value: object) -> bool:
        kinds = torch.nn.Module, torch.optim.Optimizer, torch.distributions.Distribution
        return issubclass(type(value), kinds)

    def is_bookkeeping(self, value: object, name: str, inherited: Container[str]) -> bool:
        is_note = name in internals.MODULE_BOOKKEEPING
        return (
            is_note and isinstance(value, torch.nn.Module) and not any(internals.hook_tables(value))
        )


class Reach(Reads):
    def __init__(self, frame: dynamo.Frame) -> None:
        self.frame = frame
        self.materialiser = heap = Materialiser(frame, lambda: self._walk)
        self.holders, self.known, self.inputs = heap.holders, heap.known, heap.inputs
        self._printer = DynamoPrinter(frame, heap)
        framework = Framework(built_in("torch"), _Models())
        walk = Walk(framework, self._printer, lambda n: issubclass(type(n.value), torch.Tensor), 0)
        super().__init__(walk)
        self._started_holders = self._sealed_hidden = self._sealed_arrays = 0
        self._failure: Exception | None = None
        walk.start(_ANCHOR, Hints())
        for name in internals.GLOBAL_MODULE_HOOKS:
            walk.code.follow_global(vars(torch.nn.modules.module), name)

    def walk(self) -> None:
        walk = self._walk
        walk.run()
        for holder in self.holders[self._started_holders :]:
            holder.mark_start()
        arrays = walk.constants[self._sealed_arrays :]
        owners = [(node.label, opaque.opaque_owner(node.value)) for node, _ in arrays]
        for label, owner in [*owners, *walk.hidden[self._sealed_hidden :]]:
            self._printer.sealed += [(label, Holder(owner))] if owner else []
        self._started_holders = len(self.holders)
        self._sealed_hidden, self._sealed_arrays = len(walk.hidden), len(walk.constants)

    @contextlib.contextmanager
    def following(self) -> Iterator[None]:
        """Around the call. Refuses it if it has done what compiled code would not do again."""
        before, state.reads = state.reads, self
        try:
            with starts.watching(self._on_start):
                yield
        finally:
            state.reads = before
            self._lookout.stop()
        if self._failure is not None:  # The user's code has caught it.
            raise self._failure
        for label, holder in self._printer.sealed:
            if holder.changes():
                raise _not_repeated(_change_to(label, holder.owner.target))
        if self.single_use:
            raise _not_repeated(self.single_use)

    @contextlib.contextmanager
    def _walking_on(self) -> Iterator[None]:
        try:
            if not self.frame.is_current():
                raise StagingError(
                    "This starts dynamo again, inside a call that it has handed over. "
                    "Move it out of the converted function."
                )
            with internals.tracer_suspended(), starts.unwatched():
                yield
                self.walk()
        except Exception as error:
            self._failure = self._failure or error
            raise

    def learn(self, hints: Hints) -> None:
        with self._walking_on():
            self._walk.code.learn(hints)

    def _on_start(self, code: types.CodeType, namespace: dict[str, Any]) -> None:
        if str(namespace.get("__name__")).partition(".")[0] not in _DEPENDENCIES:
            is_blind = not is_generated(code) and names_in(code).hides_reads
            hints = Hints(started=frozenset({definition_of(code)}), has_blind_code=is_blind)
            with self._walking_on():
                self._walk.code.learn(hints)
                self._walk.code.follow_names(code, namespace)
            self._lookout.on_start(code, namespace)

    def _guard(self, outer: Outer) -> None:
        # Compiling imports more, so only the modules that the code spells count.
        if outer.value is sys.modules and (outer.is_read_whole or not outer.keys):
            outer.is_read_whole = False
            outer.keys |= {"sys", *self._walk.code.strings}
        super()._guard(outer)

    def restore(self) -> None:
        for holder in reversed([*(holder for _, holder in self._printer.sealed), *self.holders]):
            holder.restore()

    def finish(self) -> None:
        """Once the call's writes have been undone: guard what only the log has seen."""
        try:
            self.note_cached_calls()
        finally:
            self.restore()
        if changed := self.changed():
            if reason := changed(None):
                raise _not_repeated(f"{reason} during the call")
            dynamo.guard_by(self.frame.pinned(_ANCHOR), lambda _: not changed(None), "what it read")
        self._printer.finish()


def _change_to(label: str, value: object) -> str:
    if opaque.is_generator(value):
        return f"it draws from `{label}`"
    return f"it changes `{label}`, a {'NumPy array' if is_numpy(value) else type(value).__name__}"


def _not_repeated(reason: str) -> StagingError:
    return StagingError(
        f"Compiled code would not do again what this function does: {reason}. Use tensors and "
        "`torch.rand`, keep state in attributes, or pass the value in."
    )
