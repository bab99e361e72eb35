"""How arrays enter and leave a trace, when the caller's are the framework's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from converter.backends.hosting import Form
from converter.backends.protocol import Backend
from converter.guards.paths import Node
from converter.guards.source import Source

#: Given each node's value, says why a trace cannot serve a call that its type fits.
Objection = Callable[[Sequence[Any]], str | None]


class Arrays:
    def __init__(self, backend: Backend, stand_ins: Sequence[Any]) -> None:
        self.backend = backend
        #: Of the function that delivers the outcome.
        self.source = Source()
        #: What the code is given for each input.
        self.stand_ins = list(stand_ins)
        #: What the compiled program must compute.
        self.outputs: list[Any] = []
        self.forms: list[Form] = []
        #: By the position of each input that is written in place: that of its output.
        self.written: dict[int, int] = {}

    def substitutes(self, inputs: Sequence[Node]) -> dict[Node, Any]:
        """What is put in the place of each node while the call is traced."""
        return dict(zip(inputs, self.stand_ins, strict=True))

    def lent(self) -> dict[Node, Any]:
        """The stand-ins that converted code finds by the id of a node's value."""
        return {}

    def changed_lists(self) -> Sequence[tuple[Node, Any]]:
        """The lists that are inputs and have been written, each with its stand-in."""
        return []

    def exported(self, staged: Any) -> Any:
        return staged.exported()

    def output(self, value: Any, form: Form = Form.AS_IT_IS) -> str:
        self.outputs.append(value)
        self.forms.append(form)
        return f"outputs[{len(self.outputs) - 1}]"

    def part(self, value: Any) -> str:
        """An expression for one of the framework's arrays, inside a staged value."""
        return self.output(value)

    def expression(self, value: Any) -> str | None:
        """An expression for a result, if it is an array or a number."""
        is_array = self.backend.owns(type(value)) and not self.backend.is_variable(value)
        return self.output(value) if is_array else None

    def written_so_far(self) -> dict[int, Any]:
        """By position: what the inputs that are written in place now hold."""
        return {}

    def has_written(self) -> bool:
        """Whether an input has been changed in place, or a list that inputs stand for."""
        return False

    def first_lines(self) -> list[str]:
        """What must run before the expressions. Asked once all of those have been made."""
        return []

    def objection(self) -> Objection | None:
        return None
