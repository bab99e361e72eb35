"""How a converted function leaves `torch.compile`'s tracer, which cannot follow the runtime."""

from __future__ import annotations

from typing import Any


def compiling() -> bool:
    """Whether dynamo is interpreting the caller."""
    return False


def _compiling_under_dynamo() -> bool:
    return True


# Dynamo interprets this attribute in place of the function, so ordinary calls need no torch.
compiling._torchdynamo_inline = _compiling_under_dynamo  # type: ignore[attr-defined]


def hand_over() -> Any:
    """The result of the call that the caller has just begun. Only dynamo runs this."""
    from converter.backends.torch.bridge.call import take_over

    return take_over()
