"""Runs a routine while tracing, on made-up arguments, to learn what it gives and writes to."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from types import BuiltinFunctionType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from converter.errors import StagingError
from converter.python import references
from converter.runtime.core import checks
from converter.runtime.core.session import state
from converter.runtime.library.foreign import held
from converter.runtime.library.foreign.arguments import Arguments, Given, Input, is_sparse
from converter.runtime.library.foreign.callbacks import Fill
from converter.runtime.library.foreign.forms import Form
from converter.runtime.library.foreign.results import Same
from converter.state import log, opaque, tree, unconverted

#: Many routines need sorted points, chances or definite matrices. Others show more on noise.
_PATTERNS = "rising", "noise", "wide", "repeating", "rising"
#: A solver that is told nonsense may never end.
_MOST_CALLBACKS = 1000
_ENDLESS = "it does not end"


class Trial(NamedTuple):
    result: Any
    #: The ids of the arguments that it has written to.
    written: set[int]
    #: Its result has an array that an object among the arguments holds too.
    borrows: bool
    #: By the id of the argument: the arrays whose memory an object in its result keeps.
    kept: dict[int, NDArray[Any]]


class _Enough(BaseException):
    pass


def _whole(position: int, number: int) -> int:
    return (2, 4, 1, 3, 0)[number] + position * (number in (1, 3))


def _example(given: Input, position: int, number: int) -> NDArray[Any]:
    (_, shape, dtype), pattern = given.form, _PATTERNS[number]
    if callable(given.role):
        return np.array(held.hold(given.role()))
    if given.role is not None:
        return np.array(max(given.role - number % 2, 1) if given.role else 0)
    rng, size = np.random.default_rng([position, number]), math.prod(shape)
    if dtype.kind in "biu":
        items = np.arange(size) if pattern == "rising" else rng.integers(0, 3, size)
        items = items if shape else np.array([_whole(position, number)])
        return (items % 2 if dtype.kind == "b" else items).reshape(shape).astype(dtype)
    items = rng.uniform(0.1, 0.9, size)
    if pattern == "rising":
        items = np.sort(items) if shape else np.array([0.9 - 0.8 / (1.1 + position + number / 9)])
    items = {"wide": 20 * items - 9, "repeating": np.round(3 * items)}.get(pattern, items)
    array = items.reshape(shape) + (0.1j * items.reshape(shape) if dtype.kind == "c" else 0)
    if pattern == "rising" and len(shape) > 1 and shape[-1] == shape[-2]:
        array = (array + array.conj().swapaxes(-1, -2)) / (2 * shape[-1]) + np.eye(shape[-1])
    return np.asarray(array, dtype)


def _answers(pattern: str, most: int = _MOST_CALLBACKS) -> Fill:
    """For the callbacks of one trial. A solver ends at once on zeros, and works on a bowl."""
    counter = itertools.count()

    def fill(form: Form, given: Sequence[Any]) -> Any:
        if (count := next(counter)) > most:
            raise _Enough
        offsets = np.ravel(max(given, key=np.size, default=0)).real - 0.3
        bowl = -np.resize(offsets, form.shape) if form.shape else offsets @ offsets
        noise = (-1) ** count * (1.5 + math.sin(count))
        items = {"wide": bowl, "noise": 1, "wavering": noise}.get(pattern, 0)
        return form.real(np.full(form.shape, items))

    return fill


def run(name: str, function: Callable[..., Any], arguments: Arguments) -> list[Trial]:
    """Raises the routine's own error if no trial succeeds."""
    if _trusts_its_caller(function):
        if any(x.role is None and x.form.dtype.kind in "iu" for x in arguments.inputs):
            raise StagingError(f"`{name}` is private, and cannot be tried on made-up integers.")
    if getattr(function, "__module__", None) == "scipy.integrate._ode":  # It keeps state in C.
        _refuse_change(name, draws=False)
    trials, errors, journal = list[Trial](), list[Exception](), log.Journal()
    try:
        with log.also_saving(journal):
            if arguments.functions:  # So that the routine shows each way in which it calls them.
                _attempt(name, function, arguments, 0, _answers("wavering"), [])
            for number, pattern in enumerate(_PATTERNS):
                attempt = functools.partial(_attempt, name, function, arguments, number)
                with log.also_saving(own := log.Journal()):
                    trial = attempt(_answers(pattern), errors)
                # A first run may fill a cache, and an estimate may draw to no effect.
                if trials and trial and (changed := [x.owner.target for x in own.changes().values]):
                    draws = all(map(opaque.is_generator, changed))
                    if not draws or repr(attempt(_answers(pattern), [])) != repr(trial):
                        _refuse_change(name, draws)
                trials += [trial] if trial else []
            if not trials and str(errors[0]) == _ENDLESS:  # It may have a small `max_step`.
                patient = _answers(_PATTERNS[0], 200 * _MOST_CALLBACKS)
                trials += filter(None, [_attempt(name, function, arguments, 0, patient, errors)])
    finally:
        journal.undo()
    if not trials:
        raise _failure(name, errors)
    if len(trials) == 1 and arguments.has_ints:  # One of them may be a size.
        raise StagingError(f"`{name}` needs the value of an int that is traced. Make that static.")
    return trials


def _trusts_its_caller(function: Any) -> bool:
    """SciPy checks sizes and indices in Python. Its private C may crash on a made-up one."""
    package, *parts = str(getattr(function, "__module__", None)).split(".")
    if type(function) is not BuiltinFunctionType or package != "scipy" or not parts:
        return False
    return getattr(sys.modules.get(f"scipy.{parts[0]}"), function.__name__, None) is not function


def _attempt(
    name: str,
    function: Callable[..., Any],
    arguments: Arguments,
    number: int,
    fill: Fill,
    errors: list[Exception],
) -> Trial | None:
    arrays = [_example(given, at, number) for at, given in enumerate(arguments.inputs)]
    functions = [called.for_trial(fill) for called in arguments.functions]
    args, kwargs = arguments.build(given := Given(arrays, functions, is_trial=True))
    reals = {key: given.made[key] for key in arguments.arrays}
    before = {key: array.tobytes() for key, array in reals.items()}
    streams = [owner.target for owner in opaque.global_generators().values()]
    walk = unconverted.hand(state.session.backends, [*arguments.objects, *streams])
    kept = [x for x in walk.objects.values() if type(x) is np.ndarray]
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            with (
                contextlib.redirect_stdout(io.StringIO())
                if not functions
                else contextlib.nullcontext()
            ):
                result = function(*args, **kwargs)
            if is_sparse(result) and hasattr(result, "check_format"):
                result.check_format(full_check=True)  # A later trial would crash on a faulty one.
    except StagingError:
        raise
    except _Enough:
        errors.append(RuntimeError(_ENDLESS))
        return None
    except Exception as error:
        errors.append(error)
        return None

    # A method that gives nothing is there to change its object, which the program would not see.
    if result is None and args and _is_method(function, args[0]):
        _refuse_change(name, draws=False)

    def known(value: Any) -> Any:
        for key, array in reals.items() if type(value) is np.ndarray else ():
            if value is array:
                return Same(arguments.arrays[key])
            if np.may_share_memory(value, array):
                value = value.copy()
                views.append(key)
        return value

    views: list[int] = []
    written = {key for key, array in reals.items() if array.tobytes() != before[key]}
    made = [x for x in tree.leaves(result) if type(x) is np.ndarray]
    borrows = function is getattr or any(np.may_share_memory(x, y) for x in made for y in kept)
    result = tree.mapped(known, result)
    if not written.issuperset(views):
        raise StagingError(
            f"`{name}` cannot be staged. It gives a view of its argument, so it cannot run on the "
            "host either. Take that view with a subscript."
        )
    return Trial(result, written, borrows, _kept_by(result, reals))


def _kept_by(result: Any, reals: dict[int, NDArray[Any]]) -> dict[int, NDArray[Any]]:
    objects = [x for x in tree.leaves(result) if type(x) is not Same]
    inside = [x for x in references.reachable(objects, lambda _: True) if type(x) is np.ndarray]
    return {key: x for key, x in reals.items() if any(np.may_share_memory(x, y) for y in inside)}


def _is_method(function: Any, first: object) -> bool:
    found = getattr(type(first), str(getattr(function, "__name__", "")), None)
    return found is function and type(first) is not np.ndarray


def _refuse_change(name: str, draws: bool) -> None:
    what = "draws random numbers" if draws else "changes an object"
    raise StagingError(
        f"`{name}` is given a traced value, and cannot be staged. It {what}, so it cannot run on "
        "the host either. Call it outside the compiled function."
    )


def _failure(name: str, errors: list[Exception]) -> Exception:
    """One that comes whatever the values are is the caller's. The made-up ones cause the rest."""
    first = errors[0]
    is_callers = isinstance(first, TypeError) or "shape" in str(first) or "dimension" in str(first)
    if is_callers and "out of bounds" not in str(first) and len(set(map(repr, errors))) == 1:
        return checks.as_if_raised(first)
    return StagingError(
        f"`{name}` cannot be staged. To run on the host, it must show the type of its result on "
        f"made-up values, and on those it raised {type(first).__name__}: {first}\n"
        "Make its traced arguments static, or call it outside the compiled function."
    )
