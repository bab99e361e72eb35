"""The places where converted code can leave Python for the runtime.

The passes keep each native statement, guard it, and record a site here. A site points at the
user's statements, with their expressions already lowered; `blocks` makes functions of those
when a traced value first arrives.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar

import gast

from converter.pyct.naming import Namer
from converter.pyct.scopes import Scope


@dataclass(eq=False)
class Site:
    node: gast.AST
    scope: Scope
    line: int = field(default=0, init=False)
    index: int = field(default=-1, init=False)


@dataclass(eq=False)
class Choice(Site):
    """`and`, `or` or a conditional expression. A missing side gives the tested value."""

    keyword: str
    then: gast.expr | None
    orelse: gast.expr | None
    only_truth_matters: bool


@dataclass(eq=False)
class Assertion(Site):
    pass


@dataclass(eq=False)
class Filter(Site):
    """An `if` in a comprehension. With an `element`, it can give masked elements."""

    element: gast.expr | None

    @property
    def is_lazy(self) -> bool:
        """Its elements go to whatever reads the generator."""
        return isinstance(self.scope.node, gast.GeneratorExp)


@dataclass(eq=False)
class Arm(Site):
    """One `if`, `elif` or `case`. For a `case`, `matching` is a suite that returns the test."""

    matching: list[gast.stmt] | None = None
    #: For a `case`, the later ones, which its other outcome leads to.
    later_cases: list[gast.match_case] = field(default_factory=list)


@dataclass(eq=False)
class Match(Site):
    subject: str = ""


@dataclass(eq=False)
class LoopSite(Site):
    #: Which of "break", "continue" and "return" leave the body.
    jumps: frozenset[str] = frozenset()
    options: gast.Call | None = None
    #: How many levels of loops its body holds.
    levels: int = 0


@dataclass(eq=False)
class Try(Site):
    #: Its `finally` suite may jump, and so drop an exception.
    finally_jumps: bool = False


@dataclass(eq=False)
class Rest(Site):
    """Statements that follow one that may jump, up to and including the next such."""

    statements: list[gast.stmt]


SiteT = TypeVar("SiteT", bound=Site)


class Sites:
    def __init__(self, namer: Namer) -> None:
        self._namer = namer
        self.all: list[Site] = []
        self.of_statement: dict[gast.AST, Site] = {}
        self.rest_from: dict[gast.AST, Rest] = {}
        #: Each function's statements before they were guarded.
        self.bodies: dict[Scope, list[gast.stmt]] = {}
        #: `try` and `with` statements: they may catch what a staged block raises.
        self.catchers: list[tuple[Scope, gast.stmt]] = []
        #: For a `try` that a jump leaves, where its `finally` suite keeps the pending jump.
        self.saved_jumps: dict[gast.AST, str] = {}
        #: Our temporaries. None of them outlives the statement that sets it.
        self.scratch: set[str] = set()
        self.jump = namer.fresh("jump__")
        self.test = self.temporary("test__")
        #: By the node of each function, class and comprehension.
        self.scopes: dict[gast.AST, Scope] = {}
        #: For each function, the variables whose reads allow for their being unassigned.
        self.optional: dict[Scope, frozenset[str]] = {}

    def add(self, site: SiteT, line: int) -> SiteT:
        site.index, site.line = len(self.all), line
        self.all.append(site)
        return site

    def temporary(self, stem: str) -> str:
        name = self._namer.fresh(stem)
        self.scratch.add(name)
        return name
