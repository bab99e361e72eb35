"""The plug-in for Keras 3, on any of its back ends."""

from converter.frameworks.keras import masks
from converter.frameworks.keras.backend import KerasBackend
from converter.state import structure

BACKEND = KerasBackend()

structure.ATTACHMENTS.append(masks.attached_to)
