"""Moves trees between `ast` and `gast`, and copies them.

gast's own converters take several frames and a constructor call for each node. These make the
same shapes from a table of each node type's fields, by copying the node's `__dict__`.
"""

import ast
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import gast

from converter.pyct.errors import ConversionError

__all__ = ["copy_tree", "to_ast", "to_gast"]

_Tree = TypeVar("_Tree")
_Fields = dict[str, Any]

_new: Callable[[type], Any] = ast.AST.__new__

_SCALAR_TYPES = ("identifier", "string", "int", "constant")
_OPERATOR_TYPES = ("expr_context", "boolop", "operator", "unaryop")
_POSITION = ("lineno", "col_offset", "end_lineno", "end_col_offset")
_NO_LINE = dict.fromkeys(_POSITION, -1)
_FIRST_LINE = {"lineno": 1, "col_offset": 0, "end_lineno": 1, "end_col_offset": 0}
# Fields that `compile` requires and a pass may leave out.
_REQUIRED = {"conversion": -1, "is_async": 0, "simple": 1}
# What the parser puts in a field that gast lacks, when the syntax for it is not used.
_ABSENT = {"is_lazy": 0}


class _Layout(NamedTuple):
    """How to make a node of type `target` from its twin in the other library."""

    target: type
    children: tuple[str, ...]
    lists: tuple[str, ...]
    operators: tuple[str, ...]
    has_position: bool
    adjust: Callable[[_Fields], None] | None


def _grammar(node_type: type) -> list[tuple[str, str]]:
    """Returns each field with its type, such as `("body", "stmt*")`.

    Before Python 3.13, only the docstring of a node type says which of its fields are lists.
    """
    declared = re.findall(r"([\w?*]+) (\w+)[,)]", node_type.__doc__ or "")
    return [(field, kind.replace("?", "")) for kind, field in declared]


def _unsupported(syntax: str) -> ConversionError:
    return ConversionError(
        f"The syntax `{syntax}` is not known to both this Python and gast, so converting would "
        "drop it. Upgrade them, or move that code into a function marked with do_not_convert."
    )


def _layout(source: type[ast.AST], library: ModuleType) -> _Layout:
    name = source.__name__
    target = getattr(library, "Name" if name == "arg" else name, None)
    if target is None:
        raise _unsupported(name)
    grammar = _grammar(getattr(ast, name, source))
    children = tuple(
        field
        for field, kind in grammar
        if kind not in _SCALAR_TYPES + _OPERATOR_TYPES and not kind.endswith("*")
    )
    lists = tuple(field for field, kind in grammar if kind.endswith("*"))
    operators = tuple(field for field, kind in grammar if kind in _OPERATOR_TYPES)
    adjust = _ADJUSTMENTS.get(source) or _reconciler(source, target)
    return _Layout(target, children, lists, operators, "lineno" in target._attributes, adjust)


def _reconciler(source: type[ast.AST], target: type[ast.AST]) -> Callable[[_Fields], None] | None:
    """Returns what fills in the fields that only `target` has, and refuses to drop any."""
    dropped = [field for field in source._fields if field not in target._fields]
    added = [field for field in target._fields if field not in source._fields]
    required = [field for field in target._fields if field in _REQUIRED]
    if not (dropped or added or required):
        return None

    def reconcile(fields: _Fields) -> None:
        for field in dropped:
            if fields.pop(field, None):
                raise _unsupported(f"{source.__name__}.{field}")
        for field in added:
            fields[field] = [] if field == "type_params" else _ABSENT.get(field)
        for field in required:
            fields.setdefault(field, _REQUIRED[field])

    return reconcile


def _arg_to_name(fields: _Fields) -> None:
    fields["id"] = fields.pop("arg")
    fields["ctx"] = _GAST_OPERATORS[gast.Param]


def _handler_name_to_node(fields: _Fields) -> None:
    if fields["name"]:
        fields["name"] = gast.Name(fields["name"], gast.Store(), None, None)


def _handler_name_to_text(fields: _Fields) -> None:
    name = fields.get("name")
    fields["name"] = name.id if isinstance(name, gast.Name) else name


def _names_to_args(fields: _Fields) -> None:
    """Turns the `ast.Name` nodes just made for the parameters into `ast.arg` nodes."""

    def parameter(name: Any) -> Any:
        node = _new(ast.arg)
        node.__dict__ = name.__dict__
        node.arg = name.id
        annotation = node.__dict__.get("annotation")
        node.annotation = annotation and _to_ast(annotation, node.__dict__)
        return node

    for field in ("posonlyargs", "args", "kwonlyargs"):
        fields[field] = [parameter(name) for name in fields[field]]
    for field in ("vararg", "kwarg"):
        fields[field] = fields.get(field) and parameter(fields[field])


_ADJUSTMENTS: dict[type, Callable[[_Fields], None]] = {
    ast.arg: _arg_to_name,
    ast.ExceptHandler: _handler_name_to_node,
    gast.ExceptHandler: _handler_name_to_text,
    gast.arguments: _names_to_args,
}


class _Table(dict[type, Any]):
    """Fills itself as node types are met, which keeps the import fast."""

    def __init__(self, make: Callable[[Any], object]) -> None:
        self.make = make

    def __missing__(self, node_type: type) -> Any:
        entry = self[node_type] = self.make(node_type)
        return entry


def _optional_fields(node_type: type[ast.AST]) -> _Fields:
    return {field: None for field in node_type._fields if hasattr(node_type, field)}


_GAST_LAYOUTS = _Table(lambda source: (*_layout(source, gast), _optional_fields(source)))
_AST_LAYOUTS = _Table(lambda source: tuple(_layout(source, ast)))
# Operators and contexts have no fields, so one of each is shared, as in `ast.parse`.
_GAST_OPERATORS = _Table(lambda source: _layout(source, gast).target())
_GAST_OPERATORS[gast.Param] = gast.Param()
_AST_OPERATORS = _Table(lambda source: _layout(source, ast).target())
_AST_OPERATORS[gast.Param] = _AST_OPERATORS[type(None)] = ast.Load()


def to_gast(node: ast.AST) -> Any:
    """Returns a new gast tree for an `ast` tree."""
    if type(node) is ast.Name:
        result = _new(gast.Name)
        result.__dict__ = fields = node.__dict__.copy()
        fields["ctx"] = _GAST_OPERATORS[type(fields["ctx"])]
        fields["annotation"] = fields["type_comment"] = None
        return result
    target, children, lists, operators, _, adjust, optional = _GAST_LAYOUTS[type(node)]
    fields = optional | node.__dict__ if optional else node.__dict__.copy()
    for field in children:
        if (child := fields[field]) is not None:
            fields[field] = to_gast(child)
    for field in lists:
        items = fields[field]
        fields[field] = converted = []
        for item in items:
            converted.append(to_gast(item) if isinstance(item, ast.AST) else item)
    for field in operators:
        fields[field] = _GAST_OPERATORS[type(fields[field])]
    if adjust:
        adjust(fields)
    result = _new(target)
    result.__dict__ = fields
    return result


def to_ast(node: Any, line: int = 1) -> Any:
    """Returns a new `ast` tree for a gast tree, with positions that `compile` accepts.

    A node without a position takes its parent's, and the root takes `line`. A node whose `lineno`
    is -1 has no line: running it gives no line event.
    """
    return _to_ast(node, _FIRST_LINE | {"lineno": line, "end_lineno": line})


def _to_ast(node: Any, parent: _Fields) -> Any:
    fields = node.__dict__.copy()
    node_type = type(node)
    target, children, lists, operators, has_position, adjust = _AST_LAYOUTS[node_type]
    if has_position:
        line = fields.get("lineno")
        if line is None:
            fields["lineno"] = line = parent["lineno"]
            fields["col_offset"] = parent["col_offset"]
            if node_type is gast.Attribute and line != parent["end_lineno"]:
                # Python runs an attribute on its last line, which here may be code never reached.
                fields["end_lineno"] = line
                fields["end_col_offset"] = parent["col_offset"]
            else:
                fields["end_lineno"] = parent["end_lineno"]
                fields["end_col_offset"] = parent["end_col_offset"]
        else:
            try:
                if not (
                    0 <= line == fields["end_lineno"]
                    and 0 <= fields["col_offset"] <= fields["end_col_offset"]
                ):
                    _mend_position(fields)
            except (KeyError, TypeError):
                _mend_position(fields)
        parent = fields
    result = _new(target)
    result.__dict__ = fields
    if node_type is gast.Name:
        fields["ctx"] = _AST_OPERATORS[type(fields.get("ctx"))]
        return result
    for field in children:
        if (child := fields.get(field)) is not None:
            fields[field] = _to_ast(child, parent)
    for field in lists:
        items = fields.get(field)
        fields[field] = converted = []
        if items:
            for item in items:
                converted.append(_to_ast(item, parent) if isinstance(item, ast.AST) else item)
    for field in operators:
        fields[field] = _AST_OPERATORS[type(fields.get(field))]
    if adjust:
        adjust(fields)
    return result


def _mend_position(fields: _Fields) -> None:
    line = fields["lineno"]
    if line < 0:
        fields.update(_NO_LINE)
        return
    fields["col_offset"] = column = max(fields.get("col_offset") or 0, 0)
    end = (fields.get("end_lineno") or 0, max(fields.get("end_col_offset") or 0, 0))
    fields["end_lineno"], fields["end_col_offset"] = max(end, (line, column))


def copy_tree(tree: _Tree) -> _Tree:
    """Returns a deep copy of a node or a list of nodes, with their positions."""
    if isinstance(tree, list):
        return [copy_tree(item) for item in tree]  # type: ignore[return-value]
    if not isinstance(tree, ast.AST):
        return tree
    result: _Tree = _new(type(tree))
    result.__dict__ = fields = tree.__dict__.copy()
    for field in tree._fields:
        child = fields.get(field)
        if type(child) is list:
            fields[field] = [copy_tree(item) for item in child] if child else []
        elif field != "ctx" and isinstance(child, ast.AST):
            fields[field] = copy_tree(child)
    return result
