"""Hypothesis strategies for whole functions."""

import random

from hypothesis import strategies as st


def indent(lines):
    return ["    " + line for line in lines]


class _Writer:
    def __init__(self, rng):
        self.rng = rng
        self.names = iter(range(1000))

    def pick(self, *options):
        chosen = self.rng.choice(options)
        return chosen() if callable(chosen) else chosen

    def suite(self, depth, in_loop):
        count = self.rng.randint(1, 3)
        return indent([line for _ in range(count) for line in self.statement(depth, in_loop)])

    def maybe_else(self, depth, in_loop):
        return ["else:", *self.suite(depth - 1, in_loop)] if self.rng.random() < 0.35 else []

    def if_statement(self, depth, in_loop):
        lines = [f"if {self.test()}:", *self.suite(depth - 1, in_loop)]
        if self.rng.random() < 0.25:
            lines += [f"elif {self.test()}:", *self.suite(depth - 1, in_loop)]
        return lines + self.maybe_else(depth, in_loop)

    def jump(self, in_loop):
        jumps = [f"return {self.result()}", *(["break", "continue"] * 2 if in_loop else [])]
        return [f"if {self.test()}:", "    " + self.pick(*jumps)]


class Numeric(_Writer):
    """Branches, loops and jumps on small ints, which every back end can stage."""

    def program(self, depth):
        start = ["c, d, box, cells, best = 0, 1, Box(), xp.copy(row), None"]
        body = self.suite(depth, False) + self.suite(depth, False)
        return ["def f(xp, a, b, row):", *indent(start), *body, f"    return {self.result()}"]

    def result(self):
        return f"({self.value()}, c, box.n, cells, -1 if best is None else best)"

    def atom(self):
        return self.pick("a", "b", "c", "d", "box.n", lambda: str(self.rng.randint(0, 5)))

    def value(self):
        return self.pick(
            self.atom,
            lambda: f"({self.atom()} + {self.atom()}) % 7",
            lambda: f"({self.atom()} * 3 - {self.atom()}) % 11",
            lambda: f"({self.atom()} if {self.comparison()} else {self.atom()})",
            lambda: f"({self.atom()} {self.pick('and', 'or')} {self.atom()})",
            lambda: f"{self.pick('min', 'max')}({self.atom()}, {self.atom()})",
            lambda: f"cells[{self.atom()} % 3] * 1",
        )

    def comparison(self):
        return f"{self.atom()} {self.pick('<', '>', '==', '!=', '>=')} {self.atom()}"

    def test(self):
        return self.pick(
            self.comparison,
            self.comparison,
            lambda: f"{self.atom()} % 2",
            lambda: f"not {self.comparison()}",
            lambda: f"{self.comparison()} {self.pick('and', 'or')} {self.comparison()}",
            lambda: f"{self.atom()} < {self.atom()} <= {self.atom()}",
        )

    def statement(self, depth, in_loop):
        simple = [
            lambda: [f"{self.pick('a', 'b', 'c', 'd', 'box.n')} = {self.value()}"],
            lambda: [f"{self.pick('a', 'b', 'c', 'd')} = {self.value()}"],
            lambda: [f"box.add({self.value()})"],
            lambda: [f"cells[{self.atom()} % 3] = {self.value()}"],
            lambda: ["if best is None or a > best:", f"    best = {self.value()}"],
            lambda: self.jump(in_loop),
        ]
        compound = [
            self.if_statement,
            self.if_statement,
            self.for_loop,
            self.while_loop,
            self.other,
        ]
        if depth and self.rng.random() < 0.55:
            return self.rng.choice(compound)(depth, in_loop)
        return self.pick(*simple)

    def for_loop(self, depth, in_loop):
        target = self.pick("c", "d", "_")
        header = self.pick(
            f"{target} in range(3)",
            f"{target} in range({self.atom()} % 4)",
            f"{target} in row",
            f"{target} in (1, 4)",
            f"_, {target} in enumerate(reversed(row))",
        )
        return [f"for {header}:", *self.suite(depth - 1, True), *self.maybe_else(depth, in_loop)]

    def while_loop(self, depth, in_loop):
        fuel = f"fuel{next(self.names)}"
        start = f"{fuel} = {self.pick('2', lambda: f'{self.atom()} % 4')}"
        if self.rng.random() < 0.3:
            stop = [f"if {fuel} <= 0:", "    break", f"{fuel} = {fuel} - 1"]
            return [start, "while True:", *indent(stop), *self.suite(depth - 1, True)]
        test = self.pick(f"{fuel} > 0", lambda: f"{fuel} > 0 and {self.comparison()}")
        body = [f"    {fuel} = {fuel} - 1", *self.suite(depth - 1, True)]
        return [start, f"while {test}:", *body, *self.maybe_else(depth, in_loop)]

    def other(self, depth, in_loop):
        body = self.suite(depth - 1, in_loop)
        return self.pick(
            lambda: ["try:", *body, "finally:", f"    d = {self.value()}"],
            lambda: ["with box:", *body],
            lambda: [
                f"match {self.atom()}:",
                *indent(["case 0 | 1:", *body]),
                *indent([f"case 2 if {self.test()}:", *self.suite(depth - 1, in_loop)]),
            ],
        )


class Box:
    def __init__(self):
        self.n = 2

    def add(self, amount):
        if amount != 3:
            self.n = (self.n + amount) % 13

    def __enter__(self):
        pass

    def __exit__(self, *_):
        self.n = (self.n + 1) % 13


class Effectful(_Writer):
    """Any Python, on objects that log what is done to them and sometimes raise."""

    def program(self, depth):
        self.yields = self.rng.random() < 0.3
        body = self.suite(depth, False) + self.suite(depth, False)
        return ["def f(v, a, b):", "    c = None", *body, "    return a, b, sorted(locals())"]

    def result(self):
        return self.value()

    def probe(self):
        return f"v({next(self.names)})"

    def value(self, depth=2):
        if not depth:
            return self.pick("a", "b", "c", self.probe, self.probe)

        def inner():
            return self.value(depth - 1)

        return self.pick(
            inner,
            lambda: f"({inner()} and {inner()})",
            lambda: f"({inner()} or {inner()} or {inner()})",
            lambda: f"(not {inner()})",
            lambda: f"({inner()} if {inner()} else {inner()})",
            lambda: f"({self.probe()} < {self.probe()} < {inner()})",
            lambda: f"({self.probe()} in [{inner()}, {inner()}])",
            lambda: f"({self.pick('a', 'b', 'c')} := {inner()})",
            lambda: f"{self.probe()}[{inner()}]",
            lambda: f"{self.probe()}({inner()}, key={inner()})",
            lambda: f"(lambda: {self.value(0)} and {self.value(0)})()",
            lambda: f"[k for k in ({self.probe()} or {self.probe()}) if k and {self.value(0)}]",
            lambda: f"any(k for k in {self.probe()} if {self.value(0)})",
            lambda: f"({inner()} is {self.pick('None', 'True', 'not False')})",
        )

    test = value

    def statement(self, depth, in_loop):
        simple = [
            lambda: [f"{self.pick('a', 'b', 'c')} = {self.value()}"],
            lambda: [f"{self.probe()}[{self.value(1)}] {self.pick('=', '+=')} {self.value(1)}"],
            lambda: [f"{self.probe()}[{self.probe()}][0], b = {self.probe()}"],
            lambda: [f"assert {self.value()}, {self.probe()}"],
            lambda: [self.pick("del a", "c = None", "raise KeyError(b)")],
            lambda: [f"b = yield {self.value(1)}" if self.yields else "pass"],
            lambda: self.jump(in_loop),
            lambda: self.jump(in_loop),
        ]
        if not depth or self.rng.random() < 0.4:
            return self.pick(*simple)

        def suite():
            return self.suite(depth - 1, in_loop)

        def loop(header):
            return [header, *self.suite(depth - 1, True), *self.maybe_else(depth, in_loop)]

        return self.pick(
            lambda: self.if_statement(depth, in_loop),
            lambda: loop(f"for c in {self.probe()}:"),
            lambda: loop(f"while v.fuel() and {self.test()}:"),
            lambda: [f"with {self.probe()} as b:", *suite()],
            lambda: ["try:", *suite(), "finally:", *suite()],
            lambda: ["try:", *suite(), "except Exception:", *suite(), "else:", *suite()],
            lambda: [
                f"match {self.probe()}, 1:",
                *indent([f"case (a, 1) if {self.test()}:", *suite(), "case (_, 2 | 1):", *suite()]),
            ],
        )


def programs(writer, depth):
    def write(seed):
        return "\n".join(writer(random.Random(seed)).program(depth)) + "\n"

    return st.integers(0, 2**48).map(write)
