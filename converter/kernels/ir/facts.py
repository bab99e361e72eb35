"""What the tests and the checks on the way to a place have shown, and what follows from it."""

from __future__ import annotations

from converter.kernels.ir.affine import Affine, Unknown
from converter.kernels.ir.graph import Value, literals
from converter.sizes import dims

#: A proof gives up after this many steps.
_MOST_STEPS = 48


def inequalities(test: Value, truth: bool) -> list[Affine]:
    """The sums that are not negative if a comparison of integers has this outcome."""
    name = test.maker.name if test.maker else ""
    if name not in ("lt", "le", "eq"):
        return []
    x, y = test.made_by(name)
    if not (x.is_index and y.is_index):
        return []
    excess = y.form - x.form - int(name == "lt")
    if name == "eq":
        return [excess, excess * -1] if truth else []
    return [excess if truth else excess * -1 - 1]


class Facts:
    """They may decide a test, but never narrow a range, since values move out of blocks."""

    def __init__(self) -> None:
        self.outcomes: dict[Value, bool] = {}
        #: Sums that are not negative, by their newest unknown.
        self._sums: dict[Unknown, tuple[Affine, ...]] = {}
        self._steps = 0

    def copy(self) -> Facts:
        copy = Facts()
        copy.outcomes, copy._sums = dict(self.outcomes), dict(self._sums)
        return copy

    def assume(self, test: Value, truth: bool) -> None:
        if test.constant is not None:
            return
        self.outcomes[test] = truth
        for each, outcome in literals(test, truth):
            self.outcomes[each] = outcome
            for form in inequalities(each, outcome):
                self.assume_not_negative(form)

    def assume_not_negative(self, form: Affine) -> None:
        if form.terms:
            newest = form.terms[-1][0]
            self._sums[newest] = (form, *self._sums.get(newest, ()))

    def proves(self, form: Affine) -> bool:
        """Whether the sum is known not to be negative."""
        self._steps = _MOST_STEPS
        return self._proves(form)

    def _proves(self, form: Affine) -> bool:
        """Replaces the newest unknown by each bound on it in turn."""
        low = high = form.constant
        for unknown, factor in form.terms:
            low += factor * (unknown.low if factor > 0 else unknown.high)
            high += factor * (unknown.high if factor > 0 else unknown.low)
        self._steps -= 1
        if low >= 0 or high < 0 or self._steps < 0:
            return low >= 0
        newest, factor = form.terms[-1]
        for fact in self._sums.get(newest, ()):
            own = fact.terms[-1][1]
            if own * factor > 0 and self._proves(form * abs(own) - fact * abs(factor)):
                return True
        if (size := form.in_sizes()) is not None and dims.is_at_most(0, size):
            return True
        rest = Affine(form.constant, form.terms[:-1])
        if factor < 0 and any(self._proves(rest + limit * factor) for limit in newest.limits):
            return True
        if newest.choice:
            kind, options = newest.choice
            is_bound = kind == ("max" if factor > 0 else "min")
            if (any if is_bound else all)(self._proves(rest + x * factor) for x in options):
                return True
        return self._proves(rest + factor * (newest.low if factor > 0 else newest.high))
