"""How arrays pass between NumPy and a framework, for `function(framework=...)` and `verify`."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from converter.sizes.calls import CallSizes

if TYPE_CHECKING:
    from numpy.typing import NDArray

#: Takes arrays. Returns a dict of one item: a name for this run of the Python, and its arrays.
Flat = Callable[..., dict[str, Sequence[Any]]]
#: Takes the inputs, and gives the outputs in their final forms. It gives None and does nothing
#: unless the inputs are like the examples in class, dtype, shape, strides and writability.
Direct = Callable[..., Sequence[Any] | None]
#: Takes arrays. Returns each result with a NumPy array of weights, one for each of its elements.
Weighted = Callable[..., Sequence[tuple[Any, "NDArray[Any]"]]]


class Form(enum.Enum):
    """What an output is to become, before a result is made of it."""

    AS_IT_IS = enum.auto()
    #: One that the caller may keep and write to.
    ARRAY = enum.auto()
    #: NumPy's.
    SCALAR = enum.auto()
    #: Python's.
    NUMBER = enum.auto()


@dataclasses.dataclass
class Writes:
    """What a program does to the caller's arrays. Its trace fills this in."""

    #: By the position of each input that it replaces: that of the output with the new contents.
    slots: dict[int, int] = dataclasses.field(default_factory=dict)
    #: A run that fails may be made again, so it must have written nothing.
    must_be_whole: bool = False


class Host:
    #: Whether `compile` takes sizes that stand for others. It may raise `NeedsStaticSizes`.
    takes_any_size = False
    #: The attributes of an array that say where it is, unless the compiler's own do.
    place_attributes: tuple[str, ...] = ()

    def __init__(self, device: str | None = None) -> None:
        #: "cpu" or "gpu", if the user has named one.
        self.device = device

    def why_no_gpu(self) -> str | None:
        raise NotImplementedError

    def require_device(self) -> None:
        if self.device == "gpu" and (why := self.why_no_gpu()):
            raise RuntimeError(
                f'`device="gpu"` asks for a GPU, but {why}. Leave `device` out to run on the CPU.'
            )

    def accelerator_of(self, value: Any) -> Any:
        """The device that holds an input, unless that is the CPU."""
        raise NotImplementedError

    def place_for(self, examples: Sequence[Any]) -> Any:
        """Where such inputs are computed with: "cpu", "gpu", or the device that holds one."""
        held = next(filter(None, map(self.accelerator_of, examples)), None)
        if held and self.device == "cpu":
            raise ValueError(
                f'`device="cpu"` does not move an array that is on {held}. Copy it to the CPU '
                "first, or leave `device` out."
            )
        # `explain` needs no GPU.
        return held or ("gpu" if self.device == "gpu" and not self.why_no_gpu() else "cpu")

    def wide(self) -> contextlib.AbstractContextManager[Any]:
        """Lets this thread compute in 64 bits."""
        return contextlib.nullcontext()

    def from_numpy(self, value: Any) -> Any:
        """A NumPy array or a number as the framework's array, which may share its memory."""
        raise NotImplementedError

    def to_numpy(self, array: Any) -> NDArray[Any]:
        """The contents of a framework's array. They may be read-only, and share its memory."""
        raise NotImplementedError

    def handed_over(self, output: NDArray[Any]) -> NDArray[Any]:
        """An output of `compile`, as an array that the caller may keep and write to."""
        return output.copy()

    def converter_to(self, form: Form) -> Callable[[NDArray[Any]], Any]:
        if form is Form.ARRAY:
            return self.handed_over
        if form is Form.SCALAR:
            return operator.itemgetter(())
        return operator.methodcaller("item") if form is Form.NUMBER else lambda output: output

    def compile(
        self, flat: Flat, examples: Sequence[Any], writes: Writes, sizes: CallSizes
    ) -> Flat:
        """`flat`, compiled for NumPy's arrays and Python's numbers. Its outputs are NumPy's arrays.

        It is traced now. Its inputs, and the outputs that replace them, have their axes in the
        order of memory.
        """
        raise NotImplementedError

    def direct(
        self, compiled: Flat, examples: Sequence[Any], forms: Sequence[Form]
    ) -> Direct | None:
        """A cheaper way to run what `compile` gave, once that has run on these examples."""
        return None

    def finish(self, compiled: Flat) -> bool:
        """Do what is left of compiling. Says whether threads may now run it at once, untraced."""
        return False

    def reads(self, compiled: Flat, position: int) -> bool:
        """Whether what `compile` gave may use this input."""
        return True

    def writes_in_place(self, compiled: Flat) -> bool:
        """Whether it makes its writes in the caller's arrays, up to a check that fails."""
        return False

    def describe(self, compiled: Flat) -> None:
        """For `explain`: tell the observer where the parts of what `compile` gave would run."""

    def copy(self, array: Any) -> Any:
        """An array with the same contents, which a write to `array` does not reach."""
        return array

    def assign(self, array: Any, contents: Any) -> None:
        """Put back what `copy` gave, if `array` can change in place."""

    def is_differentiable(self, array: Any, is_attribute: bool) -> bool:
        """Whether `verify` compares the gradients of this array, found among the arguments."""
        raise NotImplementedError

    def is_trained(self, array: Any) -> bool:
        """Whether the framework follows this array's gradients wherever the code finds it."""
        return False

    def gradients(
        self, function: Weighted, arrays: Sequence[Any], trained: Sequence[Any]
    ) -> list[Any]:
        """The gradient of the weighted sum of the results, for `arrays` and then `trained`."""
        raise NotImplementedError
