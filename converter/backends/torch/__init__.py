"""The PyTorch back end."""

from converter.backends.torch.backend import TorchBackend

BACKEND = TorchBackend()

__all__ = ["BACKEND"]
