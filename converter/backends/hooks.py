"""The parts of `Backend` that only a large framework needs. Each default suits a DSL."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NoReturn, Protocol

from converter.backends.compiler import Compiler
from converter.backends.growth import Lists, OnStacked, Padding
from converter.backends.numpy_layer import NumpyLayer
from converter.backends.values import ArrayType, Joiner, Values
from converter.errors import StagingError


class WholeCall(Protocol):
    """The outermost traced call of a converted function."""

    @property
    def is_numpy_code(self) -> bool: ...

    def __call__(self) -> Any: ...

    def left_behind(
        self, backend: Any, result: list[Any]
    ) -> tuple[Values, Callable[[Values], None]] | None:
        """The local values that outlive the last call, and what replaces them, if all can be."""

    def undo(self) -> None:
        """Take back the last call's writes to Python's objects."""

    def attributes_set(self) -> list[tuple[Any, str, Any]]:
        """The object, the name and the value of each attribute that the last call changed."""


class Partial:
    """It need not have every primitive."""

    def unsupported(self, primitive: str) -> NoReturn:
        raise StagingError(
            f"This needs `{primitive}`, which {type(self).__name__} does not provide. "
            "Write it with Python values, or add that method to the back end."
        )


class TracingHooks:
    """How the framework's tracer behaves."""

    #: Code in a branch or iteration that is not taken may still run, as under `jax.vmap`.
    #: Checks, prints and loop tests are then combined with the conditions that lead to them.
    runs_untaken_paths = False

    #: A weak scalar always stands for a Python number. If not, the runtime notes which do.
    marks_numbers = False

    #: A staged number has Python's errors and types, by checks and flags. A DSL's has its own.
    has_python_numbers = False

    def trace_identity(self) -> object:
        """Compares unequal across a boundary that traced values must not cross, such as `jit`."""
        return None

    def is_local(self, value: Any) -> bool | None:
        """Inside `trace`: whether the block has made this traced value. None if that is unknown."""
        return None

    def was_a_number(self, value: Any) -> bool:
        """Whether the caller passed a Python number for this weak scalar argument."""
        return False

    def is_tracer_error(self, error: BaseException) -> bool:
        """Whether `error` says that Python asked for the contents of a traced value."""
        return False

    def alias(self, value: Any) -> Any:
        """Another object for the same traced scalar, of which the runtime may know other facts."""
        return value

    def joiner(self, is_loop: bool) -> Joiner | None:
        """For one branch or trace of a loop: finds a type, or leaves it to `promote`.

        Its shapes may differ from the values'. A loop's paths are before the loop, entering an
        iteration, and after that.
        """
        return None

    def shortest_rolled(self, is_numpy_code: bool) -> int | None:
        """The length from which a loop over Python values is staged unasked. None for never."""
        return None

    def independent_iterations(self) -> contextlib.AbstractContextManager[None]:
        """The user has declared that the iterations of the loop emitted in here are independent."""
        return contextlib.nullcontext()


class ObjectHooks:
    """The framework's own containers, variables and layers."""

    def is_variable(self, value: Any) -> bool:
        """Whether `value` changes by methods such as `assign`, though arrays are immutable."""
        return False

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


class WriteHooks:
    """Writes to arrays that are mutable."""

    def holding(self, array: Any, items: Values) -> Any:
        """`array`, which has copies of these where a list has them themselves.

        If arrays change in place, it must not be read after a write to one of them.
        """
        return array

    def watch_writes(self) -> Callable[[], bool]:
        """Gives what tells, later in the same block, whether an array has been written in place."""
        return lambda: False

    def has_own_effects(self) -> bool:
        """Whether the program so far draws, prints or calls back by the framework's own means."""
        return False

    def last_write(self, array: Any) -> object:
        """Changes with each staged write to the memory of `array`."""
        return None

    def write_unless(self, flag: Any, until: contextlib.ExitStack) -> Callable[[], bool]:
        """Make writes in place have no effect where the traced `flag` holds, until `until` closes.

        Gives what tells whether there has been a write for which that could not be done.
        """
        return self.watch_writes()

    def write_item(self, array: Any, index: Any, value: Any) -> None:
        """`array[index] = value` in place, where arrays are mutable."""
        array[index] = value


class StreamHooks(Partial):
    """What is looped over item by item, and not by position, such as a dataset."""

    def is_stream(self, iterable: Any) -> bool:
        """Whether a value is looped over by `fold`, not by position. It need not be owned."""
        return False

    def item_of(self, stream: Any) -> tuple[Sequence[ArrayType], Callable[[Values], Any]]:
        """The types in one item of a stream, and how to make the item from such values."""
        self.unsupported("item_of")

    def fold(self, body: Callable[[Values, Values], Values], state: Values, stream: Any) -> Values:
        """Stage `state = body(state, item_values)` for each item, while `state[0]` holds."""
        self.unsupported("fold")


class CallHooks:
    """What happens around converted calls, and in calls of the framework."""

    #: A staged number is none of the framework's own values, so its functions may refuse one.
    wraps_numbers = False

    def name_scope(self, name: str) -> contextlib.AbstractContextManager[Any]:
        """Entered around the body of each converted function while tracing."""
        return contextlib.nullcontext()

    def around_call(self) -> contextlib.AbstractContextManager[Any]:
        """Entered around each outermost traced call, whichever back end is tracing."""
        return contextlib.nullcontext()

    def returned(self, result: Any) -> Any:
        """What the caller of the outermost traced call gets for `result`."""
        return result

    def trace_whole_call(self, call: WholeCall) -> Any:
        """Make the outermost call. A back end may undo it, and make it again in another way."""
        return call()

    def trace_call(
        self, function: Callable[..., Any], args: Values, kwargs: dict[str, Any]
    ) -> None:
        """For `explain`: trace one call, with the arrays among its arguments traced, and keep
        nothing. The default suits a back end whose values are always traced."""
        function(*args, **kwargs)

    def call_with_numbers(
        self, function: Callable[..., Any], args: Values, kwargs: dict[str, Any]
    ) -> Any:
        """Call one of the framework's functions, if the back end `wraps_numbers`."""
        return function(*args, **kwargs)

    def get_attribute(self, value: Any, name: str) -> Any:
        """An attribute of an owned value, read by converted code."""
        return getattr(value, name)

    def stages_every_print(self) -> bool:
        """Whether a `print` of Python values outside any block should happen at run time too."""
        return False

    def carries_derivative(self, value: Any) -> bool:
        """Whether one of its values would lose that as a Python float, though it may be known."""
        return False

    def serves_later_calls(self) -> bool:
        """Whether this trace is kept, so that Python does not run for each call."""
        return False

    def can_log(self, is_needed: bool) -> bool:
        """Whether `print` can hand this program's text to any object that has `write`.

        Unless it `is_needed`, a message can be sent while tracing, as it is without conversion.
        """
        return False

    def on_stacked(self, callee: Callable[..., Any]) -> OnStacked | None:
        """For a function of the framework that takes an array wherever it takes a list."""
        return None

    def as_padded(self, array: Any) -> tuple[Any, list[Any]] | None:
        """For an array whose sizes differ between iterations, where shapes may be traced.

        It gives a larger one of a fixed shape, and for each axis the length or None.
        """
        return None

    def will_return(self, kind: type, saved_keys: Callable[[], list[str]]) -> None:
        """A result may be a named tuple of this new class. A saved program has a dict instead."""


class Services:
    """Whole parts that a framework may offer."""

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
