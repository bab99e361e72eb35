"""Runs one example eagerly and compiled, each time on copies, and compares what happened."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from types import FunctionType, MethodType
from typing import Any

from converter import api
from converter.compiled.function import (
    Function,
    as_given,
    function,
    survey,
    uncompiled,
    uncompiled_calls,
)
from converter.conversion import switch
from converter.errors import is_generated
from converter.explanation import values, without_compilers
from converter.explanation.tally import Tally
from converter.explanation.watched import WatchedCallees
from converter.runtime.core.session import state
from converter.verification import gradients
from converter.verification.differences import Difference, Tolerance, differences
from converter.verification.examples import Example, Run
from converter.verification.paths import Report
from converter.verification.snapshots import Inspector, numbers_in


class Verifier:
    def __init__(
        self, fn: object, options: dict[str, Any], tolerance: Tolerance, with_gradients: bool
    ) -> None:
        if not switch.is_enabled():
            raise RuntimeError(f"`verify` has nothing to compare while {switch.VARIABLE} is set.")
        self._original, inherited = _unconverted(fn)
        self._options = {**inherited, **options}
        # A new one, because only a trace shows what is staged.
        self._compiled: Function = function(self._original, **self._options)
        self._conversion = api.options_of(self._compiled)
        callees = WatchedCallees.beside(self._conversion)
        self._watched, backends = api.convert_for(self._original, callees), callees.backends
        self._name = self._compiled.__qualname__.rpartition("<locals>.")[2]
        self._tolerance, self._with_gradients = tolerance, with_gradients
        self._backends, self._staged, self._taken = backends, Tally(backends), Tally(backends)
        self._remarks: list[str] = []

    def report(self, count: int) -> Report:
        examples = "1 example" if count == 1 else f"{count} examples"
        title = " ".join([f"`{self._name}` agrees with Python on {examples}.", *self._remarks])
        return Report(title, self._staged, self._taken)

    def check(self, index: int, args: tuple[Any, ...]) -> None:
        example = self._example(f"examples[{index}]", args)
        on_numpy = bool(self._conversion.numpy)
        reference = getattr(self._original, "py_func", self._original)
        with uncompiled():
            eager = example.run(reference, on_numpy)
            if _is_item_write(eager.error) and example.inspector.framework.backend.immutable_arrays:
                reference = api.convert_with(reference, self._conversion)
                eager = example.run(reference)
            with state.observed_by(self._taken):
                example.run(self._watched, on_numpy)
        before = uncompiled_calls(self._compiled)
        with state.observed_by(self._staged):
            compiled = example.run(self._compiled)
        if uncompiled_calls(self._compiled) > before:
            self._remarks.append(f"On {example.name} it ran uncompiled.")
        inputs = frozenset(each.dtype for _, each in numbers_in(example.inspector.snapshot(args)))
        tolerance = self._tolerance._replace(inputs=inputs)
        for difference in self._differences(eager, compiled, tolerance):
            raise self._failure(example, difference) from compiled.error or eager.error
        if eager.error:
            self._remarks.append(f"On {example.name} both raise {type(eager.error).__name__}.")
        elif self._with_gradients:
            for difference in self._gradient_differences(example, reference, tolerance):
                raise self._failure(example, difference, "the gradient of ")

    def _example(self, name: str, args: tuple[Any, ...]) -> Example:
        if signature := vars(self._compiled).get("__signature__"):
            try:
                signature.bind(*args)
            except TypeError as error:  # Or both runs would raise it, and so agree.
                raise TypeError(f"{name} does not fit `{self._name}`: {error}.") from None
        reach = survey(self._compiled, args)
        host = reach and reach.framework.compiler.host()
        if not reach or not host:
            raise TypeError(
                f"{name} holds no array of JAX, PyTorch or TensorFlow, so nothing would be "
                'compiled. For NumPy code, pass `framework="jax"`.'
            )
        if reach.framework.host:
            reach.framework.host.require_device()
        labels = [node.label for node in reach.nodes[: len(args)]]
        return Example(name, reach, labels, Inspector(reach.framework, host))

    def _differences(self, eager: Run, compiled: Run, tolerance: Tolerance) -> Iterator[Difference]:
        if eager.error or compiled.error:
            if not (eager.error and isinstance(compiled.error, type(eager.error))):
                yield Difference("", str(eager), str(compiled))
            return  # A compiled call that raises has written nothing.
        yield from differences("result", eager.result, compiled.result, tolerance)
        for label, after in eager.arguments.items():
            yield from differences(label, after, compiled.arguments[label], tolerance)
        for label, change in {**eager.changes, **compiled.changes}.items():
            want, got = (
                run.changes[label].after if label in run.changes else change.before
                for run in (eager, compiled)
            )
            yield from differences(label, want, got, tolerance)

    def _gradient_differences(
        self, example: Example, reference: Any, tolerance: Tolerance
    ) -> Iterator[Difference]:
        eager = uncompiled()(reference)
        if self._conversion.numpy:
            return gradients.by_finite_differences(
                example, _with_arguments(eager), self._differentiable, tolerance
            )
        return gradients.by_framework(example, eager, self._compiled, tolerance)

    @functools.cached_property
    def _differentiable(self) -> Function:
        """For NumPy code: it takes the framework's arrays, and returns its arguments too."""
        converted = api.convert_with(self._original, self._conversion)
        return function(_with_arguments(converted), **self._conversion.as_keywords())

    def _failure(self, example: Example, difference: Difference, of: str = "") -> AssertionError:
        call = self._name + values.arguments(list(example.arguments.values()), {}, self._backends)
        part = f", in {of}`{difference.part}`" if difference.part else ""
        lines = [
            f"Compiled by {example.inspector.framework.backend.name}, `{self._name}` differs from "
            f"Python on {example.name}{part}.",
            f"  call:     {call}",
            f"  eager:    {difference.eager}",
            f"  compiled: {difference.compiled}",
            difference.detail,
        ]
        return AssertionError("\n".join(filter(None, lines)))


def _with_arguments(target: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: object) -> Any:
        return target(*args), args

    return call


def _unconverted(fn: object) -> tuple[Any, dict[str, Any]]:
    """What the user wrote, and the options that it has been converted or compiled with."""
    if isinstance(fn, MethodType):
        original, options = _unconverted(fn.__func__)
        return MethodType(original, fn.__self__), options
    if isinstance(fn, Function):
        target, settings = as_given(fn)
        options = settings._asdict()
        del options["options"]
        return _unconverted(target)[0], {**options, **api.options_of(fn).as_keywords()}
    if not callable(fn):
        raise TypeError(f"`verify` takes a function, not {fn!r}.")
    if (inner := without_compilers(fn)) is not fn:
        return _unconverted(inner)
    options = api.options_of(fn).as_keywords()
    if type(fn) is FunctionType and is_generated(fn.__code__):
        return api.original_of(fn) or fn, options
    return fn.__wrapped__ if isinstance(fn, api.ConvertedObject) else fn, options


def _is_item_write(error: Exception | None) -> bool:
    """On JAX and TensorFlow only converted code can run `x[i] = v`."""
    return type(error) is TypeError and "item assignment" in str(error)
