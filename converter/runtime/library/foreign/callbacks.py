"""The user's function as a routine's argument. It is traced for each type of call in a trial."""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from converter.backends.foreign import Callback
from converter.errors import StagingError
from converter.runtime.core import catching, conditions, holders
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.foreign import forms
from converter.runtime.library.foreign.forms import Form
from converter.runtime.values import kinds
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.framework import Framework, is_static
from converter.state import effects, log, tree

#: Makes up one part of a result, given the numbers among the arguments.
Fill = Callable[[Form, Sequence[Any]], Any]
#: These solve many problems at once, and call the function with those that are not yet solved.
_ELEMENTWISE = frozenset("bracket_minimum bracket_root find_minimum find_root".split())


class Traced(NamedTuple):
    callback: Callback
    forms: Sequence[Form]
    #: The result, with the position of each number or array in its place. None for one alone.
    layout: Any
    #: The positions of the arguments that it writes to. Their contents are its last outputs.
    written: Sequence[int]

    def result(self, parts: Sequence[Any]) -> Any:
        real = [
            part if form.kind in (np.ndarray, np.generic) else form.kind(part)
            for form, part in zip(self.forms, parts, strict=True)
        ]
        if self.layout is None:
            return real[0]
        return _replaced(lambda x: real[x.at] if type(x) is _At else x, self.layout)


class _At:
    def __init__(self, at: int) -> None:
        self.at = at


def _replaced(change: Callable[[Any], Any], nest: Any) -> Any:
    """As `tree.mapped`, with Python's numbers among the leaves."""
    node = tree.flatten(nest := kinds.current(nest))
    return change(nest) if node is None else node[1]([_replaced(change, x) for x in node[0]])


def traced(
    runtime: Runtime, framework: Framework, function: Any, given: Sequence[Form], name: str
) -> Traced:
    """`function` takes one value for each form."""
    results: list[Form] = []
    layout: list[Any] = []
    written: list[int] = []

    def run(*tensors: Any) -> list[Any]:
        outputs: list[Any] = []

        def output(value: Any) -> Any:
            if not (forms.of_real(value) or kinds.is_staged(value) or framework.owns(value)):
                return value
            form, tensor = forms.lowered(framework, value)
            if not is_static(form.shape):
                raise StagingError(f"The function that `{name}` calls gives a traced length.")
            results.append(form)
            outputs.append(tensor)
            return _At(len(outputs) - 1)

        with _apart(name):
            pairs = zip(given, tensors, strict=True)
            values = [form.staged(framework, x) for form, x in pairs]
            layout.append(_replaced(output, runtime.call(function)(*values)))
            for at, value in enumerate(values):
                if isinstance(value, NumpyArray) and value.buffer.is_written:
                    written.append(at)
                    outputs.append(forms.lowered(framework, value)[1])
        return outputs

    assert framework.layer.foreign is not None
    callback = framework.layer.foreign.callback(run, [(x.shape, x.dtype) for x in given])
    return Traced(callback, results, None if type(layout[0]) is _At else layout[0], written)


@contextlib.contextmanager
def _apart(name: str) -> Iterator[None]:
    """Its errors pass through the routine to reach a handler, and it must change nothing."""
    journal, session = log.Journal(), state.session
    with (
        catching.out_of_reach(),
        conditions.own_assumptions(),
        session.setting("written_inputs", dict),
        session.setting("sketch", None),
    ):
        try:
            with log.opened(journal, sys._getframe()):
                yield
                changed = next(iter(journal.changes().values), None)
                label = changed and holders.name_of(session.backends, changed)
        finally:
            journal.undo()
    if changed:
        raise StagingError(
            f"The function that `{name}` calls changes `{label}`. It is compiled apart, so it must "
            "only compute its result. Work that out afterwards, from the routine's result."
        )


def _key_of(value: Any) -> Hashable:
    if form := forms.of_real(value):
        return form.shape, form.dtype
    if type(value) in (list, tuple):
        return tuple(map(_key_of, value))
    return value if isinstance(value, str | None) else id(value)


def _numbers_in(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return [number for part in value for number in _numbers_in(part)]
    return [value] if forms.of_real(value) else []


class Called:
    """One function among the arguments."""

    def __init__(self, runtime: Runtime, framework: Framework, function: Any, name: str) -> None:
        self._trace = functools.partial(traced, runtime, framework, name=name)
        self._runtime, self.function, self._name = runtime, function, name
        self.traces: dict[Hashable, Traced] = {}
        self._takes_numbers = False

    def _like_it(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """SciPy reads a function's signature, and an event's `terminal`."""
        return functools.wraps(self.function)(call)

    def for_trial(self, fill: Fill) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            given = [*args, *kwargs.values()]
            if (key := (_key_of(given), *kwargs)) not in self.traces:

                def with_staged(*values: Any) -> Any:
                    rest = iter(values)
                    put = functools.partial(_with_numbers, rest)
                    positional, named = put(args), {name: put(x) for name, x in kwargs.items()}
                    return self._runtime.call(self.function)(*positional, **named)

                types = list(filter(None, map(forms.of_real, _numbers_in(given))))
                self._takes_numbers = not kwargs and all(map(forms.of_real, args))
                self.traces[key] = self._trace(with_staged, types)
            trace = self.traces[key]
            return trace.result([fill(form, _numbers_in(given)) for form in trace.forms])

        return self._like_it(call)

    @property
    def constants(self) -> list[Any]:
        return [x for each in self.traces.values() for x in each.callback.constants]

    def compiled(self, constants: Iterator[Any]) -> Callable[..., Any]:
        """On the host. It takes its share of the arrays."""
        bound = {
            key: (each.callback.bound([next(constants) for _ in each.callback.constants]), each)
            for key, each in self.traces.items()
        }

        def call(*args: Any, **kwargs: Any) -> Any:
            given = [*args, *kwargs.values()]
            if (found := bound.get((_key_of(given), *kwargs))) is None:
                raise NotImplementedError(
                    f"`{self._name}` calls `{effects.described(self.function).name}` with other "
                    "types of arguments than it did while it was traced."
                )
            (run, trace), numbers = found, _numbers_in(given)
            parts, count = run(*numbers), len(trace.forms)
            for at, contents in zip(trace.written, parts[count:], strict=True):
                if numbers[at].flags.writeable:  # It may be the solver's own state.
                    numbers[at][...] = contents
            return trace.result(parts[:count])

        if self._name.rpartition(".")[2] in _ELEMENTWISE and self._takes_numbers:
            return self._like_it(_padded(*max(bound.values(), key=lambda x: _size(x[1]))))
        is_plain = self._takes_numbers and not any(x.written for x in self.traces.values())
        if len(bound) == 1 and is_plain:  # The compiled call checks their types.
            return self._like_it(_quickly(*next(iter(bound.values()))))
        return self._like_it(call)


def _size(trace: Traced) -> int:
    return math.prod(trace.forms[0].shape)


def _padded(run: Callable[..., Sequence[Any]], trace: Traced) -> Callable[..., Any]:
    """The items that are given are repeated, to fill the shape that was traced."""

    def call(x: Any, *args: Any) -> Any:
        result = run(*(np.resize(each, trace.forms[0].shape) for each in (x, *args)))[0]
        return np.ravel(result)[: np.size(x)].reshape(np.shape(x))

    return call


def _quickly(run: Callable[..., Sequence[Any]], trace: Traced) -> Callable[..., Any]:
    if trace.layout is None and trace.forms[0].kind in (np.ndarray, np.generic):
        return lambda *args: run(*args)[0]
    is_flat = type(trace.layout) in (list, tuple) and all(type(x) is _At for x in trace.layout)
    if is_flat and all(form.kind in (np.generic, np.ndarray, float) for form in trace.forms):
        kind = type(trace.layout)
        return lambda *args: kind(run(*args))
    return lambda *args: trace.result(run(*args))


def _with_numbers(numbers: Iterator[Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)([_with_numbers(numbers, part) for part in value])
    return next(numbers) if forms.of_real(value) else value
