"""The names by which code can reach state, read off its bytecode."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from converter.python import origins

# Code that names one of these may read attributes that it does not name.
_REFLECTION = frozenset(
    "getattr setattr vars __dict__ attrgetter methodcaller copy deepcopy format format_map "
    "getmembers".split()
)
_GLOBAL_OPERATIONS = frozenset({"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"})


class Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    #: Each with its level, which is 0 for an absolute import.
    imports: frozenset[tuple[str, int]]

    @property
    def reflects(self) -> bool:
        return not (
            _REFLECTION.isdisjoint(self.attributes) and _REFLECTION.isdisjoint(self.globals)
        )


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _with_nested(constant)


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    found, attributes, imports = set(), set(), set()
    for each in _with_nested(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for position, step in enumerate(steps):
            if step.opname in _GLOBAL_OPERATIONS:
                # pytest's rewritten asserts have names that are not the user's.
                found.update([step.argval] if step.argval.isidentifier() else [])
            elif step.opname == "IMPORT_NAME":
                imports.add((step.argval, steps[position - 2].argval))
            elif step.opcode in dis.hasname:
                attributes.add(step.argval)
        for constant in each.co_consts:  # As in `hasattr`, and in class patterns.
            parts = constant if type(constant) is tuple else (constant,)
            attributes.update(part for part in parts if type(part) is str)
    return Names(frozenset(found), frozenset(attributes), frozenset(imports))


def is_library(kind: type) -> bool:
    return origins.library_of_class(kind) is not None


def inherited_names(kind: type) -> frozenset[str]:
    """The attributes that the methods which `kind` takes from libraries may use."""
    return frozenset[str]().union(*(_names_of_class(b) for b in kind.__mro__ if is_library(b)))


@functools.lru_cache(maxsize=256)
def _names_of_class(kind: type) -> frozenset[str]:
    names: set[Any] = set()
    for member in vars(kind).values():
        function: Any = member.fget if isinstance(member, property) else member
        function = function.__func__ if type(function) in (staticmethod, classmethod) else function
        while type(function) is FunctionType:
            for code in _with_nested(function.__code__):
                names.update(code.co_names, (c for c in code.co_consts if type(c) is str))
            function = vars(function).get("__wrapped__")
    return frozenset(names)
