"""`print` at run time, as an operator. PyTorch's own cannot be inside a branch or a loop."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from typing import Any

import torch

from converter.backends.torch import operands

_files: list[Any] = [None]


@torch.library.custom_op("converter::print", mutates_args=())
def _print(tensors: list[torch.Tensor], layout: str) -> torch.Tensor:
    file, parts = json.loads(layout)
    remaining = iter(tensors)
    text = "".join(
        part if isinstance(part, str) else str(next(remaining).item() if part else next(remaining))
        for part in parts
    )
    (sys.stderr if file == "stderr" else _files[file] or sys.stdout).write(text)
    return torch.ones((), dtype=torch.bool, device="cpu")


@_print.register_fake
def _(tensors: list[torch.Tensor], layout: str) -> torch.Tensor:
    return torch.empty((), dtype=torch.bool, device="cpu")


def layout_of(parts: Sequence[str | bool], file: Any) -> str:
    """Each part is text, or says whether the next tensor stands for a Python number."""
    if file is sys.stderr:
        return json.dumps(["stderr", parts])
    file = None if file is sys.stdout else file
    if file not in _files:
        _files.append(file)
    return json.dumps([_files.index(file), parts])


def emit(tensors: Sequence[torch.Tensor], layout: str) -> None:
    # The extra tensor gives the operator a device when there is nothing else to print.
    detached = [*(tensor.detach() for tensor in tensors), torch.empty(0, device="cpu")]
    operands.keep_alive(_print(detached, layout))
