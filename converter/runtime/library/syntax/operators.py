"""Operators and truth in the staging form."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from converter.python import references
from converter.python.callables import special_method
from converter.runtime.control.branching import splitting
from converter.runtime.core import conditions, failures, precedence
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.library.calling import handed_numbers, registry, special_methods
from converter.runtime.library.stdlib import refusals
from converter.runtime.values import kinds, suspects
from converter.runtime.values.merging import copies, picking
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.one_of import OneOf
from converter.sizes.dims import Dim
from converter.state import log, unconverted
from converter.state.markers import ATOMS
from converter.state.places import container_owner

Operation = Callable[..., Any]


class Spelling(NamedTuple):
    symbol: str
    method: str
    #: The right operand's method.
    reflected: str | None = None
    #: For an operator in place, the one that it falls back on.
    plain: Operation | None = None


def _spellings() -> dict[Operation, Spelling]:
    found = {}
    arithmetic = "+ add - sub * mul @ matmul / truediv // floordiv % mod ** pow << lshift >> rshift"
    words = f"{arithmetic} & and | or ^ xor".split()
    for symbol, name in zip(words[::2], words[1::2], strict=True):
        plain = getattr(operator, f"__{name}__")
        found[plain] = Spelling(symbol, f"__{name}__", f"__r{name}__")
        in_place = getattr(operator, f"i{name}")
        found[in_place] = Spelling(f"{symbol}=", f"__i{name}__", f"__r{name}__", plain)
    for row in "== eq eq, != ne ne, < lt gt, <= le ge, > gt lt, >= ge le".split(", "):
        symbol, name, reflected = row.split()
        found[getattr(operator, name)] = Spelling(symbol, f"__{name}__", f"__{reflected}__")
    for symbol, name in ("-", "neg"), ("+", "pos"), ("~", "invert"), ("abs", "abs"):
        found[getattr(operator, name)] = Spelling(symbol, f"__{name}__")
    return found


SPELLINGS = _spellings()
COMPARISONS = frozenset(getattr(operator, name) for name in "eq ne lt le gt ge".split())
DIVISIONS = frozenset({operator.truediv, operator.floordiv, operator.mod})


def operate(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    """`operation(*operands)`, for one of the functions in `SPELLINGS`."""
    operands = tuple(map(kinds.current, operands))
    types = set(map(type, operands))
    if types <= ATOMS and not state.session.is_numba:
        return operation(*operands)
    if OneOf in types:
        return _on_choice(runtime, operation, operands)
    arguments = state.session.number_arguments
    try:
        result = by_rule(runtime, operation, *operands)
        result = _by_protocol(runtime, operation, operands) if result is NotImplemented else result
    except Exception as error:
        failures.blame(error, f"This `{SPELLINGS[operation].symbol}`")
        suspects.of_operation(error, operation, operands)
        if arguments is None:
            raise
        return arguments.retry(
            error, lambda ours, _: operate(runtime, operation, *ours), operands, {}
        )
    if arguments is not None:
        arguments.note(operation, operands, result)
    return result


def by_rule(runtime: Runtime, operation: Operation, *operands: Any) -> Any:
    for rule in precedence.OPERATORS:
        if (result := rule(runtime, operation, *operands)) is not NotImplemented:
            return result
    return NotImplemented


def _on_choice(runtime: Runtime, operation: Operation, operands: tuple[Any, ...]) -> Any:
    choice = next(operand for operand in operands if type(operand) is OneOf)
    cases = [*choice.alternatives.values(), *(other for other in operands if other is not choice)]
    if operation in (operator.eq, operator.ne) and all(map(_is_constant, cases)):
        return picking.mapped(
            choice, lambda one: operation(*(one if each is choice else each for each in operands))
        )
    return splitting.split(choice, lambda _: operate(runtime, operation, *operands))


def _is_constant(value: Any) -> bool:
    """Whether comparing it is sure to be quick, and to give a bool."""
    return type(value) in ATOMS or special_method(type(value), "__eq__") is object.__eq__


def _by_protocol(runtime: Runtime, operation: Operation, operands: tuple[Any, ...]) -> Any:
    spelling, first, last = SPELLINGS[operation], operands[0], operands[-1]
    if spelling.reflected and kinds.is_staged(last) and not kinds.is_staged(first):
        owner = runtime.backends.owner(first)
        if spelling.plain and owner and not owner.immutable_arrays:
            return operation(first, last.exported())
        reflected = getattr(type(last), spelling.reflected, None)
        if reflected and (result := reflected(last, first)) is not NotImplemented:
            return result
    if _has_users_method(runtime, operation, first, last):
        return _by_methods(runtime, operation, operands)
    if state.reads is not None:
        state.reads.unconverted(operation, operands, {})
    if spelling.plain and special_method(type(first), spelling.method):
        refusals.require_no_unseen_change(first, spelling.method)
        _will_update(runtime, first)
        return operation(first, last)
    result = operation(*operands)
    if type(result) is str:
        return handed_numbers.checked(result, operands)
    return log.made(result) if type(result) in references.CONTAINERS else result


def _will_update(runtime: Runtime, target: Any) -> None:
    if owner := container_owner(target):
        log.will_change(owner)
    elif log.block() and not kinds.is_staged(target) and not runtime.backends.owner(target):
        unconverted.hand(runtime.backends, [target])
    elif hasattr(type(target), "__setitem__") and not kinds.is_staged(target):
        if not runtime.backends.owner(target):
            log.note_unlogged()


def _has_users_method(runtime: Runtime, operation: Operation, first: Any, last: Any) -> bool:
    spelling = SPELLINGS[operation]
    methods = [(first, spelling.method), (last, spelling.reflected or spelling.method)]
    if spelling.plain:
        methods.append((first, SPELLINGS[spelling.plain].method))
    if operation is operator.ne:  # `object.__ne__` asks `__eq__`.
        methods += [(first, "__eq__"), (last, "__eq__")]
    return any(special_methods.is_users(runtime, type(value), name) for value, name in methods)


def _by_methods(runtime: Runtime, operation: Operation, operands: tuple[Any, ...]) -> Any:
    """What the interpreter does, with the user's methods converted."""
    spelling, first, last = SPELLINGS[operation], operands[0], operands[-1]
    if spelling.reflected is None:
        return _attempt(runtime, first, spelling.method)
    plain = SPELLINGS[spelling.plain or operation]
    attempts = [(first, plain.method, last)]
    if operation in COMPARISONS or type(last) is not type(first):
        is_overriding = type(last) is not type(first) and issubclass(type(last), type(first))
        if operation not in COMPARISONS:
            methods = [special_method(type(value), spelling.reflected) for value in operands]
            is_overriding = is_overriding and methods[0] is not methods[1]
        attempts.insert(0 if is_overriding else 1, (last, spelling.reflected, first))
    if spelling.plain:
        attempts.insert(0, (first, spelling.method, last))
    if type(first) in (list, tuple, str, bytes) and operation not in COMPARISONS:
        # A sequence concatenates or repeats only once the other operand has declined.
        if plain.symbol in ("+", "*"):
            attempts.sort(key=lambda attempt: attempt[0] is first)
    for value, name, other in attempts:
        if (result := _attempt(runtime, value, name, other)) is not NotImplemented:
            return result
    if operation in (operator.eq, operator.ne):
        return (first is last) == (operation is operator.eq)
    names = f"'{type(first).__name__}' and '{type(last).__name__}'"
    if operation in COMPARISONS:
        raise TypeError(f"'{spelling.symbol}' not supported between instances of {names}")
    raise TypeError(f"unsupported operand type(s) for {spelling.symbol}: {names}")


def _attempt(runtime: Runtime, value: Any, name: str, *other: Any) -> Any:
    if name == "__ne__" and special_method(type(value), name) is object.__ne__:
        equal = _attempt(runtime, value, "__eq__", *other)
        return equal if equal is NotImplemented else not_(runtime, equal)
    method = special_methods.bound(runtime, value, name)
    return NotImplemented if method is None else method(*other)


def truth(runtime: Runtime, value: Any) -> Any:
    """True, False, or a traced scalar bool."""
    value = kinds.current(value)
    kind = type(value)
    if kind in ATOMS:
        return bool(value)
    if type(size := sized.known(value)) in (int, Dim):
        return bool(size)
    if kind is OneOf:
        return _truth_of_choice(runtime, value)
    if kinds.is_staged(value):
        return conditions.truth(runtime.backends, value.truth())
    if method := special_methods.converted(runtime, value, "__bool__"):
        return _checked_truth(runtime, method())
    if special_method(kind, "__bool__") is None:
        if method := special_methods.converted(runtime, value, "__len__"):
            return truth(runtime, method())
    return conditions.truth(runtime.backends, value)


def _checked_truth(runtime: Runtime, result: Any) -> Any:
    if type(result) is bool or runtime.backends.tracer(result) or kinds.is_staged(result):
        return truth(runtime, result)
    raise TypeError(f"__bool__ should return bool, returned {type(result).__name__}")


def _truth_of_choice(runtime: Runtime, choice: OneOf) -> Any:
    is_false = frozenset(i for i, v in choice.alternatives.items() if type(v) in ATOMS and not v)
    if all(type(value) in ATOMS for value in choice.alternatives.values()):
        return choice.is_among(frozenset(choice.alternatives.keys() - is_false))
    test = splitting.split(choice, lambda value: truth(runtime, value))
    possible = conditions.Narrowing(choice.tag, frozenset(choice.alternatives.keys() - is_false))
    return (
        test
        if type(test) is bool
        else conditions.implying(test, conditions.Implications([possible]))
    )


def as_scalar(value: Any) -> Any:
    """For where Python takes a number or an index: a NumPy scalar, say, as the back end's."""
    return value.scalar() if kinds.is_staged(value) else value


def as_bool(runtime: Runtime, test: Any) -> Any:
    """A truth as the Python bool that it stands for."""
    backend = runtime.backends.tracer(test)
    if backend is None:
        return test
    return conditions.implying(numbers.as_number(backend, test), conditions.implications(test))


def not_(runtime: Runtime, value: Any) -> Any:
    test = truth(runtime, value)
    backend = runtime.backends.tracer(test)
    return numbers.standing_for_python(conditions.negate(backend, test)) if backend else not test


def is_(runtime: Runtime, first: Any, second: Any) -> Any:
    if first is second:
        return True
    first, second = kinds.current(first), kinds.current(second)
    if type(second) is OneOf or type(first) is bool:
        first, second = second, first
    if type(first) is OneOf:
        return picking.mapped(first, lambda one: is_(runtime, one, second))
    if type(second) is bool and (backend := runtime.backends.tracer(first)):
        return numbers.is_constant(backend, first, second)
    if {numbers.python_type(value) or type(value) for value in (first, second)} == {int}:
        if any(map(numbers.python_type, (first, second))):
            # Equal small ints are one object, and Python leaves it open whether others are.
            return operate(runtime, operator.eq, first, second)
    if second is not None:
        copies.require_known_identity(first, second)
        if first is not second and kinds.is_staged(first) and kinds.is_staged(second):
            return first.is_also(second)
    return first is second


class Operand:
    """The `x[i]` of `x[i] += y`, on its way from the read to the write."""

    __slots__ = ("runtime", "value")

    def __init__(self, runtime: Runtime, value: Any) -> None:
        self.runtime, self.value = runtime, value


def _updater(operation: Operation) -> Callable[[Operand, Any], Any]:
    return lambda operand, other: operate(operand.runtime, operation, operand.value, other)


for _operation, _spelling in SPELLINGS.items():
    registry.overload(_operation)(
        lambda runtime, *operands, operation=_operation: operate(runtime, operation, *operands)
    )
    if _spelling.plain:
        setattr(Operand, _spelling.method, _updater(_operation))
registry.overload(abs)(lambda runtime, value, /: operate(runtime, operator.abs, value))
registry.overload(operator.not_)(not_)
registry.overload(operator.is_)(is_)
registry.overload(operator.truth)(lambda runtime, value, /: as_bool(runtime, truth(runtime, value)))
