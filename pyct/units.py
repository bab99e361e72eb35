"""A parsed module, with its functions indexed by the line that their code objects start on."""

import ast
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from converter.pyct import locks
from converter.pyct.compiling import compile_quietly, nested_codes
from converter.pyct.source import Text

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SUITES = ("body", "handlers", "orelse", "finalbody", "cases")


class Site(NamedTuple):
    """A function's node, and the functions and classes around it, outermost first."""

    node: Any
    scopes: tuple[Any, ...]

    @property
    def class_name(self) -> str | None:
        names = [scope.name for scope in self.scopes if isinstance(scope, ast.ClassDef)]
        return names[-1] if names else None


def first_line(node: Any) -> int:
    decorators = getattr(node, "decorator_list", None)
    return int((decorators[0] if decorators else node).lineno)


def statements(root: Any) -> Iterator[tuple[Any, tuple[Any, ...]]]:
    """Yields `root` and the statements in it, in order, each with its enclosing scopes."""
    stack: list[tuple[Any, tuple[Any, ...]]] = [(root, ())]
    while stack:
        node, scopes = entry = stack.pop()
        yield entry
        fields = node.__dict__
        if type(fields.get("body")) is list or "cases" in fields:
            if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                scopes = (*scopes, node)
            children = [child for suite in _SUITES for child in fields.get(suite, ())]
            stack += [(child, scopes) for child in reversed(children)]


class Unit:
    """What was given to `compile` in one go. Its tree is shared, and must not be changed."""

    def __init__(self, tree: ast.Module, filename: str, text: Text | None = None) -> None:
        self.tree = tree
        self.filename = filename
        self._text = text
        self._codes: dict[tuple[int, int], dict[int, list[CodeType]]] = {}
        self.functions: dict[int, list[Site]] = {}
        self.imported: set[str] = set()
        for node, scopes in statements(tree):
            if isinstance(node, _FUNCTIONS):
                self.functions.setdefault(first_line(node), []).append(Site(node, scopes))
            elif not scopes and isinstance(node, ast.Import | ast.ImportFrom):
                self.imported.update(a.asname or a.name.partition(".")[0] for a in node.names)

    @classmethod
    def parse(cls, text: Text, filename: str) -> "Unit":
        return cls(compile_quietly(text, filename, ast.PyCF_ONLY_AST), filename, text)

    @locks.cached_property
    def lambdas(self) -> dict[int, list[Site]]:
        found: dict[int, list[Site]] = {}
        stack: list[tuple[Any, tuple[Any, ...]]] = [(self.tree, ())]
        while stack:
            node, scopes = stack.pop()
            if isinstance(node, ast.Lambda):
                found.setdefault(node.lineno, []).append(Site(node, scopes))
            # Decorators, defaults and bases run outside the scope that they belong to.
            body = set(node.body) if isinstance(node, (*_FUNCTIONS, ast.ClassDef)) else ()
            for child in ast.iter_child_nodes(node):
                stack.append((child, (*scopes, node) if child in body else scopes))
        return found

    def codes(self, future_flags: int = 0, optimize: int = -1) -> dict[int, list[CodeType]]:
        """Returns the code objects that the unit compiles to, by their first line."""
        if (future_flags, optimize) not in self._codes:
            flags = future_flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            # Python compiles deeper nesting from text than from a tree.
            module = compile_quietly(self._text or self.tree, self.filename, flags, optimize)
            self._codes[future_flags, optimize] = codes_by_line(module)
        return self._codes[future_flags, optimize]

    def statements_on(self, line: int) -> Iterator["Unit"]:
        """Yields the top-level statements on a line, each alone, as a notebook compiles them."""
        for statement in self.tree.body:
            if first_line(statement) <= line <= (statement.end_lineno or line):
                yield Unit(ast.Module([statement], []), self.filename)


def codes_by_line(module: CodeType) -> dict[int, list[CodeType]]:
    found: dict[int, list[CodeType]] = {}
    for code in nested_codes(module)[1:]:
        found.setdefault(code.co_firstlineno, []).append(code)
    return found
