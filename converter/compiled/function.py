"""`function`: convert, trace once for each type of call, and run compiled."""

from __future__ import annotations

import functools
import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from types import CodeType
from typing import Any, NamedTuple, SupportsIndex, overload

from converter import api, progress
from converter.backends.compiler import NeedsEagerRun, Unfit
from converter.backends.registry import BUILT_IN
from converter.compiled.copies import kin, pickling
from converter.compiled.failures import LostWrites
from converter.compiled.feedback import Retrace
from converter.compiled.reach import Reach
from converter.compiled.reader import Args, Kwargs
from converter.compiled.recording import Context
from converter.compiled.serving import Server, thread
from converter.compiled.signature import Parameters
from converter.compiled.trace import Trace
from converter.compiled.traces import Traces
from converter.conversion import switch
from converter.conversion.callees import Callees
from converter.decorators import unwrap
from converter.errors import NOWHERE, Location
from converter.guards.framework import Framework, framework_of, named_framework
from converter.options import Options
from converter.runtime.core.session import state
from converter.runtime.hand_over import compiling
from converter.runtime.library import numba
from converter.runtime.library.stdlib.repeats import Said, leaving_out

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
    framework: str | None = None,
    device: str | None = None,
    input_signature: Sequence[Any] | None = None,
    reduce_retracing: bool = False,
    **options: Any,
) -> Any:
    """Convert a function, and compile it with the framework that its arguments come from.

    framework: "jax", "torch" or "tensorflow". It compiles NumPy code: NumPy's arrays and Python's
        numbers go in and come out.
    device: "cpu" or "gpu", where a `framework` runs. By default it is the CPU, unless one of the
        arrays is on another device already.
    input_signature: a `TensorSpec`, or a container of them, for each leading parameter.
    reduce_retracing: when sizes change, trace for any size.
    The other options are those of `convert`.
    """
    if framework is not None:
        if framework not in BUILT_IN:
            raise ValueError(
                f'`framework` takes "jax", "torch" or "tensorflow", not {framework!r}.'
            )
        options["numpy"] = options.get("numpy") or True
    if device not in (None, "cpu", "gpu"):
        raise ValueError(f'`device` takes "cpu" or "gpu", not {device!r}.')
    if device and not framework:
        raise ValueError(
            f'`device="{device}"` says where NumPy code runs, so it needs a `framework`. '
            "A framework's own arrays stay where they are."
        )
    checked = Options.checked(**options)
    settings = Settings(checked, input_signature, reduce_retracing, framework, device)

    def decorate(target: Any) -> Function:
        return Function(target, settings)

    return decorate if target is _NOT_GIVEN else decorate(target)


function.__module__ = "converter"  # Pickles name it, and only this name is public.


class Settings(NamedTuple):
    options: Options
    input_signature: Sequence[Any] | None
    reduce_retracing: bool
    framework: str | None
    device: str | None


@contextmanager
def uncompiled() -> Iterator[None]:
    """In this thread, each `function` runs what it was given."""
    before, thread.is_uncompiled = thread.is_uncompiled, True
    try:
        yield
    finally:
        thread.is_uncompiled = before


@contextmanager
def _repeating(said: Said) -> Iterator[None]:
    with uncompiled(), leaving_out(said):
        thread.is_repeating = True
        try:
            yield
        finally:
            thread.is_repeating = False


class Function(kin.Copyable):
    """What `function` returns."""

    def __init__(self, target: Any, settings: Settings) -> None:
        options, signature = settings.options, settings.input_signature
        super().__init__(api.convert_with(target, options))
        self._target = target.__func__ if type(target) in (staticmethod, classmethod) else target
        self._given, self._settings = target, settings
        self.likeness = settings._replace(input_signature=repr(signature))
        self._backends = Callees.of(options).backends
        self._parameters = Parameters(self.__name__, vars(self).get("__signature__"), signature)
        self._is_enabled = switch.is_enabled()
        code = getattr(unwrap(target)[1], "__code__", None)
        self._where = code and Location.of(code, None)
        self._traces = Traces(CAPACITY, settings.reduce_retracing)
        context = Context(self._backends, options, self._where)
        self._server = Server(self.__wrapped__, context, self._parameters, self._traces)
        #: How many times the function has been traced.
        self.trace_count = 0
        #: Why each of the latest traces was needed, but for the first of all.
        self.retraces: list[str] = []
        self._uncompiled_calls = 0

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Its traces stay behind."""
        # Nothing else tells an object who is pickling it.
        packages = pickling.by_value(sys._getframe(1).f_locals.get("self"))
        if self._is_found_by_name() and not pickling.is_among(self.__module__, packages):
            return self.__qualname__
        if packages:  # In two steps, since the target may lead back here.
            sources = pickling.sources_for(self._target, packages)
            return object.__new__, (Function,), (self._given, self._settings, sources)
        settings = self._settings._asdict()
        options = settings.pop("options").as_keywords()
        return functools.partial(function, **settings, **options), (self._target,), True

    def __setstate__(self, state: tuple[Any, Settings, pickling.Sources] | bool) -> None:
        if isinstance(state, tuple):
            pickling.restore(state[2])
            Function.__init__(self, *state[:2])
        code = getattr(unwrap(self._target)[1], "__code__", None)
        shared = kin.of(code, self.likeness, CAPACITY, self._settings.reduce_retracing)
        self._traces = self._server.traces = shared.traces.for_copy()
        self._server.lock, self._server.is_copy = shared.lock, True

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if compiling():
            return self.__wrapped__(*args, **kwargs)
        if state.scope_depth:
            return self._inline(args, kwargs)
        if thread.is_uncompiled:
            if thread.is_repeating:
                return self._uncompiled(args, kwargs)
            return self._target(*args, **kwargs)
        for entry in self._traces.entries:
            if result := entry(args, kwargs):
                return result[0]
        serve: Callable[[Args, Kwargs], Any] = self._miss
        for route in self._traces.routes:
            if found := route.read(args, kwargs):
                trace = route.find(found)
                if trace is None:
                    break
                try:
                    if trace.objection and trace.objection(found[2]):
                        break
                    name, outputs = trace.run(*found[1]).popitem()
                except LostWrites as lost:
                    serve = functools.partial(self._again, lost.error, lost.said)
                    break
                except (Unfit, NeedsEagerRun, Retrace):
                    break
                except Exception as error:
                    trace.raise_as_users(error)
                    raise
                if trace.framework.host and found[0] not in route.ways:
                    self._traces.look_for_way(route, found, trace, name)
                return (trace.ready.get(name) or self._admit(trace, name))(outputs, found[2])
        return serve(args, kwargs)

    @property
    def __code__(self) -> CodeType:
        """`torch.export` asks a `forward` for it."""
        return self.__wrapped__.__code__

    def _inline(self, args: Args, kwargs: Kwargs) -> Any:
        self._parameters.check(args, kwargs, is_traced=True)
        return self.__wrapped__(*args, **kwargs)

    def _uncompiled(self, args: Args, kwargs: Kwargs) -> Any:
        """The arguments may hold data in place of Numba's objects."""
        if numbas := self._settings.framework and numba.rules_in_force():
            return numbas.uncompiled(self._inline, args, kwargs)
        return self._inline(args, kwargs)

    def _again(self, error: Exception | None, said: Said | None, args: Args, kwargs: Kwargs) -> Any:
        """Python makes the writes that a failed run has lost."""
        with _repeating(said) if said else nullcontext():
            result = self._uncompiled(args, kwargs)
        if error is not None:
            raise error
        return result

    def _framework(self, args: Args, kwargs: Kwargs) -> Framework | None:
        if self._settings.framework is not None:
            return named_framework(self._settings.framework, self._settings.device)
        return framework_of((*args, *kwargs.values()), self._backends)

    def _miss(self, args: Args, kwargs: Kwargs) -> Any:
        framework = self._is_enabled and not state.is_compiling and self._framework(args, kwargs)
        if not framework or (settings := framework.settings()) is None:
            return self._inline(args, kwargs)
        if framework.host:
            framework.host.require_device()
        if numbas := framework.host and numba.rules_in_force():
            if (result := numbas.called_with_data(self, args, kwargs)) is not NotImplemented:
                return result
        error = said = None
        try:
            with progress.shown(self.__qualname__):
                served = self._server.serve(args, kwargs, framework, settings)
        except LostWrites as lost:
            served, error, said = None, lost.error, lost.said
        except NeedsEagerRun as why:
            with self._server.lock:
                served, self._uncompiled_calls = None, self._uncompiled_calls + 1
                self._count(f"{why}, so this call ran uncompiled")
        if served is None:
            return self._again(error, said, args, kwargs)
        trace, name, outputs, values = served
        return (trace.ready.get(name) or self._admit(trace, name))(outputs, values)

    def _admit(self, trace: Trace, name: str) -> Callable[..., Any]:
        """The framework has run what it traced under this name for the first time."""
        with self._server.lock:
            if name not in trace.ready:
                own = "the framework's settings or an array's layout changed"
                reason = trace.single_use or (own if trace.ready else trace.reason)
                trace.admit(name)
                if trace.single_use:
                    self._traces.drop(trace)
                self._count(reason)
        return trace.ready[name]

    def _count(self, reason: str) -> None:
        self.trace_count += 1
        if self.trace_count > 1:
            self.retraces[:] = [*self.retraces[1 - CAPACITY :], reason]
            logger.info("retraced: %s: %s", self.__qualname__, reason)
        if self.trace_count == RUNAWAY:
            where = self._where or NOWHERE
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


def describe(compiled: Function, converted: Callable[..., Any], args: Args, kwargs: Kwargs) -> None:
    """Trace `converted` as `compiled`, which has a `framework`, would trace its own function."""
    framework, traces = compiled._framework(args, kwargs), Traces(CAPACITY, False)
    assert framework is not None
    server = Server(converted, compiled._server.context, compiled._parameters, traces)
    server.describe(args, kwargs, framework)


def uncompiled_calls(compiled: Function) -> int:
    return compiled._uncompiled_calls


def survey(compiled: Function, args: tuple[Any, ...]) -> Reach | None:
    """All that this call could read, or None if no framework would compile it."""
    framework = compiled._framework(args, {})
    return framework and compiled._server.reach(args, {}, framework, compiled._traces.feedback)
