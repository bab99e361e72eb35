"""PyTorch's primitives."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
import torch.fx.traceback

from converter.backends.compiler import Compiler
from converter.backends.numpy_layer import NumpyLayer
from converter.backends.protocol import ArrayType, Backend, Trace, Values
from converter.backends.symbolic_sizes import watched_type
from converter.backends.torch import (
    explicit_flow,
    internals,
    items,
    modules,
    numbers,
    printing,
    values,
)
from converter.backends.torch.branch import Branch
from converter.backends.torch.loop import Loop
from converter.backends.torch.mode import Interceptor, staging
from converter.backends.torch.session import THREAD, Session
from converter.backends.torch.tape import Role, Tape
from converter.errors import Location

_REDUCTIONS = {"sum": "sum", "min": "amin", "max": "amax", "any": "any", "all": "all"}
_RENAMED = {"rint": "round", "power": "pow", "fabs": "abs", "copy": "clone"}
_KEEP_INTEGERS = frozenset(
    "abs absolute floor ceil trunc rint sign minimum maximum power where copy".split()
)


class Size:
    """A symbolic size in an `ArrayType`. Comparing two asks nothing of the tracer."""

    def __init__(self, size: Any) -> None:
        self.size = size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return str(self.size)


class TorchBackend(Backend):
    name = "PyTorch"

    def owns(self, kind: type) -> bool:
        return issubclass(kind, values.TRACEABLE)

    def is_traced(self, value: Any) -> bool:
        if isinstance(value, torch.Tensor):
            return self.is_tracing()  # Under export even a real tensor's contents are unknown.
        if not internals.has_symbols(value):
            return False
        session = THREAD.session
        return not (session is not None and session.guards_sizes and internals.has_hint(value))

    def is_tracing(self) -> bool:
        return THREAD.session is not None or internals.has_tracer()

    def stages_every_print(self) -> bool:
        return THREAD.session is not None and THREAD.session.is_handed_over

    def is_tracer_error(self, error: BaseException) -> bool:
        if isinstance(error, internals.DATA_DEPENDENT_ERRORS):
            return True
        return isinstance(error, RuntimeError) and any(
            text in str(error) for text in internals.DATA_DEPENDENT_MESSAGES
        )

    def type_of(self, value: Any) -> ArrayType:
        if isinstance(value, torch.Tensor):
            shape = tuple(Size(n) if internals.has_symbols(n) else int(n) for n in value.shape)
            return ArrayType(shape, _name(value.dtype), values.is_number(value), str(value.device))
        if hasattr(value, "dtype"):
            return ArrayType(tuple(value.shape), str(value.dtype), detail="cpu")
        return ArrayType((), _name(numbers.dtype_of(value)), weak=True, detail="cpu")

    def promote(self, first: ArrayType, second: ArrayType) -> ArrayType:
        if first.weak == second.weak:
            dtype = torch.promote_types(_dtype(first), _dtype(second))
        else:
            number, tensor = (first, second) if first.weak else (second, first)
            dtype = numbers.giving_way(_dtype(number), _dtype(tensor))
        device = second.detail if first.detail in (None, "cpu") else first.detail
        return ArrayType(first.shape, _name(dtype), first.weak and second.weak, device)

    def cast(self, value: Any, to: ArrayType) -> Any:
        with _busy() as session:
            if isinstance(value, torch.Tensor):
                value = items.up_to_date(session, value)
                if self.type_of(value) == to:
                    return value
            elif hasattr(value, "dtype"):
                value = values.constant(torch.tensor, value) if value.shape else value.item()
            if to.weak and values.is_differentiable(value) and not values.is_number(value):
                value = session.run(torch.detach, value)  # As `float(x)` does.
            result = session.run(numbers.converted, value, *_layout(to))
            return values.mark_number(result) if _is_number(to) else result

    def flatten(self, value: Any) -> tuple[Values, Hashable, Callable[[Values], Any]] | None:
        node = internals.pytree.SUPPORTED_NODES.get(type(value))
        if node is None:
            return None
        children, context = node.flatten_fn(value)
        structure: Any = (type(value), len(children), repr(context))
        return children, structure, lambda parts: node.unflatten_fn(list(parts), context)

    def trace(self, block: Callable[..., Values], inputs: Sequence[ArrayType]) -> Trace:
        tape = record(block, inputs)

        def replay(*given: Any) -> Values:
            with staging() as session:
                return session.replay(tape, given)

        writes = any(map(tape.writes_to, [*tape.inputs, *tape.lifted]))
        return Trace(replay, pure=not (writes or tape.random or Role.EFFECT in tape.roles))

    def trace_call(
        self, function: Callable[..., Any], args: Values, kwargs: dict[str, Any]
    ) -> None:
        leaves, structure = internals.pytree.tree_flatten((args, kwargs))
        tensors = {i: x for i, x in enumerate(leaves) if isinstance(x, torch.Tensor)}

        class Call(torch.nn.Module):
            function: Callable[..., Any]

            def forward(self, traced: dict[int, torch.Tensor]) -> None:
                given = [traced.get(i, x) for i, x in enumerate(leaves)]
                args, kwargs = internals.pytree.tree_unflatten(given, structure)
                self.function(*args, **kwargs)

        call = Call()
        call.function = function  # If it is a module, its parameters become the program's.
        torch.export.export(call, (tensors,), strict=False)

    def cond(self, test: Any, then: Callable[[], Values], orelse: Callable[[], Values]) -> Values:
        with _busy() as session:
            branch = Branch(record(then, []), record(orelse, []), Location.current())
            outputs = [tape.outputs for tape in branch.tapes]
            if not (outputs[0] or branch.written or branch.operands.has_effects):
                return []
            results = session.run(branch, self.truth(test), *branch.operands.values)
            for result, *sides in zip(results, *outputs, strict=True):
                if all(map(values.is_number, sides)):
                    values.mark_number(result)
            return list(results)

    def while_loop(
        self, body: Callable[..., Values], state: Values, bound: int | None, where: Location
    ) -> Values:
        return self._repeat(body, state, False, where)

    def _repeat(
        self, body: Callable[..., Values], state: Values, always_starts: bool, where: Location
    ) -> Values:
        with _busy() as session:
            types = [self.type_of(value) for value in state]
            loop = Loop(record(body, types), always_starts, where)
            start = [self.cast(value, to) for value, to in zip(state, types, strict=True)]
            results = session.run(loop, *start, *loop.operands.values)
            return [
                values.mark_number(result) if to.weak else result
                for result, to in zip(results, types, strict=True)
            ]

    def scan(
        self,
        body: Callable[[Values, Values], tuple[Values, Values]],
        state: Values,
        arrays: Values,
        length: int,
        row_types: Sequence[ArrayType],
        where: Location,
    ) -> tuple[Values, Values]:
        stacks = [
            self.cast(0, ArrayType((length, *(row.shape or ())), row.dtype, detail=row.detail))
            for row in row_types
        ]

        def step(_: Any, index: Any, *carried: Any) -> Values:
            new, rows = body(carried, [array[index] for array in arrays])
            for stack, row in zip(stacks, rows, strict=True):
                stack[index] = row
            following = index + 1
            return [following < length, following, *new]

        starts = length > 0
        return self._repeat(step, [starts, 0, *state], starts is True, where)[2:], stacks

    def truth(self, value: Any) -> Any:
        with _busy() as session:
            if not isinstance(value, torch.Tensor):
                value = self.cast(value, self.type_of(value))
            if values.is_number(value) and value.dtype == torch.bool:
                return value
            if any(type(n) is int and n != 1 for n in value.shape):
                how_many = "no values" if value.numel() == 0 else "more than one value"
                raise RuntimeError(f"Boolean value of Tensor with {how_many} is ambiguous")
            value = items.up_to_date(session, value)
            if value.dim():
                value = session.run(torch.reshape, value, ())
            return values.mark_number(session.run(numbers.converted, value, (), torch.bool, "cpu"))

    def logical_not(self, value: Any) -> Any:
        return _keeping_numbers(torch.logical_not, value)

    def logical_and(self, first: Any, second: Any) -> Any:
        return _keeping_numbers(torch.logical_and, *self._as_tensors(first, second))

    def logical_or(self, first: Any, second: Any) -> Any:
        return _keeping_numbers(torch.logical_or, *self._as_tensors(first, second))

    def select(self, test: Any, first: Any, second: Any) -> Any:
        with _busy() as session:
            sides = self._as_tensors(first, second)
            result = session.run(torch.where, self.truth(test), *sides, role=Role.SELECT)
            return values.mark_number(result) if all(map(values.is_number, sides)) else result

    def _as_tensors(self, *given: Any) -> list[Any]:
        return [self.cast(value, self.type_of(value)) for value in given]

    def length(self, array: Any) -> Any:
        if not array.dim():
            raise TypeError("len() of a 0-d tensor")
        size = array.shape[0]
        return size if internals.has_symbols(size) and self.is_traced(size) else int(size)

    def get_item(self, array: Any, index: Any) -> Any:
        with staging():
            if not isinstance(array, torch.Tensor):
                (array,) = self._as_tensors(array)
            backwards = type(index) is slice and type(index.step) is int and index.step == -1
            if backwards and index.start is None and index.stop is None:
                return array.flip(0)
            return array[index]

    def set_item(self, array: Any, index: Any, value: Any) -> Any:
        with staging():
            copy = self._as_tensors(array)[0].clone()
            copy[index] = value
            return copy

    def write_item(self, array: Any, index: Any, value: Any) -> None:
        with staging():
            array[index] = value

    def stack(self, arrays: Values) -> Any:
        with _busy() as session:
            return session.run(torch.stack, self._as_tensors(*arrays))

    def apply(self, name: str, *args: Any) -> Any:
        with staging():
            if name in _REDUCTIONS:
                return getattr(torch, _REDUCTIONS[name])(*args, dim=0)
            func = _cbrt if name == "cbrt" else getattr(torch, _RENAMED.get(name, name), None)
            if func is None:
                self.unsupported(f"apply({name!r})")
            given = self._as_tensors(*args)
            if not all(map(values.is_number, given)):
                return func(*given)
            if name not in _KEEP_INTEGERS:
                given = [self.cast(value, self.type_of(0.0)) for value in given]
            return _keeping_numbers(func, *given)

    def check(self, ok: Any, message: str) -> None:
        with _busy() as session:
            session.run(internals.assert_async, self.truth(ok), message, role=Role.EFFECT)

    def print(self, parts: Sequence[Any], file: Any, when: Any) -> None:
        with _busy() as session:
            traced = self._as_tensors(*(part for part in parts if not isinstance(part, str)))
            kinds = [part if isinstance(part, str) else self.type_of(part).weak for part in parts]
            session.run(printing.emit, traced, printing.layout_of(kinds, file), role=Role.EFFECT)

    @contextlib.contextmanager
    def name_scope(self, name: str) -> Iterator[None]:
        outer = torch.fx.traceback.get_current_meta().get("custom", {}).get("scope")
        scope = f"{outer}/{name}" if outer else name
        with staging(), torch.fx.traceback.annotate({"scope": scope}):
            yield

    def intercept(
        self, callee: Callable[..., Any], convert: Callable[[Any], Any]
    ) -> Callable[..., Any] | None:
        if callee is type:
            return watched_type(lambda kind: kind in (torch.SymInt, torch.SymFloat, torch.SymBool))
        inner = internals.builtin_behind(callee) or internals.uncompiled(callee)
        if inner is not None:
            staged: Callable[..., Any] = convert(inner)
            return staged
        if callee is torch.cond or callee is torch.while_loop:
            own = explicit_flow.cond if callee is torch.cond else explicit_flow.while_loop
            return functools.partial(own, self, convert)
        if any(callee is check for check in internals.CHECKS):
            return functools.partial(self._assume, callee)
        owner = getattr(callee, "__self__", None)
        is_custom = isinstance(owner, type) and issubclass(owner, torch.autograd.Function)
        if is_custom and callee.__name__ == "apply":
            return functools.partial(_apply_custom_function, callee)
        return modules.converted_method(callee, convert)

    def _assume(self, check: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        with _busy() as session:
            if args and isinstance(args[0], torch.Tensor):  # A carried number has been compared.
                message = args[1] if len(args) > 1 else kwargs.get("message")
                self.check(args[0], str(message() if message else "torch._check failed"))
            else:
                session.run(check, *args, role=Role.EFFECT, **kwargs)
                if session.recorder is not None and args and self.owns(type(args[0])):
                    self.check(args[0], "torch._check failed")  # Compile drops it from a block.

    def numpy_layer(self) -> NumpyLayer:
        from converter.backends.torch.numpy_layer import TorchNumpy

        return TorchNumpy(self)

    def compiler(self) -> Compiler:
        from converter.backends.torch.compiler import COMPILER

        return COMPILER

    def state_of(self, value: Any) -> Values | None:
        if isinstance(value, torch.nn.RNNBase):  # Its other attributes are caches that it renews.
            return internals.registered_in(value)
        return [value] if isinstance(value, torch.nn.Module) else None

    def convert_object(
        self, callee: Any, convert: Callable[[Any], Any], explicit: bool
    ) -> Callable[..., Any] | None:
        if not issubclass(type(callee), torch.nn.Module):  # `isinstance` would read `__class__`.
            return None
        return (modules.converted_module if explicit else modules.converted_call)(callee, convert)


def record(block: Callable[..., Values], inputs: Sequence[ArrayType]) -> Tape:
    """Call `block` once on placeholders, and emit nothing."""
    with _busy() as session, session.recording() as recorder:
        placeholders = [recorder.add_input(*_layout(to)) for to in inputs]
        for placeholder, to in zip(placeholders, inputs, strict=True):
            if _is_number(to):
                values.mark_number(placeholder)
        with Interceptor(session), session.being_busy(False):
            outputs = block(*placeholders)
        return recorder.finish([items.up_to_date(session, output) for output in outputs])


@contextlib.contextmanager
def _busy() -> Iterator[Session]:
    with staging() as session, session.being_busy():
        yield session


def _keeping_numbers(func: Callable[..., Any], *args: Any) -> Any:
    with _busy() as session:
        result = session.run(func, *(items.up_to_date(session, value) for value in args))
        return values.mark_number(result) if all(map(values.is_number, args)) else result


def _apply_custom_function(apply: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with _busy() as session:
        args = values.map_leaves(lambda value: items.up_to_date(session, value), args)
        return session.run(apply, *args, role=Role.CUSTOM_GRADIENT, **kwargs)


def _cbrt(value: torch.Tensor) -> torch.Tensor:
    return value.sign() * value.abs() ** (1 / 3)


def _is_number(to: ArrayType) -> bool:
    return to.weak and not to.shape


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _dtype(of: ArrayType) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, of.dtype)
    return dtype


def _layout(of: ArrayType) -> tuple[tuple[Any, ...], torch.dtype, str]:
    shape = tuple(n.size if isinstance(n, Size) else n for n in of.shape or ())
    return shape, _dtype(of), str(of.detail or "cpu")
