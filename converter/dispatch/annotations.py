"""Turns annotations into checkers."""

from __future__ import annotations

import inspect
import sys
import types
import typing
from collections.abc import Callable
from typing import Any, TypeGuard

from converter.decorators import unwrap
from converter.dispatch.checkers import (
    InstanceChecker,
    ListChecker,
    SignatureChecker,
    TypeChecker,
    UnionChecker,
)
from converter.python.stack import frames_from

_SUPPORTED = "classes, None, Union[X, Y], Optional[X], X | Y, list[X] and List[X], nested"


def make_type_checker(annotation: object) -> TypeChecker:
    """The checker for a class, `None`, a union or a list type."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    classes: list[type] = []
    checkers: list[TypeChecker] = []
    for option in typing.get_args(annotation) if is_union else [annotation]:
        if typing.get_origin(option) is list and len(typing.get_args(option)) == 1:
            checkers.append(ListChecker(make_type_checker(typing.get_args(option)[0])))
        elif option is None:
            classes.append(types.NoneType)
        elif _has_instances(option):
            classes.append(option)
        else:
            raise ValueError(f"cannot dispatch on {option!r}; supported are {_SUPPORTED}")
    if classes:
        checkers.insert(0, InstanceChecker(*classes))
    return checkers[0] if len(checkers) == 1 else UnionChecker(checkers)


def make_signature_checker(
    function: Callable[..., Any], signature: inspect.Signature
) -> SignatureChecker:
    """Checks one value per parameter. For `*args` and `**kwargs` that is a tuple of values."""
    checkers = []
    for index, parameter in enumerate(signature.parameters.values()):
        if parameter.annotation is parameter.empty:
            continue
        try:
            checker = make_type_checker(_evaluate(parameter.annotation, function))
        except (ValueError, NameError, AttributeError, SyntaxError, TypeError) as error:
            raise ValueError(
                f"the annotation of `{parameter.name}` in {name_of(function)} is unusable: {error}"
            ) from None
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        checkers.append((index, ListChecker(checker) if is_variadic else checker))
    if not checkers:
        raise ValueError(f"{name_of(function)} would never be chosen: annotate a parameter")
    return SignatureChecker(checkers)


def name_of(function: object) -> str:
    return getattr(function, "__qualname__", None) or repr(function)


def _has_instances(option: Any) -> TypeGuard[type]:
    """Whether `option` is a class that `isinstance` takes, unlike `Any` or a `TypedDict`."""
    try:
        isinstance(None, option)
    except TypeError:
        return False
    return isinstance(option, type)


def _evaluate(annotation: object, function: Callable[..., Any]) -> object:
    """Resolves the strings in one annotation; those of other parameters need not resolve."""
    if isinstance(annotation, type):
        return annotation
    _, target = unwrap(function)
    while hasattr(target, "func") and not hasattr(target, "__globals__"):  # A partial.
        _, target = unwrap(target.func)
    if not isinstance(target, types.FunctionType):
        target = type(target).__call__
    global_names = getattr(target, "__globals__", {})
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    local_names = _enclosing_names(name_of(target), global_names)
    return typing.get_type_hints(holder, global_names, local_names, include_extras=True)["value"]


def _enclosing_names(qualname: str, global_names: dict[str, Any]) -> dict[str, Any]:
    """The variables of the running functions and class bodies that define `qualname`."""
    names: dict[str, Any] = {}
    for frame in frames_from(sys._getframe(1)):
        if frame.f_globals is global_names and qualname.startswith(frame.f_code.co_qualname + "."):
            names = {**frame.f_locals, **names}
    return names
