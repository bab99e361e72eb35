"""Runs the bulk of a loop's iterations with no test of their indices.

Bounds checks, negative indices and the edges of a stencil are all comparisons with the counter.
They are decided once, before the loop, and the few iterations outside that span run as they were.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from converter.kernels.ir.affine import Affine
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.copying import Copier
from converter.kernels.ir.facts import inequalities
from converter.kernels.ir.graph import (
    Check,
    Loop,
    Operation,
    Value,
    behind,
    literals,
    operations_in,
    prune,
)
from converter.kernels.passes.narrowing import is_bound_on, span_within

#: So many iterations at either end are an edge.
_EDGE = 16
#: By the size of an integer: a magnitude at which sums of a few cannot overflow.
_TAME = {4: 2**28, 8: 2**48}
_LINEAR = frozenset({"add", "sub", "mul", "neg", "convert", "select_n", "min", "max", "rem"})


class Splitter(Copier):
    def loop(self, loop: Loop) -> list[Value]:
        build = self.build
        if loop.counter is None or loop.is_rare or not _has_tests(loop):
            return super().loop(loop)
        trips, starts, *initial = self.all(loop.inputs)
        if trips.high <= _EDGE // 2:
            return super().loop(loop)
        wide = [self.get(value) for value in _wide_bases(loop)]
        tamed = {
            x: build.clamped(x, -_TAME[x.dtype.itemsize], _TAME[x.dtype.itemsize]) for x in wide
        }
        near = {old: tamed.get(self.get(old), self.get(old)) for old in loop.uses()}
        most = build.clamped(trips, 0, _TAME[trips.dtype.itemsize])
        plain = Copier(build, near)
        trial = build.loop(most, starts, initial, lambda *given: plain.iteration(loop, *given))
        assert trial.counter is not None
        edges, failures = _usual_bounds(build, trial)
        if not edges and not failures:
            return super().loop(loop)
        first, stop = span_within(build, trial.counter, most, edges)
        earliest, stop = span_within(build, trial.counter, stop, failures)
        tests = [build.apply("eq", *pair) for pair in tamed.items()]
        first = build.apply("min", first, build.convert(most, first.dtype))
        usable = build.all_of([*tests, build.apply("le", earliest, first)])
        count = build.apply("max", build.apply("sub", stop, first), build.index(0))
        count = build.select(usable, count, build.index(0))
        done, forms = build.apply("add", first, count), [*edges, *failures]
        state = self._part(
            loop, Copier(build, self.replaced), build.index(0), first, [starts, *initial], True
        )
        state = self._part(trial, Splitter(build), first, count, state, False, forms)
        rest = build.apply("sub", build.apply("max", build.convert(trips, done.dtype), done), done)
        # Where no check guards it, a clamp may well be in use.
        is_rare = not failures or any(isinstance(node, Check) for node in loop.body.walk())
        return self._part(loop, Copier(build, self.replaced), done, rest, state, is_rare)[1:]

    def _part(
        self,
        loop: Loop,
        copier: Copier,
        first: Value,
        count: Value,
        state: list[Value],
        is_rare: bool,
        known: Sequence[Affine] = (),
    ) -> list[Value]:
        """Some iterations. The state begins with whether the loop goes on."""
        build, counter = self.build, loop.counter
        assert counter is not None
        if count.high <= 0:
            return state

        def body(number: Value | None, given: list[Value]) -> list[Value]:
            assert number is not None
            moved = build.apply("add", first, number)
            for form in [*known, Affine(counter.high) - counter.form] if known else ():
                build.facts.assume_not_negative(form.substituted(counter, moved.form))
            for limit in counter.limits if known else ():
                build.facts.assume_not_negative(limit - moved.form)
            goes_on, *after = copier.iteration(loop, build.convert(moved, counter.dtype), given[1:])
            return [goes_on, goes_on, *after]

        part = build.loop(count, state[0], state, body)
        part.is_rare = is_rare
        flag, *outputs = build.place(part)
        return [state[0] if part.goes_on.equals(True) else flag, *outputs]


def _has_tests(loop: Loop) -> bool:
    """Whether the counter takes part in a comparison of integers."""
    moving = {loop.counter}
    for node in loop.body.walk():
        if isinstance(node, Operation) and not moving.isdisjoint(node.inputs):
            if node.name in ("lt", "le", "eq", "min", "max", "rem") and node.inputs[0].is_index:
                return True
            if node.name in _LINEAR:
                moving.add(node.output)
    return False


def _wide_bases(loop: Loop) -> list[Value]:
    """The integers from outside that indices are sums of, if those could overflow."""
    depth, accesses = loop.body.depth, operations_in(loop.body, "load", "store")

    def is_sum(x: Value) -> bool:
        return x.is_index and x.depth >= depth and x.maker is not None and x.maker.name in _LINEAR

    sources = behind((start for node in accesses for start in node.starts), is_sum)
    outer = [x for x in sources if x.depth < depth and x.dtype.kind == "i"]
    return [x for x in outer if max(-x.low, x.high) > _TAME.get(x.dtype.itemsize, math.inf)]


def _usual_bounds(build: Builder, loop: Loop) -> tuple[list[Affine], list[Affine]]:
    """Sums that are seldom negative: those that are so at an edge, and those on an error."""
    counter = loop.counter
    assert counter is not None
    prune(loop.body)
    usual: list[Affine] = []
    either: list[Affine] = []
    for node in loop.body.walk():
        if isinstance(node, Check):
            usual += _to_pass(node.inputs[0])
        elif isinstance(node, Operation) and node.inputs and node.inputs[-1].is_index:
            usual += _to_be_plain(node)
            if node.name in ("lt", "le", "eq"):
                excess = node.inputs[1].form - node.inputs[0].form
                above, below = excess - int(node.name != "le"), excess * -1 - int(node.name != "lt")
                either += above, below
    edges, failures = dict[Affine, None](), dict[Affine, None]()
    for position, form in enumerate([*usual, *either]):
        form = _in_the_usual_case(form, counter.depth)
        if is_bound_on(counter, form) and form.lowest() < 0 <= form.highest():
            if build.facts.proves(form + _EDGE):
                edges[form] = None
            elif position < len(usual):
                failures[form] = None
    return list(edges), list(failures)


def _to_pass(fails: Value) -> list[Affine]:
    forms = []
    for test, truth in literals(fails, False):
        if not truth and (parts := test.made_by("and")):
            forms += _to_pass(parts[0])
        elif not test.made_by("eq"):
            forms += inequalities(test, truth)
    return forms


def _to_be_plain(node: Operation) -> list[Affine]:
    """For a wrapped or clamped index to be the index itself."""
    source = _plain_source(node.outputs[0]) if node.outputs else None
    if source is None:
        return []
    if node.name == "select_n":
        return [source.form]
    other = node.inputs[1].form
    if node.name == "rem":
        return [source.form, other - source.form - 1]
    return [source.form - other if node.name == "max" else other - source.form]


def _plain_source(value: Value) -> Value | None:
    if len(parts := value.made_by("select_n")) == 3:
        pair = parts[0].made_by("lt")
        return parts[1] if pair and pair[0] is parts[1] and pair[1].equals(0) else None
    if parts := value.made_by("rem"):
        return parts[0] if _is_at_most_an_edge_above(*parts) else None
    if parts := value.made_by("max"):
        return parts[0] if parts[1].equals(0) else None
    parts = value.made_by("min")
    is_clamp = parts and parts[1].form.in_sizes() is not None and parts[0].low >= 0
    return parts[0] if is_clamp else None


def _is_at_most_an_edge_above(value: Value, limit: Value) -> bool:
    return min(value.high - limit.low, (value.form - limit.form).highest()) < _EDGE


def _in_the_usual_case(form: Affine, depth: int) -> Affine:
    for unknown, _ in form.terms:
        if isinstance(unknown, Value) and unknown.depth >= depth:
            if source := _plain_source(unknown):
                return _in_the_usual_case(form.substituted(unknown, source.form), depth)
    return form
