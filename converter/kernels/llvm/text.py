"""The text of an LLVM module: its functions, their blocks, and structured control flow."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from converter.kernels.ir.graph import DType


class Term(NamedTuple):
    """An operand, which prints with its type."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


TRUE, FALSE = Term("i1", "true"), Term("i1", "false")
#: Marks the first side of a branch as the one that is almost never taken.
_UNLIKELY = '!{!"branch_weights", i32 1, i32 4000}'


def word(number: int) -> Term:
    return Term("i64", str(number))


def type_of(dtype: DType, lanes: int = 1) -> str:
    if dtype.kind == "f":
        return vector_of("float" if dtype.itemsize == 4 else "double", lanes)
    return vector_of("i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}", lanes)


def vector_of(item: str, lanes: int) -> str:
    return item if lanes == 1 else f"<{lanes} x {item}>"


def split_type(kind: str) -> tuple[str, int]:
    """The type of the items, and their number."""
    if not kind.startswith("<"):
        return kind, 1
    lanes, _, item = kind[1:-1].split()
    return item, int(lanes)


def suffix(kind: str) -> str:
    """How the name of an intrinsic spells a type."""
    item, lanes = split_type(kind)
    return f"v{lanes}" * (lanes > 1) + {"float": "f32", "double": "f64", "ptr": "p0"}.get(
        item, item
    )


def literal(number: Any, kind: str) -> Term:
    item, lanes = split_type(kind)
    if item in ("float", "double"):
        name = "0x" + struct.pack(">d", float(number)).hex()
    else:
        half = 1 << int(item[1:]) - 1
        name = str((int(number) + half) % (2 * half) - half)
    return Term(kind, name if lanes == 1 else f"splat ({item} {name})")


class Module:
    def __init__(self) -> None:
        self.pieces: dict[str, None] = {}
        self._numbers = itertools.count()

    def add(self, *pieces: str) -> None:
        self.pieces.update(dict.fromkeys(pieces))

    def fresh(self, stem: str) -> str:
        return f"{stem}.{next(self._numbers)}"

    def __str__(self) -> str:
        return "\n".join(self.pieces) + "\n"


class Code:
    """The body of one function."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._slots: list[str] = []
        self._lines = ["start:"]
        self._numbers = itertools.count()
        self._label = "start"

    def define(self, header: str) -> None:
        attributes = 'nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512"'
        entry = [f"define {header} {attributes} {{", *self._slots, "  br label %start"]
        self.module.add("\n".join([*entry, *self._lines, "}"]))

    def do(self, statement: str) -> None:
        self._lines.append(f"  {statement}")

    def let(self, kind: str, expression: str) -> Term:
        term = Term(kind, f"%v{next(self._numbers)}")
        self._lines.append(f"  {term.name} = {expression}")
        return term

    def stack(self, kind: str, alignment: int = 64) -> Term:
        slot = Term("ptr", f"%s{next(self._numbers)}")
        self._slots.append(f"  {slot.name} = alloca {kind}, align {alignment}")
        return slot

    # Instructions

    def binary(self, name: str, first: Term, second: Term | float) -> Term:
        other = second if isinstance(second, Term) else literal(second, first.type)
        is_test = name.startswith(("icmp", "fcmp"))
        kind = vector_of("i1", split_type(first.type)[1]) if is_test else first.type
        return self.let(kind, f"{name} {first}, {other.name}")

    def cast(self, name: str, value: Term, kind: str) -> Term:
        return value if value.type == kind else self.let(kind, f"{name} {value} to {kind}")

    def select(self, test: Term, then: Term, otherwise: Term) -> Term:
        return self.let(then.type, f"select {test}, {then}, {otherwise}")

    def negated(self, test: Term) -> Term:
        return self.binary("xor", test, 1)

    def offset(self, pointer: Term, kind: str, count: Term) -> Term:
        result = vector_of("ptr", split_type(count.type)[1])
        return self.let(result, f"getelementptr {kind}, {pointer}, {count}")

    def load(self, kind: str, pointer: Term) -> Term:
        return self.let(kind, f"load {kind}, {pointer}, align 1")

    def store(self, value: Term, pointer: Term) -> None:
        self.do(f"store {value}, {pointer}, align 1")

    def row_of(self, items: Sequence[Term]) -> Term:
        """The address of a word on the stack for each."""
        slot = self.stack(f"[{max(len(items), 1)} x i64]")
        for position, item in enumerate(items):
            self.store(item, self.offset(slot, "i64", word(position)))
        return slot

    def call(self, kind: str, function: str, *arguments: Term, attributes: str = "") -> Term:
        """Of a function that the module defines."""
        text = f"call {kind} @{function}({', '.join(map(str, arguments))}) {attributes}"
        if kind != "void":
            return self.let(kind, text)
        self.do(text)
        return Term(kind, "")

    def external(self, kind: str, function: str, *arguments: Term, attributes: str = "") -> Term:
        self.module.add(f"declare {kind} @{function}({', '.join(x.type for x in arguments)})")
        return self.call(kind, function, *arguments, attributes=attributes)

    def intrinsic(self, name: str, first: Term, *others: Term) -> Term:
        return self.external(first.type, f"llvm.{name}.{suffix(first.type)}", first, *others)

    # Vectors

    def splat(self, value: Term, lanes: int) -> Term:
        kind = vector_of(value.type, lanes)
        if not value.name.startswith("%"):
            return Term(kind, f"splat ({value})")
        first = self.let(kind, f"insertelement {kind} poison, {value}, i64 0")
        return self.shuffled(first, [0] * lanes)

    def shuffled(self, vector: Term, places: Sequence[int], more: Term | None = None) -> Term:
        kind = vector_of(split_type(vector.type)[0], len(places))
        mask = f"<{len(places)} x i32> <{', '.join(f'i32 {place}' for place in places)}>"
        more = more or Term(vector.type, "poison")
        return self.let(kind, f"shufflevector {vector}, {more}, {mask}")

    def lane(self, vector: Term, place: Term) -> Term:
        return self.let(split_type(vector.type)[0], f"extractelement {vector}, {place}")

    def halves(self, vector: Term) -> tuple[Term, Term]:
        half = split_type(vector.type)[1] // 2
        if half == 1:
            return self.lane(vector, word(0)), self.lane(vector, word(1))
        return self.shuffled(vector, range(half)), self.shuffled(vector, range(half, 2 * half))

    def assembled(self, kind: str, items: Iterable[Term]) -> Term:
        vector = Term(kind, "poison")
        for lane, item in enumerate(items):
            vector = self.let(kind, f"insertelement {vector}, {item}, {word(lane)}")
        return vector

    def any(self, flags: Term) -> Term:
        return self.external("i1", f"llvm.vector.reduce.or.{suffix(flags.type)}", flags)

    # Control flow

    def new_label(self) -> str:
        return f"b{next(self._numbers)}"

    def begin(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._label = label

    def jump(self, label: str) -> str:
        """Gives the label of the block that it ends."""
        self.do(f"br label %{label}")
        return self._label

    def jump_if(self, test: Term, label: str, is_rare: bool = False) -> str:
        source, following = self._label, self.new_label()
        self.do(f"br {test}, label %{label}, label %{following}" + f", !prof {_UNLIKELY}" * is_rare)
        self.begin(following)
        return source

    def join(self, label: str, edges: Sequence[tuple[str, Sequence[Term]]]) -> list[Term]:
        self.begin(label)
        sources = [source for source, _ in edges]
        columns = zip(*(values for _, values in edges), strict=True)
        return [self.let(column[0].type, _phi(column, sources)) for column in columns]

    def choose(
        self,
        test: Term,
        then: Callable[[], Sequence[Term]],
        otherwise: Callable[[], Sequence[Term]] = list,
        is_rare: bool = False,
    ) -> list[Term]:
        first, end = self.new_label(), self.new_label()
        self.jump_if(test, first, is_rare)
        values = otherwise()
        edges = [(self.jump(end), values)]
        self.begin(first)
        values = then()
        return self.join(end, [*edges, (self.jump(end), values)])

    def when(self, test: Term, action: Callable[[], object], is_rare: bool = False) -> None:
        def then() -> list[Term]:
            action()
            return []

        self.choose(test, then, is_rare=is_rare)

    def repeat(self, starts: Term, initial: Sequence[Term], body: Iteration) -> list[Term]:
        """`body` may call its second argument with a test, to leave with the state that it got."""
        head, end = self.new_label(), self.new_label()
        edges = [(self.jump_if(self.negated(starts), end), initial)]
        entry = self.jump(head)
        self.begin(head)
        first_line = len(self._lines)
        state = [self.let(value.type, "") for value in initial]
        goes_on, *following = body(
            state, lambda x: edges.append((self.jump_if(x, end, True), state))
        )
        latch = self.jump_if(goes_on, head)
        for line, pair in enumerate(zip(initial, following, strict=True), first_line):
            self._lines[line] += _phi(pair, [entry, latch])
        return self.join(end, [*edges, (self.jump(end), following)])

    def each(self, stop: Term, action: Callable[[Term], object], first: int = 0) -> None:
        def body(state: list[Term], _: object) -> list[Term]:
            action(state[0])
            following = self.binary("add", state[0], 1)
            return [self.binary("icmp slt", following, stop), following]

        self.repeat(self.binary("icmp sgt", stop, first), [word(first)], body)


#: Takes the state, and a way to leave. Gives whether to go on, and the next state.
Iteration = Callable[[list[Term], Callable[[Term], None]], Sequence[Term]]


def _phi(values: Sequence[Term], sources: Sequence[str]) -> str:
    pairs = (f"[{value.name}, %{source}]" for value, source in zip(values, sources, strict=True))
    return f"phi {values[0].type} {', '.join(pairs)}"
