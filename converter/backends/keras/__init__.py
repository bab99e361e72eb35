"""The plug-in for Keras 3, on any of its back ends."""

from converter.backends.keras.backend import KerasBackend

BACKEND = KerasBackend()
