"""What structured arrays and series share: they take NumPy's calls, or refuse them by name."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, NoReturn

from converter.errors import StagingError
from converter.runtime.core import precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import registry
from converter.runtime.library.numpy import rules
from converter.runtime.library.syntax.operators import SPELLINGS
from converter.runtime.values import kinds
from converter.state import tree

#: By the id of a callee. Each takes the call's arguments, or gives NotImplemented.
MAKERS: dict[int, Callable[..., Any]] = {}


class Columnar(kinds.Staged):
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]
    #: For messages.
    what: str
    advice: str

    def __new__(cls, *_: object, **__: object) -> Any:
        use().has_any = True
        return super().__new__(cls)

    def refuse(self, use: str) -> NoReturn:
        raise StagingError(
            f"{use[0].upper()}{use[1:]} is not staged for {self.what}. {self.advice}"
        )

    def numpy_call(self, runtime: Runtime, function: Any, args: Any, kwargs: Any) -> Any:
        """For a function of NumPy's that has this among its arguments."""
        self.passed_to(function, args, kwargs)

    def operate(self, runtime: Runtime, operation: Any, operands: tuple[Any, ...]) -> Any:
        self.refuse(f"`{SPELLINGS[operation].symbol}`")

    def passed_to(self, callee: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.refuse(f"`{getattr(callee, '__name__', type(callee).__name__)}`")

    def exported(self) -> Any:
        self.refuse("a use as a plain array or as text")

    def truth(self) -> Any:
        self.refuse("a test of truth")

    def _in_unconverted_code(self, *_: Any, **__: Any) -> NoReturn:
        self.refuse("a use by code that is not converted")

    __array__ = __bool__ = __eq__ = __ne__ = __reduce_ex__ = _in_unconverted_code

    def __repr__(self) -> str:
        return f"<traced: {self.what}>"


def accepts(rule: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    try:
        inspect.signature(rule).bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def follow(kind: type) -> None:
    """From now on, an instance that a call has been lent is replaced by its stand-in."""
    lifting = kinds.Lifting(lambda real: state.session.lent.get(id(real), real))
    kinds.LIFTINGS.setdefault(kind, lifting)


@dataclasses.dataclass
class Use:
    #: The traced call can give back such values, so NumPy's functions may make them.
    is_allowed: bool = False
    #: No call is searched for one until there is one.
    has_any: bool = False
    #: A call of pandas is being prepared as any other would be.
    is_passing: bool = False


def use() -> Use:
    return state.session.table(Use, Use)


@precedence.OPERATORS.add("structured arrays and series")
def _operate(runtime: Runtime, operation: Any, *operands: Any) -> Any:
    for operand in operands:
        if isinstance(operand, Columnar) and operation in SPELLINGS:
            return operand.operate(runtime, operation, operands)
    return NotImplemented


@precedence.FAMILIES.add("structured arrays and series")
def _overload_of(callee: Any) -> registry.Overload | None:
    is_allowed = use().is_allowed
    if not is_allowed and "pandas" not in sys.modules:
        return None
    is_code = type(callee) is FunctionType or issubclass(type(callee), type)
    if is_code and str(callee.__module__).partition(".")[0] == "pandas":
        is_ours = not use().is_passing and (is_allowed or id(callee) in MAKERS)
        return functools.partial(_call_pandas, callee) if is_ours else None
    usual = rules.overload_of(callee)
    is_ours = usual is not None or is_allowed and id(callee) in MAKERS
    return functools.partial(_call, callee, usual) if is_ours else None


def _made(function: Any, args: Any, kwargs: Any) -> Any:
    make = MAKERS.get(id(function))
    return make(*args, **kwargs) if make else NotImplemented


def _call_pandas(function: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    """Its own code would be converted for many seconds, and then fail."""
    if (made := _made(function, args, kwargs)) is not NotImplemented:
        return made
    leaves = list(tree.leaves((args, kwargs), view=kinds.current))
    if any(map(kinds.is_staged, leaves)) or runtime.backends.tracer_among(leaves):
        raise StagingError(
            f"pandas's `{function.__name__}` is given a traced value, and cannot be staged. Use "
            "NumPy's arrays here, and call it outside the compiled function."
        )
    use().is_passing = True
    try:
        prepared = runtime.call(function)
    finally:
        use().is_passing = False
    return prepared(*args, **kwargs)


def _call(
    function: Any, usual: registry.Overload | None, runtime: Runtime, /, *args: Any, **kwargs: Any
) -> Any:
    if use().is_allowed and (made := _made(function, args, kwargs)) is not NotImplemented:
        return made
    for value in kinds.staged_in((args, kwargs)) if use().has_any else ():
        if isinstance(value, Columnar):
            return value.numpy_call(runtime, function, args, kwargs)
    return usual(runtime, *args, **kwargs) if usual else function(*args, **kwargs)
