"""The way out of `torch.compile`'s tracer."""

from __future__ import annotations

from typing import Any

import gast

from converter.pyct import templates
from converter.pyct.walking import children, split_docstring, suspension_in
from converter.transformers.base import Base, at_line, first_line


class HandOverTransformer(Base):
    """Starts an explicitly converted function with `if ag__.compiling(): return ag__.hand_over()`.

    It runs last, so that this comes before anything that could rebind an argument.
    """

    def visit(self, node: gast.AST) -> Any:
        # The body of a generator does not run when it is called.
        if not self.ctx.is_entry or suspension_in(children(node)):
            return node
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
        return node
