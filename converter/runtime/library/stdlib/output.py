"""Writes a line of text when Python would: while tracing, or when the compiled program runs.

A line that has no traced value and is on every path is written while a bare `jit` traces, as it is
without conversion, so that the program stays the framework's own. Once a call stages any output,
all of its lines are staged, which keeps their order.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import Line
from converter.errors import StagingError
from converter.runtime.control.branching.branches import choose, nothing
from converter.runtime.core import catching, conditions
from converter.runtime.core.session import state
from converter.runtime.values.text import Text
from converter.state import log


@dataclass
class _Output:
    has_staged: bool = False
    #: What was written while tracing: the trace, the text and the file.
    early: list[tuple[object, str, Any]] = field(default_factory=list)
    #: By id: each `StringIO` that the call has made, with the run of the block that made it.
    buffers: dict[int, tuple[Any, object]] = field(default_factory=dict)


def _output() -> _Output:
    return state.session.table(_Output, _Output)


@dataclass(eq=False)
class _AfterFirst:
    """The file of a line whose first writing was done while tracing."""

    file: Any
    is_first: bool = True

    def write(self, text: str) -> None:
        is_first, self.is_first = self.is_first, False
        if not is_first:
            (self.file or sys.stdout).write(text)


def is_conditional() -> bool:
    """Whether traced values decide if, or how often, Python would run the current line."""
    return log.block() is not None


def stands_for_every_call() -> bool:
    """Whether the user expects no sign of tracing, as under `function`."""
    tracing = state.session.backends.tracing()
    return state.is_compiling or any(backend.stages_every_print() for backend in tracing)


def has_staged() -> bool:
    return _output().has_staged


def note_buffer(buffer: Any) -> None:
    _output().buffers[id(buffer)] = buffer, log.current_run()


def backend_for(line: str | Text) -> Backend | None:
    """The back end that has to write `line`. None if Python can now."""
    if isinstance(line, Text):
        return line.backend
    backend = next(iter(state.session.backends.tracing()), None)
    if backend is None or is_conditional() or stands_for_every_call():
        return backend
    return backend if _output().has_staged and backend.can_log(True) else None


def write(line: str | Text, file: Any, flushes: bool = False) -> None:
    log.note_unlogged()
    if file is None and sys.stdout is not state.session.stdout:
        file = sys.stdout  # The function has redirected it.
    if made := _output().buffers.get(id(file)):
        if isinstance(line, Text) or made[1] is not log.current_run():
            raise StagingError(
                "What this writes to a `StringIO` depends on a traced value, so the function could "
                "not read it back. Make the buffer outside the compiled function."
            )
        file.write(line)
    elif backend := backend_for(line):
        _stage(backend, line, file)
    else:
        if (stream := sys.stdout if file is None else file) is not None:
            stream.write(str(line))
            if flushes:
                stream.flush()
        for backend in state.session.backends.tracing()[:1]:
            _output().early.append((backend.trace_identity(), str(line), file))


def _stage(backend: Backend, line: str | Text, file: Any) -> None:
    if catching.runs_again():
        raise StagingError(
            "A function that calls itself under a traced test cannot print or log, because its "
            "steps are run several times. Print the result afterwards."
        )
    _output().has_staged = True
    catch_up(backend)
    parts = Line(line.parts if isinstance(line, Text) else [line])
    when, file = conditions.on_this_path(backend, True), state.session.outlet(file)
    if when is True or backend.runs_untaken_paths:
        backend.print(parts, file, when)
    else:
        choose(backend, when, lambda: backend.print(parts, file, True), nothing)


def catch_up(backend: Backend) -> None:
    """Stage the lines that were written early. A back end calls it after tracing a block."""
    output = _output()
    if output.has_staged and output.early and not is_conditional() and backend.can_log(True):
        here = backend.trace_identity()
        due = [line for line in output.early if line[0] == here]
        output.early = [line for line in output.early if line[0] != here]
        for _, text, file in due:
            if not getattr(file, "closed", False):
                backend.print(Line([text]), _AfterFirst(file), True)
