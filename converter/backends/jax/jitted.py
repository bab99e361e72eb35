"""A jitted function, jitted again in the same way round its converted form."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax._src.pjit import _cpp_pjit  # JAX has no public way to read the options of a `jit`.

_JITTED = type(jax.jit(lambda: None))
_CACHE = "_jitted_after_conversion"


def around_converted(callee: Any, convert: Callable[[Any], Any]) -> Any:
    if type(callee) is not _JITTED:
        return None
    jitted: Any = callee
    converted = convert(jitted._fun)
    if converted is jitted._fun or not hasattr(converted, "__code__"):
        return None
    # Kept, or each call would compile anew; on the callee, so that the two die together.
    cache = vars(jitted).setdefault(_CACHE, {})
    key = id(jitted), id(converted.__code__)
    if key not in cache:
        cache[key] = _cpp_pjit(converted, jitted._jit_info)
    return cache[key]
