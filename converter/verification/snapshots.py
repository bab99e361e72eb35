"""Values as they are at one moment, in a form that is the same for every framework."""

from __future__ import annotations

import collections
import copy
import enum
import numbers
from collections.abc import Hashable, Iterator
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converter.backends.hosting import Host
from converter.guards.framework import Framework
from converter.python.names import inherited_names
from converter.state import opaque, places, tree
from converter.state.markers import ATOMS

_NAMED = (type, ModuleType, FunctionType, MethodType, enum.Enum)


class Numbers(NamedTuple):
    """An array or a number."""

    values: NDArray[Any]
    dtype: str
    #: "Python", "NumPy" or the framework's name.
    origin: str


class Composite(NamedTuple):
    kind: str
    #: By the suffix that names each, such as `.mean` or `[0]`.
    children: dict[str, Snapshot]


class Other(NamedTuple):
    """Compared with `==`."""

    value: object


class GeneratorState(NamedTuple):
    contents: object

    def __repr__(self) -> str:
        return f"<random state {hash(self.contents) % 16**6:06x}>"


Snapshot = Numbers | Composite | Other


def numbers_in(snapshot: Snapshot, label: str = "") -> Iterator[tuple[str, Numbers]]:
    if isinstance(snapshot, Numbers):
        yield label, snapshot
    elif isinstance(snapshot, Composite):
        for suffix, child in snapshot.children.items():
            yield from numbers_in(child, label + suffix)


class Inspector:
    """Takes snapshots and copies of the values of one framework and of NumPy."""

    def __init__(self, framework: Framework, host: Host) -> None:
        self.framework, self.host = framework, host

    def is_frameworks(self, value: object) -> bool:
        return self.framework.owns(type(value)) and hasattr(value, "dtype")

    def _is_array(self, value: object) -> bool:
        return self.is_frameworks(value) or isinstance(value, np.ndarray | np.generic)

    def _children(self, value: object) -> dict[str, Any] | None:
        compiler, found = self.framework.compiler, None
        if type(value) in ATOMS or isinstance(value, _NAMED):
            return None
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            return {str(list(index)): item for index, item in np.ndenumerate(value)}
        if self._is_array(value):
            return None
        if isinstance(value, dict):
            found = {f"[{_key(key, i)}]": item for i, (key, item) in enumerate(value.items())}
        elif isinstance(value, tuple | list | collections.deque):
            found = dict(zip(tree.suffixes(value), value, strict=True))
        if not self.framework.opens(value):
            return found
        inherited = inherited_names(type(value))
        owner = places.SomeAttributes(
            value, lambda name: compiler.is_bookkeeping(value, name, inherited)
        )
        attributes = {
            f".{n}": v for n, v in owner.read().items() if not compiler.is_trace_marker(v)
        }
        return {**(found or {}), **attributes} if attributes else found

    def snapshot(self, value: Any, enclosing: tuple[int, ...] = ()) -> Snapshot:
        if id(value) in enclosing:
            return Other(f"what holds it, {len(enclosing) - enclosing.index(id(value))} up")
        if opaque.is_generator(value) and (owner := opaque.opaque_owner(value)):
            return Other(GeneratorState(owner.read()[None]))
        if (children := self._children(value)) is not None:
            inside = (*enclosing, id(value))
            parts = {suffix: self.snapshot(child, inside) for suffix, child in children.items()}
            return Composite(type(value).__name__, parts)
        if self.is_frameworks(value):
            dtype = getattr(value.dtype, "name", str(value.dtype).removeprefix("torch."))
            return Numbers(self.host.to_numpy(value).copy(), dtype, self.framework.backend.name)
        if isinstance(value, np.ndarray | np.number | np.bool_):
            return Numbers(np.array(value), value.dtype.name, "NumPy")
        if isinstance(value, int | float | complex) and not isinstance(value, enum.Enum):
            return Numbers(np.array(value), type(value).__name__, "Python")
        if isinstance(value, FunctionType | MethodType):  # One of the two may be converted.
            return Other(f"the function {value.__name__}")
        if isinstance(value, set | bytearray):
            return Other(copy.copy(value))
        has_equality = isinstance(value, _NAMED) or _has_equality(value)
        return Other(value if has_equality or value is None else f"a {type(value).__name__}")

    def arrays(self, root: object, label: str = "") -> Iterator[tuple[str, Any, bool]]:
        """Each array in `root` once, with its label and whether an object's attribute holds it."""
        pending, seen = collections.deque([(label, root, False)]), {}
        while pending:
            label, value, is_attribute = pending.popleft()
            if id(value) in seen:
                continue
            seen[id(value)] = value
            if (children := self._children(value)) is not None:
                is_attribute |= not isinstance(value, dict | tuple | list)
                pending += [(label + key, child, is_attribute) for key, child in children.items()]
            elif self._is_array(value):
                yield label, value, is_attribute

    def leaves(
        self, value: object, label: str = "", enclosing: tuple[int, ...] = ()
    ) -> Iterator[tuple[str, Any]]:
        """Each part that has none of its own, once for each place that it has in a snapshot."""
        children = self._children(value)
        if children is None:
            yield label, value
        elif id(value) not in enclosing:
            for suffix, child in children.items():
                yield from self.leaves(child, label + suffix, (*enclosing, id(value)))

    def copy(self, root: object, replaced: dict[int, Any], on_numpy: bool = False) -> Any:
        """A deep copy, but for the arrays `replaced` by id. NumPy's views stay views."""
        memo = dict(replaced)
        bases: dict[int, NDArray[Any]] = {}
        for _, array, _ in self.arrays(root):
            if id(array) in replaced:
                continue
            if self.is_frameworks(array):
                host = self.host
                memo[id(array)] = host.to_numpy(array).copy() if on_numpy else host.copy(array)
            elif type(array) is np.ndarray:
                memo[id(array)] = _copy_with_base(array, bases)
        return copy.deepcopy(root, memo)


def _has_equality(value: object) -> bool:
    return any("__eq__" in vars(base) for base in type(value).__mro__[:-1])


def _key(key: Hashable, position: int) -> str:
    """Keys that are equal give the same text. One that has only an identity goes by position."""
    if isinstance(key, np.generic):
        key = key.item()
    if isinstance(key, tuple):
        return f"({', '.join(_key(part, position) for part in key)})"
    if isinstance(key, numbers.Real) and abs(key) < 2**53 and key == int(float(key)):
        return str(int(float(key)))
    return repr(key) if _has_equality(key) or key is None else f"key {position}"


def _copy_with_base(array: NDArray[Any], bases: dict[int, NDArray[Any]]) -> NDArray[Any]:
    base = array
    while isinstance(base.base, np.ndarray):
        base = base.base
    if not array.size or not (base.flags.c_contiguous or base.flags.f_contiguous):
        return array.copy("K")
    if id(base) not in bases:
        bases[id(base)] = base.copy("K")
    offset = array.ctypes.data - base.ctypes.data
    twin: NDArray[Any] = np.ndarray(
        array.shape, array.dtype, bases[id(base)].ravel("K"), offset, array.strides
    )
    twin.flags.writeable = array.flags.writeable
    return twin
