"""Whose code something is, judged by where it lives. `functools.wraps` cannot fake that."""

from __future__ import annotations

import os
import sys
from types import FunctionType

#: Packages that know about their own traced values.
FRAMEWORKS = frozenset({
    "equinox", "flax", "functorch", "jax", "jaxlib", "keras", "ml_dtypes", "numpy", "optax",
    "scipy", "tensorflow", "tf_keras", "torch",
})  # fmt: skip

#: Those whose functions take traced values.
TRACING_FRAMEWORKS = FRAMEWORKS - {"numpy", "scipy"}
#: Code whose objects are no more than their attributes. None is the user's.
WITH_PLAIN_OBJECTS = frozenset({None, "scipy"})
# Their objects lead to a whole compiler, whose state changes whenever it compiles.
_NUMBA = frozenset({"numba", "llvmlite"})
# A rewritten `assert` names these, and they lead to the whole test session.
_PYTEST = frozenset({"_pytest", "pluggy"})

#: The flag of a class that was made at run time, and so can die.
HEAP_TYPE = 1 << 9

STANDARD_LIBRARY = "the standard library"
_STANDARD_FOLDER = os.path.dirname(os.__file__) + os.sep


def library_of(module_name: object, filename: object) -> str | None:
    """The library that a module belongs to, or None if it counts as the user's."""
    package = module_name.partition(".")[0] if isinstance(module_name, str) else ""
    if package in FRAMEWORKS or package == "converter":
        return package
    if package in _NUMBA:
        return "numba"
    if package in _PYTEST:
        return "pytest"
    if not isinstance(filename, str):
        return STANDARD_LIBRARY if package in sys.stdlib_module_names else None
    if filename.startswith(_STANDARD_FOLDER):
        is_installed = "-packages" in filename.removeprefix(_STANDARD_FOLDER).partition(os.sep)[0]
        return None if is_installed else STANDARD_LIBRARY
    return STANDARD_LIBRARY if filename.startswith("<frozen ") else None


def library_of_function(function: FunctionType) -> str | None:
    return library_of(function.__globals__.get("__name__"), function.__code__.co_filename)


def library_of_class(kind: type) -> str | None:
    name = getattr(kind, "__module__", None)
    module = sys.modules.get(name) if isinstance(name, str) else None
    return library_of(name, getattr(module, "__file__", None))
