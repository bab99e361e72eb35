"""The sizes that one trace serves, as guards on those of a call."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from converter.sizes import polynomials
from converter.sizes.polynomials import Atom, Polynomial, as_int, constant, difference, scaled

#: The most that a size which stands for others can be. The product of two cannot overflow.
MOST = 2**31 - 1


class Region:
    def __init__(self) -> None:
        #: The sizes that stand for others. Those that are equal in this call are one.
        self.variables: list[Atom] = []
        #: The one among them that is the capacity of growing containers.
        self.room: Atom | None = None
        #: It grows whenever an atom is replaced.
        self.version = 0
        #: From now on, sizes that may be equal count as different, which needs no guard.
        self.is_closed = False
        #: Makes one of the framework's traced ints of a `Dim`.
        self.stage: Callable[[Any], Any]
        #: For the kernel: the unknown that stands for each product of atoms.
        self.unknowns: dict[polynomials.Monomial, Any] = {}
        #: Each is a polynomial and how it compares with 0. A divisor's comes before its use.
        self._guards: dict[tuple[Polynomial, str], None] = {}
        self._not_negative: list[Polynomial] = []
        self._quotients: dict[polynomials.Division, Atom] = {}

    def variable(self, example: int, least: int) -> Atom:
        same = next((x for x in self.variables if x.example == example), None)
        if same is None:
            self.variables.append(same := Atom(example, least, MOST))
        same.low = max(same.low, least)
        return same

    def add_room(self, example: int) -> Atom:
        self.variables.append(room := Atom(example, example, MOST))
        self.room = room
        return room

    def current(self, polynomial: Polynomial) -> Polynomial:
        """With no atom that has been replaced."""

        def value_of(atom: Atom) -> Polynomial:
            if atom.replacement is not None:
                return self.current(atom.replacement)
            if (
                atom.parts
                and not atom.is_kept
                and (parts := tuple(map(self.current, atom.parts))) != atom.parts
            ):
                return self.quotient(*parts)
            return polynomials.of_atom(atom)

        return polynomials.substituted(polynomial, value_of) if self.version else polynomial

    def implies(self, form: Polynomial) -> bool:
        """Whether the guards so far show that it is not negative."""
        if polynomials.example_of(form) < 0:
            return False
        candidates = (difference(form, known) for known in self._not_negative)
        return polynomials.lowest(form) >= 0 or any(polynomials.lowest(x) >= 0 for x in candidates)

    def is_not_negative(self, form: Polynomial) -> bool:
        answer = polynomials.example_of(form) >= 0
        fact = form if answer else difference(constant(-1), form)
        if not self.implies(fact):
            self._guards[fact, ">="] = None
            self._learn(fact)
        return answer

    def _learn(self, fact: Polynomial) -> None:
        atoms, factor = fact[-1]
        offset = as_int(fact[:-1])
        if offset is None or len(atoms) > 1:
            return self._not_negative.append(fact)
        (atom,) = atoms
        if factor > 0:
            atom.low = -(offset // factor)
        else:
            atom.high = offset // -factor
        if atom.low == atom.high:
            self._replace(atom, constant(atom.low))

    def is_zero(self, form: Polynomial) -> bool:
        example = polynomials.example_of(form)
        if not form or self.is_closed:
            return not form
        if not example:
            self.settle(form)
            return True
        size = form if example > 0 else scaled(form, -1)
        if self.implies(size):
            self.is_not_negative(difference(size, constant(1)))
        else:
            self._guards[form, "!="] = None
        return False

    def settle(self, form: Polynomial) -> None:
        """Guard on its value in this call. Atoms are replaced, so equal sizes are spelt alike."""
        if not (zero := difference(form, constant(polynomials.example_of(form)))):
            return
        self._guards[zero, "=="] = None
        zero = tuple((x, factor // math.gcd(*(f for _, f in zero))) for x, factor in zero)
        atoms = [atom for monomial, _ in zero for atom in monomial]
        for monomial, factor in reversed(zero):
            rest = difference(zero, ((monomial, factor),))
            if len(monomial) == 1 and abs(factor) == 1 and atoms.count(monomial[0]) == 1:
                for atom in atoms:  # As in `n == 2 * (n // 2)`, where `n` goes.
                    atom.is_kept |= monomial[0] in polynomials.atoms_in(
                        polynomials.of_atom(atom)
                    ) - {atom}
                return self._replace(monomial[0], scaled(rest, -factor))
        self._fix(atoms)

    def _fix(self, atoms: Sequence[Atom]) -> None:
        for atom in atoms:
            if atom.replacement is None:
                value = constant(atom.example)
                self._guards[difference(polynomials.of_atom(atom), value), "=="] = None
                self._replace(atom, value)

    def _replace(self, atom: Atom, value: Polynomial) -> None:
        atom.replacement, self.version = value, self.version + 1
        facts = [*self._not_negative, difference(value, constant(atom.low))]
        self._not_negative = []
        for fact in facts:
            if polynomials.lowest(fact := self.current(fact)) < 0:
                self._learn(fact)

    def fixed(self, form: Polynomial) -> int:
        """Its value in this call. The trace then serves only the sizes that it has been made of."""
        self._fix([atom for monomial, _ in form for atom in monomial])
        return polynomials.example_of(form)

    def quotient(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial:
        """Rounded down. The divisor is positive."""
        whole, rest = polynomials.long_division(dividend, divisor)
        more = polynomials.example_of(rest) // polynomials.example_of(divisor)
        left = difference(rest, scaled(divisor, more))
        ends = left, difference(divisor, polynomials.summed(left + constant(1)))
        # As with an offset in a row, a remainder of lower degree is small beside most divisors.
        is_small = not rest or len(rest[-1][0]) < max(len(divisor[-1][0]), 1)
        if all(map(self.is_not_negative if is_small else self.implies, ends)):
            return polynomials.summed(whole + constant(more))
        if as_int(divisor) is None:
            whole, rest = (), dividend
        if not self.is_not_negative(rest):
            upwards = difference(divisor, polynomials.summed(rest + constant(1)))
            return difference(whole, self.quotient(upwards, divisor))
        return polynomials.summed(whole + self._atom_for(rest, divisor))

    def _atom_for(self, dividend: Polynomial, divisor: Polynomial) -> Polynomial:
        if (atom := self._quotients.get((dividend, divisor))) is None:
            example = polynomials.example_of(dividend) // polynomials.example_of(divisor)
            low = max(polynomials.lowest(dividend), 0) // polynomials.highest(divisor)
            high = polynomials.highest(dividend) // max(polynomials.lowest(divisor), 1)
            atom = self._quotients[dividend, divisor] = Atom(
                example, low, high, (dividend, divisor)
            )
            left = difference(dividend, polynomials.product(polynomials.of_atom(atom), divisor))
            self._not_negative += left, difference(divisor, polynomials.summed(left + constant(1)))
        return (
            polynomials.of_atom(atom)
            if atom.replacement is None
            else self.current(atom.replacement)
        )

    def name_of(self, atom: Atom) -> str:
        return f"size{self.variables.index(atom)}"

    def tests(self, name_of: Callable[[Atom], str]) -> list[str]:
        """The guards, as Python expressions."""
        return [f"{polynomials.source_of(form, name_of)} {how} 0" for form, how in self._guards]
