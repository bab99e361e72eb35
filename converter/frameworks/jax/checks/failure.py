"""Which of some checks failed first, as a value of the program."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from converter.backends.failures import Check


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Failure:
    #: The place in `checks`, counted from 1, or 0 if none failed. A bool serves for one check.
    code: Any
    #: The traced values that the checks' errors show, one check after another.
    values: tuple[Any, ...]
    checks: tuple[Check, ...] = field(metadata={"static": True})

    @property
    def happened(self) -> Any:
        return self.code if self.code.dtype == bool else lax.ne(self.code, np.int32(0))

    def numbered(self, before: int = 0) -> Any:
        """The code as an int32, in a table in which `before` other checks come first."""
        if self.code.dtype == bool:
            return lax.select(self.code, np.int32(before + 1), np.int32(0))
        if not before:
            return self.code
        return lax.select(self.happened, lax.add(self.code, np.int32(before)), np.int32(0))

    def then(self, later: Failure) -> Failure:
        """The failure of these checks, and then of others."""
        code = lax.select(self.happened, self.numbered(), later.numbered(len(self.checks)))
        return Failure(code, self.values + later.values, self.checks + later.checks)

    def then_again(self, later: Failure) -> Failure:
        """The failure of these checks, and then of the same ones in another iteration."""
        happened, pairs = self.happened, zip(self.values, later.values, strict=True)
        values = tuple(lax.select(happened, old, new) for old, new in pairs)
        return Failure(lax.select(happened, self.numbered(), later.numbered()), values, self.checks)

    def of_first_lane(self) -> Failure:
        """From a failure for each lane, along the first axis, that of the first lane to have one.

        It reduces and does not index, because the lanes may be sharded.
        """
        if self.code.dtype == bool and not self.values:
            return replace(self, code=jnp.any(self.code))
        lanes = lax.iota(np.int32, self.code.shape[0])
        beyond = np.iinfo(np.int32).max
        is_first = lanes == jnp.min(jnp.where(self.happened, lanes, beyond), initial=beyond)

        def pick(value: Any) -> Any:
            mask = jnp.expand_dims(is_first, range(1, value.ndim))
            only = jnp.where(mask, value, np.zeros((), value.dtype))
            return jnp.any(only, 0) if value.dtype == bool else jnp.sum(only, 0, value.dtype)

        return Failure(pick(self.code), tuple(map(pick, self.values)), self.checks)

    def check_that_failed(self) -> Check | None:
        """For a failure that is not traced."""
        code = int(self.code)
        if not code:
            return None
        check, start = self.checks[code - 1], sum(c.value_count for c in self.checks[: code - 1])
        values = [np.asarray(value) for value in self.values[start : start + check.value_count]]
        return check.with_values(values) if check.with_values else check
