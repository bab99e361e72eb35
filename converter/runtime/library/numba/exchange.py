"""Typed containers and `jitclass` instances on their way into a traced call, and out of it.

Their contents are in Numba's own memory. An argument is read into plain data before the call, and
made a declared container again inside the trace. What the call has changed comes back beside the
result, and is written to the original. One that is reached in any other way is a constant.
"""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from converter.errors import Location, StagingError
from converter.runtime.core import frames
from converter.runtime.core.context import Callees
from converter.runtime.core.session import state
from converter.runtime.library.numba import classes, columns, containers, internals, loops, values
from converter.runtime.library.numba.containers import Typed
from converter.runtime.library.numba.dtypes import UINT
from converter.runtime.library.numba.internals import numba, types
from converter.runtime.values import declared, kinds
from converter.runtime.values.growing import containers as growing
from converter.state import log, opaque

#: A dict of numbers is passed as arrays whose length is a power of two, and this at least.
_LEAST_ROOM = 16


class Sent(NamedTuple):
    """Strings select the trace, where a number would be an input."""

    #: The name of its type, and its place among the objects of this call.
    kind: str
    place: str
    #: None if it has been sent already.
    contents: Any


class _Call(threading.local):
    #: The objects that the call under way has sent.
    originals: Sequence[Any] = ()
    #: Their addresses.
    identities: Collection[int] = ()


_call = _Call()
_types: dict[str, Any] = {}


def _type_of(real: Any) -> Any:
    """None for a container that has never had an item."""
    try:
        return numba.typeof(real)
    except (RuntimeError, TypeError, ValueError):
        return None


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """Through tuples, which cannot be changed, so that a copy does no harm."""
    if not isinstance(value, tuple) or type(value) is Sent:
        return change(value)
    items = [_mapped(item, change) for item in value]
    return value if all(map(operator.is_, items, value)) else tuple.__new__(type(value), items)


# Outside the trace


class _Sender:
    def __init__(self, is_constant: bool) -> None:
        self.originals: list[Any] = []
        self.places: dict[Any, str] = {}
        self._is_constant = is_constant

    def sent(self, value: Any, kind: Any = None) -> Any:
        if isinstance(value, tuple) and isinstance(kind, types.BaseTuple):
            return tuple.__new__(type(value), map(self.sent, value, kind))
        if type(value) is int and values.has_number(kind, lambda dtype: dtype == UINT):
            return np.uint64(value)
        if type(value) is np.ndarray and self._is_constant:  # A staged write would be lost.
            return np.lib.stride_tricks.as_strided(value, writeable=False)
        return _mapped(value, self._object)

    def _object(self, real: Any) -> Any:
        if not opaque.is_numbas_data(real):
            return real
        kind = _type_of(real)
        name = kind.name if kind else "dict" if isinstance(real, Mapping) else "list"
        identity = internals.address_of(real) if kind else id(real)
        if identity in self.places:
            return Sent(name, self.places[identity], None)
        self.places[identity] = place = str(len(self.originals))
        self.originals.append(real)
        _types[name] = kind
        return Sent(name, place, self._contents(real, kind) if kind else ())

    def _contents(self, real: Any, kind: Any) -> Any:
        if isinstance(kind, types.ListType):
            if (dtype := values.dtype_of(kind.item_type)) is not None and dtype != UINT:
                return columns.of_list(real, kind.item_type)
            return [self.sent(item, kind.item_type) for item in real]
        if isinstance(kind, types.DictType):
            own = kind.key_type, kind.value_type
            if not self._is_constant and all(map(_is_numeric, own)):  # Its keys are data too.
                room = max(_LEAST_ROOM, 1 << len(real).bit_length())
                keys, items = columns.of_dict(real, own, room)
                return {"keys": keys, "values": items, "count": len(real), "room": str(room)}
            # Each key is in a tuple, so that none can be taken for the name of a column.
            return {(self.sent(k, own[0]),): self.sent(v, own[1]) for k, v in real.items()}
        if not isinstance(kind, types.ClassInstanceType):
            raise StagingError(f"Numba's `{type(real).__name__}` is not staged. Pass an array.")
        fields = internals.members_of(kind).fields
        return {name: self.sent(getattr(real, name), own) for name, own in fields.items()}


def _is_numeric(kind: Any) -> bool:
    return values.dtype_of(kind.dtype if isinstance(kind, types.UniTuple) else kind) is not None


def called_with_data(call: Callable[..., Any], args: Any, kwargs: Mapping[str, Any]) -> Any:
    """`call`, with plain data for Numba's objects. NotImplemented if it is given none."""
    sender = _Sender(is_constant=False)
    args, named = sender.sent(tuple(args)), {k: sender.sent(v) for k, v in kwargs.items()}
    if not sender.originals:
        return NotImplemented
    before = _call.originals, _call.identities
    _call.originals, _call.identities = sender.originals, sender.places
    try:
        result, changes = call(*args, **named)
    finally:
        _call.originals, _call.identities = before
    for place, kind, contents in changes:
        real, kind = sender.originals[place], _types[kind]
        if isinstance(kind, types.ClassInstanceType):
            for name, value in contents.items():
                setattr(
                    real, name, containers.as_real(value, internals.members_of(kind).fields[name])
                )
        else:
            containers.refilled(real, contents, kind)
    return result


def uncompiled(run: Callable[[Any, Any], Any], args: Any, kwargs: Mapping[str, Any]) -> Any:
    """`run(args, kwargs)`, for a call that may have come from `called_with_data`."""
    given = tuple(args), tuple(kwargs.values())
    real = _mapped(given, lambda x: _call.originals[int(x.place)] if type(x) is Sent else x)
    result = run(real[0], dict(zip(kwargs, real[1], strict=True)))
    return result if real is given else (result, ())


def _original(place: int, _: None) -> Any:
    return _call.originals[place]


# Inside it


class _Receiver:
    def __init__(self, callees: Callees | None) -> None:
        self._callees = callees
        #: By its place: what stands for each object.
        self.made: dict[int, Any] = {}

    def received(self, value: Any) -> Any:
        return _mapped(value, lambda one: self._object(one) if type(one) is Sent else one)

    def _object(self, sent: Sent) -> Any:
        kind, place, contents = _types[sent.kind], int(sent.place), sent.contents
        if contents is None:
            return self.made[place]
        if isinstance(kind, types.ClassInstanceType):
            made = self.made[place] = classes.blank(kind)
            vars(made).update({name: self.received(value) for name, value in contents.items()})
            return made
        is_dict = sent.kind == "dict" or isinstance(kind, types.DictType)
        made = self.made[place] = containers.new({} if is_dict else [], kind)
        if isinstance(contents, growing.Growing):  # A long list arrives as its columns.
            growing.promoted(contents.backend, made).store = contents.store
        elif not is_dict:
            made += map(self.received, contents)
        elif "count" in contents and self._callees is not None:
            growing.promoted(contents["keys"].backend, made)
            self._callees.own(loops.fill)(made, **contents, item_of=_item_of)
        elif contents:
            made.update({key: self.received(value) for (key,), value in contents.items()})
        return made


def _item_of(row: Any) -> Any:
    runtime = frames.current_runtime()
    return values.for_python(runtime, tuple(runtime.elements(row)) if row.ndim else row, True)


def _contents_of(value: Any) -> dict[Any, Any]:
    """Something in it is another object once `value` has been changed."""
    if kinds.is_staged(value := kinds.current(value)):
        return {"store": value.contents}
    if type(value) is list:
        return dict(enumerate(value))
    return dict(value if type(value) is dict else vars(value))


def _places() -> dict[int, int]:
    """By the id of what stands for an argument."""
    return state.session.table(_places, dict)


def traced_with_objects(callees: Callees, function: Any, args: Any, kwargs: Any) -> Any:
    """The other side of `called_with_data`."""
    receiver = _Receiver(callees)
    args, kwargs = (
        receiver.received(tuple(args)),
        {k: receiver.received(v) for k, v in kwargs.items()},
    )
    if not receiver.made:
        return function(*args, **kwargs)
    before = {place: _contents_of(made) for place, made in receiver.made.items()}
    result, changes = function(*args, **kwargs), []
    for place, made in receiver.made.items():
        _places()[id(made)] = _places()[id(kinds.current(made))] = place
        old, now, declaration = before[place], _contents_of(made), declared.of(made)
        changed = {key: value for key, value in now.items() if old.get(key, old) is not value}
        if declaration and (changed or list(old) != list(now)):
            _types[name := declaration.kind.name] = declaration.kind
            contents = declared.without(made) if type(declaration) is Typed else changed
            changes.append((place, name, contents))
            state.session.has_cleanup = True
    return result, changes


def leaving(value: Any, where: Location | None) -> tuple[Callable[[Any], Any], Any] | None:
    """For a result that stands for one of Numba's objects: what makes that, and from what."""
    if (declaration := declared.of(value)) is None:
        return None
    if (place := _places().get(id(value))) is not None:
        return functools.partial(_original, place), None
    declaration.will_leave(where)
    return declaration.real, declared.without(value)


# Constants


def _refuse_write(real: Any) -> None:
    raise StagingError(
        f"This changes a Numba `{type(real).__name__}` that the compiled function only reads. "
        "Pass it as an argument of a `function(framework=...)`, which writes it back."
    )


def _constants() -> dict[int, tuple[Any, Any]]:
    return state.session.table(_constants, dict)


def is_in_arguments(real: Any) -> bool:
    """Whether the call under way has sent it, or an object that it holds."""
    if not _call.identities:
        return False
    sender = _Sender(is_constant=True)
    sender.sent(real)
    return not sender.places.keys().isdisjoint(_call.identities)


def as_constant(real: Any) -> Any:
    """What stands for one that is no argument. `function` guards its contents."""
    if id(real) not in _constants():
        if state.is_compiling and is_in_arguments(real):
            raise StagingError(
                f"This Numba `{type(real).__name__}` is an argument of the call too, and a change "
                "to one would not show in the other. Reach it only through the argument."
            )
        receiver = _Receiver(None)
        _constants()[id(real)] = real, receiver.received(_Sender(is_constant=True).sent(real))
        for made in receiver.made.values():
            log.forbid(made, functools.partial(_refuse_write, real))
    return kinds.current(_constants()[id(real)][1])
