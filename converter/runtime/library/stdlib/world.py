"""A call of unconverted code that may reach the world outside: it is staged, made now, or refused.

Python's own run of it happens once, while tracing. That is wrong under a traced test and in a
staged loop, and for a write also under `function`.
"""

from __future__ import annotations

import functools
import io
import logging
import sys
import warnings
import weakref
from collections.abc import Hashable
from types import FunctionType, MethodType
from typing import Any, NoReturn

from converter.errors import StagingError
from converter.python import stack
from converter.python.callables import CACHED, UNBOUND_METHODS, no_stack_level
from converter.runtime.control.branching import splitting
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.stdlib import messages, output, watching
from converter.runtime.library.stdlib.messages import Message
from converter.runtime.library.stdlib.refusals import (
    keeping_positions,
    refuse,
    require_no_unseen_change,
)
from converter.runtime.library.stdlib.watching import Watch
from converter.runtime.values import kinds
from converter.runtime.values.text import Text
from converter.state import effects, log
from converter.state.effects import Effect

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]

#: By a cached function and its arguments: the messages of the one time that it ran.
_said: weakref.WeakKeyDictionary[Any, dict[Hashable, list[Message]]] = weakref.WeakKeyDictionary()


def takes_text(callee: Any) -> bool:
    """For logging, warnings and the standard streams, whose text is staged."""
    function = callee.__func__ if type(callee) is MethodType else callee
    is_logging = type(function) is FunctionType and function.__globals__ is vars(logging)
    return is_logging or watching.is_warn(callee) or _writes_to_stream(callee)


def _writes_to_stream(callee: Any) -> bool:
    name, receiver, _ = effects.described(callee)
    return name == "write" and receiver is not None and _is_stream(receiver)


def _is_stream(value: object) -> bool:
    return value is sys.stdout or value is sys.stderr


@no_stack_level
def with_text(runtime: Runtime, callee: Any, args: Arguments, kwargs: Keywords) -> Any:
    if not _writes_to_stream(callee):
        return watching.run(Watch(runtime), callee, args, kwargs)
    if len(args) != 1 or not (isinstance(args[0], str) or kinds.is_staged(args[0])):
        return callee(*args, **kwargs)
    file = None if callee.__self__ is sys.stdout else sys.stderr
    splitting.over_choices(lambda text: output.write(text, file), [*args])
    is_unused = type(args[0]) is Text and stack.drops_result(next(stack.generated_frames()))
    return None if is_unused else runtime.call(len)(args[0])


@no_stack_level
def call(runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords) -> Any:
    if callee is warnings.catch_warnings:
        messages.note_own_filters(bool(kwargs.get("record")))
    elif callee is io.StringIO:
        output.note_buffer(buffer := target(*args, **kwargs))
        return buffer
    if type(callee.__func__ if type(callee) is MethodType else callee) is CACHED:
        return _cached(runtime, callee, target, args, kwargs)
    if type(callee) in UNBOUND_METHODS and callee.__objclass__.__module__ != "builtins":
        if args and issubclass(type(args[0]), callee.__objclass__) and target is callee:
            callee = target = callee.__get__(args[0])
            args = args[1:]
    if maker := effects.maker_of(callee, args):
        require_no_unseen_change(args[0], maker.method)
        return log.made(target(*args, **kwargs))
    described, given = effects.described(callee), (*args, *kwargs.values())
    files = [
        value for value in given if issubclass(type(value), io.IOBase) and not _is_stream(value)
    ]
    if described.effect is Effect.PURE and not files or not _is_displaced():
        return target(*args, **kwargs)
    require_no_unseen_change(described.receiver, described.name, args)
    if effects.is_new_each_time(described, given):
        _require_one_reading(described.name)
    if effects.uses_open_file(described, files):
        refuse(described.name, "uses an open file, a process or a socket")
    may_write = effects.may_reach_outside(callee, given)
    watch = Watch(runtime, functools.partial(refuse, described.name) if may_write else None)
    with keeping_positions(described, files):
        result = watching.run(watch, target, args, kwargs)
    for file in files if hasattr(type(result), "__next__") else ():
        if file is not result:  # It reads later, as `islice` and `csv.reader` do.
            require_no_unseen_change(file, "__next__")
    return result


def _is_displaced() -> bool:
    return output.is_conditional() or output.stands_for_every_call()


def _require_one_reading(name: str) -> None:
    """`function` traces such a call again each time, which serves anywhere but in a loop."""
    if output.is_conditional() and (state.session.loop_depth or not state.is_compiling):
        raise StagingError(
            f"`{name}` gives a new value each time, and a staged block would keep the one that it "
            "got while it was traced. Call it before the traced test or loop, or pass the value in."
        )


@no_stack_level
def _cached(runtime: Runtime, callee: Any, target: Any, args: Arguments, kwargs: Keywords) -> Any:
    """The cache is filled while tracing, so no later trace or call would show the effects."""
    is_bound = type(callee) is MethodType
    cache = callee.__func__ if is_bound else callee
    key = is_bound and callee.__self__, args, tuple(kwargs.items())
    for message in _said[cache].get(key, ()) if cache in _said else ():
        message.stage_again()
    if not output.is_conditional():
        return target(*args, **kwargs)
    name = effects.described(callee).name
    watch, journal = Watch(runtime, functools.partial(refuse, name), []), log.Journal()
    with log.also_saving(journal):
        result = watching.run(watch, target, args, kwargs)
    if journal.changes().values:
        cache.cache_clear()
        _refuse_cache(name)
    if watch.once:
        _said.setdefault(cache, {})[key] = watch.once
    return result


def _refuse_cache(name: str) -> NoReturn:
    raise StagingError(
        f"`{name}` is cached and changes other objects. Its cache is filled while tracing, whether "
        "or not the program reaches this line. Call it before the traced test or loop, or cache a "
        "function that only computes its result."
    )
