"""What the passes of one conversion share."""

from __future__ import annotations

import types
from typing import Any

import gast

from converter.pyct import parser, templates
from converter.pyct.definition import Definition
from converter.pyct.errors import ConversionError
from converter.pyct.naming import Namer
from converter.pyct.walking import walk
from converter.transformers.analysis.sites import Sites


class Context:
    """The function being converted, and the names that generated code may use in it."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.namer = Namer(definition.identifiers)
        #: The name of the runtime in generated code: `ag__`, unless the user has taken that.
        self.runtime = self.namer.fresh("ag__")
        #: Its name in a generator or coroutine inside the plain form, which has its own runtime.
        self.staging_runtime = self.namer.fresh("ag__")
        self.helpers = types.SimpleNamespace()
        self.sites = Sites(self.namer)
        #: What the tree has in it, at any depth, once the user's passes have run.
        self.holds_functions = self.holds_with = self.yields = False

    @classmethod
    def from_source(cls, source: str) -> Context:
        """For trying a pass on the function that `source` defines, which is `definition.node`."""
        node = parser.parse(source).body[0]
        names = frozenset(part.id for part in walk([node]) if type(part) is gast.Name)
        return cls(Definition(node, "<string>", node.name, identifiers=names))

    @property
    def filename(self) -> str:
        return self.definition.filename

    def error(self, node: gast.AST, message: str) -> ConversionError:
        """An error for a pass to raise, located at `node`."""
        line = getattr(node, "lineno", None) or self.definition.node.lineno
        return Rejection(f"{self.filename}, line {line}, in {self.definition.qualname}: {message}")

    def runtime_call(self, name: str, *args: gast.expr | str) -> gast.expr:
        return templates.replace_as_expression("ag.f(args)", ag=self.runtime, f=name, args=args)

    def helper(self, value: Any) -> gast.expr:
        """An expression that evaluates to `value` at run time. Calling it converts nothing."""
        name = getattr(value, "__name__", "")
        name = name.lstrip("_") if name.lstrip("_").isidentifier() else "helper"
        while vars(self.helpers).setdefault(name, value) is not value:
            name += "_"
        return templates.replace_as_expression("ag.helpers.name", ag=self.runtime, name=name)


class Rejection(ConversionError):
    """A pass refused a construct. Running the function unconverted would defeat that."""
