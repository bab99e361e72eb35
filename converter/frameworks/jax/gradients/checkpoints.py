"""Visits the iterations of a loop backwards, in memory that does not depend on their number.

A *tape* holds the states before the latest iterations. *Checkpoints* hold some earlier states,
from which the loop runs again to refill the tape. On the way forward the length is unknown, so
checkpoints are evenly spaced, and every second one is dropped when they fill half of their room.
On the way back the free room is used by Griewank's binomial rule.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from converter.frameworks.jax import types, versions

T = TypeVar("T")
#: The loop goes on while any of `state[0]` is true.
State = list[jax.Array]

#: The tape and the checkpoints each hold as many states as fit in this, within the limits below.
BUDGET_BYTES = 256 * 1024
FEWEST_STATES, MOST_STATES = 16, 512
_MOST_SWEEPS = 32


class WhileLoop(Protocol):
    def __call__(self, test: Callable[[T], jax.Array], body: Callable[[T], T], start: T) -> T: ...


def room_for(state: State) -> int:
    """A power of two. Buffers are filled before use, so large ones would slow short loops down."""
    if any(type(size) is not int for value in state for size in value.shape):
        return FEWEST_STATES
    fits = BUDGET_BYTES // max(sum(value.size * value.dtype.itemsize for value in state), 1)
    return 1 << int(math.log2(min(max(fits, FEWEST_STATES), MOST_STATES)))


def _buffers(state: State, length: int) -> State:
    return [lax.broadcast(lax.stop_gradient(value), (length,)) for value in state]


def _read(buffers: State, slot: jax.Array) -> State:
    return [
        lax.dynamic_index_in_dim(buffer, slot, keepdims=False, allow_negative_indices=False)
        for buffer in buffers
    ]


def _written(buffers: State, slot: jax.Array, state: State) -> State:
    return [
        lax.dynamic_update_index_in_dim(buffer, value, slot, 0, allow_negative_indices=False)
        for buffer, value in zip(buffers, state, strict=True)
    ]


class _Cursor(NamedTuple):
    """The state after `position` iterations, and the ring of the states before it."""

    position: jax.Array
    state: State
    tape: State


class _Checkpoints(NamedTuple):
    """A stack of `size` states. The buffers have a spare slot, for a push that is not kept."""

    size: jax.Array
    positions: jax.Array
    states: State

    def pushed(self, cursor: _Cursor, is_kept: Any) -> _Checkpoints:
        positions, *states = _written(
            [self.positions, *self.states], self.size, [cursor.position, *cursor.state]
        )
        return _Checkpoints(self.size + is_kept, positions, states)

    def thinned(self, is_due: jax.Array) -> _Checkpoints:
        def every_second(buffer: jax.Array) -> jax.Array:
            return jnp.where(is_due, jnp.concatenate([buffer[::2], buffer[1::2]]), buffer)

        size = jnp.where(is_due, self.size // 2, self.size)
        return _Checkpoints(size, every_second(self.positions), [*map(every_second, self.states)])

    def before(self, end: jax.Array) -> _Checkpoints:
        is_held = np.arange(len(self.positions), dtype=np.int32) < self.size
        return self._replace(size=jnp.sum(is_held & (self.positions < end), dtype=np.int32))


class Reversal:
    """`while_loop` runs the sweeps, so that they can be differentiated in turn."""

    def __init__(self, step: Callable[[State], State], start: State, while_loop: WhileLoop) -> None:
        self._step, self._start, self._while = step, start, while_loop
        self._room = room_for(start)
        # Under `shard_map`, each shard has its own count if it has its own test.
        shards = versions.varying_axes(jax.typeof(start[0]))
        self._zero = versions.vary(types.on_mesh(jnp.int32(0)), shards)

    def fold(self, visit: Callable[[State, T], T], carried: T) -> T:
        """`carried = visit(state, carried)` for the state before each iteration, the last first."""
        cursor, checkpoints = self._forward()
        taped_from = jnp.maximum(cursor.position - self._room, 0)

        def stretch(sweep: Any) -> Any:
            first, end, tape, checkpoints, carried = sweep

            def back(inner: Any) -> Any:
                position = inner[0] - 1
                return position, visit(_read(tape, position & (self._room - 1)), inner[1])

            _, carried = self._while(lambda inner: inner[0] > first, back, (end, carried))
            taped_from, tape, checkpoints = self._refill(tape, checkpoints.before(first), first)
            return taped_from, first, tape, checkpoints, carried

        start = taped_from, cursor.position, cursor.tape, checkpoints, carried
        return self._while(lambda sweep: sweep[1] > 0, stretch, start)[-1]

    def _advance(self, cursor: _Cursor, until: jax.Array) -> _Cursor:
        def iterate(at: _Cursor) -> _Cursor:
            tape = _written(at.tape, at.position & (self._room - 1), at.state)
            return _Cursor(at.position + 1, self._step(at.state), tape)

        return self._while(lambda at: jnp.any(at.state[0]) & (at.position < until), iterate, cursor)

    def _forward(self) -> tuple[_Cursor, _Checkpoints]:
        def stretch(sweep: Any) -> Any:
            cursor, checkpoints, stride = sweep
            is_full = checkpoints.size == self._room // 2
            stride = jnp.where(is_full, stride * 2, stride)
            checkpoints = checkpoints.thinned(is_full).pushed(cursor, True)
            return self._advance(cursor, cursor.position + stride), checkpoints, stride

        positions, *states = _buffers([self._zero, *self._start], self._room + 1)
        start = (
            _Cursor(self._zero, self._start, _buffers(self._start, self._room)),
            _Checkpoints(self._zero, positions, states),
            self._zero + self._room,
        )
        return self._while(lambda sweep: jnp.any(sweep[0].state[0]), stretch, start)[:2]

    def _refill(
        self, tape: State, checkpoints: _Checkpoints, end: jax.Array
    ) -> tuple[jax.Array, State, _Checkpoints]:
        """Run from the last checkpoint to `end`. Also gives the first position on the tape."""

        def stretch(sweep: Any) -> Any:
            cursor, checkpoints = sweep
            free = self._room - checkpoints.size
            tapes = _tapes_to_next_checkpoint((end - cursor.position - 1) // self._room + 1, free)
            cursor = self._advance(cursor, jnp.minimum(cursor.position + tapes * self._room, end))
            return cursor, checkpoints.pushed(cursor, (cursor.position < end) & (free > 0))

        last = jnp.maximum(checkpoints.size - 1, 0)
        origin, *state = _read([checkpoints.positions, *checkpoints.states], last)
        start = _Cursor(origin, state, tape), checkpoints
        cursor, checkpoints = self._while(lambda sweep: sweep[0].position < end, stretch, start)
        return jnp.maximum(end - self._room, origin), cursor.tape, checkpoints


def _tapes_to_next_checkpoint(tapes: jax.Array, free: jax.Array) -> jax.Array:
    """With `free` checkpoints, `r` sweeps reverse up to `binomial(free + r, r)` tapes."""
    count, room = tapes.astype(np.float32), free.astype(np.float32)
    each = np.arange(1, _MOST_SWEEPS + 1, dtype=np.float32)
    log_reach = jnp.cumsum(jnp.log1p(room / each))
    sweeps = 1 + jnp.sum(log_reach < jnp.log(count) - 1e-3, dtype=np.float32)
    return jnp.maximum(count * sweeps / (room + sweeps), 1).astype(np.int32)
