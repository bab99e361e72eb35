"""The mutable objects that a call can reach: what they held, and what it wrote to them."""

from __future__ import annotations

from typing import Any

from converter.state import places
from converter.state.markers import UNBOUND
from converter.state.places import Contents, Owner


class Holder:
    def __init__(self, owner: Owner) -> None:
        self.owner = owner
        self.original = self._start = owner.read()

    def mark_start(self) -> None:
        """Count changes from here."""
        self._start = self.owner.read()

    def substitute(self, key: Any, value: Any) -> None:
        """Put in a value that means the same as the original one, unless that is gone."""
        if self.owner.read().get(key) is self.original[key]:
            self.owner.write(key, value)
            self._start = {**self._start, key: value}

    def changes(self) -> Contents:
        now = self.owner.read()
        return {key: now.get(key, UNBOUND) for key in self.owner.differs(self._start, now)}

    def is_rearranged(self) -> bool:
        """Whether more has happened than writes that could be made one key at a time."""
        if isinstance(self.owner, places.Elements | places.Members):
            return bool(self.changes())
        if not isinstance(self.owner, places.Entries):
            return False
        now = self.owner.read()
        kept = [key for key in self._start if key in now]
        return kept != list(now)[: len(kept)]

    def restore(self) -> None:
        if self.owner.differs(self.original, self.owner.read()) or self.is_rearranged():
            self.owner.reset(self.original)


class Globals(Owner):
    """All of a module's globals."""

    def read(self) -> Contents:
        # The interpreter, dynamo and pytest keep their own things here.
        return {k: v for k, v in self.target.items() if k.isidentifier() and k[:2] != "__"}

    def write(self, key: Any, value: Any) -> None:
        places.Global(self.target, key).write(key, value)
