"""Random nests of loops over integer arrays, whose results are exact in any order."""

import random

import numpy as np

SIZE = 80
SIDE = 20


def arguments(seed):
    numbers = np.random.default_rng(seed)
    a, b, c = numbers.integers(-9, 9, (3, SIZE), dtype=np.int32)
    m, w = numbers.integers(-9, 9, (2, SIDE, SIDE), dtype=np.int32)
    return a, b, c, m, w, np.int32(numbers.integers(-2, SIZE - 3))


def source(seed, has_slices=False):
    lines = ["def f(a, b, c, m, w, n):", "    s, t, best, at = c[0], c[1], c[2], c[3]"]
    lines += _Writer(seed, has_slices).loop({}, 1)
    return "\n".join([*lines, "    return a, b, m, w, s, t, best, at", ""])


class _Writer:
    """`counters` maps the name of each loop's variable to its lowest and highest value."""

    def __init__(self, seed, has_slices):
        self.has_slices = has_slices
        self.random = random.Random(seed)
        self.pick = self.random.choice

    def loop(self, counters, depth):
        name = "ijk"[len(counters)]
        low, high = self.pick([(0, SIDE), (1, SIDE - 1), (2, 12), (0, 3), (0, 9), (2, SIZE - 3)])
        ranges = [f"{low}, {high}"] * 3 + [f"{high - 1}, {low - 1}, -1", f"{low}, {high}, 2"]
        if high > SIDE:
            ranges += [f"{low}, n"] * 2
        for outer, (_, most) in counters.items():
            ranges += [f"max({low}, {outer} + 1), {high}"]
            ranges += [f"{low}, {outer}"] if most <= high else []
            ranges += [f"{outer} + 1, {high}"] if low <= 1 else []
        inner, indent = counters | {name: (low, high - 1)}, "    " * depth
        lines = [f"{indent}for {name} in range({self.pick(ranges)}):"]
        lines += [f"{indent}    set_loop_options(unroll=False)"]
        for _ in range(self.pick([1, 1, 1, 2, 3])):
            lines += self.statement(inner, depth + 1)
        return lines

    def statement(self, counters, depth):
        indent, chance = "    " * depth, self.random.random()
        if self.has_slices and self.random.random() < 0.25:
            return [indent + self.on_slices(counters)]
        if chance < 0.35 and len(counters) < 3 and depth < 5:
            return self.loop(counters, depth)
        if chance < 0.5 and depth < 5:
            lines = [f"{indent}if {self.test(counters)}:", *self.statement(counters, depth + 1)]
            if self.random.random() < 0.3:
                lines += [f"{indent}else:", *self.statement(counters, depth + 1)]
            return lines
        if chance < 0.54:
            jump = self.pick(["break", "continue", "continue"])
            return [f"{indent}if {self.test(counters)}:", f"{indent}    {jump}"]
        if chance < 0.6:
            return [
                f"{indent}x = {self.value(counters)}",
                f"{indent}if x {self.pick(['>', '<', '>='])} best:",
                f"{indent}    best, at = x, {self.pick(list(counters))}",
            ]
        if chance < 0.64:
            first, second = self.item("a", counters), self.item("a", counters)
            return [f"{indent}{first}, {second} = {second}, {first}"]
        target = self.pick("sstaabmmw")
        target = target if target in "st" else self.item(target, counters)
        sign = self.pick(["=", "=", "+=", "+=", "-=", "^="])
        return [f"{indent}{target} {sign} {self.value(counters)}"]

    def on_slices(self, counters):
        """Slices of one length, which may overlap, and masks."""
        i, pick = self.pick(list(counters)), self.pick
        row, width = f"{i} % {SIDE}", pick(["1", "5", "17", f"{i} % {SIDE - 3}"])

        def vector(arrays):
            name, start = pick(arrays), pick(["0", "1", "3"])
            if name in "abc":
                start = pick([start, f"{i} % 50", f"{i} % 50 + 1"])
            span = f"{start} : {start} + {width}"
            parts = [span] if name in "abc" else pick([[row, span], [span, row]])
            return f"{name}[{', '.join(parts)}]"

        first, second = vector("abcmw"), vector("abcmw")
        value = pick(
            [first, f"{first} - {second}", f"{first}[::-1]", f"{first} * {self.term(counters)}"]
        )
        return pick(
            [
                f"{vector('aabm')} {pick(['=', '+=', '^='])} {value}",
                f"{vector('aabm')} {pick(['=', '+=', '^='])} {value}",
                f"s += np.int32(({value}).sum())",
                f"t ^= {first} @ {second}",
                f"b[a > {self.term(counters)}] -= 1",
                f"t += np.int32(c[b < {self.term(counters)}].sum())",
                "a[:], b[:] = b + 1, a - b",
                f"m[{row}] += m[{pick(['0', '-1', row])}] + w[:, {row}]",
            ]
        )

    def test(self, counters):
        return f"{self.value(counters)} {self.pick(['<', '>', '!='])} {self.pick([-3, 0, 4])}"

    def value(self, counters):
        terms = [self.term(counters) for _ in range(self.pick([1, 2, 2]))]
        return f" {self.pick('+-*')} ".join(terms)

    def term(self, counters):
        name = self.pick([*"abcccmwww", *"abcccmwww", "s", *counters, "2"])
        return self.item(name, counters) if name in "abcmw" else name

    def item(self, array, counters):
        if array in "abc":
            return f"{array}[{self.index(counters, SIZE)}]"
        return f"{array}[{self.index(counters, SIDE)}, {self.index(counters, SIDE)}]"

    def index(self, counters, size):
        for _ in range(20):
            names = self.random.sample(
                list(counters), min(self.pick([1] * 6 + [0, 2]), len(counters))
            )
            factors = {name: self.pick([1] * 8 + [-1, 2, 3]) for name in names}
            offset = self.pick([0] * 6 + [1, -1, 2, size - 1])
            ends = [sorted(f * end for end in counters[name]) for name, f in factors.items()]
            if -size <= offset + sum(e[0] for e in ends) <= offset + sum(e[1] for e in ends) < size:
                text = " + ".join([*(f"{f} * {name}" for name, f in factors.items()), str(offset)])
                return f"c[{text}]" if self.random.random() < 0.08 else text
        return "0"
