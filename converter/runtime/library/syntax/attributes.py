"""Attribute reads and writes in the staging form."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from converter.backends.protocol import Backend
from converter.python.callables import special_method
from converter.runtime.control.branching import splitting
from converter.runtime.core import failures, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry, special_methods
from converter.runtime.library.stdlib import algorithms, refusals
from converter.runtime.library.syntax import widened_operands
from converter.runtime.library.syntax.operators import Operand, by_rule
from converter.runtime.values import aliases, kinds, packed, suspects, widened
from converter.runtime.values.merging import picking
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.one_of import OneOf
from converter.runtime.values.sequences import Range
from converter.state import log, settings, unconverted
from converter.state.markers import ATOMS, UNBOUND
from converter.state.places import ClassAttributes, Global, namespace_of


def read(runtime: Runtime, owner: Any, name: str) -> Any:
    value = log.taken_from(owner, _read(runtime, owner, name))
    if name == "flags" and kinds.is_concrete_array(owner) and not kinds.is_staged(value):
        log.made_like(value, owner)
    if type(value) is OneOf and type(value := value.current()) is OneOf and value.may_be_missing:
        return value.present(_missing(owner, name))
    if value is UNBOUND:
        raise _missing(owner, name)
    return sized.for_user(value)


def _missing(owner: Any, name: str) -> AttributeError:
    return AttributeError(f"'{type(owner).__name__}' object has no attribute '{name}'")


def _read(runtime: Runtime, owner: Any, name: str) -> Any:
    """Where the instance has the attribute on some paths only, its class answers on the others."""
    value = _look_up(runtime, owner, name)
    if type(value) is not OneOf or not value.may_be_missing:
        return value
    owner = kinds.current(owner)
    namespace = namespace_of(owner) or {}
    has_answer = any(special_method(type(owner), x) is not None for x in (name, "__getattr__"))
    if not has_answer or namespace.get(name) is not value:
        return value

    def known(one: Any) -> Any:
        if one is not UNBOUND:
            return one
        log.will_set(owner, name)
        del namespace[name]
        return _look_up(runtime, owner, name)

    now = kinds.current(value)
    return splitting.split(now, known) if type(now) is OneOf else known(now)


def _look_up(runtime: Runtime, owner: Any, name: str) -> Any:
    only_appends = name == "append" and type(owner) is list  # That is no read of the list.
    owner = kinds.LIFTINGS[list].current(owner) if only_appends else kinds.current(owner)
    kind: Any = type(owner)
    if kind is OneOf:
        return _read_choice(runtime, owner, name)
    if name == "__class__" and (kinds.is_staged(owner) or numbers.python_type(owner)):
        return runtime.call(type)(owner)
    for rule in precedence.ATTRIBUTES:
        if (found := rule(runtime, owner, name)) is not NotImplemented:
            return found
    if state.session.has_widened and widened.forms_of(owner):
        widened_operands.require_attribute(runtime.backends.tracing()[0], owner, name)
    if kind in ATOMS:
        return getattr(owner, name)
    if kinds.is_staged(owner):
        return owner.attribute(name)
    if backend := runtime.backends.owner(owner):
        if (number := numbers.python_type(owner)) and name in _OF_NUMBERS and number is not complex:
            return _of_number(runtime, owner, number, name)
        try:
            value = backend.get_attribute(owner, name)
        finally:  # Its stand-in lacks the user's own attributes until a read has named them.
            if state.reads is not None:
                state.reads.attribute(owner, name)
        return aliases.note_shared_memory(backend, value, [owner]) if name in ("T", "mT") else value
    if state.reads is not None:
        state.reads.attribute(owner, name)
    if kind is ModuleType:
        return getattr(owner, name)
    if issubclass(kind, Backend):
        return log.exempt(getattr(owner, name))
    if method := special_methods.converted(runtime, owner, "__getattribute__"):
        lookup: Callable[[], Any] = functools.partial(method, name)
    else:
        lookup = functools.partial(read_past_method, runtime, kind.__getattribute__, owner, name)
    if special_method(kind, "__getattr__") is None:
        return lookup()
    try:
        return lookup()
    except AttributeError:
        pass
    method = special_methods.converted(runtime, owner, "__getattr__")
    return method(name) if method else kind.__getattr__(owner, name)


def read_past_method(runtime: Runtime, reader: Any, owner: Any, name: str) -> Any:
    """`reader(owner, name)`, for a `__getattribute__` that is not the user's."""
    return getter() if (getter := _getter(runtime, owner, name)) else reader(owner, name)


def _read_choice(runtime: Runtime, choice: OneOf, name: str) -> Any:
    stored = {i: _stored(value, name) for i, value in choice.alternatives.items()}
    if any(value is UNBOUND for value in stored.values()) or state.reads is not None:
        return splitting.split(choice, lambda owner: read(runtime, owner, name))
    return picking.pick(choice.backend, choice.tag, stored, f"{choice.label}.{name}")


def _stored(owner: Any, name: str) -> Any:
    """The attribute, if reading it is sure to run no code."""
    kind: Any = type(owner)
    is_usual = special_method(kind, "__getattribute__") is object.__getattribute__
    if not is_usual or special_method(kind, name) is not None or kinds.is_staged(owner):
        return UNBOUND
    return (namespace_of(owner) or {}).get(name, UNBOUND)


def _member(owner: Any, name: str) -> tuple[Any, Any]:
    """What the class has under this name, and the instance that it would be bound to."""
    is_super = type(owner) is super
    if not is_super or isinstance(owner.__self__, type):
        return special_method(type(owner), name), owner
    bases = type(owner.__self__).__mro__
    later = bases[bases.index(owner.__thisclass__) + 1 :]
    return next((vars(base)[name] for base in later if name in vars(base)), None), owner.__self__


def _getter(runtime: Runtime, owner: Any, name: str) -> Callable[[], Any] | None:
    """Reads the attribute through its descriptor, if that is the user's code."""
    member, instance = _member(owner, name)
    kind = type(member)
    if member is None or kind is FunctionType:
        return None
    if special_method(kind, "__get__") is property.__get__:
        is_users = special_methods.is_followed(runtime, member.fget)
        return (lambda: runtime.call(member.fget)(instance)) if is_users else None
    is_hidden = special_method(kind, "__set__") is None and name in (namespace_of(instance) or ())
    if is_hidden:
        return None
    if kind is functools.cached_property and special_methods.is_followed(runtime, member.func):
        return functools.partial(_cache, runtime, member, instance)
    method = special_methods.converted(runtime, member, "__get__")
    return method and functools.partial(method, instance, type(instance))


def _cache(runtime: Runtime, member: Any, instance: Any) -> Any:
    value = runtime.call(member.func)(instance)
    log.will_set(instance, member.attrname)
    vars(instance)[member.attrname] = value
    log.note_cached(instance, member.attrname, value)
    return value


def write(runtime: Runtime, owner: Any, name: str, *value: Any) -> None:
    """Without a value, the attribute is deleted."""
    owner = kinds.current(owner)
    if type(owner) is OneOf:
        splitting.split(owner, lambda one: write(runtime, one, name, *value))
        return
    for rule in precedence.ATTRIBUTES if value else ():
        if rule(runtime, owner, name, *value) is not NotImplemented:
            return
    if value and kinds.is_concrete_array(owner):  # Such as `array.flat = x`.
        if by_rule(runtime, setattr, owner, name, *value) is not NotImplemented:
            return
    special = "__setattr__" if value else "__delattr__"
    if method := special_methods.converted(runtime, owner, special):
        method(name, *value)
    else:
        write_past_method(runtime, special_method(type(owner), special), owner, name, *value)


def write_past_method(runtime: Runtime, writer: Any, owner: Any, name: str, *value: Any) -> None:
    """`writer(owner, name, *value)`, for a library's `__setattr__` or `__delattr__`."""
    refusals.require_no_unseen_change(owner, "__setattr__")
    member = special_method(type(owner), name)
    if isinstance(member, property) and (accessor := member.fset if value else member.fdel):
        if special_methods.is_followed(runtime, accessor):
            runtime.call(accessor)(owner, *value)
            return
    if method := special_methods.converted(runtime, member, "__set__" if value else "__delete__"):
        method(owner, *value)
        return
    if issubclass(type(owner), type):
        log.will_write(ClassAttributes(owner), name)
    elif issubclass(type(owner), ModuleType):
        log.will_write(Global(vars(owner), name), name)
    elif issubclass(type(owner), Backend):
        pass
    elif not (kinds.is_staged(owner) or runtime.backends.owner(owner)):
        has_setter = hasattr(type(member), "__set__") and type(member) is not MemberDescriptorType
        if has_setter or type(writer) is FunctionType:  # A library's code runs.
            unconverted.hand(runtime.backends, [owner], None if has_setter else 2)
            value = tuple(v if type(v) is OneOf else packed.exported(v) for v in value)
        else:
            log.will_set(owner, name)
    elif not kinds.is_staged(owner):
        value = packed.exported(value)
    with settings.around_write(owner):
        writer(owner, name, *value)


class Attributes:
    """The `x` of `x.name`. It has no attributes of its own to get in the way."""

    __slots__ = ("held",)

    def __init__(self, runtime: Runtime, owner: Any, is_updating: bool = False) -> None:
        _hold(self, (runtime, owner, is_updating))

    def __getattribute__(self, name: str) -> Any:
        runtime, owner, is_updating = held_by(self)
        try:
            value = read(runtime, owner, name)
        except Exception as error:
            failures.blame(error, f"`.{name}`")
            suspects.of_attribute(error, owner, name)
            raise
        return Operand(runtime, value) if is_updating else value

    def __setattr__(self, name: str, value: Any) -> None:
        write(*held_by(self)[:2], name, value)

    def __delattr__(self, name: str) -> None:
        write(*held_by(self)[:2], name)


_hold, held_by = vars(Attributes)["held"].__set__, vars(Attributes)["held"].__get__

_ALGORITHMS = ("is_integer", "bit_length", "bit_count")
_OF_NUMBERS = frozenset({"real", "numerator", "imag", "denominator", "conjugate", *_ALGORITHMS})


def _of_number(runtime: Runtime, number: Any, kind: type, name: str) -> Any:
    if name in _ALGORITHMS:
        return lambda: algorithms.run(runtime, getattr(algorithms, name), number)
    if name == "conjugate":
        return lambda: number
    return {"imag": kind().imag, "denominator": 1}.get(name, number)


@registry.overload(getattr)
def _getattr(runtime: Runtime, owner: Any, name: Any, /, *default: Any) -> Any:
    if type(name) is not str or len(default) > 1:
        return getattr(owner, packed.exported(name), *default)
    if not default:
        return read(runtime, owner, name)
    value = _read_if_present(runtime, owner, name)
    if type(value) is OneOf and value.may_be_missing:
        return picking.mapped(value, lambda one: default[0] if one is UNBOUND else one)
    return default[0] if value is UNBOUND else value


@registry.overload(hasattr)
def _hasattr(runtime: Runtime, owner: Any, name: Any, /) -> Any:
    if type(name) is not str:
        return hasattr(owner, packed.exported(name))
    if kind := _deciding_class(owner, name):
        return instances_have(kind, name)
    value = _read_if_present(runtime, owner, name)
    if type(value) is OneOf:
        return picking.mapped(value, lambda one: one is not UNBOUND)
    return value is not UNBOUND


def stands_for(value: Any) -> type | None:
    """The class that Python would have in its place, if it is one of our stand-ins."""
    if type(value) is Range:
        return range
    return value.python_type if kinds.is_staged(value) else numbers.python_type(value)


def instances_have(kind: type, name: str) -> bool:
    """`hasattr(kind, name)` would also find the metaclass's, such as `__call__`."""
    return any(name in vars(base) for base in kind.__mro__)


def _deciding_class(value: Any, name: str) -> type | None:
    """The class that decides whether it has the attribute, if one does."""
    if kinds.is_staged(value):
        if any(value.python_type in kind.__mro__ for kind in state.session.array_classes):
            return value.python_type if instances_have(value.python_type, name) else None
        if value.has_own_attributes:
            return None
    return stands_for(value)


def _read_if_present(runtime: Runtime, owner: Any, name: str) -> Any:
    if (kind := _deciding_class(owner, name)) and not instances_have(kind, name):
        return UNBOUND
    try:
        return kinds.current(_read(runtime, owner, name))
    except AttributeError:
        return UNBOUND


@registry.overload(setattr, delattr)
def _setattr(runtime: Runtime, owner: Any, name: Any, /, *value: Any) -> None:
    if not isinstance(name := packed.exported(name), str):
        raise TypeError(f"attribute name must be string, not '{type(name).__name__}'")
    write(runtime, owner, name, *value)
