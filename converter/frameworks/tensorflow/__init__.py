"""The TensorFlow back end."""

from converter.frameworks.tensorflow import vocabulary  # noqa: F401
from converter.frameworks.tensorflow.backend import TensorFlowBackend

BACKEND = TensorFlowBackend()
