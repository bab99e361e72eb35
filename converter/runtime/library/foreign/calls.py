"""Stages a call of a pure routine as one that the program makes on the host."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from converter.backends.foreign import Foreign, Routine
from converter.backends.numpy_layer import Tensor
from converter.errors import Location, StagingError
from converter.runtime.control.branching import splitting
from converter.runtime.core import conditions
from converter.runtime.core.context import Runtime
from converter.runtime.core.frames import current_runtime
from converter.runtime.core.session import observe, state
from converter.runtime.library.foreign import held, results, trials
from converter.runtime.library.foreign.arguments import Arguments, Given, as_it_is_now
from converter.runtime.library.foreign.errors import Errors
from converter.runtime.library.foreign.results import Layout, Unlike
from converter.runtime.library.stdlib import messages
from converter.runtime.values import kinds
from converter.runtime.values.growing.arrays import Padded
from converter.runtime.values.numpy_array import concrete
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.buffer import Buffer
from converter.runtime.values.numpy_array.framework import Framework, framework_of
from converter.runtime.values.one_of import OneOf
from converter.state import effects, tree

_INT = np.dtype(int)


class Made(NamedTuple):
    result: Any
    #: Gives the result again, with no gradient at all, for a rule to give it one.
    bare: Callable[[], Any]
    #: Traced: whether the program's path reaches the call, and that raises nothing.
    has_run: Any


def tracing() -> Framework | None:
    """The framework, if it can call the host."""
    frameworks = map(framework_of, state.session.backends.tracing())
    return next((each for each in frameworks if each and each.layer.foreign), None)


def name_of(callee: Any) -> str:
    """As the user would write it, such as `scipy.optimize.root` or `np.roots`."""
    name, receiver, _ = effects.described(callee)
    if receiver is not None and not isinstance(receiver, type):
        return f"{type(receiver).__name__}.{name}"
    module = str(getattr(callee, "__module__", None) or type(callee).__module__).split("._")[0]
    parts = module.split(".")
    # The shortest path on which it is found, since it may be defined deeper down.
    paths = (".".join(parts[:count]) for count in range(1, len(parts)))
    module = next((x for x in paths if getattr(sys.modules.get(x), name, None) is callee), module)
    return f"{module.replace('numpy', 'np', 1)}.{name}"


def call(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def run(args: Any, kwargs: Any) -> Any:
        return made(current_runtime(), name, function, args, kwargs).result

    return on_each_path(run, args, kwargs)


def on_each_path(run: Callable[[Any, Any], Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """`run(args, kwargs)`, once nothing among them is "one of several"."""
    for value in kinds.staged_in((args, kwargs)):
        if type(value) is OneOf:
            return splitting.split(value, lambda _: on_each_path(run, args, kwargs))

    def known(value: Any) -> Any:
        return kinds.current(value) if type(value) is OneOf else value

    return run(*tree.mapped(known, (args, kwargs)))


held.HeldObject.on_host = staticmethod(call)


def made(
    runtime: Runtime,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: dict[str, Any],
    adjust: Callable[[Any], Any] = lambda result: result,
) -> Made:
    """`adjust` may put a `Ragged` in a trial's result."""
    framework = tracing()
    assert framework is not None and framework.layer.foreign is not None
    backend, foreign = framework.backend, framework.layer.foreign
    if state.session.region is not None:
        raise StagingError(f"`{name}` runs on the host, and needs the sizes of its arrays.")
    if state.reads is not None:
        state.reads.unconverted(function, tuple(args), kwargs)
    arguments = Arguments(runtime, framework, name, (args, kwargs))
    tried = trials.run(name, function, arguments)
    room = max((math.prod(given.form.shape) for given in arguments.inputs), default=0)
    # A size that is an argument is better made static.
    examples = [adjust(trial.result) for trial in tried]
    layout = results.layout_of(examples, name, None if arguments.has_ints else room)
    written = [key for key in arguments.arrays if any(key in trial.written for trial in tried)]
    callbacks = [trace.callback for each in arguments.functions for trace in each.traces.values()]
    errors = Errors(name, [check for callback in callbacks for check in callback.checks])
    run = _Run(name, as_it_is_now(function), arguments, layout, written, errors)
    routine = Routine(name, Location.current(), run, run.types)
    inputs = [given.tensor for given in arguments.inputs]
    inputs += [constant for called in arguments.functions for constant in called.constants]
    when = backend.cast(conditions.on_this_path(backend, True), backend.type_of(True))
    serial, kind, *outputs = foreign.call(routine, [when, *inputs])
    state.session.traced_operations += 1
    _report(routine, "Python runs it" + " and calls compiled code" * bool(callbacks))
    errors.stage(backend, serial, kind)
    guarded = iter([foreign.without_gradient(x, inputs, routine) for x in outputs])
    for key in written:
        array = arguments.arrays[key]
        (concrete.lift(framework, array) if type(array) is np.ndarray else array).write(
            next(guarded)
        )
    staged = functools.partial(layout.staged, runtime, framework)
    result = staged(guarded)
    if any(trial.borrows for trial in tried):
        _as_parts_of_objects(name, result, arguments, examples)
    kept = [x for key, x in arguments.arrays.items() if any(key in trial.kept for trial in tried)]
    for each in kinds.staged_in(result):
        if type(each) is held.HeldObject:
            each.borrow(_borrowing(each.witness.buffer, arguments.held, kept))
            each.lent = _lent_to(arguments.held, list(tried[0].kept.values()))
    has_returned = conditions.both(backend, when, serial == 0)
    return Made(result, lambda: staged(iter(outputs[len(written) :])), has_returned)


def _borrowing(
    buffer: Buffer, objects: Sequence[held.HeldObject], arrays: Sequence[Any] = ()
) -> list[Callable[[], bool]]:
    """Link it to these arrays and to those that the objects keep. Gives the real ones' loans."""
    for each in objects:
        buffer.stand_for_view_of(each.witness.buffer)
    for array in arrays:
        is_real = type(array) is np.ndarray
        lender = concrete.for_reading(buffer.framework, array) if is_real else array
        buffer.stand_for_view_of(lender.buffer.root)
    loans = [loan for each in objects for loan in each.loans]
    return loans + [_watching_writes(array) for array in arrays if type(array) is np.ndarray]


def _lent_to(objects: Sequence[held.HeldObject], own: list[Any]) -> list[Any] | None:
    if any(each.lent is None for each in objects):
        return None
    return own + [array for each in objects for array in each.lent or ()]


def _watching_writes(array: Any) -> Callable[[], bool]:
    """Gives whether the real array has been written to since."""
    contents = array.tobytes()
    return lambda: array.tobytes() != contents


def _as_parts_of_objects(name: str, result: Any, arguments: Arguments, examples: Any) -> None:
    made = [x for x in tree.leaves(examples) if type(x) is np.ndarray]
    lending = [
        each
        for each in arguments.held
        if each.lent is None or any(np.may_share_memory(x, y) for x in made for y in each.lent)
    ]
    reason = (
        f"`{name}` may share the memory of an array that has been written to since, and would not "
        "see that. Take a `.copy()` of it, or make its object from a `.copy()` of the array."
    )

    def missed_write(loans: list[Callable[[], bool]]) -> str | None:
        return reason if any(has_changed() for has_changed in loans) else None

    for array in kinds.staged_in(result):
        if isinstance(array, NumpyArray) and id(array) not in arguments.arrays:
            advice = "A write would not reach the object. Write to a `.copy()` of the array."
            array.write_error = StagingError, f"`{name}` is part of an object on the host. {advice}"
            array.buffer.why_stale = reason
            if loans := _borrowing(array.buffer, lending):
                array.buffer.missed_write = functools.partial(missed_write, loans)


def _report(routine: Routine, cost: str) -> None:
    if routine.where is not None:
        observe("on the host", routine.where, form=f"`{routine.name}`: {cost}")


class _Wrote(Exception):
    """The routine has written to an array that no trial showed, and the write would be lost."""


class _Run:
    """What the host does for one call."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        arguments: Arguments,
        layout: Layout,
        written: Sequence[int],
        errors: Errors,
    ) -> None:
        self._name, self._function, self._layout, self._errors = name, function, layout, errors
        self._build, self._functions = arguments.build, arguments.functions
        self._count, self._written = len(arguments.inputs), written
        self._unwritten = [key for key in arguments.arrays if key not in written]
        arrays = [arguments.arrays[key] for key in written]
        if any(isinstance(getattr(array, "value", None), Padded) for array in arrays):
            raise StagingError(
                f"`{name}` runs on the host, and writes to an array of traced length."
            )
        self.types = [((), _INT), ((), _INT), *((x.shape, x.dtype) for x in arrays), *layout.types]
        self._raises = not state.session.options.checks
        self._modes, self._filters = np.geterr(), messages.own_filters()

    def __call__(self, when: Any, *arrays: Any) -> Sequence[Any]:
        numbers = 0, 0
        if when:
            try:
                return self._results(arrays)
            except _Wrote:
                raise RuntimeError(
                    f"`{self._name}` has written to an argument, which it did not while it was "
                    "traced. Whether it does must not depend on the data."
                ) from None
            except Unlike as unlike:
                raise RuntimeError(
                    f"`{self._name}` has given {unlike}, which it gave while it was traced. The "
                    "type of its result must not depend on the data."
                ) from None
            except Exception as error:
                if self._raises:
                    raise
                numbers = self._errors.numbers_of(error)
        return [*numbers, *(np.zeros(*each) for each in self.types[2:])]

    def _results(self, arrays: Sequence[Any]) -> list[Any]:
        constants = iter(arrays[self._count :])
        given = Given(arrays, [called.compiled(constants) for called in self._functions])
        args, kwargs = self._build(given)
        before = [(given.made[key], given.made[key].tobytes()) for key in self._unwritten]
        with self._settings():
            result = self._function(*args, **kwargs)
        if any(array.tobytes() != contents for array, contents in before):
            raise _Wrote
        flat = [0, 0, *(given.made[key] for key in self._written)]
        self._layout.flatten(result, flat)
        return flat

    @contextlib.contextmanager
    def _settings(self) -> Iterator[None]:
        """Those that the function had made around the call."""
        with np.errstate(**self._modes):
            if self._filters is None:
                yield
                return
            with warnings.catch_warnings():
                warnings.resetwarnings()
                warnings.filters.extend(self._filters)  # type: ignore[attr-defined]
                yield


def of_ufunc(
    framework: Framework,
    name: str,
    ufunc: np.ufunc,
    inputs: Sequence[Tensor],
    dtypes: Sequence[Any],
) -> list[Tensor]:
    """The inputs have one shape. A ufunc raises nothing, and its signature gives its types."""
    foreign: Foreign | None = framework.layer.foreign
    assert foreign is not None
    model = next((x for x in inputs if isinstance(x, Padded)), None)
    arrays = [x.values if isinstance(x, Padded) else x for x in inputs]

    def run(*given: Any) -> Sequence[Any]:
        with np.errstate(all="ignore"):
            outputs = ufunc(*given)
        return outputs if ufunc.nout > 1 else [outputs]

    routine = Routine(name, Location.current(), run, [(arrays[0].shape, x) for x in dtypes], ufunc)
    _report(routine, "its own C loop runs it")
    outputs = foreign.call_ufunc(routine, arrays)
    return [Padded(model.backend, x, model.lengths) if model is not None else x for x in outputs]
