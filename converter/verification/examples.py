"""One example, which each run gets a copy of, and what a run did."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from converter.compiled.reach import Reach
from converter.errors import StagingError
from converter.pyct.errors import ConversionError
from converter.verification.differences import describe
from converter.verification.snapshots import Inspector, Snapshot
from converter.verification.surroundings import Change, Surroundings


class Run(NamedTuple):
    result: Snapshot
    error: Exception | None
    arguments: dict[str, Snapshot]
    changes: dict[str, Change]

    def __str__(self) -> str:
        if self.error is None:
            return f"returned {describe(self.result)}"
        return f"raised {type(self.error).__name__}: {self.error}".removesuffix(": ")


class Example:
    def __init__(self, name: str, reach: Reach, labels: list[str], inspector: Inspector) -> None:
        self.name, self.inspector = name, inspector
        self.arguments = dict(zip(labels, reach.args, strict=True))
        self.surroundings = Surroundings(reach, inspector)

    def run(self, target: Callable[..., Any], on_numpy: bool = False) -> Run:
        inspector = self.inspector

        try:
            arguments = inspector.copy(self.arguments, {}, on_numpy)
        except Exception as error:
            raise TypeError(f"`verify` runs on copies, and cannot copy {self.name}.") from error
        result, failure = None, None
        try:
            try:
                result = target(*arguments.values())
            except (StagingError, ConversionError):
                raise
            except Exception as error:
                failure = error
            after = {label: inspector.snapshot(value) for label, value in arguments.items()}
            return Run(inspector.snapshot(result), failure, after, self.surroundings.changes())
        finally:
            self.surroundings.restore()
