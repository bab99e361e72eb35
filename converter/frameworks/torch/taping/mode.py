"""Sees each PyTorch call of converted code while it is traced, and makes a step of it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from converter.errors import StagingError
from converter.frameworks.torch import internals, items, numbers, scalars, values
from converter.frameworks.torch.operators import (
    copies,
    pieces,
    predicates,
    recurrent,
    sized,
    undecided,
)
from converter.frameworks.torch.taping import effects, seeds
from converter.frameworks.torch.taping.session import THREAD, Session
from converter.runtime.core.session import state

# Questions about a tensor's type, which its stand-in would answer no better.
_QUERIES = frozenset(
    "dim ndimension size numel nelement stride storage_offset element_size is_contiguous "
    "is_floating_point is_complex is_inference __len__".split()
)
_VIEW_PROPERTIES = frozenset("T mT H mH real imag data".split())
_NOT_OPERATIONS = frozenset(
    "_set_grad_enabled _enter_autocast _exit_autocast untyped_storage __hash__".split()
)
_LITERALS = frozenset("tensor as_tensor asarray new_tensor".split())
_TO_PYTHON = frozenset("item tolist __bool__ __index__ __int__ __float__".split())
_TO_NUMPY = frozenset({"numpy", "__array__"})
_REWRITTEN = frozenset().union(
    _LITERALS, _TO_PYTHON, _TO_NUMPY, predicates.TRACED, {"__getitem__", "__setitem__"}
)
_AUTOGRAD_STATE = frozenset(
    "backward register_hook register_post_accumulate_grad_hook retain_grad __set__".split()
)


@contextlib.contextmanager
def staging() -> Iterator[Session]:
    """The thread's session. The outermost use starts and ends it."""
    if THREAD.session is not None:
        yield THREAD.session
        return
    session = THREAD.session = Session()
    try:
        with Interceptor(session):
            yield session
        session.close()
    finally:
        THREAD.session = None


class Interceptor(TorchFunctionMode):
    def __init__(self, session: Session) -> None:
        self._session = session

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():  # As inside the user's own `torch.cond`.
            return func(*args, **kwargs)
        session = self._session
        name = getattr(func, "__name__", "")
        attribute = getattr(func.__self__, "__name__", "") if name == "__get__" else None
        if session.gradients and not session.busy and name in ("__get__", "__set__"):
            if getattr(func.__self__, "__name__", "") == "grad":
                return (session.gradients.get if attribute else session.gradients.set)(*args)
        if args and name in _QUERIES or attribute in ("shape", "requires_grad"):
            return func(session.models.get(id(args[0]), args[0]), *args[1:], **kwargs)
        if session.busy or name in _NOT_OPERATIONS or attribute not in (None, *_VIEW_PROPERTIES):
            return func(*args, **kwargs)
        if attribute == "data":  # Export does not see it, and would lose a write through it.
            func, name = torch.Tensor.detach, "detach"
        if name in recurrent.STAGED and not kwargs and not internals.is_jit_tracing():
            with Interceptor(session):
                if (result := recurrent.STAGED[name](*args)) is not NotImplemented:
                    return result
        try:
            return _step(session, func, name, args, kwargs)
        except internals.DATA_DEPENDENT_ERRORS as error:
            if session.would_rather_guard:
                raise
            internals.drop_failed_nodes()
            if (staged := sized.STAGED.get(name)) and func is not torch.nn.functional.unfold:
                with session.being_busy():
                    return staged(session, *args, **kwargs)
            with Interceptor(session):
                if name in pieces.STAGED and state.scope_depth:
                    if (result := pieces.STAGED[name](*args, **dict(kwargs))) is not NotImplemented:
                        return result
                return undecided.split(
                    session, error, lambda: func(*args, **kwargs), (args, kwargs)
                )


def _step(session: Session, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if session.is_idle and not session.depth and _is_plain(name, args, kwargs):
        result = func(*args, **kwargs)
        session.known.note(func, args, kwargs, result)
        return result
    may_be_skipped = session.skips_writes and not session.is_skipping
    if may_be_skipped and (targets := effects.declared_writes(func, args, kwargs)):
        return _unless_raised(session, targets, lambda: func(*args, **kwargs))
    with session.being_busy():
        if session.picks:
            args, kwargs = values.map_leaves(
                lambda value: items.up_to_date(session, value), (args, kwargs)
            )
        session.last_written = []
        result = _call(session, func, name, args, kwargs)
        session.writes_not_skipped += bool(may_be_skipped and session.last_written)
        items.put_back(session)
    return result


def _unless_raised(session: Session, targets: list[Any], write: Callable[[], Any]) -> Any:
    """Write, and put the old contents back on the paths where an exception is pending."""
    targets = [target for target in targets if not values.is_number(target)]
    session.is_skipping = True
    try:
        with Interceptor(session):
            saved = [target.clone() for target in targets]
            result = write()
            for target, old in zip(targets, saved, strict=True):
                has_raised = functools.reduce(torch.logical_or, session.skips_writes)
                target.copy_(torch.where(has_raised, old, target))
    finally:
        session.is_skipping = False
    return result


def _call(session: Session, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    if name in _TO_PYTHON and (contents := session.known.contents(args[0])) is not None:
        with internals.tracer_suspended():
            return getattr(contents, name)()
    if name in _TO_NUMPY:
        if (array := copies.as_numpy(session, args[0], name, *args[1:], **kwargs)) is not None:
            return array
    if name == "__deepcopy__":
        return copies.deep_copy(session, *args)
    if session.seeded_in and name not in _REWRITTEN:
        if (drawn := seeds.draw(session, func, args, kwargs)) is not None:
            return drawn
    if name == "__getitem__":
        if (
            type(args[1]) is int
            and args[1] == 0
            and (batch := recurrent.batch_of(args[0])) is not None
        ):
            first = session.run(numbers.converted, batch, (), torch.int64, "cpu")
            session.note_size(first, batch)
            return values.mark_number(first)
        return items.get(session, *args)
    if name == "__setitem__":
        return items.put(session, *args)
    if name in _LITERALS and args:
        return _literal(session, func, name, args, kwargs)
    if name in predicates.TRACED:
        return values.mark_number(session.run(predicates.TRACED[name], *args, **kwargs))
    if folded := scalars.with_factor_folded(func, name, args, kwargs):
        with Interceptor(session), session.being_busy(False):
            return folded()
    if name == "item":
        return scalars.item(session, args[0])
    if name == "tolist":
        func = _to_list
    in_compiled_block = session.is_handed_over and session.depth > 1
    takes_gradient = func is torch.autograd.grad and in_compiled_block
    if takes_gradient or session.depth and name in _AUTOGRAD_STATE:
        what = f"Setting `{func.__self__.__name__}`" if name == "__set__" else f"`{name}`"
        raise StagingError(f"{what} cannot be staged. Move it out of the converted function.")
    if any(map(values.is_number, values.leaves((args, kwargs)))):
        return numbers.call(session, func, args, kwargs)
    return session.run(func, *args, **kwargs)


def _is_plain(name: str, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether PyTorch's tracer can have the call as it is, provided that nothing is staged."""
    if name in _REWRITTEN or name.endswith("_") or "out" in kwargs or kwargs.get("inplace"):
        return False
    return not any(
        values.is_number(x) or values.is_constant(x) for x in values.leaves((args, kwargs))
    )


def _to_list(tensor: torch.Tensor) -> Any:
    return tensor.tolist()  # A fake tensor has a method of its own.


def _literal(session: Session, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
    data, options = args[0], dict(kwargs)
    if name == "new_tensor" and len(args) == 2:
        data, options = args[1], {"dtype": data.dtype, "device": data.device, **kwargs}
    elif len(args) > 1:
        options.update(zip(("dtype", "device"), args[1:], strict=False))
    is_tensor = isinstance(data, torch.Tensor) and not values.is_number(data)
    if is_tensor or not options.keys() <= {"dtype", "device", "copy"}:
        return session.run(func, *args, **kwargs)
    options.pop("copy", None)
    return items.literal(session, data, **options)
