"""`in`, and keys. A traced value has no hash, so a set or a dict could not find it."""

from __future__ import annotations

import collections
import functools
import operator
import sys
from collections.abc import Collection
from typing import Any, NoReturn

from converter.errors import StagingError
from converter.runtime.control.branching import splitting
from converter.runtime.core import conditions
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry, special_methods
from converter.runtime.library.stdlib import ordering
from converter.runtime.library.syntax import iteration, operators
from converter.runtime.library.syntax.operators import as_scalar
from converter.runtime.values import kinds, sequences
from converter.runtime.values.merging import picking
from converter.runtime.values.number import induction, numbers, ranges, scalars
from converter.runtime.values.one_of import OneOf
from converter.state.markers import ATOMS

_SEQUENCES: tuple[type[Collection[Any]], ...] = (list, tuple, collections.deque, type({}.values()))
_HASHED: tuple[type[Collection[Any]], ...] = (set, frozenset, dict, type({}.keys()))
_SEARCHED_AT_ONCE: tuple[type[Collection[Any]], ...] = (*_HASHED, str, bytes, range)
#: Fewer are compared one by one.
_FEWEST_KEYS = 16
_KEY_DTYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16")


def is_traced_key(runtime: Runtime, key: Any) -> bool:
    """Whether what `key` is equal to is traced. PyTorch's optimisers key by a tensor's identity."""
    key = kinds.current(key)
    if isinstance(key, tuple):
        return any(is_traced_key(runtime, part) for part in key)
    backend = runtime.backends.tracer(key)
    if backend is None or backend.is_variable(key):
        return kinds.is_staged(key)
    kind = backend.type_of(key)
    is_compared = (
        backend.immutable_arrays or kind.weak or numbers.python_type_of(kind) in (bool, int)
    )
    return is_compared and kind.shape == ()


def refuse_key(use: str) -> NoReturn:
    raise StagingError(
        f"{use} needs the hash of a traced value, which is unknown until the program runs. "
        "Compare the values with `==`, or index an array with them."
    )


def key(runtime: Runtime, value: Any, use: str = "This key") -> Any:
    """`value`, which is about to be hashed."""
    value = kinds.current(value)
    is_refused = type(value) not in ATOMS and is_traced_key(runtime, value)
    backend = runtime.backends.tracer(value)
    if is_refused and backend and not backend.immutable_arrays:
        is_refused = numbers.python_type(value) is not None
    return refuse_key(use) if is_refused else value


@registry.overload(operator.contains)
def contains(runtime: Runtime, container: Any, item: Any) -> Any:
    container, item = kinds.current(container), kinds.current(item)
    if type(item) in ATOMS and isinstance(container, _SEARCHED_AT_ONCE):
        if type(container).__module__ == "builtins":
            return item in container
    if type(item) is OneOf and type(container) in (list, tuple, set, frozenset, dict):
        if ATOMS.issuperset(map(type, [*item.alternatives.values(), *container])):
            return picking.mapped(item, lambda one: one in container)
    if OneOf in (type(container), type(item)):
        return splitting.over_choices(functools.partial(contains, runtime), [container, item])
    found = operators.by_rule(runtime, operator.contains, container, item)
    if found is NotImplemented:
        found = _contains(runtime, container, item)
    return operators.as_bool(runtime, operators.truth(runtime, found))


def _contains(runtime: Runtime, container: Any, item: Any) -> Any:
    if kinds.is_staged(container):
        return container.contains(item)
    if method := special_methods.converted(runtime, container, "__contains__"):
        return method(item)
    if state.reads is not None:
        state.reads.unconverted(operator.contains, (container, item), {})
    if type(container) is range and is_traced_key(runtime, item):
        return _in_range(container, item)
    if isinstance(container, _HASHED) and not is_traced_key(runtime, item):
        return item in container
    if isinstance(container, _SEQUENCES + _HASHED):
        if type(item) in ATOMS and ATOMS.issuperset(map(type, container)):
            return item in container
        if (place := place_among(runtime, container, item)) is not None:
            return place < len(container)
        return _any_equal(runtime, container, item)
    backend = runtime.backends.tracer(container) or runtime.backends.tracer(item)
    if backend and sequences.has_rows(backend, container) and numbers.is_numeric(item, backend):
        if type(container) not in (sequences.Range, sequences.Cursor):
            found = operators.operate(runtime, operator.eq, item, container)
            found = found.exported() if kinds.is_staged(found) else found
            for _ in backend.type_of(found).shape or ():
                found = backend.apply("any", found)
            return found
    if type(container) is sequences.Range:
        return _in_range(container, item)
    if hasattr(type(container), "__contains__"):
        return (item.refuse("searching for it") if kinds.is_staged(item) else item) in container
    return _any_equal(runtime, iteration.elements(runtime, container), item)


def place_among(runtime: Runtime, keys: Collection[Any], key: Any) -> Any:
    """The traced position of `key`, or `len(keys)` if it is absent. None if this does not apply.

    It finds an int among many constant ones, with a program that does not grow with them.
    """
    if len(keys) < _FEWEST_KEYS or "numpy" not in sys.modules or set(map(type, keys)) != {int}:
        return None
    key = key.scalar() if kinds.is_staged(key) and getattr(key, "is_scalar", False) else key
    backend = runtime.backends.tracer(key)
    if backend is None or not ranges.fits(backend, (min(keys), max(keys))):
        return None
    kind = backend.type_of(key)
    is_too_wide = kind.dtype == "int64" and ranges.bits_of(backend, int) < 64
    if kind.shape != () or kind.dtype not in _KEY_DTYPES or is_too_wide:
        return None
    key, pairs = scalars.to_int(backend, key), sorted(zip(keys, range(len(keys)), strict=True))
    ordered, places = zip(*pairs, strict=True)
    # A binary search for the last key that is not greater. The padding only repeats the last.
    steps = (len(keys) - 1).bit_length()
    ordered += ordered[-1:] * (2**steps - len(keys))
    places += places[-1:] * (2**steps - len(keys))
    row: Any = backend.cast(0, backend.type_of(0))
    for step in reversed(range(steps)):
        further = row + 2**step
        is_reached = backend.truth(induction.from_table(backend, ordered, further) <= key)
        row = scalars.select(backend, is_reached, further, row)
    is_found = backend.truth(induction.from_table(backend, ordered, row) == key)
    return scalars.select(backend, is_found, induction.from_table(backend, places, row), len(keys))


def _in_range(values: Any, item: Any) -> Any:
    length = len(values) if type(values) is range else values.length
    offset = as_scalar(item) - values.start
    steps = offset // values.step
    return (offset % values.step == 0) & (steps >= 0) & (steps < length)


def _any_equal(runtime: Runtime, members: Any, item: Any) -> Any:
    found: Any = False
    for member in members:
        is_it = member is item or ordering.is_equal(runtime, member, item)
        if is_it is True:
            return True
        if backend := runtime.backends.tracer(is_it):
            found = conditions.either(backend, found, is_it)
    return found


@registry.overload(hash)
def _hash(runtime: Runtime, value: Any, /) -> Any:
    method = special_methods.converted(runtime, value, "__hash__")
    return method() if method else hash(key(runtime, value, "`hash`"))


def _hashing(builtin: Any, name: str, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    """For a callee that hashes the items of its first argument."""
    if not args or isinstance(args[0], dict | set | frozenset):
        return builtin(*args, **kwargs)
    items = [key(runtime, item, name) for item in iteration.elements(runtime, args[0])]
    return builtin(items, *args[1:], **kwargs)


registry.overload(set)(functools.partial(_hashing, set, "A set"))
registry.overload(frozenset)(functools.partial(_hashing, frozenset, "A set"))
registry.overload(collections.Counter)(
    functools.partial(_hashing, collections.Counter, "A Counter")
)
