"""The attributes of an instance of a subclass of `ndarray`, once its items are traced."""

from __future__ import annotations

from types import FunctionType, MethodType
from typing import Any, NoReturn

import numpy as np

from converter.errors import StagingError
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.subclasses import instances
from converter.state import log


@precedence.ATTRIBUTES.add("subclasses of ndarray")
def _attribute(runtime: Runtime, owner: Any, name: str, *value: Any) -> Any:
    if type(owner) is not NumpyArray or not instances() or name in vars(np.ndarray):
        return NotImplemented
    if id(owner) not in instances():
        knowing = (real for _, real in instances().values() if value or name in dir(real))
        return NotImplemented if (real := next(knowing, None)) is None else _refuse(real, name)
    real = instances()[id(owner)][1]
    member = next((vars(base)[name] for base in type(real).__mro__ if name in vars(base)), None)
    if type(member) is property and (accessor := member.fset if value else member.fget):
        return runtime.call(accessor)(owner, *value)
    if type(member) is FunctionType and not value and name not in vars(real):
        return MethodType(member, owner)
    if hasattr(member, "__get__") and type(member) not in (FunctionType, staticmethod, classmethod):
        _refuse(real, name)
    if value:
        log.will_set(real, name)
        return setattr(real, name, *value)
    return getattr(real, name)


def _refuse(real: Any, name: str) -> NoReturn:
    raise StagingError(
        f"`.{name}` is not staged for this array. What is computed from a `{type(real).__name__}` "
        "whose items are traced is a plain array. Use the attribute of the original."
    )
