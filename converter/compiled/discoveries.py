"""Finds what the walk of a call has missed, from what its trace reads and runs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable
from types import CodeType, FunctionType, MethodType
from typing import Any

from converter.compiled.feedback import Feedback
from converter.compiled.reach import Reach
from converter.compiled.substitution import holds_traced
from converter.decorators import Decorator
from converter.errors import Location, StagingError, is_generated
from converter.guards.hints import Hints, Root
from converter.guards.reads import Reads
from converter.python import origins, starts
from converter.python.names import Definition, definition_of, definitions_in
from converter.runtime.core.context import Runtime
from converter.state import effects, places
from converter.state.log import Journal

#: How many files may hold the same function before it counts as one that each call compiles.
_MOST_TWINS = 3


class Discoveries(Reads):
    def __init__(self, reach: Reach) -> None:
        super().__init__(reach.walk)
        self._reach, self._hints = reach, Hints()
        self._definitions = set(reach.walk.code.definitions)
        self._hooks, self._is_watching = contextlib.ExitStack(), False
        self._started: set[Definition] = set()
        #: The converted functions that ran, though no function that was opened leads to them.
        self._strays: list[FunctionType] = []
        self._has_handed_function = self._has_unknown_callee = False

    def learn(self, hints: Hints) -> None:
        self._hints |= hints

    def watching(self) -> contextlib.AbstractContextManager[object]:
        """The log does not show unconverted code starting. Watching for that costs time."""
        self._watch(bool(self._walk.code.unconverted))
        return self._hooks

    def _watch(self, has_unconverted: bool) -> None:
        code = self._walk.code
        may_read = has_unconverted and not code.mentioned.isdisjoint(effects.OUTSIDE_NAMES)
        if not self._is_watching and (code.unopened or may_read):
            self._is_watching = True
            self._hooks.callback(self._lookout.stop)
            self._hooks.enter_context(starts.watching(self._on_start))

    def _on_start(self, code: CodeType, namespace: dict[str, Any]) -> None:
        if self._reach.walk.code.unopened:
            self._started.add(definition_of(code))
        self._lookout.on_start(code, namespace)

    def note_library_writes(
        self, journal: Journal, undo: Callable[[Journal], None], where: Location | None
    ) -> None:
        for label, value in self.written_in_libraries(journal):
            self.single_use = f"it changes `{label}`, which belongs to a library"
            if holds_traced(value, self._reach):
                undo(journal)
                raise StagingError(
                    f"This function stores a traced value in `{label}`, which belongs to a "
                    "library. Return the value, or store it in an object of your own.",
                    where,
                )

    def function(self, converted: Any) -> None:
        while type(converted) in (MethodType, functools.partial):
            converted = converted.__func__ if type(converted) is MethodType else converted.func
        code = converted.__code__
        self._watch(not is_generated(code))
        self._has_handed_function |= not (
            is_generated(code) or origins.library_of_function(converted)
        )
        if definition_of(code) in self._definitions or origins.library_of_function(converted):
            return
        held = map(places.read_cell, converted.__closure__ or ())
        if not holds_traced([v for v in held if not isinstance(v, Runtime)], self._reach):
            self._definitions |= definitions_in(code)
            self._strays.append(converted)

    def unconverted(self, callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        super().unconverted(callee, args, kwargs)
        if not self._has_unknown_callee:
            callees = filter(callable, (callee, *args, *kwargs.values()))
            self._has_unknown_callee = any(map(_is_unknown, callees))

    @property
    def has_run_unknown_code(self) -> bool:
        """A framework's own layers and functions count, so it is false only for NumPy code."""
        code, is_numpy_code = self._walk.code, self._reach.framework.host is not None
        is_seen = self._has_unknown_callee or self._has_handed_function
        return is_seen or code.has_blind_code or self._has_blind_code or not is_numpy_code

    @property
    def holds_functions(self) -> bool:
        """Whether the trace or its conditions may refer to one of the user's functions."""
        read = (outer.value for outer in self._outer.values())
        return self._has_handed_function or any(
            isinstance(x, Decorator)
            or type(x) is FunctionType
            and not origins.library_of_function(x)
            for x in read
        )

    def feedback(self, journal: Journal) -> Feedback | None:
        """What this trace has shown, if that leads the walk further. Its writes must be undone."""
        reach = self._reach
        self.note_writes(journal)
        self.note_cached_calls()
        feedback = reach.feedback | self._hints | Hints(started=frozenset(self._started))
        again = reach if feedback == reach.feedback else reach.again(feedback)
        roots = []
        for stray in self._strays:
            if definition_of(stray.__code__) in again.walk.code.definitions:
                continue
            if self._is_made_anew(stray):
                self.single_use = f"it compiles a new function `{stray.__name__}` in each call"
            else:
                roots.append(Root(stray.__name__, _itself, (stray,)))
        if roots:
            again = reach.again(feedback := feedback | Hints(roots=tuple(roots)))
        return feedback if again.size != reach.size else None

    def _is_made_anew(self, function: FunctionType) -> bool:
        """As by `exec` or `sympy.lambdify`. Tracing again would only find yet another."""
        held = (value for root in self._reach.feedback.roots for value in root.args)
        twins = {
            value.__code__.co_filename
            for value in held
            if type(value) is FunctionType and value.__code__.co_code == function.__code__.co_code
        }
        return len(twins) >= _MOST_TWINS and function.__code__.co_filename not in twins


def _is_unknown(callee: Any) -> bool:
    """Some of SciPy's routines draw from NumPy's global generator."""
    if (library := origins.library_of_callee(callee)) in ("converter", "scipy", None):
        return library != "converter" or isinstance(callee, Decorator)
    return effects.described(callee).effect is not effects.Effect.PURE


def _itself(value: Hashable) -> object:
    return value
