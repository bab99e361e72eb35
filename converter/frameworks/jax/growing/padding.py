"""What the runtime asks of JAX for arrays of traced length."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from converter.backends.protocol import Backend
from converter.frameworks.jax.growing import (
    arithmetic_rules,  # noqa: F401  (They register their rules.)
    calls,
    dimensions,
    functions,
    indexing,
    layout_rules,  # noqa: F401  (They register their rules.)
    nested_rules,  # noqa: F401  (They register their rules.)
    trims,
)
from converter.runtime.values.growing import arrays


def _flatten(array: arrays.Padded) -> tuple[tuple[Any, ...], Backend]:
    return arrays.parts_of(array), array.backend


jax.tree_util.register_pytree_node(
    arrays.Padded, _flatten, lambda backend, parts: arrays.Padded(backend, *parts)
)


class JaxPadding:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def call(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        return calls.call(self._backend, function, args, kwargs)

    def read(self, array: Any, index: Any) -> Any:
        return indexing.Subscript(self._backend, array, index).read()

    def written(self, array: Any, index: Any, value: Any) -> Any:
        indexing.require_in_bounds(array, indexing.parts_of(index))
        value = arrays.call(jnp.asarray, arrays.operand(value)).astype(array.dtype)
        return indexing.Subscript(self._backend, array, index).updated("set", value)

    def padded(self, values: Any, lengths: Sequence[Any]) -> Any:
        return dimensions.masked(values, lengths)

    def trimmed(self, values: Any, count: Any) -> Any:
        return trims.trimmed(values, [lax.copy_p.bind(count)])

    def resized(self, values: Any, shape: Sequence[int]) -> Any:
        return dimensions.resized(jnp.asarray(values), shape)

    def nonzero(self, array: Any) -> tuple[Any, ...]:
        return functions.nonzero(self._backend, array)

    def updater(self, array: Any) -> Any:
        return indexing.Updater(self._backend, array)
