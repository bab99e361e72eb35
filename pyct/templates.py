"""Builds trees from templates that look like the code they make.

    replace("if test: body", test=node.test, body=statements)

A placeholder is a name in the template that is also a keyword of the call. It takes a `str`,
which is an identifier and is never parsed, an expression, a statement, or a list of these. A `str`
also replaces the name of a function, class, attribute, keyword argument or import.

A replacement is inserted as it is where it is first used, and copied for each further use. The
template's own nodes have no position, so they take that of the code around them.
"""

import ast
import keyword
import textwrap
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import gast

from converter.pyct.trees import copy_tree, to_gast

__all__ = ["constant", "replace", "replace_as_expression"]

_new: Callable[[type], Any] = ast.AST.__new__

_EXPRESSIONS = (ast.expr, gast.Slice)
_SEQUENCES = (list, tuple)
_ASSIGNABLE = (gast.Name, gast.Attribute, gast.Subscript, gast.Starred, gast.Tuple, gast.List)
# In `f(name=name)` and `x.value = value`, a node given for the placeholder leaves these alone.
_LABELS = {(gast.Attribute, "attr"), (gast.keyword, "arg")}


def replace(template: str, /, **replacements: Any) -> list[Any]:
    """Returns the template's statements, with the placeholders filled in."""
    return _builder(template, False, *replacements)(*replacements.values())  # type: ignore[no-any-return]


def replace_as_expression(template: str, /, **replacements: Any) -> Any:
    """As `replace`, for a template that is a single expression."""
    return _builder(template, True, *replacements)(*replacements.values())


def constant(value: object) -> Any:
    """Returns the node for a literal, such as a string that is to stay a string."""
    node = _new(gast.Constant)
    node.__dict__ = {"value": value, "kind": None}
    return node


def _identifier(value: Any) -> str:
    if type(value) is gast.Name:
        value = value.id
    if not isinstance(value, str):
        raise TypeError(f"The template needs a name here, not {_describe(value)}.")
    # pytest's temporaries, such as `@py_assert0`, are variables like any other.
    if not value.removeprefix("@").isidentifier() or keyword.iskeyword(value):
        raise ValueError(
            f"{value!r} is not an identifier, and a replacement is never parsed. Use "
            "templates.constant for a string, or parser.parse_expression for code."
        )
    return value


def _identifiers(value: Any) -> list[str]:
    return [_identifier(item) for item in (value if isinstance(value, _SEQUENCES) else [value])]


def _label(value: Any, placeholder: str) -> str:
    return _identifier(value) if isinstance(value, str) else placeholder


def _expression(value: Any, context: Any) -> Any:
    if isinstance(value, str):
        node = _new(gast.Name)
        name = _identifier(value)
        node.__dict__ = {"id": name, "ctx": context, "annotation": None, "type_comment": None}
        return node
    if not isinstance(value, _EXPRESSIONS):
        raise TypeError(
            f"The template needs a name or a gast expression here, not {_describe(value)}. "
            "For a literal, use templates.constant."
        )
    if type(getattr(value, "ctx", _LOAD)) is type(context) and (
        type(context) is gast.Load or isinstance(value, _ASSIGNABLE)
    ):
        return value
    return _with_context(value, context)


def _with_context(value: Any, context: Any) -> Any:
    """Returns a shallow copy, since the caller may still use `value` in its old context."""
    if not isinstance(value, gast.Name if type(context) is gast.Param else _ASSIGNABLE):
        raise TypeError(f"The template binds or deletes this, which {_describe(value)} cannot be.")
    node = _new(type(value))
    node.__dict__ = value.__dict__ | {"ctx": context}
    if type(node) is gast.Name:
        node.annotation = None
    elif type(node) is gast.Starred:
        node.value = _expression(node.value, context)
    elif type(node) in (gast.Tuple, gast.List):
        node.elts = _expressions(node.elts, context)
    return node


def _expressions(value: Any, context: Any) -> list[Any]:
    if isinstance(value, _SEQUENCES):
        return [_expression(item, context) for item in value]
    return [_expression(value, context)]


def _parameter(value: Any, context: Any, annotation: Any) -> Any:
    node = _with_context(_expression(value, context), context)
    node.annotation = annotation
    return node


def _statements(value: Any) -> list[Any]:
    return [
        item if isinstance(item, ast.stmt) else _expression_statement(item)
        for item in (value if isinstance(value, _SEQUENCES) else [value])
    ]


def _expression_statement(value: Any) -> Any:
    expression = _expression(value, _LOAD)
    return gast.copy_location(gast.Expr(expression), expression)


def _copy(value: Any) -> Any:
    return copy_tree(list(value) if isinstance(value, tuple) else value)


def _describe(value: object) -> str:
    return f"a `{type(value).__name__}`"


_LOAD = gast.Load()
_HELPERS = (_identifier, _identifiers, _label, _expression, _expressions, _parameter, _statements)


@lru_cache(maxsize=1024)
def _builder(template: str, is_expression: bool, *placeholders: str) -> Callable[..., Any]:
    """Compiles a template into a function of its replacements, which walks no tree."""
    text = textwrap.dedent(template).strip()
    tree = to_gast(ast.parse(text, "<template>"))
    if is_expression and [type(statement) for statement in tree.body] != [gast.Expr]:
        raise ValueError(f"The template is not a single expression: {text!r}")
    writer = _BuilderWriter(placeholders)
    result = writer.node(tree.body[0].value) if is_expression else writer.items(tree.body)
    if unused := [name for name in placeholders if name not in writer.used | writer.labels]:
        raise ValueError(f"The template has no placeholder `{unused[0]}`: {text!r}")
    # A placeholder that is only a label has nowhere to put a node.
    checks = [
        f"{writer.variables[name]} = _identifier({writer.variables[name]})"
        for name in writer.labels - writer.used
    ]
    header = f"def build({', '.join(writer.variables.values())}):"
    source = "\n ".join([header, *checks, *writer.lines, f"return {result}"])
    exec(compile(source, "<template>", "exec"), writer.namespace)
    return writer.namespace["build"]  # type: ignore[no-any-return]


class _BuilderWriter:
    """Writes the lines that build a template. Each method returns an expression for its part."""

    def __init__(self, placeholders: tuple[str, ...]) -> None:
        self.variables = {name: f"given_{index}" for index, name in enumerate(placeholders)}
        self.used: set[str] = set()
        self.labels: set[str] = set()
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {helper.__name__: helper for helper in _HELPERS}
        self.namespace.update(_new=_new, _copy=_copy, Pass=gast.Pass)

    def refer(self, value: object) -> str:
        name = f"value_{id(value)}"
        self.namespace[name] = value
        return name

    def store(self, expression: str) -> str:
        name = f"part_{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def take(self, placeholder: str) -> str:
        variable = self.variables[placeholder]
        if placeholder in self.used:
            return f"_copy({variable})"
        self.used.add(placeholder)
        return variable

    def is_placeholder(self, node: Any) -> bool:
        return type(node) is gast.Name and node.id in self.variables

    def node(self, node: Any) -> str:
        if self.is_placeholder(node):
            arguments = f"{self.take(node.id)}, {self.refer(node.ctx)}"
            if node.annotation:
                return f"_parameter({arguments}, {self.node(node.annotation)})"
            return f"_expression({arguments})"
        if not isinstance(node, ast.AST) or not (node._fields or node._attributes):
            return self.refer(node)
        fields = ", ".join(f"{field!r}: {self.field(node, field)}" for field in node._fields)
        name = self.store(f"_new({self.refer(type(node))})")
        self.lines.append(f"{name}.__dict__ = {{{fields}}}")
        return name

    def field(self, node: Any, field: str) -> str:
        value = getattr(node, field)
        if isinstance(value, list):
            # An empty `else` can simply go; the other suites need a statement.
            needs_statement = value and field in ("body", "finalbody")
            return self.items(value) + (" or [Pass()]" if needs_statement else "")
        if type(node) is gast.Constant or not isinstance(value, str) or value not in self.variables:
            return self.node(value)
        if (type(node), field) in _LABELS:
            self.labels.add(value)
            return f"_label({self.variables[value]}, {value!r})"
        return f"_identifier({self.take(value)})"

    def items(self, items: list[Any]) -> str:
        return f"[{', '.join(self.item(item) for item in items)}]"

    def item(self, item: Any) -> str:
        if isinstance(item, str) and item in self.variables:
            return f"*_identifiers({self.take(item)})"
        if type(item) is gast.Expr and self.is_placeholder(item.value):
            return f"*_statements({self.take(item.value.id)})"
        if self.is_placeholder(item) and not item.annotation:
            return f"*_expressions({self.take(item.id)}, {self.refer(item.ctx)})"
        if type(item) in (gast.Global, gast.Nonlocal, gast.Delete):
            name = self.node(item)
            return f"*([{name}] if {name}.{item._fields[0]} else [])"
        return self.node(item)
