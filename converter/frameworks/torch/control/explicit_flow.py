"""The user's own `torch.cond` and `torch.while_loop`, on our primitives: PyTorch's run dynamo."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from converter.backends.protocol import Backend
from converter.backends.values import Values
from converter.errors import Location, StagingError
from converter.frameworks.torch.internals import pytree

Convert = Callable[[Any], Any]


def cond(
    backend: Backend, convert: Convert, pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()
) -> Any:
    if not backend.owns(type(pred)):
        return convert(true_fn if pred else false_fn)(*operands)
    layouts: list[Any] = []

    def side(function: Any) -> Values:
        return _flat(backend, convert(function)(*operands), layouts)

    results = backend.cond(pred, lambda: side(true_fn), lambda: side(false_fn))
    return pytree.tree_unflatten(results, layouts[0][0])


def while_loop(
    backend: Backend, convert: Convert, cond_fn: Any, body_fn: Any, carried_inputs: Any
) -> Any:
    layouts: list[Any] = []

    def with_test(carried: Any) -> Values:
        flat = _flat(backend, tuple(carried), layouts)
        return [backend.truth(convert(cond_fn)(*carried)), *flat]

    def body(_: Any, *flat: Any) -> Values:
        return with_test(convert(body_fn)(*pytree.tree_unflatten(flat, layouts[0][0])))

    where = Location.current() or Location.of(while_loop.__code__, None)
    results = backend.while_loop(body, with_test(carried_inputs), None, where)
    return pytree.tree_unflatten(results[1:], layouts[0][0])


def _flat(backend: Backend, nest: Any, layouts: list[Any]) -> Values:
    """The leaves of `nest`, whose structure and types must be those of the nests before it."""
    leaves, structure = pytree.tree_flatten(nest)
    types = [backend.type_of(leaf) for leaf in leaves]
    layouts.append((structure, types))
    if layouts[0] != layouts[-1]:
        first, last = ([str(kind.spec) for kind in layouts[at][1]] for at in (0, -1))
        raise StagingError(
            f"This gives {first} on one path and {last} on another. In converted code they must "
            "have one structure, shape and dtype."
        )
    return [backend.cast(leaf, kind) for leaf, kind in zip(leaves, types, strict=True)]
