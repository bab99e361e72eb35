"""What the runtime asks of a framework."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Protocol

from converter.backends.compiler import Compiler
from converter.backends.failures import Check
from converter.backends.growth import Lists, OnStacked, Padding
from converter.backends.numpy_layer import NumpyLayer
from converter.errors import Location, StagingError
from converter.tracing import TensorSpec

Values = Sequence[Any]
_PYTHON_DTYPES = ("bool", "int", "float", "complex")


@dataclass(frozen=True)
class ArrayType:
    """The type of one staged value.

    A `weak` value stands for a Python number, and gives way in promotion. `detail` is the back
    end's own: anything else that two values must agree on, such as a device.
    """

    shape: tuple[Any, ...] | None
    dtype: str
    weak: bool = False
    detail: Hashable = None

    @property
    def spec(self) -> TensorSpec:
        if self.shape is None:
            return TensorSpec(None, self.dtype)
        return TensorSpec([n if type(n) is int else None for n in self.shape], self.dtype)


@dataclass(frozen=True)
class Trace:
    """A recorded block. `replay(*inputs)` emits it again and returns its outputs.

    The runtime may leave out a `pure` trace whose outputs it does not need.
    """

    replay: Callable[..., Values]
    pure: bool = False
    #: Given a flag for each input: which outputs depend on one that is set, or on a value of the
    #: framework's from outside the block. Without it, rolling may set an iteration apart.
    reaches: Callable[[Sequence[bool]], Sequence[bool]] | None = None


class Field(NamedTuple):
    """A traced value in a text, and how to write it once it is known."""

    value: Any
    #: Such as "{!r:>8}" for `str.format`, or "%5d" for `%`.
    template: str = "{}"
    #: It stands for a Python number, and not for an array.
    is_number: bool = False

    def written(self, contents: Any) -> str:
        if self.is_number:  # The digits that a narrow float has, and not those of its widening.
            is_narrow = str(contents.dtype) == "float32"
            contents = float(str(contents)) if is_narrow else contents.item()
        is_old_style = self.template.startswith("%")
        return self.template % (contents,) if is_old_style else self.template.format(contents)


class Line(list[Any]):
    """Strings and traced values. `formatted` has each value with its format."""

    def __init__(self, formatted: Sequence[str | Field]) -> None:
        super().__init__(part if isinstance(part, str) else part.value for part in formatted)
        self.formatted = formatted


class Message(str):
    """What a failed check says. A back end may raise Python's own error, which shows `values`."""

    check: Check
    values: Values

    def __new__(cls, check: Check, values: Values = ()) -> Message:
        message = super().__new__(cls, check.message)
        message.check, message.values = check, values
        return message


#: Given each path's value and its type, which is None where the path needs no value.
Joiner = Callable[[Values, Sequence[ArrayType | None]], ArrayType | None]


class WholeCall(Protocol):
    """The outermost traced call of a converted function."""

    @property
    def is_numpy_code(self) -> bool: ...

    def __call__(self) -> Any: ...

    def left_behind(
        self, backend: Backend, result: list[Any]
    ) -> tuple[Values, Callable[[Values], None]] | None:
        """The local values that outlive the last call, and what replaces them, if all can be."""

    def undo(self) -> None:
        """Take back the last call's writes to Python's objects."""

    def attributes_set(self) -> list[tuple[Any, str, Any]]:
        """The object, the name and the value of each attribute that the last call changed."""


class Backend:
    """The primitives of one framework or DSL. Override those that it has.

    Blocks take and return flat sequences of the back end's values. Carried state, jumps,
    promotion and errors are the runtime's work.
    """

    name = "this back end"

    #: The classes of this back end's values.
    value_types: tuple[type, ...] = ()

    #: Arrays cannot be written in place, so `x[i] = v` goes through `set_item`.
    immutable_arrays = False

    #: Code in a branch or iteration that is not taken may still run, as under `jax.vmap`.
    #: Checks, prints and loop tests are then combined with the conditions that lead to them.
    runs_untaken_paths = False

    #: A weak scalar always stands for a Python number. If not, the runtime notes which do.
    marks_numbers = False

    #: A staged number is none of the framework's own values, so its functions may refuse one.
    wraps_numbers = False

    # Recognising values

    def owns(self, kind: type) -> bool:
        """Whether instances of `kind` are this back end's values, traced or not."""
        return issubclass(kind, self.value_types)

    def is_traced(self, value: Any) -> bool:
        """Whether Python cannot know this owned value's contents now."""
        return True

    def is_variable(self, value: Any) -> bool:
        """Whether `value` changes by methods such as `assign`, though arrays are immutable."""
        return False

    def is_tracing(self) -> bool:
        """Whether traced values may be about. Called once per converted call: keep it cheap.

        A back end that is registered for all code must override it.
        """
        return True

    def trace_identity(self) -> object:
        """Compares unequal across a boundary that traced values must not cross, such as `jit`."""
        return None

    def is_local(self, value: Any) -> bool | None:
        """Inside `trace`: whether the block has made this traced value. None if that is unknown."""
        return None

    def is_tracer_error(self, error: BaseException) -> bool:
        """Whether `error` says that Python asked for the contents of a traced value."""
        return False

    # Types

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

    def joiner(self, is_loop: bool) -> Joiner | None:
        """For one branch or trace of a loop: finds a type, or leaves it to `promote`.

        Its shapes may differ from the values'. A loop's paths are before the loop, entering an
        iteration, and after that.
        """
        return None

    def cast(self, value: Any, to: ArrayType) -> Any:
        """`value`, which is anything that `type_of` takes, as an owned value. Scalars broadcast."""
        self.unsupported("cast")

    def alias(self, value: Any) -> Any:
        """Another object for the same traced scalar, of which the runtime may know other facts."""
        return value

    def flatten(self, value: Any) -> tuple[Values, Hashable, Callable[[Values], Any]] | None:
        """One level of a container in the framework's registry: children, structure, rebuild."""
        return None

    def state_of(self, value: Any) -> Values | None:
        """For an object of the framework's own, what it holds that a block could change.

        The runtime does not look inside a framework's objects otherwise. Naming `value` itself
        opens its attributes.
        """
        return None

    def bookkeeping(self, value: Any) -> Callable[[str], bool] | None:
        """For an object that `state_of` knows, opens all attributes but those that pass this test.

        What a block does to those is neither staged nor undone.
        """
        return None

    def admit(
        self, objects: Iterable[Any], outside: object, is_loop: bool
    ) -> contextlib.AbstractContextManager[None]:
        """Entered inside `trace`, around a block that can reach `objects` and may change them.

        `outside` is the `trace_identity` from before the trace.
        """
        return contextlib.nullcontext()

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

    def shortest_rolled(self, is_numpy_code: bool) -> int | None:
        """The length from which a loop over Python values is staged unasked. None for never."""
        return None

    def independent_iterations(self) -> contextlib.AbstractContextManager[None]:
        """The user has declared that the iterations of the loop emitted in here are independent."""
        return contextlib.nullcontext()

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

    def is_stream(self, iterable: Any) -> bool:
        """Whether a value is looped over by `fold`, not by position. It need not be owned."""
        return False

    def item_of(self, stream: Any) -> tuple[Sequence[ArrayType], Callable[[Values], Any]]:
        """The types in one item of a stream, and how to make the item from such values."""
        self.unsupported("item_of")

    def fold(self, body: Callable[[Values, Values], Values], state: Values, stream: Any) -> Values:
        """Stage `state = body(state, item_values)` for each item, while `state[0]` holds."""
        self.unsupported("fold")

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

    def watch_writes(self) -> Callable[[], bool]:
        """Gives what tells, later in the same block, whether an array has been written in place."""
        return lambda: False

    def write_unless(self, flag: Any, until: contextlib.ExitStack) -> Callable[[], bool]:
        """Make writes in place have no effect where the traced `flag` holds, until `until` closes.

        Gives what tells whether there has been a write for which that could not be done.
        """
        return self.watch_writes()

    def write_item(self, array: Any, index: Any, value: Any) -> None:
        """`array[index] = value` in place, where arrays are mutable."""
        array[index] = value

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

    def stages_every_print(self) -> bool:
        """Whether a `print` of Python values outside any block should happen at run time too."""
        return False

    # Calls

    def name_scope(self, name: str) -> contextlib.AbstractContextManager[Any]:
        """Entered around the body of each converted function while tracing."""
        return contextlib.nullcontext()

    def around_call(self) -> contextlib.AbstractContextManager[Any]:
        """Entered around each outermost traced call, whichever back end is tracing."""
        return contextlib.nullcontext()

    def returned(self, result: Any) -> Any:
        """What the caller of the outermost traced call gets for `result`."""
        return result

    def call_with_numbers(
        self, function: Callable[..., Any], args: Values, kwargs: dict[str, Any]
    ) -> Any:
        """Call one of the framework's functions, if the back end `wraps_numbers`."""
        return function(*args, **kwargs)

    def get_attribute(self, value: Any, name: str) -> Any:
        """An attribute of an owned value, read by converted code."""
        return getattr(value, name)

    def trace_whole_call(self, call: WholeCall) -> Any:
        """Make the outermost call. A back end may undo it, and make it again in another way."""
        return call()

    def intercept(
        self, callee: Callable[..., Any], convert: Callable[[Any], Any]
    ) -> Callable[..., Any] | None:
        """What to call instead of `callee` while tracing, or None to leave it to the runtime.

        `convert` converts a user's callable as a callee.
        """
        return None

    def convert_object(
        self, callee: Any, convert: Callable[[Any], Any], explicit: bool
    ) -> Callable[..., Any] | None:
        """The converted form of one of the framework's callable objects, such as a layer.

        Asked whether tracing or not; `explicit` when the user passed it to `convert`.
        """
        return None

    def runs_unconverted(self, callee: Any) -> Values | None:
        """For one of the framework's callable objects: those that a call runs as they are.

        A staged block saves all that these lead to. None means the object itself.
        """
        return None

    def compiler(self) -> Compiler | None:
        """What `converter.function` compiles with. Without one it runs the converted function."""
        return None

    def numpy_layer(self) -> NumpyLayer | None:
        """What NumPy's functions and arrays are staged with. Asked only if NumPy is imported."""
        return None

    def padding(self) -> Padding | None:
        """What arrays of traced length are staged with, if every shape must be static."""
        return None

    def lists(self) -> Lists[ArrayType] | None:
        """The framework's own lists, in which a container can grow without a capacity."""
        return None

    def on_stacked(self, callee: Callable[..., Any]) -> OnStacked | None:
        """For a function of the framework that takes an array wherever it takes a list."""
        return None

    def trace_call(
        self, function: Callable[..., Any], args: Values, kwargs: dict[str, Any]
    ) -> None:
        """For `explain`: trace one call, with the arrays among its arguments traced, and keep
        nothing. The default suits a back end whose values are always traced."""
        function(*args, **kwargs)

    def _operator(self, primitive: str, special: str, *operands: Any) -> Any:
        """A primitive's default: Python's operator, if the back end's values have it."""
        if not hasattr(operands[0], special):
            self.unsupported(primitive)
        return (len if special == "__len__" else getattr(operator, special))(*operands)

    def unsupported(self, primitive: str) -> NoReturn:
        raise StagingError(
            f"This needs `{primitive}`, which {type(self).__name__} does not provide. "
            "Write it with Python values, or add that method to the back end."
        )
