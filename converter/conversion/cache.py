"""From a function to its converted form, with the result cached for each code object."""

from __future__ import annotations

import dataclasses
import functools
import logging
import threading
import weakref
from collections.abc import Mapping
from types import CellType, CodeType, FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

import gast

from converter.errors import GENERATED_MARK
from converter.pyct import loader, parser
from converter.pyct.definition import Definition
from converter.pyct.errors import ConversionError
from converter.pyct.limits import deep_trees
from converter.pyct.walking import FUNCTIONS, split_docstring, walk
from converter.runtime.core.program import Program
from converter.runtime.namespace import Runtime
from converter.transformers import pipeline
from converter.transformers.base import Base
from converter.transformers.context import Context

if TYPE_CHECKING:
    from converter.conversion.callees import Callees

logger = logging.getLogger("converter")


class Role(NamedTuple):
    """Why a function is being converted, where that changes the result."""

    is_entry: bool = False
    first_passes: tuple[type[Base], ...] = ()


class Unit(NamedTuple):
    code: CodeType
    cells: Mapping[str, CellType]
    tree: gast.AST
    runtime: Runtime


# By id, because equal code objects may come from different files.
_cache: dict[int, tuple[weakref.ref[CodeType], dict[tuple[Callees, Role], Unit]]] = {}
_lock = threading.RLock()


def transform(definition: Definition, callees: Callees, role: Role) -> tuple[gast.AST, Program]:
    options = callees.options
    ctx = Context(definition, role.is_entry)
    with deep_trees():
        tree = pipeline.run(ctx, (*options.passes, *role.first_passes, *options.built_in))
    return tree, Program(ctx)


def compile_tree(tree: gast.AST, ctx: Context) -> CodeType:
    # Python compiles `name.f()` as a plain attribute read for an imported name, which is quicker
    # than a method call where, as here, `f` is in a slot.
    definition = dataclasses.replace(
        ctx.definition, imported=ctx.definition.imported | {ctx.runtime}
    )
    compile_it = functools.partial(loader.compile_function, tree, definition, [ctx.runtime])
    with deep_trees():
        try:
            return compile_it(GENERATED_MARK)
        except ConversionError as error:
            if "too many statically nested blocks" not in str(error):
                raise
            _take_out_of_scopes(tree)
            return compile_it(GENERATED_MARK)


def _take_out_of_scopes(tree: gast.AST) -> None:
    """For code at Python's limit of nested blocks, which leaves none for our `with`."""
    for function in [node for node in walk([tree]) if isinstance(node, FUNCTIONS)]:
        docstring, (scope,) = split_docstring(function.body)
        body, scope.body = scope.body, [gast.Pass()]
        function.body = [*docstring, scope, *body]


def unit_of(function: FunctionType, callees: Callees, role: Role) -> Unit:
    code, key = function.__code__, (callees, role)
    if (known := _cache.get(id(code))) and (unit := known[1].get(key)):
        logger.debug("cached: %s", code.co_qualname)
        return unit
    # Not under the lock: a pass may import, and two threads that both convert lose only time.
    with deep_trees():
        tree, program = transform(parser.parse_function(function), callees, role)
        program.original_constants = code.co_consts
        runtime = Runtime(program, callees)
        unit = Unit(
            compile_tree(tree, program.ctx), {program.ctx.runtime: CellType(runtime)}, tree, runtime
        )
        logger.info(
            "converted: %s (%s, line %d)", code.co_qualname, code.co_filename, code.co_firstlineno
        )
    with _lock:
        forget: Any = functools.partial(_cache.pop, id(code))
        units = _cache.setdefault(id(code), (weakref.ref(code, forget), {}))[1]
        return units.setdefault(key, unit)


def convert_function(function: FunctionType, callees: Callees, role: Role) -> FunctionType:
    unit = unit_of(function, callees, role)
    return loader.instantiate(unit.code, function, unit.cells)
