"""Finds the first place at which two snapshots differ."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converter.verification.snapshots import Composite, Numbers, Other, Snapshot

#: `rtol` and `atol` by dtype. A compiler may sum in another order, and fuse a product with a sum.
_SUITED = {
    "bfloat16": (5e-2, 1e-2),
    "float16": (1e-2, 1e-3),
    "float32": (1e-4, 1e-5),
    "complex64": (1e-4, 1e-5),
}
_DOUBLE = (1e-7, 1e-10)


class Tolerance(NamedTuple):
    #: None where the user has not set it.
    rtol: float | None
    atol: float | None
    #: The dtypes that went into the call. A result is no more exact than they are.
    inputs: frozenset[str] = frozenset()

    def between(self, *dtypes: str) -> tuple[float, float]:
        rtol, atol = max(_SUITED.get(dtype, _DOUBLE) for dtype in (*dtypes, *self.inputs))
        return rtol if self.rtol is None else self.rtol, atol if self.atol is None else self.atol


class Difference(NamedTuple):
    part: str
    eager: str
    compiled: str
    detail: str = ""


def differences(
    part: str, eager: Snapshot, compiled: Snapshot, tolerance: Tolerance
) -> Iterator[Difference]:
    if isinstance(eager, Numbers) and isinstance(compiled, Numbers):
        yield from _between_numbers(part, eager, compiled, tolerance)
    elif (
        isinstance(eager, Composite)
        and isinstance(compiled, Composite)
        and eager.kind == compiled.kind
    ):
        if eager.children.keys() != compiled.children.keys():
            lone = [key for key in eager.children if key not in compiled.children]
            which = "eager" if lone else "compiled"
            lone = lone or [key for key in compiled.children if key not in eager.children]
            detail = f"Only the {which} call has `{part}{lone[0]}`."
            yield Difference(part, describe(eager), describe(compiled), detail)
            return
        for suffix, child in eager.children.items():
            yield from differences(part + suffix, child, compiled.children[suffix], tolerance)
    elif not (isinstance(eager, Other) and isinstance(compiled, Other) and _equal(eager, compiled)):
        yield Difference(part, describe(eager), describe(compiled))


def _equal(first: Other, second: Other) -> bool:
    if first.value is second.value:
        return True
    return bool(np.all(first.value == second.value))  # A table may compare item by item.


def _between_numbers(
    part: str, eager: Numbers, compiled: Numbers, tolerance: Tolerance
) -> Iterator[Difference]:
    want, got = eager.values, compiled.values
    # A scalar that is an int on one path and a float on another is a float on both once staged.
    must_share_dtype = want.ndim and eager.origin == compiled.origin
    if want.shape != got.shape or must_share_dtype and eager.dtype != compiled.dtype:
        what = "shapes" if want.shape != got.shape else "dtypes"
        yield Difference(part, describe(eager), describe(compiled), f"The {what} differ.")
        return
    is_exact = not any(word in eager.dtype + compiled.dtype for word in ("float", "complex"))
    rtol, atol = tolerance.between(eager.dtype, compiled.dtype)
    if is_exact:
        wrong = np.asarray(want != got) & ~np.asarray((want != want) & (got != got))
    else:
        wrong = ~np.isclose(_widened(got), _widened(want), rtol, atol, equal_nan=True)
    if not wrong.any():
        return
    index = tuple(int(position) for position in np.argwhere(wrong)[0])
    allowed = "" if is_exact else f" by more than rtol={rtol:g} and atol={atol:g} allow"
    count = f"{wrong.sum()} of {wrong.size} elements differ" if want.ndim else "They differ"
    yield Difference(
        part + (str(list(index)) if index else ""),
        str(want[index]),
        str(got[index]),
        f"{count}{allowed}." if want.ndim or allowed else "",
    )


def _widened(values: NDArray[Any]) -> NDArray[Any]:
    return values.astype(complex if values.dtype.kind == "c" else float)


def describe(snapshot: Snapshot, depth: int = 0) -> str:
    if isinstance(snapshot, Other):
        return reprlib.repr(snapshot.value)
    if isinstance(snapshot, Numbers):
        values = snapshot.values
        if not values.ndim:
            return str(values[()])
        shown = " ".join(np.array2string(values, threshold=8, edgeitems=2, separator=", ").split())
        return f"{snapshot.dtype}{list(values.shape)} {shown}"
    if depth > 1:
        return f"{snapshot.kind}(...)"
    children = list(snapshot.children.items())
    is_sequence = snapshot.kind in ("list", "tuple", "deque")
    items = [
        ("" if is_sequence else f"{suffix.strip('.[]')}: ") + describe(child, depth + 1)
        for suffix, child in children[:6]
    ]
    more = [f"and {len(children) - 6} more"] if len(children) > 6 else []
    return f"{snapshot.kind}({', '.join(items + more)})"
