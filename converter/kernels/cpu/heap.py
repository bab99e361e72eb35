"""The memory of temporary arrays. Large blocks are kept for the next call.

`malloc` would give them back to the system, and fresh pages cost more than most loops over them.
"""

from __future__ import annotations

import functools

from converter.kernels.cpu import libraries, machine
from converter.kernels.llvm.functions import GIVE_BACK, TAKE
from converter.kernels.llvm.text import FALSE, Code, Module, Term, word

#: Powers of two: the smallest block that is kept, and the size to which a larger one is cut down.
_SMALLEST, _LARGEST = 16, 26
#: The blocks of each size, and the bytes of all.
_SLOTS, _MOST_KEPT = 64, 256 << 20
_ALIGNMENT = 64
#: A large array starts at one of so many places, or equal ones would share the cache's sets.
_STAGGER = 4096
_NULL, _SIZE = Term("ptr", "null"), Term("i64", "%size")
_KEPT, _COUNT = Term("ptr", "@kept"), Term("ptr", "@count")


class _Heap(Code):
    def power(self) -> Term:
        """The block has this power of two, unless it is larger than the largest."""
        zeros = self.intrinsic("ctlz", self.binary("add", _SIZE, _STAGGER + _ALIGNMENT - 1), FALSE)
        return self.intrinsic("smin", self.binary("sub", word(64), zeros), word(_LARGEST))

    def is_small(self) -> Term:
        return self.binary("icmp ult", _SIZE, 1 << _SMALLEST - 1)

    def is_huge(self) -> Term:
        return self.binary("icmp ugt", _SIZE, (1 << _LARGEST) - _STAGGER - _ALIGNMENT)

    def slot(self, power: Term, number: Term) -> Term:
        row = self.binary("mul", self.binary("sub", power, _SMALLEST), _SLOTS)
        return self.offset(Term("ptr", "@slots"), "ptr", self.binary("add", row, number))

    def is_null(self, pointer: Term) -> Term:
        return self.binary("icmp eq", pointer, _NULL)

    def count(self, how: str, total: Term, amount: Term) -> Term:
        return self.let("i64", f"atomicrmw {how} {total}, {amount} monotonic")

    def peek(self, slot: Term) -> Term:
        return self.let("ptr", f"load atomic ptr, {slot} monotonic, align 8")

    def swap(self, slot: Term, block: Term) -> Term:
        return self.let("ptr", f"atomicrmw xchg {slot}, {block} acq_rel")

    def exchange(self, power: Term, block: Term, is_giving: bool) -> Term:
        """Put a block in an empty slot, or empty a full one. Gives what is then in hand."""

        def is_unfinished(held: Term) -> Term:
            return self.binary("icmp ne" if is_giving else "icmp eq", held, _NULL)

        def body(state: list[Term], _: object) -> list[Term]:
            slot, following = self.slot(power, state[0]), self.binary("add", state[0], 1)
            (held,) = self.choose(
                is_unfinished(self.peek(slot)),
                lambda: state[1:],
                lambda: [self.swap(slot, state[1])],
            )
            has_more = self.binary("icmp slt", following, _SLOTS)
            return [self.binary("and", has_more, is_unfinished(held)), following, held]

        return self.repeat(is_unfinished(block), [word(0), block], body)[1]

    def free_all(self) -> None:
        def free(power: Term, number: Term) -> None:
            block = self.swap(self.slot(power, number), _NULL)
            size = self.select(self.is_null(block), word(0), self.binary("shl", word(1), power))
            self.count("sub", _KEPT, size)
            self.external("void", "free", block)

        def free_row(power: Term) -> None:
            self.each(word(_SLOTS), functools.partial(free, power))

        self.each(word(_LARGEST + 1), free_row, _SMALLEST)


def _define_take(module: Module) -> None:
    code = _Heap(module)

    def small() -> list[Term]:
        return [code.external("ptr", "malloc", code.binary("add", _SIZE, _ALIGNMENT)), word(0)]

    def large() -> list[Term]:
        power = code.power()
        old, size = code.exchange(power, _NULL, False), code.binary("shl", word(1), power)
        code.count("sub", _KEPT, code.select(code.is_null(old), word(0), size))
        size = code.select(code.is_huge(), code.binary("add", _SIZE, _STAGGER + _ALIGNMENT), size)

        def enlarged() -> list[Term]:
            block = code.external("ptr", "realloc", old, size)

            def try_again() -> list[Term]:
                code.external("void", "free", old)
                code.call("void", "free_all")
                return [code.external("ptr", "malloc", size)]

            return code.choose(code.is_null(block), try_again, lambda: [block])

        is_short = code.binary("or", code.is_null(old), code.is_huge())
        turn = code.count("add", _COUNT, word(5 * _ALIGNMENT))
        return [
            *code.choose(is_short, enlarged, lambda: [old]),
            code.binary("urem", turn, _STAGGER),
        ]

    def aligned() -> list[Term]:
        address = code.cast("ptrtoint", block, "i64")
        gap = code.binary("sub", word(_ALIGNMENT), code.binary("urem", address, _ALIGNMENT))
        start = code.offset(block, "i8", code.binary("add", gap, stagger))
        code.store(block, code.offset(start, "ptr", word(-1)))
        return [start]

    block, stagger = code.choose(code.is_small(), small, large)
    code.do(f"ret {code.choose(code.is_null(block), lambda: [_NULL], aligned)[0]}")
    code.define(f"ptr @take({_SIZE})")


def _define_give_back(module: Module) -> None:
    code, start = _Heap(module), Term("ptr", "%array")
    block = code.load("ptr", code.offset(start, "ptr", word(-1)))

    def cut_down() -> list[Term]:
        shorter = code.external("ptr", "realloc", block, word(1 << _LARGEST))
        return [code.select(code.is_null(shorter), block, shorter)]

    def keep() -> list[Term]:
        power = code.power()
        size = code.binary("shl", word(1), power)
        total = code.binary("add", code.count("add", _KEPT, size), size)
        code.when(code.binary("icmp sgt", total, _MOST_KEPT), lambda: code.call("void", "free_all"))
        left = code.exchange(power, code.choose(code.is_huge(), cut_down, lambda: [block])[0], True)
        code.count("sub", _KEPT, code.select(code.is_null(left), word(0), size))
        return [left]

    code.external("void", "free", *code.choose(code.is_small(), lambda: [block], keep))
    code.do("ret void")
    code.define(f"void @give_back({start}, {_SIZE})")


@functools.cache
def load() -> None:
    """Call it before a kernel that takes memory is loaded."""
    module, count = Module(), (_LARGEST + 1 - _SMALLEST) * _SLOTS
    module.add(f"@slots = global [{count} x ptr] zeroinitializer")
    module.add("@kept = global i64 0", "@count = global i64 0")
    (code := _Heap(module)).free_all()
    code.do("ret void")
    code.define("void @free_all()")
    _define_take(module)
    _define_give_back(module)
    libraries.keep_for_ever(library := machine.Library(str(module), level=0))
    machine.define_symbol(TAKE, library.function("take"))
    machine.define_symbol(GIVE_BACK, library.function("give_back"))
