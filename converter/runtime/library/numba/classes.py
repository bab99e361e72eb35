"""A `jitclass`. While tracing its instance is a plain object, whose fields cast what they get."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from converter.errors import Location, StagingError
from converter.runtime.core.context import Runtime
from converter.runtime.library.numba import dispatchers, internals, values
from converter.runtime.values import declared
from converter.state import log

#: The attribute of a method that holds its dispatcher.
_DISPATCHER = "__numba__"


@dataclass(eq=False)
class Instance(declared.Declaration):
    kind: Any

    @property
    def fields(self) -> dict[str, Any]:
        return internals.members_of(self.kind).fields

    def will_leave(self, where: Location | None) -> None:
        raise StagingError(
            f"This function makes a `{internals.members_of(self.kind).name}`, which is a "
            "`jitclass`, and it outlives the call. Make it outside and pass it in, or return its "
            "fields.",
            where,
        )


def _method(dispatcher: Any) -> FunctionType:
    """A copy, because a plain class may share the function."""
    own = dispatcher.py_func
    made = FunctionType(own.__code__, own.__globals__, None, own.__defaults__, own.__closure__)
    made.__kwdefaults__, vars(made)[_DISPATCHER] = own.__kwdefaults__, dispatcher
    return made


@functools.lru_cache(maxsize=256)
def _class_for(kind: Any) -> type:
    own = internals.members_of(kind)
    members: dict[str, Any] = {name: _method(each) for name, each in own.methods.items()}
    members |= {name: staticmethod(_method(each)) for name, each in own.static_methods.items()}
    for name, accessors in own.properties.items():
        getter, setter = (accessors.get(role) for role in ("get", "set"))
        members[name] = property(getter and _method(getter), setter and _method(setter))
    members["__module__"] = members["__init__"].__module__
    return type(own.name, (), members | {declared.OF_CLASS: Instance(kind)})


def blank(kind: Any) -> Any:
    """An instance whose `__init__` has not run."""
    made: Any = object.__new__(_class_for(kind))
    for name, field in internals.members_of(kind).fields.items():
        dtype = values.dtype_of(field)
        vars(made)[name] = None if dtype is None else dtype.type().item()
    return declared.note(log.made(made), vars(type(made))[declared.OF_CLASS])


def construct(jitclass: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    made = blank(jitclass.class_type.instance_type)
    runtime.call(made.__init__)(*args, **kwargs)
    return made


def as_dispatched(runtime: Runtime, callee: Any) -> Any:
    """What to call, if `callee` is a method of one of these classes."""
    is_bound = type(callee) is MethodType
    function = callee.__func__ if is_bound else callee
    if type(function) is not FunctionType or _DISPATCHER not in vars(function):
        return None
    bound = (callee.__self__,) if is_bound else ()
    return functools.partial(dispatchers.call, vars(function)[_DISPATCHER], runtime, *bound)


def read(runtime: Runtime, instance: Instance, owner: Any, name: str) -> Any:
    if name not in instance.fields:
        return NotImplemented
    return values.taken(runtime, vars(owner)[name], instance.fields[name])


def write(runtime: Runtime, instance: Instance, owner: Any, name: str, value: Any) -> Any:
    if name not in instance.fields:
        if not hasattr(type(owner), name):
            raise AttributeError(f"'{type(owner).__name__}' object has no attribute '{name}'")
        return NotImplemented
    kept = values.kept(runtime, value, instance.fields[name])
    log.will_set(owner, name)
    vars(owner)[name] = kept
    return None
