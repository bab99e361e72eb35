"""Runs a call on traced arrays, notes what it read, returned and wrote, and undoes the writes."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from converter.backends.compiler import NeedsEagerRun
from converter.backends.failures import Check
from converter.backends.hosting import Form
from converter.backends.registry import Backends
from converter.compiled import claims, failures, growth
from converter.compiled.arrays import Arrays, Objection
from converter.compiled.discoveries import Discoveries
from converter.compiled.feedback import Retrace
from converter.compiled.hidden import HiddenState
from converter.compiled.outcome import Outcome
from converter.compiled.prints import HeldPrints
from converter.compiled.reach import Reach
from converter.compiled.substitution import Substitution
from converter.conversion.callees import Callees
from converter.errors import Location
from converter.options import Options
from converter.runtime.core import checks
from converter.runtime.core.capacity import CapacityExceeded, TooLarge
from converter.runtime.core.guesses import WrongGuess
from converter.runtime.core.number_arguments import REFUSALS, NumberArguments
from converter.runtime.core.session import state
from converter.runtime.library import numba
from converter.runtime.scopes import Entered
from converter.runtime.values import widened
from converter.sizes.calls import CallSizes
from converter.state import log, places, settings

_PYTHONS_OWN = KeyError, IndexError, ZeroDivisionError, ValueError, AssertionError


class Context(NamedTuple):
    backends: Backends
    options: Options
    where: Location | None


@dataclasses.dataclass
class Recording:
    outcome: Outcome
    forms: list[Form]
    checks: list[Check]
    #: It may outgrow a capacity that `function` has chosen. One that the user gives is a limit.
    may_overflow: bool
    #: By the position of each NumPy input that it writes to: that of its output.
    written: dict[int, int]
    #: Why it can serve this call only.
    single_use: str | None
    #: Raises `NeedsEagerRun` if an array that it writes to overlaps another.
    require_separate: Objection | None
    #: A run that fails leaves out something that Python does on its way out.
    has_cleanup: bool
    #: A run that fails may have written in place, drawn or called back, so it cannot be repeated.
    has_lasting_effects: bool
    #: Says what has changed, of all that it read and the walk does not follow.
    changed: Objection | None = None
    #: It refers to none of the functions and namespaces that it was traced with.
    is_portable: bool = False


def record(
    reach: Reach, stand_ins: Sequence[Any], context: Context, prints: HeldPrints, sizes: CallSizes
) -> Recording:
    """Raises `Retrace` if the trace shows that the walk was not enough."""
    reads = Discoveries(reach)
    hidden = HiddenState(reach, reads.handed, context.where)
    substitution = Substitution(reach, reads.handed)
    changes = settings.WholeCall(reads.is_outer)
    failure = numbers = arrays = None
    has_written = is_raised = has_checks = False
    with claims.claimed(reach.claims()), _apart():
        entered = Entered(context.backends, context.options)
        try:
            state.reads = reads
            with changes.watching(), entered, reads.watching():
                state.session.outlet = prints.outlet
                state.session.region = sizes.region if sizes.region.variables else None
                state.session.room = functools.partial(_room, sizes)
                numbers = state.session.number_arguments = (
                    NumberArguments() if reach.numbers else None
                )
                arrays = _arrays(reach, stand_ins, sizes, context.where)
                if numbers:
                    given = dict(zip(reach.inputs, arrays.stand_ins, strict=True))
                    for node in reach.numbers:
                        numbers.add(given[node], node.value, node.label)
                try:
                    recording = _run(reach, arrays, context, substitution, hidden, entered, reads)
                except Exception as error:  # Only the session knows these.
                    is_raised, has_checks = checks.is_deliberate(error), bool(checks.made())
                    raise
        except Exception as error:  # Raised below, unless a longer walk may cure it.
            failure = error
            has_written = bool(
                substitution.writes(entered.journal)
                or hidden.written_arrays()
                or arrays
                and arrays.has_written()
                or prints.has_outlets
                or changes.steps
            )
        finally:
            state.reads = None
            substitution.undo(entered.journal)
            hidden.undo(entered.journal)
        feedback = reads.feedback(entered.journal)
        if numbers and numbers.needed:
            static = reach.feedback.static | numbers.needed
            feedback = dataclasses.replace(feedback or reach.feedback, static=static)
        if feedback:
            substitution.undo_the_rest(entered.journal)
            raise Retrace(feedback)
        reads.note_library_writes(entered.journal, substitution.undo_the_rest, context.where)
    if isinstance(failure, TooLarge) and reach.feedback.outgrown:
        raise growth.out_of_room(reach.feedback.outgrown)
    if failure is not None:
        # A refusal starts a search for those that are needed, and any failure a trace for one size.
        if not isinstance(failure, REFUSALS) and not sizes.region.variables:
            reach.make_constant(reach.optional)
        is_numpys = type(failure).__module__.startswith("numpy.")
        may_be_refusal = isinstance(failure, TypeError) and not (is_raised or is_numpys)
        # Python would make the writes, and a check might fail first.
        is_late = has_written and not may_be_refusal or has_checks and is_raised
        if not (reach.framework.host or is_raised):  # A framework has many ways to refuse a trace.
            is_late &= type(failure) in _PYTHONS_OWN
        raise failures.after_writes(failure) if is_late else failure
    if recording.may_overflow and not reach.feedback.may_overflow:
        if not reach.framework.backend.immutable_arrays and reach.framework.host is None:
            # Its inputs must be saved before it first runs.
            raise Retrace(dataclasses.replace(reach.feedback, may_overflow=True))
    if changes.needs_python:
        raise NeedsEagerRun(f"it changes {changes.needs_python.label}")
    for setting in changes.guarded:
        reads.setting(setting)
    if changes.steps:
        recording.outcome.begin_with(changes.steps)
    recording.single_use = recording.single_use or reads.single_use
    recording.changed = growth.with_recursion_limit(recording.checks, reads.changed())
    are_local = (
        isinstance(w.owner, places.Attributes) for w in substitution.writes(entered.journal)
    )
    recording.is_portable = all(are_local) and not reads.holds_functions
    return recording


def _room(sizes: CallSizes, capacity: int) -> Any:
    room = sizes.room(capacity)
    state.session.region = sizes.region if sizes.region.variables else None
    return room


def _run(
    reach: Reach,
    arrays: Arrays,
    context: Context,
    substitution: Substitution,
    hidden: HiddenState,
    entered: Entered,
    reads: Discoveries,
) -> Recording:
    session, feedback = state.session, reach.feedback
    session.capacity, session.reversed_guesses = feedback.capacity, feedback.reversed_guesses
    session.most_bytes, session.is_hosted = feedback.most_bytes, reach.framework.host is not None
    session.most_tail_calls = growth.most_tail_calls() if reach.framework.host else None
    session.growing_sizes = feedback.growing_sizes if reach.framework.host else None
    session.written_inputs, session.where = arrays.written_so_far, context.where
    has_written_in_place = _watch_writes(reach, arrays)
    args, kwargs = substitution.put(arrays.substitutes(reach.inputs))
    if numbas := numba.rules_in_force():
        callees = Callees.of(context.options)
        result = numbas.traced_with_objects(callees, reach.function, args, kwargs)
    else:
        result = reach.function(*args, **kwargs)
    widened.before_leaving(result, context.where)
    single_use = hidden.check(entered.journal, reads.has_run_unknown_code)
    writes = substitution.writes(entered.journal)
    outcome = Outcome(reach, substitution.values, arrays, result, writes, context.where)
    if outcome.irreplaceable:
        single_use = f"it makes a {outcome.irreplaceable}, which a trace cannot make again"
    curable = (WrongGuess,) if context.options.capacity else (WrongGuess, CapacityExceeded)
    may_overflow = any(isinstance(check.error, curable) for check in checks.made())
    may_be_repeated = bool(checks.made()) and (outcome.has_writes or session.has_cleanup)
    return Recording(
        outcome,
        arrays.forms,
        checks.made(),
        may_overflow,
        arrays.written,
        single_use,
        arrays.objection(),
        session.has_cleanup,
        has_written_in_place() or may_be_repeated and reach.framework.backend.has_own_effects(),
    )


def _watch_writes(reach: Reach, arrays: Arrays) -> Callable[[], bool]:
    """Gives what tells whether the call has written in place to one of its caller's arrays."""
    backend, compiler = reach.framework.backend, reach.framework.compiler
    if reach.framework.host:
        return lambda: False
    if any(compiler.is_reference(node.value) for node in reach.nodes):
        return lambda: True
    if backend.immutable_arrays:
        return backend.watch_writes()
    return lambda: any(backend.last_write(x) is not None for x in arrays.stand_ins)


def _arrays(
    reach: Reach, stand_ins: Sequence[Any], sizes: CallSizes, where: Location | None
) -> Arrays:
    if reach.framework.host is None:
        return Arrays(reach.framework.backend, stand_ins)
    from converter.compiled.hosted.numpy_arrays import NumpyArrays  # It needs NumPy.

    return NumpyArrays(reach, stand_ins, sizes, where)


@contextmanager
def _apart() -> Iterator[None]:
    """The call has a session of its own, though PyTorch's bridge has opened one."""
    before = state.is_compiling, state.reads, state.scope_depth, state.session
    journals = log.journals()
    outer, journals[:] = journals[:], []
    state.is_compiling, state.scope_depth = True, 0
    try:
        yield
    finally:
        state.is_compiling, state.reads, state.scope_depth, state.session = before
        journals[:] = outer
