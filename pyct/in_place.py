"""Compiles a tree as it would be compiled in the original's place."""

import ast
import sys
from collections.abc import Iterable
from inspect import CO_GENERATOR, CO_ITERABLE_COROUTINE
from types import CodeType
from typing import Any

import gast

from converter.pyct.compiling import PLACE_FLAGS, compile_quietly
from converter.pyct.definition import Definition
from converter.pyct.errors import ConversionError
from converter.pyct.lines import with_first_line, with_raisable_exit
from converter.pyct.trees import to_ast

_ANYWHERE: dict[str, Any] = {"lineno": 1, "col_offset": 0, "end_lineno": 1, "end_col_offset": 0}
_NO_TYPE_PARAMS: dict[str, Any] = {"type_params": []} if sys.version_info >= (3, 12) else {}


def compile_function(
    node: Any, definition: Definition, extra_freevars: Iterable[str] = (), mark: str | None = None
) -> CodeType:
    """Returns the code of a `def` or lambda that stands in the place of `definition`.

    Its decorators, defaults and annotations are left out. It keeps all of `definition.freevars`,
    and those of `extra_freevars` that it uses. `mark` becomes the last constant of the code and of
    all code inside it.
    """
    name = "<lambda>" if isinstance(node, gast.Lambda) else node.name
    written_qualname = definition.qualname
    if definition.renamed:
        new_name, written_qualname = definition.renamed
        if name == written_qualname.rpartition(".")[2]:
            name = new_name

    function = _bare_function(node, definition.first_line)
    # Declared global under this name, it gives the right qualified names to all that it holds.
    function.name = written_qualname
    freevars = dict.fromkeys([*definition.freevars, *extra_freevars])
    code = _compile_in_place(function, definition, freevars)
    variables = {*code.co_freevars, *code.co_varnames, *code.co_cellvars}
    if unused := [variable for variable in definition.freevars if variable not in variables]:
        # `locals()`, `eval` and `super()` can still reach these.
        function.body.append(ast.Nonlocal(unused, **_ANYWHERE))
        code = _compile_in_place(function, definition, freevars)

    flags = code.co_flags & ~PLACE_FLAGS | definition.place_flags
    if not flags & CO_GENERATOR:
        flags &= ~CO_ITERABLE_COROUTINE
    return code.replace(
        co_name=name,
        co_qualname=definition.qualname,
        co_flags=flags,
        co_linetable=with_raisable_exit(code),
        co_consts=_finished_constants(code, mark),
    )


def _bare_function(node: Any, first_line: int) -> Any:
    """Returns an `ast` function with the parameters and the body of `node`, and nothing else."""
    if isinstance(node, gast.Lambda):
        body = [gast.copy_location(gast.Return(node.body), node.body)]
        bare = gast.FunctionDef("", node.args, body)
    elif isinstance(node, gast.FunctionDef | gast.AsyncFunctionDef):
        bare = type(node)("", node.args, node.body)
    else:
        raise TypeError(f"Expected a gast function or lambda, not {type(node).__name__}.")
    function = to_ast(gast.copy_location(bare, node), first_line)
    function.lineno = function.end_lineno = first_line
    function.col_offset = function.end_col_offset = 0
    arguments = function.args
    arguments.defaults = []
    arguments.kw_defaults = [None] * len(arguments.kwonlyargs)
    for parameter in ast.iter_child_nodes(arguments):
        parameter.annotation = None  # type: ignore[attr-defined]
    return function


def _compile_in_place(function: Any, definition: Definition, freevars: Iterable[str]) -> CodeType:
    """Compiles, and never runs, `import ...; class Name: def scope(freevars): function`."""
    parameters = [ast.arg(name, **_ANYWHERE) for name in freevars]
    body: list[ast.stmt] = [function]
    if not_free := [name for name in (function.name, "__class__") if name not in freevars]:
        body.insert(0, ast.Global(not_free, **_ANYWHERE))
    arguments = ast.arguments([], parameters, None, [], [], None, [])
    scope: ast.stmt = ast.FunctionDef(
        function.name, arguments, body, [], **_NO_TYPE_PARAMS, **_ANYWHERE
    )
    if definition.class_name:
        scope = ast.ClassDef(
            definition.class_name, [], [], [scope], [], **_NO_TYPE_PARAMS, **_ANYWHERE
        )
    module = ast.Module([scope], [])
    if definition.imported:
        aliases = [ast.alias(name, **_ANYWHERE) for name in definition.imported]
        module.body.append(ast.Import(aliases, **_ANYWHERE))
    try:
        code: CodeType = compile_quietly(
            module, definition.filename, definition.future_flags, definition.optimize
        )
    except SyntaxError as error:
        raise ConversionError(
            f"{definition.filename}, line {error.lineno}: Python cannot compile the converted "
            f"form of `{definition.qualname}`: {error.msg}. If that is one of Python's limits, "
            "move part of the function into another. Otherwise a pass has made an invalid tree."
        ) from error
    except (TypeError, ValueError) as error:
        raise ConversionError(
            f"{definition.filename}, line {definition.first_line}: a pass has made an invalid "
            f"tree of `{definition.qualname}`: {error}. Check it with printer.dump."
        ) from error
    for _ in range(3 if definition.class_name else 2):
        code = next(const for const in code.co_consts if type(const) is CodeType)
    return code


def _finished_constants(code: CodeType, mark: str | None) -> tuple[object, ...]:
    """Returns the code's constants, with the mark added and a first line for all nested code."""
    constants = list(code.co_consts)
    for index, inner in enumerate(constants):
        if type(inner) is CodeType:
            if inner.co_firstlineno < 0:  # Such code can be neither copied nor pickled.
                inner = with_first_line(inner, code.co_firstlineno)
            constants[index] = inner.replace(
                co_consts=_finished_constants(inner, mark), co_linetable=with_raisable_exit(inner)
            )
    if mark is None:
        return tuple(constants)
    return (*(constants or [None]), mark)  # A string that came first would be the docstring.
