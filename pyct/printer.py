"""Shows a gast tree as source code, or as an indented dump of its nodes."""

import ast
import re
from typing import Any

from converter.pyct.limits import deep_trees
from converter.pyct.trees import to_ast

__all__ = ["dump", "to_source"]


def to_source(tree: Any) -> str:
    """Returns the source code of a node or a list of nodes."""
    with deep_trees():
        if isinstance(tree, list | tuple):
            return "\n".join(to_source(node) for node in tree)
        node = to_ast(tree)
        for child in ast.walk(node):
            _respell_names(child)
        return ast.unparse(node)


def dump(tree: Any) -> str:
    """Returns the nodes and fields of a tree, one a line."""
    import astunparse

    with deep_trees():
        return str(astunparse.dump(tree))


def _respell_names(node: ast.AST) -> None:
    """Makes names parsable: import hooks use ones that nobody can type, such as `@py_assert0`."""
    if isinstance(node, ast.Name):
        node.id = _respell(node.id)
    elif isinstance(node, ast.arg | ast.keyword) and node.arg:
        node.arg = _respell(node.arg)
    elif isinstance(node, ast.Global | ast.Nonlocal):
        node.names = [_respell(name) for name in node.names]


def _respell(name: str) -> str:
    return name if name.isidentifier() else re.sub(r"\W|^(?=\d)", "_", name)
