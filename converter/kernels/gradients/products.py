"""The adjoint of a product of matrices. In it, a weight of zero counts as not reached."""

from __future__ import annotations

from typing import NamedTuple

from converter.kernels.gradients import adjoints
from converter.kernels.ir.builder import Builder
from converter.kernels.ir.graph import Operation, Value
from converter.kernels.lowering import loops
from converter.kernels.lowering.arrays import Index, Stored


class Matrix(NamedTuple):
    """The one at `number` in a stack. If it `is_turned`, the stack holds its transpose."""

    buffer: Value
    number: Value
    rows: int
    columns: int
    is_turned: bool = False

    def transposed(self) -> Matrix:
        return self._replace(rows=self.columns, columns=self.rows, is_turned=not self.is_turned)

    def place(self, build: Builder, at: Index) -> tuple[Stored, Index]:
        order = -1 if self.is_turned else 1
        count = self.buffer.size // (self.rows * self.columns)
        shape = count, *(self.rows, self.columns)[::order]
        return Stored(build, self.buffer, shape), [self.number, *at[::order]]

    def item(self, build: Builder, *at: Value) -> Value:
        array, index = self.place(build, at)
        return array.item(index)

    def items(self, build: Builder) -> Stored:
        """As a row of this array."""
        size = self.rows * self.columns
        return Stored(build, self.buffer, (self.buffer.size // size, size))


def matrices_of(product: Operation, number: Value) -> list[Matrix]:
    """Its result, and its two factors."""
    rows, columns, depth = product.sizes
    sides = (rows, columns), (rows, depth), (depth, columns)
    parts = zip(product.inputs, sides, (False, *product.params["are_transposed"]), strict=False)
    return [Matrix(buffer, number, *shape, is_turned) for buffer, shape, is_turned in parts]


def add_product(build: Builder, target: Matrix, left: Matrix, right: Matrix, factor: int) -> None:
    """The operand at `factor` has the program's own values, and the other has weights."""
    if target.is_turned:
        turned = (matrix.transposed() for matrix in (target, right, left))
        return add_product(build, next(turned), next(turned), next(turned), 1 - factor)

    def by_blas() -> list[Value]:
        flags, sizes = (left.is_turned, right.is_turned), (left.rows, right.columns, left.columns)
        params = {"sizes": sizes, "are_transposed": flags, "adds": True}
        build.effect("gemm", [target.buffer, left.buffer, right.buffer, target.number], params)
        return []

    def add_term(at: Index) -> None:
        pair = left.item(build, at[0], at[1]), right.item(build, at[1], at[2])
        term = adjoints.scaled(
            build, "mul", adjoints.of_weight(build, pair[1 - factor]), pair[factor]
        )
        array, index = target.place(build, [at[0], at[2]])
        build.add_to(target.buffer, adjoints.number(build, term), *array.place(index))

    def by_items() -> list[Value]:
        loops.each(build, (left.rows, left.columns, right.columns), add_term)
        return []

    build.place(build.branch(_is_finite(build, (left, right)[factor]), [by_blas, by_items]))


def _is_finite(build: Builder, matrix: Matrix) -> Value:
    items = matrix.items(build)

    def step(at: Index, state: list[Value]) -> list[Value]:
        item = items.item([matrix.number, *at])
        return [build.apply("add", state[0], build.apply("sub", item, item))]

    (total,) = loops.fold(build, items.shape[1:], [build.constant(0, items.dtype)], step)
    return build.apply("eq", total, total)


def forget(build: Builder, matrix: Matrix, only_zeros: bool) -> None:
    """Mark items of a shadow as not reached."""
    items = matrix.items(build)

    def mark(at: Index) -> None:
        index, left = [matrix.number, *at], adjoints.nothing(build, items.dtype)
        left = adjoints.of_weight(build, items.item(index)) if only_zeros else left
        items.set(index, adjoints.as_item(build, left))

    loops.each(build, items.shape[1:], mark)
