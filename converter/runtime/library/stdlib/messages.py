"""Log records and warnings, staged as `print` is. Each is the file for its own text."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Hashable, Iterator
from types import FrameType
from typing import Any

from converter.errors import Location, StagingError, clear_pending_error, is_generated
from converter.python import origins, stack
from converter.runtime.control.branching import splitting
from converter.runtime.core import checks, frames
from converter.runtime.core.context import Runtime
from converter.runtime.core.reports import PLACEHOLDER
from converter.runtime.core.session import state
from converter.runtime.library.stdlib import output
from converter.runtime.library.syntax import formatting
from converter.runtime.values import kinds
from converter.runtime.values.text import Text
from converter.state import tree
from converter.state.markers import ATOMS

#: A subclass such as absl's has its own `handle`.
LOGGER_METHODS = "handle", "callHandlers"
_TIMES = ("created", "msecs", "relativeCreated")
_logger = logging.getLogger("converter")
Subject = Callable[[str], object]


class Message:
    """Sends itself when its text is written."""

    #: A cache stands before it, so Python sends it at most once.
    is_once = False
    is_sent = False

    def __init__(
        self, text: Any, send: Callable[[str], None], subject: Subject | None = None
    ) -> None:
        self._send, self._where = send, Location.current()
        #: Given the text: what Python's own sending of it is known by. None for a print.
        self.subject = subject
        self._is_conditional = output.is_conditional()
        self._text = text if isinstance(text, str) else None
        self._outline = str(text) if isinstance(text, str | Text) else PLACEHOLDER

    def write(self, text: str) -> None:
        if not (self.is_once and self.is_sent):
            self.is_sent = True
            self._send(text)

    def leave_out(self) -> None:
        """For a program that cannot call Python."""
        if self._is_conditional:
            _logger.warning(
                "%s: this program cannot call Python, so it leaves out the message %r, which "
                "depends on a traced test.",
                self._where,
                self._outline,
            )
        else:
            self.write(self._outline)

    def stage(self, text: Any) -> None:
        self._is_conditional = output.is_conditional()
        splitting.over_choices(self._stage, [text])

    def stage_again(self) -> None:
        if self._text is not None and not self.is_sent:
            self.stage(self._text)

    def _stage(self, text: str | Text) -> None:
        backend = output.backend_for(text)
        is_needed = self._is_conditional or output.has_staged()
        if backend is None or state.is_compiling or backend.can_log(is_needed):
            return output.write(text, self)
        reported = state.session.table(Message, set[object])  # A block is traced several times.
        if not self._is_conditional or (self._where, self._outline) not in reported:
            reported.add((self._where, self._outline))
            self.leave_out()


def _ask(question: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """`function` and `torch.compile` ask again on each call, and trace again for a new answer."""
    if state.reads is not None:
        state.reads.unconverted(question, args, kwargs)
    return question(*args, **kwargs)


# Logging


def logs_at(level: int, logger: logging.Logger) -> bool:
    return logger.isEnabledFor(level)


def guard_level(logger: logging.Logger, level: int) -> None:
    _ask(logs_at, level, logger=logger)


def subject_of_record(method: str, logger: logging.Logger, record: logging.LogRecord) -> Hashable:
    return method, logger, record.levelno, record.lineno


def of_record(
    runtime: Runtime, logger: logging.Logger, method: str, record: logging.LogRecord
) -> tuple[Message, Any]:
    """The message for a record on its way to the logger's `method`, and its text."""

    def hidden(value: object) -> object:
        return PLACEHOLDER if formatting.holds_traced(runtime, value) else value

    fields = {
        name: hidden(value)
        for name, value in vars(record).items()
        if name not in (*_TIMES, "msg", "args")
    }
    try:
        text = splitting.over_choices(lambda msg: _filled(runtime, msg, record.args), [record.msg])
        unfilled = {}
    except (TypeError, ValueError, KeyError, StagingError):
        clear_pending_error()  # A handler reports a bad format, and goes on.
        args = tree.mapped(lambda value: _shown(hidden(value)), record.args)
        text, unfilled = "", {"msg": _shown(hidden(record.msg)), "args": args}
    if record.exc_info and output.backend_for("") is not None:  # Its frames hold traced values.
        fields |= {
            "exc_info": None,
            "exc_text": logging.Formatter().formatException(record.exc_info),
        }

    def send(text: str) -> None:
        made = logging.makeLogRecord({**fields, "msg": text, "args": (), **unfilled})
        getattr(logger, method)(made)

    subject = subject_of_record(method, logger, record)
    return Message(text, send, lambda _: subject), text


def _shown(value: object) -> object:
    """An object may hold traced values, which must not outlive the trace."""
    try:
        return value if type(value) in ATOMS else str(value)
    except (TypeError, StagingError):
        clear_pending_error()
        return PLACEHOLDER


def _filled(runtime: Runtime, template: Any, args: Any) -> Any:
    template = formatting.field(runtime, template, "", "s")
    if not args:
        return template
    if kinds.is_staged(template):
        template.refuse("formatting it with `%`")
    if type(args) is not tuple:
        return formatting.percent(runtime, template, args)
    return splitting.over_choices(
        lambda *known: formatting.percent(runtime, template, known), [*args]
    )


# Warnings


def warning_action(text: str, module: str, line: int, category: type[Warning]) -> str | None:
    """The filters' "error" or "ignore". None for what may be shown."""
    filters: Any = warnings.filters  # The default ones name a module by a plain string.
    for action, pattern, kind, place, at in filters:
        is_here = place is None or (place == module if type(place) is str else place.match(module))
        if is_here and at in (0, line) and issubclass(category, kind):
            if pattern is None or pattern.match(text):
                return action if action in ("error", "ignore") else None
    return None


def note_own_filters(records: bool) -> None:
    """The function has entered `catch_warnings`, so the caller's filters say nothing of it."""
    _own_filters().append((warnings.filters, records))


def own_filters() -> list[Any] | None:
    """The filters, if the function has set its own."""
    is_inside = any(outer is not warnings.filters for outer, _ in _own_filters())
    return list(warnings.filters) if is_inside else None


def _own_filters() -> list[tuple[object, bool]]:
    return state.session.table(_own_filters, list)


def of_warning(
    runtime: Runtime, given: Any, category: Any, level: int, caller: FrameType
) -> tuple[Message, Any] | None:
    """The message for a call of `warnings.warn`, and its text. None if nothing is left to do."""
    category = type(given) if isinstance(given, Warning) else category or UserWarning
    if not (isinstance(category, type) and issubclass(category, Warning)):
        raise TypeError(f"category must be a Warning subclass, not {type(category).__name__!r}")
    text = formatting.field(runtime, given, "", "s")
    callers = list(_as_python_has_them(caller))
    frame = callers[min(max(level, 1), len(callers)) - 1]
    filename, line, namespace = frame.f_code.co_filename, frame.f_lineno, frame.f_globals
    module = str(namespace.get("__name__", "<string>"))
    entered = [records for outer, records in _own_filters() if outer is not warnings.filters]
    asked = str(text) if isinstance(text, str | Text) else PLACEHOLDER, module, line
    if entered:
        action = warning_action(*asked, category)
    else:
        action = _ask(warning_action, *asked, category=category)
    if action == "error":
        raise checks.as_if_raised(given if isinstance(given, Warning) else category(text))
    kept = given if isinstance(given, Warning) and isinstance(text, str) else None

    def send(text: str) -> None:
        registry = namespace.setdefault("__warningregistry__", {})
        warnings.warn_explicit(kept or text, category, filename, line, module, registry)

    if action is None and any(entered) and not output.is_conditional():
        send(asked[0])  # The function reads its own record of warnings.
    elif action is None:
        return Message(text, send, lambda text: (category, text)), text
    return None


def _as_python_has_them(innermost: FrameType) -> Iterator[FrameType]:
    """The callers, with one frame for each converted function, and none of our own."""
    is_in_block = False
    for frame in stack.frames_from(innermost):
        if frame in state.handing_over:
            continue
        if not is_in_block and origins.library_of_namespace(frame.f_globals) != "converter":
            yield frame
        if is_generated(frame.f_code):
            is_in_block = frames.frame_running(frame) is not None
