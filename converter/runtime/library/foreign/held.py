"""Strings, errors and other objects that a routine gives. The program has a number for each."""

from __future__ import annotations

import collections
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from converter.backends.protocol import Backend
from converter.backends.values import Field
from converter.errors import StagingError
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.kinds import PackedType
from converter.runtime.values.number.numbers import as_number
from converter.runtime.values.numpy_array.arrays import NumpyArray
from converter.runtime.values.numpy_array.framework import framework_of
from converter.runtime.values.packed import Packed
from converter.runtime.values.text import Text

_MOST_OBJECTS = 1024
_FIELDS = "backend", "serial", "python_type", "anchor", "witness", "example", "loans", "lent"
_objects = collections.OrderedDict[int, Any]()
_serials = itertools.count(1)
#: Messages repeat, and must outlast the objects.
_texts: dict[int, str] = {}


@functools.cache
def _serial_of_text(text: str) -> int:
    _texts[serial := next(_serials)] = text
    return serial


def hold(value: object) -> int:
    if type(value) is str:
        return _serial_of_text(value)
    _objects[serial := next(_serials)] = value
    if len(_objects) > _MOST_OBJECTS:
        _objects.popitem(last=False)
    return serial


def held(serial: Any) -> Any:
    found = _texts.get(int(serial), _objects.get(int(serial), held))
    if found is held:
        raise RuntimeError(
            f"A routine on the host has given more than {_MOST_OBJECTS} objects or errors since "
            "this one, which is gone. Keep its numbers and arrays instead."
        )
    return found


class Shown(Field):
    def written(self, contents: Any) -> str:
        return str(held(contents))


class _PackedObject(Packed):
    __slots__ = ()
    #: Makes the stand-in again from its number and its arrays.
    of: Callable[..., Any]

    def to_python(self) -> Any:
        serials = self.tag
        return [type(self)(x, ()).to_python() for x in serials] if serials.shape else held(serials)

    def unpacked(self) -> Any:
        return type(self).of(self.tag, *self.arrays)


def _packed(serial: Any, of: Callable[..., Any], *arrays: Any) -> Packed:
    kind = PackedType("Held", (_PackedObject,), {"__slots__": (), "of": of})
    packed: Packed = kind(serial, arrays)
    return packed


class HeldText(Text):
    """It can also be compared, and returned."""

    @staticmethod
    def of(backend: Backend, serial: Any) -> HeldText:
        return HeldText(backend, [Shown(serial)])

    @property
    def _serial(self) -> Any:
        (field,) = self.parts
        assert isinstance(field, Shown)
        return field.value

    def merge_family(self) -> Hashable:
        return HeldText

    def exported(self) -> Any:
        return _packed(self._serial, functools.partial(HeldText.of, self.backend))

    def __eq__(self, other: Any) -> Any:
        if type(other) is not str:
            return super().__eq__(other)
        return as_number(self.backend, self._serial == hold(other))

    __hash__ = Text.__hash__


def _operator(name: str, is_reflected: bool = False) -> Callable[..., Any]:
    def apply(self: HeldObject, *others: Any) -> Any:
        operands = (*others, self) if is_reflected else (self, *others)
        label = f"{self.python_type.__name__}.__{name}__"
        return HeldObject.on_host(label, getattr(operator, name), *operands)

    return apply


def _in_place(name: str) -> Callable[..., Any]:
    def apply(self: HeldObject, other: Any) -> Any:
        if hasattr(self.python_type, f"__i{name}__"):
            self.refuse("changing it in place")
        return NotImplemented

    return apply


class HeldObject(kinds.Staged):
    """Each use of it is another call on the host. Those have no order, so none may change it."""

    #: Not among its fields, which are merged. Any path's example shows the types of its uses.
    __slots__ = ("example", "loans", "lent")
    #: Takes a name, a function and the arguments. `calls.py` sets it.
    on_host: Callable[..., Any]
    is_mergeable = True
    has_own_attributes = True

    def __init__(
        self, backend: Backend, example: object, kind: type, serial: Any, anchor: Any
    ) -> None:
        self.backend, self.serial, self.python_type = backend, serial, kind
        #: A float that stands for its contents. A gradient would take the int for a constant.
        self.anchor = anchor
        self.example: Callable[[], object] = lambda: example
        framework = framework_of(backend)
        assert framework is not None
        #: An empty array that is linked to those that it keeps, so it is stale after their writes.
        self.witness = NumpyArray.holding(framework, framework.constant(np.zeros(0, bool)))
        #: For each real array that it keeps: whether unconverted code has written to that since.
        self.loans: list[Callable[[], bool]] = []
        #: The made-up arrays that its example keeps. None if another path's example keeps others.
        self.lent: list[Any] | None = []

    @classmethod
    def merged(cls, join: Any, values: tuple[Any, ...], label: str) -> None:
        first, *others = (value for value in values if type(value) is cls)
        if first.lent is not None:
            if any(other.lent is None or len(other.lent) != len(first.lent) for other in others):
                first.lent = None
                join.unsettle()

    def with_fields(self, values: Iterable[Any]) -> Any:
        made = super().with_fields(values)
        made.example, made.loans, made.lent = self.example, _loans_to(self.python_type), self.lent
        return made

    def borrow(self, loans: list[Callable[[], bool]]) -> None:
        self.loans.extend(loans)
        _loans_to(self.python_type).extend(loans)

    def require_current(self, on_every_path: bool = False) -> None:
        reason = (
            f"This `{self.python_type.__name__}` shares the memory of an array that has been "
            "written to since. It is on the host, and would not see that. Make it from a "
            "`.copy()` of the array, or make it again after the write."
        )
        buffer = self.witness.buffer
        may_be_stale = on_every_path and buffer.cell.contents.is_stale is not False
        if may_be_stale or buffer.outdated or any(has_changed() for has_changed in self.loans):
            raise StagingError(reason)
        buffer.require_fresh(reason)

    def truth(self) -> Any:
        return HeldObject.on_host("bool", bool, self)

    def length(self) -> Any:
        return HeldObject.on_host("len", len, self)

    def unrolled(self) -> tuple[Any, ...] | None:
        if not isinstance(example := self.example(), tuple):
            return None
        return tuple(self[at] for at in range(len(example)))

    def __iter__(self) -> Iterator[Any]:
        if (items := self.unrolled()) is None:
            self.refuse("iterating over it")
        return iter(items)

    __getitem__, __neg__, __eq__, __ne__ = map(_operator, ["getitem", "neg", "eq", "ne"])
    __hash__ = kinds.Staged.__hash__

    def exported(self) -> Any:
        self.require_current(on_every_path=True)  # A check would also fail one that is only stored.
        again = functools.partial(HeldObject, self.backend, self.example(), self.python_type)
        return _packed(self.serial, again, self.anchor)

    def attribute(self, name: str) -> Any:
        label = f"{self.python_type.__name__}.{name}"
        if not callable(getattr(self.example(), name)):
            return HeldObject.on_host(label, getattr, self, name)
        return functools.partial(self._run, label, name)

    def _run(self, label: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
        result = HeldObject.on_host(label, _method, self, name, *args, **kwargs)
        if result is None:  # It is called for its effect, which a trial cannot see in C.
            self.refuse(f"changing it with `{name}`")
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or name not in _FIELDS:
            self.refuse(f"setting its `{name}`")
        super().__setattr__(name, value)

    def __setitem__(self, *_: Any) -> NoReturn:
        self.refuse("setting an item of it")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.attribute("__call__")(*args, **kwargs)


for _name in "add sub mul matmul truediv pow".split():
    setattr(HeldObject, f"__{_name}__", _operator(_name))
    setattr(HeldObject, f"__r{_name}__", _operator(_name, is_reflected=True))
    setattr(HeldObject, f"__i{_name}__", _in_place(_name))


def _loans_to(kind: type) -> list[Callable[[], bool]]:
    """Those of every such object in this trace, since a merged one may be any of them."""
    loans: dict[type, list[Callable[[], bool]]] = state.session.table(_loans_to, dict)
    return loans.setdefault(kind, [])


def _method(owner: object, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner, name)(*args, **kwargs)
