"""The table of what to call instead of each function, which keeps none of them alive."""

from __future__ import annotations

import weakref
from types import CellType, FunctionType

from converter.python import references
from converter.runtime.library.calling import framework_calls
from converter.runtime.plain import PlainRuntime
from converter.state.places import read_cell


class Replacement:
    """A callee's converted form, or None if it runs as it is.

    The converted form shares the callee's closure and globals, which may lead back to the callee,
    so no table may hold it strongly. The entry holds itself instead: it lasts until the callee
    dies or the garbage collector next finds it, and is then rebuilt from the cached code.
    """

    __slots__ = (
        "__weakref__", "itself", "code", "defaults", "direct", "function", "is_final",
        "keyword_defaults", "reason",
    )  # fmt: skip

    def __init__(self, callee: FunctionType, function: FunctionType | None, reason: str) -> None:
        self.function, self.reason = function, reason
        self.code = callee.__code__
        self.defaults, self.keyword_defaults = callee.__defaults__, callee.__kwdefaults__
        if function is not None and not reason:
            function.__kwdefaults__ = callee.__kwdefaults__
        #: `function`, for a call that is made at once, while nothing is being traced.
        self.direct = function and _direct_form(function)
        #: A call needs nothing but `direct`, or else the callee itself.
        self.is_final = bool(function) or framework_calls.adapter_of(callee) is None
        self.itself: Replacement | None = self


class Table:
    def __init__(self) -> None:
        self._entries: dict[int, tuple[weakref.ref[FunctionType], weakref.ref[Replacement]]] = {}
        #: Three times as quick, but it holds its functions. So it takes only those that hold no
        #: values of their own, and is emptied before each full garbage collection.
        self.recent: dict[FunctionType, Replacement] = {}
        _tables.add(self)

    def get(self, callee: FunctionType) -> Replacement | None:
        known = self._entries.get(id(callee))
        entry = known[1]() if known else None
        # Reloading tools replace a function's code and defaults.
        if entry is None or entry.code is not callee.__code__:
            return None
        is_current = entry.defaults is callee.__defaults__
        return entry if is_current and entry.keyword_defaults is callee.__kwdefaults__ else None

    def final(self, callee: FunctionType) -> Replacement | None:
        """The entry, if it is all that a call needs while nothing is being traced."""
        entry = self.get(callee)
        if entry is None or not entry.is_final:
            return None
        if not (entry.defaults or entry.keyword_defaults or callee.__closure__):
            if len(self.recent) >= _MOST_RECENT:
                self.recent.clear()
            self.recent[callee] = entry
        return entry

    def discard(self, callee: object) -> None:
        self._entries.pop(id(callee), None)
        self.recent.clear()

    def add(self, callee: FunctionType, entry: Replacement) -> None:
        key, entries = id(callee), self._entries

        # Without a converted form it cannot lead back to the callee, so it need not be garbage.
        def forget(
            _: object, _kept: Replacement | None = None if entry.function else entry
        ) -> None:
            if (known := entries.pop(key, None)) and (current := known[1]()):
                current.itself = None

        entries[key] = weakref.ref(callee, forget), weakref.ref(entry)


_MOST_RECENT = 4096
_tables: weakref.WeakSet[Table] = weakref.WeakSet()


@references.before_full_collection
def _let_go() -> None:
    for table in list(_tables):
        table.recent.clear()


def _direct_form(function: FunctionType) -> FunctionType:
    def for_untraced_call(cell: CellType) -> CellType:
        held = read_cell(cell)
        return CellType(held.for_untraced_call()) if type(held) is PlainRuntime else cell

    closure = tuple(map(for_untraced_call, function.__closure__ or ()))
    direct = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, closure
    )
    direct.__qualname__, direct.__kwdefaults__ = function.__qualname__, function.__kwdefaults__
    return direct
