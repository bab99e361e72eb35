"""What a PyTorch call does besides returning: its writes, its random draws, whether it can fail."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F

from converter.frameworks.torch import internals, values

# These update running statistics without counting it as a write. Values are argument positions.
STATISTICS: dict[object, tuple[int, int, int, str]] = {
    F.batch_norm: (1, 2, 5, "training"),
    F.instance_norm: (1, 2, 5, "use_input_stats"),
    torch.batch_norm: (3, 4, 5, "training"),
    torch.native_batch_norm: (3, 4, 5, "training"),
    torch.instance_norm: (3, 4, 5, "use_input_stats"),
}
_LIST_OPERATORS = ("_foreach_", "_fused_", "_amp_foreach_")
_CHECK_THEIR_VALUES = ("linalg", "cholesky", "multinomial", "poisson", "binary_cross_entropy")
_INTEGER_DIVISIONS = ("div", "remainder", "fmod", "pow")
_MOVE_DATA = ("copy", "clone", "cat", "stack", "_like", "new_", "sum")


class Probe(internals.OperatorWatcher):
    """Notes what the operators under it do, from their schemas and tags."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.written: set[Hashable] = set()
        self.is_random = False
        #: Some values of the operands would make it raise.
        self.may_fail = False

    def watch(self, operator: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        parameters = internals.parameters_of(operator)
        given = dict(zip(parameters, args, strict=False), **kwargs)
        written = [value for name, value in given.items() if parameters.get(name)]
        self.written.update(map(internals.storage_of, values.tensors(written)))
        self.is_random |= _is_random(operator, given)
        self.may_fail = self.may_fail or _may_fail(operator, given)


def is_draw(node: torch.fx.Node) -> bool:
    if not hasattr(node.target, "tags"):
        return False
    given = dict(zip(internals.parameters_of(node.target), node.args, strict=False), **node.kwargs)
    return _is_random(node.target, given) and given.get("train") is not False


def _is_random(operator: Any, given: Mapping[str, Any]) -> bool:
    if torch.Tag.nondeterministic_seeded not in operator.tags:
        return False
    # Attention has the tag whether or not it drops anything.
    return "dropout_p" not in internals.parameters_of(operator) or bool(given.get("dropout_p"))


def _may_fail(operator: Any, given: Mapping[str, Any]) -> bool:
    name, operands = operator.name(), values.tensors(given)
    if operator.is_view:
        return False
    if not name.startswith("aten::") or any(part in name for part in _CHECK_THEIR_VALUES):
        return True
    if not any(x.dtype != torch.bool and not values.is_differentiable(x) for x in operands):
        return False
    if any(part in name for part in _INTEGER_DIVISIONS):
        divisor = given.get("other", given.get("exponent"))
        is_true = name == "aten::div.Tensor" or any(map(values.is_differentiable, operands))
        return not (is_true or type(divisor) in (int, float) and divisor > 0)
    if torch.Tag.pointwise in operator.tags:
        return False
    return not any(part in name for part in _MOVE_DATA)  # The integers may be positions.


def declared_writes(func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
    """The tensors that a call writes although their count of writes may stay as it is."""
    given: dict[int | str, Any] = {**dict(enumerate(args)), **kwargs}  # type: ignore[dict-item]
    written = _written_parameters(func)
    if func in STATISTICS:
        mean, variance, flag, flag_name = STATISTICS[func]
        is_updated = given.get(flag, given.get(flag_name))
        written = (mean, variance, "running_mean", "running_var") if is_updated else ()
    return values.tensors([given.get(key) for key in written])


def without_list_writes(func: Any) -> Any:
    """`func`, but one tensor at a time if it writes to lists of them, as no subgraph may."""
    name = getattr(func, "__name__", "").partition(".")[0]
    if not name.startswith(_LIST_OPERATORS) or not (written := _written_by_operator(name)):
        return func

    def call(*args: Any, **kwargs: Any) -> Any:
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        targets = values.tensors([given.get(key) for key in written])
        if len(targets) > 1 and name.startswith("_foreach_") and _feeds_itself(args):
            for at in range(len(targets)):
                call(
                    *(x[at : at + 1] if isinstance(x, list | tuple) else x for x in args), **kwargs
                )
            return args[0]
        results = values.tensors(getattr(internals.aten, name[:-1])(*args, **kwargs))
        for target, result in zip(targets, results, strict=True):
            target.copy_(result)
        return args[0]

    return call


def _feeds_itself(args: Sequence[Any]) -> bool:
    """Whether one position of the lists uses a tensor that another position writes."""
    written = {internals.storage_of(tensor): at for at, tensor in enumerate(args[0])}
    return any(
        written.get(internals.storage_of(tensor), at) != at
        for argument in args
        for at, tensor in enumerate(values.tensors(argument))
    )


def _written_parameters(func: Any) -> tuple[int | str, ...]:
    name = getattr(func, "__name__", "")
    if name.endswith("__"):
        is_augmented = name.startswith("__i") and hasattr(int, f"__r{name[3:]}")
        return (0,) if is_augmented or name == "__setitem__" else ()
    return _written_by_operator(name.partition(".")[0])


_LEAVE_CONTENTS = frozenset("requires_grad_ detach_ share_memory_ and_ or_ not_".split())


@functools.cache
def _written_by_operator(name: str) -> tuple[int | str, ...]:
    """Positions and names. `requires_grad_` and its like change no contents."""
    if not name.endswith("_") or name in _LEAVE_CONTENTS:
        return ()
    found: dict[int | str, None] = {0: None}
    for parameters in internals.overloads_of(name):
        for position, (parameter, is_written) in enumerate(parameters.items()):
            if is_written:
                found.update({position: None, parameter: None})
    return tuple(found)
