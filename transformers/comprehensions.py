"""Conditions in comprehensions."""

from __future__ import annotations

import gast

from converter.transformers.base import place
from converter.transformers.context import Context
from converter.transformers.logical import LogicalTransformer
from converter.transformers.sites import Filter

_REDUCTIONS = frozenset({"sum", "any", "all", "min", "max"})


class ComprehensionTransformer(LogicalTransformer):
    """Hands a traced `if` in a comprehension to the runtime.

    The number of elements would be traced. A reduction, as in `sum(x for x in xs if x > 0)`, can
    take every element with a mask; anything else is refused.
    """

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._reduced: set[gast.AST] = set()

    def visit_Call(self, node: gast.Call) -> gast.expr:
        if type(node.func) is gast.Name and node.func.id in _REDUCTIONS and node.args:
            if isinstance(node.args[0], gast.GeneratorExp | gast.ListComp):
                self._reduced.add(node.args[0])
        match node:
            case gast.Call(func=gast.Name(id="next"), args=[gast.GeneratorExp() as generator, *_]):
                self._reduced.add(generator)
                node.func = place(self.expression("ag__.first_of(f)", f=node.func), node.func)
        return super().visit_Call(node)

    def filters(self, node: gast.expr) -> None:
        super().filters(node)
        for generator in node.generators:
            if not generator.ifs:
                continue
            where = generator.ifs[0]
            test = self.true_or_traced(self.combine(where, gast.And(), generator.ifs, as_test=True))
            can_mask = node in self._reduced and generator is node.generators[-1]
            site = self.add(Filter(where, self.scope, node.elt if can_mask else None))
            staged = self.enter("stage", site, self.tested)
            if can_mask:
                node.elt = self.expression(
                    "x if test__ is True else staged", x=node.elt, staged=staged
                )
            else:
                test = self.expression(
                    "test and (test__ is True or staged)", test=test, staged=staged
                )
            generator.ifs = [test]
