"""`verify`: a compiled function against the original, and the paths that no example took."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable
from typing import Any

from converter.verification.paths import Report

__all__ = ["Report", "verify"]


def verify(
    fn: Callable[..., Any],
    examples: Iterable[tuple[Any, ...]],
    *,
    rtol: float | None = None,
    atol: float | None = None,
    gradients: bool = False,
    **options: object,
) -> Report:
    """Run each example eagerly and compiled, and raise AssertionError at the first difference.

    Results, what the call writes, and exceptions are compared. The arguments are left as they were.
    The report shows each staged path that no example took.

    examples: a tuple of arguments for each call.
    rtol, atol: in place of the tolerances that suit each dtype.
    gradients: also compare the gradients with respect to the arrays among the arguments.
    The other options are those of `function`.
    """
    # Only a framework brings NumPy, and `from converter import *` must work without it.
    from converter.verification.differences import Tolerance
    from converter.verification.verifier import Verifier

    for name, value in (("rtol", rtol), ("atol", atol)):
        if value is not None and not (isinstance(value, numbers.Real) and value >= 0):
            raise ValueError(f"`{name}` takes a number that is 0 or more, not {value!r}.")
    examples = list(examples)
    if not examples:
        raise ValueError("`examples` is empty. Give a tuple of arguments for each call.")
    for index, example in enumerate(examples):
        if not isinstance(example, tuple):
            raise TypeError(
                f"Each example is a tuple of arguments, and examples[{index}] is a "
                f"{type(example).__name__}. For one argument, write [(x,), (y,)]."
            )
    verifier = Verifier(fn, options, Tolerance(rtol, atol), gradients)
    for index, example in enumerate(examples):
        verifier.check(index, example)
    return verifier.report(len(examples))
