"""Calls into a framework that need more than to be left alone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from converter.errors import is_generated
from converter.python import origins
from converter.runtime.control.looping import appends
from converter.runtime.core.context import Runtime
from converter.runtime.core.session import state
from converter.runtime.values import aliases
from converter.runtime.values.merging import variables
from converter.runtime.values.number import numbers, scalars

#: These call a function that the user hands them, on traced values.
_TRANSFORMATIONS = frozenset("""
    apply_along_axis associative_scan checkpoint cond cond_for_tf_v2 eval_shape filter_checkpoint
    filter_grad filter_jacfwd filter_jacrev filter_jit filter_jvp filter_pmap
    filter_value_and_grad filter_vjp filter_vmap foldl foldr fori_loop function grad
    grad_and_value hessian jacfwd jacobian jacrev jit jvp linearize make_jaxpr map map_fn
    map_fn_v2 pmap remat scan scan_v2 shard_map switch tree_map value_and_grad vectorize
    vectorized_map vjp vmap while_loop while_loop_v2
""".split())  # fmt: skip
#: The same, on datasets and strategies. Elsewhere these names take callable data, such as a model.
_TENSORFLOW_METHODS = frozenset("""
    bucket_by_sequence_length filter flat_map group_by_window interleave reduce run take_while
""".split())  # fmt: skip
#: PyTorch's run dynamo on the functions, and it cannot follow a converted callee.
_READ_BY_DYNAMO = frozenset({"cond", "while_loop", "scan", "associative_scan", "map"})
#: NumPy gives a view for these, and a copy for those, where an immutable array may be its own.
_VIEWS = frozenset("""
    array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal dsplit expand_dims flip
    fliplr flipud hsplit matrix_transpose moveaxis permute_dims ravel reshape rollaxis rot90 split
    squeeze swapaxes transpose unstack view vsplit
""".split())  # fmt: skip
_COPIES = frozenset("""
    array astype cast clip concat concatenate conj conjugate copy flatten hstack pad positive repeat
    roll round tile vstack
""".split())  # fmt: skip
_METHODS = "astype flatten ravel reshape squeeze swapaxes transpose diagonal view".split()
_TO_PYTHON = ("item", "tolist")
_ASSIGNMENTS = ("assign", "scatter_")
_STACKS = frozenset({"stack", "array", "asarray"})
#: Library code that does little but call the user's layers.
_CONTAINERS = frozenset(
    {"Sequential.__call__", "Lambda.__call__", "BoundMethod.__call__", "_ModuleMeta.__call__"}
)
_DISPATCHERS = ("singledispatch.<locals>.wrapper", "_method", "_singledispatchmethod_get.__call__")


def is_container(function: FunctionType) -> bool:
    if function.__globals__ is vars(functools):
        name = function.__code__.co_qualname
        return "singledispatch" in name and name.endswith(_DISPATCHERS)
    if origins.library_of_function(function) == "torch":
        # Some optimizers branch on their state.
        is_optimizer = function.__globals__.get("__name__", "").startswith("torch.optim.")
        return is_optimizer or function.__code__.co_qualname == "ModuleDict.__getitem__"
    is_for_jax = origins.library_of_function(function) in ("equinox", "flax")
    return is_for_jax and function.__code__.co_qualname in _CONTAINERS


def _package_of(callee: Any) -> str:
    function = callee.__func__ if type(callee) is MethodType else callee
    kind = type(function)
    module = function.__module__ if kind is FunctionType else getattr(kind, "__module__", None)
    return module.partition(".")[0] if isinstance(module, str) else ""


def _adapter(callee: Any) -> Callable[..., Any] | None:
    function, package = (
        callee.__func__ if type(callee) is MethodType else callee,
        _package_of(callee),
    )
    if package not in origins.FRAMEWORKS or package == "numpy":
        return None
    name = str(getattr(function, "__name__", "")).lstrip("_")
    if package == "torch" and name in _READ_BY_DYNAMO:
        return None
    if name in _TRANSFORMATIONS or package == "tensorflow" and name in _TENSORFLOW_METHODS:
        return _transform
    if variables.read_variables() and type(callee) is MethodType and name.startswith(_ASSIGNMENTS):
        return functools.partial(_assign, name)
    if name in _VIEWS or name in _COPIES or name in _STACKS and state.scope_depth:
        return functools.partial(_track_memory, name)
    return None


def is_adapted(callee: Any) -> bool:
    return _adapter(callee) is not None


def adapt(callee: Any, runtime: Runtime) -> Any:
    adapter = _adapter(callee)
    return functools.partial(adapter, callee, runtime) if adapter else callee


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

    def convert(array: Any) -> Any:
        kind = backend.type_of(array)
        if kind.shape != ():
            return [convert(row) for row in backend.unstack(array)]
        return numbers.as_number(backend, array)

    if args:
        return method(*args)
    return convert(scalars.require_scalar(backend, whole) if name == "item" else whole)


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


def _assign(name: str, method: MethodType, runtime: Runtime, /, *args: Any, **kwargs: Any) -> Any:
    assigned = args[0] if args and name == "assign" else None
    variables.before_assigning(runtime.backends, method.__self__, assigned)
    return method(*args, **kwargs)


def _spared(callback: Any) -> Any:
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
