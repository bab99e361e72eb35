"""`converter.function` on PyTorch: `torch.compile` of a function that hands its call over."""

from __future__ import annotations

import contextlib
import itertools
import threading
import types
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from converter.api import convert
from converter.backends.compiler import (
    Compiler,
    CompilerHost,
    Flat,
    NeedsEagerRun,
    NeedsStaticSizes,
    Shapes,
    Unfit,
)
from converter.backends.hosting import Weighted, Writes
from converter.frameworks.symbolic_sizes import AS_TEXT, acts_for_user, summary, watching_sizes
from converter.frameworks.torch import internals, whole_call
from converter.frameworks.torch.taping.session import THREAD
from converter.python import starts
from converter.sizes.calls import CallSizes

_HOOKS = [vars(torch.nn.modules.module)[name] for name in internals.GLOBAL_MODULE_HOOKS]
# PyTorch guards on every other use of a size.
_WATCHED = {f"Sym{kind}.__repr__" for kind in ("Int", "Float", "Bool")}


class TorchCompiler(Compiler):
    array_attributes = ("requires_grad", "device")
    takes_numpy = False

    def settings(self) -> Hashable:
        if THREAD.session is not None or internals.has_tracer() or internals.in_transform():
            return None
        mode = "with gradients" if torch.is_grad_enabled() else "without gradients"
        return f"{mode} and hooks {list(map(list, _HOOKS))}" if any(_HOOKS) else mode

    def is_input(self, value: Any) -> bool:
        return isinstance(value, torch.Tensor)

    def is_model(self, value: Any) -> bool:
        return isinstance(value, torch.nn.Module)

    def host(self, device: str | None = None) -> TorchHost:
        return TorchHost(self, device)

    def checkpoint(self, run: Flat, arrays: Sequence[Any]) -> Callable[[], None] | None:
        if not isinstance(run, _Compiled):  # Its arrays are NumPy's, and are written afterwards.
            return None
        saved = [(tensor, tensor.detach().clone()) for tensor in run.may_write(arrays)]
        random_state = torch.get_rng_state()

        def undo() -> None:
            torch.set_rng_state(random_state)
            for tensor, contents in saved:
                self.host().assign(tensor, contents)

        return undo

    def compile(self, flat: Flat, shapes: Shapes, examples: Sequence[Any]) -> Flat:
        return _Compiled(flat, shapes)


class TorchHost(CompilerHost):
    def why_no_gpu(self) -> str | None:
        return None if torch.cuda.is_available() else "PyTorch finds no CUDA device"

    def accelerator_of(self, value: Any) -> torch.device | None:
        return value.device if isinstance(value, torch.Tensor) and not value.is_cpu else None

    def at(self, place: Any) -> contextlib.AbstractContextManager[Any]:
        device = _device_at(place)
        # In a device's context each operation takes longer to trace.
        return contextlib.nullcontext() if device == torch.get_default_device() else device

    def _arrays(self, values: Sequence[Any], place: Any) -> list[Any]:
        device = _device_at(place)
        return [tensor.to(device) for tensor in super()._arrays(values, place)]

    def from_numpy(self, value: Any) -> torch.Tensor:
        if isinstance(value, torch.Tensor):
            return value
        return torch.from_numpy(np.require(value, requirements=["C", "W"]))

    def to_numpy(self, array: torch.Tensor) -> NDArray[Any]:
        return (array.float() if array.dtype is torch.bfloat16 else array).numpy(force=True)

    def compile(
        self, flat: Flat, examples: Sequence[Any], writes: Writes, sizes: CallSizes
    ) -> Flat:
        with torch.no_grad(), self.at(place := self.place_for(examples)):
            whole_call.trace_only(flat, [x.clone() for x in self._arrays(examples, place)], {})
        return torch.no_grad()(super().compile(flat, examples, writes, sizes))

    def copy(self, array: torch.Tensor) -> torch.Tensor:
        copy = array.detach().clone()
        if isinstance(array, torch.nn.Parameter):
            return torch.nn.Parameter(copy, array.requires_grad)
        return copy.requires_grad_(array.requires_grad)

    def assign(self, array: torch.Tensor, contents: torch.Tensor) -> None:
        if not torch.equal(array, contents):
            array.detach().copy_(contents.detach())

    def is_differentiable(self, array: torch.Tensor, is_attribute: bool) -> bool:
        return array.is_floating_point() and (array.requires_grad or not is_attribute)

    def is_trained(self, array: torch.Tensor) -> bool:
        return array.requires_grad and array.is_leaf

    def gradients(
        self, function: Weighted, arrays: Sequence[Any], trained: Sequence[Any]
    ) -> list[Any]:
        leaves = [array.detach().requires_grad_() for array in arrays]
        with torch.enable_grad():
            # Clones, because a leaf cannot be written in place.
            results = function(*(leaf.clone() for leaf in leaves))
            terms = [
                (result * torch.as_tensor(weights, device=result.device)).sum()
                for result, weights in results
                if result.requires_grad
            ]
            sources = [*leaves, *trained]
            if not terms:
                return [torch.zeros_like(source) for source in sources]
            return list(torch.autograd.grad(terms, sources, materialize_grads=True))


def _device_at(place: Any) -> torch.device:
    return torch.device("cuda" if place == "gpu" else place)


class _Thread(threading.local):
    running: _Compiled | None = None
    #: What the user's code raised. Dynamo wraps it in an error of its own.
    error: BaseException | None = None


_thread = _Thread()
_numbers = itertools.count()


def _misuse(frame: types.FrameType, _: Any) -> str | None:
    return AS_TEXT if acts_for_user(frame.f_back, "torch", "logging") else None


def _entry(*tensors: Any) -> Any:
    return _trace(tensors)


def _trace(tensors: Sequence[Any]) -> Any:
    assert _thread.running is not None
    name, outputs = _thread.running.trace(tensors).popitem()
    return name, *outputs  # Dynamo builds a tuple faster than a dict.


class _Compiled:
    def __init__(self, flat: Flat, shapes: Shapes) -> None:
        self._flat, self._shapes = flat, shapes
        self._is_relaxed = any(None in shape for shape in shapes)
        self._has_run = self._assumes_overlap = False
        #: The positions of the tensors that it writes in place.
        self._written: list[int] = []
        entry: Any = convert(_entry)
        # Dynamo limits the graphs of one code object, and makes sizes dynamic for one name.
        code = entry.__code__.replace(co_name=f"function_{next(_numbers)}")
        own = types.FunctionType(code, globals(), closure=entry.__closure__)
        self._run: Callable[..., Any] = torch.compile(own, fullgraph=True)

    def trace(self, tensors: Sequence[Any]) -> Any:
        try:
            _thread.error = None
            if self._is_relaxed and self._has_run:
                raise Unfit("PyTorch has guarded on a size or a layout.")
            sizes = (
                watching_sizes(_WATCHED, _misuse) if self._is_relaxed else contextlib.nullcontext()
            )
            # The bridge follows the code that runs, to guard what it reads. That has been done.
            with starts.unwatched(), sizes:
                return self._flat(*tensors)
        except Exception as error:
            _thread.error = error
            raise

    def __call__(self, *tensors: Any) -> Any:
        _thread.running = self
        try:
            name, *outputs = self._again(tensors) if self._has_run else self._first(tensors)
            return {name: outputs}
        except torch._dynamo.exc.TorchDynamoException as error:
            cause, _thread.error = _thread.error or error, None
            if self._is_relaxed and not self._has_run:
                raise NeedsStaticSizes(summary(cause)) from cause
            raise cause from cause.__cause__
        finally:
            _thread.running = None

    def _first(self, tensors: Sequence[Any]) -> Any:
        versions = list(map(internals.version_of, tensors))
        with _marked_dynamic(tensors, self._shapes):
            results = self._run(*tensors)
        pairs = enumerate(zip(versions, map(internals.version_of, tensors), strict=True))
        self._written = [i for i, (before, now) in pairs if before is None or before != now]
        self._assumes_overlap, self._has_run = self._overlaps(tensors), True
        return results

    def _again(self, tensors: Sequence[Any]) -> Any:
        # Dynamo does not guard on this.
        if self._written and (self._assumes_overlap or self._overlaps(tensors)):
            raise NeedsEagerRun("it writes to a tensor that may share memory with another")
        return self._run(*tensors)

    def may_write(self, tensors: Sequence[Any]) -> Sequence[Any]:
        return [tensors[position] for position in self._written] if self._has_run else tensors

    def _overlaps(self, tensors: Sequence[Any]) -> bool:
        storages = Counter(map(internals.storage_of, tensors))
        return any(storages[internals.storage_of(tensors[i])] > 1 for i in self._written)


@contextlib.contextmanager
def _marked_dynamic(tensors: Sequence[Any], shapes: Shapes) -> Iterator[None]:
    """The marks are attributes of the caller's tensors, so they are taken off again."""
    varying = [(x, shape) for x, shape in zip(tensors, shapes, strict=True) if None in shape]
    before = [dict(vars(tensor)) for tensor, _ in varying]
    try:
        for tensor, shape in varying:
            torch._dynamo.maybe_mark_dynamic(tensor, [i for i, n in enumerate(shape) if n is None])
        yield
    finally:
        for (tensor, _), attributes in zip(varying, before, strict=True):
            vars(tensor).clear()
            vars(tensor).update(attributes)


COMPILER = TorchCompiler()
