"""Repeats what an import hook did to a module, to get the tree that Python really compiled."""

import ast
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

from converter.pyct.compiling import compile_quietly, no_compiler_warnings
from converter.pyct.source import Text
from converter.pyct.units import Unit

PYTEST_HELPERS = "@pytest_ar"  # The global that pytest's rewritten asserts use.

_recording = threading.local()


def rewritten_by_pytest(text: Text, filename: str, loader: Any) -> Unit | None:
    rewrite = sys.modules.get("_pytest.assertion.rewrite")
    if rewrite is None:
        return None
    tree = compile_quietly(text, filename, ast.PyCF_ONLY_AST)
    data = text.encode() if isinstance(text, str) else text
    with no_compiler_warnings():
        rewrite.rewrite_asserts(tree, data, filename, getattr(loader, "config", None))
    return Unit(tree, filename)


def overrides(loader: Any, method: str) -> bool:
    """Tells whether a loader of source files has a `method` of its own."""
    own = getattr(loader, method, None)
    standard = getattr(SourceFileLoader, method)
    return hasattr(loader, "source_to_code") and getattr(own, "__func__", own) is not standard


def replay(load: Callable[[], object], filename: str) -> tuple[Unit | None, CodeType | None]:
    """Runs a loader's compiling step. Returns what it last gave to `compile`, and its result."""
    _listen_to_compile()
    sources: list[Any] = []
    _recording.sources = sources
    try:
        with no_compiler_warnings():
            code = load()
    except Exception:  # The hook is foreign code. The caller says that nothing matched.
        return None, None
    finally:
        _recording.sources = None
    if not isinstance(code, CodeType):
        return None, None
    if sources and isinstance(sources[-1], ast.Module):
        return Unit(sources[-1], filename), code
    if sources and isinstance(sources[-1], Text):
        return Unit.parse(sources[-1], filename), code
    return None, code


@cache
def _listen_to_compile() -> None:
    """An audit hook cannot be removed, so it is added only once a function needs it."""

    def listen(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "compile" and (sources := getattr(_recording, "sources", None)) is not None:
            sources.append(arguments[0])

    sys.addaudithook(listen)
