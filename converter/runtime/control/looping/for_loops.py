"""`for` loops."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.registry import Backends
from converter.backends.values import Values
from converter.errors import StagingError
from converter.pyct.walking import suspension_in
from converter.runtime.control.looping import iterators, outdated
from converter.runtime.control.looping.carried_ranges import travel
from converter.runtime.control.looping.carry import MOST_UNROLLED, Carry
from converter.runtime.control.looping.loop_aliases import CurrentRows
from converter.runtime.control.looping.loops import SETTLES_TYPES, LoopRunner
from converter.runtime.core import conditions
from converter.runtime.core.session import state
from converter.runtime.values import sequences
from converter.runtime.values.number import affine, ranges, sized
from converter.runtime.values.number.numbers import is_numeric
from converter.runtime.values.sequences import Array, Cursor, Range, Rows
from converter.sizes import dims
from converter.state.markers import UNBOUND
from converter.transformers.analysis.sites import LoopSite


def backend_for(backends: Backends, iterable: Any) -> tuple[Backend | None, Any]:
    """The back end that stages a loop over `iterable`, if any, and what to loop over."""
    if owner := backends.owner(iterable):
        iterable = owner.as_python(iterable)
    if type(iterable) is range:
        return next((b for b in backends.tracing() if b.stages_range(iterable)), None), iterable
    return sequences.backend_of_traced(backends, iterable), iterable


def must_stay_native(site: LoopSite, backend: Backend, iterable: Any) -> bool:
    """No block can `yield`, but Python can run over a known number of rows itself."""
    if suspension_in(site.node.body) is None or not sequences.has_rows(backend, iterable):
        return False
    rows = iterable if type(iterable) is Cursor else sequences.rows_of(backend, iterable)
    return type(rows.length) is int and rows.length <= MOST_UNROLLED


def is_staged_again(site: LoopSite, iterable: Any) -> bool:
    """Inside a staged loop, a range that was staged once is so from its first iteration."""
    session = state.session
    return session.loop_depth > 0 and site in session.staged_loops and type(iterable) is range


def declare_independent(iterable: Any) -> Any:
    """The next loop over this range has iterations that do not depend on each other."""
    _declared()[id(iterable)] = iterable
    return iterable


def _declared() -> dict[int, Any]:
    return state.session.table(declare_independent, dict)


def note_declaration(site: LoopSite, iterable: Any) -> None:
    sites: set[LoopSite] = state.session.table(note_declaration, set)
    if _declared().pop(id(iterable), None) is None:
        sites.discard(site)
    else:
        sites.add(site)


def _note_bounds(column: Range | Array, value: Any, most: int | None) -> None:
    if not isinstance(column, Range):
        return
    backend, start, step = column.backend, column.start, column.step
    if type(step) is int and most is not None and dims.highest(most):
        reach, (lowest, highest) = step * (most - 1), affine.bounds(start)
        lowest = lowest if lowest is None else lowest + min(reach, 0)
        affine.bounded(value, lowest, highest if highest is None else highest + max(reach, 0))
    low, high = ranges.widest(backend)
    if moved := travel(backend, ranges.of(backend, step), most):
        low, high = ranges.added(ranges.of(backend, start), moved)
    if column.stop is not None and type(step) is int:
        least, greatest = ranges.of(backend, column.stop)
        low, high = (low, min(high, greatest - 1)) if step > 0 else (max(low, least + 1), high)
    ranges.note(backend, value, (low, max(low, high)))


class ForRunner(LoopRunner):
    def as_declared(self, backend: Backend) -> contextlib.AbstractContextManager[None]:
        is_independent = self.site in state.session.table(note_declaration, set)
        return backend.independent_iterations() if is_independent else contextlib.nullcontext()

    def run(
        self, backend: Backend | None, iterable: Any, watch: Callable[[Any], Any] | None = None
    ) -> None:
        """`watch` gives an iterator in place of Python's, which may roll the rest of the loop."""
        if backend is None and (early := self.backend_to_stage_early()):
            if self.options.unroll is False and type(iterable) in (list, tuple):
                return self._run_stacked(early, iterable)
            if self.options.unroll is False or type(iterable) is range:
                backend = early
        if backend is None:
            iterator = iter(self.frame.runtime.elements(iterable))
            return self.go_on(iterable, iterator, watch and watch(iterator))
        if backend.is_stream(iterable):
            self._stage_stream(backend, iterable)
        elif sequences.has_rows(backend, iterable) or backend.owns(type(iterable)):
            self._run_rows(backend, sequences.rows_of(backend, iterable))
        else:
            raise self._cannot_be_staged(iterable)
        self.finish()

    def _run_stacked(self, backend: Backend, items: Any) -> None:
        if not all(is_numeric(item, backend) for item in items):
            raise self._cannot_be_staged(items)
        before, iterator = list(items), iter(items)
        stacked = iterators.stack(backend, items) if items else range(0)
        self._run_rows(backend, sequences.rows_of(backend, stacked))
        is_same = len(items) == len(before) and all(map(operator.is_, items, before))
        if not is_same or outdated.is_outdated(iterator):
            raise StagingError(
                "This loop has `unroll=False`, and changes the list that it runs over. Remove "
                "that option, or loop over a copy of the list.",
                self.where,
            )
        self.finish()

    def _cannot_be_staged(self, iterable: Any) -> StagingError:
        return StagingError(
            f"This loop has `unroll=False`, but a {type(iterable).__name__} cannot be staged. "
            "Loop over a range or an array.",
            self.where,
        )

    def go_on(
        self, iterable: Any, iterator: Iterator[Any] | None, watched: Iterator[Any] | None = None
    ) -> None:
        """Run a loop over Python values, until a traced jump leaves it."""
        while self.frame.jump is None and iterator is not None:
            if self._runs_over_stand_in(iterator):
                return self.finish()
            if (item := next(iterator if watched is None else watched, UNBOUND)) is UNBOUND:
                return self.finish()
            self.iterate_unless_left(item)
        if (jump := self.frame.jump) and not jump.is_certain:
            self._run_rest(jump.backend(self.frame.backends), iterable, iterator)
        self.finish()

    def _run_rest(self, backend: Backend, iterable: Any, iterator: Iterator[Any] | None) -> None:
        if type(iterable) is range and iterator is not None:
            done = len(iterable) - operator.length_hint(iterator)
            return self._run_rows(backend, Range.of(backend, iterable[done:]))
        if iterator is iterable:  # Otherwise this loop has made it.
            iterators.require_own(self.frame, self.site, iterator)
        if type(iterator) is itertools.count:
            start = next(iterator)
            return self._run_rows(backend, Range(backend, start, next(iterator) - start, None))
        iterators.require_finite(iterable, iterator, self.where)
        assert iterator is not None
        self.note_unrolled("It runs over Python values.")
        for item in outdated.while_current(iterator, iterator, self._runs_over_stand_in):
            self.iterate_unless_left(item)
            if self.has_left:
                break

    def _runs_over_stand_in(self, iterator: Iterator[Any]) -> bool:
        """Stage the rest of the loop, if its container has changed by a traced amount."""
        if not outdated.is_outdated(iterator):
            return False
        goes_on = self.has_not_left(self.frame.backends.tracing()[0])
        rest = outdated.rest_of(self.frame.runtime, iterator, goes_on)
        self._run_rows(rest.backend, rest.take_rest())
        return True

    def _run_rows(self, backend: Backend, rows: Rows) -> None:
        self.keeps_break = rows.is_watched
        self._run_each_row(backend, rows)
        outdated.ask_once_more(backend, rows, lambda: self.has_not_left(backend))

    def _run_each_row(self, backend: Backend, rows: Rows) -> None:
        state.session.staged_loops.add(self.site)
        if type(rows.length) is not int:
            return self._run_traced_length(backend, rows)
        names = map(self.frame.place, self.usage.on_iteration - self.usage.rebound)
        current, length = CurrentRows(backend, rows, self.where, names), rows.length
        # The first iteration often gives the state its type, as when None becomes an array.
        for is_first in (True, False):
            if not rows.length or self.has_left or self.options.unroll or current.were_written:
                break
            if self._attempt(backend, rows, is_first):
                return
            if is_first:
                self.note_unrolled(SETTLES_TYPES)
                self.iterate_unless_left(rows.at(0))
                rows = rows.without_first(1)
        if not self.options.unroll and rows.length and not self.has_left:
            if rows.length > MOST_UNROLLED:
                raise StagingError(
                    self.failure.reason, self.failure.site
                ) from self.failure.__cause__
            self.note_unrolled(self.failure.reason)
        for index in range(rows.length):
            if self.has_left:
                break
            self.iterate_unless_left(current.at(length - rows.length + index))

    def _attempt(self, backend: Backend, rows: Rows, is_first: bool) -> bool:
        def stage() -> None:
            # After a traced jump the first iteration may not run, so it would settle no choice.
            starts = self.has_not_left(backend)
            self._stage(backend, rows, starts, allows_choices=not is_first or starts is not True)

        is_short_range = isinstance(rows, Range) and rows.length <= MOST_UNROLLED
        return self.attempt(stage, may_peel=is_first, over_python_values=is_short_range)

    def _run_traced_length(self, backend: Backend, rows: Rows) -> None:
        if self.options.unroll:
            raise self.refuse_to_unroll()

        def starts(rows: Rows) -> Any:
            has_items = rows.length is None or conditions.truth(
                self.frame.backends,
                rows.has_row(0) if rows.lengths_now() else sized.known(rows.length) > 0,
            )
            return conditions.on_this_path(
                backend, conditions.both(backend, self.has_not_left(backend), has_items)
            )

        def peel() -> None:
            lengths = rows.lengths_now()
            self.iterate_unless_left(rows.at(0))
            if not self.has_left:
                is_resized = any(map(operator.is_not, lengths, rows.lengths_now()))
                stage = self._stage_while_rows_last if is_resized else self._stage
                stage(backend, rest := rows.without_first(1), starts(rest))

        first = starts(rows)
        self.stage_or_peel(backend, first, lambda: self._stage(backend, rows, first), peel)
        if rows.length is None:
            self.note_endless()

    def _step(self, backend: Backend, item: Any) -> Any:
        self.iterate(item)
        goes_on = self.has_not_left(backend)
        self.forget_break()
        return goes_on

    def _stage(
        self, backend: Backend, rows: Rows, starts: Any, allows_choices: bool = True
    ) -> None:
        columns = rows.columns()
        is_whole = starts is True and type(rows.length) is int and not self._may_stop(rows.length)
        most = None if rows.length is None else affine.bounds(rows.length)[1]
        lengths = rows.lengths_now()
        resized: list[Any] = []

        def step(values: Values) -> Any:
            for column, value in zip(columns, values, strict=True):
                _note_bounds(column, value, most)
            goes_on = self._step(backend, rows.assemble(iter(values)))
            resized.extend(map(operator.is_not, lengths, rows.lengths_now()))
            return goes_on

        carry = Carry(
            self.frame,
            self.site,
            backend,
            starts,
            step,
            item_types=[column.item_type() for column in columns],
            sources=[getattr(column, "array", None) for column in columns],
            has_known_length=is_whole,
            is_peeled=self.completed > 0,
            iterations=self.options.maximum_iterations
            if most is None
            else most
            if dims.lowest(most) >= 0
            else max(most, 0),
            could_unroll=self.could_unroll(rows.length),
            allows_choices=allows_choices,
        )
        if not carry.settle():
            return
        if any(resized):
            return self._stage_while_rows_last(backend, rows, starts)
        with self.as_declared(backend):
            self._emit_rows(carry, rows, is_whole)

    def _may_stop(self, length: int) -> bool:
        """Whether its options may end it before that many more iterations, without an error."""
        limit = self.options.stops_after
        return limit is not None and (type(limit) is not int or limit < length + self.completed)

    def _emit_rows(self, carry: Carry, rows: Rows, is_whole: bool) -> None:
        limit, columns = self.options.maximum_iterations, rows.columns()
        if (
            is_whole
            and carry.always_goes_on
            and (limit is None or rows.length + self.completed <= limit)
        ):
            self._scan(carry, rows)
        else:
            self.emit(
                carry, rows.length, lambda index: [column.value_at(index) for column in columns]
            )

    def _stage_while_rows_last(self, backend: Backend, rows: Rows, starts: Any) -> None:
        """For a loop whose body changes the length of the list that it runs over."""

        def step(values: Values) -> Any:
            goes_on = self._step(backend, rows.at(values[0]))
            return conditions.both(backend, goes_on, backend.truth(rows.has_row(values[0] + 1)))

        carry = Carry(self.frame, self.site, backend, starts, step, [backend.type_of(0)], [None])
        carry.iterations = self.options.maximum_iterations
        if carry.settle():
            self.emit(carry, None, lambda index: [index])

    def _scan(self, carry: Carry, rows: Rows) -> None:
        backend, length, columns = carry.backend, rows.length, rows.columns()
        runs, *start = carry.start()
        if isinstance(rows, Range) and (values := rows.as_range()) and not carry.row_types:
            body = lambda item, *carried: carry.iterate([runs, *carried], [item])[0][1:]  # noqa: E731
            final = backend.for_range(body, start, values, self.where)
            return carry.finish([runs, *final], "scan", length=length)
        counts = any(isinstance(column, Range) for column in columns)
        counter = [backend.cast(0, backend.type_of(0))] if counts else []

        def step(carried: Values, array_rows: Values) -> tuple[Values, Values]:
            remaining = iter(array_rows)
            items = [
                c.value_at(carried[0]) if isinstance(c, Range) else next(remaining) for c in columns
            ]
            state_after, appended = carry.iterate([runs, *carried[len(counter) :]], items)
            return [*([carried[0] + 1] if counts else []), *state_after[1:]], appended

        arrays = [
            c.array if c.length == length else c.value_at(slice(length))
            for c in columns
            if isinstance(c, Array)
        ]
        final, stacked = backend.scan(
            step, [*counter, *start], arrays, length, carry.row_types, self.where
        )
        carry.finish([runs, *final[len(counter) :]], "scan", stacked, length)

    def _stage_stream(self, backend: Backend, stream: Any) -> None:
        types, make_item = backend.item_of(stream)
        step = lambda values: self._step(backend, make_item(values))  # noqa: E731
        # Traced, because the stream may be empty.
        starts = backend.cast(True, backend.type_of(True))
        carry = Carry(self.frame, self.site, backend, starts, step, types, may_be_empty=True)
        if carry.settle():
            final = backend.fold(
                lambda s, values: carry.iterate(s, values)[0], carry.start(), stream
            )
            carry.finish(final, "fold")
