"""What the runtime asks of a framework or a DSL."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from converter.backends import hooks
from converter.backends.values import ArrayType, Line, Message, Trace, Values
from converter.errors import Location

_PYTHON_DTYPES = ("bool", "int", "float", "complex")


class Backend(
    hooks.TracingHooks,
    hooks.ObjectHooks,
    hooks.WriteHooks,
    hooks.StreamHooks,
    hooks.CallHooks,
    hooks.Services,
):
    """The primitives of one framework or DSL. Override those that it has.

    Blocks take and return flat sequences of the back end's values. Carried state, jumps,
    promotion and errors are the runtime's work.
    """

    name = "this back end"

    #: The classes of this back end's values.
    value_types: tuple[type, ...] = ()

    #: Arrays cannot be written in place, so `x[i] = v` goes through `set_item`.
    immutable_arrays = False

    # Values and their types

    def owns(self, kind: type) -> bool:
        """Whether instances of `kind` are this back end's values, traced or not."""
        return issubclass(kind, self.value_types)

    def is_traced(self, value: Any) -> bool:
        """Whether Python cannot know this owned value's contents now."""
        return True

    def is_tracing(self) -> bool:
        """Whether traced values may be about. Called once per converted call: keep it cheap.

        A back end that is registered for all code must override it.
        """
        return True

    def type_of(self, value: Any) -> ArrayType:
        """The type of an owned value, a Python number, or a NumPy array or scalar.

        The default reads `dtype` and `shape`, and names a Python number's dtype after its class.
        """
        if type(value).__name__ in _PYTHON_DTYPES and not hasattr(value, "dtype"):
            return ArrayType((), type(value).__name__, weak=True)
        if not hasattr(value, "dtype"):
            self.unsupported("type_of")
        return ArrayType(tuple(getattr(value, "shape", ())), str(value.dtype))

    def promote(self, first: ArrayType, second: ArrayType) -> ArrayType:
        """The type that holds both. The two have one shape, which the result keeps."""
        if first.dtype == second.dtype:
            return second if first.weak else first
        if first.dtype not in _PYTHON_DTYPES or second.dtype not in _PYTHON_DTYPES:
            self.unsupported("promote")
        return max(first, second, key=lambda kind: _PYTHON_DTYPES.index(kind.dtype))

    def cast(self, value: Any, to: ArrayType) -> Any:
        """`value`, which is anything that `type_of` takes, as an owned value. Scalars broadcast."""
        self.unsupported("cast")

    # Control flow

    def trace(self, block: Callable[..., Values], inputs: Sequence[ArrayType]) -> Trace:
        """Call `block` once, on placeholders of these types, and record what it does.

        The block may use values from outside. Nothing may be emitted until the trace is replayed,
        and an exception from the block passes through unchanged.
        """
        self.unsupported("trace")

    def cond(self, test: Any, then: Callable[[], Values], orelse: Callable[[], Values]) -> Values:
        """Stage a branch. Both sides return the same types, and may return nothing."""
        self.unsupported("cond")

    def while_loop(
        self, body: Callable[..., Values], state: Values, bound: int | None, where: Location
    ) -> Values:
        """Stage `while state[0]: state = body(*state)`.

        With a `bound`, `state[0]` is sure to be false after that many iterations.
        """
        self.unsupported("while_loop")

    def scan(
        self,
        body: Callable[[Values, Values], tuple[Values, Values]],
        state: Values,
        arrays: Values,
        length: int,
        row_types: Sequence[ArrayType],
        where: Location,
    ) -> tuple[Values, Values]:
        """Stage `length` times `state, rows = body(state, items)`; return state and stacked rows.

        `items` holds one row of each of `arrays`. The default builds on `while_loop`.
        """
        count = len(state)

        def step(_: Any, index: Any, *carried: Any) -> Values:
            items = [self.get_item(array, index) for array in arrays]
            new, rows = body(carried[:count], items)
            stacks = zip(carried[count:], rows, strict=True)
            filled = [self.set_item(stack, index, row) for stack, row in stacks]
            return [index + 1 < length, index + 1, *new, *filled]

        start = [self.cast(value, self.type_of(value)) for value in (length > 0, 0)]
        empty = [
            self.cast(0, ArrayType((length, *(row.shape or ())), row.dtype, detail=row.detail))
            for row in row_types
        ]
        final = self.while_loop(step, [*start, *state, *empty], length, where)[2:]
        return final[:count], final[count:]

    def stages_range(self, values: range) -> bool:
        """Whether to stage a `for` over this Python range. Otherwise it stays Python."""
        return False

    def for_range(
        self, body: Callable[..., Values], state: Values, values: range, where: Location
    ) -> Values:
        """Stage `for i in values: state = body(i, *state)`. The default builds on `scan`."""

        def step(carried: Values, _: Values) -> tuple[Values, Values]:
            return [carried[0] + values.step, *body(*carried)], []

        start = self.cast(values.start, self.type_of(values.start))
        return self.scan(step, [start, *state], [], len(values), [], where)[0][1:]

    def as_python(self, iterable: Any) -> Any:
        """Hand a `for` over an owned value back to Python, by returning an ordinary iterable."""
        return iterable

    # Operations

    def truth(self, value: Any) -> Any:
        """`bool(value)` as a scalar. Raises as the framework does if that is ambiguous."""
        return value if self.type_of(value).dtype == "bool" else value != 0

    def logical_not(self, value: Any) -> Any:
        return self._operator("logical_not", "__invert__", value)

    def logical_and(self, first: Any, second: Any) -> Any:
        return self._operator("logical_and", "__and__", first, second)

    def logical_or(self, first: Any, second: Any) -> Any:
        return self._operator("logical_or", "__or__", first, second)

    def select(self, test: Any, first: Any, second: Any) -> Any:
        """`first if test else second`, for two values of one type."""
        return self.cond(test, lambda: [first], lambda: [second])[0]

    def length(self, array: Any) -> Any:
        """The size of the first axis: an int if it is known, else a traced value."""
        return self._operator("length", "__len__", array)

    def get_item(self, array: Any, index: Any) -> Any:
        return self._operator("get_item", "__getitem__", array, index)

    def set_item(self, array: Any, index: Any, value: Any) -> Any:
        """A copy of `array` after `array[index] = value`, by NumPy's rules."""
        self.unsupported("set_item")

    def stack(self, arrays: Values) -> Any:
        self.unsupported("stack")

    def unstack(self, array: Any) -> Values:
        return [self.get_item(array, index) for index in range(self.length(array))]

    def apply(self, name: str, *args: Any) -> Any:
        """A function under NumPy's name: an elementwise one such as `sqrt`, `rint` or `where`, or
        `sum`, `min`, `max`, `any` or `all` along the first axis. For streams, `enumerate` and
        `zip`."""
        self.unsupported(f"apply({name!r})")

    def check(self, ok: Any, message: Message) -> None:
        """Fail with `message` at run time unless `ok`."""
        self.unsupported("check")

    def print(self, parts: Line, file: Any, when: Any) -> None:
        """Write strings and traced values, with nothing between them, at run time.

        `when` is True, unless the back end `runs_untaken_paths`.
        """
        self.unsupported("print")

    def intercept(
        self, callee: Callable[..., Any], convert: Callable[[Any], Any]
    ) -> Callable[..., Any] | None:
        """What to call instead of `callee` while tracing, or None to leave it to the runtime.

        `convert` converts a user's callable as a callee.
        """
        return None

    def _operator(self, primitive: str, special: str, *operands: Any) -> Any:
        """A primitive's default: Python's operator, if the back end's values have it."""
        if not hasattr(operands[0], special):
            self.unsupported(primitive)
        return (len if special == "__len__" else getattr(operator, special))(*operands)
