"""What the passes of one conversion share."""

from __future__ import annotations

import types
from typing import Any

import gast

from converter.pyct import templates
from converter.pyct.definition import Definition
from converter.pyct.errors import ConversionError
from converter.pyct.naming import Namer
from converter.transformers.sites import Sites


class Context:
    """The function being converted, and the names that generated code may use in it."""

    def __init__(self, definition: Definition, is_entry: bool = True) -> None:
        self.definition = definition
        #: Converted explicitly, so it may be called from code that we did not convert.
        self.is_entry = is_entry
        self.namer = Namer(definition.identifiers)
        #: The name of the runtime in generated code: `ag__`, unless the user has taken that.
        self.runtime = self.namer.fresh("ag__")
        self.helpers = types.SimpleNamespace()
        self.sites = Sites(self.namer)

    @property
    def filename(self) -> str:
        return self.definition.filename

    def error(self, node: gast.AST, message: str) -> ConversionError:
        """An error for a pass to raise, located at `node`."""
        line = getattr(node, "lineno", None) or self.definition.node.lineno
        return Rejection(f"{self.filename}, line {line}, in {self.definition.qualname}: {message}")

    def helper(self, value: Any) -> gast.expr:
        """An expression that evaluates to `value` at run time. Calling it converts nothing."""
        name = getattr(value, "__name__", "")
        name = name.lstrip("_") if name.lstrip("_").isidentifier() else "helper"
        while vars(self.helpers).setdefault(name, value) is not value:
            name += "_"
        return templates.replace_as_expression("ag.helpers.name", ag=self.runtime, name=name)


class Rejection(ConversionError):
    """A pass refused a construct. Running the function unconverted would defeat that."""
