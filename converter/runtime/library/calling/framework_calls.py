"""Calls into a framework that need more than to be left alone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from converter.backends.protocol import Backend
from converter.errors import is_generated
from converter.python import origins
from converter.runtime.control.looping import appends
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.values import aliases
from converter.runtime.values.merging import variables
from converter.runtime.values.number import numbers, scalars


@dataclass(frozen=True)
class Vocabulary:
    """What a back end knows of one package's functions.

    They go by name, since most are in modules that the program may never import.
    """

    #: These call a function that the user hands them, on traced values.
    transformations: frozenset[str] = frozenset()
    #: These give a new array, where an immutable one may be its own. NumPy's names are known.
    copies: frozenset[str] = frozenset()
    #: The starts of the names of the methods that change a variable.
    assignments: tuple[str, ...] = ()
    #: Whether a function is converted as the user's are, because it leads to theirs.
    is_converted: Callable[[FunctionType], bool] = lambda _: False


#: By package. Each back end adds those of its framework.
VOCABULARIES: dict[str, Vocabulary] = {}

#: NumPy gives a view for these, and a copy for those, where an immutable array may be its own.
_VIEWS = frozenset("""
    array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal dsplit expand_dims flip
    fliplr flipud hsplit matrix_transpose moveaxis permute_dims ravel reshape rollaxis rot90 split
    squeeze swapaxes transpose unstack view vsplit
""".split())  # fmt: skip
_COPIES = frozenset("""
    array astype clip concat concatenate conj conjugate copy flatten hstack pad positive repeat
    roll round tile vstack
""".split())  # fmt: skip
_METHODS = "astype flatten ravel reshape squeeze swapaxes transpose diagonal view".split()
_TO_PYTHON = ("item", "tolist")
_STACKS = frozenset({"stack", "array", "asarray"})
_DISPATCHERS = ("singledispatch.<locals>.wrapper", "_method", "_singledispatchmethod_get.__call__")


def _vocabulary_of(package: str | None) -> Vocabulary | None:
    if package not in origins.TRACING_FRAMEWORKS:
        return None
    state.session.backends.all()  # The running function may have imported it just now.
    return VOCABULARIES.get(package)


def is_converted(function: FunctionType) -> bool:
    """For a library's function."""
    if function.__globals__ is vars(functools):
        name = function.__code__.co_qualname
        return "singledispatch" in name and name.endswith(_DISPATCHERS)
    vocabulary = _vocabulary_of(origins.library_of_function(function))
    return vocabulary is not None and vocabulary.is_converted(function)


def adapter_of(callee: object) -> Callable[..., Any] | None:
    function = callee.__func__ if type(callee) is MethodType else callee
    home = function if type(function) is FunctionType else type(function)
    vocabulary = _vocabulary_of(str(getattr(home, "__module__", "")).partition(".")[0])
    if vocabulary is None:
        return None
    name = str(getattr(function, "__name__", "")).lstrip("_")
    if name in vocabulary.transformations:
        return _transform
    if type(callee) is MethodType and name.startswith(vocabulary.assignments):
        return functools.partial(_assign, name) if variables.read_variables() else None
    if name in _VIEWS or name in _COPIES or name in _STACKS and state.scope_depth:
        return functools.partial(_track_memory, name)
    return functools.partial(_track_memory, "copy") if name in vocabulary.copies else None


def adapt(callee: object, runtime: Runtime) -> Any:
    adapter = adapter_of(callee)
    return functools.partial(adapter, callee, runtime) if adapter else callee


def unadapted(target: Any) -> Any:
    if (
        type(target) is MethodType
        and (function := unadapted(target.__func__)) is not target.__func__
    ):
        return MethodType(function, target.__self__)
    is_adapted = type(target) is functools.partial and isinstance([None, *target.args][-1], Runtime)
    return target.args[-2] if is_adapted else target


def array_method(method: MethodType, runtime: Runtime) -> Any:
    """For a method of an immutable array that gives a view or a copy: one that notes which."""
    backend = runtime.backends.owner(method.__self__)
    if backend is None or not backend.immutable_arrays:
        return None
    if backend.is_stream(method.__self__) or backend.is_variable(method.__self__):
        return None
    names = [*_METHODS, *_TO_PYTHON] if backend.is_traced(method.__self__) else _METHODS
    for name in names:  # By identity, because a framework may give them all one `__name__`.
        if getattr(getattr(method.__self__, name, None), "__func__", None) is method.__func__:
            adapter = _to_python if name in _TO_PYTHON else _track_memory
            return functools.partial(adapter, name, method, runtime)
    return method


def _to_python(name: str, method: Any, runtime: Runtime, /, *args: Any) -> Any:
    """`item` and `tolist`, which give traced values that stand for Python's numbers."""
    backend = runtime.backends.owner(whole := method.__self__)
    assert backend is not None
    if args:
        return method(*args)
    return as_list(backend, scalars.require_scalar(backend, whole) if name == "item" else whole)


def as_list(backend: Backend, array: object) -> Any:
    """`array.tolist()`, for a traced array whose sizes are known."""
    if backend.type_of(array).shape != ():
        return [as_list(backend, row) for row in backend.unstack(array)]
    return numbers.as_number(backend, array)


def _transform(callee: Any, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    def convert(value: Any, is_first: bool = False) -> Any:
        if type(value) in (list, tuple) and value and all(type(v) is FunctionType for v in value):
            return type(value)(map(convert, value))
        # Further on, a callable object is more likely to be data, such as a model being carried.
        is_function = isinstance(value, FunctionType | MethodType | functools.partial)
        is_object = is_first and callable(value) and not isinstance(value, type)
        return _spared(runtime.callback(value)) if is_function or is_object else value

    arguments = [convert(value, position == 0) for position, value in enumerate(args)]
    return callee(*arguments, **{name: convert(value) for name, value in kwargs.items()})


def _assign(
    name: str, method: MethodType, runtime: Runtime, /, *args: object, **kwargs: object
) -> Any:
    assigned = args[0] if args and name == "assign" else None
    variables.before_assigning(runtime.backends, method.__self__, assigned)
    return method(*args, **kwargs)


def _spared(callback: object) -> Any:
    """TensorFlow's AutoGraph would read the original source again, and run that."""
    function = callback
    while isinstance(function, MethodType | functools.partial):
        function = function.__func__ if isinstance(function, MethodType) else function.func
    if type(function) is FunctionType and is_generated(function.__code__):
        vars(function)["autograph_info__"] = None
    return callback


def _track_memory(
    name: str, callee: Callable[..., Any], runtime: Runtime, /, *args: Any, **kwargs: Any
) -> Any:
    if name in _STACKS and len(args) == 1 and kwargs in ({}, {"axis": 0}, {"dim": 0}):
        if (stacked := appends.already_stacked(args[0])) is not None:
            owner = runtime.backends.owner(stacked)
            if owner is None or not owner.immutable_arrays:
                return stacked
            if not owner.type_of(stacked).weak:  # The framework picks a dtype for Python numbers.
                return owner.apply("copy", stacked)
    result = callee(*args, **kwargs)
    for part in result if name in _VIEWS and type(result) in (list, tuple) else ():
        if owner := runtime.backends.owner(part):
            aliases.note_shared_memory(owner, part, args[:1])
    backend = runtime.backends.owner(result)
    if backend is None or not aliases.is_tracked(backend, result):
        return result
    sources = [getattr(callee, "__self__", None), *args[:1]]
    if name in _VIEWS:
        return aliases.note_shared_memory(backend, result, sources)
    sources += args[0] if args and type(args[0]) in (list, tuple) else []
    is_shared = any(result is source for source in sources) and kwargs.get("copy") is not False
    return backend.apply("copy", result) if is_shared and name in _COPIES else result


# A framework's own control flow, as Python that the runtime converts and stages.


def as_if(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
    return true_fn(*operands) if pred else false_fn(*operands)


def as_while(cond_fn: Any, body_fn: Any, carried: Any) -> Any:
    while cond_fn(*carried):
        carried = tuple(body_fn(*carried))
    return carried
