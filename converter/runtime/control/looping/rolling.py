"""Decides when to try rolling a loop over Python values. Until that succeeds, Python runs it."""

from __future__ import annotations

import dataclasses
import functools
import operator
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from converter.backends.protocol import Backend
from converter.errors import Location, StagingError
from converter.pyct.errors import ConversionWarning
from converter.pyct.walking import suspension_in
from converter.runtime.control.looping.carry import CarryError
from converter.runtime.control.looping.loops import failure_of
from converter.runtime.control.looping.rolled_loops import ItemAt, NoTracedWork, Roller, TooShort
from converter.runtime.control.looping.while_loops import WhileRunner
from converter.runtime.control.recording import NotYetGrowing
from converter.runtime.core import checks
from converter.runtime.core.context import Runtime
from converter.runtime.core.frames import Frame
from converter.runtime.core.session import observe, state
from converter.runtime.values.number import induction
from converter.transformers.analysis.sites import LoopSite

#: Where a loop runs: in the runtime, which has its frame and runs its `else`, or natively. For a
#: native loop this calls a function with the frame.
Host = Frame | Callable[[Callable[[Frame], bool]], bool]

#: A shorter loop is never rolled. One of this length is, if it is part of a long nest.
_SHORTEST = 4
#: Inside a rolled loop, so is any `range` around this many levels of loops, or copies multiply.
_DEEP = 3
#: For such a nest: its iterations, as a multiple of those of a single loop that is rolled.
_NEST_FACTOR = 4
#: A staged branch is slow to build, so NumPy code that has one is rolled from this length.
_WITH_BRANCHES = 8
#: Where the back end rolls nothing else, a longer loop around a staged one is rolled.
_AROUND_STAGED = 32
#: A `while` shows that it may be long by running for this many iterations.
_WHILE_PATIENCE = 8
#: A program of this many operations takes a minute or so to compile.
_HUGE = 10_000


class Items(NamedTuple):
    """What a `for` has left to run over."""

    counter: range
    item_at: ItemAt
    #: The lists that the items come from.
    tables: tuple[Any, ...] = ()


@dataclasses.dataclass
class _Memory:
    #: The loops that cannot be rolled, each with whether it was inside a rolled one, and why.
    failed: dict[tuple[LoopSite, bool], str] = dataclasses.field(default_factory=dict)
    rolled: set[LoopSite] = dataclasses.field(default_factory=set)
    #: For each running `while`, by its frame's id: how many times its test has held, and the
    #: number of traced operations before it.
    tests: dict[tuple[int, LoopSite], tuple[int, int]] = dataclasses.field(default_factory=dict)
    has_warned: bool = False


def _memory() -> _Memory:
    return state.session.table(_memory, _Memory)


@functools.lru_cache(maxsize=1024)
def _can_be_a_block(site: LoopSite) -> bool:
    return not site.options and suspension_in([site.node]) is None


def shortest_rolled(runtime: Runtime, site: LoopSite) -> int | None:
    """The length from which a single loop is rolled here. None if this one never is."""
    tracing = runtime.backends.tracing()
    if len(tracing) != 1 or not state.scope_depth or not _can_be_a_block(site):
        return None
    return tracing[0].shortest_rolled(bool(state.session.options.numpy))


class _Attempts:
    """The tries to roll one run of a loop."""

    def __init__(self, runtime: Runtime, site: LoopSite, host: Host) -> None:
        self.backend: Backend = runtime.backends.tracing()[0]
        self._site, self._host, self._where = site, host, runtime.program.location(site)
        self._key = site, bool(state.session.rolling)
        self.reason = _memory().failed.get(self._key)
        #: Whether a real iteration may change the outcome.
        self.may_retry = self.reason is None

    def succeeds(self, roll: Callable[[Roller], None]) -> bool:
        def attempt(frame: Frame) -> bool:
            session, jump = state.session, frame.jump
            before = session.traced_operations, session.iterations, dict(session.unbound)
            roller = Roller(frame, self._site, self.backend)
            # Unrolled, the loop raises whatever is the user's.
            if error := failure_of(functools.partial(roll, roller)):
                frame.jump = jump
                session.traced_operations, session.iterations, session.unbound = before
                self.may_retry = isinstance(error, CarryError | NotYetGrowing)
                self.reason = _reason(error, self._where)
                return False
            if frame is not self._host:
                roller.finish()
            _memory().rolled.add(self._site)
            return True

        return attempt(self._host) if isinstance(self._host, Frame) else self._host(attempt)

    def give_up(self, operations: int = 0) -> None:
        """An unrolled iteration has worked, so the fault was with this loop's own counter."""
        _memory().failed[self._key] = self.reason or ""
        if self.reason and operations:
            observe("unrolled", self._where, site=self._site, detail=self.reason)

    def warn_if_huge(self, operations: int) -> None:
        if operations > _HUGE and not _memory().has_warned:
            _memory().has_warned = True
            message = (
                f"This loop is being unrolled into more than {_HUGE:,} operations, which will be "
                f"slow to compile. {self.reason or ''} `set_loop_options(unroll=False)`, as its "
                "first statement, stages it or says what prevents that."
            )
            where = self._where
            warnings.warn_explicit(message, ConversionWarning, where.filename, where.line)


def _reason(error: StagingError, loop: Location) -> str:
    if isinstance(error, NoTracedWork | TooShort):
        return ""
    line = error.site.line if error.site else loop.line
    place = "" if line == loop.line else f" (line {line})"
    return f"It cannot be rolled{place}: {error.reason.splitlines()[0]}"


# for


def items_of(runtime: Runtime, iterator: Any) -> Items | None:
    """For Python's own iterators over ranges and over tables of numbers."""
    if type(iterator) not in _ITERATORS:
        return None
    maker, parts, *position = iterator.__reduce__()
    if maker is enumerate:
        inner = items_of(runtime, parts[0])
        return inner and _zipped(
            runtime, [_of_range(range(parts[1], parts[1] + len(inner.counter))), inner]
        )
    if maker is zip:
        columns = [items for part in parts if (items := items_of(runtime, part))]
        are_distinct = len(set(map(id, parts))) == len(parts) == len(columns)
        if not are_distinct or position and len({len(items.counter) for items in columns}) > 1:
            return None
        return _zipped(runtime, columns) if columns else None
    source, start = parts[0], position[0] if position and position[0] else 0
    if type(source) is range:
        return _of_range(source[start:])
    rows = range(start, -1, -1) if maker is reversed else range(start, len(source))
    numpy = sys.modules.get("numpy")
    if numpy is not None and type(source) is numpy.ndarray and source.dtype.kind in "biufc":
        return Items(rows, lambda row: _item(runtime, source, row))
    if type(source) not in (list, tuple) or not rows:
        return None
    if all(map(induction.is_constant, source)):
        return Items(rows, lambda row: _item(runtime, source, row), (source,))
    if not all(type(row) is tuple and len(row) == len(source[0]) for row in source):
        return None
    fields = list(zip(*source, strict=True))
    if not all(induction.is_constant(value) for field in fields for value in field):
        return None
    return Items(rows, lambda row: tuple(_item(runtime, field, row) for field in fields), (source,))


def _item(runtime: Runtime, table: Any, row: Any) -> Any:
    return runtime.call(operator.getitem)(table, row)


def _of_range(values: range) -> Items:
    return Items(values, lambda counter: counter)


def _zipped(runtime: Runtime, columns: Sequence[Items]) -> Items:
    def counter_of(values: range, row: Any) -> Any:
        moved = row if values.step == 1 else runtime.call(operator.mul)(row, values.step)
        return runtime.call(operator.add)(moved, values.start) if values.start else moved

    def item_at(row: Any) -> tuple[Any, ...]:
        return tuple(column.item_at(counter_of(column.counter, row)) for column in columns)

    length = min(len(column.counter) for column in columns)
    return Items(range(length), item_at, sum((column.tables for column in columns), ()))


class _Indexed:
    """Python iterates over it as it does over a NumPy array."""

    def __getitem__(self, index: int) -> None: ...


_OF_RANGE: type = type(iter(range(0)))
_ITERATORS = frozenset(
    {zip, enumerate, reversed, type(reversed([]))}
    | {_OF_RANGE, type(iter([])), type(iter(())), type(iter(_Indexed()))}
)


def _length_of(iterator: Any) -> int:
    """How many items one of those iterators has left."""
    if type(iterator) in (zip, enumerate):
        parts = iterator.__reduce__()[1]
        return min(map(_length_of, parts[:1] if type(iterator) is enumerate else parts), default=0)
    return operator.length_hint(iterator) if type(iterator) in _ITERATORS else 0


def watched(runtime: Runtime, site: LoopSite, source: Any, host: Host) -> Any:
    """`source`, or an iterator over it that ends early once it has rolled the rest of the loop."""
    is_sized = type(source) in (range, list, tuple) or type(source).__name__ == "ndarray"
    if not (is_sized or type(source) in _ITERATORS) or not state.scope_depth:
        return source
    iterator = iter(source)
    is_deep = type(iterator) is _OF_RANGE and site.levels >= _DEEP and state.session.rolling
    length = _length_of(iterator)
    if length < (2 if is_deep else _SHORTEST) or not _can_be_a_block(site):
        state.session.iterations += length
        return iterator
    is_tracing = runtime.backends.is_tracing()
    return _iterations(runtime, site, iterator, length, host) if is_tracing else iterator


def _iterations(
    runtime: Runtime, site: LoopSite, iterator: Iterator[Any], length: int, host: Host
) -> Iterator[Any]:
    session, attempts = state.session, _Attempts(runtime, site, host)
    shortest = shortest_rolled(runtime, site)
    operations, iterations = session.traced_operations, session.iterations
    loops_before, branches_before = session.loops_emitted, session.branches_emitted
    done = next_try = 0
    while True:
        if shortest is None and done == 1 and session.loops_emitted > loops_before:
            # Unrolled, the staged loop inside it would be compiled once for every iteration.
            shortest, next_try = _AROUND_STAGED if length > _AROUND_STAGED else None, 1
        if shortest is not None and attempts.may_retry and done == next_try:
            branches = session.options.numpy and session.branches_emitted > branches_before
            is_long = length >= (_WITH_BRANCHES if branches else shortest) or bool(session.rolling)
            holds_loops = site.levels > 0 if done == 0 else session.iterations > iterations + done
            has_worked = session.traced_operations > operations
            # After two failures, only traced work in the meantime can make a difference.
            if (
                (is_long or holds_loops)
                and (done == 0 or has_worked)
                and length - done >= min(length, _SHORTEST - 1)
            ):
                least = 0 if is_long else shortest * _NEST_FACTOR
                if items := items_of(runtime, iterator):
                    if attempts.succeeds(lambda r: r.roll(*items[:2], least, items.tables)):  # noqa: B023
                        _exhaust(iterator)
                        if not isinstance(host, Frame):
                            state.loop_was_staged = bool(site.node.orelse)
                        return
            next_try = max(2 * done, done + 1)
        for item in iterator:
            yield item
            break
        else:
            break
        done += 1
        session.iterations += 1
        if not attempts.may_retry and done == 1:
            attempts.give_up()
        attempts.warn_if_huge(session.traced_operations - operations)
    if attempts.reason is not None:
        attempts.give_up(session.traced_operations - operations)


def _exhaust(iterator: Iterator[Any]) -> None:
    """A variable may hold it."""
    if type(iterator) is _OF_RANGE:
        iterator.__setstate__(sys.maxsize)  # type: ignore[attr-defined]
    for _ in iterator:
        pass


# while


def rolls_while(runtime: Runtime, site: LoopSite, caller: object, host: Host) -> bool:
    """The test of a `while` holds. True if the rest of the loop has now been staged."""
    memory, key = _memory(), (id(caller), site)
    count, before = memory.tests.get(key, (0, state.session.traced_operations))
    count, operations = count + 1, state.session.traced_operations - before
    memory.tests[key] = count, before
    if operations > _HUGE and not memory.has_warned and runtime.backends.tracing():
        _Attempts(runtime, site, host).warn_if_huge(operations)
    state.session.iterations += 1
    is_first_of_long = count == 1 and (site in memory.rolled or site.levels > 0)
    if not (is_first_of_long or count in (_WHILE_PATIENCE, _WHILE_PATIENCE + 1)):
        return False
    if (shortest := shortest_rolled(runtime, site)) is None or count > 1 and not operations:
        return False
    attempts = _Attempts(runtime, site, host)
    if attempts.may_retry and attempts.succeeds(lambda roller: roller.roll_while(shortest)):
        del memory.tests[key]
        return True
    if count > _WHILE_PATIENCE or count > 1 and not attempts.may_retry:
        attempts.give_up(operations)
    return False


def stages_endless(runtime: Runtime, site: LoopSite, caller: object, host: Host) -> bool:
    """For a `while True`. Python cannot leave one that only a failed check would end."""
    memory, key, made = _memory(), (id(caller), site), len(checks.made())
    count, before = memory.tests.get(key, (0, made))
    count = count + 1 if made > before else 0
    memory.tests[key] = count, made
    if count != _WHILE_PATIENCE or site.jumps - {"continue"} or not _can_be_a_block(site):
        return False

    def attempt(frame: Frame) -> bool:
        runner = WhileRunner(frame, site)
        return not failure_of(lambda: runner.stage(runtime.backends.tracing()[0], True))

    return attempt(host) if isinstance(host, Frame) else host(attempt)


def while_has_ended(site: LoopSite, caller: object) -> None:
    _memory().tests.pop((id(caller), site), None)
