"""From a function to its converted forms, which are cached for each code object."""

from __future__ import annotations

import functools
import logging
import weakref
from collections.abc import Mapping
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

import gast

from converter.pyct import loader, locks, parser
from converter.pyct.compiling import nested_codes
from converter.pyct.definition import Definition
from converter.pyct.limits import deep_trees
from converter.pyct.walking import children, suspension_in
from converter.runtime.core.context import Callees, Runtime
from converter.runtime.core.program import Program, compile_form
from converter.runtime.plain import PlainRuntime
from converter.state.places import read_cell
from converter.transformers.analysis import reachable
from converter.transformers.base import Base
from converter.transformers.forms import pipeline
from converter.transformers.forms.context import Context
from converter.transformers.hand_over import HandOverTransformer

logger = logging.getLogger("converter")


class Role(NamedTuple):
    """Why a function is being converted, where that changes the result."""

    is_entry: bool = False
    first_passes: tuple[type[Base], ...] = ()


class Form(NamedTuple):
    code: CodeType
    cells: Mapping[str, CellType]


class Unit:
    """One definition, converted with one set of options. Each form is made when it is needed."""

    def __init__(self, definition: Definition, callees: Callees, role: Role) -> None:
        options, ctx = callees.options, Context(definition)
        with deep_trees():
            tree = pipeline.run(
                ctx, definition.node, (*pipeline.FIRST, *options.passes, *role.first_passes)
            )
            reachable.rename_hiding_targets(ctx, tree)
            pipeline.survey(ctx, tree)
        self.program = Program(ctx, tree, options.built_in)
        self.runtime = PlainRuntime(self.program, callees, role.is_entry)
        suspends = (
            isinstance(tree, gast.AsyncFunctionDef) or ctx.yields and suspension_in(children(tree))
        )
        self.has_plain_form = HandOverTransformer in options.built_in and not suspends

    @locks.cached_property
    def plain(self) -> Form:
        if not self.has_plain_form:
            return self.staging
        program, ctx = self.program, self.program.ctx
        with deep_trees():
            tree = pipeline.plain_form(ctx, program.tree, program.staging_function)
        code = compile_form(tree, ctx.definition, [ctx.runtime, ctx.staging_runtime])
        cells = {ctx.runtime: CellType(self.runtime)}
        if ctx.staging_runtime in code.co_freevars:
            cells[ctx.staging_runtime] = CellType(self.runtime.staging)
        return Form(code, cells)

    @locks.cached_property
    def staging(self) -> Form:
        cells = {self.program.ctx.runtime: CellType(self.runtime.staging)}
        return Form(self.program.staging_code(), cells)


# By id, because equal code objects may come from different files.
_cache: dict[int, tuple[weakref.ref[CodeType], dict[tuple[Callees, Role], Unit]]] = {}
_lock = locks.lock()


def unit_of(function: FunctionType, callees: Callees, role: Role) -> Unit:
    code, key = function.__code__, (callees, role)
    if (known := _cache.get(id(code))) and (unit := known[1].get(key)):
        logger.debug("cached: %s", code.co_qualname)
        return unit
    # Not under the lock: a pass may import, and two threads that both convert lose only time.
    with deep_trees():
        unit = Unit(parser.parse_function(function), callees, role)
    unit.program.original_inner = nested_codes(code)[1:]
    unit.program.original = weakref.ref(code)
    logger.info(
        "converted: %s (%s, line %d)", code.co_qualname, code.co_filename, code.co_firstlineno
    )
    with _lock:
        forget: Any = functools.partial(_cache.pop, id(code))
        units = _cache.setdefault(id(code), (weakref.ref(code, forget), {}))[1]
        return units.setdefault(key, unit)


def runtime_of(converted: FunctionType) -> Runtime | None:
    held = map(read_cell, converted.__closure__ or ())
    return next((value for value in held if issubclass(type(value), Runtime)), None)


def convert_function(
    function: FunctionType, callees: Callees, role: Role, is_staging: bool = False
) -> FunctionType:
    """The plain form, which hands over when it must, or with `is_staging` the staging form."""
    unit = unit_of(function, callees, role)
    form = unit.staging if is_staging else unit.plain
    return loader.instantiate(form.code, function, form.cells)
