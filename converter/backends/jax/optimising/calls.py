"""Calls that XLA does not inline. They exist only while a nest is being lowered for a CPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jaxlib.version
import numpy as np
from jax.extend import core
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir

from converter.backends.jax import jaxprs
from converter.backends.jax.jaxprs import Function
from converter.backends.jax.versions import ClosedJaxpr
from converter.backends.protocol import Values

#: The dialect's stubs describe the generated classes, and not those that replace them.
_FUNC: Any = func
#: The attribute of a kernel is internal to XLA, which aborts on a kernel that it cannot compile.
#: So it is set only for the releases that the tests have run on.
HAS_KERNELS = jaxlib.version.__version__.startswith("0.10.")


def fence(values: Values) -> list[Any]:
    """The same values. Whatever uses one of them runs after all have been computed."""
    return list(_FENCE.bind(*values))


def kernel(function: Function) -> list[Any]:
    """`function()`, compiled as one piece of machine code."""
    # One result is an input, so that XLA cannot find the call's parameter unused.
    program, constants = jaxprs.trace_open(lambda token: [token, *function()], np.False_)
    return list(_KERNEL.bind(*constants, np.False_, program=program))[1:]


def _call(
    context: mlir.LoweringRuleContext,
    name: str,
    operands: Sequence[Any],
    body: Callable[..., Sequence[Any]],
    **attributes: str,
) -> Sequence[Any]:
    inputs = [operand.type for operand in operands]
    signature = ir.FunctionType.get(inputs, [])
    function = _FUNC.FuncOp(name, signature, ip=context.module_context.ip, visibility="private")
    context.module_context.symbol_table.insert(function)
    with ir.InsertionPoint(entry := function.add_entry_block()):
        results = list(body(*entry.arguments))
        _FUNC.ReturnOp(results)
    signature = ir.FunctionType.get(inputs, [result.type for result in results])
    function.attributes["function_type"] = ir.TypeAttr.get(signature)
    call = _FUNC.CallOp(function, list(operands))
    texts: dict[str, ir.Attribute] = {
        key: ir.StringAttr.get(text) for key, text in attributes.items()
    }
    call.attributes["mhlo.frontend_attributes"] = ir.DictAttr.get(texts)
    return list(call.results)


def _lower_fence(context: mlir.LoweringRuleContext, *operands: Any) -> Any:
    return _call(context, "fence", operands, lambda *same: same, inlineable="false")


def _lower_kernel(context: mlir.LoweringRuleContext, *operands: Any, program: ClosedJaxpr) -> Any:
    run = mlir.lower_fun(lambda *inputs: jaxprs.run(program, *inputs), multiple_results=True)

    def body(packed: Any) -> Any:
        parts = [stablehlo.get_tuple_element(packed, index) for index in range(len(operands))]
        return run(context, *parts)

    # XLA moves a constant operand into the callee, and then aborts on the unused parameter.
    packed = stablehlo.tuple(list(operands))
    return _call(context, "loops", [packed], body, inlineable="false", xla_cpu_small_call="true")


_FENCE = core.Primitive("fence")
_FENCE.multiple_results = True
_FENCE.def_abstract_eval(lambda *avals: avals)
mlir.register_lowering(_FENCE, _lower_fence)

_KERNEL = core.Primitive("kernel")
_KERNEL.multiple_results = True
_KERNEL.def_abstract_eval(lambda *_, program: program.out_avals)
mlir.register_lowering(_KERNEL, _lower_kernel)
