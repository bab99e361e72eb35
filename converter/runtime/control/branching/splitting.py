"""Running an operation on each alternative of a "one of several" value, as a branch."""

from __future__ import annotations

from collections.abc import Callable
from inspect import isroutine
from typing import Any

from converter.errors import Location, StagingError
from converter.runtime.control.branching.branches import Chooser, choose
from converter.runtime.core import checks, failures
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.merging import wording
from converter.runtime.values.one_of import OneOf


def split(
    choice: OneOf,
    operation: Callable[[Any], Any],
    branch: Chooser = choose,
    tolerates_errors: bool = True,
) -> Any:
    """`operation(choice)`. Inside it `current` knows the alternative, for this and its kin.

    An alternative on which the operation raises may never occur, so that becomes a check.
    """
    where = Location.current() or choice.origin
    answers: dict[int, int] = {}

    def among(indices: list[int]) -> Any:
        if len(indices) == 1 and not tolerates_errors:
            return operation(kinds.current(choice.alternatives[indices[0]]))
        if len(indices) == 1:
            result = _attempt(operation, choice, choice.alternatives[indices[0]], where)
            answers.update({indices[0]: result} if type(result) is int else {})
            return result
        first, second = indices[: len(indices) // 2], indices[len(indices) // 2 :]
        left = choice.given({id(choice.tag): frozenset(indices)})
        test = left.is_among(frozenset(first))
        return branch(choice.backend, test, lambda: among(first), lambda: among(second))

    arrays = (
        getattr(v, "__self__", v) if isroutine(v) else v for v in choice.alternatives.values()
    )
    are_arrays = all(choice.backend.owns(type(value)) for value in arrays)
    merged = among(list(choice.alternatives))
    if not are_arrays or len(answers) < len(choice.alternatives) or type(merged) is int:
        return merged
    # Such as `x.dim()` of arrays that differ in rank: what uses it may need Python's int.
    return OneOf(choice.backend, choice.tag, answers, choice.label, choice.origin)


def _attempt(operation: Callable[[Any], Any], choice: OneOf, value: Any, where: Any) -> Any:
    try:
        return operation(kinds.current(value))
    except (StagingError, RecursionError):
        raise
    except Exception as error:
        if checks.is_deliberate(error) or failures.caused_by_staging(error, state.session.backends):
            raise
        case = f"`{choice.label}` is {wording.describe(value, choice.backend)}"
        if not (state.session.options.checks or checks.is_expected(error)):
            raise StagingError(
                f"{case} on some traced paths, and this then raises {type(error).__name__}: "
                f"{error}\nWith checks off that cannot be reported. Test for it first.",
                where,
            ) from error
        error.add_note(case)
        raise checks.deliberately(error, where) from None


def over_choices(operation: Callable[..., Any], operands: list[Any]) -> Any:
    """`operation(*operands)`, once none of them is "one of several"."""
    operands = list(map(kinds.current, operands))
    choice = next((operand for operand in operands if type(operand) is OneOf), None)
    if choice is None:
        return operation(*operands)
    return split(choice, lambda _: over_choices(operation, operands))
