"""`print` at run time, as an operator. PyTorch's own cannot be inside a branch or a loop."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from typing import Any

import torch

from converter.backends.values import Field, text_of
from converter.errors import Location
from converter.frameworks.torch import internals
from converter.frameworks.torch.control import operands

_files: list[Any] = [None]


@torch.library.custom_op("converter::print", mutates_args=())
def _print(tensors: list[torch.Tensor], layout: str) -> torch.Tensor:
    if not internals.is_recomputing():
        _write(tensors, layout)
    return torch.ones((), dtype=torch.bool, device="cpu")


def _write(tensors: list[torch.Tensor], layout: str) -> None:
    file, parts, *_ = json.loads(layout)
    text = text_of((x if isinstance(x, str) else _field(x) for x in parts), tensors)
    (sys.stderr if file == "stderr" else _files[file] or sys.stdout).write(text)


def _field(stored: Any) -> Field:
    """Programs that the first release exported say only whether the tensor is a number."""
    return Field(None, "{!s}", stored) if isinstance(stored, bool) else Field(None, *stored)


@_print.register_fake
def _(tensors: list[torch.Tensor], layout: str) -> torch.Tensor:
    return torch.empty((), dtype=torch.bool, device="cpu")


def layout_of(parts: Sequence[str | tuple[Any, ...]], file: Any) -> str:
    """Each part is text, or the next tensor's field without its value."""
    # ONNX cannot take the operator, and its error shows only the arguments.
    where = [f"print at {Location.current()}"] if torch.compiler.is_exporting() else []
    if file is sys.stderr:
        return json.dumps(["stderr", parts, *where])
    file = None if file is sys.stdout else file
    if file not in _files:
        _files.append(file)
    return json.dumps([_files.index(file), parts, *where])


def emit(tensors: Sequence[torch.Tensor], layout: str) -> None:
    # The extra tensor gives the operator a device when there is nothing else to print.
    detached = [*(tensor.detach() for tensor in tensors), torch.empty(0, device="cpu")]
    operands.keep_alive(_print(detached, layout))
