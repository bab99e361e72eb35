"""A jitted function, jitted again in the same way around its converted form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax

from converter.frameworks.jax import versions

_JITTED = type(jax.jit(lambda: None))
_CACHE = "_jitted_after_conversion"


def around_converted(callee: Any, convert: Callable[[Any], Any]) -> Any:
    if type(callee) is not _JITTED:
        return None
    function = versions.jitted_function(callee)
    converted = convert(function)
    if converted is function or not hasattr(converted, "__code__"):
        return None
    # Kept, or each call would compile anew; on the callee, so that the two die together.
    cache = vars(callee).setdefault(_CACHE, {})
    key = id(callee), id(converted.__code__)
    if key not in cache:
        cache[key] = versions.jit_like(callee, converted)
    return cache[key]
