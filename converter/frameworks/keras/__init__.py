"""The plug-in for Keras 3, on any of its back ends, and the functions that it knows by name."""

from converter.frameworks.keras import masks  # noqa: F401  # It adds its rules.
from converter.frameworks.keras.backend import KerasBackend
from converter.runtime.library.calling.framework_calls import VOCABULARIES, Vocabulary

BACKEND = KerasBackend()

_TRANSFORMATIONS = frozenset("""
    apply_along_axis associative_scan cond fori_loop jvp map remat scan switch vectorize
    vectorized_map while_loop
""".split())  # fmt: skip

VOCABULARIES["keras"] = Vocabulary(_TRANSFORMATIONS, frozenset({"cast"}), ("assign",))
