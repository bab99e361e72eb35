"""The TensorFlow back end."""

from converter.backends.tensorflow.backend import TensorFlowBackend

BACKEND = TensorFlowBackend()
