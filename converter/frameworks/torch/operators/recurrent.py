"""Recurrent layers and packed sequences whose lengths depend on data.

Each function stands for the operator of its name, and gives NotImplemented where that will do.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from converter.conversion.callees import Callees
from converter.frameworks.torch import sizes
from converter.frameworks.torch.control import resizing
from converter.frameworks.torch.taping.session import THREAD
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry
from converter.runtime.library.containers import cells

Tensor = torch.Tensor
#: Takes the input's share of the gates, the hidden state's share, and the state.
Cell = Callable[..., Sequence[Tensor]]

#: On a packed sequence's `batch_sizes`: the steps and the batch of the tensor that was packed.
_PADDED = "_converter_padded"
#: A loop copies what it writes to. So it writes this many steps to a small tensor first.
_STEPS_IN_A_BLOCK = 32


def batch_of(batch_sizes: Tensor) -> Any:
    """`batch_sizes[0]`, if this is a packed sequence's."""
    if _PADDED not in vars(batch_sizes) or (session := THREAD.session) is None:
        return None
    is_written = session.storage_of(batch_sizes) in session.written_at
    return None if is_written else vars(batch_sizes)[_PADDED][1]


def _pack(padded: Tensor, lengths: Tensor, batch_first: bool) -> tuple[Tensor, Tensor]:
    padded = padded.transpose(0, 1) if batch_first else padded
    steps, batch = padded.shape[:2]
    if lengths.dim() != 1 or sizes.difference(lengths.shape[0], batch):
        raise RuntimeError(f"Expected `len(lengths)` to be equal to batch_size={batch}")
    _converted(_require_lengths)(lengths, steps)
    live = torch.arange(steps, device="cpu")[:, None] < lengths.cpu()
    longest = resizing.as_size(lengths.max(), 1)
    batch_sizes = resizing.resized(live.sum(1), [longest])
    vars(batch_sizes)[_PADDED] = steps, batch
    return padded[live.to(padded.device)], batch_sizes


def _require_lengths(lengths: Tensor, steps: int) -> None:
    if (lengths <= 0).any():
        raise RuntimeError("Length of all samples has to be greater than 0")
    if (lengths[1:] > lengths[:-1]).any():
        raise RuntimeError("`lengths` array must be sorted in decreasing order")
    if (lengths > steps).any():
        raise RuntimeError("A length is greater than the number of steps in the padded sequences")


def _live(batch_sizes: Tensor, steps: sizes.Int) -> Tensor:
    """For each step and sequence, whether the sequence has that step."""
    if (batch := batch_of(batch_sizes)) is None:
        batch = resizing.as_size(batch_sizes.max(), 1)
    counts = resizing.padded(batch_sizes, steps, is_known_to_fit=False)
    return torch.arange(batch, device="cpu") < counts[:, None]


def _unpacked(data: Tensor, live: Tensor, padding: float) -> Tensor:
    rows = torch.cat([data.new_full((1, *data.shape[1:]), padding), data])
    flat = live.flatten().long()
    return rows[(flat.cumsum(0) * flat).view(live.shape).to(data.device)]


def _pad(
    data: Tensor, batch_sizes: Tensor, batch_first: bool, padding: float, steps: sizes.Int
) -> tuple[Tensor, Tensor]:
    live = _live(batch_sizes, steps)
    padded = _unpacked(data, live, padding)
    return padded.transpose(0, 1) if batch_first else padded, live.sum(0)


def _lstm(given: Tensor, hidden: Tensor, _: Tensor, memory: Tensor) -> list[Tensor]:
    take, keep, new, show = (given + hidden).chunk(4, -1)
    memory = keep.sigmoid() * memory + take.sigmoid() * new.tanh()
    return [show.sigmoid() * memory.tanh(), memory]


def _gru(given: Tensor, hidden: Tensor, last: Tensor) -> list[Tensor]:
    ours, theirs = given.chunk(3, -1), hidden.chunk(3, -1)
    new = (ours[2] + (ours[0] + theirs[0]).sigmoid() * theirs[2]).tanh()
    return [new + (ours[1] + theirs[1]).sigmoid() * (last - new)]


def _tanh(given: Tensor, hidden: Tensor, _: Tensor) -> list[Tensor]:
    return [(given + hidden).tanh()]


def _relu(given: Tensor, hidden: Tensor, _: Tensor) -> list[Tensor]:
    return [(given + hidden).relu()]


def _layers(cell: Cell, data: Tensor, *rest: Any) -> Any:
    """The operator has two forms: for a packed sequence, and for a tensor."""
    if isinstance(rest[0], Tensor) and not rest[0].is_floating_point():
        batch_sizes, *options = rest
        steps = vars(batch_sizes).get(_PADDED, batch_sizes.shape)[0]
        live = _live(batch_sizes, steps).to(data.device)
        padded = _unpacked(data, live, 0.0)
        output, *last = _stack(cell, padded, live, batch_sizes.shape[0], *options)
        positions = resizing.resized(live.flatten().nonzero()[:, 0], data.shape[:1])
        return output.flatten(0, 1)[positions], *last
    *options, batch_first = rest
    data = data.transpose(0, 1) if batch_first else data
    if not sizes.depends_on_data(data.shape[0]):
        return NotImplemented
    _converted(_require_steps)(data.shape[0])
    output, *last = _stack(cell, data, None, data.shape[0], *options)
    return output.transpose(0, 1) if batch_first else output, *last


def _require_steps(steps: int) -> None:
    if steps == 0:
        raise RuntimeError("Expected sequence length to be larger than 0 in RNN")


def _stack(cell: Cell, data: Tensor, live: Tensor | None, steps: Any, *options: Any) -> Any:
    first, weights, has_biases, layers, dropout, is_training, is_bidirectional = options
    first = [first] if isinstance(first, Tensor) else first
    directions, last = 1 + is_bidirectional, []
    each = len(weights) // (layers * directions)
    steps, device = resizing.as_scalar(steps), data.device.type
    # Under autocast the CPU's GRU mixes its state with the gates, so the state keeps its type.
    is_cast = torch.is_autocast_enabled(device) and not (cell is _gru and device == "cpu")
    for layer in range(layers):
        data = F.dropout(data, dropout, True) if layer and is_training and dropout else data
        outputs = []
        for at in range(layer * directions, (layer + 1) * directions):
            of_input, of_hidden, *more = weights[at * each : (at + 1) * each]
            biases, projection = (more[:2], more[2:]) if has_biases else ([None] * 2, more)
            given = F.linear(data, of_input, biases[0])
            step = functools.partial(_step, cell, given, live, (of_hidden, biases[1]), projection)
            start = [part[at].to(given.dtype) if is_cast else part[at] for part in first]
            output, final = _converted(_sweep)(step, start, data.shape[0], steps, at % directions)
            outputs.append(output)
            last.append(final)
        data = torch.cat(outputs, -1)
    return data, *map(torch.stack, zip(*last, strict=True))


def _step(
    cell: Cell, given: Tensor, live: Any, linear: Any, projection: Any, time: Any, old: Any
) -> list[Tensor]:
    shown, *kept = cell(given[time], F.linear(old[0], *linear), *old)
    new = [F.linear(shown, *projection) if projection else shown, *kept]
    if live is None:
        return new
    return [torch.where(live[time][:, None], *pair) for pair in zip(new, old, strict=True)]


def _sweep(step: Any, now: list[Tensor], room: int, steps: Any, is_reversed: int) -> Any:
    """One layer in one direction. Rows of the output past `steps` mean nothing."""
    size, count = _STEPS_IN_A_BLOCK, int(steps)
    output = now[0].new_zeros((room // size + 1, size, *now[0].shape))
    for number in range((count + size - 1) // size):
        block = now[0].new_zeros((size, *now[0].shape))
        for offset in range(min(size, count - number * size)):
            done = number * size + offset
            now = step(count - 1 - done if is_reversed else done, now)
            block[offset] = now[0]
        output[number] = block
    times = torch.arange(room, device=output.device)
    times = (steps - 1 - times).clamp(min=0) if is_reversed else times
    return output.flatten(0, 1)[times], now


def _converted(function: Callable[..., Any]) -> Any:
    return Callees.of(state.session.options).own(function)


STAGED: dict[str, Callable[..., Any]] = {
    "_pack_padded_sequence": _pack,
    "_pad_packed_sequence": _pad,
    "lstm": functools.partial(_layers, _lstm),
    "gru": functools.partial(_layers, _gru),
    "rnn_tanh": functools.partial(_layers, _tanh),
    "rnn_relu": functools.partial(_layers, _relu),
}


@registry.interceptor(torch.nn.utils.rnn.pad_sequence)
def _pad_sequence(_: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    is_growing = args and cells.backend_if_growing(args[0])
    return _converted(_pad_growing)(*args, **kwargs) if is_growing else NotImplemented


def _pad_growing(
    sequences: Any,
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    if padding_side not in ("left", "right"):
        raise RuntimeError(
            f"Expected padding_side to be one of left or right, but got {padding_side}."
        )
    if len(sequences) == 0:
        raise RuntimeError("received an empty list of sequences")
    first, longest = sequences[0], max(len(each) for each in sequences)
    padded: Tensor = first.new_full((len(sequences), longest, *first.shape[1:]), padding_value)
    for at, each in enumerate(sequences):
        times = torch.arange(len(each), device=each.device)
        padded[at][times + (longest - len(each) if padding_side == "left" else 0)] = each
    return padded if batch_first else padded.transpose(0, 1).contiguous()
