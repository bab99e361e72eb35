"""`typed.List` and `typed.Dict`. While tracing each is a list or a dict that casts its items."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import calls
from converter.runtime.library.numba import loops, values
from converter.runtime.library.numba.internals import numba, types
from converter.runtime.library.stdlib import algorithms
from converter.runtime.library.syntax.operators import Operation
from converter.runtime.values import declared, kinds
from converter.state import log

#: For each method, whether its first arguments are a key, an item or a position.
_OF_LISTS = {"append": "i", "insert": "pi", "index": "i", "count": "i", "remove": "i", "pop": ""}
_OF_DICTS = {"get": "k", "pop": "k", "setdefault": "ki"}
_GIVE_ITEMS = frozenset({"get", "pop", "setdefault"})


@dataclass(eq=False)
class Typed(declared.Declaration):
    is_dict: bool
    #: None until the first item has shown it.
    kind: Any = None

    @property
    def key_type(self) -> Any:
        return self.kind.key_type if self.is_dict and self.kind else None

    @property
    def item_type(self) -> Any:
        return self.kind and (self.kind.value_type if self.is_dict else self.kind.item_type)

    def will_hold(self, key: Any, item: Any) -> None:
        if self.kind is None:
            own = values.type_of(item)
            self.kind = (
                types.DictType(values.type_of(key), own) if self.is_dict else types.ListType(own)
            )

    def real(self, contents: Any) -> Any:
        if self.kind is None:
            return numba.typed.Dict() if self.is_dict else numba.typed.List()
        return as_real(contents, self.kind)

    def iterated(self, runtime: Runtime, container: Any) -> Any:
        return _all_taken(runtime, container, self.key_type if self.is_dict else self.item_type)


def new(contents: Any, kind: Any) -> Any:
    """`contents`, a new list or dict, as one of this type."""
    return declared.note(log.made(contents), Typed(type(contents) is dict, kind))


def as_real(value: Any, kind: Any) -> Any:
    """An ordinary value, as Numba takes it for this type."""
    if type(value) is list and isinstance(kind, types.ListType):
        return refilled(numba.typed.List.empty_list(kind.item_type), value, kind)
    if type(value) is dict and isinstance(kind, types.DictType):
        return refilled(numba.typed.Dict.empty(kind.key_type, kind.value_type), value, kind)
    if type(value) is tuple and isinstance(kind, types.BaseTuple):
        return tuple(map(as_real, value, kind))
    dtype = values.dtype_of(kind)
    return value if dtype is None else dtype.type(value)


def refilled(real: Any, contents: Any, kind: Any) -> Any:
    if len(real):
        real.clear()
    if type(contents) is dict:
        for key, item in contents.items():
            real[as_real(key, kind.key_type)] = as_real(item, kind.value_type)
    elif contents and (dtype := values.dtype_of(kind.item_type)) is not None:
        real.extend(np.array(contents, dtype))
    else:
        for item in contents:
            real.append(as_real(item, kind.item_type))
    return real


# Making one


def _list(runtime: Runtime, /, *args: Any) -> Any:
    made = new([], None)
    for iterable in args:
        _extend(runtime, made, iterable)
    return made


def _dict(runtime: Runtime, /, *args: Any) -> Any:
    made = new({}, None)
    for source in args:
        _update(runtime, made, source)
    return made


def _empty_list(runtime: Runtime, /, item_type: Any, allocated: Any = 0) -> Any:
    return new([], types.ListType(_as_type(item_type)))


def _empty_dict(runtime: Runtime, /, key_type: Any, value_type: Any, n_keys: Any = 0) -> Any:
    return new({}, types.DictType(_as_type(key_type), _as_type(value_type)))


def _as_type(kind: Any) -> Any:
    """Compiled code may also name NumPy's."""
    return kind if isinstance(kind, types.Type) else numba.from_dtype(np.dtype(kind))


def constructor_for(callee: Any) -> Callable[..., Any] | None:
    """For one of Numba's own callables."""
    if (typed := getattr(numba, "typed", None)) is None:
        return None
    known = typed.List, typed.Dict, typed.List.empty_list, typed.Dict.empty
    makers: Any = _list, _dict, _empty_list, _empty_dict
    return next((make for own, make in zip(known, makers, strict=True) if own == callee), None)


# Using one


def _typed(container: Any) -> Typed:
    found = declared.of(container)
    assert type(found) is Typed
    return found


def _extend(runtime: Runtime, container: Any, iterable: Any) -> None:
    typed = _typed(container)

    def kept(item: Any) -> Any:
        typed.will_hold(None, item)
        return values.kept(runtime, item, typed.item_type)

    items = algorithms.run(runtime, loops.mapped, iterable, kept)
    runtime.call(kinds.current(container).extend)(items)


def _update(runtime: Runtime, container: Any, source: Any) -> None:
    source = kinds.current(source)
    pairs = runtime.call(getattr)(source, "items")() if hasattr(source, "keys") else source
    algorithms.run(runtime, loops.put_all, container, pairs)


def _all_taken(runtime: Runtime, items: Any, kind: Any) -> Any:
    """Only an unsigned number computes differently from the Python number that is kept for it."""
    is_numba = state.session.is_numba
    if not values.has_number(kind, lambda x: x.kind == "u" and (is_numba or x.itemsize == 8)):
        return items
    take = functools.partial(values.taken, runtime, kind=kind)
    return algorithms.run(runtime, loops.mapped, declared.without(items), take)


def _method(
    runtime: Runtime, container: Any, name: str, roles: str, /, *args: Any, **named: Any
) -> Any:
    typed, given = _typed(container), dict(zip(roles, args, strict=False))
    if name in ("append", "insert", "setdefault") and "i" in given:
        typed.will_hold(given.get("k"), given["i"])
    wanted = {"k": typed.key_type, "i": typed.item_type, "p": None}
    kept = [values.kept(runtime, value, wanted[role]) for role, value in given.items()]
    rest = [*args[len(kept) :], *named.values()]
    if name in ("get", "pop") and typed.is_dict:
        rest = [values.kept(runtime, default, typed.item_type) for default in rest]
    # To append is no read of a list, so that a loop can collect its items.
    target = container if name == "append" else kinds.current(container)
    result = runtime.call(getattr(target, name))(*kept, *rest)
    return values.taken(runtime, result, typed.item_type) if name in _GIVE_ITEMS else result


def attribute(runtime: Runtime, container: Any, name: str) -> Any:
    typed = _typed(container)
    if (roles := (_OF_DICTS if typed.is_dict else _OF_LISTS).get(name)) is not None:
        return functools.partial(_method, runtime, container, name, roles)
    if name in ("extend", "update"):
        return functools.partial(_update if typed.is_dict else _extend, runtime, container)

    def usual() -> Any:
        return runtime.call(getattr(kinds.current(container), name))()

    if name == "copy":
        return lambda: declared.note(usual(), typed)
    if name in ("keys", "values", "items") and typed.kind is not None:
        pair = typed.key_type, typed.item_type
        kind = {"keys": pair[0], "values": pair[1], "items": types.Tuple(pair)}[name]
        return lambda: _all_taken(runtime, usual(), kind)
    if name == "getitem_unchecked":
        return functools.partial(runtime.callback(operator.getitem), container)
    return NotImplemented


def operate(
    runtime: Runtime, operation: Operation, operands: Any, usual: Callable[..., Any]
) -> Any:
    if operation is operator.iadd:
        _extend(runtime, *operands)
        return operands[0]
    if operation not in (operator.getitem, operator.setitem, operator.delitem, operator.contains):
        return NotImplemented
    (container, key, *item), typed = operands, _typed(operands[0])
    if type(key) is slice:
        if item:
            item = [_as_list_of(runtime, typed.kind, item[0])]
        result = usual(operation, container, key, *item)
        return declared.note(result, typed) if operation is operator.getitem else result
    if item:
        typed.will_hold(key, item[0])
        item = [values.kept(runtime, item[0], typed.item_type)]
    if typed.is_dict:
        key = values.kept(runtime, key, typed.key_type)
    result = usual(operation, container, key, *item)
    return (
        values.taken(runtime, result, typed.item_type) if operation is operator.getitem else result
    )


def _as_list_of(runtime: Runtime, kind: Any, iterable: Any) -> Any:
    _extend(runtime, made := new([], kind), iterable)
    return made


def copied(builtin: Any, runtime: Runtime, /, *args: Any, **named: Any) -> Any:
    """What `list`, `sorted` and their like make of a typed container is a plain one."""
    if args and type(typed := declared.of(source := kinds.current(args[0]))) is Typed:
        source = source if builtin is dict else typed.iterated(runtime, source)
        args = declared.without(source), *args[1:]
    return calls.as_usual(runtime, builtin)(*args, **named)


def as_array(function: Any, runtime: Runtime, /, *args: Any, **named: Any) -> Any:
    """`np.array` or `np.asarray`, which keep the type of a typed list's items under Numba."""
    typed = declared.of(args[0]) if len(args) == 1 and not named else None
    dtype = values.dtype_of(typed.item_type) if type(typed) is Typed else None
    return NotImplemented if dtype is None else calls.as_usual(runtime, function)(*args, dtype)
