"""A recorded block: the PyTorch calls that it made, and how to make them again."""

from __future__ import annotations

import contextlib
import enum
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import sympy
import torch

from converter.errors import Location
from converter.frameworks.torch import internals, portable, sizes, values
from converter.frameworks.torch.taping import effects
from converter.frameworks.torch.taping.bindings import Bindings

#: Collects, in Boolean vectors, whether each outcome of each test has been taken.
Flags = list[torch.Tensor]
_Sources = frozenset[int]


class Role(enum.Enum):
    """What a step means beyond its arguments and results."""

    PLAIN = enum.auto()
    #: Copies `args[0][args[1]]`, which eager code would have as a view.
    PICK = enum.auto()
    #: Writes the pick `args[2]` back to `args[0]`.
    PUT_BACK = enum.auto()
    #: Copies `args[1]` or `args[2]`, which eager code would have as themselves.
    SELECT = enum.auto()
    #: Gives `args[0]` again, as a tensor that can have marks of its own.
    COPY = enum.auto()
    #: Does nothing. `args[0]` has copies of the others, where eager code has a list of them.
    HOLD = enum.auto()
    #: Must run although nothing uses its result.
    EFFECT = enum.auto()
    #: Applies a `torch.autograd.Function`.
    CUSTOM_GRADIENT = enum.auto()


@dataclass(frozen=True)
class Settings:
    """The thread's state that changes what an operation does."""

    grad: bool
    autocast: tuple[tuple[str, torch.dtype], ...]

    @classmethod
    def current(cls) -> Settings:
        devices = filter(torch.is_autocast_enabled, _AUTOCAST_DEVICES)
        casts = tuple((device, torch.get_autocast_dtype(device)) for device in devices)
        return cls(torch.is_grad_enabled(), casts)

    def applied_over(self, base: Settings) -> contextlib.ExitStack:
        stack = contextlib.ExitStack()
        if self.grad != base.grad:
            stack.enter_context(torch.set_grad_enabled(self.grad))
        wanted, found = dict(self.autocast), dict(base.autocast)
        for device in _AUTOCAST_DEVICES:
            if wanted.get(device) != found.get(device):
                stack.enter_context(torch.autocast(device, wanted.get(device), device in wanted))
        return stack


_AUTOCAST_DEVICES = ("cpu", "cuda", "xpu", "mps")


@dataclass(eq=False)
class TapedCall:
    """One call, on the fake tensors of its tape."""

    func: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    role: Role
    location: Location | None
    settings: Settings = field(default_factory=Settings.current)
    result: Any = None
    written: list[torch.Tensor] = field(default_factory=list)
    random: bool = False
    may_fail: bool = False

    @property
    def flag_count(self) -> int:
        """Two if it decides where gradients go, one for each outcome, and those of its blocks."""
        if not self.settings.grad:
            return 0
        if isinstance(self.func, Compound):
            return 2 + sum(tape.flag_count for tape in self.func.tapes)
        return 2 * (self.role is Role.SELECT and values.is_differentiable(self.result))


class Compound:
    """The `func` of a step that holds tapes: a branch or a loop."""

    tapes: Sequence[Tape]
    #: The positions of the arguments that it writes in place.
    written: Sequence[int]
    #: Some values of its arguments would make it raise, or never end.
    may_fail = True
    #: For each result and then each written argument: the arguments its gradient may reach.
    sources: Sequence[frozenset[int]]

    def __call__(self, *args: Any, flags: Flags | None = None) -> Sequence[torch.Tensor]:
        """Emit it."""
        raise NotImplementedError

    def validate(self, *args: Any) -> None:
        """Refuse what would be emitted wrongly on these arguments."""
        raise NotImplementedError

    def example_results(self, *args: Any) -> Sequence[torch.Tensor]:
        """Fake tensors of the results' shapes and dtypes."""
        raise NotImplementedError


@dataclass(eq=False)
class Tape:
    """`inputs` are the block's parameters. `lifted` stand for `free`, the values from outside."""

    inputs: list[torch.Tensor]
    lifted: list[Any]
    free: list[Any]
    steps: list[TapedCall]
    outputs: list[Any]
    settings: Settings
    #: The data-dependent sizes that the block made.
    own_symbols: set[sympy.Symbol]
    #: Those from outside, of which its operations need something, such as not to be 0.
    constrained: set[sympy.Symbol]
    recorder: Any
    #: Its outputs go to the user as they are.
    is_whole_call: bool = False

    def __post_init__(self) -> None:
        nested = [t for s in self.steps if isinstance(s.func, Compound) for t in s.func.tapes]
        self.roles: set[Role] = {s.role for s in self.steps}.union(*(t.roles for t in nested))
        self.random: bool = any(s.random for s in self.steps) or any(t.random for t in nested)
        self.may_fail: bool = any(step.may_fail for step in self.steps)
        self.flag_count: int = sum(step.flag_count for step in self.steps)
        self.writes: set[Hashable] = {
            internals.storage_of(tensor) for step in self.steps for tensor in step.written
        }

    def writes_to(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor) and internals.storage_of(value) in self.writes

    def writes_with_gradient_to(self, tensor: torch.Tensor) -> bool:
        storage = internals.storage_of(tensor)
        return any(
            step.settings.grad and storage in map(internals.storage_of, step.written)
            for step in self.steps
        )

    def gradient_sources(
        self,
        wanted: Sequence[Any],
        seeds: Sequence[_Sources] | None = None,
        decided: Callable[[TapedCall, list[_Sources]], list[_Sources]] | None = None,
    ) -> list[_Sources]:
        """For each tensor, the positions in `inputs + lifted` that its gradient may reach.

        `seeds` stand for those positions. `decided` gives the sources for a step that has flags.
        """
        starts = enumerate([*self.inputs, *self.lifted])
        made = {id(x): seeds[at] if seeds else frozenset([at]) for at, x in starts}
        written: dict[Hashable, frozenset[int]] = defaultdict(frozenset)

        def sources(tensor: Any) -> frozenset[int]:
            if not values.is_differentiable(tensor) or values.is_number(tensor):
                return frozenset()
            return made.get(id(tensor), frozenset()) | written[internals.storage_of(tensor)]

        for step in self.steps:
            if not step.settings.grad or _name_of(step.func) in _WITHOUT_GRADIENT:
                continue
            results = values.tensors(step.result)
            targets = [*results, *([] if step.func in effects.STATISTICS else step.written)]
            if isinstance(step.func, Compound):
                given = [[step.args[at] for at in positions] for positions in step.func.sources]
            else:
                given = [values.tensors((step.args, step.kwargs))] * len(targets)
            found = [frozenset[int]().union(*map(sources, tensors)) for tensors in given]
            if decided and step.flag_count:
                found = decided(step, list(map(sources, step.args)))
            for position, (target, reached) in enumerate(zip(targets, found, strict=True)):
                if position < len(results):
                    made.setdefault(id(target), reached)
                else:
                    written[internals.storage_of(target)] |= reached
        return [sources(tensor) for tensor in wanted]

    def play(
        self,
        inputs: Sequence[Any],
        free: Sequence[Any],
        perform: Callable[[TapedCall, Any, Any], Any],
    ) -> list[Any]:
        bindings = Bindings()
        bindings.bind(self.lifted, free)
        bindings.bind(self.inputs, inputs, sizes=True)
        for step in self.steps:
            args, kwargs = values.map_leaves(bindings.value_of, (step.args, step.kwargs))
            bindings.bind(step.result, perform(step, args, kwargs), sizes=True)
        return [bindings.value_of(output) for output in self.outputs]

    def emit(
        self, inputs: Sequence[Any], free: Sequence[Any], flags: Flags | None = None
    ) -> list[Any]:
        """Make the calls for real, or for PyTorch's tracer."""

        def perform(step: TapedCall, args: Any, kwargs: Any) -> Any:
            has_symbols = sizes.any_depends_on_data((args, kwargs))
            if flags is not None and step.flag_count:
                if isinstance(step.func, Compound):
                    kwargs = {"flags": flags}
                else:
                    flags.append(outcomes_of(args[0]))
            is_slow = has_symbols and not isinstance(step.func, Compound)
            with internals.uncached(mode, is_slow), portable.located(step.location):
                return self._emit_step(step, args, kwargs)

        mode = self.recorder.fake_mode
        return self.play(inputs, free, perform)

    def _is_needless(self, copy: TapedCall) -> bool:
        """Whether nothing can write to the copy or to its source, or the two share memory."""
        source, storage = copy.args[0], internals.storage_of(copy.args[0])
        if self.is_whole_call or storage == internals.storage_of(copy.result):
            return not self.is_whole_call
        outer = map(internals.storage_of, values.tensors(self.lifted))
        return not (storage in outer or self.writes_to(source) or self.writes_to(copy.result))

    def _emit_step(self, step: TapedCall, args: Any, kwargs: Any) -> Any:
        if step.role is Role.COPY and self._is_needless(step):
            return args[0]
        if _does_nothing(step) and not (self.is_whole_call or self.writes_to(step.result)):
            return args[0]
        func = step.func if self.is_whole_call else effects.without_list_writes(step.func)
        if step.settings == self.settings:
            return func(*args, **kwargs)
        settings = step.settings
        if self.settings.grad and not settings.grad and torch.compiler.is_exporting():
            # Export loses a change of grad mode in a block, but not a `detach`.
            args, kwargs = values.map_leaves(_detached, (args, kwargs))
            settings = Settings(True, settings.autocast)
        with settings.applied_over(self.settings):
            return func(*args, **kwargs)


def outcomes_of(test: torch.Tensor) -> torch.Tensor:
    return torch.stack([test, ~test]).cpu()


def no_flags(count: int) -> torch.Tensor:
    return torch.zeros(count, dtype=torch.bool, device="cpu")


def _does_nothing(step: TapedCall) -> bool:
    """As a cast to the type that a tensor has, and dropout outside training."""
    name = _name_of(step.func)
    if not step.args or step.written or "memory_format" in step.kwargs:
        return False
    if name == "dropout":
        return step.kwargs.get("training") is False
    return step.result is step.args[0] and name in ("float", "long", "to", "type_as")


_WITHOUT_GRADIENT = frozenset("detach data zeros_like ones_like new_zeros new_ones".split())


def _name_of(func: Any) -> str:
    name = getattr(func, "__name__", "")
    return str(func.__self__.__name__ if name == "__get__" else name)


def _detached(value: Any) -> Any:
    return value.detach() if values.is_differentiable(value) else value
