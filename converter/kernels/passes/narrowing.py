"""Leaves out the iterations that a test on the counter makes idle.

So a slice of traced length, which is a whole array under a mask, costs its own length.
"""

from __future__ import annotations

from collections.abc import Sequence

from converter.kernels.ir.affine import Affine, Unknown
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.facts import inequalities
from converter.kernels.ir.graph import Block, Branch, Loop, Node, Operation, Value, literals, prune

Literal = tuple[Value, bool]
#: The tests that must all hold for something to change. None if it never does.
Guard = list[Literal] | None

#: Bounds are computed in 64 bits, so their terms must be well within that.
_LARGEST = 2**60


def holds(build: Builder, guard: Sequence[Literal]) -> Value:
    return build.all_of([test if truth else build.apply("not", test) for test, truth in guard])


def guard_of_change(new: Value, old: Value, branches: Sequence[Branch] = ()) -> Guard:
    """When `new` may differ from `old`."""
    if new is old:
        return None
    if len(parts := new.made_by("select_n")) == 3:
        return _either(parts[0], *(guard_of_change(x, old, branches) for x in parts[:0:-1]))
    for branch in branches:
        if new in branch.outputs:
            slot = branch.outputs.index(new)
            sides = [guard_of_change(s.results[slot], old, _branches(s)) for s in branch.blocks]
            return _either(branch.inputs[0], *sides)
    return []


def _branches(block: Block) -> list[Branch]:
    return [node for node in block.nodes if isinstance(node, Branch)]


def _either(test: Value, then: Guard, otherwise: Guard) -> Guard:
    sides = (then, True), (otherwise, False)
    return _common([literals(test, truth) + guard for guard, truth in sides if guard is not None])


def _common(guards: Sequence[Guard]) -> Guard:
    found = [guard for guard in guards if guard is not None]
    return [each for each in found[0] if all(each in g for g in found[1:])] if found else None


def _guard_of_effects(node: Node, depth: int) -> Guard:
    if not node.has_effects:
        return None
    if isinstance(node, Branch):
        sides = [_common([_guard_of_effects(n, depth) for n in s.nodes]) for s in node.blocks]
        return _either(node.inputs[0], *sides)
    if isinstance(node, Loop):
        inner = _common([_guard_of_effects(each, depth) for each in node.body.nodes])
        return inner and [each for each in inner if each[0].depth < node.body.depth]
    if not isinstance(node, Operation):
        return literals(node.inputs[0])
    if node.inputs[0].depth >= depth:  # The iteration's own buffer.
        return None
    return _guard_of_store(node, node.inputs[1], depth) if node.name == "store" else []


def _guard_of_store(store: Operation, item: Value, depth: int) -> Guard:
    if item.maker and item.depth >= depth:
        is_same_place = list(item.made_by("load")) == [store.inputs[0], *store.starts]
        if is_same_place and item.maker.params["shape"] == store.params["shape"]:
            return None
    if len(parts := item.made_by("select_n")) == 3:
        return _either(parts[0], *(_guard_of_store(store, x, depth) for x in parts[:0:-1]))
    return []


def is_bound_on(counter: Value, form: Affine) -> bool:
    """Whether the sum is a multiple of the counter and terms that the loop does not change."""
    others = [unknown for unknown, _ in form.terms if unknown is not counter]
    wide = [(u, f) for u, f in form.terms if _is_wide(u) and abs(f) == 1 and u is not counter][:1]
    rest = [term for term in form.terms if term not in wide]
    magnitude = sum(abs(f) * max(-u.low, u.high) for u, f in rest) + abs(form.constant)
    return (
        len(others) < len(form.terms)
        and all(isinstance(each, Value) and each.depth < counter.depth for each in others)
        and magnitude < _LARGEST
    )


def _is_wide(unknown: Unknown) -> bool:
    return max(-unknown.low, unknown.high) >= _LARGEST


def tamed(build: Builder, form: Affine) -> Affine:
    """If one term could overflow, it decides the sign just as well when it is clamped."""
    wide = [unknown for unknown, _ in form.terms if _is_wide(unknown)]
    if len(wide) != 1 or not isinstance(wide[0], Value):
        return form
    return form.substituted(wide[0], build.clamped(wide[0], -_LARGEST, _LARGEST).form)


def span_within(
    build: Builder, counter: Value, trips: Value, forms: Sequence[Affine]
) -> tuple[Value, Value]:
    """The first iteration in which no form is negative, and the one after the last."""
    first, stop = build.index(0), build.convert(trips, build.index_dtype)
    for form in forms:
        rest, step = tamed(build, form.substituted(counter, Affine())), form.factor_of(counter)
        end = build.of_form(rest * -1 + (step - 1) if step > 0 else rest - step)
        if abs(step) != 1:
            end = build.apply(
                "div", build.apply("max", end, build.index(0)), build.index(abs(step))
            )
        if step > 0:
            first = build.apply("max", first, end)
        else:
            stop = build.apply("min", stop, end)
    return first, stop


def narrowed(build: Builder, loop: Loop, rounds: int = 2) -> list[Value]:
    """Place the loop, or one with fewer iterations."""
    counter, body = loop.counter, loop.body
    if counter is None or not loop.runs_to_the_end:
        return build.place(loop)
    pairs, branches = zip(loop.following, loop.state, strict=True), _branches(body)
    changes = [guard_of_change(new, old, branches) for new, old in pairs]
    guard = _common(changes + [_guard_of_effects(node, body.depth) for node in body.nodes])
    if guard is None:
        return loop.initial
    fixed = [each for each in guard if each[0].depth < body.depth]
    bounds = [x for each in guard for x in inequalities(*each) if is_bound_on(counter, x)]
    if not fixed and not bounds:
        return build.place(loop)

    def shorter() -> list[Value]:
        first, stop = span_within(build, counter, loop.trips, bounds)

        def iteration(number: Value, state: list[Value]) -> list[Value]:
            moved = build.convert(build.apply("add", first, number), counter.dtype)
            for form in bounds:
                build.facts.assume_not_negative(form.substituted(counter, moved.form))
            return Copier(build).iteration(loop, moved, state)[1:]

        trips = build.apply("sub", build.apply("max", stop, first), first)
        copy = build.repeat(trips, loop.initial, iteration)
        prune(copy.body)
        # With the first tests decided, others may have come to light.
        return narrowed(build, copy, rounds - 1) if bounds and rounds else build.place(copy)

    if not fixed:
        return shorter()
    test = holds(build, fixed)
    if test.constant is not None:
        return shorter() if test.constant else loop.initial
    return build.place(build.branch(test, [shorter, lambda: loop.initial]))
