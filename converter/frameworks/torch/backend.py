"""PyTorch's primitives."""

from __future__ import annotations

import contextlib
import functools
import io
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
import torch.fx.traceback

from converter.backends.compiler import Compiler
from converter.backends.failures import Check
from converter.backends.numpy_layer import NumpyLayer
from converter.backends.protocol import Backend
from converter.backends.values import ArrayType, Line, Message, Trace, Values
from converter.conversion.callees import Callees
from converter.errors import Location, StagingError
from converter.frameworks.symbolic_sizes import watched_type
from converter.frameworks.torch import (
    custom_functions,
    growing,
    internals,
    items,
    listed,
    modules,
    numbers,
    printing,
    scalars,
    sizes,
    types,
    values,
    whole_call,
)
from converter.frameworks.torch.control import branch, verdicts
from converter.frameworks.torch.control.branch import TapedBranch
from converter.frameworks.torch.control.loop import TapedLoop
from converter.frameworks.torch.control.loop_shapes import CarriedShapes
from converter.frameworks.torch.operators import attention, shapes
from converter.frameworks.torch.taping import effects, seeds
from converter.frameworks.torch.taping.blocks import busy, record
from converter.frameworks.torch.taping.mode import staging
from converter.frameworks.torch.taping.session import THREAD
from converter.frameworks.torch.taping.tape import Role
from converter.runtime.core.session import state
from converter.runtime.library.calling import framework_calls
from converter.runtime.library.stdlib import output, refusals

_REDUCTIONS = {"sum": "sum", "min": "amin", "max": "amax", "any": "any", "all": "all"}
_RENAMED = {"rint": "round", "power": "pow", "fabs": "abs", "copy": "clone"}
_MOST_ROWS_OF_VARYING_SIZE = 1000
_KEEP_INTEGERS = frozenset(
    "abs absolute floor ceil trunc rint sign minimum maximum power where copy".split()
)


class TorchBackend(Backend):
    name = "PyTorch"
    marks_numbers = has_python_numbers = True

    type_of = staticmethod(types.type_of)
    promote = staticmethod(types.promote)
    trace_whole_call = staticmethod(whole_call.trace)
    trace_call = staticmethod(whole_call.trace_only)
    as_padded = staticmethod(growing.as_padded)
    holding = staticmethod(growing.holding)
    on_stacked = staticmethod(growing.on_stacked)

    def owns(self, kind: type) -> bool:
        return issubclass(kind, values.TRACEABLE)

    def is_traced(self, value: Any) -> bool:
        if isinstance(value, torch.Tensor):
            if internals.is_jit_tracing():
                return internals.jit_reads_contents(value)
            session = THREAD.session
            if session and session.guards_sizes and session.depth <= session.is_handed_over:
                return session.known.contents(value) is None
            return self.is_tracing()  # Under export even a real tensor's contents are unknown.
        if not internals.has_symbols(value) or internals.is_decided(value):
            return False
        session = THREAD.session
        if session is None or not internals.has_hint(value):
            return True
        session.could_guard = True
        return not session.guards_sizes

    def is_tracing(self) -> bool:
        return THREAD.session is not None or internals.has_tracer() or internals.is_jit_tracing()

    def is_local(self, value: Any) -> bool | None:
        recorder = THREAD.session and THREAD.session.recorder
        if recorder and isinstance(value, torch.SymInt):
            return not recorder.own_symbols.isdisjoint(sizes.symbols_in([value]))
        return recorder.has_made(value) if recorder and isinstance(value, torch.Tensor) else None

    def stages_every_print(self) -> bool:
        return THREAD.session is not None and THREAD.session.is_handed_over

    def can_log(self, is_needed: bool) -> bool:
        is_saved = torch.compiler.is_exporting() or internals.is_jit_tracing()
        return not is_saved and (is_needed or self.stages_every_print())

    def is_tracer_error(self, error: BaseException) -> bool:
        if isinstance(error, internals.DATA_DEPENDENT_ERRORS):
            return True
        return isinstance(error, RuntimeError) and any(
            text in str(error) for text in internals.DATA_DEPENDENT_MESSAGES
        )

    def joiner(self, is_loop: bool) -> types.Joiner | None:
        session = THREAD.session
        return None if session is None else types.Joiner(session.closed_symbols, is_loop)

    def cast(self, value: Any, to: ArrayType) -> Any:
        with busy() as session:
            if isinstance(to, types.Counter) or sizes.is_loose(to.shape):
                return self._cast_loosely(value, to)
            if isinstance(value, torch.Tensor):
                value = items.up_to_date(session, value)
                if self.type_of(value) == to:
                    return value
            elif hasattr(value, "dtype"):
                value = values.constant(torch.tensor, value) if value.shape else value.item()
            session.could_guard |= isinstance(value, torch.Tensor) and session.known.may_know(value)
            if to.weak and values.is_differentiable(value) and not values.is_number(value):
                value = session.run(torch.detach, value)  # As `float(x)` does.
            shape = tuple(map(sizes.first_size, to.shape or ()))
            if isinstance(value, torch.Tensor) and value.dim() == len(shape):
                shape = (1,) * len(shape)  # It keeps its own sizes.
            layout = shape, types.dtype_of(to), types.device_of(to)
            result = session.run(numbers.converted, value, *layout)
            if types.is_number(to):
                is_int = to.dtype == "int64"
                session.note_size(result, session.size_of(value) if is_int else None)
                values.mark_lowest(
                    values.mark_number(result), values.lowest(value) if is_int else None
                )
            return result

    def _cast_loosely(self, value: Any, to: ArrayType) -> Any:
        """A tensor has one shape, so the session remembers the type that it was cast to."""
        shape = self.type_of(value).shape or tuple(
            sizes.described(sizes.first_size(size)) for size in to.shape or ()
        )
        with busy() as session:
            plain = self.cast(value, ArrayType(shape, to.dtype, to.weak, to.detail))
            result = values.mark_either(
                session.run(internals.aten.alias.default, plain, role=Role.COPY), [plain]
            )
            session.carried[id(result)] = result, to
            return result

    def flatten(self, value: Any) -> tuple[Values, Hashable, Callable[[Values], Any]] | None:
        node = internals.pytree.SUPPORTED_NODES.get(type(value))
        if node is None:
            return None
        children, context = node.flatten_fn(value)
        structure: Any = (type(value), len(children), repr(context))
        return children, structure, lambda parts: node.unflatten_fn(list(parts), context)

    def will_return(self, kind: type, saved_keys: Callable[[], list[str]]) -> None:
        is_handed_over = THREAD.session and THREAD.session.is_handed_over  # Dynamo rebuilds it.
        if torch.compiler.is_exporting() and not is_handed_over:
            internals.save_as_dict(kind, saved_keys)

    def shortest_rolled(self, is_numpy_code: bool) -> int | None:
        # A loop runs slower here than its unrolled body. NumPy's loops are too long to unroll.
        return 32 if is_numpy_code else None

    def trace(self, block: Callable[..., Values], inputs: Sequence[ArrayType]) -> Trace:
        tape = record(block, inputs)
        output.catch_up(self)

        def replay(*given: Any) -> Values:
            with staging() as session:
                return session.replay(tape, given)

        writes = any(map(tape.writes_to, [*tape.inputs, *tape.lifted]))
        return Trace(replay, pure=not (writes or tape.random or Role.EFFECT in tape.roles))

    def cond(self, test: Any, then: Callable[[], Values], orelse: Callable[[], Values]) -> Values:
        with busy() as session, contextlib.ExitStack() as stack:
            tapes = record(then, []), record(orelse, [])
            stack.enter_context(session.no_grad.passing_on(tapes))
            with internals.tracer_suspended():
                staged = TapedBranch(*tapes, Location.current())
            outputs = [tape.outputs for tape in staged.tapes]
            if not (outputs[0] or staged.written or staged.operands.has_effects):
                return []
            results = session.run(staged, self.truth(test), *staged.operands.values)
            return [session.one_of(x, sides) for x, *sides in zip(results, *outputs, strict=True)]

    def while_loop(
        self,
        body: Callable[..., Values],
        state: Values,
        bound: int | None,
        where: Location,
        always_starts: bool = False,
    ) -> Values:
        with busy() as session, contextlib.ExitStack() as stack:
            kinds = list(map(self._carried_type, state))
            hidden = [at for at, x in enumerate(state) if session.no_grad.hides(x)]
            tape = record(body, kinds, hidden)
            stack.enter_context(session.no_grad.passing_on([tape]))
            loop = TapedLoop(tape, CarriedShapes(kinds, tape, bound, where), always_starts, where)
            start = self._as_tensors(*state)
            results = session.run(loop, *start, *loop.operands.values)
            results = list(map(values.mark_either, results, ([x] for x in tape.inputs)))
            for at in () if always_starts or torch.is_grad_enabled() else hidden:
                results[at] = self.select(start[0], results[at], start[at])
            return results

    def _carried_type(self, value: Any) -> ArrayType:
        with staging() as session:
            known = session.carried.get(id(value))
            return self.type_of(value) if known is None else known[1]

    def scan(
        self,
        body: Callable[[Values, Values], tuple[Values, Values]],
        state: Values,
        arrays: Values,
        length: int,
        row_types: Sequence[ArrayType],
        where: Location,
    ) -> tuple[Values, Values]:
        kinds = [*map(self._carried_type, state), *row_types]
        if (
            any(sizes.is_loose(kind.shape) for kind in kinds)
            and length <= _MOST_ROWS_OF_VARYING_SIZE
        ):
            # The runtime then unrolls the loop, and the sizes stay what PyTorch alone gives.
            raise StagingError("This loop changes the size of a tensor.", where)
        if any(sizes.is_loose(row.shape) for row in row_types):
            raise StagingError(
                "This loop appends tensors whose sizes depend on data. Join them with `torch.cat` "
                "inside the loop, or pad them to one size.",
                where,
            )
        stacks = [
            self.cast(0, ArrayType((length, *(row.shape or ())), row.dtype, detail=row.detail))
            for row in row_types
        ]

        def step(_: Any, index: Any, *carried: Any) -> Values:
            new, rows = body(carried, [array[index] for array in arrays])
            for stack, row in zip(stacks, rows, strict=True):
                stack[index] = row
                self.holding(stack, [row])
            following = index + 1
            return [following < length, following, *new]

        starts = length > 0
        return self.while_loop(step, [starts, 0, *state], length, where, starts is True)[2:], stacks

    def truth(self, value: Any) -> Any:
        with busy() as session:
            session.could_guard |= session.known.may_know(value)
            if session.began_with_sizes is None:
                has_symbols = internals.has_symbols(value)
                session.began_with_sizes = has_symbols and internals.has_hint(value)
            if isinstance(value, torch.SymBool):
                value = scalars.as_tensor_test(session, value)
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
            role = Role.COPY if value.dtype == torch.bool else Role.PLAIN
            layout = (), torch.bool, value.device
            return values.mark_number(session.run(numbers.converted, value, *layout, role=role))

    def logical_not(self, value: Any) -> Any:
        return _keeping_numbers(torch.logical_not, value)

    def logical_and(self, first: Any, second: Any) -> Any:
        return _keeping_numbers(torch.logical_and, *self._as_tensors(first, second))

    def logical_or(self, first: Any, second: Any) -> Any:
        return _keeping_numbers(torch.logical_or, *self._as_tensors(first, second))

    def select(self, test: Any, first: Any, second: Any) -> Any:
        with busy() as session:
            sides = self._as_tensors(first, second)
            if not sizes.same_shape(sides[0].shape, sides[1].shape):
                return self.cond(test, lambda: sides[:1], lambda: sides[1:])[0]
            with session.no_grad.passing_on([], sides):
                result = session.run(branch.select, self.truth(test), *sides, role=Role.SELECT)
            return session.one_of(result, sides)

    def _as_tensors(self, *given: Any) -> list[Any]:
        return [self.cast(value, self.type_of(value)) for value in given]

    def length(self, array: Any) -> Any:
        if not array.dim():
            raise TypeError("len() of a 0-d tensor")
        size = array.shape[0]
        return size if internals.has_symbols(size) and self.is_traced(size) else int(size)

    def as_python(self, iterable: Any) -> Any:
        is_unrolled = isinstance(iterable, torch.Tensor) and internals.is_jit_tracing()
        return list(iterable) if is_unrolled else iterable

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

    def watch_writes(self) -> Callable[[], bool]:
        with staging() as session:
            start = next(session.clock)
        return lambda: any(time > start for time in session.written_at.values())

    def has_own_effects(self) -> bool:
        with staging() as session:
            return session.has_drawn or any(map(effects.is_draw, internals.traced_nodes()))

    def last_write(self, array: Any) -> object:
        with staging() as session:
            return session.written_at.get(session.storage_of(array))

    def write_unless(self, flag: Any, until: contextlib.ExitStack) -> Callable[[], bool]:
        session = until.enter_context(staging())
        session.skips_writes.append(flag)
        session.is_idle, missed = False, session.writes_not_skipped
        until.callback(session.skips_writes.pop)
        return lambda: session.writes_not_skipped > missed

    def write_item(self, array: Any, index: Any, value: Any) -> None:
        with staging():
            array[index] = value

    def stack(self, arrays: Values) -> Any:
        with busy() as session:
            return session.run(torch.stack, self._as_tensors(*arrays))

    def apply(self, name: str, *args: Any) -> Any:
        with staging():
            if name in _REDUCTIONS:
                return getattr(torch, _REDUCTIONS[name])(*args, dim=0)
            if name == "moveaxis":
                return torch.movedim(*args)
            func = (
                numbers.cbrt if name == "cbrt" else getattr(torch, _RENAMED.get(name, name), None)
            )
            if func is None:
                self.unsupported(f"apply({name!r})")
            given = self._as_tensors(*args)
            if not all(map(values.is_number, given)):
                return func(*given)
            if name not in _KEEP_INTEGERS:
                given = [self.cast(value, self.type_of(0.0)) for value in given]
            return _keeping_numbers(func, *given)

    def check(self, ok: Any, message: Message) -> None:
        with busy() as session:
            step = verdicts.require if message.check.must_be_kept else internals.assert_async
            session.run(step, self.truth(ok), str(message), role=Role.EFFECT)

    def print(self, parts: Line, file: Any, when: Any) -> None:
        with busy() as session:
            traced = self._as_tensors(*(part for part in parts if not isinstance(part, str)))
            kinds = [part if isinstance(part, str) else part[1:] for part in parts.formatted]
            session.run(printing.emit, traced, printing.layout_of(kinds, file), role=Role.EFFECT)

    @contextlib.contextmanager
    def name_scope(self, name: str) -> Iterator[None]:
        outer = torch.fx.traceback.get_current_meta().get("custom", {}).get("scope")
        scope = f"{outer}/{name}" if outer else name
        session = contextlib.nullcontext() if internals.is_jit_tracing() else staging()
        with session, torch.fx.traceback.annotate({"scope": scope}):
            yield

    def serves_later_calls(self) -> bool:
        return True

    def intercept(
        self, callee: Callable[..., Any], convert: Callable[[Any], Any]
    ) -> Callable[..., Any] | None:
        if callee is type:
            return watched_type(lambda kind: kind in (torch.SymInt, torch.SymFloat, torch.SymBool))
        if callee is torch.is_tensor:
            return values.is_users_tensor
        inner = internals.builtin_behind(callee) or internals.uncompiled(callee)
        if inner is not None:
            staged: Callable[..., Any] = convert(inner)
            return staged
        if callee is torch.cond:  # PyTorch's own would run dynamo, as would its `while_loop`.
            return Callees.of(state.session.options).own(framework_calls.as_if)
        if callee is torch.while_loop:
            return self._users_while_loop
        if any(callee is check for check in internals.CHECKS):
            return functools.partial(self._assume, callee)
        if callee is torch.manual_seed and not internals.is_jit_tracing():
            return _manual_seed
        if callee is torch.nn.functional.scaled_dot_product_attention:
            return attention.attend
        if callee is torch.Size:
            return shapes.size
        if callee is torch.save:
            return _save
        if listed.is_wanted(callee):
            return functools.partial(listed.of, self, callee.__self__)  # type: ignore[attr-defined]
        if custom_functions.is_apply(callee) and not internals.is_jit_tracing():
            return functools.partial(custom_functions.apply, callee, convert)
        return modules.converted_method(callee, convert)

    def _users_while_loop(self, cond_fn: Any, body_fn: Any, carried_inputs: Any) -> Any:
        """Its ints are traced from the start, or Python would unroll it."""
        leaves, structure = internals.pytree.tree_flatten(tuple(carried_inputs))
        carried = internals.pytree.tree_unflatten(self._as_tensors(*leaves), structure)
        loop = Callees.of(state.session.options).own(framework_calls.as_while)
        return loop(cond_fn, body_fn, carried)

    def _assume(self, check: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        with busy() as session:
            if args and isinstance(args[0], torch.Tensor):  # A carried number has been compared.
                message = args[1] if len(args) > 1 else kwargs.get("message")
                text = str(message() if message else "torch._check failed")
                self.check(args[0], Message(Check(text)))
            else:
                session.run(check, *args, role=Role.EFFECT, **kwargs)
                if session.recorder is not None and args and self.owns(type(args[0])):
                    # Compile drops it from a block.
                    self.check(args[0], Message(Check("torch._check failed")))

    def numpy_layer(self) -> NumpyLayer:
        from converter.frameworks.torch.numpy_layer import TorchNumpy

        return TorchNumpy(self)

    def compiler(self) -> Compiler:
        from converter.frameworks.torch.compiler import COMPILER

        return COMPILER

    def runs_unconverted(self, callee: Any) -> Values | None:
        if not issubclass(type(callee), torch.nn.Module):
            return None
        if not internals.is_initialised(callee):
            return []
        return [hook for module in callee.modules() for hook in internals.hooks_of(module)]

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


def _keeping_numbers(func: Callable[..., Any], *args: Any) -> Any:
    with busy() as session:
        result = session.run(func, *(items.up_to_date(session, value) for value in args))
        numbers.follow_size(session, func.__name__, args, result)
        return values.mark_number(result) if all(map(values.is_number, args)) else result


def _manual_seed(seed: Any) -> torch.Generator:
    with busy() as session:
        return seeds.manual_seed(session, seed)


def _save(obj: object, f: Any, *args: Any, **kwargs: Any) -> None:
    if not isinstance(f, io.BytesIO):
        refusals.refuse("save", "writes to a file")
    torch.save(obj, f, *args, **kwargs)
