"""Types of traced values."""

from converter.tracing.tensor_spec import TensorSpec
from converter.tracing.trace_type import TraceType
from converter.tracing.type_spec import TypeSpec
from converter.tracing.values import type_of

__all__ = ["TensorSpec", "TraceType", "TypeSpec", "type_of"]
