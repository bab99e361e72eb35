"""`function`: convert, trace once for each type of call, and run compiled."""

from __future__ import annotations

import itertools
import logging
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType
from typing import Any, NamedTuple, overload

from converter import api
from converter.backends.compiler import NeedsEagerRun, NeedsStaticSizes, Unfit
from converter.compiled import loans
from converter.compiled.call_type import CallType
from converter.compiled.framework import Framework, framework_of
from converter.compiled.lessons import Lessons, Retrace
from converter.compiled.reach import Reach
from converter.compiled.recording import record
from converter.compiled.signature import Parameters
from converter.compiled.traces import Trace, Traces
from converter.conversion import switch
from converter.conversion.callees import Callees
from converter.decorators import Decorator, unwrap
from converter.errors import Location
from converter.options import Options
from converter.runtime.core.session import state
from converter.runtime.hand_over import compiling

logger = logging.getLogger("converter")

#: How many traces a function keeps.
CAPACITY = 64
#: Retracing has run away when it comes to this many traces.
RUNAWAY = 10
_NOT_GIVEN: Any = object()


@overload
def function(target: Callable[..., Any], /, **options: Any) -> Function: ...
@overload
def function(**options: Any) -> Callable[[Callable[..., Any]], Function]: ...
def function(
    target: Any = _NOT_GIVEN,
    /,
    *,
    input_signature: Sequence[Any] | None = None,
    reduce_retracing: bool = False,
    **options: Any,
) -> Any:
    """Convert a function, and compile it with the framework that its arguments come from.

    input_signature: a `TensorSpec`, or a container of them, for each leading parameter.
    reduce_retracing: when sizes change, trace for any size.
    The other options are those of `convert`.
    """
    settings = Settings(Options.checked(**options), input_signature, reduce_retracing)

    def decorate(target: Any) -> Function:
        return Function(target, settings)

    return decorate if target is _NOT_GIVEN else decorate(target)


class Settings(NamedTuple):
    options: Options
    input_signature: Sequence[Any] | None
    reduce_retracing: bool


class _Thread(threading.local):
    #: The call that is under way, in case the framework wants to trace it.
    call: tuple[Function, Trace, Any, Any] | None = None
    is_uncompiled = False


_thread = _Thread()
_names = map(str, itertools.count())


@contextmanager
def uncompiled() -> Iterator[None]:
    """In this thread, each `function` runs what it was given."""
    before, _thread.is_uncompiled = _thread.is_uncompiled, True
    try:
        yield
    finally:
        _thread.is_uncompiled = before


def _flat(*stand_ins: Any) -> dict[str, Sequence[Any]]:
    assert _thread.call is not None
    owner, trace, args, kwargs = _thread.call
    reach = owner._reach(args, kwargs, trace.framework, trace.lessons)
    outcome = record(reach, stand_ins, owner._backends, owner._where)
    if trace.layout not in (None, outcome.layout):
        raise NeedsStaticSizes("a size is among the results.")
    outputs, outcome.outputs = outcome.outputs, []
    trace.recorded[name := next(_names)] = outcome
    return {name: outputs}


class Function(Decorator):
    """What `function` returns."""

    def __init__(self, target: Any, settings: Settings) -> None:
        options, signature = settings.options, settings.input_signature
        super().__init__(api.convert_with(target, options))
        self._target = target.__func__ if type(target) in (staticmethod, classmethod) else target
        self._settings = settings
        self._backends = Callees.of(options).backends
        self._parameters = Parameters(self.__name__, vars(self).get("__signature__"), signature)
        self._is_enabled = switch.is_enabled()
        code = getattr(unwrap(target)[1], "__code__", None)
        self._where = code and Location.of(code, None)
        self._lock = threading.RLock()
        self._traces = Traces(CAPACITY)
        #: How many times the function has been traced.
        self.trace_count = 0
        #: Why each of the latest traces was needed, but for the first of all.
        self.retraces: list[str] = []
        self._uncompiled_calls = 0

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if compiling():
            return self.__wrapped__(*args, **kwargs)
        if state.scope_depth:
            return self._inline(args, kwargs)
        thread = _thread
        if thread.is_uncompiled:
            return self._target(*args, **kwargs)
        for read, traces in self._traces.readers:
            if found := read(args, kwargs):
                trace = traces.get(found[0])
                if trace is None:
                    break
                thread.call = self, trace, args, kwargs
                try:
                    name, outputs = trace.run(*found[1]).popitem()
                except (Unfit, NeedsEagerRun, Retrace):
                    break
                finally:
                    thread.call = None
                return (trace.ready.get(name) or self._admit(trace, name))(outputs, found[2])
        return self._miss(args, kwargs)

    @property
    def __code__(self) -> CodeType:
        """`torch.export` asks a `forward` for it."""
        return self.__wrapped__.__code__

    def _inline(self, args: Any, kwargs: Any) -> Any:
        self._parameters.check(args, kwargs, is_traced=True)
        return self.__wrapped__(*args, **kwargs)

    def _framework(self, args: Any, kwargs: Any) -> Framework | None:
        return framework_of((*args, *kwargs.values()), self._backends)

    def _reach(self, args: Any, kwargs: Any, framework: Framework, lessons: Lessons) -> Reach:
        labels = self._parameters.labels(len(args))
        return loans.undisturbed(
            lambda: Reach(self.__wrapped__, labels, args, kwargs, framework, lessons)
        )

    def _miss(self, args: Any, kwargs: Any) -> Any:
        if state.is_compiling:
            return self._inline(args, kwargs)
        framework = self._is_enabled and self._framework(args, kwargs)
        if not framework or (settings := framework.compiler.settings()) is None:
            return self._inline(args, kwargs)
        reason = ""
        with self._lock:
            while True:
                reach = self._reach(args, kwargs, framework, self._traces.lessons)
                if not framework.compiler.can_compile([node.value for node in reach.inputs]):
                    break
                self._parameters.check(args, kwargs)
                try:
                    return self._serve(reach, reach.call_type(settings), reason)
                except Retrace as retrace:
                    self._traces.learn(retrace.lessons)
                    reason = retrace.reason or reason
                except NeedsEagerRun as why:
                    self._uncompiled_calls += 1
                    self._count(f"{why}, so this call ran uncompiled")
                    break
        return self._inline(args, kwargs)

    def _serve(self, reach: Reach, kind: CallType, reason: str) -> Any:
        traces, arrays = self._traces, [node.value for node in reach.inputs]
        trace, wider, why = traces.find(kind), None, ""
        if trace is None:
            reason = reason or traces.reason(kind)
            wider = traces.widened(
                kind, self._parameters.specs(reach), self._settings.reduce_retracing
            )
        while True:
            try:
                trace = trace or self._trace(reach, wider or kind, kind, reason + why)
                _thread.call = self, trace, reach.args, reach.kwargs
                name, outputs = trace.run(*arrays).popitem()
                break
            except Unfit as error:
                failed = trace.type if trace else wider
                if failed and isinstance(error, NeedsStaticSizes):
                    traces.needs_static_sizes(failed)
                reason = reason or traces.reason(kind, among_exact=True)
                trace, wider, why = None, None, f", and a trace for any size will not do: {error}"
            except BaseException as error:
                if trace and (isinstance(error, Retrace) or not trace.recorded):
                    traces.drop(trace)
                raise
            finally:
                _thread.call = None
        traces.remember(reach, trace)
        deliver = trace.ready.get(name) or self._admit(trace, name)
        return deliver(outputs, [node.value for node in reach.nodes])

    def _trace(self, reach: Reach, kind: CallType, actual: CallType, reason: str) -> Trace:
        trace = Trace(kind, reach.framework, reach.lessons, reason, is_relaxed=kind is not actual)
        if trace.is_relaxed:
            trace.layout = self._traces.layout_below(kind)
        _thread.call = self, trace, reach.args, reach.kwargs
        examples = [node.value for node in reach.inputs]
        trace.run = reach.framework.compiler.compile(_flat, kind.shapes, examples)
        self._traces.add(trace)
        return trace

    def _admit(self, trace: Trace, name: str) -> Callable[..., Any]:
        """The framework has run what it traced under this name for the first time."""
        outcome = trace.recorded[name]
        with self._lock:
            if name not in trace.ready:
                own = "the framework's settings or an array's layout changed"
                reason = own if trace.ready else trace.reason
                trace.ready[name] = outcome.deliver
                if outcome.irreplaceable:
                    self._traces.drop(trace)
                    reason = f"it makes a {outcome.irreplaceable}, which a trace cannot make again"
                self._count(reason)
        return outcome.deliver

    def _count(self, reason: str) -> None:
        self.trace_count += 1
        if self.trace_count > 1:
            self.retraces[:] = [*self.retraces[1 - CAPACITY :], reason]
            logger.info("retraced: %s: %s", self.__qualname__, reason)
        if self.trace_count == RUNAWAY:
            where = self._where or Location("<unknown>", 0, "")
            warnings.warn_explicit(
                f"`{self.__qualname__}` has been traced {RUNAWAY} times, the last time because "
                f"{reason}. Pass numbers that change as arrays, and use `reduce_retracing=True` "
                "for sizes that change. Its `retraces` has every reason.",
                RuntimeWarning,
                where.filename,
                where.line,
            )


def as_given(compiled: Function) -> tuple[Any, Settings]:
    return compiled._target, compiled._settings


def uncompiled_calls(compiled: Function) -> int:
    return compiled._uncompiled_calls


def survey(compiled: Function, args: tuple[Any, ...]) -> Reach | None:
    """All that this call could read, or None if no framework would compile it."""
    framework = compiled._framework(args, {})
    return framework and compiled._reach(args, {}, framework, compiled._traces.lessons)
