"""`locals`, `vars`, `dir`, `eval` and `exec` without the converter's variables.

There is no `from __future__` import here: `eval` and `exec` would pass it on to the user's code.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from converter.pyct.compiling import FUTURE_FLAGS
from converter.runtime.core.frames import frame_running
from converter.state.markers import UNBOUND

Hidden = set[str]


def _variables(caller: FrameType, hidden: Hidden) -> dict[str, Any]:
    if frame := frame_running(caller):
        every = {name: frame.get(name) for name in frame.cells}
        return {n: value for n, value in every.items() if value is not UNBOUND and n not in hidden}
    # Before 3.13 this is the frame's one dict, which `locals()` returns and `exec` adds to.
    variables = caller.f_locals if sys.version_info < (3, 13) else dict(caller.f_locals)
    for name in hidden:
        variables.pop(name, None)
    return variables


def _listing(builtin: Callable[..., Any], hidden: Hidden, /, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs:
        return builtin(*args, **kwargs)
    variables = _variables(sys._getframe(1), hidden)
    return sorted(variables) if builtin is dir else variables


def _evaluating(builtin: Callable[..., Any], hidden: Hidden, /, *args: Any, **kwargs: Any) -> Any:
    if not 1 <= len(args) <= 3:
        return builtin(*args, **kwargs)
    caller = sys._getframe(1)
    source, globals_, locals_ = (*args, None, None)[:3]
    if sys.version_info >= (3, 13):
        globals_, locals_ = kwargs.pop("globals", globals_), kwargs.pop("locals", locals_)
    if globals_ is None:
        globals_ = caller.f_globals
        locals_ = _variables(caller, hidden) if locals_ is None else locals_
    flags = caller.f_code.co_flags & FUTURE_FLAGS
    if flags and isinstance(source, str):
        text = source.lstrip(" \t") if builtin is eval else source
        source = compile(text, "<string>", builtin.__name__, flags, dont_inherit=True)
    return builtin(source, globals_, locals_, **kwargs)


#: By the builtin's id. Each takes the builtin and the names to hide, and then the call's arguments.
OVERLOADS = {id(builtin): _listing for builtin in (locals, vars, dir)}
OVERLOADS |= {id(eval): _evaluating, id(exec): _evaluating}
