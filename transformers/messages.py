"""f-strings in `print`, `assert` and `raise`."""

from __future__ import annotations

import gast

from converter.transformers.base import place
from converter.transformers.lowering import Lowering


class MessageTransformer(Lowering):
    """Rewrites `print(f"{x:.3f}")` to `print(f"{ag__.shown(x, True):.3f}")`.

    A traced value has no text yet. `print` shows it at run time, and an error leaves it out.
    """

    def statements(self, suite: list[gast.stmt]) -> list[gast.stmt]:
        for statement in suite:
            match statement:
                case gast.Expr(value=gast.Call(func=gast.Name(id="print"), args=texts)):
                    self._mark(texts, is_printed=True)
                case gast.Raise(exc=gast.Call(args=texts)):
                    self._mark(texts, is_printed=False)
                case gast.Assert(msg=text):
                    self._mark([text], is_printed=False)
        return super().statements(suite)

    def _mark(self, texts: list[gast.expr], is_printed: bool) -> None:
        fields = [part for text in texts if type(text) is gast.JoinedStr for part in text.values]
        for field in fields if not self.scope.is_class else ():
            if type(field) is gast.FormattedValue:
                shown = self.expression(f"ag__.shown(x, {is_printed})", x=field.value)
                field.value = place(shown, field.value)
