"""The plug-in for Keras 3, on any of its back ends."""

from converter.backends.keras import masks
from converter.backends.keras.backend import KerasBackend
from converter.runtime.values import kinds
from converter.state import structure

BACKEND = KerasBackend()

kinds.MERGERS.insert(0, masks.merged)
structure.ATTACHMENTS.append(masks.attached_to)
