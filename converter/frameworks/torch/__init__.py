"""The PyTorch back end."""

from converter.frameworks.torch import vocabulary  # noqa: F401
from converter.frameworks.torch.backend import TorchBackend

BACKEND = TorchBackend()

__all__ = ["BACKEND"]
