"""The TensorFlow back end, and the functions that the runtime treats specially."""

from converter.frameworks.tensorflow.backend import TensorFlowBackend
from converter.runtime.library.calling.framework_calls import VOCABULARIES, Vocabulary

BACKEND = TensorFlowBackend()

#: With the methods of datasets and strategies.
_TRANSFORMATIONS = frozenset("""
    bucket_by_sequence_length cond cond_for_tf_v2 filter flat_map foldl foldr function
    group_by_window interleave map map_fn map_fn_v2 reduce run scan scan_v2 switch take_while
    vectorized_map while_loop while_loop_v2
""".split())  # fmt: skip

_TENSORFLOW = Vocabulary(_TRANSFORMATIONS, frozenset({"cast"}), ("assign", "scatter_"))
VOCABULARIES.update(tensorflow=_TENSORFLOW, tf_keras=_TENSORFLOW)
