"""All that is used of Numba beyond its documented API."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType
from typing import Any, NamedTuple

import numba as _numba
import numpy as np

#: Its annotations are too few to check against.
numba: Any = _numba
types: Any = _numba.types


def _is_a(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and issubclass(type(value), kind)


def is_dispatcher(value: object) -> bool:
    return _is_a(value, "numba.core.registry", "CPUDispatcher")


def is_vectorized(value: object) -> bool:
    return _is_a(value, "numba.np.ufunc.dufunc", "DUFunc")


def is_guvectorized(value: object) -> bool:
    return _is_a(value, "numba.np.ufunc.gufunc", "GUFunc")


def is_stencil(value: object) -> bool:
    return _is_a(value, "numba.stencils.stencil", "StencilFunc")


def is_jitclass(value: object) -> bool:
    return _is_a(value, "numba.experimental.jitclass.base", "JitClassType")


def instance_classes() -> list[type]:
    """The classes of the objects that a `jitclass` has made."""
    box = getattr(sys.modules.get("numba.experimental.jitclass._box"), "Box", None)
    return box.__subclasses__() if box else []


def address_of(real: Any) -> int:
    """Python gets a new object each time that it reads a container or an instance from another."""
    if type(real) in instance_classes():
        return int(sys.modules["numba.experimental.jitclass._box"].box_get_dataptr(real))
    return int(real._opaque.data)


def native_construct(callee: object) -> str | None:
    """The user's name for what has no Python to stage."""
    if _is_a(callee, "numba.core.extending", "_Intrinsic"):
        return "an `@intrinsic`"
    if _is_a(callee, "numba.core.ccallback", "CFunc"):
        return "a `@cfunc`"
    if _is_a(callee, "numba.core.types", "ExternalFunction"):
        return "an `ExternalFunction`"
    if _is_a(callee, "numba.core.withcontexts", "WithContext"):
        return "an `objmode` block"
    modules = type(callee).__module__, type(callee) is FunctionType and callee.__module__
    is_cudas = any(str(module).startswith(("numba.cuda.", "numba_cuda.")) for module in modules)
    return "part of `numba.cuda`" if is_cudas and not isinstance(callee, type) else None


# Signatures and loops


def declared_signatures(dispatcher: Any) -> Sequence[Any]:
    """Empty if it compiles for whatever it is given."""
    return () if dispatcher._can_compile else dispatcher.nopython_signatures


def best_signature(dispatcher: Any, given: Sequence[Any]) -> Any:
    signatures = dispatcher.nopython_signatures
    return dispatcher.typingctx.resolve_overload(dispatcher.py_func, signatures, given, {})


def typed_operations(function: FunctionType, given: tuple[Any, ...]) -> list[tuple[int, Any, Any]]:
    """The line, the operator and the result's type of each. Empty if Numba cannot compile it."""
    dispatcher = numba.core.decorators.njit(function)
    try:
        dispatcher.compile(given)
    except numba.core.errors.NumbaError:
        return []
    typed = dispatcher.overloads[given].type_annotation
    return [
        (each.loc.line, _operator_of(each), typed.calltypes[each].return_type)
        for _, block in sorted(typed.blocks.items())
        for each in block.find_exprs()
        if each.op in ("binop", "inplace_binop", "unary") and each in typed.calltypes
    ]


def _operator_of(expression: Any) -> Any:
    return expression.immutable_fn if expression.op == "inplace_binop" else expression.fn


def has_declared_loops(ufunc: Any) -> bool:
    return bool(ufunc._frozen)


def kernel_signatures(gufunc: Any) -> Sequence[Any]:
    return list(gufunc.gufunc_builder._sigs)


def core_signature(gufunc: Any) -> tuple[Sequence[tuple[str, ...]], Sequence[tuple[str, ...]]]:
    """The names of the core axes of each input, and of each output."""
    return gufunc.gufunc_builder.sin, gufunc.gufunc_builder.sout


@functools.lru_cache(maxsize=1024)
def loop_of(ufunc: np.ufunc, dtypes: tuple[np.dtype[Any], ...]) -> list[np.dtype[Any]] | None:
    """The dtypes of the inputs and the output, which Numba chooses in its own way."""
    given = [numba.from_dtype(dtype) for dtype in dtypes]
    loop = numba.np.numpy_support.ufunc_find_matching_loop(ufunc, given)
    return loop and [*loop.numpy_inputs, *loop.numpy_outputs]


# Random numbers


class RandomState(ctypes.Structure):
    _fields_ = (
        ("position", ctypes.c_int),
        ("words", ctypes.c_uint32 * 624),
        ("has_spare", ctypes.c_int),
        ("spare", ctypes.c_double),
    )


def random_state(module: str) -> RandomState:
    """This thread's, for `np.random` or `random`. Asking seeds it, if nothing has."""
    helpers = numba._helperlib
    find = helpers.rnd_get_py_state_ptr if module == "random" else helpers.rnd_get_np_state_ptr
    return RandomState.from_address(find())


# Stencils


def kernel_of(stencil: Any) -> FunctionType:
    kernel: FunctionType = stencil.kernel_ir.func_id.func
    return kernel


def constant_offsets(stencil: Any, arrays: Sequence[str]) -> Iterator[Any]:
    """Each subscript of these parameters, on any path. None for one that is no constant."""
    code = stencil.kernel_ir
    for block in code.blocks.values():
        for read in block.find_exprs("getitem"):
            if read.value.name in arrays:
                try:
                    yield code.infer_constant(read.index)
                except numba.core.errors.ConstantInferenceError:
                    yield None


def item_type_of(stencil: Any, given: Sequence[Any]) -> Any:
    stencil._typingctx.refresh()
    return stencil.get_return_type(tuple(given))[0].dtype


# Classes


class Members(NamedTuple):
    """Of a `jitclass`. The functions are dispatchers."""

    name: str
    fields: dict[str, Any]
    methods: dict[str, Any]
    static_methods: dict[str, Any]
    #: Each has a "get", and perhaps a "set".
    properties: dict[str, dict[str, Any]]


def members_of(instance_type: Any) -> Members:
    kind = instance_type.class_type
    return Members(
        kind.class_name, kind.struct, kind.jit_methods, kind.jit_static_methods, kind.jit_props
    )


# Overloads


class Overload(NamedTuple):
    #: The function that it is for, or the type and the name of the attribute.
    subject: Any
    name: str | None
    is_method: bool
    #: Takes Numba's types, and gives a function or None.
    choose: Callable[..., Any]
    options: dict[str, Any]
    prefers_literals: bool


def _registry() -> Any:
    return numba.core.typing.templates.builtin_registry


def overload_count() -> int:
    return len(_registry().globals) + len(_registry().attributes)


def overloads() -> Iterator[Overload]:
    registry = _registry()
    functions = (each for _, kind in registry.globals for each in getattr(kind, "templates", ()))
    for template in (*functions, *registry.attributes):
        if hasattr(template, "_overload_func"):
            if template.metadata.get("target", "generic") in ("generic", "cpu"):
                yield Overload(
                    template.key,
                    getattr(template, "_attr", None),
                    getattr(template, "is_method", False),
                    template._overload_func,
                    getattr(template, "_jit_options", {}),
                    template.prefer_literal,
                )
