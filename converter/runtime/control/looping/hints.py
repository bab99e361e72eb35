"""First guesses at what a loop carries, which save traces.

Without them each level of nesting would double the number of traces: an inner loop would find
its types anew every time that an outer loop is traced again.
"""

from __future__ import annotations

from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import ArrayType
from converter.runtime.core.frames import Frame
from converter.runtime.core.session import state
from converter.runtime.values.number.numbers import PYTHON_NUMBERS, is_numeric
from converter.transformers.analysis.sites import LoopSite


def seeds(frame: Frame, site: LoopSite, backend: Backend) -> dict[str, ArrayType]:
    found = {}
    if backend.immutable_arrays:
        values = _rebound(frame, site)
        found = {
            n: backend.type_of(v) for n, v in values.items() if frame.backends.tracer(v) is backend
        }
    situation = _situation(frame, site, backend)
    for earlier, types in reversed(_carried_types().get(site, [])):
        if all(_generalises(situation[name], was) for name, was in earlier.items()):
            return found | {n: t for n, t in types.items() if is_numeric(frame.get(n), backend)}
    return found


def remember(frame: Frame, site: LoopSite, backend: Backend, types: dict[str, ArrayType]) -> None:
    _carried_types().setdefault(site, []).append((_situation(frame, site, backend), types))


def rebound_numbers(frame: Frame, site: LoopSite, backend: Backend) -> dict[str, ArrayType]:
    values = _rebound(frame, site).items()
    return {name: backend.type_of(v) for name, v in values if type(v) in PYTHON_NUMBERS}


def forget() -> None:
    _carried_types().clear()


def _carried_types() -> dict[LoopSite, list[tuple[dict[str, Any], dict[str, ArrayType]]]]:
    return state.session.table(_carried_types, dict)


def _rebound(frame: Frame, site: LoopSite) -> dict[str, Any]:
    usage = frame.usage(site)
    return {
        name: frame.get(name)
        for name in sorted(usage.rebound & usage.on_iteration & usage.variables)
    }


def _situation(frame: Frame, site: LoopSite, backend: Backend) -> dict[str, Any]:
    usage = frame.usage(site)
    values = {name: frame.get(name) for name in usage.on_iteration & usage.variables}
    return {
        name: backend.type_of(value) if backend.owns(type(value)) else value
        for name, value in values.items()
    }


def _generalises(now: Any, was: Any) -> bool:
    """Whether a loop will carry at least what it did: retracing only makes values more general."""
    if type(now) is ArrayType:
        return type(was) in PYTHON_NUMBERS or type(was) is ArrayType and _is_as_wide(now, was)
    if type(now) in PYTHON_NUMBERS:
        return type(now) is type(was) and now == was
    return now is was or getattr(now, "__code__", now) is getattr(was, "__code__", None)


def _is_as_wide(now: ArrayType, was: ArrayType) -> bool:
    return now.spec == was.spec or was.weak and was.shape == ()
