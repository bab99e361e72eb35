"""Makes a function of a tree, with all else taken from the original."""

import sys
from collections.abc import Mapping
from types import CellType, CodeType, FunctionType
from typing import Any

from converter.pyct.in_place import compile_function
from converter.pyct.limits import deep_trees
from converter.pyct.parser import parse_function

__all__ = ["compile_function", "instantiate", "load"]


def instantiate(
    code: CodeType, original: FunctionType, extra_cells: Mapping[str, CellType]
) -> FunctionType:
    """Returns a function that runs `code` and is otherwise like `original`, whose cells it shares.

    `extra_cells` supplies the free variables that `original` lacks.
    """
    cells = extra_cells
    if original.__closure__:
        cells = dict(zip(original.__code__.co_freevars, original.__closure__, strict=True))
        cells.update(extra_cells)
    try:
        closure = tuple([cells[name] for name in code.co_freevars])
    except KeyError as error:
        raise ValueError(f"No cell was given for the free variable {error}.") from None
    function = FunctionType(
        code, original.__globals__, original.__name__, original.__defaults__, closure
    )
    function.__qualname__ = original.__qualname__
    function.__module__ = original.__module__
    function.__doc__ = original.__doc__
    function.__dict__.update(original.__dict__)
    if original.__kwdefaults__ is not None:
        function.__kwdefaults__ = original.__kwdefaults__.copy()
    if sys.version_info >= (3, 12):
        function.__type_params__ = original.__type_params__
    if sys.version_info >= (3, 14) and original.__annotate__ is not None:
        function.__annotate__ = original.__annotate__  # They may name what is not yet defined.
    else:
        function.__annotations__ = original.__annotations__.copy()
    return function


def load(node: Any, original: FunctionType, /, **extra_values: object) -> FunctionType:
    """Returns `original` with the parameters and body of `node`, which can name `extra_values`."""
    with deep_trees():
        code = compile_function(node, parse_function(original), extra_values)
    cells = {name: CellType(value) for name, value in extra_values.items()}
    return instantiate(code, original, cells)
