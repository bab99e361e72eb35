"""Runs a block's PyTorch calls on fake stand-ins, out of the tracer's sight, and tapes them."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import sympy
import torch

from converter.errors import StagingError
from converter.frameworks.torch import internals, sizes, values
from converter.frameworks.torch.sizes import symbols_in
from converter.frameworks.torch.taping import effects
from converter.frameworks.torch.taping.tape import Compound, Role, Settings, Tape, TapedCall

# These give at most as many items as their mask, or else their first argument, has.
_SELECTIONS = frozenset(
    "__getitem__ masked_select nonzero argwhere where unique unique_consecutive".split()
)


def perform(step: TapedCall) -> None:
    """Call the step's function, and note its result and the tensors that it wrote."""
    operands = values.tensors((step.args, step.kwargs))
    versions = [internals.version_of(tensor) for tensor in operands]
    step.result = step.func(*step.args, **step.kwargs)
    declared = effects.declared_writes(step.func, step.args, step.kwargs)
    step.written = [
        tensor
        for tensor, version in zip(operands, versions, strict=True)
        if internals.version_of(tensor) != version or any(tensor is other for other in declared)
    ]


class Recorder:
    """The tape of one block while it is being made.

    A tensor from outside is replaced by a stand-in, so the block's writes do not reach it.
    """

    def __init__(
        self, fake_mode: Any, storages: dict[Hashable, Hashable], models: dict[int, torch.Tensor]
    ) -> None:
        self.fake_mode = fake_mode
        self._storages = storages
        self._models = models
        self._settings = Settings.current()
        self._in_custom_function = internals.in_custom_function()
        self._inputs: list[torch.Tensor] = []
        self._steps: list[TapedCall] = []
        self._own: dict[int, torch.Tensor] = {}
        self.own_symbols: set[sympy.Symbol] = set()
        #: The symbols from outside of which its steps need something.
        self.constrained: set[sympy.Symbol] = set()
        self._loop_sizes: dict[sizes.Varying | None, torch.SymInt] = {}
        self._stand_ins: dict[int, torch.Tensor] = {}
        self._originals: dict[int, torch.Tensor] = {}

    @contextlib.contextmanager
    def faking(self) -> Iterator[None]:
        # Whatever we learn here is learnt again, under new names, when the tape is emitted.
        forgetting = self.fake_mode.shape_env.ignore_fresh_unbacked_symbols()
        with self.fake_mode, forgetting, contextlib.ExitStack() as stack:
            if torch.is_inference_mode_enabled():  # It would stop the count of writes.
                stack.enter_context(torch.inference_mode(False))
                stack.enter_context(torch.no_grad())
            yield

    def add_input(
        self, shape: Sequence[Any], dtype: torch.dtype, device: Any, has_gradient: bool = False
    ) -> torch.Tensor:
        with self.faking():
            tensor = torch.empty(list(map(self._input_size, shape)), dtype=dtype, device=device)
            if has_gradient:
                with torch.enable_grad():
                    tensor = tensor.requires_grad_().clone()
        self._inputs.append(tensor)
        self._own[id(tensor)] = tensor
        return tensor

    def _input_size(self, size: Any) -> sizes.Int:
        if not isinstance(size, sizes.Varying | sizes.Growing):
            return sizes.first_size(size)
        key = size if isinstance(size, sizes.Varying) else None
        if key not in self._loop_sizes:
            self._loop_sizes[key] = internals.new_size(key.lowest if key else 0, None)
            self.own_symbols.update(symbols_in([self._loop_sizes[key]]))
            if key is None:
                sizes.note_count(self._loop_sizes[key])
        if isinstance(size, sizes.Growing):
            return sizes.first_size(size) + size.step * self._loop_sizes[None]
        return self._loop_sizes[key]

    def resumes(self, earlier: Recorder) -> bool:
        """Start from the steps of a block that has ended, if that is the same as making them."""
        if self._own or self._steps or earlier._inputs or self._settings != earlier._settings:
            return False
        self._steps, self._own = list(earlier._steps), dict(earlier._own)
        self._stand_ins, self._originals = dict(earlier._stand_ins), dict(earlier._originals)
        self.own_symbols, self.constrained = set(earlier.own_symbols), set(earlier.constrained)
        return True

    def outside(self, nest: Any) -> Any:
        return values.map_leaves(lambda leaf: self._originals.get(id(leaf), leaf), nest)

    def has_made(self, tensor: torch.Tensor) -> bool:
        return id(tensor) in self._own

    def run(self, step: TapedCall) -> Any:
        if self._settings.grad and internals.in_custom_function() > self._in_custom_function:
            raise StagingError(
                "Code that is not converted applies a `torch.autograd.Function` here, and its "
                "backward would be lost. Call its `apply` from converted code, or trace under "
                "`torch.no_grad()`."
            )
        has_symbols = sizes.any_depends_on_data((step.args, step.kwargs))
        with internals.uncached(self.fake_mode, has_symbols), self.faking():
            step.args, step.kwargs = values.map_leaves(self._inside, (step.args, step.kwargs))
            if isinstance(step.func, Compound):
                step.func.validate(*step.args)
                step.result = step.func.example_results(*step.args)
                step.written = [step.args[position] for position in step.func.written]
                step.may_fail = step.func.may_fail
            else:
                self._perform(step)
        made = list(values.leaves(step.result))
        is_query = not made and not step.written and step.result is not None
        if not is_query or step.role is Role.EFFECT or isinstance(step.func, Compound):
            self._steps.append(step)
            self._adopt(step, made)
        return self.outside(step.result)

    def stand_ins(self, nest: Any) -> Any:
        with self.faking():
            return values.map_leaves(self._inside, nest)

    def finish(self, outputs: Sequence[Any], constrained: set[sympy.Symbol]) -> Tape:
        outputs = self.stand_ins(list(outputs))
        used = [[(step.args, step.kwargs) for step in self._steps], outputs]
        lifted: dict[Any, Any] = {}
        for leaf in values.leaves(used):
            if id(leaf) in self._originals:
                lifted[id(leaf)] = leaf
            elif isinstance(leaf, values.SYMBOLIC):
                lifted.update(self._outer_parts(leaf))
        # A branch or loop needs the sizes of its results, and the symbols that it must rename.
        shapes = [x.shape for x in values.tensors([self._inputs, outputs])]
        for shape in shapes:
            if sizes.depends_on_data(*shape):
                for size in values.leaves(shape):
                    lifted.update(self._outer_parts(size))
        everything = [*lifted.values(), *self._inputs]
        integers = [x for x in everything if isinstance(x, torch.Tensor | torch.SymInt)]
        symbols = symbols_in(integers)
        self.constrained = constrained = (constrained | self.constrained) & symbols.keys()
        for symbol in sorted(symbols.keys() - self.own_symbols if constrained else (), key=str):
            lifted.setdefault(symbol, internals.from_symbol(symbol, symbols[symbol]))
        free = [self._originals.get(id(leaf), leaf) for leaf in lifted.values()]
        stand_ins = list(lifted.values())
        steps, symbols_of = self._steps, (self.own_symbols, constrained)
        return Tape(
            self._inputs, stand_ins, free, steps, outputs, self._settings, *symbols_of, self
        )

    def _perform(self, step: TapedCall) -> None:
        operands = values.tensors((step.args, step.kwargs))
        outer = [tensor for tensor in operands if id(tensor) in self._originals]
        before = [_geometry(tensor) for tensor in outer]
        with effects.Probe() as probe:
            perform(step)
        step.random, step.may_fail = probe.is_random, probe.may_fail
        step.written += [
            tensor
            for tensor in operands
            if internals.storage_of(tensor) in probe.written
            and not any(tensor is other for other in step.written)
        ]
        if before != [_geometry(tensor) for tensor in outer]:
            raise StagingError(
                "This changes the shape of a tensor in place, and the tensor comes from outside "
                "the staged code. Use the method without the trailing underscore."
            )

    def _adopt(self, step: TapedCall, made: Sequence[Any]) -> None:
        symbols = symbols_in(made)
        if symbols:
            unbacked = self.fake_mode.shape_env.is_unbacked_symint
            fresh = symbols.keys() - symbols_in(list(values.leaves((step.args, step.kwargs))))
            fresh = {s for s in fresh if not s.is_integer or unbacked(s)}
            self.own_symbols.update(fresh)
            if fresh and getattr(step.func, "__name__", "") in _SELECTIONS:
                _note_ceilings(step, fresh)
        self._own.update((id(tensor), tensor) for tensor in values.tensors(made))

    def _outer_parts(self, symbolic: Any) -> dict[Any, Any]:
        expression = internals.expression_of(symbolic)
        outer = expression.free_symbols - self.own_symbols
        if outer and outer == expression.free_symbols:
            return {expression: symbolic}
        return {s: internals.from_symbol(s, symbolic) for s in sorted(outer, key=str)}

    def _inside(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or id(value) in self._own:
            return value
        if id(value) not in self._stand_ins:
            stand_in = self._stand_ins[id(value)] = _stand_in_for(
                self._models.get(id(value), value)
            )
            values.mark_either(stand_in, [value])
            self._own[id(stand_in)] = stand_in
            self._originals[id(stand_in)] = value
            storage = internals.storage_of(value)
            self._storages[internals.storage_of(stand_in)] = self._storages.get(storage, storage)
        return self._stand_ins[id(value)]


def _stand_in_for(tensor: torch.Tensor) -> torch.Tensor:
    if internals.is_transformed(tensor) or tensor.layout != torch.strided:
        raise StagingError(
            "Sparse tensors, `torch.vmap` and `torch.func` transforms cannot be staged. "
            "Move this out of the converted function."
        )
    stand_in = torch.empty_strided(
        tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device
    )
    if not tensor.requires_grad:
        return stand_in
    with torch.enable_grad():
        stand_in.requires_grad_()
        return stand_in if tensor.is_leaf else stand_in.clone()


def _geometry(tensor: torch.Tensor) -> list[Any]:
    sizes = [*tensor.shape, *tensor.stride()]
    return [n if isinstance(n, int) else internals.expression_of(n) for n in sizes]


def _note_ceilings(step: TapedCall, fresh: set[sympy.Symbol]) -> None:
    operands = values.tensors((step.args, step.kwargs))
    masks = [x for x in operands[1:] if x.dtype == torch.bool] or operands[:1]
    for size in values.leaves([x.shape for x in values.tensors(step.result)]):
        if internals.expression_of(size) in fresh:
            sizes.note_ceilings(size, [sizes.expression(masks[0].numel())])
