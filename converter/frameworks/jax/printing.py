"""`print`: one ordered callback, also for all the lanes of a `vmap`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from converter.backends.values import Field, Values, text_of, without_values
from converter.frameworks.jax import versions


class PrintEffect(versions.Effect):
    def __str__(self) -> str:
        return "Print"


_EFFECT = PrintEffect()
versions.allow_everywhere(PrintEffect, is_ordered=True)


@dataclass(frozen=True, eq=False, repr=False)
class _Line:
    #: The fields have no values: those are the operands.
    texts: Sequence[str | Field]
    file: TextIO | None

    def __repr__(self) -> str:
        return repr("".join(text if isinstance(text, str) else "{}" for text in self.texts))

    def write(self, when: Any, *values: Any) -> None:
        """`when` has an axis for each `vmap`, and the values start with the same axes."""
        for lane in map(tuple, np.argwhere(when)):
            shown = (np.asarray(value)[(*lane, ...)] for value in values)
            (self.file or sys.stdout).write(text_of(self.texts, shown))


def emit(parts: Sequence[str | Field], file: TextIO | None, when: Any) -> None:
    line = _Line(without_values(parts), file)
    values = [_printable(part.value) for part in parts if not isinstance(part, str)]
    if versions.is_in_kernel():
        jax.debug.callback(line.write, when, *values)
    else:
        PRINT.bind(when, *values, line=line)


@dataclass(frozen=True, eq=False, repr=False)
class _Delivery:
    take: Callable[[Any], None]
    dtype: np.dtype[Any]
    file = None

    def __repr__(self) -> str:
        return "a delivery"

    def write(self, when: Any, array: Any) -> None:
        """Under `vmap` the last lane has the last word, as in a loop."""
        for lane in np.argwhere(when)[-1:]:
            self.take(np.asarray(array)[tuple(lane)].astype(self.dtype, casting="no"))


def hand_over(take: Callable[[Any], None], array: Any) -> None:
    PRINT.bind(True, array, line=_Delivery(take, array.dtype))


def _printable(value: Any) -> Any:
    is_key = isinstance(value, jax.Array) and jax.dtypes.issubdtype(
        value.dtype, jax.dtypes.prng_key
    )
    return jax.random.key_data(value) if is_key else value


def _run(*operands: Any, line: _Line) -> Values:
    jax.effects_barrier()  # What compiled code prints comes first.
    line.write(*operands)
    return []


def _batch(axis: Any, operands: Values, dimensions: Values, line: _Line) -> tuple[Values, Values]:
    if any(dimension is not None for dimension in dimensions):
        pairs = zip(operands, dimensions, strict=True)
        operands = [versions.lanes_first(value, dimension, axis) for value, dimension in pairs]
    return PRINT.bind(*operands, line=line), []


def _lower(context: mlir.LoweringRuleContext, *operands: Any, line: _Line) -> Values:
    # A message that `jit` had traced before the export began.
    if versions.is_for_export(context) and (leave_out := getattr(line.file, "leave_out", None)):
        leave_out()
        context.set_tokens_out(context.tokens_in)
    else:
        versions.lower_ordered_callback(context, _EFFECT, line.write, *operands)
    return []


PRINT = core.Primitive("print")
PRINT.multiple_results = True
PRINT.def_impl(_run)
PRINT.def_effectful_abstract_eval(lambda *_, line: ([], {_EFFECT}))
ad.primitive_jvps[PRINT] = lambda primals, _, line: (PRINT.bind(*primals, line=line), [])
ad.primitive_transposes[PRINT] = lambda _, *operands, line: [None] * len(operands)
batching.fancy_primitive_batchers[PRINT] = _batch
versions.lower_each_time(PRINT, _lower)


_TURN = core.Primitive("in_turn")
_TURN.def_effectful_abstract_eval(lambda flag: (flag, {_EFFECT}))
versions.lower_each_time(
    _TURN, lambda context, flag: versions.lower_ordered_callback(context, _EFFECT, _listed, flag)
)


def _listed(flag: Any) -> list[Any]:
    return [flag]


def in_turn(flag: Any) -> Any:
    """Gives the flag back once earlier prints are done. Later ones wait until it has the flag."""
    return _TURN.bind(flag)
