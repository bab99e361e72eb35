"""One call of a converted function, from dynamo's frame to a node in its graph."""

from __future__ import annotations

import functools
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from converter.errors import Location, StagingError
from converter.frameworks.torch import internals, sizes, values, whole_call
from converter.frameworks.torch.bridge import dynamo, optimizers, routes, unused
from converter.frameworks.torch.bridge.dynamo import comptime
from converter.frameworks.torch.bridge.gradients import Gradients
from converter.frameworks.torch.bridge.reach import Reach
from converter.frameworks.torch.bridge.results import Results
from converter.frameworks.torch.bridge.routes import Route
from converter.frameworks.torch.taping.aliases import Aliases
from converter.frameworks.torch.taping.bindings import Bindings
from converter.frameworks.torch.taping.blocks import record
from converter.frameworks.torch.taping.mode import staging
from converter.frameworks.torch.taping.tape import Compound, Settings, Tape
from converter.runtime.core import failures

T = TypeVar("T")
_WEAK_CONTAINERS = (weakref.WeakSet, weakref.WeakKeyDictionary, weakref.WeakValueDictionary)


def take_over() -> Any:
    """Dynamo interprets this, and runs `_stage` at compile time, which sets `result`."""
    if not torch.compiler.is_dynamo_compiling():
        raise RuntimeError("Dynamo has broken the graph inside a converted function's prologue.")
    result = None
    comptime(_stage)
    return result


def _stage(context: Any) -> None:
    frame = dynamo.Frame(context)
    choice = routes.choice_for(frame)
    original = _original_of(frame) if choice.route is not Route.TAPE else None
    if choice.route is Route.DYNAMO and original is not None:
        return frame.finish(routes.trace_original(frame, original, choice))
    if choice.refusal is not None:
        raise frame.refusal(choice.refusal) from choice.refusal.__cause__
    call = _BridgedCall(frame)
    try:
        call.record()
        # Dynamo follows a weak container, and then fails where we can no longer step in.
        if original is None or call.has_staged or call.reached(_WEAK_CONTAINERS):
            frame.finish(call.deliver())
            choice.route = Route.TAPE
            return None
    except dynamo.RESTARTS:
        raise
    except Exception as error:
        if sum(map(optimizers.create_state, call.reached(torch.optim.Optimizer))):
            frame.restart()
        refusal = _explained(error, frame)
        if original is None:
            raise frame.refusal(refusal) from error
        choice.refusal, refusal.__cause__ = refusal, error
    modules = call.reached(torch.nn.Module)
    choice.empty_hooks = [t for module in modules for t in internals.hook_tables(module) if not t]
    choice.route = Route.DYNAMO
    frame.restart()


def _is_rewritten(tape: Tape) -> bool:
    """Whether it has steps of our own, for calls that need the contents of a traced value."""
    names = {getattr(step.func, "__name__", "") for step in tape.steps}
    return bool(tape.own_symbols or names & {"_read", "_write", "_equal", "_allclose"})


def _original_of(frame: dynamo.Frame) -> types.CodeType | None:
    """The function's code as it was written, if conversion changes only how it is staged."""
    for name in frame.code.co_freevars:
        if name.startswith("ag_") and name.endswith("__"):
            runtime = frame.peek(name)
            original = runtime.program.original and runtime.program.original()
            is_ours = str(frame.globals.get("__name__")).startswith("converter.")
            if original is None or is_ours or runtime.callees.options.passes:
                return None
            return original if original.co_qualname == frame.code.co_qualname else None
    return None


def _explained(error: Exception, frame: dynamo.Frame) -> StagingError:
    start = failures.raised_at(error) or Location.of(frame.code, None)
    if isinstance(error, StagingError):
        return StagingError(error.reason, error.site or start).instead_of(error)
    summary = str(error).partition("\n")[0]
    return StagingError(f"Compiling this raised {type(error).__name__}: {summary}", start)


class _BridgedCall:
    def __init__(self, frame: dynamo.Frame) -> None:
        self._frame = frame
        self._reach = Reach(frame)
        #: It has done something that dynamo would do in another way, or not at all.
        self.has_staged = False

    def record(self) -> None:
        try:
            self._tape, self._results = self._record(self._reach, guards_sizes=False)
        except dynamo.RESTARTS:
            raise
        except Exception:
            if not _has_symbolic_sizes(self._reach):
                raise
            # What cannot be staged for every size may still be compiled for this one.
            self._reach = Reach(self._frame)
            self._tape, self._results = self._record(self._reach, guards_sizes=True)

    def deliver(self) -> Any:
        self._reach.finish()
        return self._results.deliver(self._add_node(self._tape, self._reach))

    def reached(self, kind: type[T] | tuple[type[T], ...]) -> list[T]:
        return [value for value, _ in self._reach.known.values() if issubclass(type(value), kind)]

    def _record(self, reach: Reach, guards_sizes: bool) -> tuple[Tape, Results]:
        found: list[Results] = []
        settings, gradients = Settings.current(), Gradients(reach)

        def block() -> Sequence[Any]:
            before = Settings.current()
            with reach.following():
                result = run()
            could_guard = session.could_guard and not guards_sizes and _has_symbolic_sizes(reach)
            if could_guard and whole_call.holds_choice(result):
                raise StagingError("The kind of this result depends on a size.")
            if Settings.current() != before:
                raise StagingError(
                    "The function leaves the grad mode changed, and compiled code would not do "
                    "that again. Use `with torch.no_grad()`."
                )
            found.append(Results(reach, result, gradients.changes()))
            return found[0].computed

        try:
            run = self._bind(reach)
            reach.walk()
            with staging() as session:
                session.is_handed_over, session.guards_sizes = True, guards_sizes
                session.known.takes_real_tensors = False
                session.models, session.gradients = reach.materialiser.models, gradients
                tape = record(block, [])
                self.has_staged = session.staged_count > 1 or _is_rewritten(tape)  # 1 is `record`.
                return tape, found[0]
        finally:
            reach.restore()
            torch.set_grad_enabled(settings.grad)

    def _bind(self, reach: Reach) -> Callable[[], Any]:
        code, value_of = self._frame.code, reach.materialiser.value_of
        cells = [self._frame.free_cell(name) for name in code.co_freevars]
        function = reach.materialiser.function(code, self._frame.globals, cells)
        positional, keywords, more, more_keywords = self._frame.arguments()
        args = list(map(value_of, positional))
        kwargs = {name: value_of(variable) for name, variable in keywords.items()}
        if more is not None:
            args += reach.materialiser.elements_of(more)
        if more_keywords is not None:
            kwargs |= reach.materialiser.items_of(more_keywords)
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
        emit = (
            functools.partial(tape.emit, [])
            if torch.compiler.is_exporting()
            else unused.emitter(tape)
        )

        def converted_function(*inputs: Any) -> tuple[Any, ...]:
            bindings = Bindings()
            bindings.bind(examples, inputs, sizes=True)
            given = [
                values.admit(x) if values.is_constant(x) else bindings.value_of(x) for x in free
            ]
            return tuple(emit(given))

        # Dynamo must find each data-dependent symbol among the results, on its own.
        count, known = len(tape.outputs), sizes.symbols_in(examples)
        fresh = {s: n for s, n in sizes.symbols_in(tape.outputs).items() if s not in known}
        tape.outputs += [internals.from_symbol(*pair) for pair in fresh.items()]
        if any(isinstance(step.func, Compound) for step in tape.steps):
            self._frame.keep_saved_tensors()
        self._frame.expect_symbols(list(fresh))
        inputs = [variable for _, variable in entries.values()]
        return self._frame.add_node(converted_function, inputs, tape.outputs)[:count]


def _has_symbolic_sizes(reach: Reach) -> bool:
    return bool(sizes.symbols_in(_examples(reach.inputs.values())))


def _examples(entries: Any) -> list[Any]:
    return [dynamo.example_of(variable) for _, variable in entries]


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
