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
    """These branch on an optimizer's state, a distribution's arguments, or a sequence's length."""
    module = function.__globals__.get("__name__", "")
    return (
        module.startswith(("torch.optim.", "torch.distributions."))
        or function.__code__.co_qualname in _CONVERTED
    )


_TORCH = Vocabulary(_TRANSFORMATIONS, is_converted=_is_converted)
VOCABULARIES.update(torch=_TORCH, functorch=_TORCH)
