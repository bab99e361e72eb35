"""Binds arguments to parameters, faster than `inspect` and in a way PyTorch's tracer follows."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


class Parameters:
    """The parameters of one signature."""

    def __init__(self, signature: inspect.Signature) -> None:
        parameters = signature.parameters.values()
        kinds = [parameter.kind for parameter in parameters]
        self.names = tuple(signature.parameters)
        self.positional = tuple(p.name for p in parameters if p.kind in POSITIONAL)
        self.keyword_only = tuple(p.name for p in parameters if p.kind is p.KEYWORD_ONLY)
        self.by_keyword = tuple(p.name for p in parameters if p.kind in _BY_KEYWORD)
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self.has_var_positional = Parameter.VAR_POSITIONAL in kinds
        self.has_var_keyword = Parameter.VAR_KEYWORD in kinds

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any] | None:
        """One value per parameter, or `None` if the call does not fit.

        The value of `*args`, and of `**kwargs`, is a tuple of the values that it collects.
        """
        count = len(self.positional)
        if not kwargs and len(args) == count == len(self.names):
            return args
        if len(args) > count and not self.has_var_positional:
            return None
        filled = self.positional[: len(args)]
        named = dict(self.defaults)
        extra = []
        for name, value in kwargs.items():
            if name in self.by_keyword:
                if name in filled:
                    return None
                named[name] = value
            elif self.has_var_keyword:
                extra.append(value)
            else:
                return None
        values = list(args[:count])
        for name in self.positional[len(args) :] + self.keyword_only:
            if name not in named:
                return None
            values.append(named[name])
        if self.has_var_positional:
            values.insert(count, tuple(args[count:]))
        if self.has_var_keyword:
            values.append(tuple(extra))
        return values
