"""Gradients of one weighted sum of a call's results, eager and compiled."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from converter.verification.differences import Difference, Tolerance, differences
from converter.verification.examples import Example
from converter.verification.snapshots import Numbers, Snapshot, numbers_in

Run = Callable[..., Any]
#: The step of a central difference, for values near 1, and the tolerances that it can meet.
_STEP, _RTOL, _ATOL = 1e-6, 1e-4, 1e-6


def by_framework(
    example: Example, eager: Run, compiled: Run, tolerance: Tolerance
) -> Iterator[Difference]:
    inspector, arguments = example.inspector, example.arguments
    found = {
        label: array
        for name, value in arguments.items()
        for label, array, is_attribute in inspector.arrays(value, name)
        if inspector.is_frameworks(array) and inspector.host.is_differentiable(array, is_attribute)
    }
    arrays = list(found.values())
    sides = [_gradients(example, run, arrays, arrays) for run in (eager, compiled)]
    for label, want, got in zip([*found, *example.surroundings.trained], *sides, strict=True):
        yield from differences(label, inspector.snapshot(want), inspector.snapshot(got), tolerance)


def by_finite_differences(
    example: Example, eager: Run, compiled: Run, tolerance: Tolerance
) -> Iterator[Difference]:
    """NumPy has no gradients, so each array is moved a little in one direction, in 64 bits."""
    inspector, arguments = example.inspector, example.arguments
    found = {
        label: (array, snapshot.values.astype(float))
        for name, value in arguments.items()
        for label, array, _ in inspector.arrays(value, name)
        if _is_real(snapshot := inspector.snapshot(array)) and isinstance(snapshot, Numbers)
    }
    originals = [array for array, _ in found.values()]
    points = {id(array): point for array, point in found.values()}
    with inspector.host.wide():
        starts = [inspector.host.from_numpy(point) for _, point in found.values()]
        gradients = _gradients(example, compiled, originals, starts)[: len(starts)]

    def total(moved: dict[int, NDArray[Any]]) -> float:
        replaced = {key: np.array(point) for key, point in moved.items()}

        try:
            result = eager(*inspector.copy(arguments, replaced, on_numpy=True).values())
            parts = numbers_in(inspector.snapshot(result))
            real = ((label, each.values) for label, each in parts if _is_real(each))
            return sum(float(np.sum(x * _weights(label, x.shape))) for label, x in real)
        finally:
            example.surroundings.restore()

    rtol = _RTOL if tolerance.rtol is None else tolerance.rtol
    for (label, (array, point)), gradient in zip(found.items(), gradients, strict=True):
        direction = _weights(f"step {label}", point.shape) * (np.abs(point).max(initial=0) or 1)
        ahead, behind = (
            total({**points, id(array): point + step * direction}) for step in (_STEP, -_STEP)
        )
        atol = _ATOL * max(1, abs(ahead)) if tolerance.atol is None else tolerance.atol
        want = (ahead - behind) / (2 * _STEP)
        got = float(np.sum(inspector.host.to_numpy(gradient) * direction))
        if not np.isclose(got, want, rtol, atol, equal_nan=True):
            detail = (
                f"These are slopes in one direction. The eager one is a central difference, with "
                f"rtol={rtol:g} and atol={atol:g}, so it is unreliable where a test flips."
            )
            yield Difference(label, str(want), str(got), detail)


def _gradients(example: Example, run: Run, originals: list[Any], starts: list[Any]) -> list[Any]:
    inspector, trained = example.inspector, list(example.surroundings.trained.values())

    def weighted(*stand_ins: object) -> list[tuple[Any, NDArray[Any]]]:
        replacements = dict(zip(map(id, originals), stand_ins, strict=True))

        results = run(*inspector.copy(example.arguments, replacements).values())
        return [
            (array, _weights(label, tuple(array.shape)))
            for label, array in inspector.leaves(results)
            if inspector.is_frameworks(array) and inspector.host.is_differentiable(array, False)
        ]

    try:
        return inspector.host.gradients(weighted, starts, trained) if starts or trained else []
    finally:
        example.surroundings.restore()


def _is_real(snapshot: Snapshot) -> bool:
    return isinstance(snapshot, Numbers) and "float" in snapshot.dtype


def _weights(label: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Unequal, or errors in two elements could cancel. They are the same in every run."""
    generator = np.random.default_rng(zlib.crc32(label.encode()))
    return np.asarray(generator.uniform(0.5, 1.5, shape), np.float32)
