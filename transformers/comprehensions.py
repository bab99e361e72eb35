"""Conditions in comprehensions."""

from __future__ import annotations

import gast

from converter.transformers.analysis.sites import Filter
from converter.transformers.logical import LogicalTransformer


class ComprehensionTransformer(LogicalTransformer):
    """Hands a traced `if` in a comprehension to the runtime, which gives a masked element.

    [x for x in xs if c]  ->  [ag__.value() if ag__.masks() else x for x in xs if ag__.keeps(0, c)]
    """

    def filters(self, node: gast.expr) -> None:
        super().filters(node)
        field = "value" if type(node) is gast.DictComp else "elt"
        for generator in node.generators:
            if not generator.ifs:
                continue
            where = generator.ifs[0]
            test = self.combine(where, gast.And(), generator.ifs, as_test=True)
            can_mask = generator is node.generators[-1]
            site = self.add(Filter(where, self.scope, getattr(node, field) if can_mask else None))
            generator.ifs = [self.enter("keeps", site, test)]
            if can_mask:
                masked = self.expression("ag__.value() if ag__.masks() else x", x=site.element)
                setattr(node, field, masked)
