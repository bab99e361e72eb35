"""How values cross into and out of a higher-order operator, by PyTorch's rules.

Operands are tensors or symbolic ints, share no memory, and are not written. Results are new.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import torch

from converter.errors import Location, StagingError
from converter.frameworks.torch import internals, values
from converter.frameworks.torch.control import resizing
from converter.frameworks.torch.taping.bindings import Bindings
from converter.frameworks.torch.taping.tape import Compound, Role, Tape

_HALF = 2**32


class Operands:
    """What some tapes take from outside, each value once. The written ones are hidden results."""

    def __init__(self, tapes: Sequence[Tape], location: Location | None) -> None:
        self._tapes = tapes
        self._location = location
        free = {_identity(value): value for tape in tapes for value in tape.free}
        order = {identity: position for position, identity in enumerate(free)}
        self.values = list(free.values())
        self._positions = [[order[_identity(value)] for value in tape.free] for tape in tapes]
        self.written = sorted(
            {
                position
                for tape, positions in zip(tapes, self._positions, strict=True)
                for stand_in, position in zip(tape.lifted, positions, strict=True)
                if tape.writes_to(stand_in)
            }
        )
        self.constrained = set().union(*(tape.constrained for tape in tapes))
        self.has_effects = any(Role.EFFECT in tape.roles for tape in tapes)

    def split(self, operands: Sequence[Any]) -> list[list[Any]]:
        """Each tape's share of the operands."""
        return [[operands[position] for position in positions] for positions in self._positions]

    def bindings(self, operands: Sequence[Any]) -> Bindings:
        """What the tapes' symbols are, given these operands."""
        bindings = Bindings()
        bindings.bind(self.values, operands, sizes=True)
        return bindings

    def with_own_symbols(
        self, operands: Sequence[Any], inputs: Sequence[Any] = (), state: Sequence[Any] = ()
    ) -> tuple[list[Any], list[Any]]:
        """The operands and the state, such that a block's demands on their sizes stay inside it."""
        given = [*operands, *state]
        if self.constrained:
            given = resizing.with_own_symbols([*self.values, *inputs], given, self.constrained)
        return given[: len(operands)], given[len(operands) :]

    def results_of(self, side: int) -> list[Any]:
        """One tape's outputs, then its stand-in or None for each written operand."""
        lifted = dict(zip(self._positions[side], self._tapes[side].lifted, strict=True))
        return [*self._tapes[side].outputs, *map(lifted.get, self.written)]

    def gradient_sources(self, side: int) -> list[frozenset[int]]:
        """For one tape's outputs, then the written operands: which inputs, then operands."""
        tape, positions = self._tapes[side], self._positions[side]
        count = len(tape.inputs)
        renumbered = [*range(count), *(count + position for position in positions)]
        wanted = self.results_of(side)
        found = [frozenset(renumbered[at] for at in s) for s in tape.gradient_sources(wanted)]
        for at, position in enumerate(self.written, len(tape.outputs)):
            found[at] |= {count + position}
        return found

    def unpack(self, operands: Sequence[Any], differentiable: bool) -> list[Any]:
        """Undo `pack` inside a block, and copy what the block may write."""
        unpacked = []
        for position, (recorded, value) in enumerate(zip(self.values, operands, strict=True)):
            if isinstance(recorded, (torch.SymFloat, torch.SymBool)):
                value = value.item()
            value = with_dense_gradient(value) if differentiable else value
            unpacked.append(value.clone() if position in self.written else value)
        return unpacked

    def pack(self, operands: Sequence[Any], differentiable: bool) -> list[Any]:
        packed, seen = [], set[Hashable]()
        for position, (recorded, value) in enumerate(zip(self.values, operands, strict=True)):
            if isinstance(recorded, (torch.SymFloat, torch.SymBool)):
                dtype = torch.bool if isinstance(recorded, torch.SymBool) else torch.float64
                value = torch.scalar_tensor(value, dtype=dtype, device="cpu")
            elif isinstance(value, torch.Tensor):
                if differentiable and may_need_gradient(value):
                    # Its gradient must have one layout on every path.
                    value = value.contiguous()
                # Backward runs the block again, and must not see any write made since.
                is_parameter = value.requires_grad and internals.base_of(value).is_leaf
                may_change = position in self.written or (differentiable and not is_parameter)
                value = value.clone() if may_change else unshared(value, seen)
            packed.append(value)
        return packed

    def write_back(self, operands: Sequence[Any], results: Sequence[torch.Tensor]) -> None:
        for position, result in zip(self.written, results, strict=True):
            target = operands[position]
            if self._is_written_with_gradient(position):
                target.copy_(result)
            else:
                target.detach().copy_(result.detach())

    def _is_written_with_gradient(self, position: int) -> bool:
        return any(
            tape.writes_with_gradient_to(tape.lifted[positions.index(position)])
            for tape, positions in zip(self._tapes, self._positions, strict=True)
            if position in positions
        )

    def refuse_wrong_gradients(
        self, compound: Compound, inputs: Sequence[Any], results: Sequence[Any], may_draw: bool
    ) -> None:
        if not any(needing_gradients(compound, inputs)):
            return
        if not may_draw and any(tape.random for tape in self._tapes):
            problem = "draws random numbers, and PyTorch's backward pass would draw new ones"
            advice = "Draw them before the block"
        elif any(tensor.is_complex() for tensor in values.tensors([inputs, results])):
            problem = "has complex inputs or results, whose gradients PyTorch drops"
            advice = "Pass `torch.view_as_real` of them"
        elif torch.compiler.is_exporting() and any(
            Role.CUSTOM_GRADIENT in tape.roles for tape in self._tapes
        ):
            problem = "applies a `torch.autograd.Function`, whose backward export drops"
            advice = "Use `torch.library.custom_op`"
        else:
            return
        raise StagingError(
            f"This staged block {problem}. {advice}, or trace under `torch.no_grad()`.",
            self._location,
        )


def _identity(value: Any) -> Hashable:
    return id(value) if isinstance(value, torch.Tensor) else internals.expression_of(value)


def fresh(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def unshared(tensor: torch.Tensor, seen: set[Hashable]) -> torch.Tensor:
    """`tensor`, or a copy if its storage has been seen."""
    storage = internals.storage_of(tensor)
    if storage in seen:
        return tensor.clone()
    seen.add(storage)
    return tensor


def new_results(
    results: Sequence[torch.Tensor], inputs: Sequence[Any], dense: Iterable[torch.Tensor] = ()
) -> tuple[Any, ...]:
    """`results` as contiguous tensors that share nothing with each other or with `inputs`."""
    seen = {internals.storage_of(tensor) for tensor in values.tensors(inputs)}
    known = set(map(id, dense))
    return tuple(
        unshared(x, seen) if id(x) in known or _is_canonical(x) else fresh(x) for x in results
    )


def _is_canonical(tensor: torch.Tensor) -> bool:
    """Whether it is dense, and stays so however a later pass lays out the operator that made it."""
    if any(type(stride) is not int for stride in tensor.stride()):
        return False
    return internals.base_of(tensor) is tensor and tensor.stride() in ((), (1,))


def with_dense_gradient(value: Any) -> Any:
    """The gradient of `select` is a new contiguous tensor, whatever layout arrives."""
    return value.unsqueeze(0).select(0, 0) if may_need_gradient(value) and value.dim() else value


def may_need_gradient(value: Any) -> bool:
    if torch.compiler.is_exporting():  # Its callers may ask more than its example did.
        return values.is_differentiable(value)
    return isinstance(value, torch.Tensor) and value.requires_grad


def needing_gradients(compound: Compound, args: Sequence[Any]) -> list[bool]:
    """Which results and written arguments would need a gradient in eager code.

    PyTorch's operators say that all do, which would tie a buffer to the autograd graph.
    """
    needs = [may_need_gradient(value) for value in args]
    for position in compound.written:
        if not args[position].requires_grad and internals.is_graph_input(args[position]):
            needs[position] = False
    return [torch.is_grad_enabled() and any(needs[at] for at in s) for s in compound.sources]


def pruned(results: Sequence[torch.Tensor], needs: Sequence[bool]) -> list[torch.Tensor]:
    return [
        result if needed or not values.is_differentiable(result) else result.detach()
        for result, needed in zip(results, needs, strict=True)
    ]


def like(tensor: torch.Tensor, shape: Sequence[Any], differentiable: bool) -> torch.Tensor:
    """A fake result of `tensor`'s dtype and device."""
    result = torch.empty(shape, dtype=tensor.dtype, device=tensor.device)
    if differentiable and values.is_differentiable(result):
        return result.requires_grad_().clone()
    return result


def as_float(tensor: torch.Tensor) -> torch.Tensor:
    """The backward of `cond` fails unless every result is a float. This loses no bits."""
    if values.is_differentiable(tensor):
        return tensor
    if tensor.dtype != torch.int64:
        return tensor.to(torch.float32 if tensor.dtype.itemsize < 4 else torch.float64)
    low = tensor % _HALF
    return torch.stack([(tensor - low).div(_HALF, rounding_mode="trunc"), low]).to(torch.float64)


def from_float(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    if dtype.is_floating_point or dtype.is_complex:
        return tensor
    whole = tensor.to(dtype)
    return whole[0] * _HALF + whole[1] if dtype == torch.int64 else whole


def keep_alive(token: torch.Tensor) -> None:
    """PyTorch drops an operator whose results are unused, whatever is inside it."""
    internals.assert_async(token, "unreachable")


def without_gradient(value: Any) -> Any:
    """Keeps autograd, and its limits, out of an operator that passes no gradient on."""
    wanted = isinstance(value, torch.Tensor) and value.requires_grad and torch.is_grad_enabled()
    return value.detach() if wanted else value
