"""The functions of Keras that the runtime treats specially."""

from converter.runtime.library.calling.framework_calls import VOCABULARIES, Vocabulary

_TRANSFORMATIONS = frozenset("""
    apply_along_axis associative_scan cond fori_loop jvp map remat scan switch vectorize
    vectorized_map while_loop
""".split())  # fmt: skip

VOCABULARIES["keras"] = Vocabulary(_TRANSFORMATIONS, frozenset({"cast"}), ("assign",))
