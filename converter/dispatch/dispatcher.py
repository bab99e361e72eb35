"""Chooses among the overloads of one function."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from converter.decorators import unwrap
from converter.dispatch.annotations import name_of
from converter.dispatch.checkers import SignatureChecker
from converter.dispatch.parameters import Parameters


@dataclass(eq=False)
class Overload:
    """An implementation, and the calls that it takes."""

    parameters: Parameters
    checker: SignatureChecker
    function: Callable[..., Any]

    def __str__(self) -> str:
        text = f"{name_of(self.function)}({self.checker._describe(self.parameters.names)})"
        code = getattr(unwrap(self.function)[1], "__code__", None)
        return f"{text} at {code.co_filename}, line {code.co_firstlineno}" if code else text


class Dispatcher:
    """The overloads of the function `name`. `defaults` belong to the last of `arg_names`."""

    def __init__(
        self, name: str, arg_names: Iterable[str], defaults: Iterable[Any] | None = ()
    ) -> None:
        if isinstance(arg_names, str):
            raise TypeError(f"arg_names is a list of names, not the string {arg_names!r}")
        names, values = list(arg_names), list(defaults or ())
        if len(values) > len(names):
            raise ValueError(f"{name} has {len(values)} defaults for {len(names)} arguments")
        values[:0] = [inspect.Parameter.empty] * (len(names) - len(values))
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [
            inspect.Parameter(arg, kind, default=value)
            for arg, value in zip(names, values, strict=True)
        ]
        self.name = name
        self._parameters = Parameters(inspect.Signature(parameters))
        self._overloads: list[Overload] = []  # Only appended to, so threads need no lock.

    def register(self, signature_checker: SignatureChecker, fn: Callable[..., Any]) -> None:
        """Makes `fn` the implementation for the calls that `signature_checker` matches."""
        if not isinstance(signature_checker, SignatureChecker):
            raise TypeError(f"expected a SignatureChecker, not {signature_checker!r}")
        if not callable(fn):
            raise TypeError(f"an overload of {self.name} must be callable, not {fn!r}")
        if signature_checker._arity > len(self._parameters.names):
            raise ValueError(
                f"{signature_checker!r} checks an argument that "
                f"{self.name}({', '.join(self._parameters.names)}) does not have"
            )
        self._overloads.append(Overload(self._parameters, signature_checker, fn))

    def dispatch(self, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None) -> Any:
        """Calls the overload that matches, or returns `NotImplemented` if none does.

        The overload receives every argument by position, the defaults included.
        """
        values = self._parameters.bind(args, kwargs or {})
        if values is None:
            return NotImplemented
        function = choose(self.name, self._overloads, values, {})
        return NotImplemented if function is None else function(*values)

    def __repr__(self) -> str:
        return f"<Dispatcher of {self.name}>"


def choose(
    name: str, overloads: Sequence[Overload], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Callable[..., Any] | None:
    """The implementation that takes this call of the function `name`, if there is one."""
    matches = []
    for overload in overloads:
        values = overload.parameters.bind(args, kwargs)
        if values is not None and overload.checker.check(values):
            matches.append(overload)
    if len(matches) > 1:
        candidates = "".join(f"\n    {overload}" for overload in matches)
        raise ValueError(
            f"this call of {name} matches {len(matches)} overloads:{candidates}\n"
            "Narrow their annotations so that only one matches."
        )
    return matches[0].function if matches else None
