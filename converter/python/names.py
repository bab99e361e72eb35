"""The names by which code can reach state, read off its bytecode."""

from __future__ import annotations

import builtins
import dis
import functools
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from converter.pyct.compiling import nested_codes
from converter.python import origins

#: Code that names one of these may read attributes that neither it nor the log names.
REFLECTION = frozenset(
    "vars __dict__ __getattribute__ __getstate__ attrgetter methodcaller copy deepcopy dumps "
    "format format_map vformat getmembers getattr_static eval exec".split()
)
#: In converted code the log shows what these read.
BY_NAME = frozenset({"getattr", "setattr"})
ENVIRONMENT = frozenset({"environ", "environb", "getenv", "expandvars", "expanduser"})
#: A function's file and first line, which are the same in all its conversions.
Definition = tuple[str, int]
_HARMLESS = frozenset(vars(builtins)) - BY_NAME
_ASSIGNMENTS = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF"})
_GLOBAL_OPERATIONS = frozenset({"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME"})


class Names(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]
    #: Each with its level, which is 0 for an absolute import.
    imports: frozenset[tuple[str, int]]
    #: Where it and the functions inside it start. Equal code may be in any file, and shares this.
    first_lines: frozenset[int]
    #: The globals and closed-over variables that it assigns or deletes.
    assigned: frozenset[str]

    @property
    def hides_reads(self) -> bool:
        """Whether the code could read more than it names, if it ran unconverted."""
        return bool(self.globals - _HARMLESS or self.attributes & (BY_NAME | ENVIRONMENT))


def definition_of(code: CodeType) -> Definition:
    return code.co_filename, code.co_firstlineno


def definitions_in(code: CodeType) -> set[Definition]:
    return {(code.co_filename, line) for line in names_in(code).first_lines}


def any_names_in(code: CodeType) -> set[str]:
    """Its globals and attributes together, which is much quicker than `names_in`."""
    return {name for each in nested_codes(code) for name in each.co_names}


def assigns_globals(code: CodeType) -> bool:
    operations = dis.opmap["STORE_GLOBAL"], dis.opmap["STORE_NAME"]
    return any(op in each.co_code[::2] for each in nested_codes(code) for op in operations)


@functools.lru_cache(maxsize=1024)
def names_in(code: CodeType) -> Names:
    found, attributes, imports, assigned = set(), set(), set(), set()
    for each in nested_codes(code):
        steps = [step for step in dis.get_instructions(each) if step.opname != "EXTENDED_ARG"]
        for position, step in enumerate(steps):
            if step.opname in _ASSIGNMENTS:
                assigned.add(step.argval)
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
    return Names(
        frozenset(found),
        frozenset(attributes),
        frozenset(imports),
        frozenset(each.co_firstlineno for each in nested_codes(code)),
        frozenset(assigned),
    )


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
            for code in nested_codes(function.__code__):
                names.update(code.co_names, (c for c in code.co_consts if type(c) is str))
            function = vars(function).get("__wrapped__")
    return frozenset(names)
