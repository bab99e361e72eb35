"""Records a block of converted code onto a tape."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterator, Sequence

from converter.backends.values import ArrayType, Values
from converter.errors import StagingError
from converter.frameworks.torch import internals, items, types, values
from converter.frameworks.torch.taping.mode import Interceptor, staging
from converter.frameworks.torch.taping.session import Session
from converter.frameworks.torch.taping.tape import Tape


@contextlib.contextmanager
def busy() -> Iterator[Session]:
    """The session, for one of our own operations on traced values."""
    if internals.is_jit_tracing():
        raise StagingError(
            "This depends on the contents of a tensor, and `torch.jit.trace` would keep only what "
            "the example input does, as would `torch.onnx.export(dynamo=False)`. Use "
            "`torch.export.export`, or `torch.onnx.export(dynamo=True)`."
        )
    with staging() as session, session.being_busy():
        session.staged_count += 1
        yield session


def record(
    block: Callable[..., Values], inputs: Sequence[ArrayType], with_gradient: Container[int] = ()
) -> Tape:
    """Call `block` once on placeholders, and emit nothing. `with_gradient` has positions."""
    with busy() as session, session.recording(is_loop=bool(inputs)) as recorder:
        with internals.facts_forgotten(recorder.fake_mode.shape_env) as constrained:
            placeholders = [
                recorder.add_input(
                    kind.shape or (),
                    types.dtype_of(kind),
                    types.device_of(kind),
                    at in with_gradient,
                )
                for at, kind in enumerate(inputs)
            ]
            for placeholder, kind in zip(placeholders, inputs, strict=True):
                if types.is_number(kind):
                    lowest = kind.lowest if isinstance(kind, types.Counter) else None
                    values.mark_lowest(values.mark_number(placeholder), lowest)
            with Interceptor(session), session.being_busy(False):
                outputs = block(*placeholders)
            outputs = [items.up_to_date(session, output) for output in outputs]
        return recorder.finish(outputs, constrained)
