"""Keeps traced Python numbers from unconverted code, under `function`.

There such a number would have the framework's arithmetic, class and text. After a refusal,
`function` traces again with the arguments and the sizes that it came from static.
"""

from __future__ import annotations

import copy
import io
import re
from collections import UserString
from collections.abc import Iterable
from types import FunctionType, MethodType
from typing import Any

from converter.errors import StagingError, is_generated
from converter.python import origins
from converter.python.callables import special_method
from converter.runtime.core.session import state
from converter.runtime.values import kinds
from converter.runtime.values.number import numbers, sized
from converter.state import effects, tree
from converter.state.markers import ATOMS
from converter.state.walk import Walk

#: Every stand-in's text has one of these, so most text needs no walk.
_MAY_SHOW = re.compile("trace|tensor", re.IGNORECASE)


def plain_for(callee: Any, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments, with an int for each size, if the callee may look at its numbers."""
    if callee is copy.deepcopy and len(args) == 1 and not kwargs:
        # A framework's copy of a number would be an array.
        return (*args, {id(n): n for n in filter(numbers.python_type, _reached(args))}), kwargs
    may_call_back = any(map(is_watched, (*args, *kwargs.values())))
    if not state.is_compiling or not (may_call_back or _looks_at_numbers(callee)):
        return args, kwargs
    if state.session.region:  # A list is not copied, since the callee may write to it.
        args, values = tree.mapped(sized.fixed, (args, (*kwargs.values(),)), tree.flatten_tuple)
        kwargs = dict(zip(kwargs, values, strict=True))
    found = list(filter(numbers.python_type, _reached([callee, args, kwargs])))
    if origins.library_of_callee(callee) == "a reporter":  # A progress bar need not stop a call.
        found = [number for number in found if sized.known(number) is not number]
    if found:
        raise StagingError(
            f"`{name}` is not converted and is handed a traced Python number, which would not act "
            "as one there. Convert it, with `include=` if it is a library's, or pass a NumPy "
            "scalar such as `np.float64(value)` to have NumPy's arithmetic."
        )
    return args, kwargs


def _looks_at_numbers(callee: Any) -> bool:
    if issubclass(type(callee), type) and origins.library_of_class(callee) is None:
        makers = special_method(type(callee), "__call__"), callee.__new__, callee.__init__
        return any(type(maker) is FunctionType and _looks_at_numbers(maker) for maker in makers)
    if origins.library_of_callee(callee) is not None:
        return not effects.takes_any_number(callee)
    function = callee.__func__ if type(callee) is MethodType else callee
    # Code for a framework's own arrays expects the framework's scalars.
    return is_watched(function) if type(function) is FunctionType else state.session.is_hosted


def is_watched(function: object) -> bool:
    """Whether it is the user's, and must be refused traced numbers if it runs unconverted."""
    if not state.session.is_hosted or type(function) is not FunctionType:
        return False
    is_dataclass = function.__code__.co_qualname.startswith("__create_fn__.")
    is_named_tuple = str(function.__globals__.get("__name__")).startswith("namedtuple_")
    is_converted = is_generated(function.__code__)
    return not (
        is_dataclass or is_named_tuple or is_converted or origins.library_of_function(function)
    )


def checked(result: Any, sources: Iterable[Any]) -> Any:
    """`result`, unless it is text that shows a stand-in which `sources` lead to."""
    if not state.is_compiling:
        return result
    sources = [source for source in sources if type(source) not in ATOMS]
    parts = result if type(result) in (list, tuple) else [result]
    texts = [str(part) for part in parts if type(part) in (str, UserString)]
    texts += [file.getvalue() for file in sources if type(file) is io.StringIO and not file.closed]
    for value in _reached(sources) if any(map(_MAY_SHOW.search, texts)) else ():
        if numbers.python_type(value) or state.session.is_hosted and _is_traced(value):
            if any(shown in text for shown in (str(value), repr(value)) for text in texts):
                raise StagingError(
                    "Code that is not converted makes text of a traced value here, and would show "
                    "its stand-in. Format the value itself, as in an f-string."
                )
    return result


def _is_traced(value: object) -> bool:
    return kinds.is_staged(value) or state.session.backends.tracer(value) is not None


def _reached(values: Iterable[Any]) -> Iterable[Any]:
    walk = Walk(state.session.backends, skips_plain_data=True)
    walk.add_values(values)
    return walk.objects.values()
