"""`function`: convert, trace once for each type of call, and run compiled."""

from __future__ import annotations

import itertools
import logging
import threading
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, overload

from converter import api
from converter.backends.compiler import Flat, NeedsEagerRun, NeedsStaticSizes, Unfit
from converter.compiled.call_type import CallType
from converter.compiled.framework import Framework, framework_of
from converter.compiled.layout import Reader
from converter.compiled.outcome import Outcome
from converter.compiled.reach import Reach
from converter.compiled.recording import Heap, record
from converter.compiled.signature import Parameters
from converter.conversion import switch
from converter.conversion.callees import Callees
from converter.decorators import Decorator, unwrap
from converter.errors import Location
from converter.options import Options
from converter.runtime.core.session import state
from converter.runtime.hand_over import compiling
from converter.tracing.cache import TraceCache

logger = logging.getLogger("converter")

#: How many traces a function keeps.
CAPACITY = 64
#: Retracing has run away when it comes to this many traces.
RUNAWAY = 10
_MOST_SHAPES = 1024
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
    checked = Options.checked(**options)

    def decorate(target: Any) -> Function:
        return Function(target, checked, input_signature, reduce_retracing)

    return decorate if target is _NOT_GIVEN else decorate(target)


@dataclass(eq=False)
class _Trace:
    type: CallType
    framework: Framework
    reason: str
    #: It serves other sizes than those that it was made with.
    is_relaxed: bool
    run: Flat = field(init=False)
    #: A framework traces again for reasons of its own. Each time has a name, and an outcome.
    recorded: dict[str, Outcome] = field(default_factory=dict)
    ready: dict[str, Callable[..., Any]] = field(default_factory=dict)
    layout: Hashable = None


class _Pending(threading.local):
    #: The call that is under way, in case the framework wants to trace it.
    call: tuple[Function, _Trace, Any, Any] | None = None


_pending = _Pending()
_names = map(str, itertools.count())


def _flat(*stand_ins: Any) -> dict[str, Sequence[Any]]:
    assert _pending.call is not None
    owner, trace, args, kwargs = _pending.call
    with Heap.borrowed():
        reach = owner._reach(args, kwargs, trace.framework)
        outcome = record(reach, stand_ins, owner._backends, owner._where)
    if trace.layout not in (None, outcome.layout):
        raise NeedsStaticSizes("a size is among the results.")
    outputs, outcome.outputs = outcome.outputs, []
    trace.recorded[name := next(_names)] = outcome
    return {name: outputs}


class Function(Decorator):
    """What `function` returns."""

    def __init__(self, target: Any, options: Options, signature: Any, reduces: bool) -> None:
        super().__init__(api.convert_with(target, options))
        self._backends = Callees.of(options).backends
        self._parameters = Parameters(self.__name__, vars(self).get("__signature__"), signature)
        self._reduces, self._is_enabled = reduces, switch.is_enabled()
        code = getattr(unwrap(target)[1], "__code__", None)
        self._where = code and Location.of(code, None)
        self._lock = threading.RLock()
        self._cache: TraceCache[_Trace] = TraceCache(CAPACITY)
        #: Types for which the code needs static sizes.
        self._static: TraceCache[bool] = TraceCache(CAPACITY)
        #: Latest first. Each reader has the traces that it has led to, by the arrays' types.
        self._readers: list[tuple[Reader, dict[Hashable, _Trace]]] = []
        #: How many times the function has been traced.
        self.trace_count = 0
        #: Why each of the latest traces was needed, but for the first of all.
        self.retraces: list[str] = []

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if compiling():
            return self.__wrapped__(*args, **kwargs)
        if state.scope_depth:
            return self._inline(args, kwargs)
        stamp = Heap.stamp
        for read, traces in self._readers:
            if found := read(args, kwargs):
                trace = traces.get(found[0])
                if trace is None or stamp is None or stamp is not Heap.stamp:
                    break
                _pending.call = self, trace, args, kwargs
                try:
                    name, outputs = trace.run(*found[1]).popitem()
                except (Unfit, NeedsEagerRun):
                    break
                finally:
                    _pending.call = None
                return (trace.ready.get(name) or self._admit(trace, name))(outputs, found[2])
        return self._miss(args, kwargs)

    @property
    def __code__(self) -> CodeType:
        """`torch.export` asks a `forward` for it."""
        return self.__wrapped__.__code__

    def _inline(self, args: Any, kwargs: Any) -> Any:
        self._parameters.check(args, kwargs, is_traced=True)
        return self.__wrapped__(*args, **kwargs)

    def _reach(self, args: Any, kwargs: Any, framework: Framework) -> Reach:
        return Reach(self.__wrapped__, self._parameters.labels(len(args)), args, kwargs, framework)

    def _miss(self, args: Any, kwargs: Any) -> Any:
        if state.is_compiling:
            return self._inline(args, kwargs)
        framework = self._is_enabled and framework_of((*args, *kwargs.values()), self._backends)
        if not framework or (settings := framework.compiler.settings()) is None:
            return self._inline(args, kwargs)
        with self._lock:
            with Heap.lock:
                reach = self._reach(args, kwargs, framework)
            if framework.compiler.can_compile([node.value for node in reach.inputs]):
                self._parameters.check(args, kwargs)
                try:
                    return self._serve(reach, reach.call_type(settings))
                except NeedsEagerRun as why:
                    self._count(f"{why}, so this call ran uncompiled")
        return self._inline(args, kwargs)

    def _serve(self, reach: Reach, kind: CallType) -> Any:
        arrays = [node.value for node in reach.inputs]
        trace, why = self._cache.find(kind), ""
        reason = "" if trace else self._reason(kind)
        wider = None if trace else self._widened(reach, kind)
        while True:
            try:
                trace = trace or self._trace(reach, wider or kind, kind, reason + why)
                _pending.call = self, trace, reach.args, reach.kwargs
                name, outputs = trace.run(*arrays).popitem()
                break
            except Unfit as error:
                if isinstance(error, NeedsStaticSizes) and (
                    failed := trace.type if trace else wider
                ):
                    self._static.add(failed, True)
                    self._cache.discard(failed)
                reason = reason or self._reason(kind, among_exact=True)
                trace, wider, why = None, None, f", and a trace for any size will not do: {error}"
            except BaseException:
                if trace and not trace.recorded and not trace.ready:
                    self._drop(trace)
                raise
            finally:
                _pending.call = None
        self._remember(reach, trace)
        deliver = trace.ready.get(name) or self._admit(trace, name)
        return deliver(outputs, [node.value for node in reach.nodes])

    def _widened(self, reach: Reach, kind: CallType) -> CallType | None:
        wider = kind.widened(self._parameters.specs(reach))
        wider = wider.relaxed(trace.type for trace in self._cache) if self._reduces else wider
        return None if wider.shapes == kind.shapes or self._static.find(wider) else wider

    def _trace(self, reach: Reach, kind: CallType, actual: CallType, reason: str) -> _Trace:
        trace = _Trace(kind, reach.framework, reason, is_relaxed=kind is not actual)
        for other in self._cache if trace.is_relaxed else ():
            if other.type.is_subtype_of(kind) and not other.is_relaxed and other.recorded:
                trace.layout = next(iter(other.recorded.values())).layout
        _pending.call = self, trace, reach.args, reach.kwargs
        examples = [node.value for node in reach.inputs]
        trace.run = reach.framework.compiler.compile(_flat, kind.shapes, examples)
        self._cache.add(kind, trace)
        self._forget_shapes()
        return trace

    def _drop(self, trace: _Trace) -> None:
        self._cache.discard(trace.type)
        self._forget_shapes()

    def _forget_shapes(self) -> None:
        """Another trace may now be the most specific, or one may have left the cache."""
        for _, traces in self._readers:
            traces.clear()

    def _remember(self, reach: Reach, trace: _Trace) -> None:
        args, kwargs = reach.args, reach.kwargs
        with Heap.lock:
            entry = next((entry for entry in self._readers if entry[0](args, kwargs)), None)
            entry = entry or (reach.reader(), {})
            found = entry[0](args, kwargs)
        # Another thread may have changed something since the walk.
        if found and all(a is node.value for a, node in zip(found[1], reach.inputs, strict=False)):
            if len(entry[1]) >= _MOST_SHAPES:
                entry[1].clear()
            entry[1][found[0]] = trace
            self._readers = [entry, *(e for e in self._readers[: CAPACITY - 1] if e is not entry)]

    def _admit(self, trace: _Trace, name: str) -> Callable[..., Any]:
        """The framework has run what it traced under this name for the first time."""
        outcome = trace.recorded[name]
        deliver = _locked(outcome.deliver) if outcome.has_writes else outcome.deliver
        with self._lock:
            if name not in trace.ready:
                own = "the framework's settings or an array's layout changed"
                reason = own if trace.ready else trace.reason
                trace.ready[name] = deliver
                if outcome.irreplaceable:
                    self._drop(trace)
                    reason = f"it makes a {outcome.irreplaceable}, which a trace cannot make again"
                self._count(reason)
        return deliver

    def _reason(self, kind: CallType, among_exact: bool = False) -> str:
        others = [t.type for t in self._cache if not (among_exact and t.is_relaxed)]
        nearest = min((list(kind.differences(other)) for other in others), key=len, default=[])
        more = [f"{len(nearest) - 3} more changed"] if len(nearest) > 3 else []
        return "; ".join(nearest[:3] + more) or "no trace in the cache fits"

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


def _locked(deliver: Callable[..., Any]) -> Callable[..., Any]:
    def write(outputs: Any, values: Any) -> Any:
        with Heap.lock:  # The end of another thread's trace would undo it.
            return deliver(outputs, values)

    return write
