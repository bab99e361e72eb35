"""Random programs whose state is more than ints: bools, text, choices, views, errors and so on."""

import enum
import math

import numpy as np
from random_programs import Box, Numeric, indent


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


class Spent(ValueError):
    pass


def double(n):
    return 2 * n % 7


def successor(n):
    return (n + 1) % 7


def spend(box, n):
    box.add(n)
    if box.n > 8:
        raise Spent(f"{box.n} is too much")
    return n % 3


def gcd(m, n):
    return m if n == 0 else gcd(n, m % n)


def paths(n):
    if n < 2:
        return 1
    return (paths(n - 1) + paths(n - 2)) % 7


NAMES = {
    "np": np,
    "math": math,
    "ROW": [3, 1, 4, 1, 5, 0, 2],
    "TABLE": {0: 3, 1: 5, 4: 1},
    **{thing.__name__: thing for thing in (Box, Mode, Spent, double, successor, spend, gcd, paths)},
}
#: Each program uses a few groups, so that a refusal of one construct hides little else.
GROUPS = {
    "bools": ["flag = a > 2"],
    "text": ["status = 'new'"],
    "choices": ["mode, step, found, notes = Mode.UP, double, None, {}"],
    "aliases": ["other, pair = Box(), [1, 2]", "held, same = box, pair"],
    "views": ["grid = np.arange(6).reshape(2, 3)", "line, column = grid[1], grid.T[0]"],
    "exceptions": [],
    "recursion": [],
    "growth": ["items = [1]"],
    "accumulators": ["total, least = 0, np.inf"],
    "tables": ["rows, sums = [np.zeros(2, int)], {0: np.ones(2, int)}", "kept = sums[0]"],
    "big": ["big = 12345"],
    "errors": [],
}
RESULTS = {
    "bools": "flag",
    "text": "status if row[0] > 1 else None",
    "choices": "mode.value, step(3), found, notes.get('k', -1)",
    "aliases": "other.n, held is box, pair, same[0]",
    "views": "grid.tolist()",
    "growth": "len(items), sum(items)",
    "accumulators": "float(np.sum(total + 1)), float(least)",
    "tables": "len(rows), int(rows[0].sum()), int(rows[-1][0]), int(sums[0][1]), int(kept[0])",
    "big": "big",
}


class Mixed(Numeric):
    def program(self, depth):
        self.groups = self.rng.sample(sorted(GROUPS), 3)
        self.in_try = 0
        header, *body = super().program(depth)
        start = ["a, b = int(a), int(b)", *(line for g in self.groups for line in GROUPS[g])]
        return [header, body[0], *indent(start), *body[1:]]

    def result(self):
        kept = [RESULTS[group] for group in self.groups if group in RESULTS]
        return f"({', '.join([super().result(), *kept])})"

    def of_a_group(self, kind, otherwise, *arguments):
        method = getattr(self, f"{kind}_of_{self.rng.choice(self.groups)}", None)
        return (method if method and self.rng.random() < 0.55 else otherwise)(*arguments)

    def value(self):
        return f"int({self.of_a_group('value', super().value)})"

    def test(self):
        return self.of_a_group("test", super().test)

    def statement(self, depth, in_loop):
        return self.of_a_group("statement", super().statement, depth, in_loop)

    def for_loop(self, depth, in_loop):
        header, *body = super().for_loop(depth, in_loop)
        return [header, "    c, d = int(c), int(d)", *body]

    def one_of(self, *templates):
        """Each `@` becomes an atom, `$` a value and `?` a comparison."""
        makers = {"@": self.atom, "$": self.value, "?": self.comparison}
        return "".join(makers[c]() if c in makers else c for c in self.rng.choice(templates))

    def lines(self, *templates):
        return self.one_of(*templates).split("\n")

    def value_of_bools(self):
        return self.one_of(
            "(?) + (?)",
            "flag + flag",
            "any(k > @ for k in (@, @)) + all([?, flag])",
            "-flag % 5",
            "(flag & (?)) | (flag ^ True)",
            "sum(k == @ for k in (@, @, @))",
            "[4, 6][flag]",
            "10 * 2 ** -(@ % 2 + 1)",
            "round(@ / 2) + divmod(@ - 4, 3)[1]",
        )

    def test_of_bools(self):
        return self.one_of("flag", "flag is True", "isinstance(@, int) and ?", "type(flag) is bool")

    def statement_of_bools(self, depth, in_loop):
        return self.lines("flag = ?", "flag = not flag", "flag &= ?", "flag = bool(@)")

    def value_of_text(self):
        return self.one_of(
            "len(status)", "{'new': 1, 'done': 2}.get(status, 5)", "status.find('e')"
        )

    def test_of_text(self):
        return self.one_of(
            "status == 'done'",
            "status in ('new', '')",
            "status.startswith('s')",
            "not status",
            "status < 'n'",
        )

    def statement_of_text(self, depth, in_loop):
        return self.lines(
            "status = 'done'",
            "status = 'stuck' if ? else ''",
            "status = ('new', 'done', 'slow')[@ % 3]",
            "status = status[:2]",
            "assert @ < 99, f'{a:3d} is {status}'",
            "match status:\n    case 'done' | '':\n        c = $\n    case _:\n        d = $",
        )

    def value_of_choices(self):
        return self.one_of(
            "step(@)",
            "mode.value",
            "found or @",
            "found if found is not None else @",
            "[double, successor, abs][@ % 3](@)",
            "notes.get('k', @)",
        )

    def test_of_choices(self):
        return self.one_of(
            "mode is Mode.UP",
            "found is None",
            "found",
            "step is double",
            "'k' in notes",
            "isinstance(found, int)",
        )

    def statement_of_choices(self, depth, in_loop):
        return self.lines(
            "mode = Mode.DOWN if mode is Mode.UP else Mode.UP",
            "step = successor",
            "found = $",
            "found = None",
            "notes['k'] = $",
            "notes.pop('k', None)",
        )

    def value_of_aliases(self):
        return self.one_of("held.n", "other.n", "same[@ % 2]", "(box, other)[@ % 2].n")

    def test_of_aliases(self):
        return self.one_of("held is box", "same is pair", "@ in same", "pair == [1, @]")

    def statement_of_aliases(self, depth, in_loop):
        return self.lines(
            "held = other",
            "held = box if ? else other",
            "held.add($)",
            "held.n = $",
            "same[@ % 2] = $",
            "pair[0], pair[1] = same[1], $",
            "same.reverse()",
            "[box, other][@ % 2].n = $",
        )

    def value_of_views(self):
        return self.one_of(
            "line[@ % 3] % 7", "grid.sum() % 7", "column.argmax()", "grid.flat[@ % 6] % 7"
        )

    def test_of_views(self):
        return self.one_of("(line > @).any()", "np.array_equal(grid[0], line)", "column[1] > @")

    def statement_of_views(self, depth, in_loop):
        return self.lines(
            "line[@ % 3] = $",
            "column += @",
            "grid[@ % 2] = $",
            "grid[:, @ % 3] *= 2",
            "line.sort()",
            "line[::-1][:2] = column",
            "np.minimum(grid, @, out=grid)",
            "grid[grid > @] = $",
            "grid.ravel()[@ % 6] -= 1",
        )

    def value_of_exceptions(self):
        if not self.in_try:
            return self.atom()
        return self.one_of("6 // (@ % 3)", "TABLE[@]", "(2, 0, 5)[@]", "spend(box, @)")

    def statement_of_exceptions(self, depth, in_loop):
        if self.in_try and (not depth or self.rng.random() < 0.6):
            return self.lines("if ?:\n    raise Spent", "if ?:\n    raise KeyError(@)", "assert ?")
        if not depth:
            return self.lines("d = $")

        def suite():
            return self.suite(depth - 1, in_loop)

        self.in_try += 1
        lines = ["try:", *suite()]
        self.in_try -= 1
        if self.rng.random() < 0.5:
            lines += [f"except {self.pick('Spent', 'LookupError', 'ArithmeticError')}:", *suite()]
        lines += ["except Exception:", *suite(), *self.maybe_else(depth, in_loop)]
        return lines + (["finally:", *suite()] if self.rng.random() < 0.35 else [])

    def value_of_recursion(self):
        # A recursion that may raise to a handler outside it is refused, and `gcd` divides.
        return self.one_of(*["gcd(@, @)"] * (not self.in_try), "paths(@ % 5)")

    def value_of_accumulators(self):
        return self.one_of("np.sum(total + 1) % 7", "min(least, @) % 7")

    def test_of_accumulators(self):
        return self.one_of("least > @", "np.sum(total) > 2", "isinstance(least, float)")

    def statement_of_accumulators(self, depth, in_loop):
        return self.lines(
            "total = total + @ / 2",
            "total = total + np.arange(2) * @",
            "total = total % 5",
            "total = $",
            "least = min(least, $)",
        )

    def value_of_tables(self):
        return self.one_of("rows[-1][@ % 2] % 7", "kept[0] % 7", "sums[0].sum() % 7", "len(sums)")

    def statement_of_tables(self, depth, in_loop):
        return self.lines(
            "if len(rows) < 8:\n    rows.append(np.full(2, $))",
            "rows[-1][@ % 2] = $",
            "rows[0] += @",
            "kept[0] = $",
            "sums[0][1] += @",
        )

    def value_of_big(self):
        return self.one_of("big % 7", "big * big % 1000003 % 7", "(big << 20) & 7")

    def statement_of_big(self, depth, in_loop):
        return self.lines(
            "big = (big * 1103515245 + $) % 2147483647",
            "big = big * big % 999999937",
            "big = (big * 65599 + $) & 0x3FFFFFFF",
        )

    def value_of_errors(self):
        return self.one_of("@", "@", "9 // (int(@) - 6)", "math.sqrt(int(@) % 9 - 1)", "ROW[@]")

    def value_of_growth(self):
        return self.one_of("len(items) % 7", "items[-1]", "max(items)", "items.count(@) % 7")

    def test_of_growth(self):
        return self.one_of("len(items) > 2", "@ in items")

    def statement_of_growth(self, depth, in_loop):
        return self.lines(
            "if len(items) < 8:\n    items.append($)",
            "if len(items) > 1:\n    c = items.pop()",
            "items[0] = $",
        )
