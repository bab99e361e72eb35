"""One call of a converted function, from dynamo's frame to a node in its graph."""

from __future__ import annotations

import contextlib
import gc
import inspect
import random
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from converter.backends.torch import internals, sizes, values
from converter.backends.torch.aliases import Aliases
from converter.backends.torch.bindings import Bindings
from converter.backends.torch.bridge import dynamo
from converter.backends.torch.bridge.departures import Departures
from converter.backends.torch.bridge.dynamo import comptime
from converter.backends.torch.bridge.reach import Reach, is_library_namespace
from converter.backends.torch.mode import staging
from converter.backends.torch.recording import record
from converter.backends.torch.tape import Compound, Settings, Tape
from converter.errors import Location, StagingError, is_generated

_DEPENDENCIES = frozenset("sympy mpmath gast optree typing_extensions".split())


def take_over() -> Any:
    """Dynamo interprets this, and runs `_stage` at compile time, which sets `result`."""
    if not torch.compiler.is_dynamo_compiling():
        raise RuntimeError("Dynamo has broken the graph inside a converted function's prologue.")
    result = None
    comptime(_stage)
    return result


def _stage(context: Any) -> None:
    frame = dynamo.Frame(context)
    try:
        frame.finish(_Call(frame).stage())
    except dynamo.RESTARTS:
        raise
    except Exception as error:
        raise frame.refusal(_explained(error, frame)) from error


def _explained(error: Exception, frame: dynamo.Frame) -> StagingError:
    start = Location.of(frame.code, None)
    for running, line in traceback.walk_tb(error.__traceback__):
        if is_generated(running.f_code):
            start = Location.of(running.f_code, line)
    if isinstance(error, StagingError):
        return StagingError(error.reason, error.location or start)
    summary = str(error).partition("\n")[0]
    return StagingError(f"Compiling this raised {type(error).__name__}: {summary}", start)


class _Call:
    def __init__(self, frame: dynamo.Frame) -> None:
        self._frame = frame

    def stage(self) -> Any:
        reach = Reach(self._frame)
        try:
            tape, departures = self._record(reach, guards_sizes=False)
        except Exception:
            if not sizes.symbols_in(_examples(reach.inputs.values())):
                raise
            # What cannot be staged for every size may still be compiled for this one.
            reach = Reach(self._frame)
            tape, departures = self._record(reach, guards_sizes=True)
        return departures.deliver(self._add_node(tape, reach))

    def _record(self, reach: Reach, guards_sizes: bool) -> tuple[Tape, Departures]:
        found: list[Departures] = []
        settings = Settings.current()

        def block() -> Sequence[Any]:
            before = _hidden_state()
            with _walking_on(reach):
                result = run()
            if _hidden_state() != before:
                raise StagingError(
                    "The function draws from `random` or `numpy.random`, or leaves the grad mode "
                    "changed, and compiled code would not do that again. Use `torch.rand` and "
                    "`with torch.no_grad()`."
                )
            found.append(Departures(reach, result))
            return found[0].computed

        try:
            run = self._bind(reach)
            reach.walk()
            with staging() as session:
                session.is_handed_over, session.guards_sizes = True, guards_sizes
                session.models = reach.models
                return record(block, []), found[0]
        finally:
            reach.restore()
            torch.set_grad_enabled(settings.grad)

    def _bind(self, reach: Reach) -> Callable[[], Any]:
        code, value_of = self._frame.code, reach.arrivals.value_of
        cells = [self._frame.free_cell(name) for name in code.co_freevars]
        function = reach.arrivals.function(code, self._frame.globals, cells)
        names = iter(code.co_varnames)
        args = [value_of(self._frame.argument(next(names))) for _ in range(code.co_argcount)]
        keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
        kwargs = {name: value_of(self._frame.argument(name)) for name in keywords}
        if code.co_flags & inspect.CO_VARARGS:
            args += reach.arrivals.elements_of(self._frame.argument(next(names)).realize())
        if code.co_flags & inspect.CO_VARKEYWORDS:
            kwargs |= reach.arrivals.items_of(self._frame.argument(next(names)).realize())
        return lambda: function(*args, **kwargs)

    def _add_node(self, tape: Tape, reach: Reach) -> list[Any]:
        used = [t for t in values.tensors(tape.free) if not values.is_constant(t)]
        for tensor in used:
            if id(tensor) not in reach.inputs:
                raise _not_an_input(tape, tensor)
        if not tape.steps and not tape.outputs:
            return []
        entries = {id(tensor): reach.inputs[id(tensor)] for tensor in used}
        # Symbolic sizes are read off the inputs.
        entries |= {k: e for k, e in reach.inputs.items() if sizes.symbols_in(_examples([e]))}
        examples = _examples(entries.values())
        by_id = dict(zip(entries, examples, strict=True))
        free = [by_id.get(id(value), value) for value in tape.free]
        Aliases().follow_call(tape, free)
        tape.is_whole_call = True

        def converted_function(*inputs: Any) -> tuple[Any, ...]:
            bindings = Bindings()
            bindings.bind(examples, inputs, sizes=True)
            given = [
                values.admit(x) if values.is_constant(x) else bindings.value_of(x) for x in free
            ]
            return tuple(tape.emit([], given))

        # Dynamo must find each data-dependent symbol among the results, on its own.
        count, known = len(tape.outputs), sizes.symbols_in(examples)
        fresh = {s: n for s, n in sizes.symbols_in(tape.outputs).items() if s not in known}
        tape.outputs += [internals.from_symbol(*pair) for pair in fresh.items()]
        if any(isinstance(step.func, Compound) for step in tape.steps):
            self._frame.keep_saved_tensors()
        self._frame.expect_symbols(list(fresh))
        inputs = [variable for _, variable in entries.values()]
        return self._frame.add_node(converted_function, inputs, tape.outputs)[:count]


@contextlib.contextmanager
def _walking_on(reach: Reach) -> Iterator[None]:
    """Show `reach` each piece of the user's code as it starts to run."""
    seen: dict[int, types.CodeType] = {}
    failures: list[Exception] = []
    other = sys.gettrace()

    def on_call(frame: types.FrameType, event: Any, argument: Any) -> Any:
        if id(frame.f_code) not in seen:
            seen[id(frame.f_code)] = frame.f_code
            if not is_library_namespace(frame.f_globals) and not _is_our_own_work(frame):
                try:
                    if not reach.frame.is_current():
                        raise StagingError(
                            "This starts dynamo again, inside a call that it has handed over. "
                            "Move it out of the converted function."
                        )
                    with internals.tracer_suspended():
                        reach.enter(frame.f_code, frame.f_globals)
                except Exception as error:
                    failures.append(error)
                    raise
        if other is None:
            return None
        traces_lines = other(frame, event, argument)
        sys.settrace(on_call)  # A coverage tool puts itself back when it is called.
        return traces_lines

    with contextlib.ExitStack() as stack:
        if gc.isenabled():  # Finalizers and the collector's callbacks are no part of the call.
            gc.disable()
            stack.callback(gc.enable)
        stack.callback(sys.settrace, other)
        sys.settrace(on_call)
        yield
    if failures:  # The user's code has caught it.
        raise failures[0]


def _is_our_own_work(frame: types.FrameType) -> bool:
    """Whether it is an import, or a package that PyTorch or the converter runs on."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in _DEPENDENCIES or frame.f_code.co_name == "<module>"


def _examples(entries: Any) -> list[Any]:
    return [dynamo.example_of(variable) for _, variable in entries]


def _hidden_state() -> Any:
    numpy = sys.modules.get("numpy.random")
    _, keys, *rest = numpy.get_state() if numpy else (None, ())
    return random.getstate(), list(keys), rest, Settings.current()


def _not_an_input(tape: Tape, tensor: torch.Tensor) -> StagingError:
    stand_in = next(s for s, free in zip(tape.lifted, tape.free, strict=True) if free is tensor)
    users = (
        s for s in tape.steps if any(t is stand_in for t in values.tensors((s.args, s.kwargs)))
    )
    return StagingError(
        f"This uses a tensor of shape {tuple(tensor.shape)} that is not reached from the "
        "function's arguments, closure or globals by attributes and items, so it cannot be an "
        "input of the compiled graph. Pass it as an argument, or make it with `torch.tensor`.",
        next((step.location for step in users), None),
    )
