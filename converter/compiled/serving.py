"""Serves a call that the quick test did not: finds its trace, or makes one."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from converter import progress
from converter.backends.compiler import NeedsStaticSizes, Unfit
from converter.compiled import claims, growth
from converter.compiled.call_type import CallType
from converter.compiled.copies import kin
from converter.compiled.failures import LostWrites, has_lost_writes
from converter.compiled.feedback import Feedback, Retrace
from converter.compiled.needed_numbers import Search
from converter.compiled.reach import Reach
from converter.compiled.reader import Args, Kwargs
from converter.compiled.recording import Context, record
from converter.compiled.signature import Parameters
from converter.compiled.trace import Trace
from converter.compiled.traces import Traces
from converter.errors import clear_pending_error
from converter.guards.framework import Framework
from converter.pyct import locks
from converter.python import forks
from converter.runtime.core.capacity import NeedsCapacity
from converter.runtime.core.guesses import WrongGuess
from converter.runtime.core.session import observe
from converter.sizes.calls import CallSizes

logger = logging.getLogger("converter")


class _Thread(threading.local):
    #: The call that is under way, in case the framework wants to trace it.
    call: tuple[Server, Trace, Args, Kwargs] | None = None
    #: Each `function` runs what it was given.
    is_uncompiled = False
    #: Python is repeating a call, and can leave out only what this thread says.
    is_repeating = False


thread = _Thread()
_names = map(str, itertools.count())


def _flat(*stand_ins: Any) -> dict[str, Sequence[Any]]:
    if thread.call is None:  # A cached call does not spend the time to note itself.
        raise Unfit("the framework traces it again.")
    server, trace, args, kwargs = thread.call
    progress.now("tracing")
    reach = server.reach(args, kwargs, trace.framework, trace.feedback)
    recording = record(reach, stand_ins, server.context, trace.prints, trace.sizes)
    outcome = recording.outcome
    if trace.layout not in (None, outcome.layout):
        raise NeedsStaticSizes("a size is among the results.")
    outputs, outcome.outputs = outcome.outputs, []
    trace.add(name := next(_names), recording)
    progress.now("compiling and running")
    return {name: outputs}


class _Turn:
    """One call's hold on a server, which it gives up while a finished program runs."""

    def __init__(self, lock: threading.RLock) -> None:
        self._lock, self._held = lock, contextlib.ExitStack()
        self._is_taken = False

    def take(self) -> None:
        if not self._is_taken:
            forks.begin_building()
            self._held.callback(forks.end_building)
            self._held.enter_context(self._lock)
            self._is_taken = True

    def close(self) -> None:
        self._is_taken = False
        self._held.close()


@dataclasses.dataclass(eq=False)
class Server:
    function: Callable[..., Any]
    context: Context
    parameters: Parameters
    traces: Traces
    lock: threading.RLock = dataclasses.field(default_factory=locks.lock)
    #: The traces and the lock are shared with other copies of the function.
    is_copy: bool = False

    def reach(self, args: Args, kwargs: Kwargs, framework: Framework, feedback: Feedback) -> Reach:
        labels = self.parameters.labels(len(args))
        reach = claims.undisturbed(
            lambda: Reach(self.function, labels, args, kwargs, framework, feedback)
        )
        return kin.make_comparable(reach) if self.is_copy else reach

    def serve(
        self, args: Args, kwargs: Kwargs, framework: Framework, settings: Hashable
    ) -> tuple[Trace, str, Sequence[Any], list[Any]] | None:
        """Runs the call. Gives the trace, the name and outputs of its run, and each node's value.

        None if the call belongs to a trace that is under way.
        """
        with contextlib.closing(turn := _Turn(self.lock)):
            turn.take()
            return self._serve(args, kwargs, framework, settings, turn)

    def _serve(
        self, args: Args, kwargs: Kwargs, framework: Framework, settings: Hashable, turn: _Turn
    ) -> tuple[Trace, str, Sequence[Any], list[Any]] | None:
        traces, reason, first = self.traces, "", self.traces.feedback
        guessed = set[object]()
        while True:
            reach = self.reach(args, kwargs, framework, traces.feedback)
            arrays = [node.value for node in reach.inputs if hasattr(node.value, "shape")]
            if not framework.compiler.can_compile(arrays):
                return None
            self.parameters.check(args, kwargs)
            try:
                return self._run(reach, settings, reason, turn)
            except Retrace as retrace:
                if type(cause := retrace.__cause__) is WrongGuess:
                    if retrace.feedback.reversed_guesses in guessed:
                        raise cause from None
                    guessed.add(retrace.feedback.reversed_guesses)
                traces.learn(retrace.feedback)
                reason = retrace.reason or reason
            except Exception as error:  # One runaway call must not leave later ones its capacity.
                traces.learn(growth.with_room_of(first, traces.feedback))
                if has_lost_writes(error):
                    raise LostWrites from None
                raise

    def describe(self, args: Args, kwargs: Kwargs, framework: Framework) -> None:
        """For `explain`: trace a call on NumPy's arrays, and run nothing."""
        assert framework.host is not None
        self.parameters.check(args, kwargs)
        observe("checkpoint", self)
        while True:
            reach = self.reach(args, kwargs, framework, self.traces.feedback)
            try:
                trace = self._on_host(reach, framework.settings(), "")
                if trace.feedback == reach.feedback:
                    return framework.host.describe(trace.compiled)
                self.traces.learn(trace.feedback)
            except Retrace as retrace:
                self.traces.learn(retrace.feedback)
            finally:
                thread.call = None
            observe("rewind", self)

    def _run(
        self, reach: Reach, settings: Hashable, reason: str, turn: _Turn
    ) -> tuple[Trace, str, Sequence[Any], list[Any]]:
        traces, kind = self.traces, reach.call_type(settings)
        arrays, values = ([node.value for node in nodes] for nodes in (reach.inputs, reach.nodes))
        trace, wider, why = traces.find(kind), None, ""
        if trace is None and reach.framework.host:
            trace = traces.for_any_size(reach.call_type(settings, has_sizes=False), arrays)
        if trace and not trace.serves(reach):
            trace, reason = None, "another copy of the function has the trace that fits"
        if trace and trace.is_in_use and trace.objection and (objection := trace.objection(values)):
            traces.drop(trace)
            trace, reason = None, objection
        if trace is None:
            reason = reason or traces.reason(kind)
            wider = None if reach.framework.host else traces.widened(kind, self.parameters, reach)
        while True:
            try:
                trace = trace or self._trace(reach, settings, wider or kind, kind, reason + why)
                trace.require_separate(values)
                name, outputs = self._attempt(trace, reach, arrays, turn).popitem()
                return trace, name, outputs, values
            except Unfit as error:
                failed = trace.type if trace else wider
                if failed and isinstance(error, NeedsStaticSizes):
                    traces.needs_static_sizes(failed)
                reason = reason or traces.reason(kind, among_exact=True)
                trace, wider, why = None, None, f", and a trace for any size will not do: {error}"
            except BaseException as error:
                if isinstance(error, Retrace) and error.keeps_trace:
                    traces.forget_shapes()
                elif trace and (isinstance(error, Retrace | MemoryError) or trace.is_spent(reach)):
                    with self.lock:
                        traces.drop(trace)
                if trace and isinstance(error, Exception):
                    trace.raise_as_users(error)
                raise
            finally:
                thread.call = None

    def _attempt(
        self, trace: Trace, reach: Reach, arrays: Sequence[Any], turn: _Turn
    ) -> dict[str, Sequence[Any]]:
        trace.is_in_use, host = True, trace.framework.host
        if host is None or not host.finish(trace.compiled):
            thread.call = self, trace, reach.args, reach.kwargs
            outputs = trace.attempt(*arrays)
            self._keep_or_drop(trace, reach)
            return outputs
        self._keep_or_drop(trace, reach)
        turn.close()
        try:
            return trace.attempt(*arrays)
        except (Exception, Retrace):
            turn.take()
            raise

    def _keep_or_drop(self, trace: Trace, reach: Reach) -> None:
        if trace.is_spent(reach):
            self.traces.drop(trace)
        else:
            self.traces.remember(reach, trace)

    def _trace(
        self, reach: Reach, settings: Hashable, kind: CallType, actual: CallType, reason: str
    ) -> Trace:
        if reach.framework.host:
            trace = self._on_host(reach, settings, reason)
        else:
            trace = self._compiled(reach, kind, reason, is_relaxed=kind is not actual)
        self.traces.add(trace)
        if trace.feedback != reach.feedback:
            raise Retrace(trace.feedback)  # The next walk finds it.
        return trace

    def _compiled(
        self,
        reach: Reach,
        kind: CallType,
        reason: str,
        is_relaxed: bool,
        sizes: CallSizes | None = None,
    ) -> Trace:
        framework, examples = reach.framework, [node.value for node in reach.inputs]
        sizes = sizes or CallSizes(examples if framework.host else (), reach.counts, is_fixed=True)
        trace = Trace(kind, framework, reach.feedback, reason, is_relaxed, sizes)
        trace.identities = reach.identities
        trace.layout = self.traces.layout_below(kind) if is_relaxed else None
        thread.call = self, trace, reach.args, reach.kwargs
        if framework.host:
            trace.compiled = framework.host.compile(_flat, examples, trace.writes, sizes)
            streams = reach.streams
            trace.streams = [at for at in streams if framework.host.reads(trace.compiled, at)]
        else:
            trace.compiled = framework.compiler.compile(_flat, kind.shapes, examples)
        return trace

    def _for_any_size(self, reach: Reach, settings: Hashable, reason: str) -> Trace:
        """Or else for this call's."""
        kind, general = reach.call_type(settings), reach.call_type(settings, has_sizes=False)
        host = reach.framework.host
        if not (host and host.takes_any_size) or self.traces.has_static_sizes(general):
            return self._compiled(reach, kind, reason, is_relaxed=False)
        sizes = CallSizes([node.value for node in reach.inputs], reach.counts, False, reach.streams)
        observe("checkpoint", sizes)
        try:
            trace = self._compiled(reach, kind, reason, False, sizes)
            trace.without_sizes = general if sizes.region.variables else None
            return trace
        except Exception as error:
            if not sizes.region.variables:
                raise
            logger.info("traced for one size: %s", error, exc_info=True)
            clear_pending_error()
            observe("rewind", sizes)
        trace = self._compiled(reach, kind, reason, is_relaxed=False)
        self.traces.needs_static_sizes(general)
        return trace

    def _on_host(self, reach: Reach, settings: Hashable, reason: str) -> Trace:
        feedback = reach.feedback

        def attempt(static: frozenset[str]) -> Trace:
            observe("rewind", reach)
            more = dataclasses.replace(feedback, static=feedback.static | static)
            again = self.reach(reach.args, reach.kwargs, reach.framework, more) if static else reach
            try:
                return self._for_any_size(again, settings, reason)
            except Retrace as retrace:  # These numbers were only a guess.
                known = retrace.feedback.static - static
                raise Retrace(dataclasses.replace(retrace.feedback, static=known)) from None

        observe("checkpoint", reach)
        try:
            return Search(attempt, feedback.growing_sizes).smallest(reach.optional + reach.numbers)
        except NeedsCapacity as error:
            if not error.is_size or error.site in feedback.growing_sizes:
                raise
            sizes = feedback.growing_sizes | {error.site}
            observe("rewind", reach)
            raise Retrace(dataclasses.replace(feedback, growing_sizes=sizes)) from None
