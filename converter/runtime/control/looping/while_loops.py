"""`while` loops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import Values
from converter.runtime.control.branching.branches import unless_jumped
from converter.runtime.control.looping.carry import MOST_UNROLLED, Carry
from converter.runtime.control.looping.loops import LoopRunner
from converter.runtime.core import catching, conditions
from converter.runtime.core.session import state
from converter.state.markers import UNBOUND
from converter.transformers.analysis.usage import Live


class WhileRunner(LoopRunner):
    _is_test_python = True

    def run(self, test: Any = UNBOUND, rolls: Callable[[], bool] = lambda: False) -> None:
        """`test` is the traced value of the test, if the native loop has evaluated it.

        `rolls` is asked before each Python iteration. True says that it has staged the rest.
        """
        self._is_test_python = test is UNBOUND
        may_stage = self.options.unroll is not True
        if test is UNBOUND:
            test = self._next_test()
            backend = self.backend_to_stage_early()
            if backend and test is True and self.attempt(lambda: self.stage(backend, True)):
                test = False
        while test is not False:
            if test is True and self.frame.jump is None and rolls():
                break
            if test is not True and not self._unrolls(test, may_stage):
                break
            may_stage = may_stage and test is True
            self.iterate_unless_left()
            test = self._next_test()
        self.finish()

    def _unrolls(self, test: Any, may_stage: bool) -> bool:
        """Stage the rest of the loop, unless Python can still tell when it ends."""
        backend = self.frame.backends.tracer(test)
        assert backend is not None
        test = conditions.truth(self.frame.backends, test)
        state.session.staged_loops.add(self.site)
        if self._is_test_python and not self.usage.is_endless and self.completed < MOST_UNROLLED:
            if may_stage and self.attempt(lambda: self.stage(backend, test)):
                return False
            if may_stage:
                self.note_unrolled(self.failure.reason)
            return True
        if self.options.unroll:
            raise self.refuse_to_unroll()

        def peel() -> None:
            self.iterate_unless_left()
            if (following := self._next_test()) is not False:
                self.stage(backend, following)

        self.stage_or_peel(backend, test, lambda: self.stage(backend, test), peel)
        if self.usage.is_endless:
            self.note_endless()
        return False

    def _next_test(self) -> Any:
        frame = self.frame
        if self.usage.is_endless:
            if self.has_left:
                return False
            backend = frame.jump.backend(frame.backends) if frame.jump else None
            if catching.is_pending():  # An exception may have ended it.
                backend = backend or frame.backends.tracing()[0]
                return conditions.both(
                    backend, self.has_not_left(backend), catching.not_raised(backend)
                )
            return backend is None or self.has_not_left(backend)

        def evaluate() -> Any:
            test = conditions.truth(
                frame.backends, frame.runtime.truth(frame.run(self.site, "test"))
            )
            self._is_test_python = type(test) is bool
            return test

        live = Live(
            self.usage.on_iteration | self.usage.on_exhaustion,
            self.usage.between_iterations.on_jump,
        )
        return unless_jumped(frame, self.site, live, evaluate, otherwise=False)

    def stage(self, backend: Backend, starts: Any) -> None:
        def step(_: Values) -> Any:
            self.iterate()
            goes_on = self._next_test()
            self.forget_break()
            return goes_on

        starts, bound = conditions.on_this_path(backend, starts), self.options.maximum_iterations
        carry = Carry(self.frame, self.site, backend, starts, step, iterations=bound)
        carry.is_peeled = self.completed > 0
        carry.could_unroll = self.could_unroll()
        was_python = self._is_test_python
        try:
            if carry.settle():
                self.emit(carry)
        finally:
            self._is_test_python = was_python
