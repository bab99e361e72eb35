"""The way out of `torch.compile`'s tracer."""

from __future__ import annotations

from typing import Any

import gast

from converter.pyct import templates
from converter.pyct.walking import children, split_docstring, suspension_in, walk
from converter.transformers.base import Base, at_line, first_line

_START_DYNAMO = frozenset({"compile", "cond", "while_loop"})


class HandOverTransformer(Base):
    """Starts an explicitly converted function with `if ag__.compiling(): return ag__.hand_over()`.

    It runs after the lowering, so that this comes before anything that could rebind an argument.
    Functions defined inside one that may give them to dynamo start in the same way.
    """

    def visit(self, node: gast.AST) -> Any:
        names = self.ctx.definition.identifiers
        if "torch" in names and not names.isdisjoint(_START_DYNAMO):
            for inner in list(walk(children(node))):
                # Lambdas without parameters may be the other passes' own.
                if isinstance(inner, gast.FunctionDef) or (
                    isinstance(inner, gast.Lambda) and (inner.args.args or inner.args.vararg)
                ):
                    self._add_prologue(inner)
        if self.ctx.is_entry:
            self._add_prologue(node)
        return node

    def _add_prologue(self, node: gast.AST) -> None:
        if suspension_in(children(node)):  # A generator's body does not run when it is called.
            return
        if isinstance(node, gast.Lambda):
            node.body = templates.replace_as_expression(
                "ag.hand_over() if ag.compiling() else body", ag=self.ctx.runtime, body=node.body
            )
        elif isinstance(node, gast.FunctionDef):
            docstring, body = split_docstring(node.body)
            prologue = templates.replace(
                "if ag.compiling(): return ag.hand_over()", ag=self.ctx.runtime
            )
            if line := first_line(body):
                at_line(prologue[0], line)
            node.body = docstring + prologue + body
