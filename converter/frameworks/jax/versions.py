"""What differs between the supported versions of JAX, and every private name of it that we use."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import sys
import traceback
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import jax
import jax.export  # 0.6 does not import it.
import jax.extend.core
import numpy as np
from jax import lax
from jax._src import (
    callback,
    checkify,
    config,
    core,
    debugging,
    dtypes,
    effects,
    linear_util,
    pjit,
    xla_bridge,
)
from jax._src.interpreters import ad, batching, partial_eval
from jax._src.state import primitives as state_primitives
from jax._src.state.types import AbstractRef
from jax.interpreters import mlir

Aval = Any
Jaxpr = core.Jaxpr
#: From 0.11 on this is `Jaxpr` itself.
ClosedJaxpr = jax.extend.core.ClosedJaxpr
Effect = effects.Effect
InconclusiveDimensionOperation = core.InconclusiveDimensionOperation
jaxprs_in_params = core.jaxprs_in_params

#: The names of the primitive of `jax.jit`. The second is that of 0.6.
JIT_NAMES = ("jit", "pjit")

#: Some of XLA's threads have this in their names. Those of 0.6 have none of their own.
IN_THREAD_NAMES = b"XLA" if jax.__version_info__ >= (0, 10) else b""


def has_started_xla() -> bool:
    """It takes no lock, since after a fork that may be held for ever."""
    return bool(xla_bridge._backends) or xla_bridge._backend_lock.locked()


def take_as_int(kind: type) -> None:
    """Let an operation take a size of this class for a Python int, as it does JAX's own sizes."""
    core.pytype_aval_mappings[kind] = lambda _: jax.typeof(0)
    dtypes.register_weak_scalar_type(kind)
    if jax.__version_info__ < (0, 7, 2):
        vars(dtypes)["python_scalar_dtypes"][kind] = np.dtype(int)
        return
    dtypes.python_scalar_types.add(kind)
    dtypes.python_scalar_types_to_dtypes[kind] = np.dtype(int)
    if hasattr(dtypes, "register_canonicalize_value_handler"):
        dtypes.register_canonicalize_value_handler(kind, None)


# Traces

trace_state: Callable[[], object] = core.get_opaque_trace_state
in_trace: Callable[[Any], contextlib.AbstractContextManager[Any]] = core.set_current_trace


def is_tracing() -> bool:
    """Each cached call asks, and `trace_state` would take as long as all the rest."""
    return core.trace_ctx.trace is not core.eval_trace


def is_of_current_trace(value: Any) -> bool:
    with core.take_current_trace() as trace:
        return getattr(value, "_trace", None) is trace


def arguments_of_jit(value: Any) -> object:
    """What the innermost `jit` was called with, if `value` stands for one of its arguments."""
    if not isinstance(value, partial_eval.DynamicJaxprTracer):
        return None
    trace: Any = value._trace
    variable = getattr(value, "val", None) or trace.frame.tracer_to_var.get(id(value))
    if trace.frame.debug_info.traced_for != "jit" or variable not in trace.frame.invars:
        return None
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals is vars(pjit) and frame.f_code.co_name == "_infer_params":
            return frame.f_locals["args"], frame.f_locals["kwargs"]
    return None


def is_jaxs_own(program: Any) -> bool:
    """Whether it was traced from one of JAX's functions."""
    place = program.jaxpr.debug_info.func_src_info or ""
    return os.path.dirname(jax.__file__) + os.sep in place


def has_escaped(value: Any) -> bool:
    """Whether `value` belongs to a trace that has ended."""
    return isinstance(value, core.Tracer) and not value._trace.is_valid()


@functools.cache
def cache_key() -> Callable[[object], contextlib.AbstractContextManager[Any]]:
    """A setting that is part of the key of JAX's caches: under a new value, all is traced again.

    Making it empties those caches, so that waits until it is needed, and is not done in a trace.
    """
    if hasattr(jax, "make_user_context"):
        setting: Callable[[object], contextlib.AbstractContextManager[Any]]
        setting = jax.make_user_context()
        return setting

    state: Any = config.mesh_context_manager  # It is only ever read as a part of the key.

    @contextlib.contextmanager
    def keyed(value: object) -> Any:
        before = state.swap_local((state.value, value))
        try:
            yield
        finally:
            state.set_local(before)

    return keyed


def with_64_bits(is_on: bool = True) -> contextlib.AbstractContextManager[Any]:
    context: contextlib.AbstractContextManager[Any] = config.enable_x64(is_on)
    return context


def is_jit_disabled() -> bool:
    return bool(config.disable_jit.value)


def is_in_kernel() -> bool:
    """Whether a Pallas kernel is being traced. Only JAX's own primitives can be lowered there."""
    pallas = sys.modules.get("jax._src.pallas.core")
    try:
        return pallas is not None and pallas.axis_frame() is not None
    except AssertionError:
        return False


# Types


def is_ref(aval: Aval) -> bool:
    return isinstance(aval, AbstractRef)


#: The class of a `Ref` that is not traced.
REF: type = getattr(core, "Ref", None) or vars(core)["MutableArray"]


def read_ref(ref: Any, index: Sequence[Any], params: dict[str, Any]) -> Any:
    """What a write with these operands and parameters would replace."""
    return state_primitives.get_p.bind(ref, *index, **params)


def row_type(aval: Aval) -> Aval:
    return core.mapped_aval(aval.shape[0], 0, aval)


def varying_axes(aval: Aval) -> frozenset[str]:
    """The mesh axes along which the shards of a value differ, under `shard_map`."""
    manual = getattr(aval, "manual_axis_type", None)
    return frozenset(getattr(aval, "vma", ()) if manual is None else manual.varying)


def with_varying_axes(aval: Aval, axes: frozenset[str]) -> Aval:
    sharding = aval.sharding.update(mesh=jax.sharding.get_abstract_mesh())
    if hasattr(aval, "manual_axis_type"):
        manual = aval.manual_axis_type.update(varying=axes)
        return aval.update(sharding=sharding, manual_axis_type=manual)
    return aval.update(sharding=sharding, vma=axes)


def vary(value: Any, axes: Iterable[str]) -> Any:
    """`value`, typed as differing along `axes` too. Its gradient is summed over them."""
    missing = tuple(sorted(set(axes) - varying_axes(jax.typeof(value)), key=str))
    if not missing:
        return value
    if _HAS_PCAST:
        return lax.pcast(value, missing, to="varying")
    return lax.pvary(value, missing)  # type: ignore[attr-defined]


_HAS_PCAST = hasattr(lax, "pcast")
ShardingTypeError = core.ShardingTypeError
reshard: Callable[[Any, Any], Any] = pjit.reshard


def set_sharded(array: Any, index: tuple[Any, ...], value: Any, sharding: Any) -> Any:
    """`array.at[index].set(value)` with explicit sharding, left to the compiler to partition."""

    def write(array: Any, value: Any, given: dict[int, Any]) -> Any:
        return array.at[tuple(given.get(i, part) for i, part in enumerate(index))].set(value)

    arrays = {i: part for i, part in enumerate(index) if isinstance(part, jax.Array)}
    return pjit.auto_axes(write, out_sharding=sharding)(array, value, arrays)


# Programs


def traced(function: Callable[..., Sequence[Any]], *inputs: Any) -> ClosedJaxpr:
    """As `jax.make_jaxpr` on flat values or their types, in a tenth of its time."""
    info = core.DebugInfo("converter", "block", ("",) * len(inputs), None)
    wrapped = linear_util.wrap_init(lambda *values: list(function(*values)), debug_info=info)
    types = [core.shaped_abstractify(value) for value in inputs]
    program, _, constants, *_ = partial_eval.trace_to_jaxpr_dynamic(wrapped, types)
    return ClosedJaxpr(program, constants)


def without_constants(closed: ClosedJaxpr) -> ClosedJaxpr:
    """The same program, with its constants as its first inputs."""
    return ClosedJaxpr(partial_eval.convert_constvars_jaxpr(closed.jaxpr), ())


def bind(primitive: core.Primitive, operands: Sequence[Any], params: dict[str, Any]) -> Any:
    """Apply a primitive with the parameters that one of its equations has."""
    named: Any = primitive.get_bind_params(params)
    functions, named = named if type(named) is tuple else ((), named)  # 0.6 gives those apart.
    return primitive.bind(*functions, *operands, **named)


def literal_of(value: Any) -> Any:
    """The scalar that a value of the current trace is known to be, or None."""
    atom = (
        getattr(value, "val", None) if isinstance(value, partial_eval.DynamicJaxprTracer) else None
    )
    if isinstance(atom, core.Literal) and not np.ndim(atom.val):
        return atom.val
    return value if isinstance(value, bool | int | float | np.generic) else None


def detached(closed: ClosedJaxpr) -> Jaxpr:
    """What `ClosedJaxpr(jaxpr, constants)` takes, holding none of the present constants."""
    program: Jaxpr = without_constants(closed).jaxpr if closed.jaxpr is closed else closed.jaxpr
    return program


def scan_layout(params: dict[str, Any]) -> tuple[int, int]:
    """How many of a `scan`'s operands are constants, and how many are carried."""
    if "num_consts" in params:
        return params["num_consts"], params["num_carry"]
    constants, carried, _ = params["ft_in"].unpack()
    return len(constants), len(carried)


def is_plain_jit(params: dict[str, Any]) -> bool:
    """Whether a `jit` in a program only calls its function, and places nothing."""
    shardings = *params["in_shardings"], *params["out_shardings"]
    layouts = *params["in_layouts"], *params["out_layouts"]
    return all(type(s).__name__ == "UnspecifiedValue" for s in shardings) and not any(layouts)


def jitted_function(jitted: Any) -> Callable[..., Any]:
    function: Callable[..., Any] = jitted._fun
    return function


def jit_like(jitted: Any, function: Callable[..., Any]) -> Any:
    """`function` under a `jit` with the options of `jitted`."""
    return pjit._cpp_pjit(function, jitted._jit_info)


def differentiated(
    closed: ClosedJaxpr, moving: Sequence[bool], wanted: list[bool] | bool = False
) -> tuple[ClosedJaxpr, list[bool]]:
    """The forward derivative, and which outputs have a tangent: at least those `wanted`."""
    return ad.jvp_jaxpr(closed, list(moving), wanted)


def batched(closed: ClosedJaxpr, axis: Any, mapped: Sequence[bool]) -> tuple[Any, list[bool]]:
    """The program for inputs that are `mapped` along their first axis, and which outputs are."""
    program, outputs = batching.batch_jaxpr(closed, axis, list(mapped), False)
    return program, list(outputs)


def lanes_first(value: Any, dimension: int | None, axis: Any) -> Any:
    """A batching rule's operand with its lanes along the first axis, repeated if it has none."""
    return batching.bdim_at_front(value, dimension, axis.size, axis.explicit_mesh_axis)


def inputs_needed(closed: ClosedJaxpr, outputs: Sequence[bool]) -> list[bool]:
    return partial_eval.dce_jaxpr(closed.jaxpr, list(outputs))[1]


def split_as(primitive: core.Primitive, function: Callable[..., Any]) -> None:
    """Where only some operands are known, as in reverse mode, run `function` in its place."""

    def rule(trace: Any, *operands: Any, **params: Any) -> Any:
        with core.set_current_trace(trace):
            return function(*operands, **params)

    partial_eval.custom_partial_eval_rules[primitive] = rule


def prune_with(primitive: core.Primitive, rule: Callable[[list[bool], Any], Any]) -> None:
    """`rule(used_results, equation)` gives the operands needed, and what is left of it."""
    partial_eval.dce_rules[primitive] = lambda used, *rest: rule(used, rest[-1])


def never_remove(primitive: core.Primitive) -> None:
    """Keep the equations of a primitive that has neither results nor effects."""
    prune_with(primitive, lambda _, equation: ([True] * len(equation.invars), equation))


# Effects


def allow_everywhere(kind: type[Effect], is_ordered: bool) -> None:
    sets = [
        effects.lowerable_effects,
        effects.control_flow_allowed_effects,
        effects.remat_allowed_effects,
        effects.custom_derivatives_allowed_effects,
        effects.partial_eval_kept_effects,
    ]
    if is_ordered:
        sets += [effects.ordered_effects, effects.shardable_ordered_effects]
    for allowed in sets:
        allowed.add_type(kind)


def has_called_back() -> bool:
    """Whether the program that is being traced has an `io_callback` or a `jax.debug` call."""
    if (frame := getattr(core.trace_ctx.trace, "frame", None)) is None:
        return False
    kinds = callback.IOEffect, callback.OrderedIOEffect
    debug = debugging.DebugEffect, debugging.OrderedDebugEffect
    equations = frame.get_eqns() if hasattr(frame, "get_eqns") else frame.eqns
    return any(isinstance(x, kinds + debug) for each in equations for x in each.effects)


def has_state(closed: ClosedJaxpr) -> bool:
    """Whether the program uses a `Ref` or does I/O, so that it cannot be run a second time."""
    stateful = core.InternalMutableArrayEffect, callback.IOEffect, callback.OrderedIOEffect
    inputs = *closed.jaxpr.constvars, *closed.jaxpr.invars
    return any(is_ref(x.aval) for x in inputs) or any(
        isinstance(effect, stateful) for effect in closed.effects
    )


def is_for_export(context: mlir.LoweringRuleContext) -> bool:
    return bool(context.module_context.lowering_parameters.for_export)


def is_in_export() -> bool:
    """It traces as `jit` does, so only the stack can tell."""
    return _is_called_by({"jax._src.export._export"})


def _is_called_by(modules: Container[object]) -> bool:
    frames = traceback.walk_stack(None)
    return any(frame.f_globals.get("__name__") in modules for frame, _ in frames)


def is_sharded(context: mlir.LoweringRuleContext) -> bool:
    """Whether XLA may divide the program among devices. It cannot divide a kernel."""
    return getattr(context.module_context.axis_context, "num_devices", 1) > 1


def is_in_scalar_region() -> bool:
    """Whether a reducer or a scatter's update is being lowered. XLA aborts on a call in one."""
    lowering = {f"jax._src.lax.{name}" for name in ("lax", "slicing", "windowed_reductions")}
    return _is_called_by(lowering)


def lower_each_time(primitive: core.Primitive, rule: Callable[..., Any]) -> None:
    """Register a lowering that holds a callback. On TPU each needs a channel of its own."""
    can_cache = "cacheable" in inspect.signature(mlir.register_lowering).parameters
    options: dict[str, Any] = {"cacheable": False} if can_cache else {}
    mlir.register_lowering(primitive, rule, **options)


def lower_ordered_callback(
    context: mlir.LoweringRuleContext, effect: Effect, function: Callable[..., Any], *operands: Any
) -> Any:
    """As `io_callback(ordered=True)`, which neither `grad` nor `vmap` allows."""

    def call(*values: Any) -> Any:
        return function(*values) or ()

    results, token, _ = mlir.emit_python_callback(
        context,
        call,
        context.tokens_in.get(effect),
        list(operands),
        context.avals_in,  # type: ignore[arg-type]
        context.avals_out,
        has_side_effect=True,
        sharding=callback._callback_op_sharding(context.module_context.axis_context, None, []),
    )
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({effect: token})))
    return results


# checkify


def checkify_as(primitive: core.Primitive, program: Callable[..., ClosedJaxpr]) -> None:
    """Have `checkify` see the primitive's equations as `program(**params)`."""
    # Later versions pass a context first.
    skipped = list(inspect.signature(checkify.checkify_jaxpr).parameters).index("jaxpr")

    def rule(*given: Any, **params: Any) -> Any:
        error, enabled, *operands = given[skipped:]
        return checkify.checkify_jaxpr(
            *given[:skipped], program(**params), enabled, error, *operands
        )

    checkify.error_checks[primitive] = rule


def is_in_checkify() -> bool:
    """It traces as `make_jaxpr` does, so only the stack can tell."""
    return _is_called_by({checkify.__name__})


HIGH_CALL = "call_hi_primitive"


def expansion_of_high_call(equation: Any) -> Callable[..., Any]:
    """What a "high" primitive, such as `searchsorted`, stands for."""
    return functools.partial(equation.primitive.to_lojax, **equation.params)


def lowers_its_own_program(primitive: Any) -> None:
    """From 0.11 on, some of `jax.numpy` is "high" primitives, which `lower_fun` expands in time."""
    primitive.is_high = lambda *_, **__: False
