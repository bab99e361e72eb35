"""Vectors whose operators append lines of LLVM IR, so that an algorithm reads as mathematics."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import NamedTuple

from converter.kernels.llvm.text import Code, Module


@dataclass(frozen=True)
class Format:
    """An IEEE 754 binary format."""

    name: str
    bits: int
    fraction_bits: int
    bias: int
    struct_code: str
    libm_suffix: str

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def smallest_pair(self) -> float:
        """Below this, underflow spoils the low part of a sum of two floats."""
        return self.smallest_normal * 2.0**10

    @property
    def integer_shift(self) -> float:
        """Adding this rounds to an integer, and leaves that integer in the lowest bits."""
        return 1.5 * 2.0**self.fraction_bits

    def rounded(self, number: float) -> float:
        return float(struct.unpack(self.struct_code, struct.pack(self.struct_code, number))[0])

    def encoded(self, number: float) -> int:
        return int.from_bytes(struct.pack(self.struct_code, number), "big")


FORMATS = {
    32: Format("float", 32, 23, 127, ">f", "f"),
    64: Format("double", 64, 52, 1023, ">d", ""),
}


class Block:
    """Straight-line code on vectors of one shape."""

    def __init__(self, format: Format, lanes: int) -> None:
        self.format = format
        self.lanes = lanes
        self.float_type = f"<{lanes} x {format.name}>"
        self.integer_type = f"<{lanes} x i{format.bits}>"
        self.mask_type = f"<{lanes} x i1>"
        self.types = {Floats: self.float_type, Bits: self.integer_type, Mask: self.mask_type}
        self.suffix = f"v{lanes}f{format.bits}"
        self.code = Code(Module())
        self.registers: dict[str, str] = {}

    def emit(self, instruction: str) -> str:
        """The register with the instruction's result. A repeated instruction is emitted once."""
        if instruction not in self.registers:
            self.registers[instruction] = self.code.let("", instruction).name
        return self.registers[instruction]

    def floats(self, value: Operand) -> Floats:
        if isinstance(value, Floats):
            return value
        # LLVM spells a constant of either width with the bits of a double.
        bits = FORMATS[64].encoded(self.format.rounded(value))
        return Floats(self, f"splat ({self.format.name} 0x{bits:016X})")

    def intrinsic(self, name: str, *operands: Operand) -> Floats:
        callee = f"{self.float_type} @llvm.{name}.{self.suffix}"
        self.code.module.add(f"declare {callee}({', '.join([self.float_type] * len(operands))})")
        arguments = ", ".join(str(self.floats(operand)) for operand in operands)
        return Floats(self, self.emit(f"call {callee}({arguments})"))


@dataclass(frozen=True, eq=False)
class Vector:
    block: Block
    name: str

    def __str__(self) -> str:
        return f"{self.block.types[type(self)]} {self.name}"


class Floats(Vector):
    """A vector of floats. As in Python, every comparison with NaN is false."""

    @property
    def format(self) -> Format:
        return self.block.format

    def _apply(self, opcode: str, other: Operand) -> str:
        return self.block.emit(f"{opcode} {self}, {self.block.floats(other).name}")

    def __add__(self, other: Operand) -> Floats:
        return Floats(self.block, self._apply("fadd", other))

    def __sub__(self, other: Operand) -> Floats:
        return Floats(self.block, self._apply("fsub", other))

    def __mul__(self, other: Operand) -> Floats:
        return Floats(self.block, self._apply("fmul", other))

    def __truediv__(self, other: Operand) -> Floats:
        return Floats(self.block, self._apply("fdiv", other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Floats:
        return self.block.floats(other) - self

    def __rtruediv__(self, other: float) -> Floats:
        return self.block.floats(other) / self

    def __neg__(self) -> Floats:
        return Floats(self.block, self.block.emit(f"fneg {self}"))

    def __abs__(self) -> Floats:
        return self.block.intrinsic("fabs", self)

    def __lt__(self, other: Operand) -> Mask:
        return Mask(self.block, self._apply("fcmp olt", other))

    def __le__(self, other: Operand) -> Mask:
        return Mask(self.block, self._apply("fcmp ole", other))

    def __gt__(self, other: Operand) -> Mask:
        return Mask(self.block, self._apply("fcmp ogt", other))

    def __ge__(self, other: Operand) -> Mask:
        return Mask(self.block, self._apply("fcmp oge", other))

    def equals(self, other: Operand) -> Mask:
        return Mask(self.block, self._apply("fcmp oeq", other))

    def as_bits(self) -> Bits:
        return Bits(self.block, self.block.emit(f"bitcast {self} to {self.block.integer_type}"))

    def sign_bit(self) -> Bits:
        return self.as_bits() & self.format.encoded(-0.0)

    def flipped_by(self, sign_bit: Bits) -> Floats:
        return (self.as_bits() ^ sign_bit).as_floats()


Operand = Floats | float


class Bits(Vector):
    """A vector of unsigned integers as wide as the floats, which wrap round."""

    def _apply(self, opcode: str, other: Bits | int) -> Bits:
        name = (
            other.name if isinstance(other, Bits) else f"splat (i{self.block.format.bits} {other})"
        )
        return Bits(self.block, self.block.emit(f"{opcode} {self}, {name}"))

    def __add__(self, other: Bits | int) -> Bits:
        return self._apply("add", other)

    def __and__(self, other: Bits | int) -> Bits:
        return self._apply("and", other)

    def __or__(self, other: Bits | int) -> Bits:
        return self._apply("or", other)

    def __xor__(self, other: Bits | int) -> Bits:
        return self._apply("xor", other)

    def __lshift__(self, places: int) -> Bits:
        return self._apply("shl", places)

    def __rshift__(self, places: int) -> Bits:
        return self._apply("lshr", places)

    def has_top_bit(self) -> Mask:
        return Mask(self.block, self.block.emit(f"icmp slt {self}, zeroinitializer"))

    def as_floats(self) -> Floats:
        return Floats(self.block, self.block.emit(f"bitcast {self} to {self.block.float_type}"))


class Mask(Vector):
    """A vector of truth values."""

    def __and__(self, other: Mask) -> Mask:
        return Mask(self.block, self.block.emit(f"and {self}, {other.name}"))

    def __or__(self, other: Mask) -> Mask:
        return Mask(self.block, self.block.emit(f"or {self}, {other.name}"))

    def __xor__(self, other: Mask) -> Mask:
        return Mask(self.block, self.block.emit(f"xor {self}, {other.name}"))

    def __invert__(self) -> Mask:
        return self ^ Mask(self.block, "splat (i1 true)")


class Result(NamedTuple):
    """What an algorithm computed, and the lanes in which libm must be asked instead."""

    value: Floats
    rare: Mask | None = None


def where(condition: Mask, if_true: Operand, if_false: Operand) -> Floats:
    block = condition.block
    instruction = f"select {condition}, {block.floats(if_true)}, {block.floats(if_false)}"
    return Floats(block, block.emit(instruction))


def at_most(x: Floats, limit: Operand) -> Floats:
    """The lesser of the two, or NaN where x is NaN."""
    return where(x > limit, limit, x)


def at_least(x: Floats, limit: Operand) -> Floats:
    """The greater of the two, or NaN where x is NaN."""
    return where(x < limit, limit, x)


def fma(a: Floats, b: Operand, c: Operand) -> Floats:
    """a * b + c, rounded once."""
    return a.block.intrinsic("fma", a, b, c)


def sqrt(x: Floats) -> Floats:
    return x.block.intrinsic("sqrt", x)


def is_integer(x: Floats) -> Mask:
    return x.block.intrinsic("trunc", x).equals(x)
