"""`copy.deepcopy` of a traced tensor, and `numpy()` of one that no input decides."""

from __future__ import annotations

from typing import Any, NoReturn

import torch

from converter.errors import StagingError
from converter.frameworks.torch import internals, values
from converter.frameworks.torch.taping.session import Session
from converter.frameworks.torch.taping.tape import Role
from converter.state.markers import ATOMS


def deep_copy(session: Session, tensor: torch.Tensor, memo: dict[Any, Any]) -> torch.Tensor:
    if values.is_number(tensor):
        return tensor
    if not tensor.is_leaf:
        raise RuntimeError(
            "Only Tensors created explicitly by the user (graph leaves) support the deepcopy "
            "protocol at the moment."
        )
    if tensor.requires_grad and torch.is_grad_enabled():
        raise StagingError(
            "A deep copy of a tensor that needs a gradient is a new leaf, which compiled code "
            "cannot make. Copy it outside, or trace under `torch.no_grad()`."
        )
    key = deep_copy, session.storage_of(tensor)
    if key not in memo:
        copied = memo[key] = session.run(_copy, tensor)
    else:  # Eagerly the two copies share memory, so a write to one is refused if the other is read.
        copied = session.run(_copy_beside, memo[key], tensor, role=Role.PICK)
    for name, value in vars(tensor).items():
        if not name.startswith("_") and not hasattr(copied, name):  # The others are the tracer's.
            if type(value) not in ATOMS:
                raise StagingError(
                    f"A deep copy of a traced tensor cannot copy its attribute `{name}`. Use "
                    "`.clone()`, and copy the attribute yourself."
                )
            setattr(copied, name, value)
    return copied  # type: ignore[no-any-return]


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone()


def _copy_beside(_: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    return _copy(tensor)


def as_numpy(session: Session, tensor: torch.Tensor, name: str, *args: Any, **kwargs: Any) -> Any:
    """None if an input decides it. Eagerly the two share memory, so neither may be written."""
    if (found := session.known.contents_and_sources(tensor)) is None:
        return None
    contents, sources = found
    with internals.tracer_suspended():
        array = getattr(contents.clone(), name)(*args, **kwargs)
    array.flags.writeable = False
    session.read_only.update(dict.fromkeys(map(session.storage_of, sources), _refuse_write))
    session.is_idle = False
    return array


def _refuse_write() -> NoReturn:
    raise StagingError(
        "This writes to a tensor whose contents NumPy was given while tracing. The array would "
        "not see the write. Call `.clone()` on the tensor first."
    )
