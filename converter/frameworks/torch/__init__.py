"""The PyTorch back end, and the functions that the runtime treats specially."""

from types import FunctionType

from converter.frameworks.torch.backend import TorchBackend
from converter.runtime.library.calling.framework_calls import VOCABULARIES, Vocabulary

BACKEND = TorchBackend()

#: Not `cond`, `scan` and their like. They run dynamo, which cannot follow a converted callee.
_TRANSFORMATIONS = frozenset("""
    checkpoint grad grad_and_value hessian jacfwd jacobian jacrev jvp linearize tree_map vjp vmap
""".split())  # fmt: skip
_CONVERTED = frozenset("""
    ModuleDict.__getitem__ pack_sequence pad_packed_sequence unpack_sequence
""".split())  # fmt: skip


def _is_converted(function: FunctionType) -> bool:
    """Some optimizers branch on their state, and the tools for sequences on lengths."""
    is_optimizer = function.__globals__.get("__name__", "").startswith("torch.optim.")
    return is_optimizer or function.__code__.co_qualname in _CONVERTED


_TORCH = Vocabulary(_TRANSFORMATIONS, is_converted=_is_converted)
VOCABULARIES.update(torch=_TORCH, functorch=_TORCH)
