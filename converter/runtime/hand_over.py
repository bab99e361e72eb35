"""How a converted function leaves `torch.compile`'s tracer, which cannot follow the runtime."""

from __future__ import annotations

import contextlib
from typing import Any


def compiling() -> bool:
    """Whether dynamo is interpreting the caller."""
    return False


def _under_dynamo(function: Any, replacement: Any) -> None:
    # Dynamo interprets this attribute in place of the function, so ordinary calls need no torch.
    function._torchdynamo_inline = replacement


_under_dynamo(compiling, lambda: True)


def _no_scope(_: str) -> contextlib.nullcontext[None]:
    return contextlib.nullcontext()


def skip_under_dynamo(function_scope: Any) -> None:
    """The call that is handed over enters the scope itself."""
    _under_dynamo(function_scope, _no_scope)


def hand_over() -> Any:
    """The result of the call that the caller has just begun. Only dynamo runs this."""
    from converter.backends.torch.bridge.call import take_over

    return take_over()
