"""Where Numba's rules hold, and with which of its options."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

import gast
import numpy as np

from converter.errors import Location
from converter.runtime.control.looping.for_loops import declare_independent
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.transformers.analysis.sites import LoopSite

#: The options of a ufunc's kernel.
AS_NUMPY = {"error_model": "numpy"}


@dataclass
class _Running:
    raises: bool
    is_parallel: bool
    #: The function, with its arguments.
    call: tuple[FunctionType, Any, Any] | None = None
    #: The lines of its parallel loops, in which a division by zero raises nothing.
    parallel_lines: set[int] = field(default_factory=set)


def _running() -> list[_Running]:
    return state.session.table(_running, list)


@contextlib.contextmanager
def numbas(options: Mapping[str, Any]) -> Iterator[None]:
    """Around the Python of a function that Numba would compile with these options."""
    model, running = options.get("error_model"), _running()
    raises = raises_for_zero() if model is None else model == "python"
    running.append(_Running(raises, bool(options.get("parallel"))))
    try:
        with state.session.setting("is_numba", True), np.errstate(all="ignore"):
            yield
    finally:
        running.pop()


def run(
    runtime: Runtime, options: Mapping[str, Any], function: Any, /, *args: Any, **kwargs: Any
) -> Any:
    with numbas(options):
        _running()[-1].call = function, args, kwargs
        return runtime.call(function)(*args, **kwargs)


def innermost_call() -> tuple[FunctionType, Any, Any] | None:
    return _running()[-1].call


def raises_for_zero() -> bool:
    if not (running := _running()):
        return True
    where = running[-1].parallel_lines and Location.current()
    return running[-1].raises and not (where and where.line in running[-1].parallel_lines)


def prange(runtime: Runtime, /, *args: Any) -> Any:
    values = runtime.call(range)(*args)
    if state.session.is_numba:
        function, where = _running()[-1], Location.current()
        if not function.is_parallel:  # It promises nothing then.
            return values
        for site in runtime.program.sites.all:
            if type(site) is LoopSite and where and site.line == where.line:
                last = max(getattr(node, "lineno", None) or 0 for node in gast.walk(site.node))
                function.parallel_lines.update(range(site.line + 1, last + 1))
    return declare_independent(values)
