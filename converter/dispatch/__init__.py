"""Overloading by the annotated types of arguments."""

from converter.dispatch.annotations import make_type_checker
from converter.dispatch.checkers import (
    InstanceChecker,
    ListChecker,
    Match,
    SignatureChecker,
    UnionChecker,
)
from converter.dispatch.dispatcher import Dispatcher
from converter.dispatch.overloading import dispatchable, overload
from converter.dispatch.overloading import resolver_of as resolver_of
from converter.dispatch.registry import is_dispatchable_type as is_dispatchable_type
from converter.dispatch.registry import register_dispatchable_type

__all__ = [
    "Dispatcher",
    "InstanceChecker",
    "ListChecker",
    "Match",
    "SignatureChecker",
    "UnionChecker",
    "dispatchable",
    "make_type_checker",
    "overload",
    "register_dispatchable_type",
]
