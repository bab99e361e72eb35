"""The attributes and methods of staged arrays and scalars."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from converter.errors import StagingError
from converter.runtime.core import frames
from converter.runtime.core.session import state
from converter.runtime.library.numpy import by_index, calls, indexing, traced_order, ufuncs, views
from converter.runtime.library.numpy.checking import preconditions
from converter.runtime.values import kinds, sequences
from converter.runtime.values.growing.positions import Positions
from converter.runtime.values.number import numbers, sized
from converter.runtime.values.numpy_array import addresses, subclasses
from converter.runtime.values.numpy_array.arrays import (
    NumpyArray,
    NumpyScalar,
    NumpyValue,
)
from converter.runtime.values.numpy_array.buffer import READ_ONLY
from converter.runtime.values.numpy_array.operands import as_staged, operand_of
from converter.sizes import dims
from converter.sizes.dims import Dim

# fmt: off
#: These are the function of the same name, with the array first.
AS_FUNCTIONS = """
    all any argmax argmin argpartition argsort astype choose clip cumprod cumsum diagonal dot max
    mean min nonzero prod put ravel repeat round searchsorted squeeze std sum swapaxes take trace
    var
""".split()
# fmt: on
_PYTHON_TYPES = {"b": bool, "i": int, "u": int, "f": float, "V": float, "c": complex}


def as_python_number(value: NumpyValue) -> Any:
    kind = _PYTHON_TYPES[value.dtype.kind]
    wide = value.framework.astype(value.value, kind)
    return numbers.as_number(value.backend, value.framework.layer.exported(wide))


class Flat(kinds.Staged):
    """`a.flat`."""

    python_type = np.flatiter

    def __init__(self, base: NumpyArray) -> None:
        self.base, self.backend = base, base.backend

    def __getitem__(self, index: Any) -> Any:
        return by_index.read_flat(self.base, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        by_index.write_flat(self.base, index, values)

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def __len__(self) -> int:
        return operator.index(self.base.size)

    def length(self) -> Any:
        return self.base.size

    def copy(self) -> Any:
        return Methods.flatten(self.base)

    def rows(self) -> Any:
        return views.ravel(self.base.framework, self.base).rows()

    def exported(self) -> Any:
        return self.copy().exported()


class Flags:
    """`a.flags`."""

    def __init__(self, array: NumpyArray) -> None:
        layout, self._array = array.in_memory, array
        if views.is_interleaved(array):
            self.c_contiguous = self.contiguous = self.f_contiguous = self.fortran = False
        elif not array.buffer.root.doubt:
            self.c_contiguous = self.contiguous = layout is None or layout.is_contiguous
            is_line = sum(not dims.is_whole(size) or size != 1 for size in array.shape) < 2
            self.f_contiguous = self.fortran = layout.is_f_contiguous if layout else is_line
        self.aligned = True

    def __getattr__(self, name: str) -> Any:
        if name in ("c_contiguous", "contiguous", "f_contiguous", "fortran"):
            traced_order.require_known(self._array, f"`flags.{name}`")
        raise AttributeError(name)

    @property
    def owndata(self) -> bool:
        return self._array.parent is None and not _has_base(self._array)

    @property
    def writeable(self) -> Any:
        if (is_read_only := self._array.buffer.root.is_read_only) is not False:
            return self._array.backend.logical_not(is_read_only)
        error = self._array.write_error
        return error is None or error[0] is StagingError

    @writeable.setter
    def writeable(self, allowed: bool) -> None:
        if bool(allowed) != self.writeable:
            self._array.will_set("flags")
            self._array.write_error = None if allowed else (ValueError, READ_ONLY)

    def __getitem__(self, key: str) -> Any:
        short = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "O": "owndata"}
        return getattr(self, short.get(key, key.lower()))


def _has_base(array: NumpyArray) -> bool:
    """For an array that is no view of another in the trace."""
    root = array.buffer.root
    if root.has_base is None:
        raise StagingError(
            "Whether this array owns its data depends on a traced test or loop. Ask before that, "
            "or make a `.copy()` on every path."
        )
    root.is_base_read = True
    return root.has_base


def _base(array: NumpyArray) -> NumpyArray | None:
    if _has_base(array if array.parent is None else array.parent):
        raise StagingError(
            "The `.base` of this array is outside the compiled function. Pass it as an argument, "
            "or test `.flags.owndata`."
        )
    parent: NumpyArray | None = array.parent
    return parent


def _array(value: Any) -> NumpyArray:
    return as_staged(value.framework, value)


def _part(name: str) -> property:
    def get(self: Any) -> Any:
        return calls.by_name(self.framework, name, self)

    return property(get, lambda self, value: indexing.set_item(get(self), ..., value))


class Methods:
    """Those of both arrays and scalars."""

    real, imag = _part("real"), _part("imag")
    T = property(lambda self: calls.by_name(self.framework, "transpose", self))
    mT = property(lambda self: calls.by_name(self.framework, "matrix_transpose", self))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.dtype.itemsize)
    flags = property(lambda self: Flags(_array(self)))
    device = "cpu"
    flat = property(
        lambda self: Flat(_array(self)),
        lambda self, values: by_index.write_flat(self, slice(None), values),
    )

    def __array_ufunc__(self: Any, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if method != "__call__" and "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        return calls.call(self.framework, function, args, kwargs)

    def __array_function__(self: Any, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        return calls.call(self.framework, function, args, kwargs)

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return np

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.exported(), dtype)

    def __jax_array__(self: Any) -> Any:
        return self.exported()

    def __tf_tensor__(self: Any, dtype: Any = None, name: Any = None) -> Any:
        return (self if dtype is None else self.astype(dtype.as_numpy_dtype)).exported()

    def __bool__(self: Any) -> bool:
        return bool(self.truth())

    def __int__(self: Any) -> int:
        return int(self.scalar())

    def __float__(self: Any) -> float:
        return float(self.scalar())

    def __complex__(self: Any) -> complex:
        return complex(self.scalar())

    def __index__(self: Any) -> int:
        if self.dtype.kind not in "iu" or self.ndim:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self.scalar())

    def __getitem__(self: Any, index: Any) -> Any:
        if self.is_scalar and index is not None and type(index) is not tuple and index is not ...:
            raise IndexError("invalid index to scalar variable.")
        return indexing.get_item(_array(self), index)

    def __copy__(self: Any, memo: Any = None) -> Any:
        return self.copy("K")

    __deepcopy__ = __copy__

    def copy(self: Any, order: str | None = "C") -> Any:
        return self if self.is_scalar else views.dense_copy(self, traced_order.order_named(order))

    def flatten(self: Any, order: str | None = "C") -> Any:
        return views.dense_copy(views.ravel_for_user(self.framework, self, order), "C")

    def reshape(self: Any, *shape: Any, **options: Any) -> Any:
        return views.reshape_for_user(
            self.framework, self, shape[0] if len(shape) == 1 else shape, **options
        )

    def transpose(self: Any, *axes: Any) -> Any:
        given = axes[0] if len(axes) == 1 else axes or None
        return calls.by_name(self.framework, "transpose", self, given)

    def compress(self: Any, condition: Any, *args: Any, **kwargs: Any) -> Any:
        return calls.by_name(self.framework, "compress", condition, self, *args, **kwargs)

    def conjugate(self: Any, out: Any = None, /) -> Any:
        if out is not None:
            return ufuncs.call(self.framework, np.conjugate, self, out)
        return ufuncs.call(self.framework, np.conjugate, self) if self.dtype.kind == "c" else self

    conj = conjugate

    def item(self: Any, *index: Any) -> Any:
        array = _array(self)
        if not index and array.size != 1:
            raise ValueError("can only convert an array of size 1 to a Python scalar")
        where = index[0] if len(index) == 1 else index or 0
        if type(where) is tuple and len(where) not in (1, array.ndim):
            raise ValueError("incorrect number of indices for array")
        return as_python_number(array[where] if type(where) is tuple else array.flat[where])  # type: ignore[index, attr-defined]

    def tolist(self: Any) -> Any:
        if not self.ndim:
            return as_python_number(self)
        if self.ndim == 1 and type(self.size) is Dim:
            rows = Positions.up_to(
                self.backend, sized.for_user(self.size), lambda at: self[at].item()
            )
            return frames.current_runtime().call(list)(sequences.Cursor(rows, self.backend))
        return [self.at([at]).tolist() for at in range(by_index.fixed_shape(self, "tolist")[0])]

    def view(self: Any, dtype: Any = None, type: Any = None) -> Any:
        framework, own, array = self.framework, self.dtype, _array(self)
        if subclasses.is_subclass(type):
            return subclasses.viewed(self.view(dtype), type)
        if subclasses.is_subclass(dtype):
            return subclasses.viewed(array, dtype)
        if dtype is None or dtype is np.ndarray or framework.stored(dtype) == own:
            return self if self.is_scalar else array.viewed(array.layout)
        if framework.stored(dtype) != np.dtype(dtype):
            raise StagingError(f"`view` needs {np.dtype(dtype)}, which is off in this framework.")
        view = array.derived(
            lambda value: framework.call("view", value, np.dtype(dtype)),
            lambda _, value: framework.call("view", value, own),
            (np.ndarray.view, (np.dtype(dtype),)),
        )
        return view.at([]) if self.is_scalar else view

    def __getattr__(self: Any, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.python_type, name):
            # NumPy leaves `array += framework_array` to the framework, so code may rely on `.at`.
            if not (name.startswith("_") or state.session.options.numpy) and vars(self):
                if hasattr(array := self.exported(), name):
                    return getattr(array, name)
            raise AttributeError(
                f"'numpy.{self.python_type.__name__}' object has no attribute {name!r}"
            )
        raise StagingError(
            f"`.{name}` needs the memory of a NumPy array, and this one is traced. Return the "
            "array, and use it outside the compiled function."
        )


class ScalarMethods:
    base = None

    def __hash__(self) -> int:
        raise StagingError(
            "This uses a traced NumPy scalar as a key or in a set, which needs its value."
        )

    def __round__(self: Any, digits: int | None = None) -> Any:
        if digits is not None:
            return self.round(digits)
        if self.dtype.kind == "f":
            preconditions.require_whole(self.framework, self.value, np.dtype(int))
        whole = np.rint(self) if self.dtype.kind == "f" else self
        return as_python_number(whole.astype(int))

    def is_integer(self: Any) -> Any:
        return as_python_number(np.isfinite(self) & (np.floor(self) == self))


class ArrayMethods:
    __hash__ = None  # type: ignore[assignment]
    strides, base = property(traced_order.strides), property(_base)

    def _set_shape(self: Any, shape: Any) -> None:
        view = views.reshape(self.framework, self, shape)
        if view.buffer is not self.buffer:
            raise AttributeError(
                "Incompatible shape for in-place modification. Use `.reshape()` to make a copy "
                "with the desired shape."
            )
        self.will_set("shape")
        if self.parent is None and addresses.is_callers(self.buffer):
            raise StagingError(
                "This assigns the shape of an array from outside the function, whose caller would "
                "not see it. Make a view with `reshape`."
            )
        self.layout, self.origin = view.layout, None

    shape = property(vars(NumpyArray)["shape"].fget, _set_shape)

    def __len__(self: Any) -> int:
        return operator.index(self.length())

    def __iter__(self: Any) -> Iterator[Any]:
        rows = self.rows()
        if type(rows.length) is int:
            return (self[at] for at in range(rows.length))
        return sequences.Cursor(rows, self.backend)

    def __setitem__(self: Any, index: Any, value: Any) -> None:
        indexing.set_item(self, index, value)

    def __delitem__(self, index: Any) -> None:
        raise ValueError("cannot delete array elements")

    def contains(self: Any, item: Any) -> Any:
        found = np.any(self == item)
        return as_python_number(found) if isinstance(found, NumpyValue) else bool(found)

    def __contains__(self: Any, item: Any) -> bool:
        return bool(self.contains(item))

    def fill(self: Any, value: Any) -> None:
        if operand_of(self.framework, value).shape:
            raise ValueError("setting an array element with a sequence.")
        indexing.set_item(self, ..., value)

    def sort(self: Any, *args: Any, **kwargs: Any) -> None:
        self.write(calls.by_name(self.framework, "sort", self, *args, **kwargs).value)

    def partition(self: Any, *args: Any, **kwargs: Any) -> None:
        self.write(calls.by_name(self.framework, "partition", self, *args, **kwargs).value)

    def setflags(self: Any, write: bool | None = None) -> None:
        if write is not None:
            self.flags.writeable = write


#: The methods that change an array.
MUTATING = frozenset("fill partition put resize setfield setflags sort".split())


def _as_method(name: str) -> Callable[..., Any]:
    def method(self: NumpyValue, /, *args: Any, **kwargs: Any) -> Any:
        return calls.by_name(self.framework, name, self, *args, **kwargs)

    method.__name__ = name
    return method


def _install(kind: type, source: type) -> None:
    """The classes are in a lower layer than the functions that their methods call."""
    for name, member in vars(source).items():
        if not name.startswith("__") or name == "__hash__" or callable(member):
            setattr(kind, name, member)


for _name in AS_FUNCTIONS:
    setattr(NumpyValue, _name, _as_method(_name))
_install(NumpyValue, Methods)
_install(NumpyScalar, ScalarMethods)
_install(NumpyArray, ArrayMethods)
