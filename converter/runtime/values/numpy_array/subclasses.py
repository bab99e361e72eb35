"""Instances of the user's subclasses of `ndarray`, once their items are traced.

A staged array stands for the items, and the real instance keeps the other attributes. That is right
only for a class that leaves NumPy's own behaviour alone, so any other is refused.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from converter.errors import StagingError
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.numpy_array import concrete
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.framework import Framework
from converter.state import log

#: A class may define these, since no operation on its items runs them.
_HARMLESS = frozenset("""
    __array_finalize__ __array_priority__ __doc__ __firstlineno__ __init__ __module__ __new__
    __reduce__ __repr__ __setstate__ __static_attributes__ __str__
""".split())  # fmt: skip
_HOOKS = frozenset({"__getattr__", "__slots__"})


def is_subclass(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, np.ndarray) and kind is not np.ndarray


def instances() -> dict[int, tuple[NumpyArray, Any]]:
    """By its id: each staged array that stands for an instance, with that instance."""
    return state.session.table(instances, dict)


def _overridden(kind: type) -> str | None:
    own = (name for base in kind.__mro__ if base not in np.ndarray.__mro__ for name in vars(base))
    return next(
        (n for n in own if n in _HOOKS or n in vars(np.ndarray) and n not in _HARMLESS), None
    )


def can_stage(kind: type) -> bool:
    return is_subclass(kind) and not _overridden(kind)


def standing_for(real: Any, array: NumpyArray) -> NumpyArray:
    if name := _overridden(kind := type(real)):
        raise StagingError(
            f"The items of this `{kind.__name__}` are traced, and its class has its own `{name}`, "
            "which is not staged. Use a plain array: `np.asarray` of it."
        )
    array.python_type, array.has_own_attributes = kind, True
    instances()[id(array)] = array, real
    state.session.array_classes.add(kind)
    return array


def viewed(array: NumpyArray, kind: type[np.ndarray[Any, Any]]) -> NumpyArray:
    """`array.view(kind)`."""
    _, source = instances().get(id(array), (None, np.empty(0, array.dtype)))
    return standing_for(log.made(source.view(kind)), array.viewed(array.layout))


def _stand_in(real: Any) -> NumpyArray | None:
    found = concrete.current(real)
    return standing_for(real, found) if type(found) is NumpyArray else None


def _descendants(kind: type) -> Iterator[type]:
    children: list[type] = kind.__subclasses__()
    for child in children:
        yield child
        yield from _descendants(child)


def follow_all() -> None:
    """An instance of any of them may be a view of memory that is about to get a staged write."""
    for kind in _descendants(np.ndarray):
        if kind not in kinds.LIFTINGS:
            kinds.LIFTINGS[kind] = kinds.Lifting(_current, _stand_in, is_whole=can_stage(kind))


def _current(real: Any) -> Any:
    return state.session.lent.get(id(real), real) if (found := _stand_in(real)) is None else found


concrete.BEFORE_LIFTING.append(follow_all)


def lifted(framework: Framework, real: Any) -> NumpyArray:
    """To be written to."""
    if not concrete.is_made_in_call(concrete.owner_of(real)):
        raise StagingError(
            f"This makes a staged write to a `{type(real).__name__}` that is older than the "
            "compiled function. Write to a `.copy()`, and return that."
        )
    return standing_for(real, concrete.lift(framework, real))
