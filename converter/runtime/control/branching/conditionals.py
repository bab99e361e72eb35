"""`if`, `match`, `and`, `or`, conditional expressions, `assert`, and filters in comprehensions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from converter.runtime.control.branching import splitting
from converter.runtime.control.branching.branches import (
    Block,
    SiteBranch,
    chooser,
    nothing,
    unless_jumped,
)
from converter.runtime.core import conditions
from converter.runtime.core.conditions import Implications
from converter.runtime.core.frames import Frame
from converter.runtime.core.jumps import Jump, without
from converter.runtime.values import kinds
from converter.runtime.values.masked import Masked, length_is_traced
from converter.runtime.values.number import numbers
from converter.runtime.values.one_of import OneOf
from converter.state.markers import UNNEEDED
from converter.transformers.analysis.sites import Arm, Assertion, Choice, Filter, Match, Site
from converter.transformers.analysis.usage import Live

#: Longer chains are staged one arm after another: nested, they would overflow the framework.
_LONGEST_NESTED_CHAIN = 8


def run_match(frame: Frame, site: Match, subject: Any) -> None:
    subject = kinds.current(subject)
    if type(subject) is OneOf:
        return for_each_alternative(frame, site, subject, lambda one: run_match(frame, site, one))
    if kinds.is_staged(subject) and subject.python_type in (list, dict, str):
        subject.refuse("matching it against patterns")
    frame.place(site.subject).set(subject)
    run_arms(frame, site)


def for_each_alternative(frame: Frame, site: Site, of: OneOf, run: Callable[[Any], None]) -> None:
    """Run a whole statement on each alternative of its subject."""
    splitting.split(of, run, chooser(frame, site, frame.usage(site).after), tolerates_errors=False)


def run_arms(frame: Frame, site: Arm | Match, *tested: Any) -> None:
    """`tested` is the value of the first test, if that has been evaluated."""
    arms = frame.program.blocks.arms(site)
    after = frame.usage(arms[0]).after

    def choose(index: int, then: Block, orelse: Block, live: Live) -> None:
        value = tested[index] if index < len(tested) else frame.run(arms[index], "test")
        test = frame.runtime.truth(value)
        if backend := frame.backends.tracer(test):
            SiteBranch(frame, arms[index], backend, live).stage(test, then, orelse)
        else:
            (then if test else orelse)()

    def nested(index: int) -> None:
        if index == len(arms):
            frame.run_if_present(arms[-1], "else")
        else:
            choose(index, lambda: frame.run(arms[index], "then"), lambda: nested(index + 1), after)

    def body_and_leave(index: int) -> None:
        frame.run(arms[index], "then")
        jump = frame.jump or Jump({})
        if not jump.is_certain:
            frame.jump = Jump({**jump.flags, "done": True}, jump.value, is_certain=True)

    if len(arms) <= _LONGEST_NESTED_CHAIN:
        return nested(0)
    last = frame.usage(arms[-1])
    onward = [frame.usage(arm).before for arm in arms[1:]]
    onward.append(last.entering(getattr(arms[-1].node, "orelse", [])))
    for index, arm in enumerate(arms):
        live = Live(onward[index], after.on_jump)
        attempt = lambda i=index, live=live: choose(i, lambda: body_and_leave(i), nothing, live)  # noqa: E731
        unless_jumped(frame, arm, live, attempt)
    unless_jumped(frame, arms[-1], after, lambda: frame.run_if_present(arms[-1], "else"))
    frame.jump = without(frame.jump, "done")


def run_choice(frame: Frame, site: Choice, tested: Any, test: Any) -> Any:
    """`test` is the truth of `tested`, and is traced."""
    backend = frame.backends.tracer(test)
    assert backend is not None
    is_logical = site.keyword != "if"
    right = [Implications()]

    def side(role: str) -> Callable[[], Any]:
        def evaluate() -> Any:
            if not frame.program.has_block(site, role):
                # A bool that was found true is True, which lets the merge use `&` or `|`.
                kind = backend.type_of(tested) if numbers.is_numeric(tested, backend) else None
                is_flag = kind is not None and (kind.shape, kind.dtype) == ((), "bool")
                return role == "then" if is_flag else tested
            value = frame.run(site, role)
            if not site.only_truth_matters:
                return value
            value = frame.runtime.truth(value)
            right.append(conditions.implications(value))
            return value

        return evaluate

    branch = SiteBranch(frame, site, backend, binds_for_test=is_logical and site.only_truth_matters)
    result = branch.stage(test, side("then"), side("else"))
    if not branch.binds_for_test or type(result) is bool:
        return result
    # A true `and` makes both operands true, and a false `or` makes both false.
    parts = [conditions.implications(test), *right]
    found = branch.implications()
    if site.keyword == "and":
        found.when_true.extend(r for part in parts for r in part.when_true)
    else:
        found.when_false.extend(r for part in parts for r in part.when_false)
    return conditions.implying(result, found)


def run_assert(frame: Frame, site: Assertion, test: Any) -> None:
    backend = frame.backends.tracer(test)
    assert backend is not None
    SiteBranch(frame, site, backend).stage(test, nothing, lambda: frame.run(site, "failure"))


def run_filter(frame: Frame, site: Filter, test: Any) -> Masked:
    backend = frame.backends.tracer(test)
    assert backend is not None
    if site.element is None:
        raise length_is_traced(frame.location(site))
    test = conditions.truth(frame.backends, test)
    element = SiteBranch(frame, site, backend).stage(
        test, lambda: frame.run(site, "element"), lambda: UNNEEDED
    )
    return Masked(element, test, backend)
