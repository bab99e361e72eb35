"""Where PyTorch calls go while converted code is traced: to a tape, or on to the tracer."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import sympy
import torch

from converter.backends.values import ArrayType
from converter.errors import Location, StagingError
from converter.frameworks.torch import internals, portable, sizes, values
from converter.frameworks.torch.taping import recorder
from converter.frameworks.torch.taping.aliases import Aliases
from converter.frameworks.torch.taping.known import Known
from converter.frameworks.torch.taping.no_grad import NoGrad
from converter.frameworks.torch.taping.recorder import Recorder
from converter.frameworks.torch.taping.tape import Compound, Role, Tape, TapedCall


@dataclass
class Pick:
    """`whole[index]` with a traced index: a copy that we keep in step, as a view would be."""

    tensor: torch.Tensor
    whole: torch.Tensor
    index: tuple[Any, ...]
    time: int


class Gradients(Protocol):
    def get(self, tensor: torch.Tensor) -> object: ...
    def set(self, tensor: torch.Tensor, value: object) -> None: ...


class Session:
    """The tracing of one call of a converted function, with all that it calls."""

    def __init__(self) -> None:
        self.recorder: Recorder | None = None
        self.aliases = Aliases()
        self.no_grad = NoGrad()
        #: Our own calls are running, and the mode lets them through.
        self.busy = False
        #: Dynamo has handed the call over, and its user expects no sign of tracing.
        self.is_handed_over = False
        #: Sizes are left to Python, which makes PyTorch guard on them. So are `known` tensors.
        self.guards_sizes = False
        #: By `id` of a real tensor: the fake one, perhaps of symbolic size, that dynamo has for it.
        self.models: dict[int, torch.Tensor] = {}
        #: Where `tensor.grad` is kept, if dynamo has handed the call over.
        self.gradients: Gradients | None = None
        #: How many times the runtime has asked for something that Python would not have done.
        self.staged_count = 0
        self.known = Known(lambda tensor: self.storage_of(tensor) in self.written_at)
        #: The recorder, or None, that was current when `torch.manual_seed` was last called.
        self.seeded_in: tuple[Recorder | None] | None = None
        self.picks: dict[Hashable, Pick] = {}
        self.clock = itertools.count()
        self.written_at: dict[Hashable, int] = {}
        #: In a staged block. Other steps are not probed.
        self.has_drawn = False
        self.last_written: list[torch.Tensor] = []
        #: Where one of these holds, an exception is pending, so a write must have no effect.
        self.skips_writes: list[torch.Tensor] = []
        self.is_skipping = False
        self.writes_not_skipped = 0
        #: The data-dependent sizes of recordings that have ended.
        self.closed_symbols: set[sympy.Symbol] = set()
        #: By `id`: a value that was cast for a loop to carry, with the type that it is carried as.
        self.carried: dict[int, tuple[torch.Tensor, ArrayType]] = {}
        #: The bounds of slices, as sizes. One number gives one symbol.
        self.slice_bounds: dict[Hashable, tuple[object, object]] = {}
        #: The symbol that stands for the formula of a slice's size.
        self.named_sizes: dict[sympy.Expr, torch.SymInt] = {}
        #: The tensor that each symbol was the `item` of, with its count of writes at that time.
        self.items: dict[sympy.Expr, tuple[torch.Tensor, int | None]] = {}
        #: By `id`: a tensor that stands for an int, with the symbolic size that it equals.
        self._sizes: dict[int, tuple[torch.Tensor, torch.SymInt]] = {}
        #: A value has been treated as traced that PyTorch alone would have known, or guarded on.
        self.could_guard = False
        #: The first staged test was of the inputs' sizes, so PyTorch may well do without us.
        self.began_with_sizes: bool | None = None
        #: By `id`: the results of branches and loops.
        self.merged: dict[int, torch.Tensor] = {}
        #: Nothing has been staged yet, so no call needs our attention.
        self.is_idle = True
        #: How many tests of sizes, which operators have made, are being staged.
        self.open_tests = 0
        self.module_stack = internals.module_stack()
        #: The storages that no step may write to, each with what refuses that.
        self.read_only: dict[Hashable, Callable[[], None]] = {}
        #: The recordings that are open, and whether each is a loop's.
        self._open: list[tuple[Recorder, bool]] = []
        self._buffers: list[tuple[torch.nn.Module, str]] = []
        self._original_storages: dict[Hashable, Hashable] = {}

    @property
    def depth(self) -> int:
        return len(self._open)

    @property
    def would_rather_guard(self) -> bool:
        """Whether to let an operator fail: a second trace with guards is then much quicker."""
        return bool(self.began_with_sizes) and not self.guards_sizes

    def storage_of(self, tensor: torch.Tensor) -> Hashable:
        """The same for a tensor and for its stand-ins."""
        storage = internals.storage_of(tensor)
        return self._original_storages.get(storage, storage)

    def symbols_of_loops(self) -> set[sympy.Symbol]:
        """The sizes that may differ between the iterations of a loop that is being recorded."""
        inner = itertools.dropwhile(lambda pair: not pair[1], self._open)
        return set().union(*(recorder.own_symbols for recorder, _ in inner))

    def note_size(self, number: torch.Tensor, size: object) -> None:
        if isinstance(size, torch.SymInt):
            self._sizes[id(number)] = number, size

    def one_of(self, result: torch.Tensor, sides: Sequence[torch.Tensor]) -> torch.Tensor:
        """Keep what is known of both values that `result` may be."""
        first, second = map(self.size_of, sides)
        if first is not None and second is not None and sizes.difference(first, second) == 0:
            self.note_size(result, first)
        return values.mark_either(result, sides)

    def size_of(self, number: object) -> int | torch.SymInt | None:
        """An int as PyTorch can reason about it, which it cannot about the `item` of a tensor."""
        if type(number) is int or isinstance(number, torch.SymInt):
            return number
        _, size = self._sizes.get(id(number), (None, None))
        if size is None or internals.expression_of(size).free_symbols & self.closed_symbols:
            return None
        return size

    @contextlib.contextmanager
    def being_busy(self, busy: bool = True) -> Iterator[None]:
        before, self.busy = self.busy, busy
        try:
            yield
        finally:
            self.busy = before

    def run(
        self, func: Callable[..., Any], *args: Any, role: Role = Role.PLAIN, **kwargs: Any
    ) -> Any:
        """Make one call, as one step."""
        return self.run_step(TapedCall(func, args, kwargs, role, Location.current()))

    def run_step(self, step: TapedCall) -> Any:
        self.is_idle = (
            self.is_idle and step.role is Role.PLAIN and not isinstance(step.func, Compound)
        )
        given = step.args, step.kwargs
        with self.being_busy():
            result = self._trace(step) if self.recorder is None else self.recorder.run(step)
            if not step.written and not isinstance(step.func, Compound):
                self.known.note(step.func, *given, result)
            if isinstance(step.func, Compound) or step.role is Role.SELECT:
                self.merged.update((id(tensor), tensor) for tensor in values.tensors(result))
            self.last_written = step.written
            self.has_drawn |= step.random
            for tensor in step.written:
                self.written_at[self.storage_of(tensor)] = next(self.clock)
                if refuse := self.read_only.get(self.storage_of(tensor)):
                    refuse()
        return result

    def _trace(self, step: TapedCall) -> Any:
        step.args, step.kwargs = values.map_leaves(values.admit, (step.args, step.kwargs))
        if isinstance(step.func, Compound):
            if not all(map(internals.is_known_to_tracer, values.tensors(step.args))):
                raise StagingError(
                    "This uses a tensor that the tracer did not see being made. It may have been "
                    "stored by another staged block, or built by `torch.Tensor(...)` or "
                    "`nn.Parameter(...)`. Create it before the staged code.",
                    step.location,
                )
            if not all(map(internals.is_known_to_tracer, values.leaves(step.args))):
                raise StagingError(
                    "A size that depends on data inside this staged block is needed outside it, as "
                    "by the items of a list that grows there. Join those items inside the block.",
                    step.location,
                )
            step.func.validate(*step.args)
            # A refusal must come before anything is emitted: the runtime may try another way.
            outcomes = self.aliases.foresee(step)
            with portable.located(step.location):
                step.result = step.func(*step.args)
            step.written = [step.args[position] for position in step.func.written]
            self.aliases.settle(step.result, outcomes)
        else:
            with portable.located(step.location if step.role is Role.EFFECT else None):
                recorder.perform(step)
            self.aliases.follow(step)
        if isinstance(step.func, Compound) or step.role is Role.PUT_BACK:
            for tensor in step.written:
                internals.forget_constant(tensor)
        return step.result

    @contextlib.contextmanager
    def recording(self, is_loop: bool = False) -> Iterator[Recorder]:
        outer, loop = self.recorder, self.known.loop
        fake_mode = internals.fake_mode() if outer is None else outer.fake_mode
        with internals.tracer_suspended(), internals.buffer_assignments_noted(self._buffers):
            self.recorder = Recorder(fake_mode, self._original_storages, self.models)
            self.known.loop = self.recorder if is_loop else loop
            self._open.append((self.recorder, is_loop))
            try:
                yield self.recorder
            finally:
                self._open.pop()
                self.closed_symbols |= self.recorder.own_symbols
                self.recorder, self.known.loop = outer, loop

    def replay(self, tape: Tape, inputs: Sequence[Any]) -> list[Any]:
        def perform(step: TapedCall, args: Any, kwargs: Any) -> Any:
            with step.settings.applied_over(tape.settings), self.no_grad.replaying(step, args):
                result = self.run_step(TapedCall(step.func, args, kwargs, step.role, step.location))
            for recorded, made in zip(
                values.tensors(step.result), values.tensors(result), strict=True
            ):
                values.mark_either(made, [recorded])
            return result

        with self.being_busy():
            if self.recorder is not None and self.recorder.resumes(tape.recorder):
                for tensor in (tensor for step in tape.steps for tensor in step.written):
                    self.written_at[self.storage_of(tensor)] = next(self.clock)
                return self.recorder.outside(tape.outputs)  # type: ignore[no-any-return]
            return tape.play(inputs, tape.free, perform)

    def close(self) -> None:
        """Code that is not converted runs next, and we do not see what it reads."""
        for module, name in self._buffers:  # Export now sees what the staged blocks assigned.
            setattr(module, name, getattr(module, name))
        portable.finish()
        internals.forbid_use(self.aliases.stale_storages())


class _Thread(threading.local):
    session: Session | None = None


THREAD = _Thread()
