"""A function's tree, with what is needed to compile it as it was compiled in its place."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Definition:
    node: Any
    """A gast `FunctionDef`, `AsyncFunctionDef` or `Lambda`, which the caller may change."""
    filename: str
    qualname: str
    class_name: str | None = None
    """The innermost enclosing class, which mangles private names."""
    freevars: tuple[str, ...] = ()
    future_flags: int = 0
    identifiers: frozenset[str] = frozenset()
    """Every name that the function uses, at any depth. Private names are mangled."""
    first_line: int = 1
    """The line of the first decorator, or else of the function."""
    place_flags: int = 0
    """The code flags that the function's own text does not decide, such as `CO_NESTED`."""
    optimize: int = -1
    imported: frozenset[str] = frozenset()
    """The names that the module imports. Python compiles `name.f()` differently for these."""
    renamed: tuple[str, str] | None = None
    """If the code object was renamed: its `co_name`, and the qualified name in the source."""
