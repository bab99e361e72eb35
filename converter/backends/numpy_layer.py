"""What staged NumPy code asks of a framework."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from converter.backends.foreign import Foreign
from converter.errors import Location

if TYPE_CHECKING:
    from numpy import dtype as DType
    from numpy.typing import NDArray

#: One of the framework's arrays.
Tensor = Any
#: These multiply matrices, which an accelerator does with fewer digits unless it is told not to.
_PRODUCTS = frozenset("""
    convolve corrcoef correlate cov dot einsum inner matmul matvec polyfit tensordot vdot vecdot
    vecmat
""".split())  # fmt: skip


def is_product(name: str) -> bool:
    return name in _PRODUCTS or "linalg." in name


class NumpyLayer:
    """A framework's functions under NumPy's names, and the primitives that views are made of.

    Promotion, bounds checks, views and mutation are the runtime's work: operands arrive with the
    dtype to compute in, positions are in range, and no method may write to an array in place.
    """

    #: NumPy hands these functions to the method of the framework's array, so they need no staging.
    delegated: frozenset[str] = frozenset()

    #: Whether it has `traced_apart`, and integers of 64 bits with no sign. Draws need both.
    has_subroutines = False
    #: Set if the program can call routines on the host.
    foreign: Foreign | None = None

    def has_kernels(self) -> bool:
        """Whether a loop over items becomes machine code, and so rivals a call of LAPACK."""
        return False

    def function(self, name: str) -> Callable[..., Any] | None:
        """The counterpart of a function such as `sum`, `linalg.solve` or `scipy.special.erf`."""
        raise NotImplementedError

    def traced_apart(self, function: Callable[..., Any], types: Sequence[tuple[Any, Any]]) -> Any:
        """A program that serves any trace. `types` has the shape and the dtype of each input."""
        raise NotImplementedError

    def run_apart(
        self, program: Any, inputs: Sequence[Tensor], reason: str, where: Location | None
    ) -> Sequence[Tensor]:
        """Stage such a program. A gradient through it is refused for this reason."""
        raise NotImplementedError

    def hand_over(self, take: Callable[[NDArray[Any]], None], array: Tensor) -> None:
        """Have the program call `take` with its contents, in order with what it prints."""
        raise NotImplementedError

    # Values

    def known(self, array: Tensor) -> NDArray[Any] | None:
        """Its contents, if the program has computed them by now."""
        return None

    def is_opaque(self, value: Any) -> bool:
        """Whether NumPy itself cannot take this value of the framework's, or would lose track."""
        raise NotImplementedError

    def stored(self, dtype: DType[Any]) -> DType[Any]:
        """The dtype that the framework uses in place of this one."""
        return dtype

    def dtype_of(self, array: Tensor) -> DType[Any]:
        raise NotImplementedError

    def shape_of(self, array: Tensor) -> tuple[Any, ...]:
        """An int for each size that is known, and a traced value for each other."""
        return tuple(array.shape)

    def constant(self, array: NDArray[Any]) -> Tensor:
        """A NumPy array that nothing will write to, of a dtype that is `stored` as it is."""
        raise NotImplementedError

    def imported(self, value: Any) -> Tensor:
        """One of the user's arrays or staged numbers as a plain array that will not change."""
        raise NotImplementedError

    def exported(self, array: Tensor) -> Tensor:
        """An array for the user's code to keep, and to write to if the framework allows that."""
        return array

    def beside(self, array: Tensor, other: Any) -> Tensor:
        """An exported array, as the framework takes a NumPy one in an operator with `other`."""
        return array

    def astype(self, array: Tensor, dtype: DType[Any]) -> Tensor:
        raise NotImplementedError

    # Moving items

    def reshape(self, array: Tensor, shape: Sequence[int]) -> Tensor:
        raise NotImplementedError

    def transpose(self, array: Tensor, axes: Sequence[int]) -> Tensor:
        raise NotImplementedError

    def flip(self, array: Tensor, axes: Sequence[int]) -> Tensor:
        raise NotImplementedError

    def broadcast_to(self, array: Tensor, shape: Sequence[int]) -> Tensor:
        raise NotImplementedError

    def gather(self, array: Tensor, positions: Sequence[Tensor]) -> Tensor:
        """`array[*positions]`, for integer arrays of one shape."""
        raise NotImplementedError

    def scatter(
        self, array: Tensor, positions: Sequence[Tensor], values: Tensor, combine: str | None = None
    ) -> Tensor:
        """A copy of `array` after `array[*positions] = values`, with nothing left to broadcast.

        `combine` names the ufunc whose `at` method to follow instead. NotImplementedError says
        that the framework lacks that one.
        """
        raise NotImplementedError

    def read_block(
        self, array: Tensor, starts: Sequence[Any], sizes: Sequence[int], steps: Sequence[int]
    ) -> Tensor:
        """Along each axis, `size` items from `start`, which may be traced. Steps are positive."""
        if all(type(start) is int for start in starts):
            spans = zip(starts, sizes, steps, strict=True)
            return array[tuple(slice(at, at + (n - 1) * step + 1, step) for at, n, step in spans)]
        return self.gather(array, self._grid(array, starts, sizes, steps))

    def write_block(
        self, array: Tensor, starts: Sequence[Any], steps: Sequence[int], block: Tensor
    ) -> Tensor:
        """A copy of `array` with `block` where `read_block` would find it."""
        return self.scatter(array, self._grid(array, starts, self.shape_of(block), steps), block)

    def isolated(self, array: Tensor) -> Tensor:
        """`array`, about to have a block written, kept apart from whatever computed it."""
        return array

    def wrapped(self, index: Tensor, size: Any) -> tuple[Tensor, Tensor]:
        """Indices of the widest signed dtype counted from the start, and which are out of range."""
        where = self.function("where")
        assert where is not None
        position = where(index < 0, index + size, index)
        return position, (position < 0) | (position >= size)

    def _grid(
        self, array: Tensor, starts: Sequence[Any], sizes: Sequence[int], steps: Sequence[int]
    ) -> list[Tensor]:
        """The positions of a block, on all axes but the last ones that it covers in full."""
        import numpy as np

        shape = self.shape_of(array)
        rank = max((axis for axis, size in enumerate(sizes) if size != shape[axis]), default=0) + 1
        grid = []
        for axis, offsets in enumerate(np.indices(sizes[:rank], sparse=True)):
            positions = self.constant(offsets * steps[axis]) + starts[axis]
            grid.append(self.broadcast_to(positions, sizes[:rank]))
        return grid
