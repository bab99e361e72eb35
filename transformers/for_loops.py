"""`for`."""

from __future__ import annotations

import gast

from converter.transformers.base import guard_without_line_numbers, place
from converter.transformers.jumps import JumpTransformer


class ForTransformer(JumpTransformer):
    """Rewrites `for x in xs` to `for x in ag__.iterate(0, xs)`.

    `iterate` gives back an ordinary iterable. Any other loop it stages whole, with its `else`,
    and leaves nothing to iterate over.
    """

    def visit_For(self, node: gast.For) -> gast.stmt:
        native = super().visit_For(node)
        native.iter = place(
            self.enter("iterate", self.sites.of_statement[node], node.iter), node.iter
        )
        if native.orelse:
            orelse = self.code("if not ag__.was_staged(): orelse", orelse=native.orelse)
            native.orelse = guard_without_line_numbers(orelse, node.orelse)
        return native
