"""Plugs Numba into the runtime."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from converter.errors import StagingError
from converter.python import origins
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import calls
from converter.runtime.library.numba import (
    arrays,
    classes,
    containers,
    dispatchers,
    dtypes,
    exchange,
    functions,
    internals,
    meaning,
    overloads,
    scalars,
    stencils,
    streams,
    ufuncs,
    values,
)
from converter.runtime.library.numba.internals import numba
from converter.runtime.library.syntax import items, membership, operators
from converter.runtime.library.syntax.operators import SPELLINGS, Operation
from converter.runtime.values import declared, kinds
from converter.runtime.values.numpy_array.operands import framework_among

_COMPILED: dict[Callable[[object], bool], Callable[..., Any]] = {
    internals.is_dispatcher: dispatchers.call,
    internals.is_vectorized: ufuncs.vectorized,
    internals.is_guvectorized: ufuncs.guvectorized,
    internals.is_stencil: stencils.call,
}
_COPYING = frozenset(map(id, (list, tuple, sorted, dict)))
_ON_ITEMS: dict[Operation, Callable[..., Any]] = {
    operator.getitem: items.read,
    operator.setitem: items.write,
    operator.delitem: items.write,
    operator.contains: membership.contains,
}

called_with_data, traced_with_objects = exchange.called_with_data, exchange.traced_with_objects
leaving, uncompiled = exchange.leaving, exchange.uncompiled
is_in_arguments = exchange.is_in_arguments


def is_compiled(callee: object) -> bool:
    return any(test(callee) for test in _COMPILED)


def begin() -> None:
    """A traced call begins. Numba may have made classes since the last one."""
    typed = getattr(numba, "typed", None)
    for kind in (*internals.instance_classes(), *((typed.List, typed.Dict) if typed else ())):
        kinds.LIFTINGS.setdefault(kind, kinds.Lifting(exchange.as_constant))


def prepared(runtime: Runtime, callee: Any) -> Callable[..., Any] | None:
    """What to call for one of Numba's callables, or for one to which Numba gives a meaning."""
    if method := classes.as_dispatched(runtime, callee):
        return method  # type: ignore[no-any-return]
    if type(callee) is MethodType and internals.is_dispatcher(callee.__func__):
        return functools.partial(dispatchers.call, callee.__func__, runtime, callee.__self__)
    if internals.is_jitclass(callee):
        return functools.partial(classes.construct, callee, runtime)
    if origins.library_of_callee(callee) == "numba":
        return functools.partial(_of_numbas(callee), runtime)
    if callee is isinstance:
        return functools.partial(_or_usual, _is_instance, runtime, callee)
    if state.session.declared and id(callee) in _COPYING:
        return functools.partial(containers.copied, callee, runtime)
    if overload := overloads.of_function(callee):
        return functools.partial(_or_usual, overload, runtime, callee)
    if not state.session.is_numba:
        return None
    if draw := streams.rule_for(runtime, callee):
        return draw
    is_array = callee is np.array or callee is np.asarray
    rule = (
        functools.partial(containers.as_array, callee) if is_array else functions.rule_for(callee)
    )
    return rule and functools.partial(_by_position, rule, runtime, callee)


def _or_usual(rule: Any, runtime: Runtime, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (result := rule(runtime, *args, **kwargs)) is not NotImplemented:
        return result
    return calls.as_usual(runtime, callee)(*args, **kwargs)


def _by_position(rule: Any, runtime: Runtime, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs:
        return calls.as_usual(runtime, callee)(*args, **kwargs)
    return _or_usual(rule, runtime, callee, *map(kinds.current, args))


def _itself(runtime: Runtime, value: Any) -> Any:
    return value


def _type_of(runtime: Runtime, value: Any) -> Any:
    return values.type_of(value)


def _thread_id(runtime: Runtime) -> NoReturn:
    _refuse("`get_thread_id`", "Use the loop's index")


_OWN: dict[int, Callable[..., Any]] = {
    id(numba.prange): meaning.prange,
    id(numba.literal_unroll): _itself,
    id(numba.literally): _itself,
    id(numba.typeof): _type_of,
    id(numba.get_thread_id): _thread_id,
}


def _of_numbas(callee: Any) -> Callable[..., Any]:
    for test, rule in _COMPILED.items():
        if test(callee):
            return functools.partial(rule, callee)
    if known := _OWN.get(id(callee)) or containers.constructor_for(callee):
        return known
    if values.dtype_of(callee) is not None:
        return functools.partial(values.call_type, callee)
    return functools.partial(_as_it_is, callee)


def _refuse(what: str, remedy: str) -> NoReturn:
    raise StagingError(f"Numba's {what} cannot be staged. {remedy}.")


def _as_it_is(callee: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    name = getattr(callee, "__qualname__", None) or getattr(callee, "__name__", None)
    if construct := internals.native_construct(callee):
        raise StagingError(
            f"{f'`{name}`' if name else 'This'} is {construct}, which has no Python to stage. "
            "Write that step in Python or NumPy, or leave this function to Numba."
        )
    if framework_among([*args, *kwargs.values()]):
        remedy = "It is given a traced value: write that step as a loop, or with NumPy"
        _refuse(f"`{name or type(callee).__name__}`", remedy)
    return calls.as_usual(runtime, callee)(*args, **kwargs)


def _is_instance(runtime: Runtime, value: Any, wanted: Any, /) -> Any:
    dtype = dtypes.of_scalar(value) if state.session.is_numba else None
    declaration = declared.of(kinds.current(value))
    if dtype is None and declaration is None:
        return NotImplemented

    def matches(kind: Any) -> bool:
        if type(kind) is tuple:
            return any(map(matches, kind))
        if dtype is not None:
            is_pythons = kind in (bool, int, float, complex)
            own = np.dtype(kind) if is_pythons else values.dtype_of(kind)
            return issubclass(dtype.type, kind) if own is None else own == dtype
        if type(declaration) is containers.Typed:
            return issubclass(numba.typed.Dict if declaration.is_dict else numba.typed.List, kind)
        if declaration is not None and internals.is_jitclass(kind):
            return bool(kind.class_type.instance_type == declaration.kind)
        return kind is object

    return matches(wanted)


def _passing() -> list[None]:
    """Has an item while the next operation is one that has been looked at already."""
    return state.session.table(_passing, list)


def _usual(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    _passing().append(None)
    try:
        if operation in _ON_ITEMS:
            return _ON_ITEMS[operation](runtime, *operands)
        return operators.operate(runtime, operation, *operands)
    finally:
        _passing().clear()


@precedence.OPERATORS.add("Numba")
def _operate(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    if not (state.session.is_numba or state.session.declared):
        return NotImplemented
    if _passing():
        _passing().clear()
        return NotImplemented
    first, usual = operands[0], functools.partial(_usual, runtime)
    if type(declared.of(first)) is containers.Typed:
        return containers.operate(runtime, operation, operands, usual)
    if not state.session.is_numba:
        return NotImplemented
    if operation is operator.setitem and dtypes.is_array(first):
        stored = arrays.stored(runtime, first, operands[2])
        return NotImplemented if stored is operands[2] else usual(operation, *operands[:2], stored)
    if operation not in SPELLINGS:
        return NotImplemented
    own = [dtype for dtype in map(dtypes.of_scalar, operands) if dtype is not None]
    if len(own) == len(operands):
        plain = SPELLINGS[operation].plain or operation
        return scalars.operate(runtime, plain, operands, own, usual)
    if any(map(dtypes.is_array, operands)):
        return arrays.operate(runtime, operation, operands, usual)
    return NotImplemented


@precedence.ATTRIBUTES.add("Numba")
def _attribute(runtime: Runtime, owner: Any, name: str, *value: Any) -> Any:
    declaration, result = declared.of(owner), NotImplemented
    if type(declaration) is classes.Instance:
        result = (classes.write if value else classes.read)(
            runtime, declaration, owner, name, *value
        )
    elif declaration is not None and not value:
        result = containers.attribute(runtime, owner, name)
    if result is not NotImplemented or value or not state.session.is_numba:
        return result
    if name in ("ctypes", "cffi") and dtypes.is_array(owner):
        _refuse("pointer to an array, `.ctypes`,", "Call the routine through NumPy or SciPy")
    return overloads.attribute(runtime, owner, name)
