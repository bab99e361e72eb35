"""`try`."""

from __future__ import annotations

import gast

from converter.pyct.walking import suspension_in
from converter.transformers.analysis.sites import Try
from converter.transformers.jumps import JumpTransformer


class TryTransformer(JumpTransformer):
    """Hands a whole `try` to the runtime while tracing, since it may be left on some paths only.

    try: ...    ->      if ag__.tracing(): ag__.stage(0)
                        else: try: ...
    """

    def visit_Try(self, node: gast.Try) -> gast.stmt:
        if suspension_in([node]):
            return super().visit_Try(node)
        site = self.sites.of_statement[node] = self.add(Try(node, self.scope))
        native = super().visit_Try(node)
        site.finally_jumps = node in self.finally_jumps
        return self.while_tracing(site, native)
