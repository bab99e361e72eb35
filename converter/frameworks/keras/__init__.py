"""The plug-in for Keras 3, on any of its back ends."""

from converter.frameworks.keras import masks  # noqa: F401  # It adds its rules.
from converter.frameworks.keras.backend import KerasBackend

BACKEND = KerasBackend()
