"""Whether a pickler takes a function by its code, and the source that must then go with it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from converter.decorators import Decorator, unwrap
from converter.pyct import source
from converter.python import origins, references
from converter.python.names import any_names_in
from converter.state.markers import ATOMS

_BY_VALUE = frozenset({"cloudpickle", "dill"})


def by_value(pickler: object) -> frozenset[str]:
    """The modules whose functions it copies, though they have names. Other tools vendor these."""
    for base in type(pickler).__mro__:
        if not _BY_VALUE.isdisjoint(base.__module__.split(".")):
            listed = getattr(sys.modules[base.__module__], "list_registry_pickle_by_value", tuple)
            return frozenset({"__main__", *listed()})
    return frozenset()


def is_among(module: object, packages: frozenset[str]) -> bool:
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


#: By the name of a file: its text, if that can be found, and the functions that are from it.
Sources = dict[str, tuple[source.Text | None, list[FunctionType]]]


def sources_for(target: object, packages: frozenset[str]) -> Sources:
    """A worker on another machine, or a notebook's, cannot read them."""
    sources: Sources = {}
    for function in _functions_from(target, packages):
        code = function.__code__
        if code.co_filename not in sources:
            text = next(source.candidate_texts(code, function.__globals__), None)
            sources[code.co_filename] = text, []
        sources[code.co_filename][1].append(function)
    return sources


def restore(sources: Sources) -> None:
    for filename, (text, functions) in sources.items():
        if text is not None:
            source.remember(filename, text)
        for function in functions:
            if function.__code__.co_filename != filename:  # cloudpickle gives them all one name.
                function.__code__ = _in_file(function.__code__, filename)


def _in_file(code: CodeType, filename: str) -> CodeType:
    constants = (_in_file(x, filename) if type(x) is CodeType else x for x in code.co_consts)
    return code.replace(co_filename=filename, co_consts=tuple(constants))


def _is_found(function: FunctionType) -> bool:
    return function is getattr(sys.modules.get(function.__module__), function.__name__, None)


def _functions_from(target: object, packages: frozenset[str]) -> Iterator[FunctionType]:
    def is_copied(value: Any) -> bool:
        is_local = "<" in value.__qualname__ or value.__module__ not in sys.modules
        return is_local or is_among(value.__module__, packages)

    seen, innermost = set(), unwrap(target)[1]
    pending: list[Any] = [target]
    for value in pending:
        if (kind := type(value)) in ATOMS or id(value) in seen:
            continue
        seen.add(id(value))
        if kind is FunctionType:
            if is_copied(value) or value is innermost and not _is_found(value):
                pending += references.children(value)
                if not origins.library_of_function(value):
                    yield value
                    pending += map(value.__globals__.get, any_names_in(value.__code__))
        elif issubclass(kind, type):
            pending += [*vars(value).values(), *value.__bases__] if is_copied(value) else ()
        elif issubclass(kind, Decorator):
            pending.append(vars(value).get("__wrapped__"))
        elif kind in references.CONTAINERS or references.is_wrapper(kind):
            pending += references.children(value)
        elif not issubclass(kind, ModuleType) and not origins.library_of_class(kind):
            pending += [kind, *references.children(value)]
