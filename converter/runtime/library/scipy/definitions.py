"""The functions that are staged in place of SciPy's own."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
STAGED = "converter.runtime.library.scipy.staged"


class Definition(NamedTuple):
    #: As the manual lists it.
    name: str
    function: Callable[..., Any]
    #: It advances a generator, so it is used even if no argument is traced.
    draws: bool


#: By the id of SciPy's function or class.
DEFINITIONS: dict[int, Definition] = {}


def replaces(*names: str, draws: bool = False) -> Callable[[F], F]:
    """For a function, a class or a method, such as `scipy.interpolate.PPoly.__call__`.

    The definition takes the same arguments. NotImplemented, or a refusal, leaves the call to SciPy.
    """

    def register(function: F) -> F:
        for name in names:
            try:
                real = pkgutil.resolve_name(name)
            except (AttributeError, ImportError):  # This version of SciPy lacks it.
                continue
            key = id(getattr(real, "__func__", real))
            DEFINITIONS[key] = Definition(name, function, draws)
        return function

    return register


@functools.cache
def load(subpackage: str) -> None:
    if importlib.util.find_spec(name := f"{STAGED}.{subpackage}"):
        importlib.import_module(name)


def definition_of(callee: Any) -> Definition | None:
    module = getattr(callee, "__module__", None) or type(callee).__module__
    package, *parts = str(module).split(".")
    if package == "scipy" and parts:
        load(parts[0])
    return DEFINITIONS.get(id(callee))
