"""The loop that runs a recursion, with a buffer for each value that a level of its stack holds."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType, Values
from converter.errors import Location
from converter.runtime.core import capacity, checks, conditions
from converter.runtime.core.capacity import CapacityExceeded
from converter.runtime.values.growing.columns import require_memory, with_lead
from converter.runtime.values.number import scalars


class Invocation(NamedTuple):
    """One of the recursive calls in the function."""

    number: int
    #: Whether the step has stopped at it. At most one call has.
    is_made: Any
    arguments: Values
    is_tail: bool


class Transition(NamedTuple):
    calls: list[Invocation]
    #: The function's result, if no call is made.
    returned: Values


#: Takes a level's arguments, whether each call has a result, and each call's result.
Stepper = Callable[[Values, Values, list[Values]], Transition]


@dataclasses.dataclass
class Machine:
    backend: Backend
    call_count: int
    result_types: list[ArrayType]
    where: Location

    def run(self, step: Stepper, first: Values, what: str | None) -> Values:
        """The result for the arguments `first`. Without `what`, all the calls are tail calls."""
        backend = self.backend
        self._flag, self._count = backend.type_of(True), backend.type_of(0)
        starts = backend.cast(conditions.on_this_path(backend, True), self._flag)
        no_result = [backend.cast(False, kind) for kind in self.result_types]
        if what is None:
            return self._loop(step, starts, first, no_result)
        levels = capacity.given(what, is_static=True)
        self._argument_types = list(map(backend.type_of, first))
        # A level has its arguments, the call that it waits for, and what its calls have given.
        self._types = [
            *self._argument_types,
            self._count,
            *[self._flag] * self.call_count,
            *self.result_types * self.call_count,
        ]
        require_memory(self._types, (levels,))
        buffers = [backend.cast(False, with_lead(kind, (levels,))) for kind in self._types]
        buffers[: len(first)] = map(backend.set_item, buffers, itertools.repeat(0), first)
        body = functools.partial(self._advance, step, levels)
        state = [starts, backend.cast(0, self._count), *no_result, *buffers]
        _, depth, *final = backend.while_loop(body, state, None, self.where)
        error = CapacityExceeded.of(what, levels, is_recursion=True)
        checks.require(backend, backend.truth(depth >= levels), error)
        return final[: len(no_result)]

    def with_depth(self, step: Stepper, first: Values, most: int) -> tuple[Stepper, Values]:
        """The same recursion with one more argument, its depth, which must not pass `most`."""
        backend = self.backend
        count, flag = backend.type_of(0), backend.type_of(True)

        error = RecursionError("maximum recursion depth exceeded")
        vars(error)["most_tail_calls"] = most

        def counted(arguments: Values, has_result: Values, results: list[Values]) -> Transition:
            *own, depth = arguments
            taken, deeper = step(own, has_result, results), backend.cast(depth + 1, count)
            is_too_deep = backend.truth(depth > most)
            checks.raise_if(backend, is_too_deep, error, self.where)
            calls = [
                call._replace(
                    is_made=backend.cast(backend.logical_and(call.is_made, depth <= most), flag),
                    arguments=[*call.arguments, deeper],
                )
                for call in taken.calls
            ]
            return Transition(calls, taken.returned)

        return counted, [*first, backend.cast(0, count)]

    def _loop(self, step: Stepper, starts: Any, first: Values, no_result: Values) -> Values:
        backend = self.backend

        def body(_: Any, *carried: Any) -> Values:
            nothing_yet = [backend.cast(False, self._flag)] * self.call_count
            taken = step(carried[: len(first)], nothing_yet, [no_result] * self.call_count)
            arguments = self._arguments_of(taken, carried[: len(first)])
            return [self._any(taken.calls), *arguments, *taken.returned]

        final = backend.while_loop(body, [starts, *first, *no_result], None, self.where)
        return final[1 + len(first) :]

    def _advance(self, step: Stepper, levels: int, _: Any, depth: Any, *carried: Any) -> Values:
        backend, buffers = self.backend, list(carried[len(self.result_types) :])
        arguments, _, has_result, results = self._level(buffers, depth)
        taken = step(arguments, has_result, results)
        is_call = self._any(taken.calls)
        is_push = self._any([call for call in taken.calls if not call.is_tail])
        waits_for = backend.cast(0, self._count)
        for call in taken.calls:
            waits_for = scalars.select(backend, call.is_made, call.number, waits_for)
        at = len(arguments)
        buffers[at] = backend.set_item(buffers[at], depth, waits_for)

        change = scalars.select(backend, is_push, 1, scalars.select(backend, is_call, 0, -1))
        following = backend.cast(depth + change, self._count)
        is_inside = backend.logical_and(following >= 0, following < levels)
        target = scalars.select(backend, backend.truth(is_inside), following, depth)
        arguments, waiting, has_result, results = self._level(buffers, target)
        level = [*self._arguments_of(taken, arguments), waiting]
        is_return = backend.logical_not(is_call)
        gets_it = [backend.truth(waiting == number) for number in range(self.call_count)]
        for has_it, is_its in zip(has_result, gets_it, strict=True):
            level.append(backend.logical_and(is_return, backend.logical_or(has_it, is_its)))
        for old, is_its in zip(results, gets_it, strict=True):
            level += map(functools.partial(backend.select, is_its), taken.returned, old)
        buffers = list(map(backend.set_item, buffers, itertools.repeat(target), level))
        return [backend.cast(is_inside, self._flag), following, *taken.returned, *buffers]

    def _level(self, buffers: Values, depth: Any) -> tuple[Values, Any, Values, list[Values]]:
        backend = self.backend
        pairs = zip(buffers, self._types, strict=True)
        values = (backend.cast(backend.get_item(buffer, depth), kind) for buffer, kind in pairs)

        def take(count: int) -> list[Any]:
            return list(itertools.islice(values, count))

        arguments, waiting = take(len(self._argument_types)), next(values)
        has_result = take(self.call_count)
        return arguments, waiting, has_result, [take(len(self.result_types)) for _ in has_result]

    def _arguments_of(self, taken: Transition, otherwise: Values) -> Values:
        arguments = list(otherwise)
        for call in taken.calls:
            choose = functools.partial(self.backend.select, call.is_made)
            arguments = list(map(choose, call.arguments, arguments))
        return arguments

    def _any(self, calls: list[Invocation]) -> Any:
        either = functools.partial(conditions.either, self.backend)
        return self.backend.cast(
            functools.reduce(either, (c.is_made for c in calls), False), self._flag
        )
