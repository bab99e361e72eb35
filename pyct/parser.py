"""Gets gast trees from text, from live functions and from files."""

import ast
import copy
import os
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from converter.pyct.definition import Definition
from converter.pyct.errors import ConversionError, SourceUnavailable
from converter.pyct.limits import deep_trees
from converter.pyct.matching import describe, find_definition
from converter.pyct.source import candidate_texts
from converter.pyct.trees import to_gast
from converter.pyct.units import Site, Unit

__all__ = ["Definition", "definitions", "parse", "parse_expression", "parse_function"]


def parse(text: str) -> Any:
    """Returns the `gast.Module` for some source code."""
    with deep_trees():
        return to_gast(ast.parse(text))


def parse_expression(text: str) -> Any:
    """Returns the gast node for one expression."""
    with deep_trees():
        return to_gast(ast.parse(text.strip(), mode="eval").body)


def parse_function(function: object, globals: dict[str, Any] | None = None) -> Definition:
    """Returns the definition that a function or a code object was compiled from.

    For a code object, `globals` leads to its module's loader, which zip files and import hooks
    need. Raises `SourceUnavailable` if there is no source, and `ConversionError` if the source no
    longer compiles to the code that was loaded.
    """
    if isinstance(function, MethodType):
        function = function.__func__
    if isinstance(function, FunctionType):
        code = function.__code__
        globals = function.__globals__ if globals is None else globals
    elif isinstance(function, CodeType):
        code = function
    else:
        raise SourceUnavailable(
            f"A `{type(function).__name__}` object has no Python source. Convert a function "
            "written with `def` or `lambda` that calls it."
        )

    has_text = False
    with deep_trees():
        for text in candidate_texts(code, globals or {}):
            has_text = True
            if found := find_definition(code, text, globals or {}):
                return found
    # Unrelated code shares names such as `<string>`, so a mismatch there is not an edit.
    if has_text and not code.co_filename.startswith("<"):
        raise ConversionError(
            f"{code.co_filename}, line {code.co_firstlineno}: the source of `{code.co_qualname}` "
            "does not match the code that is running. The file was edited after it was imported, "
            "or a tool changed the code. Reload the module or restart Python."
        )
    raise SourceUnavailable(
        f"The source of `{code.co_qualname}` is not available: it comes from {code.co_filename}, "
        "whose text Python did not keep or cannot read. Define the function in a .py file or a "
        "notebook cell."
    )


def definitions(path: str | os.PathLike[str]) -> Iterator[Definition]:
    """Yields every `def` in a file, nested ones and methods too, without running the file."""
    with open(path, "rb") as file:
        text = file.read()
    with deep_trees():
        unit = Unit.parse(text, os.fspath(path))
        codes = unit.codes()
    for line, (site,) in unit.functions.items():
        with deep_trees():
            found = [code for code in codes.get(line, ()) if code.co_name == site.node.name]
            code = found[0] if found else _compile_unreachable(site, line, unit)
            definition = describe(site, code, unit)
        yield definition


def _compile_unreachable(site: Site, line: int, unit: Unit) -> CodeType:
    """Returns the code of a function that Python dropped, such as one under `if False:`."""
    node = site.node
    for scope in reversed(site.scopes):
        either = ast.If(ast.Name("unknown", ast.Load()), scope.body, [node])
        node = copy.copy(scope)
        node.body = [ast.fix_missing_locations(either)]
    futures = [s for s in unit.tree.body if getattr(s, "module", None) == "__future__"]
    codes = Unit(ast.Module([*futures, node], []), unit.filename).codes()
    return next(code for code in codes[line] if code.co_name == site.node.name)
