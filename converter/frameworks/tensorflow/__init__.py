"""The TensorFlow back end."""

from converter.frameworks.tensorflow.backend import TensorFlowBackend

BACKEND = TensorFlowBackend()
