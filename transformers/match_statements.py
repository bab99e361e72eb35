"""`match`."""

from __future__ import annotations

import gast

from converter.pyct import templates
from converter.pyct.scopes import names_bound_by
from converter.pyct.trees import copy_tree
from converter.pyct.walking import suspension_in, walk
from converter.transformers.analysis.sites import Arm, Match
from converter.transformers.base import place_at_start, read_of
from converter.transformers.jumps import JumpTransformer
from converter.transformers.logical import LogicalTransformer


class MatchTransformer(LogicalTransformer, JumpTransformer):
    """Hands a whole `match` to the runtime while tracing, as a chain of tests.

    Any part of the subject, and any guard, may be traced. Python still matches each pattern's
    structure; the literals in it are compared afterwards:

        case (0 | 1, y) if y > 0:   ->   case (part__, y): return part__ in (0, 1) and y > 0
    """

    def visit_Match(self, node: gast.Match) -> gast.stmt:
        native = super().visit_Match(node)
        site = self.sites.of_statement[node]
        assert isinstance(site, Match)
        site.subject = self.sites.temporary("subject__")
        for position, case in enumerate(node.cases, start=1):
            arm = self.sites.of_statement[case]
            assert isinstance(arm, Arm)
            arm.matching = self._matching(case, site.subject)
            arm.later_cases = node.cases[position:]
        if suspension_in([node]):
            return native
        return self.while_tracing(site, native, node.subject)

    def _matching(self, case: gast.match_case, subject: str) -> list[gast.stmt]:
        tests: list[gast.expr] = []
        pattern = copy_tree(case.pattern)
        captures = [node for node in walk([pattern]) if names_bound_by(node)]
        pattern = self._without_literals(pattern, tests)
        if tests and captures:
            tests.append(self._bind_late(captures))
        if case.guard:
            tests.append(case.guard)
        test = self.combine(case.pattern, gast.And(), tests or [templates.constant(True)], True)
        matching = gast.Match(
            read_of(subject), [gast.match_case(pattern, None, [gast.Return(test)])]
        )
        return place_at_start([matching, gast.Return(templates.constant(False))], case.pattern)

    def _without_literals(self, pattern: gast.pattern, tests: list[gast.expr]) -> gast.pattern:
        if literals := _literals(pattern):
            part = self.sites.temporary("part__")
            test = self.expression(
                "ag__.matches(part, values, singletons=constants)",
                part=part,
                values=[each.value for each in literals if type(each) is gast.MatchValue],
                constants=templates.constant(
                    tuple(each.value for each in literals if type(each) is gast.MatchSingleton)
                ),
            )
            tests.append(test)
            return gast.MatchAs(None, part)
        if classes := _classes(pattern):
            part = self.sites.temporary("part__")
            tests.append(self.expression("ag__.has_type(part, kinds)", part=part, kinds=classes))
            captured = getattr(pattern, "patterns", None) if len(classes) == 1 else None
            return gast.MatchAs(captured[0] if captured else None, part)
        if isinstance(pattern, gast.MatchAs) and pattern.pattern:
            pattern.pattern = self._without_literals(pattern.pattern, tests)
        elif not isinstance(pattern, gast.MatchOr):
            for field in ("patterns", "kwd_patterns"):
                parts = getattr(pattern, field, [])
                parts[:] = [self._without_literals(part, tests) for part in parts]
        return pattern

    def _bind_late(self, captures: list[gast.pattern]) -> gast.expr:
        """Python binds no name unless the literals match too."""
        renamed: dict[str, str] = {}
        for capture in captures:
            (name,) = names_bound_by(capture)
            if name not in renamed:
                renamed[name] = self.sites.temporary("capture__")
            setattr(
                capture, "rest" if isinstance(capture, gast.MatchMapping) else "name", renamed[name]
            )
        bindings = [self.expression("(a := b)", a=name, b=held) for name, held in renamed.items()]
        return self.expression("(bindings,) is not None", bindings=bindings)


def _classes(pattern: gast.pattern) -> list[gast.expr]:
    """The classes that `pattern` accepts, if it asks for nothing but the subject's type."""
    match pattern:
        case gast.MatchClass(patterns=[], kwd_patterns=[]):
            return [pattern.cls]
        case gast.MatchClass(
            cls=gast.Name(id="bool" | "int" | "float" | "str"),
            patterns=[gast.MatchAs(pattern=None)],
            kwd_patterns=[],
        ):
            return [pattern.cls]
        case gast.MatchOr(patterns=parts) if not any(getattr(p, "patterns", ()) for p in parts):
            alternatives = [_classes(part) for part in parts]
            return sum(alternatives, []) if all(alternatives) else []
    return []


def _literals(pattern: gast.pattern) -> list[gast.pattern]:
    """The values and singletons in `pattern`, if it is made of nothing else."""
    if isinstance(pattern, gast.MatchValue | gast.MatchSingleton):
        return [pattern]
    if isinstance(pattern, gast.MatchOr):
        alternatives = [_literals(alternative) for alternative in pattern.patterns]
        return sum(alternatives, []) if all(alternatives) else []
    return []
