"""Finds the node that a code object was compiled from, and proves it by compiling it again."""

import ast
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from types import CodeType
from typing import Any

from converter.pyct import hooks, locks
from converter.pyct.compiling import FUTURE_FLAGS, PLACE_FLAGS, nested_codes, same_code
from converter.pyct.definition import Definition
from converter.pyct.errors import ConversionError, SourceUnavailable
from converter.pyct.in_place import compile_function
from converter.pyct.naming import mangle
from converter.pyct.source import Text, module_loader, module_name
from converter.pyct.trees import to_gast
from converter.pyct.units import Site, Unit, codes_by_line, statements


class _File:
    """One version of a file, and the ways in which it may have been compiled."""

    def __init__(self, text: Text, filename: str) -> None:
        self.text = text
        self.filename = filename
        self._rewritten: dict[str, Any] = {}

    @locks.cached_property
    def plain(self) -> Unit:
        return Unit.parse(self.text, self.filename)

    def under_pytest(self, loader: Any) -> Unit | None:
        key = f"pytest {id(loader)}"  # Holding the loader would keep the test session alive.
        if key not in self._rewritten:
            self._rewritten[key] = hooks.rewritten_by_pytest(self.text, self.filename, loader)
        unit: Unit | None = self._rewritten[key]
        return unit

    def under_hook(self, loader: Any, method: str, *arguments: Any) -> tuple[Any, Any]:
        key = f"{method} {type(loader)} {id(loader)}"
        if key not in self._rewritten:
            load = partial(getattr(loader, method), *arguments)
            self._rewritten[key] = hooks.replay(load, self.filename)
        unit, module = self._rewritten[key]
        return unit, module


# Keyed by content, so that no edit can be missed. Only text, trees and our own code are held.
_file = lru_cache(maxsize=32)(_File)


def find_definition(code: CodeType, text: Text, namespace: dict[str, Any]) -> Definition | None:
    """Returns the definition in `text` that compiles to `code`, if there is one."""
    file = _file(text, code.co_filename)
    loader = module_loader(namespace)
    with suppress(SyntaxError, ValueError):  # The text is not, or no longer, plain Python.
        for unit in _units(file, code, loader):
            if found := _find_in(unit, code):
                return found

    data = text.encode() if isinstance(text, str) else text
    steps = {"source_to_code": (data, file.filename), "get_code": (module_name(namespace),)}
    for method, arguments in steps.items():
        if hooks.overrides(loader, method):
            unit, module = file.under_hook(loader, method, *arguments)
            if unit and (found := _find_in(unit, code)):
                return found
            # `get_code` may read a cached file, so only `source_to_code` shows the text unchanged.
            if module and method == "source_to_code" and _twin(code, codes_by_line(module)):
                return _before_bytecode_changes(unit or file.plain, code)
    return None


def _units(file: _File, code: CodeType, loader: Any) -> Iterator[Unit]:
    has_pytest_asserts = any(hooks.PYTEST_HELPERS in c.co_names for c in nested_codes(code))
    if has_pytest_asserts and (rewritten := file.under_pytest(loader)):
        yield rewritten
    yield file.plain
    yield from file.plain.statements_on(code.co_firstlineno)
    # An assert that can never fail leaves no name behind, but still differs.
    if not has_pytest_asserts and (rewritten := file.under_pytest(loader)):
        yield rewritten


def _twin(code: CodeType, codes: dict[int, list[CodeType]]) -> CodeType | None:
    candidates = codes.get(code.co_firstlineno, [])
    if code in candidates:  # This also compares the columns.
        return candidates[candidates.index(code)]
    return next((other for other in candidates if same_code(code, other)), None)


def _find_in(unit: Unit, code: CodeType) -> Definition | None:
    # A cached or zipped file may have been compiled at another level than the present one.
    for optimize in dict.fromkeys([min(sys.flags.optimize, 2), 0, 1, 2]):
        try:
            twin = _twin(code, unit.codes(code.co_flags & FUTURE_FLAGS, optimize))
        except SyntaxError:
            return None
        if twin:
            return _as_loaded(_definition_of(twin, unit, optimize), twin, code)
    return None


def _before_bytecode_changes(unit: Unit, code: CodeType) -> Definition | None:
    """Returns the definition as it was compiled, for a hook that then changed the bytecode."""
    compiled = unit.codes(code.co_flags & FUTURE_FLAGS).get(code.co_firstlineno, [])
    twins = [twin for twin in compiled if twin.co_qualname == code.co_qualname]
    if len(twins) == 1 and set(twins[0].co_freevars) <= set(code.co_freevars):
        return _definition_of(twins[0], unit, -1)
    return None


def _as_loaded(definition: Definition, twin: CodeType, code: CodeType) -> Definition:
    """Applies what `code.replace` changed after compilation."""
    if (code.co_name, code.co_qualname) != (twin.co_name, twin.co_qualname):
        renamed = (code.co_name, twin.co_qualname)
        definition = replace(definition, qualname=code.co_qualname, renamed=renamed)
    if code.co_flags != twin.co_flags:
        definition = replace(definition, place_flags=code.co_flags & PLACE_FLAGS)
    return definition


def _definition_of(code: CodeType, unit: Unit, optimize: int) -> Definition:
    """Returns the definition of one of the unit's own code objects."""
    if code.co_name == "<lambda>":
        sites = unit.lambdas.get(code.co_firstlineno, [])
    else:
        sites = unit.functions.get(code.co_firstlineno, [])
        sites = [site for site in sites if site.node.name == code.co_name]
    if not sites:
        raise SourceUnavailable(
            f"`{code.co_qualname}` has no source of its own: Python's compiler made it, not a "
            "`def` or a lambda. Convert a function that calls it."
        )
    if len(sites) == 1:
        return describe(sites[0], code, unit, optimize)
    # Columns are a hint only: `-X no_debug_ranges` drops them, and import hooks invent them.
    likely = _by_columns(code, sites)
    for site in likely + sites:
        definition = describe(site, code, unit, optimize)
        with suppress(ConversionError):
            if same_code(code, compile_function(definition.node, definition)):
                return definition
    if likely:  # The loader ends a lambda as it ends a `def`, which is not always the same code.
        return describe(likely[0], code, unit, optimize)
    raise ConversionError(
        f"{unit.filename}, line {code.co_firstlineno}: cannot tell which function on this line is "
        f"`{code.co_qualname}`. Give it a line of its own."
    )


def _by_columns(code: CodeType, sites: list[Site]) -> list[Site]:
    """Returns the lambdas whose body holds one of the code's instructions, innermost first."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in set(code.co_positions())
        if end_column
    ]
    holders = [
        site
        for site in sites
        if isinstance(body := site.node.body, ast.expr)
        and any(
            (body.lineno, body.col_offset) <= start
            and end <= (body.end_lineno, body.end_col_offset)
            for start, end in spans
        )
    ]
    return sorted(holders, key=lambda site: site.node.col_offset, reverse=True)


def describe(site: Site, code: CodeType, unit: Unit, optimize: int = -1) -> Definition:
    class_name = site.class_name
    names: set[str] = set()
    for inner in nested_codes(code):
        names.update(inner.co_names, inner.co_varnames, inner.co_cellvars, inner.co_freevars)
    for statement, _ in statements(site.node):  # A name that is only declared leaves no code.
        if type(statement) is ast.Global:
            names.update(mangle(name, class_name) for name in statement.names)
        elif type(statement) is ast.AnnAssign and type(statement.target) is ast.Name:
            names.add(mangle(statement.target.id, class_name))
    return Definition(
        node=to_gast(site.node),
        filename=unit.filename,
        qualname=code.co_qualname,
        class_name=class_name,
        freevars=code.co_freevars,
        future_flags=code.co_flags & FUTURE_FLAGS,
        identifiers=frozenset(names),
        first_line=code.co_firstlineno,
        place_flags=code.co_flags & PLACE_FLAGS,
        optimize=optimize,
        imported=frozenset(names & unit.imported),
    )
