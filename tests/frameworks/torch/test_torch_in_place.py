"""Every operator that PyTorch says writes in place is seen to, inside a staged block."""

import warnings

import pytest
import torch
from torch_tracers import assert_stages

from converter import StagingError
from converter.frameworks.torch import BACKEND
from converter.frameworks.torch.taping.blocks import record

X = torch.tensor([1.0, 2.0, 3.0])
NUMBERS = {"number": 2, "float": 0.5, "int": 0, "bool": False, "List[number]": [2, 3]}


def in_place_operators():
    for qualified in sorted(torch._C._dispatch_get_all_op_names()):
        name, _, overload = qualified.removeprefix("aten::").partition(".")
        is_plain = not any(part in name for part in ("::", "sparse", "resize", "mkldnn", "quant"))
        # The other private ones trust their arguments. The optimizers' have tests of their own.
        is_checked = not name.startswith("_") or name.startswith(("_foreach_", "__"))
        if name.endswith("_") and is_plain and is_checked:
            yield getattr(getattr(torch.ops.aten, name), overload or "default")


def arguments_for(operator, dtype):
    def tensor():
        return torch.tensor([[1.5, 2.0], [3.0, 0.25]]).to(dtype)

    makers = {"Tensor": tensor, "List[Tensor]": lambda: [tensor(), tensor()]}
    args, kwargs = [], {}
    for argument in operator._schema.arguments:
        if not argument.has_default_value():
            kind = str(argument.type)
            value = makers[kind]() if kind in makers else NUMBERS[kind]
            kwargs.update({argument.name: value}) if argument.kwarg_only else args.append(value)
    return args, kwargs


def changed_by(operator, dtype):
    """The positions of the tensors whose contents an eager call changes."""
    try:
        args, kwargs = arguments_for(operator, dtype)
        tensors = [x for x in torch.utils._pytree.tree_leaves(args) if torch.is_tensor(x)]
        before = [x.clone() for x in tensors]
        operator(*args, **kwargs)
    except (KeyError, RuntimeError, IndexError, ValueError, TypeError):
        return []  # It wants other arguments.
    pairs = enumerate(zip(tensors, before, strict=True))
    return [at for at, (x, was) in pairs if x.shape == was.shape and not torch.equal(x, was)]


def test_each_in_place_operator_is_seen_to_write_or_is_refused():
    seen, missed = set(), []
    for operator in in_place_operators():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            dtype = next((d for d in (torch.float32, torch.int64) if changed_by(operator, d)), None)
            if dtype is None:
                continue
            args, kwargs = arguments_for(operator, dtype)
            try:
                tape = record(lambda: [operator(*args, **kwargs)][:0], [])  # noqa: B023
            except (StagingError, RuntimeError, NotImplementedError):
                continue
            changed = changed_by(operator, dtype)
        tensors = [x for x in torch.utils._pytree.tree_leaves(args) if torch.is_tensor(x)]
        pairs = zip(tape.lifted, tape.free, strict=True)
        written = {id(tensor) for stand_in, tensor in pairs if tape.writes_to(stand_in)}
        seen.add(operator)
        if any(id(tensors[at]) not in written for at in changed):
            missed.append(operator)
    assert not BACKEND.is_tracing()
    assert not missed
    assert len(seen) > 200 and torch.ops.aten._foreach_mul_.Scalar in seen


def scales_two(x):
    a, b = x * 1, x + 1
    if x.sum() > 0:
        torch._foreach_mul_([a, b], 10.0)
    while a.sum() < 100:
        torch._foreach_add_([a, b], [x.abs() * 9, a])
    return a, b


def writes_through_a_scalar_mask(x):
    total = x.sum()
    total[total < 0] = 0
    return total


@pytest.mark.parametrize("function", [writes_through_a_scalar_mask, scales_two])
def test_the_write_is_made(tracer, function):
    assert_stages(tracer, function, X, -X)
