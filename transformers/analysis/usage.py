"""What staging needs to know about how a site uses its variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import gast

from converter.pyct import liveness, locks, scopes
from converter.pyct.liveness import NOTHING, Flow, Names
from converter.pyct.naming import mangle
from converter.pyct.walking import walk
from converter.transformers.analysis.sites import Arm, Choice, Filter, Rest, Site
from converter.transformers.arithmetic import BINARY
from converter.transformers.forms.blocks import names_in
from converter.transformers.forms.context import Context

_ELEMENTWISE = frozenset(
    spelt for name in BINARY.values() if name != "matmul" for spelt in (name, "i" + name.strip("_"))
)


@dataclass(frozen=True)
class Live:
    """The variables that may still be read, for each way of going on."""

    onward: Names
    on_jump: dict[str, Names]


class Usage:
    """Names here are spelt as frames spell them, so private ones are mangled."""

    def __init__(
        self, ctx: Context, site: Site, flows: dict[gast.AST, Flow], misjudged: Names
    ) -> None:
        self._ctx, self._site, self._flows, self._misjudged = ctx, site, flows, misjudged
        self._function = site.scope.function

    def spell(self, names: Iterable[str]) -> Names:
        class_name = self._site.scope.class_name
        return frozenset((mangle(name, class_name) for name in names) if class_name else names)

    @locks.cached_property
    def _nodes(self) -> list[gast.AST]:
        site = self._site
        if isinstance(site, Rest):
            return site.statements
        if isinstance(site, Arm):
            return [*(site.matching or []), *site.later_cases, site.node]
        if isinstance(site, Choice):
            return [*filter(None, [site.then, site.orelse])]
        return [site.element or site.node] if isinstance(site, Filter) else [site.node]

    @locks.cached_property
    def _every_node(self) -> list[gast.AST]:
        return list(walk(self._nodes))

    @locks.cached_property
    def _names(self) -> set[str]:
        names = names_in(self._nodes)
        if "super" in names:
            names |= {name.id for name in scopes.parameters(self._function.node.args)[:1]}  # type: ignore[union-attr]
        if self._function.introspects:
            names |= self._function.bound
        return names

    @locks.cached_property
    def variables(self) -> Names:
        return self.spell(name for name in self._names if self._site.scope.owner_of(name))

    @locks.cached_property
    def globals(self) -> Names:
        """The globals that it may assign."""
        return self.spell(self._names & self._function.globals)

    @locks.cached_property
    def rebound(self) -> Names:
        names = (node for node in self._every_node if type(node) is gast.Name)
        return self.spell(name.id for name in names if isinstance(name.ctx, gast.Store))

    @locks.cached_property
    def always_needed(self) -> Names:
        """Variables that belong to an outer function, or that `locals()` may show."""
        function = self._function
        return self.spell(function.free | (function.bound if function.introspects else set()))

    @locks.cached_property
    def perhaps_needed(self) -> Names:
        """Variables that liveness cannot be sure of."""
        return self.spell(self._function.shared | self._function.loosely_bound | self._misjudged)

    @locks.cached_property
    def optional(self) -> Names:
        """Variables whose reads allow for their being unassigned on some traced paths."""
        return self.spell(self._ctx.sites.optional.get(self._function, ()))

    @locks.cached_property
    def accumulators(self) -> Names:
        """Variables used only as in `s += e` and `s = s + e`. Broadcasting one early is exact."""
        uses: Counter[str] = Counter()
        for node in self._every_node:
            match node:
                case gast.Assign(targets=[gast.Name(id=name)], value=gast.Call(func=f, args=args)):
                    is_ours = getattr(getattr(f, "value", None), "id", "") == self._ctx.runtime
                    is_operand = name in (getattr(part, "id", "") for part in args)
                    if is_ours and getattr(f, "attr", "") in _ELEMENTWISE and is_operand:
                        uses[name] += 2
        every = Counter(node.id for node in self._every_node if type(node) is gast.Name)
        private = uses.keys() - self._function.shared
        return self.spell(name for name in private if uses[name] == every[name])

    @locks.cached_property
    def before(self) -> Names:
        return self.spell(self._flows[self._site.node].before)

    @locks.cached_property
    def after(self) -> Live:
        """For a statement or a `Rest`. "done" is the jump to the end of this statement."""
        flow = self._flows[self._nodes[-1]]
        targets = flow.targets
        on_jump = {
            "done": flow.after,
            "break": targets.on_break,
            "continue": targets.on_continue,
            "return": targets.on_return,
        }
        return Live(
            self.spell(flow.after | targets.on_raise),
            {kind: self.spell(names | targets.on_raise) for kind, names in on_jump.items()},
        )

    @locks.cached_property
    def on_catch(self) -> Names:
        """For a `try`: what is live where an exception leaves its body."""
        return self.spell(self._flows[self._site.node.body[0]].targets.on_raise)

    @locks.cached_property
    def after_handling(self) -> Live:
        """For a `try`: what is live after a handler or the `else`, so before any `finally`."""
        final = self.spell(liveness.read_by(self._site.node.finalbody))
        after = self.after
        if liveness.jumps(self._site.node.finalbody):
            final = final.union(*after.on_jump.values())
        return Live(
            after.onward | final, {kind: live | final for kind, live in after.on_jump.items()}
        )

    def entering(self, suite: list[gast.stmt]) -> Names:
        """What is live where one of this statement's suites begins."""
        return self.spell(self._flows[suite[0]].before) if suite else self.after.onward

    @locks.cached_property
    def on_iteration(self) -> Names:
        """For a loop: what an iteration may read from before it."""
        node = self._site.node
        if isinstance(node, gast.While):
            return self.entering(node.body)
        reads, writes = map(self.spell, liveness.reads_and_writes(node.target))
        return reads | (self.entering(node.body) - writes)

    @locks.cached_property
    def on_exhaustion(self) -> Names:
        return NOTHING if self.is_endless else self.entering(self._site.node.orelse)

    @property
    def is_endless(self) -> bool:
        node = self._site.node
        return isinstance(node, gast.While) and liveness.is_always_true(node.test)

    @locks.cached_property
    def between_iterations(self) -> Live:
        head = self.on_iteration | self.on_exhaustion
        if isinstance(self._site.node, gast.While):
            head |= self.before
        on_jump = {"break": self.after.onward, "continue": head}
        return Live(head, {**self.after.on_jump, **on_jump})
