"""Flax's modules, whose state and methods are reached through Flax's own code."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Callable, Iterable, Iterator
from types import MethodType
from typing import Any

from converter.backends.values import Values
from converter.errors import StagingError

#: NNX refuses to change a variable in any trace but the one that this attribute names.
_TRACE_STATE = "_trace_state"


def _is(value: Any, module: str, *names: str) -> bool:
    found = sys.modules.get(module)
    return found is not None and issubclass(type(value), tuple(getattr(found, n) for n in names))


def state_of(value: Any) -> Values | None:
    if _is(value, "flax.nnx", "Pytree", "Variable"):
        return [value]
    if _is(value, "flax.linen", "Module"):
        # Not its attributes: Linen fills those in lazily, and keeps what matters in the scope.
        fields = [vars(value).get(field.name) for field in dataclasses.fields(value)]
        return [*fields, value.scope]
    if _is(value, "flax.core.scope", "Variable"):
        return [value.scope]
    if _is(value, "flax.core.scope", "Scope"):
        collections = value.root.variables().items()
        return [held for name, held in collections if value.is_mutable_collection(name)]
    return None


@contextlib.contextmanager
def admit(objects: Iterable[Any], outside: object, is_loop: bool) -> Iterator[None]:
    reached = list(objects) if "flax" in sys.modules else []
    variables = [value for value in reached if _is(value, "flax.nnx", "Variable")]
    states = [(variable, getattr(variable, _TRACE_STATE)) for variable in variables]
    lent = [(variable, state) for variable, state in states if state.jax_trace == outside]
    scopes = [value for value in reached if is_loop and _is(value, "flax.core.scope", "Scope")]
    draws = _draws(scopes)
    try:
        for variable, state in lent:
            object.__setattr__(variable, _TRACE_STATE, type(state)())
        yield
    finally:
        for variable, state in lent:
            object.__setattr__(variable, _TRACE_STATE, state)
    if _draws(scopes) != draws:
        raise StagingError(
            "This staged loop calls `make_rng`, itself or through a layer such as Dropout, so "
            "every iteration would get the same key. Draw one key before the loop, and split it "
            "inside."
        )


def _draws(scopes: list[Any]) -> int:
    def total(counters: dict[Any, Any]) -> int:
        return sum(
            total(count) if isinstance(count, dict) else count for count in counters.values()
        )

    return sum(total(scope.root.rng_counters) for scope in scopes)


def with_converted_methods(callee: Any, convert: Callable[[Any], Any]) -> Any:
    """For `module.apply` and its like: the same, with the methods that it calls converted."""
    if type(callee) is not MethodType or not _is(callee.__self__, "flax.linen", "Module"):
        return None
    if callee.__name__ not in ("apply", "init", "init_with_output", "lazy_init"):
        return None

    def interceptor(method: Any, args: Any, kwargs: Any, _: Any) -> Any:
        return convert(method)(*args, **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        with sys.modules["flax.linen"].intercept_methods(interceptor):
            return callee(*args, **kwargs)

    return call
