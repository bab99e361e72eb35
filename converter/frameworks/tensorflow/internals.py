"""Every private name of TensorFlow that the back end uses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.eager.polymorphic_function import concrete_function, function_type_utils
from tensorflow.python.framework import auto_control_deps_utils, func_graph, ops, random_seed
from tensorflow.python.ops import (
    control_flow_util,
    control_flow_v2_func_graphs,
    handle_data_util,
    tensor_array_ops,
)
from tensorflow.python.saved_model import save_context
from tensorflow.python.trackable import data_structures

SymbolicTensor = tf.__internal__.SymbolicTensor
#: The base of all that can stand for a tensor, such as a Keras variable.
TensorLike = tf.__internal__.types.Tensor
CompositeTensor = tf.__internal__.CompositeTensor

is_saving: Callable[[], bool] = save_context.in_save_context
without_tapes = record.stop_recording
with_flow = tensor_array_ops.build_ta_with_new_flow
has_numpy_promotion = ops.is_numpy_style_type_promotion
#: What a variant tensor holds, such as the shape of a TensorArray's elements.
contents_of = handle_data_util.get_resource_handle_data
set_contents = handle_data_util.set_handle_data


def graph_of(block: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """Unlike `tf.function`, this runs `block` just once even if it creates a variable."""
    outer = tf.compat.v1.get_default_graph()
    graph = control_flow_v2_func_graphs.ControlFlowFuncGraph("block", outer._collections)
    # With a global seed, each graph counts from 0, and all blocks would draw the same numbers.
    counts = random_seed._graph_to_seed_dict
    counts[graph] = counts.get(outer, 0)
    func_graph.func_graph_from_py_func("block", block, (), {}, list(inputs), graph)
    counts[outer] = counts[graph]
    return graph


def function_of(graph: Any) -> Callable[[list[Any]], Any]:
    kind = function_type_utils.derive_from_graph(graph)
    function = concrete_function.ConcreteFunction.from_func_graph(graph, kind, {})
    return lambda inputs: function._call_flat(inputs, function.captured_inputs)


def set_flow(array: Any, flow: Any) -> None:
    array._implementation = with_flow(array, flow)._implementation


def is_for_xla() -> bool:
    return bool(control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()))


def written_handles(operation: Any) -> list[Any]:
    """The variables that it may assign to, by their handles outside every graph."""
    found = []
    for handle in auto_control_deps_utils.get_read_write_resource_inputs(operation)[1]:
        while tf.is_symbolic_tensor(handle):
            captures = getattr(handle.graph, "captures", ())
            handle = next((outer for outer, inner in captures if inner is handle), None)
        found += [] if handle is None else [handle]
    return found


def run_after(operation: Any, earlier: Any) -> None:
    operation._add_control_input(earlier)


def numpy_getitem(tensor: Any, index: Any) -> Any:
    """What `tensor[index]` does once NumPy behaviour is enabled."""
    return tensor._numpy_style_getitem(index)


def has_numpy_slicing() -> bool:
    return bool(ops._numpy_style_slicing)


def with_python_function(function: Any, python_function: Any) -> Callable[..., Any]:
    """A `tf.function` with the same options, and traces of its own."""
    rebuilt: Callable[..., Any] = tf.__internal__.decorator.make_decorator(
        python_function, function._clone(python_function), "tf.function"
    )
    return rebuilt


#: For each wrapper, the attributes that hold its contents and its copy of them.
WRAPPERS = {
    data_structures.ListWrapper: ("_storage", "_last_wrapped_list_snapshot"),
    data_structures._DictWrapper: ("__wrapped__", "_self_last_wrapped_dict_snapshot"),
    data_structures._TupleWrapper: ("__wrapped__", None),
}


def wrapped_by(wrapper: Any) -> Any:
    return getattr(wrapper, WRAPPERS[type(wrapper)][0])


def trust_contents(wrapper: Any) -> None:
    if copy := WRAPPERS[type(wrapper)][1]:
        setattr(wrapper, copy, wrapped_by(wrapper))


def as_control_output(tensor: Any) -> Any:
    """Have whatever waits for the function that is being traced wait for `tensor`."""
    tensor.graph.control_outputs.append(tensor.op)
    return tensor


def leave_unordered(operation: tf.Operation) -> None:
    """Keep it out of the order that `tf.function` gives to stateful operations."""
    if (manager := getattr(operation.graph, "experimental_acd_manager", None)) is not None:
        manager.run_independently(operation)
