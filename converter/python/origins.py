"""Whose code something is, judged by where it lives. `functools.wraps` cannot fake that."""

from __future__ import annotations

import functools
import os
import sys
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    WrapperDescriptorType,
)
from typing import Any

#: Packages that know about their own traced values.
FRAMEWORKS = frozenset({
    "equinox", "flax", "functorch", "jax", "jaxlib", "keras", "ml_dtypes", "numpy", "optax",
    "scipy", "tensorflow", "tf_keras", "torch",
})  # fmt: skip

#: Those whose functions take traced values.
TRACING_FRAMEWORKS = FRAMEWORKS - {"numpy", "scipy"}
#: Code whose objects are no more than their attributes. None is the user's.
WITH_PLAIN_OBJECTS = frozenset({None, "scipy", "a reporter"})
# Their objects lead to a whole compiler, whose state changes whenever it compiles.
_NUMBA = frozenset({"numba", "llvmlite"})
# Like `logging`, they read the clock and keep threads only to say how far a program has got.
_REPORTERS = frozenset({"alive_progress", "loguru", "progressbar", "rich", "structlog", "tqdm"})
# A rewritten `assert` names these, and they lead to the whole test session.
_PYTEST = frozenset({"_pytest", "pluggy"})

#: The flag of a class that was made at run time, and so can die.
HEAP_TYPE = 1 << 9

STANDARD_LIBRARY = "the standard library"
#: The libraries that know nothing of tracing. These keep data in private attributes, and the others
#: keep notes there, which each trace changes.
PLAIN_LIBRARIES = (STANDARD_LIBRARY, "numpy", "scipy")
_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep


def library_of(module_name: object, filename: object) -> str | None:
    """The library that a module belongs to, or None if it counts as the user's."""
    package = module_name.partition(".")[0] if isinstance(module_name, str) else ""
    if package in FRAMEWORKS or package == "converter":
        return package
    if package == "uarray":  # SciPy holds a copy of it, whose objects are the functions of `fft`.
        return "scipy" if "uarray" not in sys.modules else None
    if package in _NUMBA:
        return "numba"
    if package in _REPORTERS:
        return "a reporter"
    if package in _PYTEST:
        return "pytest"
    if not isinstance(filename, str):
        return STANDARD_LIBRARY if package in sys.stdlib_module_names else None
    if filename.startswith(_STANDARD_FOLDER):
        # What pip installs may lie inside the standard library's folder.
        is_installed = "-packages" in filename.removeprefix(_STANDARD_FOLDER).partition(os.sep)[0]
        return None if is_installed else STANDARD_LIBRARY
    return STANDARD_LIBRARY if filename.startswith("<frozen ") else None


def library_of_function(function: FunctionType) -> str | None:
    return library_of(function.__globals__.get("__name__"), function.__code__.co_filename)


def library_of_class(kind: type) -> str | None:
    name = getattr(kind, "__module__", None)
    if name == "builtins" and kind.__flags__ & HEAP_TYPE:
        if FunctionType in map(type, vars(kind).values()):
            return None  # `exec` has made it, in a namespace with no name.
    module = sys.modules.get(name) if isinstance(name, str) else None
    return library_of(name, getattr(module, "__file__", None))


def library_of_namespace(namespace: dict[str, Any]) -> str | None:
    return library_of(namespace.get("__name__"), namespace.get("__file__"))


def library_of_callee(callee: Any) -> str | None:
    if type(callee) is functools.partial:
        return library_of_callee(callee.func)
    if type(callee) is MethodType:
        return library_of_callee(callee.__func__)
    if type(callee) is FunctionType:
        return library_of_function(callee)
    if type(callee) in (BuiltinFunctionType, MethodWrapperType):
        if module := getattr(callee, "__module__", None):
            return library_of(module, None)
        callee = callee.__self__
    elif type(callee) in (MethodDescriptorType, WrapperDescriptorType):
        callee = callee.__objclass__
    return library_of_class(callee if issubclass(type(callee), type) else type(callee))
