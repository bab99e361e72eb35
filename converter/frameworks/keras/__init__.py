"""The plug-in for Keras 3, on any of its back ends."""

from converter.frameworks.keras import masks, vocabulary  # noqa: F401  # They add their rules.
from converter.frameworks.keras.backend import KerasBackend

BACKEND = KerasBackend()
